"""A map from points to independent standard ones, and back.

A few coordinates, the hubs, come first. They shift the others and scale them, since an unknown spread makes a funnel
that no ellipsoid fits (Neal 2003). It is one affine coupling layer (Dinh, Sohl-Dickstein and Bengio 2017).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from likeliest.support.arrays import Floats

# The log of the most that hubs may scale a coordinate by.
MOST_SCALING = 2.0


class Ellipsoid(NamedTuple):
    """`root` times its transpose is the covariance, and `whitening` is its inverse. `free` counts its parameters."""

    root: Floats
    whitening: Floats
    log_volume: float
    free: float

    @classmethod
    def of(cls, points: Floats, shares: Floats, worth: float, least: Floats) -> Self:
        """The points have the mean 0, and are `worth` so many independent ones. No std is below the `least`."""
        if not len(points):
            return cls(np.eye(0), np.eye(0), 0.0, 0)
        stds = np.maximum(np.sqrt(np.square(points) @ shares), least)
        values, vectors = np.linalg.eigh((points * shares) @ points.T / np.outer(stds, stds))
        # Eigenvalues within the range that chance gives them are taken to be equal (Marchenko and Pastur 1967).
        noise = math.sqrt(len(values) / worth)
        plain = (max(1 - noise, 0.0) ** 2 - 1e-9 < values) & (values < (1 + noise) ** 2)
        lengths = np.sqrt(np.maximum(np.where(plain, values[plain].sum() / max(plain.sum(), 1), values), 1e-15))
        log_volume, free = float(np.log(stds * lengths).sum()), (2 + np.count_nonzero(~plain) / 2) * len(values)
        return cls(stds[:, None] * vectors * lengths, (vectors / lengths).T / stds, log_volume, free)


class Shape(NamedTuple):
    """`shifts` and `scalings` have a row for each of the `rest`, and a column for each of the whitened `hubs`."""

    mean: Floats
    hubs: Ellipsoid
    shifts: Floats
    scalings: Floats
    rest: Ellipsoid

    @classmethod
    def round(cls, size: int, std: float) -> Self:
        none, eye = np.zeros((size, 0)), np.eye(size)
        ball = Ellipsoid(std * eye, eye / std, size * math.log(std), 0)
        return cls(np.zeros(size), Ellipsoid(np.eye(0), np.eye(0), 0.0, 0), none, none, ball)

    @classmethod
    def of(cls, points: Floats, n_hubs: int, shares: Floats, worth: float) -> Self:
        mean = points @ shares
        points, least = points - mean[:, None], 1e-14 * np.abs(mean) + 1e-100
        hubs, rest = Ellipsoid.of(points[:n_hubs], shares, worth, least[:n_hubs]), points[n_hubs:]
        shifts = scalings = np.zeros((len(rest), n_hubs))
        if n_hubs:
            white = hubs.whitening @ points[:n_hubs]
            shifts = (rest * shares) @ white.T
            rest = rest - shifts @ white
            sizes = np.abs(rest) * shares
            scalings = sizes @ white.T / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
            # Each hub's scalings are shrunk by what chance alone would give (James and Stein 1961).
            scalings *= np.maximum(1 - 0.8 * len(rest) / worth / np.maximum(np.square(scalings).sum(axis=0), 1e-300), 0)
            rest = rest * np.exp(-_bounded(scalings @ white))
        return cls(mean, hubs, shifts, scalings, Ellipsoid.of(rest, shares, worth, least[n_hubs:]))

    @property
    def log_volume(self) -> float:
        """At the mean, and on average."""
        return self.hubs.log_volume + self.rest.log_volume

    @property
    def free(self) -> float:
        return self.hubs.free + self.rest.free + self.shifts.size + np.count_nonzero(self.scalings) / 2

    def whitened(self, points: Floats) -> tuple[Floats, Floats | float]:
        """Return also the log of the volume that a unit of them stands for."""
        points, n = points - self.mean[:, None], self.shifts.shape[1]
        if not n:
            return self.rest.whitening @ points, self.log_volume
        logs = _bounded(self.scalings @ (hubs := self.hubs.whitening @ points[:n]))
        rest = self.rest.whitening @ ((points[n:] - self.shifts @ hubs) * np.exp(-logs))
        return np.vstack([hubs, rest]), self.log_volume + logs.sum(axis=0)

    def coloured(self, whitened: Floats) -> Floats:
        hubs, rest = np.split(whitened, [self.shifts.shape[1]])
        rest = self.rest.root @ rest
        if len(hubs):
            rest = rest * np.exp(_bounded(self.scalings @ hubs)) + self.shifts @ hubs
        return np.asarray(self.mean[:, None] + np.vstack([self.hubs.root @ hubs, rest]))


def _bounded(logs: Floats) -> Floats:
    return np.clip(logs, -MOST_SCALING, MOST_SCALING)
