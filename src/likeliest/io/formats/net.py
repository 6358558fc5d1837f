"""Hugin's NET language, as Hugin, SamIam, bnlearn and UnBBayes write it."""

import re
from collections.abc import Iterator

from likeliest.errors import ModelError
from likeliest.io.formats.drafts import Draft, position_in, state_names
from likeliest.io.formats.exports import Export, Spelling, identifier, one_line
from likeliest.io.formats.registry import Format
from likeliest.io.formats.scanner import STRING, BracedBlock, Entry, quoted, scan, unquoted
from likeliest.io.formats.source import Likeness, Source
from likeliest.model.bins import Bins, short
from likeliest.model.graph import Graph
from likeliest.model.kinds.nodes import Details, Node
from likeliest.support.wording import quote

_OPENING = re.compile(r"(?:net|class\s++\w++|(?:discrete\s++|continuous\s++)?node\s++\w++)\s*+\{")
_OTHER_KINDS = {
    "function": "a function node",
    "instance": "an instance of a class",
    "temporal": "a temporal clone",
}
_WRITTEN_KINDS = {"chance": "node", "continuous": "continuous node"}
_KEYWORDS = {
    *_OTHER_KINDS,
    "class",
    "continuous",
    "data",
    "decision",
    "discrete",
    "utility",
    "net",
    "node",
    "normal",
    "potential",
}


def sniff(source: Source) -> Likeness:
    return Likeness.CERTAIN if source.opens_with(_OPENING) else Likeness.NONE


def read(source: Source) -> Graph:
    source.drop_comments(STRING, "%")
    blocks, draft = scan(source).blocks, Draft(source)
    if len(blocks) == 1 and blocks[0].words[0] == "class":
        blocks = blocks[0].blocks
    for block in blocks:
        *kind, name = block.words[:2] if block.words[0] in ("instance", "temporal") else block.words
        if other := next((word for word in kind if word in _OTHER_KINDS and kind[0] != "potential"), None):
            raise draft.refuse(block.head.at, name.rstrip(":"), _OTHER_KINDS[other])
        if kind in (["node"], ["discrete", "node"], ["decision"]):
            _read_node(draft, block, name)
        elif kind == ["utility"] and not block.blocks:
            draft.declare_utility(block.head.at, name, _display(block.fields(("label", "position"))))
        elif kind == ["continuous", "node"] and not block.blocks:
            from likeliest.model.kinds.continuous import Numeric

            draft.declare(block.head.at, name, (), _display(block.fields(("label", "position"))), Numeric)
        elif kind == ["class"]:
            raise draft.refuse(block.head.at, name, "one of several classes")
        elif block.words[0] not in ("net", "potential") or block.blocks:
            raise source.error(
                block.head.at, f"Cannot read the block {quote(block.head.text)}. Check its keyword and braces."
            )
    for block in blocks:
        if block.words[0] == "potential":
            _read_potential(draft, block)
    model = draft.model()
    model.y_upwards = True
    return model


def _display(fields: dict[str, Entry]) -> Details:
    return Details(
        title=" ".join(map(unquoted, fields["label"].items())) if "label" in fields else None,
        position=position_in(fields["position"].items()) if "position" in fields else None,
    )


def _read_node(draft: Draft, block: BracedBlock, name: str) -> None:
    fields = block.fields(("states", "label", "position", "subtype", "state_values"))
    if "states" not in fields or block.blocks:
        raise draft.source.error(
            block.head.at, f'{quote(name)} needs one \'states = ("yes" "no");\' and a closing brace.', name
        )
    states = [unquoted(item) for item in fields["states"].items()]
    details = _display(fields)
    subtype = fields["subtype"].text if "subtype" in fields else "label"
    if subtype in ("number", "interval") and "state_values" in fields:
        numbers = draft.numbers(fields["state_values"].at, fields["state_values"].flat(), name)
        if subtype == "interval":
            details["bins"], states = numbers, state_names(len(states), states, Bins(tuple(numbers)).labels())
        else:
            details["values"], states = numbers, state_names(len(states), states, [*map(short, numbers)])
    elif not any(states):
        states = state_names(len(states), ["false", "true"] if subtype == "boolean" else None)
    (draft.declare_decision if block.words[0] == "decision" else draft.declare)(block.head.at, name, states, details)


