"""The distribution of one number in each of many draws of its parents.

Every array has the draws on its last axis, and broadcasts. Invalid parameters give NaN. A place in a distribution is
told by its normal score, Φ⁻¹(cdf), which keeps its digits in both tails.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from likeliest.errors import QueryError
from likeliest.model.kinds import tails
from likeliest.model.kinds.continuous import _counts
from likeliest.support.arrays import Floats, Ints

# SciPy finds the quantiles of a count through 1 − p, which has no digits left past this score.
_FARTHEST_COUNT = 6.5
# Past these scores a tail has lost its digits: in a float, and where it is worked out as 1 − cdf.
_FARTHEST, _FARTHEST_BY_CDF = 37.0, 5.5


class Law:
    countable = False  # whether it has probabilities, and not a density

    def log_density(self, x: Any) -> Floats:
        raise NotImplementedError

    def score(self, x: Any) -> Floats:
        raise NotImplementedError

    def quantile(self, score: Any) -> Floats:
        raise NotImplementedError

    def support(self) -> tuple[Any, Any]:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def scores(self, low: Any, high: Any) -> tuple[Any, Any]:
        """Return the scores between which the numbers from `low` to `high` lie."""
        # A number that has a probability of its own may lie on the lower end.
        low = low - 1e-12 * np.maximum(np.abs(low), 1.0) if self.countable else np.nextafter(low, -math.inf)
        if not self.countable:
            # An interval that only touches an end of the support, as far as rounding tells, has no probability.
            least, most = self.support()
            slack = np.where(least < most, 1e-15, -1e-15)
            low = np.where(low >= most - slack * np.abs(most), np.nextafter(most + 1e-15 * np.abs(most), math.inf), low)
            high = np.where(
                high <= least + slack * np.abs(least), np.minimum(high, least - slack * np.abs(least)), high
            )
        open_below, open_above = np.all(low == -math.inf), np.all(high == math.inf)
        return low if open_below else self.score(low), high if open_above and not open_below else self.score(high)

    def log_between(self, low: Any, high: Any) -> Floats:
        """Return ln P(low ≤ X ≤ high)."""
        return Truncated(self, low, high).log_mass


@np.errstate(all="ignore")
def log_normal_between(low: Any, high: Any) -> Floats:
    """Only the lower tail keeps its digits, so an interval in the upper one is mirrored."""
    upper = low > -high
    top, bottom = log_ndtr(np.where(upper, -low, high)), log_ndtr(np.where(upper, -high, low))
    logs: Floats = np.where(top == -math.inf, top, top + np.log(-np.expm1(np.minimum(bottom - top, 0.0))))
    return logs


class _StandardNormal(Law):
    def log_density(self, x: Any) -> Floats:
        return np.asarray(-0.5 * np.square(x) - 0.5 * math.log(math.tau))

    def score(self, x: Any) -> Floats:
        return np.asarray(x)

    def quantile(self, score: Any) -> Floats:
        return np.asarray(score)

    def support(self) -> tuple[Any, Any]:
        return -math.inf, math.inf


STANDARD_NORMAL = _StandardNormal()


@dataclass(frozen=True)
class Affine(Law):
    """shift + scale × another. Where the scale is 0 it is one number, and its density is given as infinite."""

    inner: Law
    shift: Any
    scale: Any

    @np.errstate(all="ignore")
    def log_density(self, x: Any) -> Floats:
        logs = self.inner.log_density((x - self.shift) / self.scale) - np.log(np.abs(self.scale))
        return logs if np.all(self.scale) else np.where(self.scale == 0, math.inf, logs)

    @np.errstate(all="ignore")
    def score(self, x: Any) -> Floats:
        scores = np.sign(self.scale) * self.inner.score((x - self.shift) / self.scale)
        step = np.where(x >= self.shift, math.inf, -math.inf)
        return scores if np.all(self.scale) else np.where(self.scale == 0, step, scores)

    def quantile(self, score: Any) -> Floats:
        mirrored = np.less(self.scale, 0)
        inner = self.inner.quantile(np.where(mirrored, -score, score) if mirrored.any() else score)
        return np.asarray(self.shift + self.scale * inner)

    def support(self) -> tuple[Any, Any]:
        ends = [self.shift + np.where(self.scale == 0, 0.0, self.scale * end) for end in self.inner.support()]
        return np.minimum(*ends), np.maximum(*ends)


@dataclass(frozen=True)
class Exponentiated(Law):
    inner: Law

    @np.errstate(all="ignore")
    def log_density(self, x: Any) -> Floats:
        logs = np.log(np.where(x <= 0, 1.0, x))
        return np.asarray(self.inner.log_density(logs) - np.where(x <= 0, math.inf, logs))

    @np.errstate(all="ignore")
    def score(self, x: Any) -> Floats:
        return self.inner.score(np.log(np.maximum(x, 0.0)))

    def quantile(self, score: Any) -> Floats:
        return np.exp(self.inner.quantile(score))

    def support(self) -> tuple[Any, Any]:
        low, high = self.inner.support()
        return np.exp(low), np.exp(high)


class Truncated(Law):
    """Another, given that it lies from `low` to `high`."""

    def __init__(self, inner: Law, low: Any, high: Any) -> None:
        self.inner, self.low, self.high, self.countable = inner, low, high, inner.countable
        self.first, self.last = inner.scores(low, high)
        self.log_mass = log_normal_between(self.first, self.last)
        with np.errstate(all="ignore"):
            if not self.countable and (narrow := np.less(self.last - self.first, 1e-5)).any():
                # The difference of two such scores has few digits, and the density hardly changes between them.
                logs = np.broadcast_arrays(*map(inner.log_density, (low, (low + high) / 2, high)))
                even = narrow & (np.ptp(logs, axis=0) < 1e-3) & (low < high) & (self.last >= self.first)
                self.log_mass = np.where(even, logs[1] + np.log(high - low), self.log_mass)

    def log_density(self, x: Any) -> Floats:
        return np.where((self.low <= x) & (x <= self.high), self.inner.log_density(x) - self.log_mass, -math.inf)

    def score(self, x: Any) -> Floats:
        own = np.clip(self.inner.score(x), self.first, self.last)
        below, above = log_normal_between(self.first, own), log_normal_between(own, self.last)
        return np.asarray(np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above) - self.log_mass))

    def quantile(self, score: Any) -> Floats:
        below = np.logaddexp(log_ndtr(self.first), log_ndtr(score) + self.log_mass)
        above = np.logaddexp(log_ndtr(-self.last), log_ndtr(-score) + self.log_mass)
        own = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
        # Where the range cannot be reached, any valid value will do.
        values = self.inner.quantile(np.where(self.log_mass == -math.inf, 0.0, own))
        low, high = (np.ceil(self.low), np.floor(self.high)) if self.countable else (self.low, self.high)
        if (lost := np.isnan(values) & (np.abs(own) > 7)).any():
            values = np.where(lost, self._far_quantile(own, np.where(own > 0, low, high), lost), values)
        outside = ((values < self.low) | (values > self.high)) & (self.log_mass > -math.inf)
        return np.where(outside, np.clip(values, low, high), values)

    def _far_quantile(self, scores: Floats, near: Floats, lost: Any) -> Floats:
        """Newton's method from the near end of the range, for scores whose tail is too small for a float."""
        lost, values = lost & (np.maximum(self.first, -self.last) > 5), near
        for _ in range(6 * (bool(lost.any()) and not self.countable)):
            reached = self.inner.score(values)
            step = (scores - reached) * np.exp(STANDARD_NORMAL.log_density(reached) - self.inner.log_density(values))
            values = np.where(lost & np.isfinite(step), np.clip(values + step, self.low, self.high), values)
        return values

    def support(self) -> tuple[Any, Any]:
        low, high = self.inner.support()
        return np.maximum(low, self.low), np.minimum(high, self.high)


