"""Symbol JSON: every layout that MXNet has written is read, and that of 1.9.1 is written.

`parse` applies the upgrades that need no knowledge of operators. The others are the caller's,
by `GraphRecord.version`: moving `weight_lr_mult` and the like to an input, adding the auxiliary
states that old files leave out, and giving variables their default `__init__`.
"""

import json
import reprlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeVar

from remx.errors import MXNetError

T = TypeVar("T")

Entry = tuple[int, int, int]
"""A node's position, one of its outputs, and a version that is 1 on a state being updated."""

CURRENT_VERSION = 10901
UNSTAMPED_VERSION = 800
HIDDEN_ATTRS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")
"""Attributes that older versions spell without the surrounding double underscores."""

_NEWEST_KNOWN_VERSION = 20000
_ARGMAX_AXIS_VERSION = 905
_MAX_NESTING = 64
_LONGEST_INLINE_LIST = 10
_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "an integer"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


@dataclass(slots=True)
class NodeRecord:
    """An operator applied to earlier nodes, or a variable if `op` is None."""

    op: str | None
    name: str
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: list[Entry] = field(default_factory=list)
    subgraphs: list[GraphRecord] = field(default_factory=list)


@dataclass(slots=True)
class GraphRecord:
    """Nodes, each after its inputs, and the outputs among them.

    `attrs` holds the graph's attributes other than the version, each as `[type, value]`:
    `{"is_np_shape": ["int", 1]}`. A subgraph has the version of the graph around it.
    """

    nodes: list[NodeRecord]
    heads: list[Entry]
    version: int = CURRENT_VERSION
    attrs: dict[str, Any] = field(default_factory=dict)


def parse(text: str | bytes, source: str = "the JSON text") -> GraphRecord:
    """Read a graph. Errors name `source`. Whether an operator has an output is not checked."""
    try:
        graph = _parse_graph(_decode(text), UNSTAMPED_VERSION, depth=0)
    except MXNetError as error:
        raise MXNetError(f"Cannot load a symbol from {source}: {error}") from None
    if graph.version > _NEWEST_KNOWN_VERSION:
        warnings.warn(f"{source} is from a newer MXNet (version {graph.version})", stacklevel=2)
    return graph


def render(graph: GraphRecord, output_count: Callable[[NodeRecord], int]) -> str:
    """The text that MXNet 1.9.1 writes, stamped with that version.

    `output_count` is asked about each operator, in subgraphs too, and includes hidden outputs.
    """
    attrs = graph.attrs | {"mxnet_version": ["int", CURRENT_VERSION]}
    return _render_graph(graph, attrs, output_count, "")


def _decode(text: str | bytes) -> object:
    try:
        # MXNet leaves most control characters unescaped, which strict JSON forbids.
        return json.loads(
            text.removeprefix("\ufeff") if isinstance(text, str) else text, strict=False
        )
    except ValueError as error:
        raise MXNetError(f"it is cut short or is not JSON: {error}") from None
    except RecursionError:
        raise MXNetError("it is nested too deeply") from None


def _typed[T](value: Any, kind: type[T], meaning: str) -> T:
    if type(value) is not kind:
        found = "missing" if value is None else reprlib.repr(value)
        raise MXNetError(f"{meaning} must be {_JSON_NAMES[kind]}, but is {found}")
    return value


def _parse_graph(content: object, version: int, depth: int) -> GraphRecord:
    if depth > _MAX_NESTING:
        raise MXNetError(f"subgraphs are nested more than {_MAX_NESTING} deep")
    fields = _typed(content, dict, "a graph")
    attrs = _typed(fields.get("attrs", {}), dict, "the graph's 'attrs'")
    match attrs.pop("mxnet_version", ["int", version]):
        case ["int", int(stamp)]:
            version = stamp
        case stamp:
            raise MXNetError(f"'mxnet_version' is {reprlib.repr(stamp)}, not ['int', number]")
    nodes: list[NodeRecord] = []
    for node in _typed(fields.get("nodes"), list, "'nodes'"):
        try:
            nodes.append(_parse_node(node, nodes, version, depth))
        except MXNetError as error:
            name = f" ({node['name']!r})" if isinstance(node, dict) and "name" in node else ""
            raise MXNetError(f"node {len(nodes)}{name}: {error}") from None
    heads = _typed(fields.get("heads"), list, "'heads'")
    if not heads:
        raise MXNetError("'heads' is empty, so the graph has no output")
    return GraphRecord(nodes, [_parse_entry(head, nodes, "head") for head in heads], version, attrs)


