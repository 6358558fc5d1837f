"""Estimates in any number of dimensions. Independent runs of tempering find the posterior, and must agree.

A mixture is then fitted to all that they found, and fresh draws from it give the answer by importance sampling. Where
their weights are too uneven, Markov chains give it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from likeliest.errors import TooFewSamples, TooLarge
from likeliest.infer.methods.integration.averages import Averages, ChainAverages
from likeliest.infer.methods.integration.heating import Heated
from likeliest.infer.methods.integration.hybrid import Hybrid, sites_of
from likeliest.infer.methods.integration.integrating import Integral, Integrating, Quantity
from likeliest.infer.methods.integration.log_tables import log_sum
from likeliest.infer.methods.integration.margins import SIDES, margins_above
from likeliest.infer.methods.integration.mixture_fitting import fitted
from likeliest.infer.methods.integration.mixtures import MixtureProposal
from likeliest.infer.methods.integration.moves import Moves
from likeliest.infer.methods.integration.particles import Particles, Space
from likeliest.infer.methods.integration.prior_draws import NearPrior
from likeliest.infer.methods.integration.sites import IMPOSSIBLE, strictly
from likeliest.infer.methods.integration.surveys import exp
from likeliest.infer.methods.integration.tempering import Population, resampled, tempered
from likeliest.infer.methods.sampling.draws import DrawStream
from likeliest.infer.methods.sampling.runs import Run
from likeliest.infer.methods.sampling.tallies import JobSums, Tally, too_few
from likeliest.infer.methods.sampling.weighting import Weighting
from likeliest.infer.settings import DEFAULT_SECONDS
from likeliest.results.provenance import Z
from likeliest.results.samples import Block
from likeliest.support import wording
from likeliest.support.arrays import Floats

NAME = "sequential_monte_carlo"
REMEDY = "Give a longer time_limit (--time-limit) or more samples, give wider intervals, or observe fewer variables."
FEWEST_DRAWS, MOST_DRAWS, TRIAL_DRAWS = 32_768, 4_000_000, 8192
# Weights with a long tail look better than they are, so an estimate needs more effective draws than is usual.
FEWEST_EFFECTIVE = 500
MOST_RUNS = 6
# A run's P(e) is unbiased, so by Markov's inequality two are seldom too high by this log.
OVERSHOOT = 4.0
# A side of a threshold with less probability gets a run of its own, up to so many.
RARE_SIDE, MOST_SIDES = 0.005, 8
# The seconds that the search may take: however short the time limit, and where there is none.
LEAST_SECONDS, MOST_SECONDS = 3.0, 600.0
# With more coordinates than a few, tempering is spared where it can be.
FEW_COORDINATES, MOST_COORDINATES = 16, 500
BYTES_A_JOB, FEWEST_A_JOB = 1e9, 64
# What a draw from the first mixture must be worth. Otherwise the particles first come to rest, in these rounds.
GOOD, GOOD_WITH_MANY, ROUNDS = 0.15, 0.3, (2, 4, 8)
# Draws that are worth less give way to chains.
UNEVEN = 0.1
FEWEST_STEPS, MOST_STEPS, MOST_CELLS = 4, 400, 1000


class _Found(NamedTuple):
    """`log_floor` is what the runs show ln P(e) to reach, and `chains` are particles with the target that they have."""

    proposal: MixtureProposal | NearPrior
    log_floor: float | None = None
    chains: tuple[Particles, Heated] | None = None


class MonteCarlo(Integrating):
    def _poll(self) -> None:
        if self.settings.progress:
            self.settings.progress(0.0)
        limit = self.settings.time_limit
        if self.run.spent() > (MOST_SECONDS if limit is None else max(limit, LEAST_SECONDS)):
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
        return min(1800 + 20 * d, TRIAL_DRAWS)

    def _runs(self, space: Space) -> list[Population]:
        """Return runs of which at least two found all that any did."""
        count, runs = self._count(space), list[Population]()
        for i in range(MOST_RUNS):
            moves = Moves(space, 1 + max(i - 1, 0) / 2, self._rng(0, i), self._poll)
            runs = sorted([*runs, *filter(None, [tempered(space, count, moves)])], key=lambda own: own.log_total)
            if len(runs) > 1 and runs[-1].log_total < IMPOSSIBLE:
                raise TooFewSamples(f"No draw agrees with the findings, which are very rare or impossible. {REMEDY}")
            if len(runs) > 1 and runs[-1].log_total - runs[-2].log_total < _agreeing(space):
                return [own for own in runs if own.log_total > IMPOSSIBLE]
        raise self._refusal(f"disagree in {MOST_RUNS} runs about how probable the findings are")

    def _refusal(self, fault: str) -> TooFewSamples:
        return TooFewSamples(
            f"The particles of sequential Monte Carlo (seed {self.run.seed}) {fault}, so they may have missed "
            "something. Give wider intervals, or observe fewer variables.",
            1.0,
        )

    def _rare_sides(self, space: Space, pool: Particles, log_weights: Floats) -> Iterator[tuple[Population, Any]]:
        """Yield a run that is held to each rare side of a threshold, and which particles of the `pool` are there."""
        values, sides = space.named(pool), []
        for margin, _ in margins_above(space.quantities):
            own = margin.value(values, pool.size)
            sides += [(margin, side, (side.low <= own) & (own <= side.high)) for side in SIDES]
        rare = [own for own in sides if exp(log_weights) @ own[2] < RARE_SIDE]
        for i, (margin, side, beyond) in enumerate(sorted(rare, key=lambda own: own[2].sum())[:MOST_SIDES]):
            held = Space(space.hybrid.with_finding(margin, side), space.quantities)
            run = tempered(held, self._count(held), Moves(held, 1, self._rng(4, i), self._poll))
            if run and run.log_total > IMPOSSIBLE:
                yield Population(space.adopted(held, run.particles), run.log_weights), beyond

    def _search(self, space: Space) -> _Found:
        many = len(space.numbers) + len(space.states) > FEW_COORDINATES
        if many and (near := NearPrior.of(space, self._length(space), self._rng(1))):
            return _Found(near)
        runs, rng = self._runs(space), self._rng(1)
        pool, floor = Particles.joined([own.particles for own in runs]), runs[-2].log_total - OVERSHOOT
        log_weights = np.concatenate([own.log_weights - max(own.log_total, floor) for own in runs]) - math.log(
            len(runs)
        )
        first = fitted(space, pool, np.asarray(pool.log_likelihood > IMPOSSIBLE, float))
        for rare, beyond in list(self._rare_sides(space, pool, log_weights)):
            # Its own run knows the side best.
            log_weights = np.where(np.pad(beyond, (0, pool.size - len(beyond))), -math.inf, log_weights)
            log_weights = np.concatenate([log_weights, rare.log_weights - runs[-1].log_total])
            pool = Particles.joined([pool, rare.particles])
            first = first.joined(
                fitted(space, rare.particles, np.asarray(rare.log_weights > IMPOSSIBLE, float), 6), 0.3
            )
        target = Heated(space, 1.0, pool, log_weights)
        worth, mixture = _balanced(first, target, rng)
        logs = log_weights + target.emphasis(pool)
        particles = pool.take(resampled(exp(logs - logs.max()), 2 * runs[0].particles.size, rng))
        if worth < (GOOD_WITH_MANY if len(space.weighed) > FEW_COORDINATES else GOOD):
            moves = Moves(space, 1, rng, self._poll)
            particles = moves.settled(moves.moved(particles, mixture, target, leaping=True), target, ROUNDS)
            second = fitted(space, particles, np.ones(particles.size), 2 * len(first.components) + 12)
            mixture = _balanced(second.joined(mixture, 0.25), target, rng)[1]
        return _Found(mixture.defended(), floor, (particles, target))

    @np.errstate(all="ignore")
    def _estimate(self, hybrid: Hybrid, quantities: Sequence[Quantity]) -> Integral:
        found = self._search(space := Space(hybrid, quantities))
        averages = drawn = Averages(space, found.log_floor)
        run, open_ended = self.run, self.settings.samples is None
        if open_ended and not run.tolerance:
            run = replace(run, samples=MOST_DRAWS)
        if self.settings.time_limit is None and open_ended:
            run = replace(run, seconds=run.spent() + DEFAULT_SECONDS)

        @np.errstate(all="ignore")
        def work(job: int, count: int) -> tuple[JobSums, Floats]:
            return drawn.sums(*_weighted(found.proposal, count, self._rng(2, job)))

        for sums in run.results(work, self._length(space)):
            drawn.add(*sums)
            if drawn.tally.count >= FEWEST_DRAWS and (open_ended or run.tolerance):
                excess = drawn.excess(run.tolerance / Z) if drawn.effective >= FEWEST_EFFECTIVE else math.inf
                run.share_done = min(1 / excess**2, 1.0)
                uneven = drawn.effective < UNEVEN * drawn.tally.count or excess == math.inf
                if excess <= 1:
                    break
                if uneven and open_ended and found.chains and 0 < drawn.starts[-1] - 1 + len(quantities) < MOST_CELLS:
                    averages = self._by_chains(found, drawn.remote, run)
                    break
        sampling = replace(
            drawn.tally.sampling(NAME, run, run.share_done == 1),
            samples=drawn.tally.count + averages.tally.count * (averages is not drawn),
            effective_samples=averages.effective,
        )
        if averages.effective < min(FEWEST_EFFECTIVE, max(sampling.samples / 10, 30)):
            raise too_few(sampling, REMEDY, FEWEST_EFFECTIVE)
        return Integral(drawn.tally.log_mean, drawn.log_error(), averages.summaries(), sampling)

    def _by_chains(self, found: _Found, remote: Floats, run: Run) -> Averages:
        """Where importance weights are too uneven to be trusted, each particle goes on as a Markov chain."""
        assert found.chains and isinstance(found.proposal, MixtureProposal)
        (particles, target), mixture = found.chains, found.proposal
        moves, averages = Moves(mixture.space, 1, self._rng(3), lambda: None), ChainAverages(mixture.space, remote)
        averages.start(particles, -target.emphasis(particles))
        for step in range(MOST_STEPS):
            particles = moves.moved(particles, mixture, target, sweeping=step % 3 == 0, leaping=True)
            averages.step(particles, -target.emphasis(particles))
            enough = len(averages.steps) >= FEWEST_STEPS
            run.share_done = min(1 / averages.excess(run.tolerance / Z) ** 2, 1.0) if enough else 0.0
            run.timed_out = step > 0 and run.spent() > run.seconds
            if run.share_done == 1 or run.timed_out:
                break
            if run.progress:
                run.progress(run.share_done)
        return averages

    @np.errstate(all="ignore")
    def draws(self, wanted: int) -> DrawStream:
        """The mixture is fitted to the findings' ancestors. What lies below them is drawn from its own distribution."""
        problem, above = self.problem, sorted(self.problem.needed(()))
        sites = sites_of(problem, above, {})
        space = Space(Hybrid(sites.values(), sites.values()), ())
        (proposal, floor, _), below = self._search(space), Weighting(problem, problem.targets, self.run.seed, NAME)

        @np.errstate(all="ignore")
        def work(job: int, count: int) -> Block:
            particles, log_weights = _weighted(proposal, count, rng := self._rng(2, job))
            order = rng.permutation(count)
            # No node below gets to see a draw that has no weight.
            rows = particles.values[:, np.where(log_weights[order] > -math.inf, order, log_weights.argmax())]
            drawn = {v: rows[sites[v].rank].astype(float if sites[v].node.continuous else int) for v in above}
            below.draw(rng, count, drawn)
            return Block([drawn[v] for v in problem.targets], log_weights[order])

        nodes = [problem.model.nodes[v] for v in problem.targets]
        return DrawStream(nodes, work, self._length(space), False, NAME, self.run, REMEDY, Tally(1, floor))


