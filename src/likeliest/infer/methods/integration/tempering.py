"""Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), from far beyond the prior to the posterior.

It starts wide, so that it meets rare causes and far tails before it weighs them. What is rare but may come to matter
is kept alive on the way: each state, each cluster of particles, and the tails on which a target's mean may hang.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likeliest.infer.methods.integration.mixture_fitting import fitted
from likeliest.infer.methods.integration.log_tables import log_sum
from likeliest.infer.methods.integration.particles import Particles, Space
from likeliest.infer.methods.integration.mixtures import Mixture
from likeliest.infer.methods.integration.surveys import exp
from likeliest.support.arrays import Floats, Ints

MOST_STAGES, MOST_COMPONENTS = 200, 12
# A step in temperature keeps this share of the effective particles: of all, and of each state and cluster.
KEPT, KEPT_OF_EACH = 0.45, 0.12
# What is rarer than RARE is raised to that, while all such together get no more than FOR_RARE of the particles.
RARE, FOR_RARE = 0.03, 0.6
# What has a lower log share than this is given up.
HOPELESS = -150.0
MOST_BINS = 64


class Emphasis:
    """A function of the particles, at least 1, that is high where something rare but weighty is.

    Drawing from the posterior times it is umbrella sampling (Torrie and Valleau 1977).
    """

    def __init__(self, space: Space, particles: Particles, log_weights: Floats, heat: float) -> None:
        self.space, self.heat, shares = space, heat, log_weights - log_sum(log_weights)
        self.numbers = [i for i, own in enumerate(space.quantities) if not own.size]
        self.binned = [
            (i, own.size)
            for i, own in enumerate(space.quantities)
            if 0 < own.size <= MOST_BINS and own.sites and own.sites[0].node.continuous
        ]
        self.centres = np.array([_median(particles.quantities[i], shares) for i in self.numbers])
        features = self._features(particles)
        first, second = (log_sum(power * features + shares, 1) for power in (1, 2))
        rarity = 2 * first - second
        self.rare = np.flatnonzero((rarity < math.log(RARE)) & (rarity > HOPELESS))
        self.log_factors = math.log(min(RARE * 2, FOR_RARE / max(len(self.rare), 1))) - first[self.rare]

    def _features(self, particles: Particles) -> Floats:
        """Return the logs of: whether each state or bin is taken, and two powers of each number's deviation."""
        marks = [state_marks(particles), *(particles.quantities[i] == np.arange(n)[:, None] for i, n in self.binned)]
        distances = np.abs(particles.quantities[self.numbers] - self.centres[:, None])
        logs = self.heat * np.log(np.nan_to_num(distances))
        return np.vstack([np.where(np.vstack(marks), 0.0, -math.inf), logs, 2 * logs])

    def logs(self, particles: Particles) -> Floats:
        if not len(self.rare):
            return np.zeros(particles.size)
        return np.logaddexp(0.0, log_sum(self._features(particles)[self.rare] + self.log_factors[:, None], 0))


def state_marks(particles: Particles) -> Floats:
    marks = np.zeros(particles.rows.shape)
    np.put_along_axis(marks, particles.states, 1.0, 0)
    return marks


def _median(values: Floats, log_shares: Floats) -> float:
    order = np.argsort(values)
    return float(np.nan_to_num(values[order[(exp(log_shares[order]).cumsum() >= 0.5).argmax()]]))


class Population(NamedTuple):
    """The weights sum to P(e). Without them, the particles are spread as a proposal should be."""

    particles: Particles
    log_weights: Floats

    @property
    def log_total(self) -> float:
        return float(log_sum(self.log_weights))


