"""Finds narrow ranges of a number in which a utility is unusual, whatever lies between the two, by draws."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from likeliest.errors import ModelError
from likeliest.infer.lowering.influence_diagram import InfluenceDiagram
from likeliest.infer.lowering.lower import lower
from likeliest.infer.lowering.plain_networks import PlainNetwork, plain_nodes
from likeliest.infer.methods.sampling.weighting import Weighting
from likeliest.model.findings import Findings
from likeliest.model.kinds.continuous import Gaussian, Numeric
from likeliest.support.arrays import Floats

N_DRAWS, MOST_CELLS = 1 << 16, 1 << 21
# A window has so many draws. It counts if its mean is this many standard errors above, or below, both its neighbours'.
WIDTHS, UNUSUAL, MOST_WINDOWS = (16, 32, 64, 128, 512, 2048, 8192, 16384), 4.5, 16


def windows(diagram: InfluenceDiagram, number: str, utilities: Sequence[str]) -> Floats:
    """Return the middle of each. The decisions are made at random, and only numbers that were measured count."""
    constants = {
        name: Gaussian(name, value, 0)._with(bins=diagram.node(name).bins, states=diagram.node(name).states)
        for name, value in diagram.measured.items()
    }
    network = PlainNetwork(diagram, (plain_nodes(diagram, {}) | constants).values())
    names = {name for own in utilities for name in ([own] if diagram.formula(own) else diagram.parents[own])}
    names = {name for name in names if diagram.node(name).kind != "utility" or diagram.formula(name)} | {number}
    targets = {name: network.model.numbers[name] for name in sorted(names)}
    settings, none = replace(diagram.settings, method="importance_sampling"), Findings.none(network.model.state_start)
    problem = lower(network.engine, "draws", sorted(targets.values()), none, settings)
    weighting = Weighting(problem, targets.values(), 0, "importance_sampling")
    count = min(N_DRAWS, int(min(MOST_CELLS, diagram.settings.memory / 32)) // len(weighting.needed))
    drawn = dict[int, Any]()
    try:
        alive = np.flatnonzero(weighting.draw(weighting.rng(0), count, drawn) > -np.inf)
    except ModelError:
        # A node need not be defined where the findings rule it out.
        return np.zeros(0)
    order = alive[np.argsort(drawn[targets[number]][alive])]
    xs, found = drawn[targets[number]][order], list[tuple[float, int]]()
    for name in sorted(names - {number}):
        node, values = network.model.nodes[targets[name]], drawn[targets[name]][order]
        values = node.bin_of(values) if isinstance(node, Numeric) and node.bins else values
        for column in [values == state for state in range(len(node.states))] or [values]:
            found += _unusual(np.nan_to_num(column.astype(float), neginf=-1e100))
    return np.asarray(xs[[at for _, at in sorted(found, reverse=True)[:MOST_WINDOWS]]])


def _unusual(values: Floats) -> Iterator[tuple[float, int]]:
    """Yield how unusual each window is, and its middle."""
    taken = np.zeros(len(values), bool)
    for width in (own for own in WIDTHS if 3 * own < len(values)):
        runs = np.lib.stride_tricks.sliding_window_view(values, width)[:: width // 4]
        means, variances = runs.mean(axis=1), runs.var(axis=1)
        trios = np.array([means[:-8], means[4:-4], means[8:]])
        variance = (variances[:-8] + variances[4:-4] + variances[8:]) / 3 + trios.var(axis=0)
        noise = np.sqrt(2 * variance / width) + 1e-9 * np.abs(trios[1]) + 1e-100
        left, right = trios[1] - trios[0], trios[1] - trios[2]
        scores = np.minimum(np.abs(left), np.abs(right)) * (left * right > 0) / noise
        for i in np.flatnonzero((scores > UNUSUAL) & (scores == ndimage.maximum_filter1d(scores, 9))).tolist():
            if not taken[max((at := (i + 6) * width // 4) - width, 0) : at + width].any():
                taken[at] = True
                yield float(scores[i]), at
