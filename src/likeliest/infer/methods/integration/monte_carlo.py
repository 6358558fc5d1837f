"""Estimates in any number of dimensions. Independent runs of tempering find the posterior, and must agree.

A mixture is then fitted to all that they found, and fresh draws from it give the answer by importance sampling.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from likeliest.errors import ModelError, QueryError, TooFewSamples, TooLarge
from likeliest.infer.methods.integration.mixture_fitting import fitted
from likeliest.infer.methods.integration.hybrid import Hybrid, sites_of
from likeliest.infer.methods.integration.integrating import Estimate, Integrating, Quantity, Summary
from likeliest.infer.methods.integration.log_tables import log_sum
from likeliest.infer.methods.integration.particles import Particles, Space
from likeliest.infer.methods.integration.prior_draws import NearPrior
from likeliest.infer.methods.integration.mixtures import Mixture
from likeliest.infer.methods.integration.sites import IMPOSSIBLE, strictly
from likeliest.infer.methods.integration.surveys import exp
from likeliest.infer.methods.integration.tempering import Emphasis, Population, moved, temper
from likeliest.infer.methods.sampling.draws import DrawStream, weigh
from likeliest.infer.methods.sampling.tallies import JobSums, Tally, too_few
from likeliest.infer.methods.sampling.weighting import Weighting
from likeliest.infer.settings import DEFAULT_SECONDS
from likeliest.results.provenance import Z
from likeliest.results.samples import Block
from likeliest.support import wording
from likeliest.support.arrays import Floats

NAME = "sequential_monte_carlo"
REMEDY = "Give a longer time_limit (--time-limit) or more samples, give wider intervals, or observe fewer variables."
# The standard errors that are sought by default: of a probability, and of a mean in stds or of ln P(e).
SOUGHT, SOUGHT_OF_MEAN = 0.003, 0.01
FEWEST_DRAWS, MOST_DRAWS, TRIAL_DRAWS = 32_768, 4_000_000, 8192
# Weights with a long tail look better than they are, so bars are widened, and need more draws than is usual.
WIDER, FEWEST_EFFECTIVE = 1.15, 500
MOST_RUNS = 6
# However short the time limit, the search may take this long.
LEAST_SECONDS = 3.0
# Runs agree if their ln P(e) are this close.
AGREEING = 1.0
# With more coordinates than a few, tempering is spared where it can be.
FEW_COORDINATES, MOST_COORDINATES = 16, 500
BYTES_A_JOB, FEWEST_A_JOB = 1e9, 64
# Scores past this are beyond belief. A moment that hangs on them is taken to be infinite.
REMOTE = 16.0


class _Tally(Tally):
    """A rare state is drawn far more often than it occurs, so its own draws tell how well it is known."""

    scales: Sequence[int] = ()

    def estimates(self) -> tuple[Floats, Floats]:
        p, errors = super().estimates()
        (total, squares), own = self.sums[0], self.sums[:, 1]
        plain = np.sqrt(own * (1 - p) ** 2 + np.maximum(squares - own, 0.0) * p**2) / total
        known = (self.sums[:, 0] ** 2 > 200 * own) & (p < 0.01)
        return p, WIDER * np.where(known, np.minimum(1.5 * plain, errors), errors)

    def mean_error(self, v: int) -> float:
        return WIDER * super().mean_error(v)

    def log_error(self) -> float:
        return WIDER * super().log_error()


class MonteCarlo(Integrating):
    def _poll(self) -> None:
        if self.settings.progress:
            self.settings.progress(0.0)
        if self.run.spent() > max(self.settings.seconds, LEAST_SECONDS):
            raise TooFewSamples(f"The time ran out before the posterior was found. {REMEDY}", 1.0)

    def _rng(self, *job: int) -> np.random.Generator:
        return np.random.default_rng([self.run.seed, *job])

    def _length(self, space: Space) -> int:
        """Return the draws of one job."""
        rows = 6 * len(space.numbers) + 4 * space.starts[-1] + len(space.hybrid.sites) + 2 * len(space.quantities) + 50
        if (length := min(TRIAL_DRAWS, int(min(self.settings.memory, BYTES_A_JOB) / (24 * rows)))) < FEWEST_A_JOB:
            raise self._too_large(24.0 * rows * FEWEST_A_JOB)
        return length

    def _too_large(self, needed: float) -> TooLarge:
        limit = min(self.settings.memory, BYTES_A_JOB)
        remedy = "Raise max_memory (--max-memory)." if limit < BYTES_A_JOB else "Ask about fewer variables."
        return TooLarge(f"An estimate here needs over {wording.size(max(needed, limit))}. {remedy}", needed, limit)

    def _count(self, space: Space) -> int:
        """Return the particles of one run."""
        if (d := len(space.numbers) + len(space.states)) > MOST_COORDINATES:
            raise TooLarge(
                f"An estimate here has {d:,} variables to draw together, and with such findings the limit is "
                f"{MOST_COORDINATES}. Leave out some findings, or make more of the variables linear Gaussian."
            )
        if self._length(space) < TRIAL_DRAWS and self.settings.memory < BYTES_A_JOB:
            raise self._too_large(self.settings.memory * TRIAL_DRAWS / self._length(space))
        return min(1800 + 60 * d, TRIAL_DRAWS)

    def _explore(self, space: Space) -> list[Population]:
        """Return runs of which at least two found all that any did."""
        count, runs = self._count(space), list[Population]()
        for i in range(MOST_RUNS):
            runs.append(temper(space, count, 1 + max(i - 1, 0) / 2, self._rng(0, i), self._poll))
            totals = sorted(own.log_total for own in runs)
            if i and totals[-1] < IMPOSSIBLE:
                raise TooFewSamples(f"No draw agrees with the findings, which are very rare or impossible. {REMEDY}")
            if i and totals[-1] - totals[-2] < AGREEING:
                return [own for own in runs if own.log_total > IMPOSSIBLE]
        raise TooFewSamples(
            f"{len(runs)} runs of sequential Monte Carlo (seed {self.run.seed}) disagree about how probable the "
            "findings are, so they may all have missed something. Give wider intervals, or observe fewer variables.",
            1.0,
        )

    def _proposal(self, space: Space) -> tuple[Mixture | NearPrior, float | None]:
        """Return the best mixture of a few, and a value that the runs show ln P(e) to reach."""
        many = len(space.numbers) + len(space.states) > FEW_COORDINATES
        if many and (near := NearPrior.of(space, self._length(space), self._rng(1))):
            return near, None
        runs, rng = self._explore(space), self._rng(1)
        latest = Particles.joined([own.particles for own in runs])
        emphasis = Emphasis(space, latest, np.concatenate([own.log_weights for own in runs]), 1.0)
        history, best = [latest], (0.0, Mixture.wide(space))
        for most in (12, 20, 32):
            self._poll()
            pool = Particles.joined(history)
            proposal = fitted(space, pool, np.asarray(pool.log_likelihood > IMPOSSIBLE, float), most)
            worth, balanced = _balanced(proposal, emphasis, rng)
            best = max(best, (worth, balanced), key=lambda own: own[0])
            if worth > 0.15:
                break
            for _ in range(2):
                latest = moved(latest, proposal, lambda own: own.log_joint + emphasis.logs(own), 2, rng)[0]
                history.append(latest)
        return best[1].defended(), sorted(own.log_total for own in runs)[-2] - AGREEING

    @np.errstate(all="ignore")
    def _estimate(self, hybrid: Hybrid, quantities: Sequence[Quantity]) -> Estimate:
        space = Space(hybrid, quantities)
        proposal, floor = self._proposal(space)
        starts = np.cumsum([1, *(own.size for own in quantities)])
        tally, remote = _Tally(int(starts[-1]), floor), np.zeros((2, 2, len(quantities)))
        tally.constant = {i for i, own in enumerate(quantities) if all(map(hybrid.is_settled, own.sites))}

        @np.errstate(all="ignore")
        def work(job: int, count: int) -> tuple[JobSums, Any]:
            particles, log_weights = _weighted(proposal, count, self._rng(2, job))
            return _sums(particles, log_weights, quantities, starts), _remote(particles, log_weights)

        run = self.run
        by_default = self.settings.samples is None and not run.tolerance
        if by_default:
            run = replace(run, samples=MOST_DRAWS, seconds=min(run.seconds, DEFAULT_SECONDS))
        met = False
        for batch, shares in run.results(work, self._length(space)):
            tally.add(batch)
            remote = np.maximum(remote, shares)
            if tally.effective >= FEWEST_EFFECTIVE and tally.count >= FEWEST_DRAWS and (by_default or run.tolerance):
                run.share_done = min(1 / _excess(tally, run.tolerance / Z, remote[0, 0] < 0.01) ** 2, 1.0)
                if met := run.share_done == 1:
                    break
        sampling = tally.sampling(NAME, run, met)
        if tally.effective < min(FEWEST_EFFECTIVE, max(tally.count / 10, 30)):
            raise too_few(sampling, REMEDY)
        p, errors = tally.estimates()
        summaries = [
            Summary(p[a:b], errors[a:b] * (i not in tally.constant)) if own.size else _number(tally, i, own, remote[0])
            for i, (own, a, b) in enumerate(zip(quantities, starts, starts[1:], strict=False))
        ]
        return Estimate(tally.log_mean, tally.log_error(), summaries, sampling)

    @np.errstate(all="ignore")
    def draws(self, wanted: int) -> DrawStream:
        """The mixture is fitted to the findings' ancestors. What lies below them is drawn from its own distribution."""
        problem, above = self.problem, sorted(self.problem.needed(()))
        sites = sites_of(problem, above, {})
        space = Space(Hybrid(sites.values(), sites.values()), ())
        (proposal, floor), below = self._proposal(space), Weighting(problem, problem.targets, self.run.seed, NAME)
        proposal.space = space.showing(sites[v] for v in above)

        @np.errstate(all="ignore")
        def work(job: int, count: int) -> Block:
            particles, log_weights = _weighted(proposal, count, rng := self._rng(2, job))
            order = rng.permutation(count)
            # No node below gets to see a draw that has no weight.
            rows = particles.quantities[:, np.where(log_weights[order] > -math.inf, order, log_weights.argmax())]
            drawn = {
                v: own.astype(float if sites[v].node.continuous else int) for v, own in zip(above, rows, strict=True)
            }
            below.draw(rng, count, drawn)
            return Block([drawn[v] for v in problem.targets], log_weights[order])

        nodes = [problem.model.nodes[v] for v in problem.targets]
        return DrawStream(nodes, work, self._length(space), False, NAME, self.run, REMEDY, Tally(1, floor))


