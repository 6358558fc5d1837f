"""A checked dynamic network: a first slice, and the slice that repeats after it."""

import numbers
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Any

from likeliest.errors import ModelError, QueryError, TooLarge
from likeliest.model.arcs import topological_order
from likeliest.model.bayesian import BayesianModel
from likeliest.model.graph import Graph
from likeliest.model.kinds.continuous import Gaussian
from likeliest.model.kinds.nodes import MOST_CELLS, Node, blank
from likeliest.model.kinds.noisy import NoisyMax
from likeliest.support.wording import choices, quote

MOST_UNROLLED = 2_000_000

# A node, and the numbers of its parents.
Family = tuple[Node, tuple[int, ...]]


def previous(name: str) -> str:
    """Return the name by which a node of the transition slice has a variable of the step before as a parent."""
    return f"{name}[t-1]"


def step_count(count: object, what: str) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or int(count) < 1:
        raise QueryError(f"Cannot {what} {quote(count)} steps. Give a whole number, 1 or more.")
    return int(count)


class DynamicModel(Graph):
    """As a graph it is its first slice, the static variables first. `later` has the others' nodes for t ≥ 1."""

    def __init__(self, first: Iterable[Node], transition: Iterable[Node], static: Iterable[Node], slices: int) -> None:
        first, transition, static = (_nodes(part) for part in (first, transition, static))
        self.first, self.slices = BayesianModel([*static, *first]), step_count(slices, "unroll")
        super().__init__(self.first.nodes)
        self.static = tuple(node.name for node in static)
        repeating = {node.name: node for node in self.nodes[len(static) :]}
        self._check(static, repeating, transition)
        roots = [stand_in(node.name, node) for node in static]
        roots += [stand_in(previous(name), own) for name, own in repeating.items()]
        own = {node.name: like_first(node, repeating[node.name]) for node in transition}
        later = BayesianModel([*(own.get(name, node) for name, node in repeating.items()), *roots])
        self.later = {node.name: node for node in later.nodes[: len(repeating)]}
        self.changing = tuple(own)
        # Whether answers are conditioned on ranges, which makes them depend on the number of steps.
        self.limited = any(part.bounded or part.local_limits for part in (self.first, later))

    def _check(self, static: Sequence[Node], repeating: dict[str, Node], transition: Sequence[Node]) -> None:
        if not repeating:
            raise ModelError("A dynamic network needs at least one variable in its first slice.")
        for node in static:
            if late := [parent for parent in node.parents if parent in repeating]:
                message = f"{quote(node.name)} is static, but its parent {quote(late[0])} has a value at each step."
                raise ModelError(f"{message} Remove the arc, or put both in the first slice.", node.name)
        seen = set()
        for node in transition:
            if node.name not in repeating or node.name in seen:
                remedy = "Keep one." if node.name in seen else choices(node.name, repeating, "variables of the first")
                raise ModelError(f"The transition slice has one {quote(node.name)} too many. {remedy}", node.name)
            if node.continuous != (first := repeating[node.name]).continuous:
                raise ModelError(f"{quote(node.name)} is continuous in only one slice. Make them agree.", node.name)
            if node.continuous and node.bins and (not first.bins or node.bins.edges != first.bins.edges):
                raise ModelError(f"The slices give {quote(node.name)} different bins. Keep the first's.", node.name)
            if node.states and node.states != first.states:
                raise ModelError(
                    f"The two slices give {quote(node.name)} different states. Make them agree.", node.name
                )
            seen.add(node.name)

    def __reduce__(self) -> tuple[object, ...]:
        count = len(self.static)
        return DynamicModel, (
            self.nodes[count:],
            [*map(self.later.get, self.changing)],
            self.nodes[:count],
            self.slices,
        )

    @cached_property
    def both(self) -> tuple[Node, ...]:
        """The n variables and then, from n on, the same at the step before."""
        return (*self.nodes, *(stand_in(previous(node.name), node) for node in self.nodes))

    @cached_property
    def families(self) -> tuple[dict[int, Family], dict[int, Family]]:
        """For the first step and for a later one, parents first. In a later one, a static number is its own copy."""
        numbers, n = {node.name: v for v, node in enumerate(self.both)}, len(self.nodes)
        later = {
            v: (Gaussian(name, 0, 0, weights={previous(name): 1})._bound([self.both[n + v]]), (n + v,))
            for v, name in enumerate(self.static)
            if self.nodes[v].continuous
        }
        families = {
            numbers[name]: (node, tuple(map(numbers.__getitem__, node.parents))) for name, node in self.later.items()
        }
        order = topological_order([families[v][1] if v in families else () for v in range(2 * n)])
        first = {v: (self.nodes[v], self.parents[v]) for v in self.topological}
        return first, later | {v: families[v] for v in order if v in families}

    @cached_property
    def interface(self) -> list[int]:
        """The static variables, and those that the next slice depends on."""
        parents, n = {u for _, own in self.families[1].values() for u in own}, len(self.nodes)
        return [v for v in range(n) if v < len(self.static) or n + v in parents]

    @cached_property
    def responding(self) -> set[int]:
        """The discrete variables that have no table, or a continuous parent, in either slice."""
        return {
            v
            for families in self.families
            for v, (node, parents) in families.items()
            if not node.continuous and (node.kind == "response" or any(self.both[u].continuous for u in parents))
        }

    def linking(self, variables: Iterable[int]) -> list[int]:
        """Return those of some variables that are continuous and in the interface."""
        return [v for v in variables if self.nodes[v].continuous and v in self.interface]

    def parents_in_time(self, v: int) -> set[int]:
        """Return the variables that one depends on, in either slice and at either step."""
        return {u % len(self.nodes) for families in self.families if v in families for u in families[v][1]}

    def unrolled(self, steps: int, pattern: str = "{}_{}", start: int = 0) -> BayesianModel:
        """`pattern` makes a name from a variable's and its step, counted from `start`."""
        every = range(len(self.nodes))
        return BayesianModel([*self.nodes[: len(self.static)], *self.repeated(steps, pattern, start, True, every)])

    def repeated(self, steps: int, pattern: str, start: int, from_first: bool, only: Container[int]) -> list[Node]:
        """Return the nodes of some variables that are not static, over some steps."""
        steps = step_count(steps, "unroll")
        cells = steps * sum(_cells(node) for node in self.later.values())
        if steps * len(self.later) > MOST_UNROLLED or cells > 4 * MOST_CELLS:
            raise TooLarge(
                f"{steps:,} steps would pass {MOST_UNROLLED:,} variables or {4 * MOST_CELLS:,} table entries. Unroll "
                "fewer, or use viterbi, forward and smooth, which need no unrolling."
            )
        nodes = []
        places = [node.position[0] for node in self.nodes[len(self.static) :] if node.position]
        shift = max(places, default=0) - min(places, default=0) + 160
        for t in range(steps):
            names = {name: pattern.format(name, start + t) for name in self.later}
            names |= {previous(name): pattern.format(name, start + t - 1) for name in self.later}
            for first in (self.nodes[v] for v in range(len(self.static), len(self.nodes)) if v in only):
                position = first.position and (first.position[0] + t * shift, first.position[1])
                shown = {"title": first.title and f"{first.title} {start + t}", "position": position}
                node = self.later[first.name] if t or not from_first else first
                nodes.append(_renamed(node, names, bins=first.bins, values=first.values, saved_finding=None, **shown))
        return nodes


