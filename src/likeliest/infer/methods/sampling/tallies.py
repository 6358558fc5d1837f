"""Sums of weights, and the estimates and error bars that they support.

The estimates are those of self-normalised importance sampling, with errors by the delta method (Owen 2013, chapter 9).
"""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from likeliest.errors import TooFewSamples
from likeliest.infer.methods.sampling.runs import Run
from likeliest.infer.methods.sampling.summaries import Sketch
from likeliest.results.provenance import LogEvidence, Sampling, Z, method_name
from likeliest.support import wording
from likeliest.support.arrays import Floats

# Below this many effective samples the error bars are themselves too uncertain to be given.
FEWEST_EFFECTIVE = 30
# A run that stopped as soon as its bars looked short enough would favour bars that are too short.
FEWEST_FOR_TOLERANCE = 200
# A state with fewer effective draws than RARE gets the variance of up to UNSEEN more, of the usual weight.
RARE, UNSEEN = 15, 4
# In standard errors.
BEYOND_CHANCE = 4


@dataclass
class JobSums:
    """What one job drew. `sums` has Σw and Σw² for each cell, and cell 0 is all draws. e^scale is the unit of w."""

    count: int
    kept: int
    scale: float
    sums: Floats
    weights: Floats | None = None  # of the draws that are kept, with their `values` of the continuous targets
    values: dict[int, Floats] = field(default_factory=dict)


class Probes(NamedTuple):
    """Draws that were made in other ways: the log weight that each has here, and the log of its part of P(e)."""

    log_weights: Floats
    log_masses: Floats

    def log_heavier(self, log_weight: float) -> float:
        """Return the log of the part of P(e) that lies in draws heavier than a weight, by more than rounding."""
        heavier = self.log_weights > log_weight + 1e-9 * (1 + abs(log_weight))
        with np.errstate(under="ignore"):
            return float(np.logaddexp.reduce(self.log_masses[heavier], initial=-math.inf))


