"""Right answers for hard_models.py, by adaptive Gauss-Legendre quadrature on a grid for each variable.

Nothing here uses likeliest. Densities are texts, such as "Normal(X1, 2).logpdf(X2)", so that a model can be printed.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy import special, stats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(10)
# Takes a panel's masses to its last two Legendre coefficients, which are small once it is resolved.
ROUGHNESS = np.polynomial.legendre.legvander(NODES, 9)[:, 8:] * [17, 19]
MAX_PANELS = 120
# For each scale: from it to the value, back, the log of the first one's slope, and how far a float can follow it.
SCALES = {
    "linear": (lambda y: y, lambda x: x, np.zeros_like, (-np.inf, np.inf)),
    "log": (np.exp, np.log, lambda y: y, (-250, 100)),
    "logit": (special.expit, special.logit, lambda y: special.log_expit(y) + special.log_expit(-y), (-250, 35)),
}


def between(law, low, high):
    """P(low < X ≤ high), measured from the nearer tail."""
    below = law.cdf(low)
    return np.where(below > 0.5, law.sf(low) - law.sf(high), law.cdf(high) - below)


WORDS = {
    "Normal": stats.norm, "Student": stats.t, "Laplace": stats.laplace, "Beta": stats.beta,
    "Poisson": stats.poisson, "Binomial": stats.binom, "NegativeBinomial": stats.nbinom,
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "Lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "Gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "Exponential": lambda scale: stats.expon(scale=scale),
    "If": np.where, "Ln": np.log, "Exp": np.exp, "Abs": np.abs, "Min": np.minimum, "Max": np.maximum,
    "Probit": special.ndtr, "Logit": special.expit, "Between": between, "inf": np.inf,
}  # fmt: skip


class Unresolved(Exception):
    """The grids cannot hold this model."""


def names_in(text):
    return tuple(sorted(set(re.findall(r"\b[A-Z][a-z]*\d+\b", text))))


@cache
def _compiled(text):
    return compile(text.replace("^", "**").replace(" = ", " == "), text, "eval")


def value(text, values):
    with np.errstate(all="ignore"):
        return eval(_compiled(text), WORDS, values)


@dataclass
class Axis:
    """A variable to sum over, with the log of its density. It has the states yes and no, or panels on a scale."""

    log_density: str
    scale: str | None = None
    edges: np.ndarray | None = None

    def cut(self, *values):
        with np.errstate(all="ignore"):
            cuts = SCALES[self.scale][1](np.hstack(values).astype(float))
        self.edges = np.union1d(self.edges, cuts[(self.edges[0] < cuts) & (cuts < self.edges[-1])])

    def halve(self, panels=slice(None)):
        self.edges = np.union1d(self.edges, (self.edges[:-1] + np.diff(self.edges) / 2)[panels])

    def grid(self):
        """Return the points, and the logs of their weights."""
        if self.scale is None:
            return np.array(["yes", "no"]), np.zeros(2)
        to_value, _, log_slope, _ = SCALES[self.scale]
        half = np.diff(self.edges)[:, None] / 2
        points = (self.edges[:-1, None] + half * (1 + NODES)).ravel()
        return to_value(points), np.log(half * WEIGHTS).ravel() + log_slope(points)


class Integral:
    """The product of the axes' densities and of some likelihoods, given as logs."""

    def __init__(self, axes, likelihoods):
        self.axes, self.likelihoods, self._known = axes, likelihoods, {}

    def table(self, text, scope):
        points = [self.axes[name].grid()[0] for name in scope]
        key = (text, scope, *(own.tobytes() for own in points))
        if key not in self._known:
            found = value(text, dict(zip(scope, np.ix_(*points), strict=True)))
            self._known[key] = np.broadcast_to(found, [len(own) for own in points])
        return self._known[key]

    def _tabulate(self):
        logs = defaultdict(float)
        for text in self.likelihoods:
            logs[names_in(text), None] += self.table(text, names_in(text))
        for name, axis in self.axes.items():
            scope = (*(other for other in names_in(axis.log_density) if other != name), name)
            logs[scope, name] = self.table(axis.log_density, scope) + axis.grid()[1]
        self.factors, self.log_scale = [], 0.0
        for (scope, _), table in logs.items():
            top = np.max(table, where=np.isfinite(table), initial=-1e300)
            # What is dropped is under 1e-150, and `masses` asks for a total far above that.
            kept = np.isfinite(table) & (table > top - 345)
            self.factors.append((scope, np.exp(table - top, where=kept, out=np.zeros(np.shape(table)))))
            self.log_scale += top

    def masses(self, scope, tilt="1"):
        factors = [*self.factors, (names_in(tilt), self.table(tilt, names_in(tilt)))]
        number = list(self.axes).index
        operands = reduce(list.__add__, ([table, [*map(number, own)]] for own, table in factors))
        masses = np.einsum(*operands, [*map(number, scope)], optimize=("greedy", 10**7))
        if not masses.sum() > 1e-110:
            raise Unresolved
        return masses

    def refine(self, tilts=("1",), max_panels=MAX_PANELS):
        """Halve the panels where a marginal is rough, under the posterior times each tilt, until there are none."""
        for _ in range(40):
            self._tabulate()
            rough = defaultdict(bool)
            for name, tilt in ((name, tilt) for name, axis in self.axes.items() if axis.scale for tilt in tilts):
                masses = self.masses([name], tilt).reshape(-1, len(NODES))
                masses = masses / masses.sum()
                rough[name] |= np.abs(masses @ ROUGHNESS).sum(axis=1) ** 3 > 2e-17 * masses.sum(axis=1) + 1e-27
            if not any(panels.any() for panels in rough.values()):
                return
            for name, panels in rough.items():
                self.axes[name].halve(panels)
                if len(self.axes[name].edges) > max_panels:
                    raise Unresolved
        raise Unresolved

    def log_total(self):
        return float(self.log_scale + np.log(self.masses([])))

    def moments(self, mean, variance="0"):
        """Return the posterior mean and std of something with this mean and variance given the axes."""
        scope = names_in(f"{mean} {variance}")
        masses = self.masses(scope)
        shares = (masses / masses.sum())[masses > 0]
        means, variances = (self.table(text, scope)[masses > 0] for text in (mean, variance))
        centre = shares @ means
        return float(centre), float(np.sqrt(shares @ ((means - centre) ** 2 + variances)))

    def upper_quantile(self, name, share):
        masses = self.masses([name])[::-1].cumsum()
        return float(self.axes[name].grid()[0][::-1][np.searchsorted(masses, share * masses[-1])])
