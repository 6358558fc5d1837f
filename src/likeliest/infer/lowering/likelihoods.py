"""Adds likelihoods on several variables to a graph, each as observed hidden children (Pearl's virtual evidence).

A likelihood may span more than a float can. It is then a product of equal factors, each within range, and the kernel
multiplies them in logs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likeliest.errors import QueryError
from likeliest.infer.eliminator import Eliminator, sums_on
from likeliest.infer.factor_graph import Family
from likeliest.infer.problem import Problem
from likeliest.infer.settings import Settings
from likeliest.model.findings import Findings
from likeliest.model.kinds.nodes import Node
from likeliest.support.arrays import Floats, axes_of

LOG_RANGE = 700
# For one likelihood: the factors, and their cells in all.
MOST_FACTORS, MOST_CELLS = 4096, 1 << 23
# A posterior below e to the minus this is 0 as a float.
NEGLIGIBLE = 750
MOST_PEAKS_TRIED = 1000
_SEEN = Node("finding", ["seen", "not"])

# For each scope, the log of a likelihood over it.
LogLikelihoods = dict[tuple[int, ...], Floats]


def with_likelihoods(problem: Problem, likelihoods: LogLikelihoods, settings: Settings) -> Problem:
    """An entry too small even for the most factors is dropped only if the total shows that it cannot count."""
    if all(map(within_reach, likelihoods.values())):
        return _with_factors(problem, likelihoods)
    with sums_on(problem.graph, settings) as sums:
        without = sums.log_evidence(problem.findings)
        likelihoods = {
            scope: logs if within_reach(logs) else _with_possible_peak(sums, problem.findings, scope, logs)
            for scope, logs in likelihoods.items()
        }
    joined = _with_factors(problem, likelihoods)
    reach = min((_reach(logs) for logs in likelihoods.values() if not within_reach(logs)), default=math.inf)
    with sums_on(joined.graph, settings) as sums:
        if sums.log_evidence(joined.findings) < without - reach + NEGLIGIBLE:
            raise QueryError(
                "The continuous findings contradict the others by thousands of stds. Check their values and units."
            )
    return replace(joined, log_dropped=without - reach)


def within_reach(logs: Floats) -> bool:
    """Whether factors can hold every entry of a likelihood."""
    return _span(logs) <= _reach(logs)


def _peak(logs: Floats) -> float:
    return float(logs.max()) if logs.max() > -math.inf else 0.0


def _span(logs: Floats) -> float:
    return float((_peak(logs) - logs[logs > -math.inf]).max(initial=0.0))


def _reach(logs: Floats) -> float:
    """How far below its peak the log of a likelihood can be kept."""
    return LOG_RANGE * min(max(MOST_CELLS // len(logs), 2), MOST_FACTORS)


def _with_possible_peak(sums: Eliminator, findings: Findings, scope: Sequence[int], logs: Floats) -> Floats:
    """Rule out the likeliest cells for as long as the other findings are proved to make them impossible."""
    logs, axes = logs.copy(), axes_of(scope, sums.graph.cardinality)
    for cell in np.argsort(-logs)[:MOST_PEAKS_TRIED].tolist():
        case = findings.copy()
        for v, stride in axes:
            likelihood = findings.likelihood(v)
            case.set(v, (likelihood * (np.arange(len(likelihood)) == cell // stride % len(likelihood))).tolist())
        if sums.possible(case):
            break
        logs[cell] = -math.inf
    return logs


def _with_factors(problem: Problem, likelihoods: LogLikelihoods) -> Problem:
    families, log_scale = dict[int, Family](), problem.log_scale
    for scope, logs in likelihoods.items():
        log_scale += (peak := _peak(logs))
        kept = np.where(logs - peak >= -_reach(logs), logs - peak, -math.inf)
        if not kept.any():
            continue
        n_factors = max(math.ceil(_span(kept) / LOG_RANGE), 1)
        chance = np.exp(kept / n_factors)
        family, first = (scope, np.stack([chance, 1 - chance], axis=1)), len(problem.graph.nodes) + len(families)
        families |= dict.fromkeys(range(first, first + n_factors), family)
    graph = problem.graph.changed(families, [_SEEN] * len(families))
    findings = problem.findings.copy(graph.state_start)
    for v in families:
        findings.set(v, 0)
    return replace(problem, graph=graph, findings=findings, log_scale=log_scale)
