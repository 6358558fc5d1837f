"""Splits a question into parts that are independent given what is observed, by d-separation (Pearl 1988).

A part with no exact answer then spoils no other's, and each is estimated alone, in as few dimensions as it has.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from likeliest.errors import TooLarge
from likeliest.infer.factor_graph import Family
from likeliest.infer.lowering import gaussians
from likeliest.infer.problem import Problem, ZeroTotal
from likeliest.infer.settings import Settings
from likeliest.model.arcs import reachable, topological_order
from likeliest.model.bins import Interval

# These goals need ln P(e | limits) itself, and not only what is proportional to it.
_SCALED = ("total", "best", "draws")


def without_idle_limits(problem: Problem, settings: Settings) -> Problem:
    """Drop the limits that cannot change the answer: those that a finding meets, and those in a part of their own."""
    limits = dict(problem.limits)
    for v, measure in problem.findings.measures.items():
        if v in limits and not problem.varying:
            span = measure if isinstance(measure, Interval) else Interval(measure, measure)
            if (both := span.within(limits[v])).low > both.high:
                raise ZeroTotal
            if both == span and problem.goal not in _SCALED:
                del limits[v]
    parts, asked = Parts(problem, settings), {*problem.targets, *problem.findings.given}
    for part in parts.each(problem.limits):
        # A client that varies the findings may put one on any variable with states.
        open_to_findings = problem.varying and not all(problem.graph.nodes[v].continuous for v in part)
        if asked.isdisjoint(part) and not parts.border(part) and not open_to_findings:
            for v in part:
                limits.pop(v, None)
    return replace(problem, limits=limits)


class Parts:
    """The variables that a problem needs, before any is folded. An arc out of an observed one joins nothing.

    A variable stands for its own factor. So one that is observed is in the part of its unobserved parents, and on
    the border of its children's.
    """

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, findings = problem, settings, problem.findings
        self.observed = {
            v
            for v in (() if problem.varying else findings.given)
            if findings.codes[v] >= 0 or isinstance(findings.measures.get(v), float)
        }
        # P(limits) divides a total, and in that nothing is observed.
        tied = reachable(problem.parents_of, problem.limits if problem.goal in _SCALED else ())
        self.above = problem.needed(())
        self.parents = {
            v: [u for u in problem.parents_of(v) if u not in self.observed or v in tied] for v in problem.needed()
        }
        self.children: dict[int, list[int]] = {v: [] for v in self.parents}
        for v, parents in self.parents.items():
            for u in parents:
                self.children[u].append(v)

    def around(self, variables: Iterable[int]) -> set[int]:
        """Return the variables whose factors bear on some. A barren child bears on nothing above it."""
        return reachable(self._beside, variables)

    def _beside(self, v: int) -> list[int]:
        return [*self.parents[v], *(c for c in self.children[v] if c in self.above)]

    def each(self, variables: Iterable[int]) -> Iterator[set[int]]:
        """Yield the parts that hold some variables, with all their barren children."""
        return _components(variables, lambda v: [*self.parents[v], *self.children[v]])

    def border(self, members: Collection[int]) -> set[int]:
        return {u for v in members for u in self.problem.parents_of(v) if u not in members}

    def only(self, members: set[int], targets: Sequence[int] = ()) -> Problem:
        """Return the problem of some parts, folded if it can be. On their border, each variable is a constant."""
        problem, graph, findings = self.problem, self.problem.graph, self.problem.findings
        border, families = self.border(members) | (set(targets) - members), dict[int, Family]()
        for v in border:
            n = graph.cardinality[v]
            families[v] = (), np.array(np.arange(n) == max(findings.codes[v], 0), float)
        part = replace(
            problem,
            graph=graph.changed(families),
            targets=targets,
            findings=findings.only(v for v in findings.given if v in members or v in border),
            pending=problem.pending - border,
            limits={v: span for v, span in problem.limits.items() if v in members},
            conditionals={v: problem.conditionals[v] for v in targets if v in problem.conditionals},
        )
        continuous = any(graph.nodes[v]._lowering == "continuous" for v in (*members, *border))
        return gaussians.lower_nodes(part, self.settings) if continuous else part

    def separated(self, members: set[int]) -> list[Problem]:
        """Return one problem for all the parts among `members` that are exact, and then one for each of the others."""
        inexact = list[Problem]()
        while obstacles := members.intersection((exact := self.only(members)).obstacles):
            parts = list(_components(sorted(obstacles), self._beside))
            members = members.difference(*parts)
            inexact += map(self.only, parts)
        return [exact, *inexact]

    def about(self, targets: Sequence[int]) -> Problem:
        """Return the problem of the parts that bear on some targets. One that is observed needs none."""
        return self.only(self.around(v for v in targets if v not in self.observed), targets)

    def checked(self, problem: Problem) -> Problem:
        """Give a problem the parts that bear on no target, where the findings must still be possible."""
        whole = self.problem
        rest = self.above - self.around(v for v in whole.targets if v not in self.observed)
        # Whether the findings can occur within the limits does not depend on how likely the limits are.
        findings = whole.findings.copy()
        for v, limit in whole.limits.items():
            span = findings.measures.get(v, limit)
            findings.set(v, span.within(limit) if isinstance(span, Interval) else span)
        others = Parts(replace(whole, goal="possibility", targets=(), findings=findings, limits={}), self.settings)
        return replace(problem, apart=others.separated(rest) if rest else ())

    def shared_out(self) -> list[Problem]:
        """Return problems for the marginals: as few as can be for the exact ones, and small ones for the others."""
        exact, spoiled, waiting = list[Problem](), set[int](), [self.problem.targets]
        nodes, measures = self.problem.graph.nodes, self.problem.findings.measures.values()
        if self.problem.limits or any(isinstance(measure, Interval) for measure in measures):
            # A range can be exact for the states above it, though not for the numbers. The states go first.
            waiting = [[v for v in self.problem.targets if nodes[v].continuous == kind] for kind in (True, False)]
        while waiting:
            if not (targets := [v for v in waiting.pop() if v not in spoiled or v in self.observed]):
                continue
            if not (obstacles := (problem := self.about(targets)).obstacles):
                exact.append(problem)
                left = self.settings.memory - gaussians.bytes_held(problem)
                self.settings = replace(self.settings, max_memory=max(left, 1.0))
                continue
            # What is too large for several targets together may not be so for one.
            firm = [v for v, why in obstacles.items() if not isinstance(why, TooLarge)]
            spoiled |= self._below(firm)
            below = self._below(obstacles) - self.observed
            free, doubtful = [v for v in targets if v not in below], [v for v in targets if v in below]
            if len(targets) == 1:
                spoiled |= self._below([*targets, *self.above.intersection(obstacles)])
            elif doubtful and (free or firm):
                waiting += [doubtful, free]
            else:
                targets.sort(key=self._rank.__getitem__)
                waiting += [targets[len(targets) // 2 :], targets[: len(targets) // 2]]
        done = {v for problem in exact for v in problem.targets}
        inexact = [v for v in self.problem.targets if v not in done]
        first, *others = [*exact, *map(self.about, self._grouped(inexact, spoiled))]
        return [self.checked(first), *others]

    @cached_property
    def _rank(self) -> dict[int, int]:
        return {v: i for i, v in enumerate(topological_order(self.problem.all_parents()))}

    def _below(self, variables: Iterable[int]) -> set[int]:
        """Return the variables on which the factors of some bear."""
        return reachable(lambda v: [*self.children[v], *(self.parents[v] if v in self.above else ())], variables)

    def _grouped(self, targets: Sequence[int], spoiled: set[int]) -> Iterable[list[int]]:
        """Group the targets by what must be integrated for them. Those with one source of it need no other."""
        nodes = self.problem.graph.nodes
        hard = {v for v in self.around(targets) if v in spoiled or (nodes[v].continuous and v not in self.observed)}

        def labels(among: set[int]) -> dict[int, int]:
            joined = _components(among, lambda v: [u for u in (*self.parents[v], *self.children[v]) if u in among])
            return {v: label for part in joined for label in [min(part)] for v in part}

        part_of, source = labels(hard), labels(hard & self.above)
        for v in sorted(hard - self.above, key=self._rank.__getitem__):
            first, *others = {source[u] for u in self.parents[v] if u in hard} or {v}
            source[v] = -1 if others else first
        groups: dict[tuple[int, int], list[int]] = {}
        for v in targets:
            groups.setdefault((part_of[v], source[v]), []).append(v)
        return groups.values()


def _components(starts: Iterable[int], neighbours: Callable[[int], Iterable[int]]) -> Iterator[set[int]]:
    seen = set[int]()
    for v in starts:
        if v not in seen:
            seen |= (part := reachable(neighbours, [v]))
            yield part
