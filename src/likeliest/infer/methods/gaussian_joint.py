"""The joint posterior of folded Gaussian targets. Groups are independent in each state of their discrete parents."""

from collections.abc import Callable, Sequence

import numpy as np

from likeliest.errors import TooLarge
from likeliest.infer.problem import Problem
from likeliest.infer.settings import Settings
from likeliest.results.joint_posteriors import ContinuousJoint
from likeliest.support import wording
from likeliest.support.arrays import Cells, Floats


def gaussian_joint(problem: Problem, settings: Settings, table: Callable[[Sequence[int]], Floats]) -> ContinuousJoint:
    """`table` gives the joint posterior of some discrete variables."""
    graph, place, n = problem.graph, {v: i for i, v in enumerate(problem.targets)}, len(problem.targets)
    scope = sorted({u for v in place for u in problem.conditionals[v].scope})
    if (needed := 8.0 * graph.cells(scope) * (2 * n * n + 3 * n + len(scope) + 4)) > settings.memory:
        raise TooLarge(
            f"This joint posterior is a mixture of {wording.cells(graph.cells(scope))} normals, which needs "
            f"{wording.size(needed)}. Ask about fewer variables, raise max_memory (--max-memory), or draw cases with "
            "`sample`.",
            needed,
            settings.memory,
        )
    weights = table(scope)
    live = np.flatnonzero(weights)
    cells = Cells.of(graph.cardinality, scope, live, problem.findings.codes)
    means, covariances = np.empty((len(live), n)), np.zeros((len(live), n, n))
    for v, i in place.items():
        own = problem.conditionals[v]
        assert own.stds is not None
        means[:, i] = own.means[rows := cells.rows(own.scope)]
        if own.joint is None:
            covariances[:, i, i] = own.stds[rows] ** 2
        else:
            covariances[:, i, [place[u] for u in own.joint[0]]] = own.joint[1][rows]
    nodes = problem.model.nodes
    return ContinuousJoint(
        tuple(nodes[v] for v in place), [nodes[u] for u in scope], live, weights[live], means, covariances
    )
