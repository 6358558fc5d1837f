"""The walk of enumeration, recorded as the tree of sums that a textbook draws."""

from collections import deque
from collections.abc import Sequence
from itertools import product

import numpy as np

from likeliest.analysis.tracing.unfolding import Laid
from likeliest.errors import TooLarge
from likeliest.infer.factor_graph import FactorGraph
from likeliest.infer.methods.enumeration import Branches, Walk, branches_of
from likeliest.model.arcs import parents_moved_up
from likeliest.results.enumeration_trace import EnumerationTrace, TreeBranch
from likeliest.support.arrays import axes_of

MOST_BRANCHES = 200_000
MOST_DEPTH = 200


def trace_enumeration(laid: Laid, explaining: bool, subject: str, log_evidence: float) -> EnumerationTrace:
    """With `explaining`, the targets are maximised within one tree. The variables go parents first."""
    problem = laid.problem
    graph, findings = problem.graph, problem.findings
    needed = graph.needed([*problem.targets, *findings.given])
    # Hidden variables are summed, so an MPE with any is a MAP, with a tree for each explanation.
    explaining = explaining and not laid.has_chains(needed)
    order = parents_moved_up(sorted(needed), graph.parents.__getitem__)
    outer = [] if explaining else [v for v in problem.targets if findings.codes[v] < 0]
    if len(order) > MOST_DEPTH or len(order) * graph.cells(v for v in order if findings.codes[v] < 0) > MOST_BRANCHES:
        raise TooLarge("The tree of this enumeration is too large to write out. Ask for the steps of elimination.")
    walk, options, trees = Walk(graph, order), {v: branches_of(findings, v) for v in order}, []
    for v in laid.logs.keys() & needed:
        walk.tables[order.index(v)] = [(laid.logs[v].tolist(), axes_of(graph.scopes[v], graph.cardinality))]
    for chosen in product(*(options[v] for v in outer)):
        fixed = {v: [branch] for v, branch in zip(outer, chosen, strict=True)}
        states = {graph.names[v]: graph.nodes[v].states[own[0][0]] for v, own in fixed.items()}
        trees.append((states, *_tree(graph, walk, list((options | fixed).values()), explaining)))
    return EnumerationTrace(subject, "maximum" if explaining else "sum", tuple(trees), log_evidence, laid.steps)


def _tree(
    graph: FactorGraph, walk: Walk, options: Sequence[Branches], maximise: bool
) -> tuple[tuple[TreeBranch, ...], float]:
    """Return the branches in the order of the walk, and the log of their total."""
    visits: list[tuple[int, int, float]] = []
    deque(walk.assignments(options, record=lambda *visit: visits.append(visit)), maxlen=0)
    # Read backwards, the branches below come before the one that they hang from.
    values, branches = [list[float]() for _ in range(len(options) + 1)], []

    def total(depth: int) -> float:
        own, values[depth] = values[depth][::-1] or [0.0], []
        return max(own) if maximise else float(np.logaddexp.reduce(own))

    for depth, state, log_factor in reversed(visits):
        node, below = graph.nodes[walk.order[depth]], total(depth + 1)
        branches.append(TreeBranch(depth, node.name, node.states[state], log_factor, below))
        values[depth].append(log_factor + below)
    return tuple(reversed(branches)), total(0)