class Tally:
    """`log_total` is ln P(e) as known from elsewhere. It only checks the draws, as `probes` and `known` do.

    The heaviest draw has w = 1.
    """

    def __init__(self, n_cells: int, log_total: float | None = None) -> None:
        self.count = self.kept = 0
        self.scale, self.sums, self.log_total = -math.inf, np.zeros((n_cells, 2)), log_total
        self.summaries: dict[int, Sketch] = {}
        self.constant: Container[int] = ()  # the continuous variables that cannot vary
        self.probes: Probes | None = None
        self.known: Floats | None = None  # each cell's exact share

    def add(self, batch: JobSums) -> None:
        self.count, self.kept = self.count + batch.count, self.kept + batch.kept
        if not batch.kept:
            return
        scale = max(self.scale, batch.scale)
        old, new = math.exp(self.scale - scale), math.exp(batch.scale - scale)
        with np.errstate(under="ignore"):
            self.scale, self.sums = scale, self.sums * [old, old * old] + batch.sums * [new, new * new]
            for v, values in batch.values.items():
                assert batch.weights is not None
                self.summaries.setdefault(v, Sketch()).add(values, batch.weights * new, old)

    @property
    def log_mean(self) -> float:
        return self.scale + math.log(self.sums[0, 0] / self.count)

    @property
    def spread(self) -> float:
        """Σw² / (Σw)²."""
        return float(self.sums[0, 1] / self.sums[0, 0] ** 2)

    @property
    def missed(self) -> float:
        """The share of P(e) that lies in heavy draws which never came up.

        That is a shortfall which chance does not explain, or what the probes found.
        """
        shortfall = 0.0 if self.log_total is None else -math.expm1(min(self.log_mean - self.log_total, 0.0))
        chance = 2 * math.sqrt(max(self.spread - 1 / self.count, 0.0)) + 1 / self.count
        heavier = self.probes.log_heavier(self.scale) - self.log_mean if self.probes else -math.inf
        odds = math.exp(min(heavier, 100.0))
        return max(math.sqrt(max(shortfall**2 - chance**2, 0.0)), odds / (1 + odds))

    @property
    def effective(self) -> float:
        """What was missed counts as one more draw."""
        return 1 / (self.spread + self.missed**2) if self.kept else 0.0

    def estimates(self) -> tuple[Floats, Floats]:
        """Return each cell's share of the weight, and its standard error, whose square is Σ w² (hit − p)² / (Σw)²."""
        (total, squares), effective = self.sums[0], self.effective
        with np.errstate(under="ignore"):
            p, own = np.minimum(self.sums[:, 0] / total, 1.0), self.sums[:, 1]
            # Where a few draws carry the weight, the next may differ. So one more like the heaviest is allowed for.
            variance = (own * (1 - p) ** 2 + np.maximum(squares - own, 0.0) * p**2 + p * (1 - p)) / total**2
            rarity = np.maximum(1 - effective * np.minimum(p, 1 - p) / RARE, 0.0)
            errors = np.sqrt(variance + UNSEEN * rarity / effective**2 + self.missed**2 / 4)
        if self.known is None:
            return p, errors
        # A missed cause may be too small a part of P(e) to show in the total, and yet be most of one cell.
        off = np.abs(p - self.known)
        return p, np.where(off > BEYOND_CHANCE * errors, off / 2, errors)

    def log_error(self) -> float:
        """The standard error of `log_mean`. Weights that were all alike so far need not always be."""
        return math.sqrt(max(self.spread - 1 / self.count, 0.0) + self.missed**2 + UNSEEN / self.sums[0, 0] ** 2)

    def log_floor(self) -> float | None:
        """Return a value that ln P(e) is all but sure to reach, if there are draws enough to say."""
        return self.log_mean - 3 * self.log_error() if self.effective >= FEWEST_EFFECTIVE else None

    def mean_error(self, v: int) -> float:
        return 0.0 if v in self.constant else self.summaries[v].mean_error(self.effective, self.missed)

    def largest_error(self) -> float:
        """Over the cells, and the means in units of their std. With neither, that of `log_mean`."""
        errors = [self.mean_error(v) / (summary.moments()[1] or 1) for v, summary in self.summaries.items()]
        errors += [float(self.estimates()[1][1:].max())] if len(self.sums) > 1 else []
        return max(errors, default=self.log_error())

    def gather(self, batches: Iterable[JobSums], run: Run) -> bool:
        """Return whether the tolerance was met."""
        for batch in batches:
            self.add(batch)
            if run.tolerance and self.effective >= FEWEST_FOR_TOLERANCE:
                run.share_done = (run.tolerance / max(Z * self.largest_error(), run.tolerance)) ** 2
                if run.share_done == 1:
                    return True
        return False

    def sampling(self, method: str, run: Run, met: bool = False) -> Sampling:
        rate = self.kept / self.count
        if met or not run.timed_out:
            return Sampling(method, self.count, self.effective, rate, run.seed, "tolerance" if met else "samples")
        return Sampling(method, self.count, self.effective, rate, run.seed, "time_limit")

    def log_evidence(self, sampling: Sampling) -> LogEvidence:
        return LogEvidence(self.log_mean, self.log_error(), sampling)


def too_few(sampling: Sampling, remedy: str, fewest: int = FEWEST_EFFECTIVE) -> TooFewSamples:
    drawn = f"{wording.counted(sampling.samples, 'sample')} by {method_name(sampling.method)} (seed {sampling.seed})"
    if not sampling.acceptance_rate:
        fault = f"None of the {drawn} agrees with the findings, which are very rare or impossible."
    else:
        worth = f"{math.floor(10 * sampling.effective_samples) / 10:g}"
        fault = f"The {drawn} are worth only {worth} independent ones, and an estimate needs {fewest}."
    return TooFewSamples(f"{fault} {remedy}", sampling.effective_samples)


def estimate(
    tally: Tally, work: Callable[[int, int], JobSums], length: int, run: Run, method: str, remedy: str
) -> Sampling:
    sampling = tally.sampling(method, run, tally.gather(run.results(work, length), run))
    if sampling.effective_samples < FEWEST_EFFECTIVE - 1e-9:
        raise too_few(sampling, remedy)
    return sampling
