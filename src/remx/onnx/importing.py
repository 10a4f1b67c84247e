"""From an ONNX file to a graph of operators and its parameters.

MXNet's operators take shapes as attributes, where ONNX computes them in the graph. So the nodes
that follow from small constants and shapes alone are *inlined*: each becomes a step of every
`_onnx` operator that reads it, and is worked out while tracing.
"""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from remx.errors import MXNetError, MXNetValueError
from remx.formats.stored import DTYPE_NAMES
from remx.graph.dtypes import DType, is_float
from remx.onnx import reading
from remx.onnx.equivalents import equivalent
from remx.onnx.reading import Declared, Node
from remx.operators import find
from remx.operators.attributes import to_text
from remx.operators.graph import Entry, OperatorNode
from remx.operators.onnx.program import literal
from remx.operators.onnx.table import DEFINITIONS
from remx.runtime import MODE

_READ_NO_VALUES = ("Shape", "Size")
_SMALL = 16  # A constant of up to this many integers is no parameter.
_CONSTANT_DTYPES = {
    "value_float": "f4",
    "value_floats": "f4",
    "value_int": "i8",
    "value_ints": "i8",
}


class Imported(NamedTuple):
    entries: list[Entry]
    inputs: list[OperatorNode]
    parameters: dict[str, np.ndarray]


def load(path: str | os.PathLike[str]) -> Imported:
    with reading.explained(path):
        model = reading.parse(path)
        if model.graph.sparse_initializer:
            raise MXNetValueError("sparse constants are not supported")
        model = reading.normalized(model)
        names = {
            node.op_type if node.domain in reading.STANDARD else f"{node.domain}.{node.op_type}"
            for node in model.graph.node
        }
        if unknown := names - DEFINITIONS.keys():
            raise MXNetValueError(
                f"these operators are not supported: {', '.join(sorted(unknown))}"
            )
        return _Importer(model, Path(path).parent).imported


