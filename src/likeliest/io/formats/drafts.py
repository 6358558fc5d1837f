"""A model as a reader gathers it, with the line of every part."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from likeliest.errors import ModelError
from likeliest.io.formats.source import Source
from likeliest.io.formats.tables import TableBuilder, numbers_of
from likeliest.model.bayesian import BayesianModel
from likeliest.model.graph import Graph
from likeliest.model.kinds.nodes import MOST_CELLS, Details, Node, check_table_parents
from likeliest.model.variables import names_in
from likeliest.support.wording import choices, counted, quote

_NUMBER = r"\s*+([-+]?[\d.]++(?:[eE][-+]?\d++)?)\s*+"
_PROPERTY = re.compile(
    rf"(?s)position\s*+=\s*+\({_NUMBER},{_NUMBER}\)|label\s*+=\s*+(?P<title>.+)|observed\s++(?:=\s*+)?(?P<finding>.+)"
)


class Draft:
    """Variables are declared first, and then defined."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.variables: dict[str, Node] = {}
        self.details: dict[str, Any] = {}
        self.declared_at: dict[str, int] = {}
        self.defined_at: dict[str, int] = {}
        self.definitions: dict[str, TableBuilder | Node] = {}
        self.cells = 0

    @contextmanager
    def at(self, at: int) -> Iterator[None]:
        """Add a place to the complaints of code that knows nothing of files."""
        try:
            yield
        except ModelError as error:
            raise self.source.error(at, str(error), error.variable, error.row) from None

    def refuse(self, at: int, name: str, kind: str) -> ModelError:
        message = (
            f"{quote(name)} is {kind}, which likeliest cannot read. Change or remove it in the program that saved it."
        )
        return self.source.error(at, message, name)

    def declare(
        self, at: int, name: str, states: Sequence[str], details: Details, kind: Callable[..., Node] = Node
    ) -> None:
        if name in self.variables:
            first = self.source.line(self.declared_at[name])
            raise self.source.error(at, f"{quote(name)} is already declared on line {first}. Keep one.", name)
        with self.at(at):
            self.variables[name] = kind(name, states, **details)
        self.details[name], self.declared_at[name] = details, at

    def add(self, at: int, node: Node) -> None:
        """Declare and define a node that is already whole."""
        self.declare(at, node.name, (), Details(), lambda *_: node)
        self.definitions[node.name], self.defined_at[node.name] = node, at

    def declare_decision(self, at: int, name: str, options: Sequence[str], details: Details) -> None:
        from likeliest.model.kinds.decisions import Decision

        self.declare(at, name, options, details, Decision)
        # A decision that observes nothing needs no definition.
        self.definitions[name] = self.variables[name]

    def declare_utility(self, at: int, name: str, details: Details) -> None:
        from likeliest.model.kinds.decisions import Utility

        self.declare(at, name, (), details, lambda name, _, **details: Utility(name, 0, **details))

    def kind(self, name: str) -> str:
        return self.variables[name].kind if name in self.variables else "chance"

    def decision(self, at: int, names: Sequence[str]) -> None:
        self.node(at, names, type(self.scope(at, names)[0]), names[1:])

    def utility(self, at: int, names: Sequence[str], numbers: Sequence[float]) -> None:
        from likeliest.model.kinds.decisions import Utility

        name, parents = names[0], self.scope(at, names)[1:]
        if number := next((parent.name for parent in parents if parent.continuous and not parent.states), None):
            raise self.refuse(at, name, f"a utility of the continuous node {quote(number)} with no intervals")
        with self.at(at):
            check_table_parents(name, parents)
            if len(numbers) != (needed := self.rows(parents)):
                raise ModelError(
                    f"Found {counted(len(numbers), 'number')} for {quote(name)}, which needs {needed:,}.", name
                )
            self.definitions[name] = Utility(name, numbers, names[1:], **self.details[name])

    def rows(self, parents: Sequence[Node]) -> int:
        """Count the combinations of some parents' states, up to just past the limit."""
        count = 1
        for parent in parents:
            count = min(count * len(parent.states), MOST_CELLS + 1)
        return count

    def scope(self, at: int, names: Sequence[str]) -> list[Node]:
        """Begin the definition of the first of `names`, whose parents are the others."""
        for name in names:
            if name not in self.variables:
                remedy = choices(name, self.variables, "variables")
                raise self.source.error(at, f"{quote(name)} is not declared as a variable. {remedy}")
        if not names:
            raise self.source.error(at, "This table names no variable. Say whose it is.")
        if names[0] in self.defined_at:
            first = self.source.line(self.defined_at[names[0]])
            raise self.source.error(at, f"{quote(names[0])} already has a table on line {first}. Keep one.", names[0])
        with self.at(at):
            names_in(names[1:], "parents", names[0])
        self.defined_at[names[0]] = at
        return [self.variables[name] for name in names]

    def table(self, at: int, names: Sequence[str]) -> TableBuilder:
        child, *parents = self.scope(at, names)
        with self.at(at):
            check_table_parents(child.name, parents)
        table = self.definitions[child.name] = TableBuilder(self.source, at, child, parents)
        self.count(at, child.name, table.n_rows * table.length)
        return table

    def node(self, at: int, names: Sequence[str], build: Callable[..., Node], *arguments: Any) -> None:
        """Define a variable as a kind of node that is not given by its table. `scope` has been called."""
        child = self.variables[names[0]]
        with self.at(at):
            self.definitions[child.name] = build(child.name, child.states, *arguments, **self.details[child.name])

    def count(self, at: int, name: str, cells: int) -> None:
        self.cells += cells
        if self.cells > MOST_CELLS:
            message = f"With {quote(name)} the tables pass {MOST_CELLS:,} entries, the limit for a file."
            raise self.source.error(at, f"{message} Give it fewer parents.", name)

    def numbers(self, at: int, text: str, owner: str) -> list[float]:
        numbers: list[float] = np.frombuffer(numbers_of(self.source, at, text, owner)).tolist()
        return numbers

    def model(self) -> Graph:
        if not self.variables:
            raise self.source.error(len(self.source.text.rstrip()), "The file declares no variable. Is it cut off?")
        nodes = []
        for name, at in self.declared_at.items():
            if name not in self.definitions:
                raise self.source.error(
                    at, f"{quote(name)} has no table. Add one, or check that the file is whole.", name
                )
            definition = self.definitions[name]
            nodes.append(definition.node() if isinstance(definition, TableBuilder) else definition)
        try:
            return BayesianModel(nodes)
        except ModelError as error:
            table = self.definitions.get(error.variable or "")
            at = (
                table.place(error.row)
                if isinstance(table, TableBuilder)
                else (self.declared_at | self.defined_at).get(error.variable or "", 0)
            )
            raise self.source.error(at, str(error), error.variable, error.row) from None


def position_in(words: Sequence[str]) -> tuple[float, ...] | None:
    """A position is only for display, so one that cannot be read is left out."""
    try:
        return tuple(map(float, words)) if len(words) == 2 and "nan" not in "".join(words).lower() else None
    except ValueError:
        return None


def details_in(properties: Sequence[str]) -> Details:
    """Read what JavaBayes and its heirs keep in the free text of BIF and XMLBIF properties."""
    details = Details()
    for text in properties:
        if not (match := _PROPERTY.fullmatch(_bare(text))):
            continue
        if match["title"]:
            details["title"] = _bare(match["title"])
        elif match["finding"]:
            details["saved_finding"] = _bare(match["finding"])
        else:
            details["position"] = position_in([match[1], match[2]])
    return details


def _bare(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def state_names(count: int, *candidates: Sequence[str] | None) -> list[str]:
    """Return the first list that can name the states, and else numbered names."""
    usable = (names for names in candidates if names and all(names) and len(set(names)) == len(names) == count)
    return list(next(usable, None) or (f"state{i}" for i in range(count)))
