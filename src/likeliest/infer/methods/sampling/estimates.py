"""From a tally to the marginals or the joint posterior that it estimates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from likeliest.errors import QueryError, TooLarge
from likeliest.infer.methods.method import Method
from likeliest.infer.methods.sampling.tallies import Tally
from likeliest.results.distributions import Distribution
from likeliest.results.marginals import MarginalArrays
from likeliest.results.posteriors import Posterior
from likeliest.results.provenance import Sampling
from likeliest.support import wording

MOST_JOINT_CELLS = 1 << 20


def check_joint_size(cells: int) -> None:
    if cells > MOST_JOINT_CELLS:
        raise TooLarge(
            f"The joint table has {wording.cells(cells)} cells, and an estimate has at most {MOST_JOINT_CELLS:,}. "
            "Ask about fewer variables, for their marginals, or for the draws themselves with `sample`.",
            cells,
            MOST_JOINT_CELLS,
        )


class SamplingMethod(Method):
    """It estimates tables from weighted draws. What the findings settle has no error."""

    def _tally(self, scopes: Sequence[Sequence[int]]) -> tuple[Tally, Sampling]:
        """The tally has cell 0, and then a table for each scope."""
        raise NotImplementedError

    def joint(self) -> Posterior[Any]:
        graph, targets, codes = self.problem.graph, self.problem.targets, self.problem.findings.codes
        check_joint_size(graph.cells(targets))
        tally, sampling = self._tally([targets])
        p, errors = (own[1:] for own in tally.estimates())
        unsettled = np.ones(1) * any(codes[v] < 0 and graph.cardinality[v] > 1 for v in targets)
        for v in targets:
            unsettled = np.multiply.outer(
                unsettled, (np.arange(graph.cardinality[v]) == codes[v]) | (codes[v] < 0)
            ).ravel()
        return Posterior(tuple(graph.nodes[v] for v in targets), p, errors * unsettled, sampling)

    def marginals(self) -> MarginalArrays:
        model, targets, findings = self.problem.model, self.problem.targets, self.problem.findings
        tally, sampling = self._tally([[v] for v in targets])
        start = model.state_start
        places = [at for v in targets for at in range(start[v], start[v + 1])]
        p, errors = np.zeros((2, start[-1]))
        p[places], errors[places] = (own[1:] for own in tally.estimates())
        for v in targets:
            if findings.codes[v] >= 0 or model.cardinality[v] == 1 or isinstance(findings.measures.get(v), float):
                errors[start[v] : start[v + 1]] = 0
        numeric: dict[int, tuple[Distribution, float]] = {}
        for v, sketch in tally.summaries.items():
            if not math.isfinite(sum(sketch.moments())):
                name = wording.quote(model.names[v])
                raise QueryError(f"The draws of {name} are too large to be averaged. Change its unit.")
            numeric[v] = sketch.distribution(), tally.mean_error(v)
        return MarginalArrays(targets, p, errors, sampling, numeric)
