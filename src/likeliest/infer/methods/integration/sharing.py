"""A finding that any one of several terms may be the cause of: on a maximum, or on a sum with heavy tails or poles.

A hidden state picks the term that fits the finding, and the others are drawn freely. The picks are weighed by the
balance heuristic (Veach and Guibas 1995), which bounds the weights as the estimator of Asmussen and Kroese (2006) does.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likeliest.infer.methods.integration.log_tables import log_sum
from likeliest.infer.methods.integration.sites import IMPOSSIBLE, Site, SiteRule, Values, penalty
from likeliest.model.arcs import parents_moved_up
from likeliest.model.bins import Interval
from likeliest.model.kinds.nodes import Discrete
from likeliest.support.arrays import Floats

# Two terms are rivals if, in this share of the draws, the log density dips so far between their ways to fit a finding.
OFTEN, VALLEY = 0.05, 2.0


class Terms:
    """Each path leads from a sum up to one of its terms. The `solvers` stand in for these, to fit `span`.

    A path may also be a term alone, which then lies in the span itself.
    """

    def __init__(self, paths: Sequence[Sequence[Site]], span: Interval) -> None:
        self.sites = [path[-1] for path in paths]
        self.solvers = [replace(path[-1], below=path[:-1], span=span) for path in paths]
        inner = dict.fromkeys(site for path in paths for site in path[:-1])
        self.between = parents_moved_up(inner, lambda site: [u for u in site.parents if u in inner])
        above = dict.fromkeys(u for site in [*self.sites, *self.between] for u in site.parents)
        self.others = [u for u in above if u not in inner and u not in self.sites]

    def _with(self, values: Values, numbers: Sequence[Any], count: int) -> Values:
        scene = {u: values[u] for u in self.others} | dict(zip(self.sites, numbers, strict=True))
        for site in self.between:
            scene[site] = site.value(scene, count)
        return scene

    def _fit(self, i: int, scene: Values, count: int) -> Any:
        """Return the value of one term that fits the finding. In an interval it keeps its normal score."""
        own = self.solvers[i].conditional(scene, count)
        return own.low if own.site.pinned else own.quantile(own.whole.score(scene[self.sites[i]]))

    def rivals(self, trial: Values, count: int) -> list[int]:
        """Return the terms that the first cannot do without, judged by draws from the prior."""
        first, numbers = self.solvers[0], [trial[site] for site in self.sites]
        law = first.conditional(trial, count).whole
        peaks = [law.log_density(law.quantile(np.full(count, score))) for score in (-5.0, -2.5, 5.0, 2.5)]
        if first.pinned and np.mean((peaks[0] > peaks[1] + 1) | (peaks[2] > peaks[3] + 1)) > OFTEN:
            return list(range(1, len(numbers)))

        def is_rival(i: int) -> bool:
            fit, own, logs = self._fit(i, trial, count), self.sites[i].conditional(trial, count), []
            for x in (numbers[i], (numbers[i] + fit) / 2, fit):
                scene = self._with(trial, [*numbers[:i], x, *numbers[i + 1 :]], count)
                logs.append(own.log_density(x) + first.conditional(scene, count).log_likelihood())
            ends = np.minimum(logs[0], logs[2])
            return bool(np.mean((ends > IMPOSSIBLE) & (logs[1] < ends - VALLEY)) > OFTEN)

        return list(filter(is_rival, range(1, len(numbers))))

    def shared(self) -> Site:
        """Make the terms follow the pick, and return the site that weighs it."""
        n, free = len(self.sites), [replace(site) for site in self.sites]
        node = Discrete(f"{self.sites[0].node.name} or another", list(map(str, range(n))), [1 / n] * n)
        pick = Site(node, (), "state", n, np.full((1, n), -math.log(n)))

        def fitting(values: Values, count: int) -> Floats:
            scene, fits = self._with(values, [values[site] for site in free], count), np.empty(count)
            for i in range(n):
                if len(draws := np.flatnonzero(np.broadcast_to(values[pick], count) == i)):
                    part = {site: np.broadcast_to(own, count)[draws] for site, own in scene.items()}
                    fits[draws] = self._fit(i, part, len(draws))
            return fits

        def log_weight(values: Values, count: int) -> Floats:
            """A small term is lost in the sum's rounding, so its density is taken at its own value."""
            laws = [solver.conditional(values, count) for solver in self.solvers]
            logs = [
                own.log_density(values[site]) + own.log_slope if own.site.pinned else own.log_likelihood()
                for site, own in zip(self.sites, laws, strict=True)
            ]
            if self.between:
                return np.asarray(math.log(n) - log_sum(-np.minimum(logs, 1e300), 0))
            inside = np.array(
                [
                    (own.low <= values[site]) & (values[site] <= own.high)
                    for site, own in zip(self.sites, laws, strict=True)
                ]
            )
            fits = (laws[0].low <= values[fit]) & (values[fit] <= laws[0].high)
            return np.where(fits, math.log(n) - log_sum(np.where(inside, np.negative(logs), -1e300), 0), penalty(1.0))

        fit = Site(node, (), "derived", rule=SiteRule([pick, *free, *self.others], fitting))

        def following(i: int, values: Values, _: int) -> Floats:
            return np.asarray(np.where(values[pick] == i, values[fit], values[free[i]]))

        for i, site in enumerate(self.sites):
            site.kind, site.rule = "derived", SiteRule([pick, fit, free[i]], partial(following, i))
        rule = SiteRule([fit, *self.sites, *self.between, *self.others], log_weight)
        return Site(node, (), "derived", span=Interval(-math.inf, math.inf), rule=rule)