def _weighted(proposal: Mixture | NearPrior, count: int, rng: np.random.Generator) -> tuple[Particles, Floats]:
    particles, parts = proposal.draw(count, rng)
    log_weights = strictly(particles.log_joint) - log_sum(parts, 0)
    return particles, np.where(log_weights < math.inf, log_weights, -math.inf)


def _balanced(proposal: Mixture, emphasis: Emphasis, rng: np.random.Generator) -> tuple[float, Mixture]:
    """Give each component the share that a trial shows it to need. Return also what a draw will then be worth."""
    particles, parts = proposal.draw(TRIAL_DRAWS, rng)
    density = log_sum(parts, 0)
    logs = np.nan_to_num(strictly(particles.log_joint) + emphasis.logs(particles) - density, nan=-1e300, posinf=-1e300)
    weights, belonging = exp(logs - log_sum(logs)), exp(np.nan_to_num(parts - density, nan=-1e300))
    shares = 0.75 * belonging @ weights + 0.25 * proposal.shares
    gains = np.maximum((shares / proposal.shares) @ belonging, 1e-9)
    return 1 / (TRIAL_DRAWS * float(weights @ (weights / gains))), Mixture(proposal.space, proposal.components, shares)


def _sums(particles: Particles, log_weights: Floats, quantities: Sequence[Quantity], starts: Any) -> JobSums:
    batch = weigh(log_weights, int(starts[-1]))
    assert batch.weights is not None
    for i, (own, values) in enumerate(zip(quantities, particles.quantities[:, log_weights > -math.inf], strict=True)):
        if (lost := np.isnan(values)).any():
            if batch.weights[lost].sum() > 1e-6 * batch.weights.sum():
                name = own.sites[0].node.name
                raise ModelError(
                    f"{wording.quote(name)} is NaN or infinite in some draws, given these findings. Correct its "
                    "definition, or bound its parents.",
                    name,
                )
            values[lost] = values[batch.weights.argmax()]
        if own.size:
            for power in (1, 2):
                sums = np.bincount(values.astype(np.int64), batch.weights**power, own.size)
                batch.sums[starts[i] : starts[i + 1], power - 1] = sums
        else:
            batch.values[i] = np.where(
                batch.weights > 1e-150, values, values[batch.weights.argmax()] if batch.kept else 0
            )
    return batch


