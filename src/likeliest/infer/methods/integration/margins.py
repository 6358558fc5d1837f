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


def margins_above(quantities: Sequence[Quantity]) -> list[Margin]:
    """Return the margins in the numbers among some quantities, and in all that they depend on."""
    numbers = (own.sites[0] for own in quantities if not own.size)
    sites, margins = reachable(lambda site: () if site.constant else site.inputs, numbers), {}
    for site in sorted((site for site in sites if not site.constant), key=lambda site: -site.rank):
        named = {parent.node.name: parent for parent in site.parents}
        for tree in _differences(site):
            node = with_tree(site.node, tree)
            parents = [named[name] for name in node.parents]
            free = [parent.kind for parent in parents if not parent.constant]
            if free not in ([], ["state"]):
                leaves = [part for part in walk(tree) if not isinstance(part, Call) or part.function not in "+-"]
                plain = set(free) == {"state"} or (len(leaves) == 2 and free == ["number"])
                margins[tree, *parents] = Margin(Site(node, parents, "derived"), plain)
    return list(margins.values())
