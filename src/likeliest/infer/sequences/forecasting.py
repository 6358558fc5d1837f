"""The means and stds to come in a switching linear model.

With no findings, the moments of a linear function depend only on those of its arguments. So a normal with the right
moments for each discrete state of the interface, as in the interacting multiple model filter, gives them exactly.
"""

from collections.abc import Collection

import numpy as np

from likeliest.errors import QueryError
from likeliest.infer.sequences.folding import MOST_CELLS
from likeliest.infer.sequences.gaussian_chains import GaussianChain
from likeliest.infer.sequences.interface_algorithm import Scope, SliceLayout
from likeliest.infer.sequences.kalman import triangle
from likeliest.infer.sequences.recursions import check_room
from likeliest.infer.sequences.stretches import Stretch
from likeliest.infer.settings import Settings
from likeliest.kernel.compiled import Task
from likeliest.results.timelines import mixed_moments
from likeliest.support.arrays import Floats, places_by_label


@np.errstate(all="ignore")
def moments_ahead(
    stretch: Stretch, count: int, needed: Collection[int], settings: Settings
) -> dict[int, Floats] | None:
    """`stretch` is two steps with no findings, and the second repeats. Return None unless all is linear."""
    own, model = stretch.interface, stretch.model
    members = [v for v in needed if model.nodes[v].continuous]
    chain = GaussianChain(stretch, members, model.linking(members))
    scope = tuple(sorted({*chain.scope, *own.future}))
    if model.limited or model.responding.intersection(needed) or not chain.is_linear() or own.cells(scope) > MOST_CELLS:
        return None
    n, d, cells = len(members), len(chain.carried), own.cells(scope)
    check_room(settings, count, 2 * n, 40.0 * own.size * cells * n * (n + d))
    systems = [chain.system(own.states_in(scope, cell), settings) for cell in range(cells)]
    maps, offsets = np.array([s.maps[s.kinds] for s in systems]), np.array([s.offsets for s in systems])
    carried, following = systems[0].carried, own.cells_in(own.future, scope)
    later = np.array([_chances(stretch, scope, np.log(row), settings) for row in np.eye(own.size)])
    starts = [chain.start(own.states_in(own.future, cell)) for cell in range(own.size)]
    means, roots = np.array([start.mean for start in starts]), np.array([start.root for start in starts])
    weights = np.exp(stretch.before.message) if stretch.before else None
    moments = np.empty((count, n, 2))
    for t in range(count):
        # A part for each state before the step and each cell of the step.
        joint = _chances(stretch, scope, None, settings)[None] if weights is None else weights[:, None] * later
        (past, cell), kind = np.nonzero(joint), min(t, 1)
        p, state = joint[past, cell] / joint.sum(), maps[cell, kind, :, :d]
        centres = offsets[cell, kind] + (state @ means[past, :, None])[..., 0]
        loadings = np.concatenate([state @ roots[past], maps[cell, kind, :, d:]], axis=2)
        moments[t] = mixed_moments(np.tile(p, (n, 1)), centres.T, np.hypot.reduce(loadings, axis=2, initial=0.0).T)
        weights = np.asarray(np.bincount(following[cell], p, own.size), float)
        for parts in places_by_label(following[cell]) if d else ():
            j = following[cell[parts[0]]]
            means[j], roots[j] = _merged(p[parts] / weights[j], centres[parts][:, carried], loadings[parts][:, carried])
        if settings.progress:
            settings.progress(t / count)
    if not np.isfinite(moments).all():
        raise QueryError(f"The forecast overflows within {count:,} steps. Take fewer.")
    return {v: moments[:, i] for i, v in enumerate(members)}


def _chances(stretch: Stretch, scope: Scope, message: Floats | None, settings: Settings) -> Floats:
    """Return the probability of each cell in the step after a message, or in the first."""
    own, layout = stretch.interface, SliceLayout(Task.MARGINALS, (), (scope,) * bool(scope))
    rows = own.sweep(layout, stretch.steps.part(0, 1), message, False, settings).rows
    return own.marginals(layout, rows, scope).ravel()


def _merged(shares: Floats, means: Floats, loadings: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the root of a mixture."""
    mean = means[0] + shares @ (means - means[0])
    spread = np.concatenate([loadings, (means - mean)[..., None]], axis=2) * np.sqrt(shares)[:, None, None]
    return mean, triangle(np.hstack(list(spread)))
