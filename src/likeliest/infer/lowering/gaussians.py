"""The pass for continuous nodes: folds the conditional linear Gaussian ones (Lauritzen 1992) into discrete factors.

The findings on a group of Gaussian variables have a likelihood for each state of the group's discrete parents, and
each Gaussian target is a normal for each such state. Where Lauritzen matches moments, the whole mixture is kept.
A group with anything else in it stays pending, and is left to an estimate.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from likeliest.errors import Error, EvidenceError, ModelError, QueryError, TooLarge
from likeliest.infer.factor_graph import Family
from likeliest.infer.lowering.gaussian_groups import Conditioned, Group, Imprecise, groups_of
from likeliest.infer.lowering.likelihoods import LOG_RANGE, LogLikelihoods, with_likelihoods, within_reach
from likeliest.infer.problem import Conditional, ContinuousPart, Problem
from likeliest.infer.settings import Settings
from likeliest.infer.table_rows import log_rows
from likeliest.model.bins import Interval
from likeliest.model.kinds.continuous import Numeric
from likeliest.model.kinds.linear import Given
from likeliest.support import wording
from likeliest.support.arrays import Floats, Ints, places_by_label
from likeliest.support.wording import quote

MOST_CONFIGURATIONS = 1 << 20
# Configurations × variables² × findings, for one group: about a minute.
MOST_WORK = 3e10
CELLS_AT_ONCE = 1 << 22
# Past this many stds, rounding blurs the differences between log likelihoods.
FARTHEST = 2e6


def lower_nodes(problem: Problem, settings: Settings) -> Problem:
    part = ContinuousPart(problem, cache(partial(_above_findings, problem, settings)))
    if settings.sampler or problem.goal == "draws":
        return replace(problem, continuous=part)
    return _fold(problem, settings, part)


def _above_findings(problem: Problem, settings: Settings) -> Problem | None:
    if not problem.findings.given:
        return None
    alone = replace(problem, goal="draws", targets=())
    folded = _fold(alone, settings, ContinuousPart(alone, lambda: None))
    return None if folded.obstacles else folded


@np.errstate(all="ignore")
def _fold(problem: Problem, settings: Settings, part: ContinuousPart) -> Problem:
    folding = _Folding(problem, settings)
    if problem.varying and (v := folding.first_that_varies()) is not None:
        raise QueryError(
            f"{problem.varying} is not supported with continuous variables, and this question needs "
            f"{quote(problem.graph.names[v])}. Give it states and a table, or leave out what lies below it."
        )
    return folding.folded(part)


def _inexact(reason: str) -> QueryError:
    return QueryError(f"This query has no exact answer, since {reason}.")


class _Piece(NamedTuple):
    """What stands for some variables once they are folded."""

    variables: Sequence[int]
    scope: tuple[int, ...]
    logs: Floats  # of a likelihood over the scope
    conditionals: dict[int, Conditional]
    families: dict[int, Family]


class _Folding:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, self.model, self.findings = problem, settings, problem.model, problem.findings
        self.targets = set(problem.targets)
        needed, nodes = problem.needed(self.targets), problem.graph.nodes
        pending = needed & problem.pending
        self.continuous = [v for v in self.model.topological if v in pending and nodes[v].continuous]
        self.responding = sorted(
            v
            for v in needed
            if not nodes[v].numeric
            and (v in problem.pending or any(nodes[u].continuous for u in problem.parents_of(v)))
        )
        self.observed = {v: x for v, x in self.findings.measures.items() if not isinstance(x, Interval)}
        self.groups = groups_of(self.model, self.continuous, self.observed)
        self.scopes = [self._unobserved(group.discrete_parents(group.members)) for group in self.groups]

    def first_that_varies(self) -> int | None:
        """Return a variable whose factor would depend on the findings, or that has none."""
        return next(iter([*self.findings.measures, *self.problem.limits, *self.responding]), None)

    def _unobserved(self, variables: set[int]) -> tuple[int, ...]:
        return tuple(sorted(u for u in variables if self.findings.codes[u] < 0 or self.problem.varying))

    def not_gaussian(self) -> Iterator[tuple[int, Error]]:
        nodes = self.problem.graph.nodes
        for v in self.continuous:
            node, name = nodes[v], quote(nodes[v].name)
            if v in self.problem.limits:
                yield v, _inexact(f"{name} has bounds")
            elif v in self.findings.measures and v not in self.observed:
                yield v, _inexact(f"the finding on {name} is an interval")
            elif not (isinstance(node, Numeric) and node.linear):
                yield v, _inexact(f"{name} is not linear Gaussian")
        for v in self.responding:
            if any(nodes[u].continuous and u not in self.observed for u in self.problem.parents_of(v)):
                yield (
                    v,
                    _inexact(f"{quote(nodes[v].name)} is discrete and has a continuous parent that is not observed"),
                )

    def _first_too_many(self, group: Group) -> int:
        """Return the member with which a group passes a limit. The findings' ancestors count first."""
        above = self.problem.needed(())
        members = sorted(group.members, key=lambda v: v not in above)
        return members[
            bisect_left(range(len(members)), True, key=lambda n: bool(self._refusal(group, members[: n + 1])))
        ]

    def _refusal(self, group: Group, members: Sequence[int]) -> TooLarge | None:
        n, count = (
            len(members),
            min(self.problem.graph.cells(self._unobserved(group.discrete_parents(members))), 1 << 900),
        )
        work, memory = count * n * n * (1.0 + sum(v in self.observed for v in members)), 24.0 * n * (n + count)
        if count <= MOST_CONFIGURATIONS and work <= MOST_WORK and memory <= self.settings.memory:
            return None
        return TooLarge(
            f"{quote(self.model.names[members[-1]])} is among {n:,} joined Gaussian variables whose discrete parents "
            f"have {wording.cells(count)} states, too many for an exact answer. Observe more variables, or use the "
            "method likelihood_weighting.",
            memory,
            self.settings.memory,
        )

    def _response(self, v: int) -> _Piece:
        """Return the table of a discrete variable at the numbers that are observed of its continuous parents."""
        problem, nodes, parents = self.problem, self.problem.graph.nodes, self.problem.parents_of(v)
        numbers = [self.observed[u] for u in parents if nodes[u].continuous]
        logs = log_rows(problem, v, Given.every_row([nodes[u] for u in parents], numbers))
        discrete = [u for u in parents if not nodes[u].continuous]
        if np.isnan(logs).any():
            raise ModelError(
                f"{quote(nodes[v].name)} is NaN at the numbers that are observed. Check them.", nodes[v].name
            )
        if not ((logs < -LOG_RANGE) & (logs > -math.inf)).any():
            return _Piece([v], (), np.zeros(1), {}, {v: (discrete, np.exp(logs))})
        # A table would lose these entries, so they go in as a likelihood, beside a table that is uniform.
        n = logs.shape[1]
        allowed = np.where(self.findings.likelihood(v) > 0, logs + math.log(n), -math.inf)
        return _Piece([v], (*discrete, v), allowed.ravel(), {}, {v: (discrete, np.full(logs.shape, 1 / n))})

    def _pieces(self, obstacles: dict[int, Error]) -> Iterator[_Piece]:
        """Fold all that no obstacle touches, and add the obstacles that come to light."""
        yield from (self._response(v) for v in self.responding if v not in obstacles)
        parents = {u for v in obstacles for u in self.problem.parents_of(v) if u not in self.observed}
        blocked = {*obstacles, *parents}
        for group, scope in zip(self.groups, self.scopes, strict=True):
            if not blocked.isdisjoint(group.members):
                continue
            if error := self._refusal(group, group.members):
                obstacles[self._first_too_many(group)] = error
                continue
            try:
                conditionals = dict[int, Conditional]()
                yield _Piece(group.members, scope, self._solve(group, scope, conditionals), conditionals, {})
            except Imprecise as error:
                obstacles[error.variable] = TooLarge(str(error))

    def folded(self, part: ContinuousPart) -> Problem:
        problem, obstacles, likelihoods = self.problem, dict(self.not_gaussian()), LogLikelihoods()
        families, done = dict[int, Family](), set[int]()
        conditionals = {
            v: Conditional((), np.array([x]), np.zeros(1)) for v, x in self.observed.items() if v in self.targets
        }
        for piece in list(self._pieces(obstacles)):
            logs = likelihoods.get(piece.scope, 0.0) + piece.logs
            # Only the whole total can show that an entry which is out of reach does not count.
            if not obstacles or within_reach(logs):
                likelihoods[piece.scope] = logs
                done.update(piece.variables)
                families |= piece.families
                conditionals |= piece.conditionals
        left = [v for v in (*self.continuous, *self.responding) if v not in done]
        if left:
            families |= {v: self._placeholder(v, own.scope) for v, own in conditionals.items() if own.scope}
        wanted = {*left, *(u for v in left for u in problem.parents_of(v))}
        discrete = replace(
            problem,
            graph=problem.graph.changed(families),
            findings=self.findings.only(
                v for v in self.findings.given if v in wanted or v not in self.findings.measures
            ),
            pending=problem.pending - done,
            conditionals={**problem.conditionals, **conditionals},
            continuous=part._replace(obstacles=obstacles) if left else part._replace(folded=True, draw=self._draw),
        )
        return with_likelihoods(discrete, likelihoods, self.settings)

    def _placeholder(self, v: int, scope: Sequence[int]) -> Family:
        """Return a family for a folded target, by which pruning keeps the variables that it is mixed over."""
        graph = self.problem.graph
        return scope, np.broadcast_to(1 / graph.cardinality[v], (graph.cells(scope), graph.cardinality[v]))

    def _condition(self, group: Group, scope: Sequence[int], cells: Ints, kept: Sequence[int]) -> Conditioned:
        """Solve a group for some cells of the table over its scope."""
        states, progress = group.states_in(scope, cells, self.findings.codes), self.settings.progress
        return group.condition(states, len(cells), kept, lambda: progress and progress(0.0))

    def _solve(self, group: Group, scope: Sequence[int], conditionals: dict[int, Conditional]) -> Floats:
        """Add the group's targets to `conditionals`, and return the log likelihoods."""
        count = self.problem.graph.cells(scope)
        kept = [v for v in group.members if v in self.targets and v not in self.observed]
        logs, settled, (means, stds) = np.empty(count), np.empty(count), np.empty((2, count, len(kept)))
        for cells in np.array_split(np.arange(count), min(count * len(group.members) ** 2 // CELLS_AT_ONCE + 1, count)):
            part = self._condition(group, scope, cells, kept)
            logs[cells], settled[cells] = part.log_likelihood, part.settled
            means[cells], stds[cells] = part.means, np.linalg.norm(part.loadings, axis=2)
        names = wording.listing([self.model.names[v] for v in group.members if v in self.observed])
        if count > 1 and -math.inf < logs.max() < -(FARTHEST**2) / 2:
            raise EvidenceError(
                f"The findings on {names} are over {FARTHEST:g} stds from what the model expects, too far to be "
                "weighed. Check their units, and leave out a number that stands for a missing value."
            )
        if len(set(settled[logs > -math.inf])) > 1:
            raise QueryError(
                f"The findings on {names} have a probability in some discrete states and a density in others, which "
                "cannot be weighed against each other. Give them as intervals."
            )
        conditionals |= {v: Conditional(scope, means[:, i], stds[:, i]) for i, v in enumerate(kept)}
        return logs

    def _draw(self, drawn: dict[int, Any], count: int, rng: np.random.Generator) -> None:
        """Add the Gaussian variables to draws of the discrete ones."""
        for group, scope in zip(self.groups, self.scopes, strict=True):
            kept = [v for v in group.members if v not in self.observed]
            cells = Given([self.model.nodes[u] for u in scope], [drawn[u] for u in scope], count).rows()
            values = np.empty((len(kept), count))
            for own in places_by_label(cells) if kept else ():
                part = self._condition(group, scope, cells[own[:1]], kept)
                values[:, own] = part.means.T + part.loadings[0] @ rng.standard_normal((len(group.members), len(own)))
            drawn |= dict(zip(kept, values, strict=True))
        drawn |= {v: np.full(count, x) for v, x in self.observed.items()}
