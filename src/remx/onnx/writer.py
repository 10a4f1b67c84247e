"""From a graph of primitives to the nodes of an ONNX graph."""

import dataclasses
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from remx.autodiff.scan import Scan
from remx.graph import Dim, Size, Spec
from remx.onnx import arithmetic, arrays, loops, regions  # noqa: F401  They register lowerings.
from remx.onnx.calls import LOWERINGS, Call, NoEquivalentError, Subgraph
from remx.operators.graph import OperatorNode
from remx.primitives import Elementwise, Tensor
from remx.primitives.gradients import CustomGradient
from remx.primitives.random import Uniform
from remx.primitives.sources import Table
from remx.primitives.tensor import Input, Item

_SMALL = 1024  # Folding may make a constant of this many elements out of smaller ones.


def value_info(name: str, dims: Sequence[int | str | None], dtype: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)


class Writer:
    """Lowers tensors to ONNX nodes, folding constants and merging equal nodes on the way.

    A tensor's value is a name, a constant array, or a list of these for several results.
    """

    def __init__(self, origins: Mapping[Tensor, OperatorNode]) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._origins = origins
        self._origin: OperatorNode | None = None
        self._values: ChainMap[Tensor, Any] = ChainMap()
        self._merged: ChainMap[Any, Any] = ChainMap()
        self._constant_names: dict[Any, str] = {}
        self._folded: dict[Any, tuple[np.ndarray, Sequence[np.ndarray]]] = {}
        self._uses: dict[str, int] = {}
        self._nodes: list[onnx.NodeProto] = []

    def unique(self, wanted: str) -> str:
        name = wanted or "value"
        while name in self._uses:
            self._uses[wanted] = self._uses.get(wanted, 0) + 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] = 0
        return name

    def add_input(self, tensor: Tensor, name: str) -> str:
        self._values[tensor] = self.unique(name)
        return self._values[tensor]

    def add_parameter(self, tensor: Tensor, name: str, values: np.ndarray) -> None:
        self._values[tensor] = values
        self._constant_names[id(values)] = name = self.unique(name)
        self.constants[name] = values

    def write(self, outputs: Sequence[Tensor]) -> None:
        for output in outputs:
            self._resolve(output)

    def nodes(self, outputs: Sequence[Tensor], names: Sequence[str]) -> list[onnx.NodeProto]:
        """The nodes that compute `outputs` under `names`, which came from `unique`."""
        for output, name in zip(outputs, names):
            source = self._name(self._resolve(output))
            if source != name:
                self._nodes.append(helper.make_node("Identity", [source], [name], name))
        needed, kept = set(names), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(names_read(node))
                kept.append(node)
        return kept[::-1]

    def _resolve(self, root: Tensor) -> Any:
        stack = [root]
        while stack:
            node = stack[-1]
            if node in self._values:
                stack.pop()
            elif waiting := [x for x in _operands(node) if x not in self._values]:
                stack += reversed(waiting)
            else:
                self._origin = self._origins.get(node, self._origin)
                self._values[node] = self._value(node)
        return self._values[root]

    def _value(self, node: Tensor) -> Any:
        primitive, operands = node.primitive, [self._values[x] for x in _operands(node)]
        if isinstance(primitive, Call):
            return self._emit(primitive, operands)
        if isinstance(primitive, Item | CustomGradient | Table):
            return primitive.evaluate(*operands)
        if isinstance(primitive, Input):
            return "the random key"  # Its reader has no equivalent, and will say so.
        if _folds(node, operands):
            return self._fold(node, operands)
        if isinstance(node.spec, Spec) and not _is_symbolic(node.shape) and node.size == 0:
            return np.zeros(*node.spec)
        key = primitive.name if isinstance(primitive, Elementwise) else type(primitive)
        if key not in LOWERINGS:
            what = f"the operation {key if isinstance(key, str) else key.__name__}"
            if self._origin and self._origin.operator:
                what += f" of {self._origin.operator.name} {self._origin.name!r}"
            raise NoEquivalentError(f"ONNX has no equivalent for {what}")
        lowered = LOWERINGS[key](node, *node.inputs)
        if isinstance(lowered, Tensor):
            return self._resolve(lowered)
        return [self._resolve(x) for x in lowered]

    def _fold(self, node: Tensor, operands: Sequence[np.ndarray]) -> np.ndarray:
        """A weight that many layers transpose alike is stored once."""
        key = node.primitive, *map(id, operands)
        if key not in self._folded:
            with np.errstate(all="ignore"):
                value = np.asarray(node.primitive.evaluate(*operands), node.dtype)
            self._folded[key] = value.reshape(node.shape), operands  # Their ids stay taken.
        return self._folded[key][0]

    def _name(self, value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        key: Any = id(value)
        if key not in self._constant_names and value.size <= _SMALL:
            key = value.dtype, value.shape, value.tobytes()
        if key not in self._constant_names:
            self._constant_names[key] = name = self.unique(f"{self._prefix()}constant")
            self.constants[name] = value
        return self._constant_names[key]

    def _prefix(self) -> str:
        return f"{self._origin.name}_" if self._origin else ""

    def _emit(self, call: Call, operands: Sequence[Any]) -> str | list[str]:
        given = map(self._name, operands)
        inputs = [next(given) if present else "" for present in call.present]
        repeatable = not call.op_type.startswith("Random") and call.op_type not in ("If", "Loop")
        key = (call.op_type, repr(call.attributes), *inputs) if repeatable else call
        if key not in self._merged:
            attributes = {
                name: self._subgraph(value) if isinstance(value, Subgraph) else value
                for name, value in call.attributes.items()
            }
            several, name = isinstance(call.spec, list), self._prefix() + call.op_type
            outputs = [self.unique(name) for _ in (call.spec if several else [call.spec])]
            label = self.unique(attributes.pop("name")) if "name" in attributes else outputs[0]
            self._nodes.append(helper.make_node(call.op_type, inputs, outputs, label, **attributes))
            self._merged[key] = outputs if several else outputs[0]
        return self._merged[key]

    def _subgraph(self, graph: Subgraph) -> onnx.GraphProto:
        def described(tensors: Sequence[Tensor], names: Sequence[str]) -> list[Any]:
            dims = [[None if type(n) is Size else n for n in x.shape] for x in tensors]
            return [value_info(*each) for each in zip(names, dims, (x.dtype for x in tensors))]

        outer = self._nodes, self._values, self._merged
        self._nodes, self._values, self._merged = [], outer[1].new_child(), outer[2].new_child()
        inputs = [self.add_input(x, self._prefix() + "input") for x in graph.inputs]
        outputs = [self.unique(self._prefix() + "result") for _ in graph.outputs]
        nodes = self.nodes(graph.outputs, outputs)
        self._nodes, self._values, self._merged = outer
        ends = described(graph.inputs, inputs), described(graph.outputs, outputs)
        return helper.make_graph(nodes, self.unique(self._prefix() + "body"), *ends)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


def _operands(node: Tensor) -> Sequence[Tensor]:
    """The inputs that the exported value depends on: no gradient's operands, no random key."""
    if isinstance(node.primitive, CustomGradient):
        return node.inputs[:1]
    return () if isinstance(node.primitive, Uniform) else node.inputs


def _is_symbolic(value: Dim | tuple[Any, ...]) -> bool:
    return any(map(_is_symbolic, value)) if isinstance(value, tuple) else type(value) is Size


def _folds(node: Tensor, operands: Sequence[Any]) -> bool:
    """Whether to compute the value now, which must not make the file much larger."""
    primitive: Any = node.primitive
    if isinstance(primitive, Scan | Uniform) or not isinstance(node.spec, Spec):
        return False
    if not all(isinstance(x, np.ndarray) for x in operands):
        return False
    settings = tuple(vars(primitive).values()) if dataclasses.is_dataclass(primitive) else ()
    if _is_symbolic((node.shape, settings)):
        return False
    return node.size <= max(_SMALL, sum(x.size for x in operands))
