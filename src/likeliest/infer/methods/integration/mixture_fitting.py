"""Fits a mixture to weighted particles, by splitting them in two for as long as that pays (Pelleg and Moore 2000)."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from likeliest.infer.methods.integration.particles import Particles, Space
from likeliest.infer.methods.integration.mixtures import Component, Mixture
from likeliest.support.arrays import Floats, Ints

# A split must gain this much, in nats for each particle that it concerns.
LEAST_GAIN = 0.04
# In each draw, about this many states are taken at random.
AT_RANDOM = 0.03


class _Cluster:
    """`cost` is its entropy if it were normal and its states independent, plus what so few particles may hide."""

    def __init__(self, particles: Particles, weights: Floats, columns: Ints) -> None:
        self.particles, self.weights, self.columns = particles, weights, columns
        own = weights[columns]
        self.mass = float(own.sum())
        self.shares = own = own / self.mass
        # Moves leave neighbours somewhat alike.
        self.worth = 0.6 / float(own @ own)
        scores, places, slopes = (rows[:, columns] for rows in particles[:3])
        gain = np.log(_variances(scores, own) / _variances(places, own)) / 2 + slopes @ own
        self.placed = (gain > 0.05) & (gain < math.inf)
        points = np.where(self.placed[:, None], places, scores)
        self.mean = points @ own
        points -= self.mean[:, None]
        self.stds = np.maximum(np.sqrt(np.square(points) @ own), 1e-14 * np.abs(self.mean) + 1e-100)
        self.points = points / self.stds[:, None]
        values, self.vectors = np.linalg.eigh((self.points * own) @ self.points.T)
        # Eigenvalues within the range that chance gives them are taken to be equal (Marchenko and Pastur 1967).
        noise = math.sqrt(len(values) / self.worth)
        plain = (max(1 - noise, 0.0) ** 2 - 1e-9 < values) & (values < (1 + noise) ** 2)
        self.values = np.maximum(np.where(plain, values[plain].sum() / max(plain.sum(), 1), values), 1e-15)
        self.log_volume = float(np.log(self.stds).sum() + np.log(self.values).sum() / 2)
        states = particles.states[:, columns]
        self.counts = np.bincount(states.ravel(), np.tile(own, len(states)), len(particles.rows))
        free = (2 + np.count_nonzero(~plain) / 2) * len(values) + len(self.counts) - len(states) + 3
        entropy = -float(self.counts @ np.log(np.maximum(self.counts, 1e-300)))
        self.cost = self.log_volume - float(slopes[self.placed].sum(axis=0) @ own) + entropy + 1.5 * free / self.worth

    @cached_property
    def whitening(self) -> Floats:
        return np.asarray((self.vectors / np.sqrt(self.values)).T / self.stds)

    def log_density(self, columns: Ints) -> Floats:
        own = self.particles
        points = np.where(self.placed[:, None], own.places[:, columns], own.scores[:, columns]) - self.mean[:, None]
        logs = own.log_slopes[self.placed][:, columns].sum(axis=0) - np.square(self.whitening @ points).sum(axis=0) / 2
        logs += np.log(self.counts + 1e-9)[own.states[:, columns]].sum(axis=0)
        return np.where(np.isnan(logs), -math.inf, logs + math.log(self.mass) - self.log_volume)

    def _cuts(self) -> Iterator[Any]:
        """Yield the most promising ways to part the particles, judged by each coordinate alone, and one across."""
        points, states = self.points, self.particles.states[:, self.columns]
        varying = np.flatnonzero((self.counts > 0) & (self.counts < 1 - 1e-9))
        owners = np.searchsorted(states.min(axis=1, initial=len(self.counts)), varying, "right") - 1
        marks = states[owners] == varying[:, None]
        cuts = np.vstack([points > 0, points > 1.5, points < -1.5, marks])
        features, taken = np.vstack([points, np.square(points), marks, np.ones(len(self.columns))]), len(points)
        inside = (cuts * self.shares) @ features.T
        costs = np.zeros(len(cuts))
        for sums in (inside, features @ self.shares - inside):
            mass, means = sums[:, -1], sums[:, :-1] / sums[:, -1:]
            variances, p = means[:, taken : 2 * taken] - means[:, :taken] ** 2, np.maximum(means[:, 2 * taken :], 1e-99)
            own = np.log(np.maximum(variances, 1e-12)).sum(axis=1) / 2 - (p * np.log(p)).sum(axis=1) - np.log(mass)
            costs += np.where(mass * self.worth > self._fewest, mass * own, math.inf)
        yield from (cuts[i] for i in np.argsort(costs)[:2] if costs[i] < math.inf)
        if taken > 1 and self.values[0] < 0.3:
            yield self.vectors[:, -1] @ points > 0

    @property
    def _fewest(self) -> float:
        return 6 + len(self.mean)

    def _parted(self, cut: Any) -> tuple[float, list["_Cluster"]]:
        """Return the gain, and the two parts."""
        if any(own.sum() ** 2 <= self._fewest * (own @ own) for own in (self.shares[cut], self.shares[~cut])):
            return -math.inf, []
        parts = [_Cluster(self.particles, self.weights, self.columns[own]) for own in (cut, ~cut)]
        return self.cost - sum((p := own.mass / self.mass) * (own.cost - math.log(p)) for own in parts), parts

    @cached_property
    def split(self) -> tuple[float, list["_Cluster"]]:
        best = max(map(self._parted, self._cuts()), key=lambda own: own[0], default=(-math.inf, []))
        for _ in range(2 if best[0] > -0.15 else 0):
            one, other = (part.log_density(self.columns) for part in best[1])
            if (better := self._parted(one > other))[0] < best[0] + 0.005:
                break
            best = better
        return best

    def component(self, space: Space) -> Component:
        """The tilts come by iterative scaling (Darroch and Ratcliff 1972)."""
        rows, tilts = self.particles.rows[:, self.columns], np.ones(len(self.counts))
        for _ in range(4 if len(tilts) else 0):
            expected = tilts * (
                (rows * (space.blocks.T @ (self.shares / (space.blocks @ (tilts[:, None] * rows))))).sum(axis=1)
            )
            tilts *= (self.counts + np.minimum(expected, 1) / self.worth) / np.maximum(expected, 1e-250) + (
                expected == 0
            )
            tilts = np.maximum(tilts / (space.blocks.T @ (space.blocks @ tilts)), 1e-250)
        root, flatness = self.stds[:, None] * self.vectors * np.sqrt(self.values), AT_RANDOM / (len(space.states) or 1)
        return Component(self.placed, self.mean, root, self.whitening, self.log_volume, tilts, flatness)


def _variances(rows: Floats, shares: Floats) -> Floats:
    return np.asarray(np.square(rows - (rows @ shares)[:, None]) @ shares)


def fitted(space: Space, particles: Particles, weights: Floats, most: int) -> Mixture:
    """Return a mixture of at `most` so many components."""
    clusters = [_Cluster(particles, weights, np.flatnonzero(weights > 1e-5 * weights.mean()))]
    while len(clusters) < most and (paying := [own for own in clusters if own.split[0] > LEAST_GAIN]):
        best = max(paying, key=lambda own: own.split[0] * math.sqrt(own.mass))
        clusters = [*(own for own in clusters if own is not best), *best.split[1]]
    return Mixture(space, [own.component(space) for own in clusters], [own.mass for own in clusters])
