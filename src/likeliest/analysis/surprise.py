"""Which findings are surprising given the others, measured against cases drawn from the model itself.

A finding's rarity is the chance, given the other findings, of a state or a number that is no more probable than it. A
case with many findings has some rare one by chance alone. So a finding's p-value is the share of the model's own cases,
with the same variables observed, whose rarest finding is at least as rare. That is at most the rarity times the number
of findings (Bonferroni's inequality), which stands in where the cases would be slow to weigh.
"""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likeliest.analysis.inquiry import Inquiry
from likeliest.analysis.normal_mixtures import has_width, merged, no_denser
from likeliest.errors import TooFewSamples, TooLarge
from likeliest.infer.choose import solve
from likeliest.infer.eliminator import Eliminator, sums_on
from likeliest.infer.problem import Problem
from likeliest.infer.settings import Settings
from likeliest.kernel.compiled import UNOBSERVED
from likeliest.model.bins import Interval
from likeliest.model.findings import Findings
from likeliest.model.kinds.continuous import Numeric, Values
from likeliest.results.distributions import Mixture
from likeliest.results.explanations import LEVEL
from likeliest.results.provenance import LogEvidence, Z

MOST_CASES = 999
# Once this many cases are as rare as the given one, more would change no verdict (Besag and Clifford 1991).
ENOUGH_AS_RARE = 30
# Of all the cases together, where each of their continuous findings is lowered anew. Fewer cases would say too little.
MOST_LOWERINGS, FEWEST_CASES = 2000, 99
# Probabilities within this share of each other are equal but for rounding.
TIED = 1 + 1e-9

# P(finding | the others), which a continuous finding lacks, and the rarity.
Prediction = tuple[float | None, float]


@dataclass(frozen=True)
class Surprise:
    """A finding that could not be predicted is in neither dict."""

    predictions: dict[int, Prediction]
    p_values: dict[int, float]
    cases: int = 0
    estimated: bool = False  # whether some prediction is


def _of_state(p: Sequence[float], state: int) -> tuple[float, float]:
    return p[state], sum(other for other in p if other <= p[state] * TIED)


def _of_states(eliminator: Eliminator, findings: Findings, tested: Sequence[int]) -> dict[int, Prediction]:
    start, codes, predictions = findings.state_start, findings.codes, dict[int, Prediction]()
    for v in tested:
        state, codes[v] = codes[v], UNOBSERVED
        predictions[v] = _of_state(eliminator.marginals([v], findings)[0][start[v] : start[v + 1]].tolist(), state)
        codes[v] = state
    return predictions


class _Predictor:
    """For findings that are lowered anew each time. An estimated rarity is the top of its 95% interval."""

    def __init__(self, inquiry: Inquiry, tested: Sequence[int]) -> None:
        self.inquiry, self.tested, self.estimated = inquiry, tested, False

    def __call__(self, case: Findings) -> dict[int, Prediction]:
        states, predictions = [v for v in self.tested if v not in case.measures], dict[int, Prediction]()
        if len(states) > 1 and (problem := self.inquiry.for_any_states(case)):
            with sums_on(problem.graph, self.inquiry.settings) as sums:
                predictions = _of_states(sums, problem.findings.copy(), states)
        for v in self.tested:
            if v not in predictions:
                with suppress(TooFewSamples, TooLarge):
                    predict = self._measure if v in case.measures else self._state
                    predictions[v] = predict(v, case, case.only(u for u in case.given if u != v))
        return predictions

    def _state(self, v: int, case: Findings, rest: Findings) -> Prediction:
        posterior = self.inquiry.given(rest).joint(self.inquiry.model.names[v])
        p, errors, state = posterior._flat, posterior._state_errors()._flat, case.codes[v]
        self.estimated |= not posterior.exact
        # A state that may be no more probable counts as one that is.
        rare = p - Z * errors <= (p[state] + Z * errors[state]) * TIED
        return float(p[state]), min(float((p + Z * errors)[rare].sum()), 1.0)

    def _measure(self, v: int, case: Findings, rest: Findings) -> Prediction:
        """Where there is no density to compare, the rarity is twice the smaller tail."""
        measure, query = case.measures[v], self.inquiry.given(rest)
        span = measure if isinstance(measure, Interval) else Interval(measure, measure)
        tails = Interval(-math.inf, span.high), Interval(span.low, math.inf)
        problem = query.lower("marginals", [v])
        exact = None if problem.obstacles else solve(problem, query.settings, lambda own: own.marginals())
        if exact and not exact.sampling and isinstance(mixture := exact.numeric[v][0], Mixture):
            if not isinstance(measure, Interval) and has_width(mixture).all():
                return None, no_denser(merged(mixture), measure, query.settings.progress)
            return None, min(1.0, *(2 * mixture.between(tail.low, tail.high) for tail in tails))
        less, more = sorted(self._total(rest, v, tail) for tail in tails)
        self.estimated |= not (less.exact and more.exact)
        # Where the finding itself has a probability, both tails hold it, and the whole is at least the larger.
        node = self.inquiry.model.nodes[v]
        apart = not isinstance(measure, Interval) and isinstance(node, Numeric) and node._takes == Values.DENSITY
        share = less - (np.logaddexp(less, more) if apart else more) + Z * (less.standard_error + more.standard_error)
        return None, min(2 * math.exp(min(share, 0.0)), 1.0)

    def _total(self, rest: Findings, v: int, span: Interval) -> LogEvidence:
        findings = rest.copy()
        findings.set(v, span, (span.low, span.high))
        return self.inquiry.given(findings).log_evidence()