def _remote(particles: Particles, log_weights: Floats) -> Floats:
    """Return for each quantity the share of its first and second moments that comes from remote scores."""
    centres = particles.quantities[:, log_weights.argmax()]
    distances = np.log(np.nan_to_num(np.abs(particles.quantities - centres[:, None])))
    far = np.abs(particles.scores).max(axis=0, initial=0.0) > REMOTE + np.abs(
        particles.scores[:, log_weights.argmax()]
    ).max(initial=0.0)
    shares = [
        log_sum(np.where(far, own, -math.inf), 1) - log_sum(own, 1)
        for own in (log_weights + distances, log_weights + 2 * distances)
    ]
    return np.nan_to_num(exp(np.array([shares])))


def _excess(tally: Tally, tolerance: float, finite: Any) -> float:
    """Return the largest error, as a multiple of what is sought."""
    means = [tally.mean_error(i) / (own.moments()[1] or 1) for i, own in tally.summaries.items() if finite[i]]
    of_means = max(means, default=tally.log_error() if len(tally.sums) == 1 else 0.0)
    of_states = float(tally.estimates()[1][1:].max(initial=0.0))
    return max(of_means / (tolerance or SOUGHT_OF_MEAN), of_states / (tolerance or SOUGHT), 1e-9)


def _number(tally: Tally, i: int, quantity: Quantity, remote: Floats) -> Summary:
    sketch = tally.summaries[i]
    mean, std = sketch.moments()
    if not math.isfinite(mean):
        name = wording.quote(quantity.sites[0].node.name)
        raise QueryError(f"The draws of {name} are too large to be averaged. Change its unit.")
    error = math.inf if remote[0, i] > 0.01 else tally.mean_error(i)
    return Summary(
        mean, error, replace(sketch.distribution(), std=math.inf if remote[1, i] > 0.01 or std != std else std)
    )
