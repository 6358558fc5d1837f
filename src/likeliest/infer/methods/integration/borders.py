"""Sums a large discrete part in the kernel, down to its border: the discrete variables beside the continuous part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeliest.errors import TooLarge
from likeliest.infer.eliminator import sums_on
from likeliest.infer.factor_graph import FactorGraph
from likeliest.infer.methods.integration.hybrid import sites_of
from likeliest.infer.methods.integration.sites import Site
from likeliest.infer.problem import Problem, possible_total
from likeliest.infer.settings import Settings
from likeliest.model.bins import Interval
from likeliest.model.findings import Findings
from likeliest.model.kinds.nodes import Node
from likeliest.support.arrays import Floats

# With no more discrete variables than this beyond the border, there is little to gain.
FEW = 6
MOST_CELLS = 1 << 12
_SEEN = Node("finding", ["seen", "not"])


@dataclass(frozen=True)
class Border:
    """In `graph`, a discrete child of a continuous variable is uniform. `prior` is the border's posterior there."""

    variables: Sequence[int]
    graph: FactorGraph
    findings: Findings
    settings: Settings
    prior: Floats
    sites: dict[int, Site]

    @classmethod
    def of(cls, problem: Problem, settings: Settings, named: Sequence[int], singles: Sequence[int]) -> Self | None:
        """`named` variables get sites. Return None where the whole problem had better have them."""
        nodes, codes, needed = problem.graph.nodes, problem.findings.codes, problem.needed([*named, *singles])
        mixed = {v for v in needed if v in problem.pending or any(nodes[u].continuous for u in problem.parents_of(v))}
        beside = {*named, *mixed, *(u for v in mixed for u in problem.parents_of(v))}
        variables = sorted((v for v in beside if not nodes[v].continuous and codes[v] < 0), key=mixed.__contains__)
        beyond = sum(not nodes[v].continuous and codes[v] < 0 for v in needed) - len(variables)
        if beyond <= FEW or problem.graph.cells(variables) > MOST_CELLS:
            return None
        responding = {v: problem.graph.cardinality[v] for v in mixed if not nodes[v].continuous}
        graph = problem.graph.changed({v: ((), np.full(size, 1 / size)) for v, size in responding.items()})
        findings = problem.findings.only(v for v in problem.findings.given if not nodes[v].continuous)
        try:
            with sums_on(graph, settings) as sums:
                log_total = possible_total(sums.log_evidence(findings))
                prior = sums.joint(variables, findings)[0] if variables else np.ones(1)
                if singles:
                    sums.marginals(singles, findings)
        except TooLarge:
            return None
        # The kernel has weighed the likelihoods. The uniform tables of the other responding variables are undone.
        above = graph.needed([*variables, *findings.given])
        log_total += sum(math.log(size) for v, size in responding.items() if v in above)
        roots = [v for v in variables if v not in mixed]
        sites = _chain(problem, roots, prior.reshape(graph.cells(roots), -1).sum(axis=1))
        for v in beside - mixed:
            if codes[v] >= 0:
                sites[v] = Site(nodes[v], (), "state", graph.cardinality[v], span=Interval(codes[v], codes[v]))
                sites[v].log_table = np.zeros((1, graph.cardinality[v]))
        for site in sites_of(problem, sorted(beside), sites).values():
            site.log_likelihood = None
        rows = prior.reshape(graph.cells(roots), -1)
        rest = np.nan_to_num(np.log(rows / rows.sum(axis=1, keepdims=True)), nan=-math.inf, neginf=-math.inf)
        parents = [sites[v] for v in variables] if len(variables) > len(roots) else []
        table = log_total + (rest.reshape(-1, 1) if parents else np.zeros((1, 1)))
        sites[-1] = Site(_SEEN, parents, "state", 1, table, span=Interval(0, 0))
        return cls(variables, graph, findings, settings, prior, sites)

    def marginals(self, targets: Sequence[int], posterior: Floats) -> list[Floats]:
        """Return those of any discrete variables, once the border has a posterior (Jeffrey's rule)."""
        ratio = np.where(posterior > 0, np.log(posterior) - np.log(self.prior), -math.inf)
        chance, seen = np.exp(ratio - ratio.max()), len(self.graph.nodes)
        graph = self.graph.changed({seen: (self.variables, np.stack([chance, 1 - chance], axis=1))}, [_SEEN])
        findings = self.findings.copy(graph.state_start)
        findings.set(seen, 0)
        with sums_on(graph, self.settings) as sums:
            by_state = sums.marginals(targets, findings)[0]
        return [by_state[graph.state_start[v] : graph.state_start[v + 1]] for v in targets]


def _chain(problem: Problem, variables: Sequence[int], joint: Floats) -> dict[int, Site]:
    """Return sites with this joint distribution, each given those before it."""
    sites = dict[int, Site]()
    for i, v in enumerate(variables):
        size = problem.graph.cardinality[v]
        rows = joint.reshape(problem.graph.cells(variables[:i]), size, -1).sum(axis=2)
        rows[~rows.any(axis=1)] = 1
        table = np.log(rows / rows.sum(axis=1, keepdims=True))
        sites[v] = Site(problem.graph.nodes[v], list(sites.values()), "state", size, table)
    return sites