def surprise(inquiry: Inquiry, tested: Sequence[int]) -> Surprise:
    """The findings that are not `tested` hold in every case."""
    if not tested:
        return Surprise({}, {})
    if not (problem := inquiry.problem):
        return _by_lowering(inquiry, tested)
    case, drawn = problem.findings.copy(), sorted(set(range(len(problem.model.nodes))) - problem.unlowered())
    background = replace(problem, goal="draws", targets=drawn, findings=case.only(set(case.given) - set(tested)))
    with sums_on(problem.graph, inquiry.settings) as sums:

        def rarest(states: Sequence[int]) -> float:
            for v, state in zip(tested, states, strict=True):
                case.codes[v] = state
            return min(rarity for _, rarity in _of_states(sums, case, tested).values())

        predictions = _of_states(sums, case, tested)
        return _calibrated(inquiry, predictions, _cases(inquiry, background, tested, MOST_CASES), rarest)


def _by_lowering(inquiry: Inquiry, tested: Sequence[int]) -> Surprise:
    """Cases are drawn only where they could overturn the bound's verdict. None is like a case with an interval."""
    findings, predict = inquiry.findings, _Predictor(inquiry, tested)
    predictions, count = predict(findings), min(MOST_LOWERINGS // (1 + len(findings.measures)), MOST_CASES)
    bounds = _bounded(predictions, predict.estimated)
    undecided = any(rarity <= LEVEL < bounds.p_values[v] for v, (_, rarity) in predictions.items())
    numbers = not any(isinstance(measure, Interval) for measure in findings.measures.values())
    if not (undecided and numbers and count >= FEWEST_CASES and len(predictions) == len(tested)) or predict.estimated:
        return bounds
    untested = findings.only(set(findings.given) - set(tested))

    def rarest(values: Sequence[Any]) -> float:
        case = untested.copy()
        for v, value in zip(tested, values, strict=True):
            case.set(v, value, value if v in findings.measures else inquiry.model.states[v][value])
        return min((rarity for _, rarity in predict(case).values()), default=0.0)

    with suppress(TooFewSamples, TooLarge):
        cases = _cases(inquiry, inquiry.given(untested).lower("draws", tested), tested, count)
        drawn = _calibrated(inquiry, predictions, cases, rarest)
        return replace(drawn, p_values={v: min(p, bounds.p_values[v]) for v, p in drawn.p_values.items()})
    return bounds


def _bounded(predictions: dict[int, Prediction], estimated: bool = False) -> Surprise:
    p_values = {v: min(len(predictions) * rarity, 1.0) for v, (_, rarity) in predictions.items()}
    return Surprise(predictions, p_values, 0, estimated)


def _cases(inquiry: Inquiry, background: Problem, tested: Sequence[int], count: int) -> Iterator[tuple[Any, ...]]:
    """Yield the values of the tested variables in the model's own cases, or none if those cannot be drawn exactly."""
    own = inquiry.settings
    drawing = Settings(max_memory=own.max_memory, rng=own.rng, threads=1, progress=own.progress)
    source, columns = solve(background, drawing, lambda method: method.draws(count)), list(background.targets)
    for block in source.blocks(count) if source.exact else ():
        yield from zip(*(block.columns[columns.index(v)].tolist() for v in tested), strict=True)


def _calibrated(
    inquiry: Inquiry,
    predictions: dict[int, Prediction],
    cases: Iterator[tuple[Any, ...]],
    rarest: Callable[[Sequence[Any]], float],
) -> Surprise:
    deadline, least = time.monotonic() + inquiry.settings.seconds, min(rarity for _, rarity in predictions.values())
    others, known, as_rare = list[float](), dict[tuple[Any, ...], float](), 0
    for values in cases:
        if (own := known.get(values)) is None:
            if others and time.monotonic() > deadline:
                break
            inquiry.report(max(as_rare / ENOUGH_AS_RARE, len(others) / MOST_CASES))
            own = known[values] = rarest(values)
        others.append(own)
        if own <= least * TIED and (as_rare := as_rare + 1) == ENOUGH_AS_RARE:
            break
    if not others:
        return _bounded(predictions)
    others.sort()
    counts = {v: bisect_right(others, rarity * TIED) for v, (_, rarity) in predictions.items()}
    return Surprise(predictions, {v: (1 + n) / (1 + len(others)) for v, n in counts.items()}, len(others))