def _parse_node(content: object, earlier: list[NodeRecord], version: int, depth: int) -> NodeRecord:
    fields = _typed(content, dict, "a node")
    op = _typed(fields.get("op"), str, "'op'")
    node = NodeRecord(None if op == "null" else op, _typed(fields.get("name"), str, "'name'"))
    for section in ("param", "attr", "attrs"):
        for key, value in _typed(fields.get(section, {}), dict, repr(section)).items():
            node.attrs[key] = _typed(value, str, f"attribute {key!r}")
    for entry in _typed(fields.get("inputs"), list, "'inputs'"):
        node.inputs.append(_parse_entry(entry, earlier, "input"))
    for subgraph in _typed(fields.get("subgraphs", []), list, "'subgraphs'"):
        node.subgraphs.append(_parse_graph(subgraph, version, depth + 1))
    if node.op is None and (node.inputs or node.subgraphs):
        raise MXNetError("a variable cannot have inputs or subgraphs")
    if fields.get("control_deps") or fields.get("backward_source_id", -1) != -1:
        raise MXNetError("it belongs to a backward graph, and only forward graphs can be loaded")
    _upgrade(node, version)
    return node


def _parse_entry(entry: object, earlier: list[NodeRecord], role: str) -> Entry:
    if not (
        isinstance(entry, list)
        and len(entry) in (2, 3)
        and all(type(number) is int and number >= 0 for number in entry)
    ):
        raise MXNetError(f"{role} {reprlib.repr(entry)} is not [node, output, version]")
    node, output, version = (*entry, 0)[:3]
    if node >= len(earlier):
        raise MXNetError(
            f"{role} {entry} is a broken link or a cycle: "
            f"node {node} is not among the {len(earlier)} listed before it"
        )
    if output and earlier[node].op is None:
        raise MXNetError(f"{role} {entry} asks for output {output} of a variable")
    return node, output, version


def _upgrade(node: NodeRecord, version: int) -> None:
    if version < CURRENT_VERSION:
        for key in HIDDEN_ATTRS:
            if key in node.attrs:
                node.attrs[f"__{key}__"] = node.attrs.pop(key)
    over_everything = version < _ARGMAX_AXIS_VERSION and node.attrs.get("axis") == "-1"
    if over_everything and node.op in ("argmax", "argmin"):
        del node.attrs["axis"]


def _render_graph(
    graph: GraphRecord,
    attrs: dict[str, Any],
    output_count: Callable[[NodeRecord], int],
    indent: str,
) -> str:
    inner = indent + "  "
    nodes = [_render_node(node, output_count, inner + "  ") for node in graph.nodes]
    variables = [position for position, node in enumerate(graph.nodes) if node.op is None]
    counts = (1 if node.op is None else output_count(node) for node in graph.nodes)
    fields = {
        "nodes": _enclose("[]", nodes, inner, inline=not nodes),
        "arg_nodes": _render_list(variables, inner),
        "node_row_ptr": _render_list(list(accumulate(counts, initial=0)), inner),
        "heads": _render_list([list(head) for head in graph.heads], inner),
    }
    if attrs:
        fields["attrs"] = _render_object({k: json.dumps(attrs[k]) for k in sorted(attrs)}, inner)
    return _render_object(fields, indent)


def _render_node(node: NodeRecord, output_count: Callable[[NodeRecord], int], indent: str) -> str:
    inner = indent + "  "
    fields = {"op": _quoted(node.op or "null"), "name": _quoted(node.name)}
    if node.attrs:
        attrs = {key: _quoted(node.attrs[key]) for key in sorted(node.attrs)}
        fields["attrs"] = _render_object(attrs, inner)
    fields["inputs"] = _render_list([list(entry) for entry in node.inputs], inner)
    if node.subgraphs:
        graphs = [_render_graph(g, g.attrs, output_count, inner + "  ") for g in node.subgraphs]
        fields["subgraphs"] = _enclose("[]", graphs, inner, inline=False)
    return _render_object(fields, indent)


def _render_object(fields: dict[str, str], indent: str) -> str:
    items = [f"{_quoted(key)}: {text}" for key, text in fields.items()]
    return _enclose("{}", items, indent, inline=len(items) <= 1)


def _render_list(items: Sequence[object], indent: str) -> str:
    return _enclose("[]", list(map(str, items)), indent, inline=len(items) <= _LONGEST_INLINE_LIST)


def _enclose(brackets: str, items: list[str], indent: str, *, inline: bool) -> str:
    if inline:
        return brackets[0] + ", ".join(items) + brackets[1]
    lines = f", \n{indent}  ".join(items)
    return f"{brackets[0]}\n{indent}  {lines}\n{indent}{brackets[1]}"


def _quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
