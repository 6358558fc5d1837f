"""How the diagnoses stand given some findings: by exact sums, or by estimates with their errors."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from likeliest.analysis.inquiry import Inquiry, states_in, supposing
from likeliest.errors import TooFewSamples, TooLarge
from likeliest.infer.choose import solve
from likeliest.infer.eliminator import sums_on
from likeliest.infer.problem import Problem
from likeliest.infer.settings import Settings
from likeliest.infer.targets import answers_wanted
from likeliest.model.findings import Findings
from likeliest.support.arrays import Ints

# Log probabilities this close are tied, and so are estimates within this many standard errors.
TIED, TIED_ERRORS = 1e-9, 2
# A probability with a larger relative error is estimated again by itself, unless too many are.
VAGUE, MOST_VAGUE = 0.02, 16


class Ranked(NamedTuple):
    """The targets' states, and the log of their probability on the standing's own scale."""

    states: list[int]
    log: float


class Sides(NamedTuple):
    """The logs of the probabilities of a diagnosis and of any other.

    Attributes:
        error, probability_error: The standard errors of their difference, and of `probability`.
    """

    own: float
    others: float
    error: float = 0.0
    probability_error: float = 0.0

    @property
    def total(self) -> float:
        return float(np.logaddexp(self.own, self.others))

    @property
    def probability(self) -> float:
        return math.exp(self.own - self.total)


class Summed:
    """`best` has the first two diagnoses that are possible."""

    slack = TIED

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        count = answers_wanted(problem.model, problem.targets, 2)
        found, whole = solve(problem, self.settings, lambda method: method.best(count, 0))
        if not whole:
            raise TooLarge(
                "The diagnosis could not be proved in time. Name fewer variables, or raise time_limit (--time-limit)."
            )
        self.best = [Ranked([own.states[v] for v in problem.targets], own.log_joint) for own in found]

    def sides(self, states: Sequence[int]) -> Sides:
        """The others are split by the first target that differs."""
        graph, findings = self.problem.graph, self.problem.findings
        narrowed, others = findings.copy(), -math.inf
        with sums_on(graph, self.settings) as sums:
            for v, state in zip(self.problem.targets, states, strict=True):
                likelihood, chosen = findings.likelihood(v), np.arange(graph.cardinality[v]) == state
                narrowed.set(v, (likelihood * ~chosen).tolist())
                others = float(np.logaddexp(others, sums.log_evidence(narrowed)))
                narrowed.set(v, (likelihood * chosen).tolist())
            return Sides(sums.log_evidence(narrowed), others)


class Estimated:
    """`logs` and `log_errors` are those of the joint posterior of the targets, and of its standard errors."""

    def __init__(self, inquiry: Inquiry, targets: Sequence[int], findings: Findings) -> None:
        self.inquiry, self.model, self.targets, self.query = inquiry, inquiry.model, targets, inquiry.given(findings)
        posterior = inquiry.noted(self.query.joint([self.model.names[v] for v in targets]))
        with np.errstate(divide="ignore"):
            self.logs, self.log_errors = np.log(posterior._flat), np.log(posterior._state_errors()._flat)

    def sharpened(self) -> "Estimated":
        """Odds need the digits of a small probability, which P(diagnosis, e) / P(e) has even where a table does not."""
        vague = np.flatnonzero(self.log_errors >= self.logs + math.log(VAGUE)).tolist()
        if not vague or (len(vague) > MOST_VAGUE and np.isfinite(self.logs).sum() > 1):
            return self
        # With a finding on each target, the total is conditioned on the same limits as each cell is.
        findings = self.query.findings.copy()
        for v in set(self.targets).difference(findings.given):
            findings.set(v, [1.0] * self.model.cardinality[v], self.model.states[v])
        total = self.inquiry.given(findings).log_evidence()
        for cell in vague:
            states = zip(self.targets, states_in(self.model, self.targets, cell), strict=True)
            if weight := math.prod(findings.likelihood(v)[state] for v, state in states):
                with suppress(TooFewSamples):
                    own = supposing(self.query, self.targets, cell).log_evidence()
                    self._improve(cell, own - total + math.log(weight), own.standard_error + total.standard_error)
        return self

    def _improve(self, cell: int, log: float, error: float) -> None:
        if self.logs[cell] == -math.inf or error < self._relative([cell]):
            self.logs[cell], self.log_errors[cell] = log, log + math.log(error) if error else -math.inf

    def _relative(self, cells: Sequence[int] | Ints) -> float:
        """Return the relative error of the sum of some cells. It holds however their errors are correlated."""
        log, log_error = (np.logaddexp.reduce(own[cells], initial=-math.inf) for own in (self.logs, self.log_errors))
        with np.errstate(over="ignore"):
            return 0.0 if log_error == -math.inf else float(np.exp(log_error - log))

    def _first_two(self) -> list[int]:
        return [cell for cell in np.argsort(-self.logs, kind="stable")[:2].tolist() if self.logs[cell] > -math.inf]

    @property
    def best(self) -> list[Ranked]:
        return [Ranked(states_in(self.model, self.targets, cell), float(self.logs[cell])) for cell in self._first_two()]

    @property
    def slack(self) -> float:
        """The two errors are taken as shares of the leader, since a far runner-up may have few digits."""
        cells = self._first_two()
        return TIED + TIED_ERRORS * float(np.exp(self.log_errors[cells] - self.logs[cells[0]]).sum())

    def sides(self, states: Sequence[int]) -> Sides:
        cell = int(np.ravel_multi_index(states, [self.model.cardinality[v] for v in self.targets]))
        others = np.delete(np.arange(len(self.logs)), cell)
        log_others = float(np.logaddexp.reduce(self.logs[others], initial=-math.inf))
        sides = Sides(float(self.logs[cell]), log_others, self._relative([cell]) + self._relative(others))
        errors, p = np.exp(self.log_errors), sides.probability
        return sides._replace(probability_error=float((1 - p) * errors[cell] + p * errors[others].sum()))


Standing = Summed | Estimated


def standing(inquiry: Inquiry, targets: Sequence[int], findings: Findings, for_odds: bool) -> Standing:
    if problem := inquiry.exactly(targets, findings, "best"):
        return Summed(problem, inquiry.settings)
    estimated = Estimated(inquiry, targets, findings)
    return estimated.sharpened() if for_odds else estimated