def _next_heat(heat: float, ratios: Floats, log_weights: Floats, groups: Floats) -> float:
    """Return the highest power of the `ratios` that leaves each group enough effective particles."""
    shares = log_sum(np.where(groups > 0, log_weights, -math.inf), 1) - log_sum(log_weights)
    groups = np.vstack([np.ones(len(ratios)), groups[(groups.sum(axis=1) >= 20) & (shares > HOPELESS)]])
    counts, wanted = np.count_nonzero(groups, axis=1), np.array([KEPT, *[KEPT_OF_EACH] * (len(groups) - 1)])
    members = np.concatenate([ratios[own] - ratios[own].max() for own in groups > 0])
    starts = counts.cumsum() - counts

    def keeps(step: float) -> bool:
        weights = exp(step * members)
        kept = np.add.reduceat(weights, starts) ** 2 / np.add.reduceat(weights * weights, starts) / counts
        return bool((kept >= wanted).all())

    if keeps(1 - heat):
        return 1.0
    low, high = math.log(max(heat / 20, 1e-60)), math.log(1 - heat)
    while high - low > 0.1:
        low, high = (middle, high) if keeps(math.exp(middle := (low + high) / 2)) else (low, middle)
    return min(heat + math.exp(low), 1.0)


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling."""
    below = weights.cumsum()
    places = (rng.random() + np.arange(count)) / count * below[-1]
    return np.asarray(np.searchsorted(below[:-1], places, "right"))


def moved(
    particles: Particles,
    proposal: Mixture,
    log_target: Callable[[Particles], Floats],
    effort: float,
    rng: np.random.Generator,
) -> tuple[Particles, Ints]:
    """Return the particles after Metropolis-Hastings moves, and each one's likeliest component."""
    parts, travelled = proposal.log_parts(particles), 0.0
    logs = log_target(particles) - log_sum(parts, 0)
    for _ in range(int(effort * min(3 + (len(particles.scores) + len(particles.states)) / 4, 10))):
        others, sizes = proposal.step(particles, parts, rng)
        other_parts = proposal.log_parts(others)
        other_logs = log_target(others) - log_sum(other_parts, 0)
        taken = (-rng.exponential(size=particles.size) < other_logs - logs) & (other_logs < math.inf)
        particles, logs = particles.updated(others, taken), np.where(taken, other_logs, logs)
        parts = np.where(taken, other_parts, parts)
        if (travelled := travelled + float(np.mean(sizes * taken))) > 0.5 * effort:
            break
    return particles, parts.argmax(axis=0)


def temper(space: Space, count: int, effort: float, rng: np.random.Generator, poll: Callable[[], None]) -> Population:
    start, heat = Mixture.wide(space), 0.0
    particles, labels = start.draw(count, rng)[0], np.zeros(count, np.int64)
    log_weights = np.full(count, -math.log(count))
    for _ in range(MOST_STAGES):
        poll()
        ratios = np.maximum(particles.log_joint - start.log_parts(particles)[0], -1e40)
        clusters = labels == np.unique(labels)[:, None]
        before, heat = heat, _next_heat(heat, ratios, log_weights, np.vstack([clusters, state_marks(particles)]))
        log_weights = log_weights + (heat - before) * ratios
        emphasis = Emphasis(space, particles, log_weights, heat)
        logs = log_weights + emphasis.logs(particles)
        shares = log_sum(np.where(clusters, logs, -math.inf), 1) - log_sum(logs)
        raised = np.where(shares > HOPELESS, np.logaddexp(shares, math.log(0.3 / len(shares))) - shares, 0.0)
        raised = raised @ clusters
        logs = logs + raised
        total = float(log_sum(logs))
        proposal = fitted(space, particles, weights := exp(logs - logs.max()), MOST_COMPONENTS)
        chosen = resampled(weights, count, rng)

        def log_target(own: Particles, heat: float = heat, emphasis: Emphasis = emphasis) -> Floats:
            wide = (1 - heat) * start.log_parts(own)[0] if heat < 1 else 0.0
            return np.asarray(wide + heat * own.log_joint + emphasis.logs(own))

        particles, labels = moved(particles.take(chosen), proposal, log_target, effort * (1 + (heat == 1)), rng)
        log_weights = total - math.log(count) - raised[chosen] - emphasis.logs(particles)
        if heat == 1:
            return Population(particles, log_weights)
    return Population(particles, np.full(count, -math.inf))