class Piecewise(Law):
    """A law for each of some sets of draws. The other draws get NaN."""

    def __init__(self, pieces: Sequence[tuple[Ints, Law]], count: int) -> None:
        self.pieces, self.count, self.countable = pieces, count, any(law.countable for _, law in pieces)

    def _each(self, call: str, x: Any) -> Floats:
        shape = np.shape(x)
        results = np.full((*shape[:-1], self.count), math.nan)
        for draws, law in self.pieces:
            results[..., draws] = getattr(law, call)(x[..., draws] if shape[-1:] == (self.count,) else x)
        return results

    def log_density(self, x: Any) -> Floats:
        return self._each("log_density", x)

    def score(self, x: Any) -> Floats:
        return self._each("score", x)

    def quantile(self, score: Any) -> Floats:
        return self._each("quantile", score)

    def support(self) -> tuple[Any, Any]:
        low, high = np.full((2, self.count), math.nan)
        for draws, law in self.pieces:
            low[draws], high[draws] = law.support()
        return low, high


class _Scipy(Law):
    """A distribution of scipy.stats, of its older kind or its newer one. `shapes` follow the argument of each call."""

    def __init__(self, family: Any, shapes: Sequence[Any] = ()) -> None:
        self.family, self.shapes, self.countable = family, shapes, _counts(family)
        self.newer = not hasattr(family, "rvs")
        self.name = getattr(family, "name", "") if type(family).__module__.startswith("scipy.") else ""

    def _lacks(self, method: str) -> bool:
        """Whether the family leaves it to SciPy's general way."""
        return getattr(getattr(type(self.family), method, None), "__module__", "").endswith("_distn_infrastructure")

    def tabulated(self) -> Law:
        plain = self.countable and self.name and self._lacks("_ppf") and all(np.ptp(own) == 0 for own in self.shapes)
        table = plain and tails.count_table(self.name, tuple(float(own.flat[0]) for own in self.shapes))
        return _Tabulated(self, table) if table else self

    def _call(self, older: str, newer: str, x: Any, where: Any = None) -> Floats:
        """With `where`, the result has only those entries, and no others are worked out if that can be helped."""
        call = getattr(self.family, newer if self.newer else older)
        if where is None:
            return np.asarray(call(x, *self.shapes), float)
        if not self.shapes:
            return np.asarray(np.broadcast_to(call(x), where.shape)[where], float)
        return np.asarray(call(*(np.broadcast_to(own, where.shape)[where] for own in (x, *self.shapes))), float)

    @np.errstate(all="ignore")
    def log_density(self, x: Any) -> Floats:
        name = "logpmf" if self.countable else "logpdf"
        logs = self._call(name, name, x)
        if self.name in tails.FAR_LOG_DENSITIES and (lost := logs < -700).any():
            low, high = self.support()
            lost &= (low <= x) & (x <= high) & ((x == np.floor(x)) | (not self.countable))
            logs = np.where(lost, np.fmax(tails.FAR_LOG_DENSITIES[self.name](x, *self.shapes), -math.inf), logs)
        return logs

    @np.errstate(all="ignore")
    def score(self, x: Any) -> Floats:
        if self.countable and self.newer:
            x = np.floor(x)  # the newer kind interpolates between whole numbers
        scores = np.array(ndtri(self._call("cdf", "cdf", x)))
        if (upper := scores > 3).any():
            scores[upper] = -ndtri(self._call("sf", "ccdf", x, upper))
        by_cdf = self._lacks("_sf") and not self.countable
        for sign, farthest in ((-1, _FARTHEST), (1, _FARTHEST_BY_CDF if by_cdf else _FARTHEST)):
            if (lost := (sign * scores > farthest) & np.isfinite(x)).any():
                low, high = self.support()
                if (lost := lost & ((low < x) | ((low == x) & self.countable)) & (x < high)).any():
                    scores[lost] = -sign * ndtri_exp(self._log_tail(x, sign, lost))
        return scores

    def _log_tail(self, x: Any, sign: int, where: Any) -> Floats:
        """Return the log of the probability above each `x` that is `where`, or with a `sign` of -1 up to it."""
        own, newer = ("logsf", "logccdf") if sign > 0 else ("logcdf", "logcdf")
        if self.newer or not self._lacks(f"_{own}"):
            logs = self._call(own, newer, x, where)
            if self.newer or np.isfinite(logs).all():
                return logs
        x, end, *shapes = (np.broadcast_to(a, where.shape)[where] for a in (x, self.support()[sign > 0], *self.shapes))
        density = _Scipy(self.family, shapes).log_density
        if self.countable:
            return tails.log_sum_beyond(density, np.floor(x) + (sign > 0), sign)
        return tails.log_beyond(density, x, end)

    @np.errstate(all="ignore")
    def quantile(self, score: Any) -> Floats:
        # Root finders warn of the extreme parameters that the widest draws bring.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            try:
                return self._quantile(score)
            except RuntimeError as error:
                raise QueryError(
                    f"SciPy cannot find the quantiles of a {self.name or 'custom'} distribution here. Give it fixed "
                    "parameters, or use another family."
                ) from error

    def _quantile(self, score: Any) -> Floats:
        values = np.array(self._call("ppf", "icdf", ndtr(np.minimum(score, 3))))
        score = np.broadcast_to(score, values.shape)
        if (upper := score > 3).any():
            nearer = np.minimum(score, _FARTHEST_COUNT) if self.countable else score
            values[upper] = self._call("isf", "iccdf", ndtr(-nearer), upper)
        if self.countable and (far := score > _FARTHEST_COUNT).any():
            values[far] = self._far_count(values, log_ndtr(-score[far]), far)
            score = np.minimum(score, _FARTHEST_COUNT)
        return np.where(np.isfinite(values) & (np.abs(score) < 37.5), values, math.nan)

    def _far_count(self, values: Floats, log_tail: Floats, far: Any) -> Floats:
        """Return the least counts with no more than a tail above them, by doubling a step and then halving it."""

        def short(counts: Floats) -> Any:
            values[far] = counts
            logs = self._call("logsf", "logccdf", values, far)
            return (self._log_tail(values, 1, far) if log_tail.min() < -700 else logs) > log_tail

        low, step = values[far] - 1, np.ones(len(log_tail))
        while (more := short(low + step) & (step < 2.0**52)).any():
            step[more] *= 2
        while (step > 1).any():
            step = np.maximum(step / 2, 1)
            low += step * short(low + step)
        return np.asarray(low + 1)

    def support(self) -> tuple[Any, Any]:
        low, high = self.family.support(*self.shapes)
        return low, high