class _Importer:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        graph, self._opset = model.graph, reading.opset_of(model)
        values = (*graph.input, *graph.output, *graph.value_info)
        self._declared = {x.name: reading.declared(x) for x in values}
        self._constants = {x.name: reading.array_of(x, folder) for x in graph.initializer}
        nodes = [reading.node_of(node, folder) for node in graph.node]
        self._constants |= {n.outputs[0]: _constant(n) for n in nodes if n.op_type == "Constant"}
        self._declared |= {n: Declared(x.dtype, x.shape) for n, x in self._constants.items()}
        nodes = [self._modern(node) for node in nodes if node.op_type != "Constant"]

        self._entries: dict[str, Entry] = {}
        self._inlined: dict[str, Node] = {}
        self._parameters: dict[str, np.ndarray] = {}
        self._counts: Counter[str] = Counter()
        self._static = _needed_while_tracing(nodes)
        self._read = {x for node in nodes for x in node.inputs} | {x.name for x in graph.output}
        results = {x.name for x in graph.output}
        nodes = [n._replace(name=n.outputs[0]) if n.outputs[0] in results else n for n in nodes]
        inputs = [self._input(x.name) for x in reading.inputs_of(model)]
        for name, array in self._constants.items():
            is_small = not array.ndim or (array.size <= _SMALL and not is_float(array.dtype))
            if is_small or not array.size or name in self._static:
                self._inlined[name] = Node("Constant", name, [], [name], {"value": array})
        for node in nodes:
            try:
                self._add(node)
            except MXNetError as error:
                raise MXNetError(f"{node.op_type} {node.name!r}: {error}") from None
        entries = [self._output(x.name) for x in graph.output]
        self.imported = Imported(entries, inputs, self._parameters)

    def _modern(self, node: Node) -> Node:
        """The node as the table takes it."""
        attributes = node.attributes
        if node.op_type == "Cast":
            attributes = attributes | {"to": reading.dtype_of(attributes["to"]).name}
        if node.op_type == "Range":
            attributes = attributes | {"dtype": self._dtype(node.outputs[0]).name}
        op_type = "Upsample" if node.op_type == "Resize" and self._opset < 11 else node.op_type
        return node._replace(op_type=op_type, attributes=attributes)

    def _dtype(self, name: str) -> DType:
        dtype = self._declared[name].dtype if name in self._declared else None
        if dtype is None:
            raise MXNetValueError(f"{name!r} is not a tensor of a known type")
        return dtype

    def _shape(self, name: str) -> Any:
        return self._declared[name].shape if name in self._declared else None

    def _variable(self, name: str, shape: Any = None) -> OperatorNode:
        attrs = {"__dtype__": str(DTYPE_NAMES.index(self._dtype(name).name))}
        node = OperatorNode(None, name, attrs | ({"__shape__": to_text(shape)} if shape else {}))
        self._entries[name] = node, 0
        return node

    def _input(self, name: str) -> OperatorNode:
        if name in self._static:
            raise MXNetValueError(f"a shape or an axis depends on the values of the input {name!r}")
        node = self._variable(name)
        if self._shape(name) == ():  # Outside NumPy's shape semantics, it arrives with shape (1,).
            self._entries[name] = (
                self._operator("_np_reshape", "", {"newshape": ()}, [(node, 0)]),
                0,
            )
        return node

    def _output(self, name: str) -> Entry:
        if name in self._inlined:
            self._emit(Node("Identity", name, [name], [name], {}))
        entry = self._entry(name)
        if self._shape(name) == () and not MODE.numpy_shape:
            return self._operator("Reshape", "", {"shape": (1,)}, [entry]), 0
        return entry

    def _entry(self, name: str) -> Entry:
        if name not in self._entries:
            if name not in self._constants:
                raise MXNetValueError(f"{name!r} is read before anything gives it")
            self._parameters[name] = self._constants[name]
            self._variable(name, self._constants[name].shape)
        return self._entries[name]

    def _operator(self, kind: str, name: str, given: dict[str, Any], inputs: Any) -> OperatorNode:
        """A nameless node is numbered as MXNet would, but from 0 in each model."""
        if not name:
            hint = kind.lower().lstrip("_")
            name = f"{hint}{self._counts[hint]}"
            self._counts[hint] += 1
        return OperatorNode(find(kind), name, {k: to_text(v) for k, v in given.items()}, inputs)

    def _add(self, node: Node) -> None:
        DEFINITIONS[node.op_type].check(node.attributes)
        while (
            len(node.outputs) > 1 and node.op_type != "Split" and node.outputs[-1] not in self._read
        ):
            node.outputs.pop()
        is_constant = all(x in self._inlined for x in node.inputs if x)
        if node.op_type in _READ_NO_VALUES or is_constant:
            self._inlined.update(dict.fromkeys(filter(None, node.outputs), node))
            return
        given = node.inputs
        is_plain = all(x and x not in self._inlined and is_float(self._dtype(x)) for x in given)
        if is_plain and len(node.outputs) == 1 and () not in map(self._shape, given):
            found = equivalent(node, [self._shape(x) for x in given], self._opset)
            if found:
                made = self._operator(found[0], node.name, found[1], map(self._entry, given))
                self._entries[node.outputs[0]] = made, 0
                return
        self._emit(node)

    def _emit(self, last: Node) -> None:
        """An `_onnx` operator for `last` and the inlined nodes behind it."""
        nodes, data = self._steps(last)
        positions = {name: number for number, name in enumerate(data)}
        steps, count = [], len(data)
        for node in nodes:
            inputs = [positions[x] if x else None for x in node.inputs]
            steps.append([node.op_type, inputs, node.attributes, len(node.outputs)])
            positions |= {name: number for number, name in enumerate(node.outputs, count)}
            count += len(node.outputs)
        known = next(filter(None, last.outputs))
        attributes = {
            "steps": json.dumps(steps, default=literal, separators=(",", ":")),
            "opset": self._opset,
            "takes": " ".join(self._dtype(x).name for x in data),
            "gives": " ".join(self._dtype(y or known).name for y in last.outputs),
        }
        name = last.name or f"{last.op_type.lower()}_{known}"
        made = self._operator("_onnx", name, attributes, map(self._entry, data))
        self._entries.update(zip(last.outputs, made.outputs()))

    def _steps(self, last: Node) -> tuple[list[Node], list[str]]:
        """The nodes in order, and the values that they take from the graph."""
        nodes: list[Node] = []
        data: dict[str, None] = {}
        seen = {id(last)}
        stack = [(last, iter(last.inputs))]
        while stack:
            for name in filter(None, stack[-1][1]):
                source = self._inlined.get(name)
                if source is None:
                    data[name] = None
                elif id(source) not in seen:
                    seen.add(id(source))
                    stack.append((source, iter(source.inputs)))
                    break
            else:
                nodes.append(stack.pop()[0])
        return nodes, list(data)


def _constant(node: Node) -> np.ndarray:
    ((kind, value),) = node.attributes.items()
    if kind != "value" and kind not in _CONSTANT_DTYPES:
        raise MXNetValueError(f"Constant {node.name!r}: {kind} is not supported")
    return np.asarray(value, _CONSTANT_DTYPES.get(kind))


def _needed_while_tracing(nodes: list[Node]) -> set[str]:
    """The values that shapes and axes are computed from."""
    needed: set[str] = set()
    for node in reversed(nodes):
        positions = DEFINITIONS[node.op_type].known_positions
        needed.update(x for number, x in enumerate(node.inputs) if number in positions)
        if node.op_type not in _READ_NO_VALUES and not needed.isdisjoint(
            filter(None, node.outputs)
        ):
            needed.update(node.inputs)
    return needed
