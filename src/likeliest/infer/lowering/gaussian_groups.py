"""Conditions linear Gaussian variables on findings, for many states of their discrete parents and many cases at once.

The findings' likelihood goes up the tree of fronts, and the posterior comes down it, both as square roots. On a chain
that is the backward information filter and a forward pass (Mayne 1966). A small group is one front.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likeliest.errors import QueryError, TooLarge
from likeliest.infer.lowering.gaussian_fronts import Front, fronts_of
from likeliest.infer.lowering.gaussian_rows import (
    LEAST_SHARE,
    FewDigits,
    Regression,
    Rows,
    eliminated,
    reduced,
    stacked,
)
from likeliest.model.graph import Graph
from likeliest.model.kinds.linear import Linear
from likeliest.support.arrays import Cells, Floats, Ints, places_by_label
from likeliest.support.wording import quote


class Imprecise(TooLarge):
    """Too few digits are left of one variable."""

    def __init__(self, model: Graph, variable: int) -> None:
        super().__init__(
            f"The findings narrow {quote(model.names[variable])} by a factor of over {1 / LEAST_SHARE:g}, which leaves "
            "too few digits. Give the variables above it a smaller std."
        )
        self.variable = variable


def joined(model: Graph, variables: Sequence[int], cut: Collection[int]) -> list[list[int]]:
    """Group the variables that continuous arcs join, but for arcs out of those in `cut`. Parents come first."""
    group_of: dict[int, list[int]] = {}
    for v in variables:
        group_of[v] = [v]
        for u in model.parents[v]:
            if u in group_of and u not in cut and (large := group_of[u]) is not (small := group_of[v]):
                small, large = (large, small) if len(small) > len(large) else (small, large)
                large += small
                for moved in small:
                    group_of[moved] = large
    members: dict[int, list[int]] = {}
    for v, group in group_of.items():
        members.setdefault(id(group), []).append(v)
    return list(members.values())


def discrete_parents(model: Graph, members: Iterable[int]) -> set[int]:
    return {u for v in members for u in model.parents[v] if not model.nodes[u].continuous}


class Group:
    """Linear Gaussian variables, parents first. `observed` has a number for some, or an array with one for each case.

    Where the discrete parents shift only the means, all their states share one matrix as right-hand sides.
    """

    def __init__(self, model: Graph, members: Sequence[int], observed: Mapping[int, Any], n_cells: int) -> None:
        nodes = model.nodes
        self.model, self.members, self.observed = model, members, observed
        self.linear: dict[int, Linear] = {v: nodes[v].linear for v in members}  # type: ignore[attr-defined]
        self.findings = [v for v in members if v in observed]
        self.noiseless = not all(self.linear[v].variance.all() for v in self.findings)
        self.shared = n_cells == 1 or not any(map(_changes_matrix, self.linear.values()))
        arcs = {v: [u for u in model.parents[v] if u in self.linear and u not in observed] for v in members}
        self.fronts = fronts_of(arcs, self.findings, 1 if self.shared else n_cells)

    @cached_property
    def costs(self) -> tuple[float, float, float, float]:
        """The bytes for each matrix and each right-hand side, and then the multiplications likewise."""
        fronts = self.fronts
        kept = sum(front.side * (len(front.inner) + len(front.outer)) for front in fronts)
        rows = 3 * sum(len(own.inner) + len(own.outer) for own in fronts) + 5 * max(own.n_rows for own in fronts)
        return (
            8.0 * (kept + max(front.cells for front in fronts)),
            8.0 * (rows * (1 + self.noiseless) + 4),
            sum(front.work for front in fronts),
            sum(front.side * (front.side / 8 + front.n_rows) for front in fronts),
        )

    def condition(self, cells: Cells, n_cases: int, kept: Collection[int], poll: Callable[[], object]) -> "Conditioned":
        batch, kept = 1 if self.shared else cells.length, set(kept)
        logs: Any = 0.0
        settled, messages, steps = np.zeros(batch, np.int64), dict[int, Rows](), dict[int, _SolvedFront]()

        def within(findings: Rows, most: int) -> Rows:
            nonlocal logs, settled
            if findings.variances.shape[1] <= most and most:
                return findings
            findings, rest = reduced(findings, poll) if findings.weights.shape[2] else (findings, findings)
            own, certain = rest.likelihood()
            logs, settled = logs + own, settled + certain
            return findings

        for i, front in enumerate(self.fronts):
            place = {v: j for j, v in enumerate([*front.inner, *front.outer])}
            rows, n = self._rows([*front.inner, *front.findings], place, cells, n_cases), len(front.inner)
            sent = [
                messages.pop(child).widened([place[v] for v in self.fronts[child].outer], len(place))
                for child in front.children
            ]
            findings = within(whole := stacked([*sent, rows.at(slice(n, None))]), front.most_rows)
            k = findings.variances.shape[1]
            n_derived = k - len(front.findings) * (findings is whole)
            below = {v for child in front.children if child in steps for v in self.fronts[child].outer}
            wanted = [v for v in front.inner if v in kept or v in below]
            try:
                left, conditional = eliminated(rows.at(slice(n)), findings, n_derived, [place[v] for v in wanted], poll)
            except FewDigits as error:
                names = [*front.inner[:1] * n_derived, *front.findings[: k - n_derived], *wanted]
                raise Imprecise(self.model, names[error.args[0]]) from None
            except OverflowError:
                raise self.overflow() from None
            messages[i] = within(left, len(front.outer))
            if wanted or below:
                steps[i] = _SolvedFront(front, wanted, conditional)
        if np.isnan(logs).any():
            raise self.overflow()
        return Conditioned(self, logs.reshape(cells.length, n_cases), settled, steps)

    def _rows(self, variables: Sequence[int], place: Mapping[int, int], cells: Cells, n_cases: int) -> Rows:
        """Return the equations of some variables. That of an observed one has its number taken off."""
        nodes, observed, shared, n = self.model.nodes, self.observed, self.shared, len(variables)
        batch = 1 if shared else cells.length
        weights, variances = np.zeros((n, len(place), batch)), np.empty((n, batch))
        offsets = np.empty((n, cells.length, n_cases))
        sizes = np.zeros(offsets.shape) if self.noiseless else None
        for i, v in enumerate(variables):
            linear, parents = self.linear[v], self.model.parents[v]
            rows: Any = 0
            if len(parents) > linear.weights.shape[1]:
                rows = cells.rows([u for u in parents if not nodes[u].continuous])
                parents = tuple(u for u in parents if nodes[u].continuous)
            fixed = isinstance(rows, int)
            row = rows if fixed or not shared else 0
            terms = [linear.intercept[rows] if fixed else linear.intercept[rows, None]]
            variances[i] = linear.variance[row]
            for u, weight in zip(
                parents, linear.weights[row].tolist() if fixed or shared else linear.weights[row].T, strict=True
            ):
                if u in place:
                    weights[i, place[u]] = weight
                else:
                    terms.append((weight if fixed or shared else weight[:, None]) * observed[u])
            if v in observed:
                terms.append(-observed[v])
            offsets[i] = sum(terms[1:], terms[0])
            if sizes is not None:
                sizes[i] = sum(map(abs, terms))

        def by_batch(numbers: Floats) -> Floats:
            return numbers.reshape(n, batch, -1).swapaxes(0, 1)

        matrices = np.ascontiguousarray(weights.transpose(2, 0, 1))
        return Rows(matrices, by_batch(offsets), variances.T, None if sizes is None else by_batch(sizes))

    def overflow(self) -> QueryError:
        return QueryError(
            f"The numbers around {quote(self.model.names[self.members[-1]])} overflow. Change their unit."
        )


def _changes_matrix(linear: Linear) -> bool:
    if len(linear.variance) == 1:
        return False
    return bool((linear.variance != linear.variance[0]).any() or (linear.weights != linear.weights[0]).any())


class _SolvedFront(NamedTuple):
    front: Front
    variables: list[int]
    given_outer: Regression


@dataclass(frozen=True)
class Conditioned:
    """A group given its findings. Where the cells share one matrix, what comes from it alone is given once for all."""

    group: Group
    log_likelihood: Floats  # by cell and case
    settled: Ints  # by cell: how many findings were already certain, and so have a probability and not a density
    steps: dict[int, _SolvedFront]

    def moments(self, kept: Sequence[int], means: Floats) -> Floats:
        """Fill in the `means` by variable, cell and case, and return the stds by variable and cell."""
        row_of = {v: i for i, v in enumerate(kept)}
        stds = np.empty((len(kept), len(self.settled)))
        for variables, own, loadings in self._down():
            places = [i for i, v in enumerate(variables) if v in row_of]
            rows = [row_of[variables[i]] for i in places]
            means[rows] = own[:, places].swapaxes(0, 1).reshape(len(rows), *means.shape[1:])
            stds[rows] = _norms(loadings)[:, places].T
        if not (np.isfinite(means).all() and np.isfinite(stds).all()):
            raise self.group.overflow()
        return stds

    def _down(self) -> Iterator[tuple[list[int], Floats, Floats]]:
        """Yield each front's variables, with their means and their loadings on independent standard normals."""
        above: dict[int, tuple[Floats, Floats]] = {}
        for i, (front, variables, (weights, means, loadings)) in reversed(self.steps.items()):
            all_means, all_loadings = means, loadings
            if front.outer:
                outer_means, outer = above.pop(i)
                means = means + weights @ outer_means
                loadings = np.concatenate([self._inherited(variables, weights, outer), loadings], axis=2)
                all_means = np.concatenate([means, outer_means], axis=1)
                all_loadings = np.zeros((len(means), all_means.shape[1], loadings.shape[2]))
                all_loadings[:, : len(variables)], all_loadings[:, len(variables) :, : outer.shape[2]] = loadings, outer
            yield variables, means, loadings
            place = {v: j for j, v in enumerate([*variables, *front.outer])} if front.children else {}
            for child in filter(self.steps.__contains__, front.children):
                places = [place[v] for v in self.steps[child].front.outer]
                triangle: Any = np.linalg.qr(all_loadings[:, places].mT, mode="r")
                above[child] = all_means[:, places], triangle.mT

    def _inherited(self, variables: Sequence[int], weights: Floats, outer: Floats) -> Floats:
        loadings: Floats = weights @ outer
        if (lost := _norms(loadings) < LEAST_SHARE * (np.abs(weights) @ _norms(outer)[:, :, None])[:, :, 0]).any():
            if self._all_noisy:
                raise Imprecise(self.group.model, variables[int(lost.any(axis=0).argmax())])
            loadings[lost] = 0
        return loadings

    @cached_property
    def _all_noisy(self) -> bool:
        return all(linear.variance.all() for linear in self.group.linear.values())

    def covariances(self, kept: Sequence[int]) -> Floats:
        """Return a matrix for each cell. The variables' weights on the outer ones go up the tree, front by front."""
        batch, n = len(self.settled), len(kept)
        result, reach = np.zeros((batch, n, n)), dict(zip(kept, np.eye(n)[:, None].repeat(batch, 1), strict=True))
        for front, variables, given in self.steps.values():
            if variables:
                own = np.stack([reach.pop(v, np.zeros((batch, n))) for v in variables], axis=2)
                loadings = own @ given.loadings
                result += loadings @ loadings.mT
                for v, weights in zip(front.outer, np.moveaxis(own @ given.weights, 2, 0), strict=True):
                    reach[v] = reach.get(v, 0.0) + weights
        return result

    def draw(self, cells: Ints, rng: np.random.Generator) -> dict[int, Floats]:
        """Draw each variable that was kept, once in each of `cells`, which are positions among those conditioned on."""
        row_of = {v: i for i, v in enumerate(v for step in self.steps.values() for v in step.variables)}
        values, alike = np.empty((len(row_of), len(cells))), len(self.settled) == 1
        matrices, sides = np.divmod(cells, len(self.log_likelihood) // len(self.settled))
        for draws in places_by_label(matrices):
            at, own = matrices[draws[0]], values if alike else np.empty((len(row_of), len(draws)))
            for front, variables, (weights, offsets, loadings) in reversed(self.steps.values()):
                noise = loadings[at] @ rng.standard_normal((loadings.shape[2], len(draws)))
                noise += weights[at] @ own[[row_of[v] for v in front.outer]]
                noise += offsets[at] if offsets.shape[2] == 1 else offsets[at][:, sides[draws]]
                own[[row_of[v] for v in variables]] = noise
            if not alike:
                values[:, draws] = own
        if not np.isfinite(values).all():
            raise self.group.overflow()
        return dict(zip(row_of, values, strict=True))


def _norms(loadings: Floats) -> Floats:
    return np.sqrt(np.einsum("bij,bij->bi", loadings, loadings))  # type: ignore[no-any-return]
