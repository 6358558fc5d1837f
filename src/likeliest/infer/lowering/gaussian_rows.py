"""Linear equations with normal noise, which may be none, for a batch of matrices and many right-hand sides at once.

No covariance is ever formed or inverted, so variables with little or no noise keep their digits.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from likeliest.support.arrays import Floats, Ints

# What is left of a number by less than this share of its terms is rounding.
ROUNDING = 1e-13
# A std that is less than this share of what it was before the findings has fewer than four digits.
LEAST_SHARE = 1e-12


class FewDigits(Exception):
    """It holds the position of the row, among the findings and then the variables that were wanted."""


class Rows(NamedTuple):
    """Each row is weights · variables + offset + noise. That of a finding is known to be 0.

    The axes are the batch, the row, and then the variable or the right-hand side.
    """

    weights: Floats
    offsets: Floats
    variances: Floats
    sizes: Floats | None  # of the terms of each offset; None if every finding has noise

    def at(self, rows: slice | tuple[Ints, Ints]) -> "Rows":
        index = (slice(None), rows) if isinstance(rows, slice) else rows
        sizes = None if self.sizes is None else self.sizes[index]
        return Rows(self.weights[index], self.offsets[index], self.variances[index], sizes)

    def widened(self, places: Sequence[int], width: int) -> "Rows":
        weights = np.zeros((*self.variances.shape, width))
        weights[:, :, places] = self.weights
        return self._replace(weights=weights)

    def likelihood(self) -> tuple[Floats, Ints | int]:
        """Of findings with no weights left. Count those that are certain, and so have a probability and no density."""
        if self.sizes is None:
            return _log_density(self.offsets, self.variances), 0
        certain = self.variances == 0
        clash = (certain[:, :, None] & ~(np.abs(self.offsets) <= 10 * ROUNDING * self.sizes)).any(axis=1)
        logs = _log_density(self.offsets * ~certain[:, :, None], np.where(certain, 1 / math.tau, self.variances))
        return np.where(clash, -math.inf, logs), certain.sum(axis=1)


def _log_density(misses: Floats, variances: Floats) -> Floats:
    scores = misses / np.sqrt(variances)[:, :, None]
    logs: Floats = np.einsum("bij,bij->bj", scores, scores)
    logs += np.log(math.tau * variances).sum(axis=1, keepdims=True)
    logs *= -0.5
    return logs


def stacked(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    weights, offsets, variances, sizes = zip(*parts, strict=True)
    joined = (np.concatenate(own, axis=1) for own in (weights, offsets, variances))
    return Rows(*joined, None if sizes[0] is None else np.concatenate(sizes, axis=1))  # type: ignore[call-arg]


def reduced(findings: Rows, poll: Callable[[], object]) -> tuple[Rows, Rows]:
    """Return as many findings as there are variables, and others with no weights, that together say the same.

    It is Householder's QR with a pivot row, which rows of very different noise need (Powell and Reid 1969).
    A pivot with no noise makes the step one of Gaussian elimination.
    """
    batch, n_rows, width = findings.weights.shape
    rows, stds = np.concatenate([findings.weights, findings.offsets], axis=2), np.sqrt(findings.variances)
    each, free, certain = np.arange(batch), np.ones((batch, n_rows), bool), stds == 0
    sizes = None if findings.sizes is None else np.concatenate([np.abs(findings.weights), findings.sizes], axis=2)
    for j in range(width):
        poll()
        column = rows[:, :, j] * free
        sharpness = np.where(column == 0, 0.0, column / stds)
        pivot = np.abs(sharpness).argmax(axis=1)
        if sizes is not None:
            # The first that is not far weaker than the rest, so that of two equal findings the later is certain.
            strength = np.where(np.isinf(sharpness), np.abs(column) / np.abs(rows[:, :, :width]).max(axis=2), 0.0)
            pivot = np.where(strength.any(axis=1), (strength > 1e-3 * strength.max(axis=1)[:, None]).argmax(1), pivot)
        lead, std, old = column[each, pivot, None], stds[each, pivot, None], rows[each, pivot, j:]
        shares = np.where((column == 0) | (std == 0), 0.0, sharpness / (lead / std))
        shares[each, pivot] = 1.0
        norm = np.sqrt((shares * shares).sum(axis=1, keepdims=True))
        mix = np.where(shares == 0, 0.0, shares * std / stds)
        mix[each, pivot] = 1.0
        new = (mix[:, None] @ rows[:, :, j:])[:, 0] / norm
        steps = np.where(column == 0, 0.0, column / (lead * (norm + 1)))[:, :, None] * (new + old)[:, None]
        rows[:, :, j:] -= steps
        rows[:, :, j] *= ~free
        if sizes is not None:
            inherited = np.where(column == 0, 0.0, np.abs(column / lead))[:, :, None] * sizes[each, pivot, None, j:]
            np.maximum(sizes[:, :, j:], np.maximum(np.abs(steps), inherited), out=sizes[:, :, j:])
            weights = rows[:, :, :width]
            weights[certain[:, :, None] & (np.abs(weights) <= ROUNDING * sizes[:, :, :width])] = 0
        rows[each, pivot, j:] = new
        free[each, pivot] &= lead[:, 0] == 0
    result = Rows(
        rows[:, :, :width], rows[:, :, width:], findings.variances, None if sizes is None else sizes[:, :, width:]
    )
    order = free.argsort(axis=1, kind="stable")
    return result.at((each[:, None], order[:, :width])), result.at((each[:, None], order[:, width:]))


class Regression(NamedTuple):
    """Each of some variables is weights · the outer variables + offset + loadings · independent standard normals."""

    weights: Floats
    offsets: Floats
    loadings: Floats


def eliminated(
    own: Rows, findings: Rows, n_derived: int, wanted: Sequence[int], poll: Callable[[], object]
) -> tuple[Rows, Regression]:
    """Integrate out the variables that `own` defines, which are the first columns. Some of them are `wanted`.

    Each variable and finding is a sum of multiples of all their rows. A finding projects the later ones away from its
    own, as in weighted Gram-Schmidt (Thornton 1976). The first `n_derived` findings are sums of others already.
    """
    (batch, n), k = own.variances.shape, findings.variances.shape[1]
    prior, sums = _unrolled(own.weights[:, :, :n]), np.zeros((batch, k + len(wanted), n + k))
    sums[:, :k, :n], sums[:, :k, n:], sums[:, k:, :n] = findings.weights[:, :, :n] @ prior, np.eye(k), prior[:, wanted]
    del prior
    rows = stacked([own, findings]) if n else findings
    before, outer = _stds(sums, rows.variances), rows.weights[:, :, n:]
    noiseless = findings.variances == 0
    first = None if rows.sizes is None else np.abs(sums)
    steps = _project(sums, rows.variances, np.where(noiseless, ROUNDING * before[:, :k], 0.0), first is not None, poll)
    after = _stds(sums, rows.variances)
    if not np.isfinite(before).all():
        raise OverflowError
    lost = after < LEAST_SHARE * before
    certain = np.concatenate([noiseless & (after[:, :k] <= ROUNDING * before[:, :k]), lost[:, k:]], axis=1)
    # Only a finding with no noise of its own can make a variable certain.
    certain[:, k:] &= noiseless.any(axis=1, keepdims=True)
    lost[:, :n_derived] |= ~noiseless[:, :n_derived] & (
        np.sqrt(findings.variances[:, :n_derived]) < LEAST_SHARE * before[:, :n_derived]
    )
    if (lost & ~certain).any():
        raise FewDigits(int((lost & ~certain).any(axis=0).argmax()))
    weights, offsets, sizes = sums @ outer, sums @ rows.offsets, None
    if first is not None and rows.sizes is not None:
        terms = first + np.abs(steps) @ np.abs(sums[:, :k])
        weights[(certain | (after == 0))[:, :, None] & (np.abs(weights) <= ROUNDING * (terms @ np.abs(outer)))] = 0
        # The size of a derived row is not multiplied again, or it would grow without bound along a chain.
        plain = rows.sizes.copy()
        plain[:, n : n + n_derived] = np.abs(findings.offsets[:, :n_derived])
        sizes = np.maximum(terms[:, :k] @ plain, rows.sizes[:, n:])
    loadings = sums[:, k:] * np.sqrt(rows.variances)[:, None]
    loadings[certain[:, k:]] = 0
    left = Rows(weights[:, :k], offsets[:, :k], np.where(certain, 0.0, after)[:, :k] ** 2, sizes)
    return left, Regression(weights[:, k:], offsets[:, k:], loadings)


def _stds(sums: Floats, variances: Floats) -> Floats:
    return np.sqrt(np.square(sums) @ variances[:, :, None])[:, :, 0]


def _unrolled(weights: Floats) -> Floats:
    """Return (I − weights)⁻¹, by forward substitution."""
    batch, n, _ = weights.shape
    sums = np.zeros((batch, n, n))
    sums[:, range(n), range(n)] = 1
    arcs = np.asarray(weights.any(axis=0))
    if len(children := np.flatnonzero(arcs.any(axis=1))):
        starts, ends = arcs[children].argmax(axis=1), n - arcs[children, ::-1].argmax(axis=1)
        for i, start, end in zip(children.tolist(), starts.tolist(), ends.tolist(), strict=True):
            np.matmul(weights[:, i : i + 1, start:end], sums[:, start:end, :end], out=sums[:, i : i + 1, :end])
    return sums


def _project(sums: Floats, variances: Floats, floors: Floats, checking: bool, poll: Callable[[], object]) -> Floats:
    """Make the findings independent of all later rows, in place. Return the multiple of each that each row lost.

    A finding whose std is down to its floor is certain, and tells nothing.
    """
    steps = np.zeros((*sums.shape[:2], floors.shape[1]))
    for i in range(min(floors.shape[1], sums.shape[1] - 1)):
        poll()
        row = sums[:, i : i + 1]
        along = sums[:, i:] @ (row[:, 0] * variances)[:, :, None]
        own = along[:, :1]
        if checking:
            own = np.where(np.sqrt(own) <= floors[:, i, None, None], math.inf, own)
        sums[:, i + 1 :] -= np.divide(along[:, 1:], own, out=steps[:, i + 1 :, i : i + 1]) * row
    return steps
