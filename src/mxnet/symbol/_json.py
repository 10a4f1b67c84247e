"""From graphs of operators to symbol JSON and back."""

from collections.abc import Sequence

from mxnet.symbol._compose import compose, new_input, set_default_initializers
from remx.errors import MXNetError
from remx.formats import symbol_json
from remx.formats.symbol_json import CURRENT_VERSION, HIDDEN_ATTRS, GraphRecord, NodeRecord
from remx.operators import find
from remx.operators.attributes import to_text
from remx.operators.graph import Entry, OperatorNode, topological_order
from remx.operators.graph.inference import from_mxnet, to_mxnet
from remx.operators.graph.node import rebuild
from remx.runtime import MODE

_STATES_SAVED_SINCE = 900
_INITIALIZERS_SAVED_SINCE = 904


def to_json(entries: Sequence[Entry], remove_amp_cast: bool) -> str:
    if remove_amp_cast and any(map(_cast_inputs, topological_order(entries))):
        entries = rebuild(entries, _cast_inputs)
    counts: dict[int, int] = {}
    graph = _to_record(entries, counts)
    if MODE.numpy_shape:
        graph.attrs["is_np_shape"] = ["int", 1]
    return symbol_json.render(graph, lambda record: counts[id(record)])


def from_json(text: str | bytes, source: str = "the JSON text") -> list[Entry]:
    graph = symbol_json.parse(text, source)
    zero_is_unknown = graph.attrs.get("is_np_shape") != ["int", 1]
    try:
        return _from_record(graph, MODE.numpy_shape and zero_is_unknown)
    except MXNetError as error:
        raise MXNetError(f"Cannot load a symbol from {source}: {error}") from None


def describe(entries: Sequence[Entry]) -> str:
    """The graph as text for people."""
    lines = ["Symbol Outputs:"]
    lines += [f"\toutput[{i}]={node.name}({number})" for i, (node, number) in enumerate(entries)]
    for node in topological_order(entries):
        if node.operator is None:
            lines.append(f"Variable:{node.name}")
            continue
        lines += ["-" * 20, f"Op:{node.operator.name}, Name={node.name}", "Inputs:"]
        for i, ((source, number), slot) in enumerate(zip(node.inputs, node.input_slots())):
            version = "" if source.operator else f" version={int(slot.mutable)}"
            lines.append(f"\targ[{i}]={source.name}({number}){version}")
        if node.attrs:
            lines += ["Attrs:", *(f"\t{key}={node.attrs[key]}" for key in sorted(node.attrs))]
    return "\n".join(lines) + "\n"


def _cast_inputs(node: OperatorNode) -> list[Entry] | None:
    is_cast = node.operator and node.operator.name in ("amp_cast", "amp_multicast")
    return node.inputs if is_cast else None


def _to_record(entries: Sequence[Entry], counts: dict[int, int]) -> GraphRecord:
    """`counts` receives how many outputs MXNet gives each record, hidden ones included."""
    positions = {node: position for position, node in enumerate(topological_order(entries))}
    records = []
    for node in positions:
        links = zip(node.inputs, node.input_slots())
        record = NodeRecord(
            node.operator.name if node.operator else None,
            node.name,
            node.attrs,
            [(positions[x], n, int(slot.mutable and not x.operator)) for (x, n), slot in links],
            [_to_record(subgraph, counts) for subgraph in node.subgraphs],
        )
        if node.operator:
            counts[id(record)] = max(len(node.output_names), node.operator.hidden)
        records.append(record)
    return GraphRecord(records, [(positions[node], number, 0) for node, number in entries])


def _from_record(graph: GraphRecord, respell_unknown: bool) -> list[Entry]:
    results: list[list[Entry]] = []

    def entry(link: symbol_json.Entry) -> Entry:
        position, number, _ = link
        if number >= len(results[position]):
            name, count = graph.nodes[position].name, len(results[position])
            raise MXNetError(f"output {number} of {name!r} is used, but it has only {count}")
        return results[position][number]

    for record in graph.nodes:
        inputs = [entry(link) for link in record.inputs]
        subgraphs = [_from_record(subgraph, respell_unknown) for subgraph in record.subgraphs]
        if record.op == "_CachedOp" and subgraphs:
            results.append(compose(subgraphs[0], inputs, {}, None))
            continue
        operator = None if record.op is None else find(record.op)
        node = OperatorNode(operator, record.name, record.attrs, inputs, subgraphs)
        if operator is not None:
            _upgrade(node, graph.version)
        elif respell_unknown and "__shape__" in node.attrs:
            node.attrs["__shape__"] = _in_numpy_spelling(node.attrs["__shape__"])
        results.append(node.outputs())
    return [entry(head) for head in graph.heads]


def _in_numpy_spelling(shape: str) -> str:
    sizes = from_mxnet(shape)
    return to_text(to_mxnet(tuple(size or None for size in sizes) if sizes else None))


def _upgrade(node: OperatorNode, version: int) -> None:
    """Bring an operator's node up to date, and check that it has the inputs it needs."""
    assert node.operator is not None
    for_inputs = {}
    for key in list(node.attrs) if version < CURRENT_VERSION else ():
        for hidden in HIDDEN_ATTRS:
            if key.endswith(f"_{hidden}"):
                for_inputs[key.removesuffix(f"_{hidden}"), hidden] = node.attrs.pop(key)
    slots = node.input_slots()
    names = [slot.name for slot in slots]
    if version < _STATES_SAVED_SINCE:
        node.inputs += [new_input(node, slot) for slot in slots[len(node.inputs) :]]
    if len(node.inputs) != len(slots):
        raise MXNetError(
            f"{node.operator.name} {node.name!r} has {len(node.inputs)} inputs, "
            f"expected {len(slots)} ({', '.join(names)})"
        )
    for (name, hidden), value in for_inputs.items():
        source = node.inputs[names.index(name)][0] if name in names else None
        if source is not None and source.operator is None:
            source.attrs[f"__{hidden}__"] = value
        else:
            node.attrs[f"__{name}_{hidden}__"] = value
    if version < _INITIALIZERS_SAVED_SINCE:
        set_default_initializers(node, slots)
