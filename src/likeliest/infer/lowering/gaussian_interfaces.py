"""Integrates out the linear Gaussian top of a group that has no exact answer (Rao-Blackwellisation).

Only its *interface* is left to an estimate: the variables that have a range, or a child that is something else. Each
becomes a new linear Gaussian node, with its posterior given those before it. A target becomes a leaf below them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from likeliest.infer.lowering.exact_pieces import Folding, Piece
from likeliest.infer.lowering.gaussian_groups import joined
from likeliest.infer.lowering.gaussian_rows import ROUNDING
from likeliest.model.arcs import with_descendants
from likeliest.model.kinds.continuous import Gaussian, Numeric
from likeliest.support.arrays import Floats

MOST_CELLS, WIDEST_INTERFACE = 256, 40
# The variables of the interface times those of the top: a few seconds.
MOST_WORK = 200_000


class Reduced(NamedTuple):
    """The piece of the variables that go, and for each that stays its node and its parents."""

    piece: Piece
    nodes: dict[int, Gaussian]
    parents: dict[int, Sequence[int]]


def reduced_tops(folding: Folding, left: Sequence[int]) -> Iterator[Reduced]:
    """`left` has the variables that were not folded, parents first."""
    problem, numbers, nodes = folding.problem, folding.numbers, folding.problem.graph.nodes
    hidden = {v for v in left if nodes[v].continuous and v not in numbers}
    # A discrete parent that lies below one of them could close a cycle.
    below, top = with_descendants(problem.all_parents(), hidden), dict[int, None]()
    for v in left:
        parents = (u for u in problem.parents_of(v) if u not in numbers and problem.findings.codes[u] < 0)
        linear = isinstance(node := nodes[v], Numeric) and node.linear and not (v in numbers and v in folding.spans)
        if linear and all(u in top or u not in below for u in parents):
            top[v] = None
    read = {*folding.spans, *(u for v in left if v not in top for u in problem.parents_of(v))}
    for members in joined(problem.model, list(top), numbers):
        interface = [v for v in members if v in read and v not in numbers]
        if (
            0 < len(interface) < min(len(members), WIDEST_INTERFACE + 1, MOST_WORK / len(members))
            and problem.graph.cells(folding.scope_of(members)) <= MOST_CELLS
            and (reduced := _reduced(folding, members, interface))
        ):
            yield reduced


def _reduced(folding: Folding, members: Sequence[int], interface: Sequence[int]) -> Reduced | None:
    """The regressions come from conditioning on the interface at a point, and at one step from it along each axis."""
    leaves = [v for v in members if v in folding.targets and v not in folding.numbers and v not in interface]
    if not (pieces := _solved(folding, members, interface, {})):
        return None
    (whole,), staying = pieces, {*interface, *leaves}
    point = whole.means[:, whole.logs[:, 0].argmax(), 0]
    steps = np.maximum(np.abs(point), whole.stds.max(axis=1))
    steps[steps == 0] = 1
    result = Reduced(
        Piece([v for v in members if v not in staying], whole.scope, whole.logs, faults=whole.faults), {}, {}
    )
    for k, targets in enumerate([*([v] for v in interface), *[leaves] * bool(leaves)]):
        points = point[:k, None] + np.eye(k, k + 1) * steps[:k, None]
        if not (
            pieces := _solved(folding, members, targets, dict(zip(interface, points, strict=False))) if k else [whole]
        ):
            return None
        for piece in pieces:
            for v, means, stds in zip(piece.targets[: None if k else 1], piece.means, piece.stds, strict=False):
                changes = means[:, :k] - means[:, k:]
                changes[np.abs(changes) <= ROUNDING * (np.abs(means).max(axis=1) + stds)[:, None]] = 0
                weights = {u: own for u, own in zip(interface, (changes / steps[:k]).T, strict=False) if own.any()}
                result.parents[v] = (*piece.scope, *weights)
                intercept = means[:, k] - changes / steps[:k] @ point[:k]
                result.nodes[v] = _node(folding, result, v, intercept, weights, stds)
    # Integrating out a common cause joins all its effects, which is worth it only if it spares many more variables.
    widest = max(sum(u in staying for u in result.parents[v]) for v in interface)
    spared = sum(v not in folding.numbers for v in members) - len(interface)
    # No estimate can weigh several findings that have no noise.
    certain = any(not folding.model.nodes[v]._noisy() for v in members if v in folding.numbers)  # type: ignore[attr-defined]
    return result if widest <= 2 or spared > 2 * len(interface) or certain else None


def _solved(
    folding: Folding, members: Sequence[int], targets: Collection[int], points: Mapping[int, Floats]
) -> list[Piece]:
    """Return the pieces that hold the targets, given some variables in several cases; or none if one is not exact."""
    problem, numbers, asked = folding.problem, {**folding.numbers, **points}, set(targets)
    variables = [v for own in joined(problem.model, members, numbers) if not asked.isdisjoint(own) for v in own]
    problem = replace(problem, goal="marginals", targets=list(targets))
    inner = Folding(problem, folding.settings, variables, numbers, {}, len(points) + 1)
    pieces = list(inner.pieces())
    return [] if inner.obstacles else pieces


def _node(
    folding: Folding, reduced: Reduced, v: int, mean: Floats, weights: Mapping[int, Any], stds: Floats
) -> Gaussian:
    nodes = folding.problem.graph.nodes
    parents, old = [reduced.nodes.get(u, nodes[u]) for u in reduced.parents[v]], nodes[v]
    node = Gaussian(
        old.name,
        mean,
        parents=[parent.name for parent in parents],
        weights={nodes[u].name: own for u, own in weights.items()},
        variance=stds**2,
        bins=old.bins,
        states=old.states or None,
    )
    return node._bound(parents)
