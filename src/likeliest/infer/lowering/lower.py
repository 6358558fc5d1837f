"""Prunes a question, and runs the passes for the kinds of node that are left."""

from array import array
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Any

from likeliest.errors import TooLarge
from likeliest.infer.factor_graph import FactorGraph
from likeliest.infer.problem import Goal, Problem
from likeliest.infer.settings import DEFAULTS, Settings
from likeliest.infer.targets import sequence_in
from likeliest.model.arcs import with_descendants
from likeliest.model.findings import Findings
from likeliest.model.graph import Graph

# For each `Node._lowering`, the module whose `lower_nodes` is its pass. They run in this order, and load on first use.
# The first kind depends on the model alone and runs once. The kernel prunes what it adds.
MODEL_PASSES = {"noisy": "noisy_chains"}
QUESTION_PASSES = {"decisions": "policies", "continuous": "gaussians"}


class Engine:
    """A model, lowered as far as it can be before any question is asked."""

    def __init__(self, model: Graph) -> None:
        graph = FactorGraph(model, model.nodes, model.scopes, model.tables)
        problem = Problem(model, graph, "marginals", (), Findings.none(model.state_start), model.untabled)
        for kind, module in MODEL_PASSES.items():
            if _has(model, model.untabled, kind):
                problem = _pass(module)(problem, DEFAULTS)
        self.model, self.graph, self.pending = model, problem.graph, problem.pending
        # A question that names none of these needs no further pass.
        self.unlowered = problem.unlowered()
        self.askable = array("q", model.askable.values())
        # Built now, so that threads which share the network never race to build it.
        self.compiled = self.graph.compiled

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.model,)

    def problem(self, goal: Goal, targets: Sequence[int], findings: Findings, varying: str = "") -> Problem:
        """Return a question on which no pass has run."""
        graph = self.graph
        if findings.state_start is not graph.state_start:
            findings = findings.copy(graph.state_start)
        limits = self.model.limits_on([*targets, *findings.given], findings.measures) if self.pending else {}
        return Problem(self.model, graph, goal, targets, findings, self.pending, varying, limits)


def _pass(module: str) -> Callable[[Problem, Settings], Problem]:
    lower_nodes: Callable[[Problem, Settings], Problem] = import_module(f"{__package__}.{module}").lower_nodes
    return lower_nodes


def _has(model: Graph, variables: Collection[int], kind: str) -> bool:
    return any(model.nodes[v]._lowering == kind for v in variables)


def lower(
    engine: Engine, goal: Goal, targets: Sequence[int], findings: Findings, settings: Settings, varying: str = ""
) -> Problem:
    """Return the smallest problem that answers a question. A node that the question does not need plays no part."""
    problem = engine.problem(goal, targets, findings, varying)
    if not engine.pending and settings.sequence is None:
        return problem
    # The pass for decisions checks the order that the user gives them, whether or not the question needs it.
    named = [*targets, *sequence_in(engine.model, settings)]
    if engine.unlowered.isdisjoint([*named, *findings.given, *problem.limits]):
        return problem
    for kind, module in QUESTION_PASSES.items():
        if _has(engine.model, problem.pending.intersection(problem.needed(named)), kind):
            problem = _pass(module)(problem, settings)
    return problem


def lower_marginals(engine: Engine, targets: Sequence[int], findings: Findings, settings: Settings) -> list[Problem]:
    """Return problems that share out the targets, so that one with no exact answer spoils no other's."""
    if not engine.pending or settings.sampler:
        return [lower(engine, "marginals", targets, findings, settings)]
    problems, waiting = [], list(targets)
    untouched = engine.unlowered.isdisjoint([*findings.given, *engine.model.bounded])
    if untouched and (tabled := [v for v in targets if v not in engine.unlowered]):
        problems.append(lower(engine, "marginals", tabled, findings, settings))
        waiting = [v for v in targets if v in engine.unlowered]
    inexact = list[int]()
    while waiting:
        problem = lower(engine, "marginals", waiting, findings, settings)
        while problem.obstacles and (fewer := _fewer_targets(problem)):
            problem = lower(engine, "marginals", fewer, findings, settings)
        if not problem.obstacles or (not inexact and len(problem.targets) == len(waiting)):
            problems.append(problem)
            done = set(problem.targets)
        else:
            done = with_descendants(problem.all_parents(), problem.targets)
            inexact += [v for v in waiting if v in done]
        waiting = [v for v in waiting if v not in done]
    if inexact:
        problems.append(lower(engine, "marginals", inexact, findings, settings))
    return problems


def _fewer_targets(problem: Problem) -> list[int]:
    """Return some targets that may have an exact answer without the others, or none if no target has one."""
    below = with_descendants(problem.all_parents(), problem.obstacles)
    if not below.isdisjoint([*problem.findings.given, *problem.limits]):
        return []
    targets = set(problem.targets)
    if targets <= below and len(targets) > 1 and any(isinstance(own, TooLarge) for own in problem.obstacles.values()):
        # What is too large for several together may not be so for one.
        return [next(v for v in problem.model.topological if v in targets)]
    return [v for v in problem.targets if v not in below]
