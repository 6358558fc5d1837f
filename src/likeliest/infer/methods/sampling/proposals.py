"""The three ways to draw from a discrete network, each as steps for the kernel.

They are rejection sampling (Henrion 1988), likelihood weighting (Fung and Chang 1989; Shachter and Peot 1989), and
importance sampling from mini-buckets.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from likeliest.errors import QueryError
from likeliest.infer.eliminator import Eliminator
from likeliest.infer.factor_graph import FactorGraph
from likeliest.infer.methods.sampling.minibuckets import LogFactor, MiniBuckets
from likeliest.infer.methods.sampling.steps import Instruction, thresholds_of
from likeliest.kernel.compiled import BLEND, DRAW, FIX, MIX, RENAME, UNOBSERVED, WEIGH, WEIGHTED, Proposal, Task
from likeliest.model.findings import Findings
from likeliest.support.arrays import Axes, Floats, axes_of

# In all the tables of a proposal: where buckets are split, which takes several rounds, and where none is.
MOST_SPLIT_CELLS = 1 << 21
MOST_EXACT_CELLS = 1 << 24
# The kernel counts the cells of a table in 32 bits.
LARGEST_TABLE = 1 << 29
BYTES_A_CELL = 40


@dataclass(frozen=True)
class Program:
    proposal: Proposal
    steps: Sequence[Instruction]
    log_weight: float  # what every draw's weight is multiplied by
    exact: bool  # whether the draws that are kept all have one weight

    @np.errstate(all="ignore")
    def log_weights(self, states: Any) -> Floats:
        """Return the weights that some possible assignments would get, were they drawn. A row is for a variable."""
        states, logs = states.astype(np.int64), np.zeros((2, states.shape[1]))

        def cells(axes: Axes) -> Any:
            return sum((states[v] * stride for v, stride in axes), np.zeros(states.shape[1], np.int64))

        for kind, v, n, tables in reversed(self.steps):
            if kind == RENAME:
                states[v] = np.searchsorted(tables[0][0], states[v])
            elif kind == WEIGH:
                logs += tables[0][0][cells(tables[0][1])]
            elif kind == BLEND:
                rows = sum(table[cells(axes) + np.arange(2 * n)[:, None]] for table, axes in tables)
                logs += np.logaddexp.reduce(np.reshape(rows, (2, n, -1)), axis=1)
            elif kind == MIX:
                logs += tables[0][0][:, None]
        return np.asarray(self.log_weight + math.log(2) - np.logaddexp(*-logs))


def _program(n_variables: int, steps: list[Instruction], log_weight: float, exact: bool) -> Program:
    return Program(Proposal(n_variables, steps), steps, log_weight, exact)


def _from_own_table(graph: FactorGraph, v: int) -> Instruction:
    """The step is the same in every query, so it is kept."""
    if (step := graph.kept.get(v)) is None:
        n = graph.cardinality[v]
        table = thresholds_of(graph.tables[v].reshape(-1, n)), axes_of(graph.parents[v], graph.cardinality, n)
        step = graph.kept[v] = (DRAW, v, n, [table]) if n > 1 else (FIX, v, 0, [])
    return step


def _needed(graph: FactorGraph, targets: Sequence[int], findings: Findings, method: str) -> list[int]:
    if not graph.directed:
        raise QueryError(
            f"A Markov network has no prior for {method} to draw from. Use the method importance_sampling."
        )
    needed = graph.needed([*targets, *findings.given])
    return [v for v in graph.topological if v in needed]


@np.errstate(divide="ignore")
def likelihood_weighting(graph: FactorGraph, targets: Sequence[int], findings: Findings) -> Program:
    """Draw each variable given its parents. An observed one is fixed, and weighs the draw by its probability."""
    steps = list[Instruction]()
    for v in _needed(graph, targets, findings, "likelihood weighting"):
        if (code := findings.codes[v]) >= 0:
            column = np.log(graph.tables[v].reshape(-1, graph.cardinality[v])[:, code])
            steps += [(FIX, v, code, []), (WEIGH, v, 0, [(column, axes_of(graph.parents[v], graph.cardinality))])]
            continue
        steps.append(_from_own_table(graph, v))
        if code == WEIGHTED:
            steps.append((WEIGH, v, 0, [(np.log(findings.likelihood(v)), [(v, 1)])]))
    return _program(len(graph.nodes), steps, 0.0, not findings.given)


@np.errstate(divide="ignore", under="ignore")
def rejection(graph: FactorGraph, targets: Sequence[int], findings: Findings) -> Program:
    """Draw from the prior, and keep what agrees with the findings. A likelihood is the chance of being kept."""
    steps, log_weight = list[Instruction](), 0.0
    coin, lost_or_kept = len(graph.nodes), np.array([-math.inf, 0.0])
    for v in _needed(graph, targets, findings, "rejection sampling"):
        steps.append(_from_own_table(graph, v))
        if findings.codes[v] == UNOBSERVED:
            continue
        likelihood = findings.likelihood(v)
        log_weight += float(np.log(likelihood.max()))
        chance = likelihood / (likelihood.max() or 1)
        if np.isin(chance, (0, 1)).all():
            steps.append((WEIGH, v, 0, [(np.log(chance), [(v, 1)])]))
        else:
            steps.append((DRAW, coin, 2, [(thresholds_of(np.stack([1 - chance, chance], axis=1)), [(v, 2)])]))
            steps.append((WEIGH, coin, 0, [(lost_or_kept, [(coin, 1)])]))
    return _program(coin + 1, steps, log_weight, True)


class Narrowed:
    """The findings' ancestors, as factors over the states that the findings and the zeros leave them.

    Attributes:
        left: The states that each variable has left. Here they are numbered afresh, from 0.
        states: How many that is, for each variable that is free, in the order of elimination.
        own: In a directed graph, the place among `factors` of each free variable's table.
    """

    def __init__(self, eliminator: Eliminator, findings: Findings, most_cells: float) -> None:
        self.graph, self.progress, solver = eliminator.graph, eliminator.progress, eliminator.solver
        self.room = eliminator.memory_limit / BYTES_A_CELL
        eliminator.prepare(Task.EVIDENCE, (), findings, most_cells)
        self.possible = solver.possible
        self.left = {v: solver.states_left(v) for v in sorted(self.graph.needed(findings.given)) if self.possible}
        self.states = {v: len(self.left[v]) for v in solver.order()} if self.possible else {}
        self.factors, self.own, self.log_weight = list[LogFactor](), dict[int, int](), 0.0
        owners = iter(self.left if self.graph.directed else ())
        for scope, logs in _cut_factors(self.graph, findings, self.left, self.states) if self.possible else ():
            if (v := next(owners, -1)) in self.states:
                self.own[v] = len(self.factors)
            self._add(scope, logs)

    def clamped(self, fixed: Mapping[int, int]) -> "Narrowed":
        """Return the part of the problem in which some variables have one state each."""
        part = copy(self)
        part.left = self.left | {v: [self.left[v][state]] for v, state in fixed.items()}
        part.states, part.factors, part.own = {v: n for v, n in self.states.items() if v not in fixed}, [], {}
        for scope, logs in self.factors:
            part._add(tuple(v for v in scope if v not in fixed), logs[tuple(fixed.get(v, slice(None)) for v in scope)])
        return part

    def _add(self, scope: tuple[int, ...], logs: Floats) -> None:
        if scope:
            self.factors.append((scope, logs))
        else:
            self.log_weight += float(logs)

    def poll(self) -> None:
        if self.progress:
            self.progress(0.0)

    def program(
        self, targets: Sequence[int], most_exact: float, most_split: float, mode: Mapping[int, int] | None = None
    ) -> Program:
        """Importance sampling: draw these variables from mini-buckets, and then the others from their own tables."""
        graph = self.graph
        if not self.possible:
            return _program(len(graph.nodes), [], -math.inf, True)
        buckets = _largest_within(self.states, self.factors, min(most_exact, self.room), min(most_split, self.room))
        steps, log_total = buckets.steps(len(graph.nodes), self.poll, mode)
        for v, own in self.left.items():
            if len(own) == 1:
                steps.append((FIX, v, own[0], []))
            elif len(own) < graph.cardinality[v]:
                steps.append((RENAME, v, 0, [(np.array(own, np.int64), [(v, 1)])]))
        below = graph.needed(targets).difference(self.left)
        steps += [_from_own_table(graph, v) for v in graph.topological if v in below]
        return _program(len(graph.nodes) + 1, steps, self.log_weight + log_total, buckets.exact)


def _largest_within(states: dict[int, int], factors: list[LogFactor], exact: float, split: float) -> MiniBuckets:
    buckets = MiniBuckets(states, factors, min(exact, LARGEST_TABLE))
    most = split
    if not buckets.exact or buckets.cells > exact:
        while most >= 1 and (buckets := MiniBuckets(states, factors, most)).cells > split:
            most = min(most, buckets.largest) / max(2, math.sqrt(buckets.cells / split))
    return buckets


def _cut_factors(
    graph: FactorGraph, findings: Findings, left: dict[int, list[int]], order: Collection[int]
) -> Iterator[LogFactor]:
    """Yield the tables and the likelihoods, over the states that are `left` to the free variables."""
    rank = {v: r for r, v in enumerate(order)}
    tables = [(graph.scopes[f], graph.tables[f]) for f in (left if graph.directed else range(len(graph.scopes)))]
    tables += [((v,), findings.likelihood(v)) for v in findings.given if findings.codes[v] == WEIGHTED]
    for scope, table in tables:
        strides = dict(axes_of(scope, graph.cardinality))
        free = tuple(sorted((v for v in scope if v in rank), key=rank.__getitem__))
        cells = np.array(sum(left[v][0] * strides[v] for v in scope if v not in rank))
        for v in free:
            cells = np.add.outer(cells, np.multiply(left[v], strides[v]))
        with np.errstate(divide="ignore"):
            logs = np.log(table.ravel()[cells])
        yield free, logs
