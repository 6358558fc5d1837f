"""The thresholds at which a number steps. However rare the far side of one is, the number's mean may hang on it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from likeliest.infer.methods.integration.integrating import Quantity
from likeliest.infer.methods.integration.sites import Site
from likeliest.model.arcs import reachable
from likeliest.model.bins import Interval
from likeliest.model.kinds.expressions import Call, Name, Tree, walk
from likeliest.model.kinds.laws import with_tree

_ORDERINGS = ("<", ">", "<=", ">=")
SIDES = Interval(-math.inf, -1e-300), Interval(1e-300, math.inf)


class Margin(NamedTuple):
    """The `site` is derived, and 0 at the threshold. A grid misses no side of one that is `plain`."""

    site: Site
    plain: bool


def _differences(site: Site) -> Iterator[Tree]:
    for part in walk(getattr(site.node, "_tree", 0.0)):
        if isinstance(part, Call) and part.function in _ORDERINGS:
            yield Call("+", (part.arguments[0], Call("-", part.arguments[1:])))
    for parent in site.parents:
        binned = parent.node.bins.edges[1:-1] if parent.node.bins and site.log_table is not None else ()
        for edge in getattr(site.node, "edges", binned) if parent.node.continuous else ():
            yield Call("+", (Name(parent.node.name), Call("-", (float(edge),))))


def _signed(tree: Tree, sign: int = 1) -> Iterator[tuple[int, Tree]]:
    if isinstance(tree, Call) and tree.function in ("+", "-"):
        for part in tree.arguments:
            yield from _signed(part, -sign if tree.function == "-" else sign)
    else:
        yield sign, tree


def _zero_of(tree: Tree) -> tuple[str, float] | None:
    """Of a sum of one name and constants, return the name and the value at which the sum is 0."""
    terms = list(_signed(tree))
    match [(sign, part) for sign, part in terms if isinstance(part, Call | Name)]:
        case [(slope, Name() as name)]:
            return name.text, -slope * sum(sign * part for sign, part in terms if isinstance(part, float))
    return None


def plain_thresholds(child: Site, parent: Site) -> Iterator[float]:
    return (zero[1] for zero in map(_zero_of, _differences(child)) if zero and zero[0] == parent.node.name)


def sites_above(quantities: Sequence[Quantity]) -> list[Site]:
    """Return the numbers among some quantities and all that they depend on, but for what is observed."""
    numbers = (own.sites[0] for own in quantities if not own.size)
    return [site for site in reachable(lambda own: () if own.constant else own.inputs, numbers) if not site.constant]


def margins_above(quantities: Sequence[Quantity]) -> list[Margin]:
    """Return the margins in the numbers among some quantities, and in all that they depend on."""
    margins = {}
    for site in sorted(sites_above(quantities), key=lambda site: -site.rank):
        named = {parent.node.name: parent for parent in site.parents}
        for tree in _differences(site):
            node = with_tree(site.node, tree)
            parents = [named[name] for name in node.parents]
            free = [parent.kind for parent in parents if not parent.constant]
            if free not in ([], ["state"]):
                plain = set(free) == {"state"} or (free == ["number"] and _zero_of(tree) is not None)
                margins[tree, *parents] = Margin(Site(node, parents, "derived"), plain)
    return list(margins.values())
