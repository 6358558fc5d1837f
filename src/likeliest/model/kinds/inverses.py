"""Solves an equation with no noise for one of its parents."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from likeliest.model.kinds.equations import _Scene
from likeliest.model.kinds.expressions import Call, Name, Tree, walk
from likeliest.model.kinds.laws import never_zero
from likeliest.model.kinds.nodes import Node


def _has(tree: Tree, name: str) -> bool:
    return Name(name) in walk(tree)


def solvable(tree: Tree, parents: Mapping[str, Node]) -> Iterator[str]:
    """Yield the parents that come once, and that the equation only shifts, scales, or takes the exp or the log of."""
    names = [part.text for part in walk(tree) if isinstance(part, Name)]

    def within(part: Tree) -> Iterator[str]:
        if isinstance(part, Name) and names.count(part.text) == 1:
            yield part.text
        elif isinstance(part, Call) and part.function in ("+", "sum", "-", "*", "exp", "ln"):
            vanishing = [x for x in part.arguments if part.function == "*" and not never_zero(x, parents)]
            for argument in part.arguments:
                yield from within(argument) if vanishing in ([], [argument]) else ()

    return within(tree)


def solved(tree: Tree, name: str, scene: _Scene, value: Any) -> tuple[Any, Any]:
    """Return the number that the parent must be for the equation to give `value`, and ln |d parent / d value|."""
    log_slope: Any = 0.0
    while isinstance(tree, Call):
        function, others = tree.function, [x for x in tree.arguments if not _has(x, name)]
        tree = next(x for x in tree.arguments if _has(x, name))
        if function == "-":
            value = -value
        elif function == "exp":
            value = np.log(np.maximum(value, 0.0))
            log_slope = log_slope - np.where(np.isfinite(value), value, 0.0)
        elif function == "ln":
            value, log_slope = np.exp(value), log_slope + value
        elif function == "*":
            factor = scene.value(Call("*", (1.0, *others)))
            value, log_slope = value / factor, log_slope - np.log(np.abs(factor))
        else:
            value = value - scene.value(Call("+", (0.0, *others)))
    return value, log_slope
