"""Integrals over mixtures of normals, on panels that are narrow beside every component that reaches them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from likeliest.model.kinds.continuous import normal_log_density
from likeliest.results.distributions import Mixture
from likeliest.support.arrays import Floats
from likeliest.support.reporting import Progress

CELLS_AT_ONCE = 1 << 16
# Past this many stds a normal has no mass that a float can hold.
FARTHEST_STDS = 39.0
# A std that is less than this share of its mean is lost in the mean's rounding.
NO_WIDTH = 1e-13
_ROUND = np.array([1.0, 2.0, 5.0])


def has_width(mixture: Mixture) -> NDArray[np.bool_]:
    """Return which components have a density. The others are single values."""
    return np.greater(mixture.stds, NO_WIDTH * np.abs(mixture.means))


def merged(mixture: Mixture) -> Mixture:
    """Return the same with equal components as one."""
    distinct, places = np.unique(mixture.means + 1j * mixture.stds, return_inverse=True)
    return Mixture(np.asarray(np.bincount(places, mixture.weights), float), distinct.real, distinct.imag)


def panel_edges(mixtures: Sequence[Mixture], reach: float) -> Floats:
    """Return round numbers, at most half a std apart within `reach` stds of each mean. Neighbours share them."""
    means, stds = np.concatenate([own.means for own in mixtures]), np.concatenate([own.stds for own in mixtures])
    decade = 10 ** np.floor(np.log10(stds / 2))
    steps = decade * _ROUND[np.searchsorted(_ROUND[1:], stds / 2 / decade, side="right")]
    centres = np.unique(np.round(means / steps) + 1j * steps)
    offsets = np.arange(-math.ceil(5 * reach), math.ceil(5 * reach) + 1)
    parts = np.array_split(centres, len(centres) * len(offsets) // CELLS_AT_ONCE + 1)
    return np.unique(np.concatenate([np.unique((c.real[:, None] + offsets) * c.imag[:, None]) for c in parts]))


def log_densities(mixture: Mixture, points: Floats, poll: Progress | None = None) -> Floats:
    logs, log_weights = np.empty(len(points)), np.log(mixture.weights)[:, None]
    length = CELLS_AT_ONCE // len(log_weights) + 1
    for at in range(0, len(points), length):
        with np.errstate(over="ignore"):
            terms = normal_log_density(points[at : at + length], mixture.means[:, None], mixture.stds[:, None])
        logs[at : at + length] = np.logaddexp.reduce(log_weights + terms, axis=0)
        if poll:
            poll(0.0)
    return logs


def no_denser(mixture: Mixture, x: float, poll: Progress | None = None) -> float:
    """Return the chance of a value whose density is at most that of x: the tails, and any valley as deep."""
    level = log_densities(mixture, np.array([x]))[0]
    highest = normal_log_density(0.0, 0.0, mixture.stds.min())
    reach = min(math.sqrt(2 * max(highest - level, 0.0)) + 1, FARTHEST_STDS)
    points = np.unique(np.concatenate([panel_edges([mixture], reach), mixture.means, [x]]))
    rare = log_densities(mixture, points, poll) <= level
    turns = np.flatnonzero(rare[1:] != rare[:-1])
    low, width, steps = points[turns], np.diff(points)[turns], np.arange(1, 32) / 32
    for _ in range(5):
        inner = low[:, None] + width[:, None] * steps
        same = (log_densities(mixture, inner.ravel(), poll) <= level).reshape(inner.shape) == rare[turns, None]
        low, width = low + width * same.sum(axis=1) / 32, width / 32
    ends = [-math.inf, *(low + width / 2).tolist(), math.inf]
    return min(sum(mixture.between(*ends[i : i + 2]) for i in range(int(not rare[0]), len(ends) - 1, 2)), 1.0)
