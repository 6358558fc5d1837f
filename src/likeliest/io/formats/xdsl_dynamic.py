"""GeNIe's temporal plate. A node's entry in <nodes> is for step 0, and its entry in <dynamic> for the later ones.

No manual shows how GeNIe stores the equation of the later steps. We write X[t-1] in it, and read only that.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy

import numpy as np

from likeliest.errors import ModelError
from likeliest.io.formats.drafts import Draft
from likeliest.io.formats.exports import Export
from likeliest.io.formats.xml import Element
from likeliest.model.dynamic import DynamicModel, like_first, previous, stand_in
from likeliest.model.graph import Graph
from likeliest.model.kinds.expressions import tokens_of
from likeliest.model.kinds.nodes import MOST_CELLS, Discrete, Node
from likeliest.support.wording import markup, quote


def read_dynamic(
    first: Draft, root: Element, elements: Sequence[Element], define: Callable[[Draft, Element, list[str]], None]
) -> Graph:
    source, nodes = first.source, {node.name: node for node in first.model().nodes}
    plate = dict.fromkeys(element.attributes["id"] for element in elements if "dynamic" in element.attributes)
    later, parts = Draft(source), root.all("dynamic")
    entries = [entry for part in parts for entry in part.children]
    changing = {entry.attributes.get("id", "") for entry in entries}
    for name, node in nodes.items():
        at = first.declared_at[name]
        if name not in changing:
            later.add(at, stand_in(name, node))
        elif not node.continuous:
            later.declare(at, name, node.states, first.details[name])
        if name in plate:
            later.add(at, stand_in(previous(name), node))
    # The equations come first, since a table may have their bins for its rows.
    entries.sort(key=lambda entry: entry.tag != "equation")
    for entry in entries:
        name, delayed = entry.attributes.get("id", ""), " ".join(entry.texts("parents")).split()
        if stray := [own for own in (name, *delayed) if own not in plate]:
            raise source.error(entry.at, f"{quote(stray[0])} is in <dynamic>, but is no node of the plate. Correct it.")
        if "order" not in entry.attributes:
            raise source.error(entry.at, f'The entry for {quote(name)} in <dynamic> has no order. Add order="1".')
        if entry.attributes["order"] != "1":
            raise first.refuse(entry.at, name, "a node with an arc that spans more than one step")
        if entry.tag not in (("equation",) if nodes[name].continuous else ("cpt", "deterministic", "noisymax")):
            raise first.refuse(entry.at, name, f"a temporal node of the kind {quote(entry.tag)}")
        if nodes[name].continuous:
            later.add(entry.at, _later_equation(later, entry, nodes[name], delayed))
        else:
            # Its table covers the parents in its own step first, though they are not listed again.
            define(later, entry, [name, *nodes[name].parents, *map(previous, delayed)])
    at, slices = (parts[0].at, parts[0].attributes.get("numslices", "10")) if parts else (root.at, "10")
    if not re.fullmatch("[1-9][0-9]{0,8}", slices):
        raise source.error(at, f"numslices must be a whole number from 1, not {quote(slices)}.")
    transition = [node for node in later.model().nodes if node.name in changing]
    try:
        static = [node for name, node in nodes.items() if name not in plate]
        return DynamicModel([nodes[name] for name in plate], transition, static, int(slices))
    except ModelError as error:
        raise source.error(first.declared_at.get(error.variable or "", at), str(error), error.variable) from None


def _later_equation(draft: Draft, entry: Element, first: Node, delayed: Sequence[str]) -> Node:
    from likeliest.model.kinds.equations import Equation

    name, definitions = first.name, entry.texts("definition")
    left, _, expression = definitions[0].partition("=") if len(definitions) == 1 else ("", "", "")
    if left.strip() != name or not set(map(previous, delayed)) <= set(tokens_of(expression)):
        message = (
            f"{quote(name)} is an equation with a temporal arc, in a spelling that likeliest cannot read. Give its "
            f"entry in <dynamic> one <definition>, which starts {name[:80]}= and has X[t-1] for each of its <parents>."
        )
        raise draft.source.error(entry.at, message, name)
    with draft.at(entry.at):
        node = Equation(name, expression.strip())
    return like_first(node, first)._with(bounds=first.bounds, _local_bounds=first._local_bounds, _from_file=True)


def on_shared_arcs(model: DynamicModel) -> Graph:
    """XDSL gives a node the same parents within every step, and a second table only if it has a delayed parent."""
    first, later = {node.name: node for node in model.nodes}, []
    by_name = first | {previous(name): first[name] for name in model.later}
    for name in model.changing:
        node = model.later[name]
        if {node.kind, first[name].kind} != {"chance"}:
            later.append(node)
            continue
        own = list(dict.fromkeys([*first[name].parents, *(parent for parent in node.parents if parent in first)]))
        delayed = [parent for parent in node.parents if parent not in first] or [previous(name)]
        later.append(_over(node, [*own, *delayed], by_name))
        first[name] = _over(first[name], own, by_name)
    nodes, count = list(first.values()), len(model.static)
    try:
        return DynamicModel(nodes[count:], later, nodes[:count], model.slices)
    except ModelError as error:
        raise ModelError(f"XDSL needs the arcs of both slices in each. {error} Or save unroll(n).") from None


def _over(node: Node, parents: Sequence[str], nodes: dict[str, Node]) -> Node:
    """Return a node with more parents, or the same in another order, which make no difference."""
    if tuple(parents) == node.parents:
        return node
    shape = [len(nodes[name].states) for name in (*parents, node.name)]
    if len(shape) > 32 or np.prod(shape, dtype=float) > MOST_CELLS:
        raise ModelError(f"In XDSL, {quote(node.name)} would need too large a table. Save unroll(n).", node.name)
    table = node.table.transpose(
        [*(node.parents.index(name) for name in parents if name in node.parents), len(node.parents)]
    )
    table = np.expand_dims(table, [axis for axis, name in enumerate(parents) if name not in node.parents])
    shown = {"title": node.title, "position": node.position, "bins": node.bins, "values": node.values}
    return Discrete(node.name, node.states, np.broadcast_to(table, shape), parents, **shown)  # type: ignore[arg-type]


def written_dynamic(export: Export, definition: Callable[[Export, Node], tuple[str, dict[str, str]]]) -> Iterator[str]:
    model = export.model
    assert isinstance(model, DynamicModel)
    names = {previous(name): export.names[name] for name in model.later}
    yield f'\t<dynamic numslices="{model.slices}">\n'
    for node in map(model.later.__getitem__, model.changing):
        if node.kind == "response":
            raise export.cannot_hold(node)
        tag, parts = _equation(export, model, node) if node.continuous else definition(export, node)
        parts = {"parents": " ".join(names[parent] for parent in node.parents if parent in names)} | parts
        yield f'\t\t<{tag} id="{export.names[node.name]}" order="1">\n'
        yield from (f"\t\t\t<{part}>{text}</{part}>\n" for part, text in parts.items())
        yield f"\t\t</{tag}>\n"
    yield "\t</dynamic>\n"


def _equation(export: Export, model: DynamicModel, node: Node) -> tuple[str, dict[str, str]]:
    from likeliest.io.formats.xdsl_equations import _expression

    if node.bounds != export.node(node.name).bounds:
        raise export.cannot_hold(node, "with other bounds after the first step")
    export.lose("GeNIe may not open the file, since only likeliest spells their later equations so", node.name)
    both = copy(export)
    both.model, both.nodes = Graph(model.both), model.both
    both.names = export.names | {previous(name): previous(own) for name, own in export.names.items()}
    both.states = export.states | {previous(name): own for name, own in export.states.items()}
    text = _expression(both, node)  # type: ignore[arg-type]
    delayed = (own for own in export.names.values() if previous(own) in tokens_of(text))
    return "equation", {"parents": " ".join(delayed), "definition": markup(f"{export.names[node.name]}={text}")}
