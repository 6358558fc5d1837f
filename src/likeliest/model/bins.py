"""The ranges of numbers that the states of a variable stand for."""

import bisect
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from likeliest.errors import ModelError
from likeliest.support.arrays import Floats
from likeliest.support.wording import quote


@dataclass(frozen=True)
class Bins:
    """State i runs from `edges[i]` to `edges[i + 1]`. The edges rise or fall.

    A bin holds its lower edge, and the highest its upper edge too. A bin of no width takes its number from both
    neighbours. Where a file does not say which bin holds an edge, `holds_lower_edge` is False and both fit.

    The bins of a continuous variable leave out what lies beyond the outer edges. If they are `renormalised`, as in
    GeNIe, they still sum to 1, and a child with a table is conditioned on the number lying within the edges.
    """

    edges: tuple[float, ...]
    holds_lower_edge: bool = True
    renormalised: bool = field(default=False, repr=False)

    @property
    def extent(self) -> "Interval":
        return Interval(min(self.edges[0], self.edges[-1]), max(self.edges[0], self.edges[-1]))

    def holding(self, number: float) -> list[int]:
        """Return the positions of the bins that a number may be in."""
        n, falling = len(self.edges) - 1, self.edges[0] > self.edges[-1]
        edges = self.edges[::-1] if falling else self.edges
        if not edges[0] <= number <= edges[-1]:
            return []
        first, end = bisect.bisect_left(edges, number), bisect.bisect_right(edges, number)
        if end - first > 1:
            found = list(range(first, end - 1))
        elif end > first and 0 < first < n and not self.holds_lower_edge:
            found = [first - 1, first]
        else:
            found = [min(end - 1, n - 1)]
        return [n - 1 - i for i in found] if falling else found

    def span(self, i: int) -> "Interval":
        """Return the numbers in a bin of a continuous variable, whose edges rise."""
        edges = self.edges
        return Interval(edges[i], edges[i + 1] if i + 2 == len(edges) else math.nextafter(edges[i + 1], -math.inf))

    def shares(self, masses: Floats) -> Floats:
        """From the probability of each span, along the first axis, to what an answer gives for each bin."""
        if not self.renormalised:
            return masses
        total = masses.sum(axis=0)
        return masses / np.where(total > 0, total, 1.0)

    def plain_labels(self) -> list[str]:
        """Those of a continuous variable, in which an infinite edge goes without saying."""
        labels, edges = self.labels(), self.edges
        if edges[0] == -math.inf:
            labels[0] = f"below {short(edges[1])}"
        if edges[-1] == math.inf:
            labels[-1] = f"{short(edges[-2])} or more" if edges[-2] > -math.inf else "any"
        return labels

    def labels(self) -> list[str]:
        return [short(a) if a == b else f"{short(min(a, b))} to {short(max(a, b))}" for a, b in pairwise(self.edges)]


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float

    def within(self, other: "Interval") -> "Interval":
        """Return the numbers in both. If there are none, its ends are the wrong way round."""
        return Interval(max(self.low, other.low), min(self.high, other.high))


def short(number: float) -> str:
    """Every digit that counts, and no more."""
    return repr(float(number)).removesuffix(".0")


def numbers_in(given: Iterable[float], count: int, what: str, owner: str) -> tuple[float, ...]:
    try:
        numbers = () if isinstance(given, str) else tuple(map(float, given))
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    if len(numbers) != count or any(number != number for number in numbers):
        raise ModelError(f"The {what} of {quote(owner)} must be {count} numbers, not {quote(given)}.", owner)
    return numbers


def bins_of(given: Bins | Iterable[float], n_states: int, owner: str) -> Bins:
    edges = numbers_in(given.edges if isinstance(given, Bins) else given, n_states + 1, "bin edges", owner)
    if sorted(edges) not in (list(edges), list(edges[::-1])):
        raise ModelError(f"The bin edges of {quote(owner)} must all rise or all fall: {quote(edges)}.", owner)
    return replace(given, edges=edges) if isinstance(given, Bins) else Bins(edges)