def _agreeing(space: Space) -> float:
    """Runs agree if their ln P(e) are this close. Chance alone sets them further apart in more dimensions."""
    return 0.8 + len(space.weighed) / 25


def _weighted(proposal: MixtureProposal | NearPrior, count: int, rng: np.random.Generator) -> tuple[Particles, Floats]:
    particles, parts = proposal.draw(count, rng)
    log_weights = strictly(particles.log_joint) - log_sum(parts, 0)
    return particles, np.where(log_weights < math.inf, log_weights, -math.inf)


def _balanced(proposal: MixtureProposal, target: Heated, rng: np.random.Generator) -> tuple[float, MixtureProposal]:
    """Give each component the share that a trial shows it to need. Return also what a draw will then be worth."""
    particles, parts = proposal.draw(TRIAL_DRAWS, rng)
    density = log_sum(parts, 0)
    logs = np.nan_to_num(strictly(target.log_density(particles)) - density, nan=-1e300, posinf=-1e300)
    weights, belonging = exp(logs - log_sum(logs)), exp(np.nan_to_num(parts - density, nan=-1e300))
    shares = 0.75 * belonging @ weights + 0.25 * proposal.shares
    gains = np.maximum((shares / proposal.shares) @ belonging, 1e-9)
    return 1 / (TRIAL_DRAWS * float(weights @ (weights / gains))), MixtureProposal(
        proposal.space, proposal.components, shares
    )
