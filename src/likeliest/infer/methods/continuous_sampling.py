"""The textbook samplers where continuous variables are left, and draws from the prior. They run in NumPy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from likeliest.infer.eliminator import Eliminator, sums_on
from likeliest.infer.methods.discrete_sampling import DiscreteSampling
from likeliest.infer.methods.sampling.draws import DrawStream
from likeliest.infer.methods.sampling.estimates import SamplingMethod
from likeliest.infer.methods.sampling.runs import Run
from likeliest.infer.methods.sampling.tallies import JobSums, Tally, estimate
from likeliest.infer.methods.sampling.weighting import Weighting
from likeliest.infer.problem import Problem
from likeliest.infer.settings import Settings
from likeliest.results.provenance import LogEvidence, Sampling
from likeliest.results.samples import Block
from likeliest.support.arrays import Floats

REMEDY = "Leave out the method, draw more samples, or give wider intervals."


class _Drawing(NamedTuple):
    weighting: Weighting
    draw: Callable[[int, int], tuple[dict[int, Any], Floats]]  # from a job and a count to the values and log weights
    length: int  # of a job
    exact: bool  # whether the draws that are kept all have one weight


class ContinuousSampling(SamplingMethod):
    """One of the samplers, by `name`, on the problem as it was before any Gaussian variable was folded.

    Given the folded problem `above` the findings, it draws their ancestors from the posterior, and weighs no finding.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        eliminator: Eliminator,
        name: str,
        run: Run,
        above: Problem | None = None,
    ) -> None:
        assert problem.continuous
        super().__init__(problem.continuous.whole, settings, eliminator)
        self.lowered, self.name, self.run, self.above = problem, name, run, above

    def _drawing(self, targets: Sequence[int]) -> _Drawing:
        weighting = Weighting(self.problem, targets, self.run.seed, self.name)
        if not self.above:
            weighting.check_findings()

            def weighted(job: int, count: int) -> tuple[dict[int, Any], Floats]:
                return (drawn := dict[int, Any]()), weighting.draw(weighting.rng(job), count, drawn)

            exact = (not self.problem.findings.given or self.name == "rejection") and not weighting.flattened
            return _Drawing(weighting, weighted, weighting.length, exact)
        above, nodes = self.above, self.problem.graph.nodes
        discrete = sorted(v for v in self.problem.needed(()) if not nodes[v].continuous)
        with sums_on(above.graph, self.settings) as sums:
            sampler = DiscreteSampling(
                replace(above, targets=discrete), self.settings, sums, "importance_sampling", self.run
            )
            stream = sampler.draws(weighting.length)

        @np.errstate(all="ignore")
        def from_above(job: int, count: int) -> tuple[dict[int, Any], Floats]:
            assert above.continuous and above.continuous.draw
            rng, block = weighting.rng(job), stream.work(job, count)
            drawn = {v: own.astype(np.int64) for v, own in zip(discrete, block.columns, strict=True)}
            above.continuous.draw(drawn, count, rng)
            return drawn, block.log_weights + above.log_scale + weighting.draw(rng, count, drawn)

        return _Drawing(weighting, from_above, min(stream.length, weighting.length), stream.exact)

    def _tally(self, scopes: Sequence[Sequence[int]]) -> tuple[Tally, Sampling]:
        n_cells = 1 + sum(map(self.problem.graph.cells, scopes))
        weighting, draw, length, _ = self._drawing([v for scope in scopes for v in scope])
        tally = Tally(n_cells)
        tally.constant = weighting.constant

        def work(job: int, count: int) -> JobSums:
            return weighting.sums(*draw(job, count), scopes, n_cells)

        return tally, estimate(tally, work, length, replace(self.run), self.name, REMEDY)

    def total(self) -> LogEvidence:
        tally, sampling = self._tally([])
        if not self.problem.limits:
            return tally.log_evidence(sampling)
        # The network is conditioned on its bounds, so their probability divides the total. Its draws are others.
        run = replace(self.run, seed=self.run.seed + (1 << 63), samples=tally.count, tolerance=0, seconds=math.inf)
        prior = ContinuousSampling(self.lowered, self.settings, self.eliminator, self.name, run)
        prior.problem = replace(self.problem, findings=self.problem.findings.only(()))
        within = prior._tally([])[0]
        return LogEvidence(
            tally.log_mean - within.log_mean, math.hypot(tally.log_error(), within.log_error()), sampling
        )

    def first_draws(self) -> tuple[dict[int, Any], Floats]:
        drawing = self._drawing(self.problem.targets)
        return drawing.draw(0, int(min(drawing.length, self.run.samples)))

    def draws(self, wanted: int) -> DrawStream:
        targets = self.problem.targets
        _, draw, length, exact = self._drawing(targets)

        def work(job: int, count: int) -> Block:
            drawn, log_weights = draw(job, count)
            return Block([drawn[v] for v in targets], log_weights)

        nodes, tally = [self.problem.model.nodes[v] for v in targets], Tally(1)
        return DrawStream(nodes, work, length, exact, self.name, self.run, REMEDY, tally)