class _Tabulated(Law):
    countable = True

    def __init__(self, law: Law, table: tails.CountTable) -> None:
        self.law, self.table = law, table

    def log_density(self, x: Any) -> Floats:
        return self.law.log_density(x)

    def score(self, x: Any) -> Floats:
        return self.table.score(x)

    def quantile(self, score: Any) -> Floats:
        return self.table.quantile(score)

    def support(self) -> tuple[Any, Any]:
        return self.law.support()


def normal(mean: Any, std: Any) -> Law:
    return Affine(STANDARD_NORMAL, mean, np.where(np.less(std, 0), math.nan, std))


def of_family(family: Any, *arguments: Any, **keywords: Any) -> Law:
    """Take the place and the scale out of a SciPy family, since its shapes are often the same in all draws."""
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, arguments, strict=False)) | keywords
    *shapes, shift, scale = (np.asarray(given[name], float) for name in names)
    if _counts(family):
        return _Scipy(family, [*shapes, shift]).tabulated()
    shapes = [own.flat[0] if own.size and (own == own.flat[0]).all() else own for own in shapes]
    inner: Law = _Scipy(family, shapes)
    if family.name in ("norm", "lognorm") and type(family).__module__.startswith("scipy."):
        inner = Exponentiated(normal(0.0, shapes[0])) if shapes else STANDARD_NORMAL
    return Affine(inner, shift, np.where(scale < 0, math.nan, scale))


def of_distribution(distribution: Any) -> Law:
    if hasattr(distribution, "kwds"):
        return of_family(distribution.dist, *distribution.args, **distribution.kwds)
    return _Scipy(distribution)
