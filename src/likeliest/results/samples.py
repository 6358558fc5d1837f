"""Draws as a user gets them: synthetic cases, with weights where they are not exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import UnknownName
from likeliest.model.kinds.nodes import Node
from likeliest.results.provenance import Sampling, method_name
from likeliest.support import wording
from likeliest.support.arrays import Floats, frozen
from likeliest.support.columns import as_frame, categories, unused
from likeliest.support.printing import Printed
from likeliest.support.sections import Section, Table


@dataclass(frozen=True)
class Block:
    """Some draws: for each variable the positions of its states or its numbers, and the logs of the weights."""

    columns: Sequence[NDArray[Any]] | NDArray[Any]
    log_weights: Floats

    def take(self, draws: Any) -> "Block":
        columns = self.columns
        taken = columns[:, draws] if isinstance(columns, np.ndarray) else [column[draws] for column in columns]
        return Block(taken, self.log_weights[draws])


def weight_title(nodes: Sequence[Node]) -> str:
    return unused("_log_weight", [node.name for node in nodes])


def verdict_on_draws(nodes: Sequence[Node], count: int, exact: bool, sampling: Sampling) -> str:
    drawn = wording.counted(count, "draw")
    rate = f", {100 * sampling.acceptance_rate:.3g}% of those tried" if sampling.acceptance_rate < 1 else ""
    if exact:
        return f"Exact: {drawn}{rate}; seed {sampling.seed}."
    return (
        f"WEIGHTED by {method_name(sampling.method)}: {drawn}{rate}, worth {sampling.effective_samples:,.0f} "
        f"independent ones; seed {sampling.seed}. Weigh each row by exp({weight_title(nodes)})."
    )


class Samples(Printed):
    """Draws from P(variables | e). Indexing by a name gives an array of that variable's states or numbers.

    Attributes:
        exact: Whether they are independent draws from the posterior. If not, they need their `weights`.
        effective_samples: How many independent draws they are worth.
        acceptance_rate: The share of the tries that were kept.
        seed: As given, or as picked at random.
    """

    def __init__(self, nodes: Sequence[Node], block: Block, log_scale: float, exact: bool, sampling: Sampling) -> None:
        """The weights are divided by e^log_scale."""
        self._nodes, self._block, self._log_scale, self._sampling = nodes, block, log_scale, sampling
        self.exact, self.seed, self.acceptance_rate = exact, sampling.seed, sampling.acceptance_rate
        self.effective_samples = float(len(self)) if exact else sampling.effective_samples
        self._places = {node.name: i for i, node in enumerate(nodes)}

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._places)

    @property
    def verdict(self) -> str:
        """The sentence that says how the draws were made."""
        return verdict_on_draws(self._nodes, len(self), self.exact, self._sampling)

    @property
    def log_weights(self) -> Floats:
        """The largest is 0."""
        return frozen(np.zeros(len(self)) if self.exact else self._block.log_weights - self._log_scale)

    @property
    def weights(self) -> Floats:
        """They sum to 1."""
        with np.errstate(under="ignore"):
            weights: Floats = np.exp(self.log_weights)
            weights /= weights.sum()
        return frozen(weights)

    def __len__(self) -> int:
        return len(self._block.log_weights)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if not isinstance(name, str) or name not in self._places:
            remedy = wording.choices(name, self.variables, "variables")
            raise UnknownName(f"There is no variable {wording.quote(name)}. {remedy} For rows, use to_frame().")
        node, column = self._nodes[self._places[name]], self._block.columns[self._places[name]]
        return np.array(column) if node.continuous else np.array(node.states, object)[column]

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the columns of `to_frame`, as lists."""
        weights = {} if self.exact else {weight_title(self._nodes): self.log_weights.tolist()}
        return {name: self[name].tolist() for name in self.variables} | weights

    def to_frame(self, library: str = "pandas") -> Any:
        """Return a row for each draw, in pandas, polars or pyarrow. Draws that are not exact have a `_log_weight`.

        States are categories, which take a byte or so a cell.
        """
        columns = {
            node.name: np.array(column) if node.continuous else categories(column, node.states, library)
            for node, column in zip(self._nodes, self._block.columns, strict=True)
        }
        return as_frame(columns | ({} if self.exact else {weight_title(self._nodes): self.log_weights.copy()}), library)

    def _sections(self, most: int | None) -> list[Section]:
        shown = Samples(self._nodes, self._block.take(slice(most and 10)), self._log_scale, self.exact, self._sampling)
        columns = shown.to_dict()
        rows = zip(
            *([x if isinstance(x, str) else wording.number(x) for x in own] for own in columns.values()), strict=True
        )
        return [Table(list(columns), rows, len(self), most and 10), self.verdict]