def _nodes(part: object) -> list[Node]:
    nodes: list[Any] = list(part) if isinstance(part, Iterable) and not isinstance(part, str) else [part]
    for node in nodes:
        if not isinstance(node, Node):
            raise ModelError(f"A slice is a list of nodes, and {quote(node)} is none.")
        if node.kind not in ("chance", "continuous", "response"):
            message = f"{quote(node.name)} is a {node.kind} node, which is not supported in a dynamic network."
            raise ModelError(f"{message} Build the stages in a Network.", node.name)
    return nodes


def like_first(node: Node, first: Node) -> Node:
    """A continuous variable keeps the bins of the first slice."""
    return node._with(bins=first.bins, states=first.states, indices=first.indices) if node.continuous else node


def stand_in(name: str, like: Node) -> Node:
    """Return a root in place of a variable whose distribution is elsewhere."""
    return like_first(Gaussian(name, 0, 1)._bound([]), like) if like.continuous else blank(name, like)


def _cells(node: Node) -> int:
    if isinstance(node, NoisyMax):
        return sum(effect.size * len(node.states) for effect in node.effects)
    if linear := vars(node).get("linear") or vars(node).get("_linear"):
        return int(linear.weights.size + 2 * linear.intercept.size)
    return node.table.size if node.kind == "chance" else 1


def _renamed(node: Node, names: dict[str, str], **fields: Any) -> Node:
    if "weights" in vars(node):
        fields["weights"] = {names.get(parent, parent): weight for parent, weight in vars(node)["weights"].items()}
    if "expression" in vars(node):
        from likeliest.model.kinds.expressions import renamed

        fields["expression"] = renamed(vars(node)["expression"], names)
    if isinstance(node, NoisyMax):
        fields["causes"] = {names.get(parent, parent): effect for parent, effect in node.causes.items()}
    return Node._with(node, name=names[node.name], parents=tuple(names.get(p, p) for p in node.parents), **fields)
