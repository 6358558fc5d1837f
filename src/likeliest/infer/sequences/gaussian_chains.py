"""The likelihoods of joined linear Gaussian variables: a Kalman filter for each state of their discrete parents."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from likeliest.errors import QueryError, TooLarge
from likeliest.infer.lowering.gaussian_rows import LEAST_SHARE
from likeliest.infer.sequences.kalman import Filtering, LostDigits, Normal, System, run_kalman, triangle
from likeliest.infer.sequences.recursions import check_room
from likeliest.infer.sequences.stretches import Folded, Handover, Stretch, check_alike, distinct_steps
from likeliest.infer.settings import Settings
from likeliest.results.distributions import Mixture
from likeliest.support.arrays import Floats, Ints
from likeliest.support.wording import listing, quote


class GaussianChain:
    """`carried` are those of the `members` that one step hands on to the next. With none, each step is by itself."""

    def __init__(self, stretch: Stretch, members: Sequence[int], carried: Sequence[int]) -> None:
        self.stretch, self.members, self.carried = stretch, members, carried
        self.place = {v: i for i, v in enumerate(self.members)}
        self.before = stretch.before.carried if stretch.before and carried else Handover()
        self.scope = stretch.scope_of([*stretch.parents(members), *self.before.scope])

    def is_linear(self) -> bool:
        return all(node.linear for v in self.members for node, _, _ in self.stretch.families(v))

    def is_exact(self) -> bool:
        """A hidden switch at each step would double the number of normals with each."""
        stretch = self.stretch
        intervals = any(np.less(*stretch.span(v)).any() for v in self.members)
        switching = self.carried and max(self.scope, default=-1) >= len(stretch.model.static)
        return self.is_linear() and not intervals and not switching

    def folded(self, asked: Collection[int], smoothing: bool, settings: Settings) -> Folded:
        stretch, n, cells = self.stretch, len(self.members), self.stretch.interface.cells(self.scope)
        kept = {v: i for v, i in self.place.items() if v in asked}
        width = n + len(self.carried)
        work = 12 * width + smoothing * bool(self.carried) * (4 * width**2 + 150)
        check_room(settings, stretch.length, cells * (2 + 2 * len(kept)) + work)
        logs, densities = np.empty((2, stretch.length, cells))
        moments, normals = np.empty((len(kept), 2, stretch.length, cells)), []
        for cell in range(cells):
            run = self._run(cell, cells, smoothing, settings)
            logs[:, cell], densities[:, cell] = run.logs, run.densities
            moments[:, 0, :, cell], moments[:, 1, :, cell] = (own.T[[*kept.values()]] for own in (run.means, run.stds))
            normals.append(run.last)
        check_alike(logs, densities, listing([stretch.model.names[v] for v in self.members]))
        by_variable = dict(zip(kept, moments, strict=True))

        def mixed(v: int, p: Floats) -> Mixture:
            return Mixture(p[p > 0], *by_variable[v][:, -1, p > 0])

        carried = Handover(self.carried, self.scope, normals) if self.carried else None
        return Folded(self.members, self.scope, logs, by_variable, mixed, carried)

    def _run(self, cell: int, cells: int, smoothing: bool, settings: Settings) -> Filtering:
        states, names, progress = (
            self.stretch.interface.states_in(self.scope, cell),
            self.stretch.model.names,
            settings.progress,
        )
        system = self.system(states, settings)
        try:
            run = run_kalman(system, self.start(states), smoothing, lambda x: progress and progress((cell + x) / cells))
        except LostDigits as error:
            raise TooLarge(
                f"The findings narrow {quote(names[self.members[error.args[0]]])} by a factor of over "
                f"{1 / LEAST_SHARE:g}, which leaves too few digits. Give the variables above it a smaller std."
            ) from None
        if not (finite := np.isfinite(run.means) & np.isfinite(run.stds)).all():
            name = names[self.members[int(finite.all(axis=0).argmin())]]
            raise QueryError(f"The numbers around {quote(name)} overflow. Change their unit, or take fewer steps.")
        self.stretch.check_not_far(np.isnan(run.logs), self.members)
        return run

    def start(self, states: dict[int, int]) -> Normal:
        stretch, d, before = self.stretch, len(self.carried), self.before
        numbers = stretch.before.numbers if stretch.before else {}
        mean, root = np.array([numbers.get(v, 0.0) for v in self.carried]), np.zeros((d, d))
        if before.variables:
            cell = 0
            for u in before.scope:
                cell = cell * stretch.interface.states[u] + states.get(u, stretch.values(u)[0])
            ours = [i for i, v in enumerate(self.carried) if v in before.variables]
            theirs = [before.variables.index(self.carried[i]) for i in ours]
            mean[ours] = before.normals[cell].mean[theirs]
            root[ours, : len(ours)] = triangle(before.normals[cell].root[theirs])
        return Normal(mean, root)

    def system(self, states: dict[int, int], settings: Settings) -> System:
        """Put each variable in terms of the state and the noises. An observed parent is only a number."""
        stretch, n, d, length = self.stretch, len(self.members), len(self.carried), self.stretch.length
        values = np.array([stretch.values(v) for v in self.members]).T
        seen, rows = ~np.isnan(values), self._rows(states)
        first = np.arange(length) == (-1 if stretch.before else 0)
        examples, kinds = distinct_steps(np.vstack([first, seen.T, rows]))
        check_room(settings, length, 12 * (n + d), 16.0 * len(examples) * n * (n + d))
        maps, offsets, ranks = np.zeros((len(examples), n, d + n)), np.zeros((length, n)), np.zeros((2, n), np.int64)
        for later, steps in stretch.slices:
            own = np.flatnonzero(first[examples] != later)
            families = [(v, family) for v, family in stretch.model.families[later].items() if v in self.place]
            for rank, (v, (node, parents)) in enumerate(families):
                i, linear = self.place[v], vars(node)["linear"]
                weights, ranks[later, i] = linear.weights.take(rows[i], axis=0, mode="clip"), rank
                offsets[steps, i] = linear.intercept[rows[i, steps]]
                maps[own, i, d + i] = np.sqrt(linear.variance[rows[i, examples[own]]])
                for u, weight in zip((u for u in parents if stretch.model.both[u].continuous), weights.T, strict=True):
                    if u - stretch.n in self.carried:
                        maps[own, i, self.carried.index(u - stretch.n)] += weight[examples[own]]
                    elif (j := self.place.get(u)) is None:
                        offsets[steps, i] += (weight * stretch.values(u))[steps]
                    else:
                        offsets[steps, i] += (weight * np.where(seen[:, j], values[:, j], offsets[:, j]))[steps]
                        maps[own, i] += (weight * ~seen[:, j])[examples[own], None] * maps[own, j]
        findings = [
            sorted(np.flatnonzero(seen[t]).tolist(), key=ranks[int(not first[t])].__getitem__) for t in examples
        ]
        carried = np.array([self.place[v] for v in self.carried], np.int64)
        return System(kinds, maps, findings, offsets, np.where(seen, values, 0.0), carried)

    def _rows(self, states: dict[int, Any]) -> Ints:
        """Return the row of each member's coefficients at each step."""
        stretch, rows = self.stretch, np.zeros((len(self.members), self.stretch.length), np.int64)
        for v, row in zip(self.members, rows, strict=True):
            for _, parents, steps in stretch.families(v):
                for u in (u for u in parents if not stretch.model.both[u].continuous):
                    state = states[u] if u in states else stretch.values(u)[steps]
                    row[steps] = row[steps] * stretch.interface.states[u] + state
        return rows