def _read_potential(draft: Draft, block: BracedBlock) -> None:
    names = block.words[1:]
    if len(re.findall(r"[^\s(),]+", block.head.text.partition("|")[0])) != 2:
        raise draft.source.error(block.head.at, "A potential is for one variable: 'potential (child | parents)'.")
    at, fields = block.head.at, block.fields(("data", "model_data"))
    if draft.kind(names[0]) == "decision":
        # Any data is a policy that was stored, and no constraint.
        draft.decision(at, names)
        return
    if "model_data" in fields and fields["model_data"].items():
        message = (
            f"The table of {quote(names[0])} comes from an expression. Have Hugin generate it, and delete model_data."
        )
        raise draft.source.error(fields["model_data"].at, message, names[0])
    if "data" not in fields:
        raise draft.source.error(at, f"The potential of {quote(names[0])} has no data. Add its table.", names[0])
    if draft.kind(names[0]) == "utility":
        draft.utility(at, names, draft.numbers(fields["data"].at, fields["data"].flat(), names[0]))
    elif draft.kind(names[0]) == "continuous":
        from likeliest.io.formats.net_continuous import read_normals

        read_normals(draft, at, names, fields["data"])
    else:
        draft.table(at, names).add_whole(fields["data"].at, fields["data"].flat())


def _variable_name(name: str) -> str:
    name = name if re.fullmatch(r"_\w*", name, re.ASCII) else identifier(name)
    return f"{name}_" if name in _KEYWORDS else name


def prepare(model: Graph, form: Format) -> Export:
    keeps = ("title", "position", "bins", "values")
    return Export(model, form.name, Spelling(_variable_name), Spelling(one_line), keeps, form.holds)


def write(export: Export) -> Iterator[str]:
    yield "net\n{\n}\n"
    for node in export.nodes:
        yield f"\n{_WRITTEN_KINDS.get(node.kind, node.kind)} {export.names[node.name]}\n{{\n"
        if title := export.title(node):
            yield f"    label = {quoted(title)};\n"
        if pixels := export.pixels(node):
            yield f"    position = ({pixels[0]} {pixels[1]});\n"
        if node.numeric:
            yield "}\n"
            continue
        yield f"    states = ({' '.join(map(quoted, export.states[node.name]))});\n"
        numbers = node.bins.edges if node.bins else node.values
        if numbers and list(numbers) == sorted(numbers if node.bins else set(numbers)):
            listed = " ".join(short(number).replace("inf", "infinity") for number in numbers)
            yield f"    subtype = {'interval' if node.bins else 'number'};\n    state_values = ({listed});\n"
        elif numbers:
            export.lose("The bin edges or state values of these variables do not rise, and are left out", node.name)
        yield "}\n"
    for node in export.nodes:
        if node.kind in ("decision", "utility"):
            _check_no_bins(export, node)
        given = f" | {' '.join(export.parents(node))}" if node.parents else ""
        yield f"\npotential ({export.names[node.name]}{given})\n"
        yield "{\n}\n" if node.kind == "decision" else f"{{\n    data = {_data(export, node)};\n}}\n"


def _check_no_bins(export: Export, node: Node) -> None:
    for parent in map(export.node, node.parents):
        if parent.continuous and parent.bins:
            message = f"NET cannot hold the bins of {quote(parent.name)}, by which the {node.kind} {quote(node.name)}"
            raise ModelError(f"{message} goes. Save as XDSL.", node.name)


def _data(export: Export, node: Node) -> str:
    if node.kind == "utility":
        return export.bracketed(export.utilities(node), node.parents, "", " " * 11)
    if node.continuous:
        from likeliest.io.formats.net_continuous import written_normals

        return written_normals(export, node)
    if any(export.node(parent).continuous for parent in node.parents):
        raise ModelError(
            f"NET allows the discrete node {quote(node.name)} no continuous parent. Save as XDSL.", node.name
        )
    return export.nested(node, " ", " " * 11)
