"""Tracing a graph of operators into an ONNX model, and saving that."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import remx.primitives as P
from remx import __version__
from remx.autodiff.scan import Scan, trim_scans
from remx.autodiff.substitution import substitute
from remx.errors import MXNetError, MXNetValueError
from remx.files import atomic_write
from remx.graph import Dim, Size, Spec, topological_order
from remx.graph.dtypes import DType
from remx.onnx.calls import OPSET, NoEquivalentError
from remx.onnx.layers import as_layer
from remx.onnx.sizes import Axes
from remx.onnx.writer import Writer, names_read, value_info
from remx.operators.graph import Entry, OperatorNode, expand, variables
from remx.operators.graph import topological_order as operator_order
from remx.operators.graph.node import output_name
from remx.primitives import Tensor

_IR_VERSION = 8  # The one that came with the operator set.
_INSTEAD_OF_ONE = 7  # An axis of size 1 would be traced as one that broadcasts.
INLINE_LIMIT = 2**31 - 2**27  # Protocol buffers end at 2 GiB; the rest is for the graph.
_PAGE = 4096


class Input(NamedTuple):
    """An input of the model. `dynamic` names the axes whose sizes may vary."""

    shape: tuple[int, ...]
    dtype: DType
    dynamic: Mapping[int, str] = {}


class Exported(NamedTuple):
    """A model without its constants, those, and the dynamic axes that had to stay fixed."""

    model: onnx.ModelProto
    constants: dict[str, np.ndarray]
    fixed: set[str]


@dataclass
class _Graph:
    entries: Sequence[Entry]
    inputs: Mapping[str, Input]
    parameters: Mapping[str, np.ndarray]


class _Trace:
    """The graph in primitives and calls, with a symbol for each axis named in `hints`."""

    def __init__(self, graph: _Graph, hints: Mapping[str, int]) -> None:
        self.axes = Axes()
        self.symbols = {name: self.axes.symbol(size) for name, size in hints.items()}
        self.origins: dict[Tensor, OperatorNode] = {}
        self.ranks: list[int] = []
        self.tensors = {
            name: P.placeholder(Spec(values.shape, values.dtype))
            for name, values in graph.parameters.items()
        }
        for name, (shape, dtype, dynamic) in graph.inputs.items():
            sizes = [self.symbols.get(dynamic.get(axis, ""), n) for axis, n in enumerate(shape)]
            self.tensors[name] = tensor = P.placeholder(Spec(tuple(sizes), dtype))
            for axis, label in dynamic.items():
                if label in hints:
                    self.axes.sources.setdefault(list(hints).index(label), (tensor, axis))
        values = {x: self.tensors[x.name] for x in variables(graph.entries)}
        with P.Trace():
            self.outputs = expand(graph.entries, values, self._revise)

    def _revise(
        self, node: OperatorNode, inputs: Sequence[Tensor], results: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        results = as_layer(node, inputs, results)
        if any(isinstance(x.primitive, Scan) for x in topological_order(results, self.origins)):
            results = _trimmed(inputs, results)
        self.ranks += [y.ndim for y in results]
        self.origins.update(dict.fromkeys(topological_order(results, self.origins), node))
        return results

    def dim(self, size: Dim) -> int | str | None:
        if type(size) is not Size:
            return int(size)
        return next((name for name, symbol in self.symbols.items() if symbol is size), None)


def _trimmed(inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Tensor]:
    """`results`, from loops that keep nothing for a gradient. What precedes `inputs` stays."""
    cut = {x: P.placeholder(x.spec) for x in inputs}
    return substitute(trim_scans(substitute(results, cut)), {y: x for x, y in cut.items()})


def export(
    entries: Sequence[Entry], inputs: Mapping[str, Input], parameters: Mapping[str, np.ndarray]
) -> Exported:
    """The model for inference. Each variable must be one of `inputs` or of `parameters`."""
    if not entries:
        raise MXNetValueError("the symbol has no outputs")
    for node in operator_order(entries):
        if node.operator and node.operator.is_dynamic:
            raise NoEquivalentError(
                f"{node.operator.name} {node.name!r} cannot be exported: the shape of its result "
                "depends on the values of its inputs"
            )
    graph, sizes = _Graph(entries, inputs, parameters), _dynamic_sizes(inputs)
    trace = _most_general_trace(graph, sizes)
    writer = Writer(trace.origins)

    def described(tensor: Tensor, name: str) -> onnx.ValueInfoProto:
        return value_info(name, [trace.dim(size) for size in tensor.shape], tensor.dtype)

    given = [described(trace.tensors[n], writer.add_input(trace.tensors[n], n)) for n in inputs]
    for name, values in parameters.items():
        writer.add_parameter(trace.tensors[name], name, values)
    names = [writer.unique(_output_name(entry)) for entry in entries]
    with P.Trace():
        writer.write(trace.outputs)  # Lowering may add conditions, so they are collected after it.
        nodes = writer.nodes(trace.axes.guarded(trace.outputs), names)
    results = [described(*each) for each in zip(trace.outputs, names)]
    model = helper.make_model(
        helper.make_graph(nodes, "model", given, results),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="remx",
        producer_version=__version__,
    )
    read = {name for node in nodes for name in names_read(node)}
    constants = {name: x for name, x in writer.constants.items() if name in read}
    _check_types(model, constants)
    return Exported(model, constants, sizes.keys() - trace.symbols.keys())


def _check_types(model: onnx.ModelProto, constants: Mapping[str, np.ndarray]) -> None:
    """Refuse an operator on a dtype that ONNX does not define it for."""
    outline = onnx.ModelProto()
    outline.CopyFrom(model)
    outline.graph.input.extend(value_info(n, x.shape, x.dtype) for n, x in constants.items())
    try:
        onnx.shape_inference.infer_shapes(outline, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        raise NoEquivalentError(f"ONNX cannot express the model: {error}") from None


def _output_name(entry: Entry) -> str:
    """As MXNet's exporter has it: the node's name alone, if the node has one output."""
    return entry[0].name if len(entry[0].output_names) == 1 else output_name(entry)


def _dynamic_sizes(inputs: Mapping[str, Input]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for shape, _, dynamic in inputs.values():
        for axis, name in dynamic.items():
            if shape[axis] < 1:
                raise MXNetValueError(f"the dynamic axis {name!r} needs a size of at least 1")
            if sizes.setdefault(name, shape[axis]) != shape[axis]:
                raise MXNetValueError(
                    f"the axes named {name!r} have the sizes {sizes[name]} and {shape[axis]}"
                )
    return sizes


def _most_general_trace(graph: _Graph, sizes: Mapping[str, int]) -> _Trace:
    """A trace that admits `sizes`, in which the axes that the graph fixes are plain numbers."""
    trace, hints = _Trace(graph, sizes), dict(sizes)
    by_position: dict[int, set[str]] = {}
    for _, _, dynamic in graph.inputs.values():
        for axis, name in dynamic.items():
            if sizes.get(name) == 1:
                by_position.setdefault(axis, set()).add(name)
    # Axes that must be equal can only grow together: try all, then those at one position.
    for group in [set().union(*by_position.values()), *by_position.values()]:
        wider = hints | dict.fromkeys(group, _INSTEAD_OF_ONE)
        if wider != hints:
            with suppress(MXNetError):
                attempt = _Trace(graph, wider)
                # `squeeze`, for one, gives another rank at size 1.
                if attempt.ranks == trace.ranks and attempt.axes.admits(list(sizes.values())):
                    trace, hints = attempt, wider
    pinned = trace.axes.pinned()
    free = {name: size for number, (name, size) in enumerate(sizes.items()) if number not in pinned}
    return _most_general_trace(graph, free) if pinned else trace


def save(exported: Exported, path: str | os.PathLike[str], infer_shapes: bool = False) -> None:
    """Write the model, or nothing. Constants too large for one file go to `path` + '.data'."""
    model, data_path = onnx.ModelProto(), f"{os.fspath(path)}.data"
    model.CopyFrom(exported.model)
    external = sum(x.nbytes for x in exported.constants.values()) > INLINE_LIMIT
    with ExitStack() as files:
        file = files.enter_context(atomic_write(path))
        data = files.enter_context(atomic_write(data_path)) if external else None
        for name, values in exported.constants.items():
            if data is None or values.nbytes < _PAGE:
                model.graph.initializer.append(numpy_helper.from_array(values, name))
                continue
            tensor = model.graph.initializer.add(name=name, dims=values.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            data.write(bytes(-data.tell() % _PAGE))
            place = {"location": os.path.basename(data_path), "offset": data.tell()}
            for key, value in (place | {"length": values.nbytes}).items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(values.tobytes())
        if infer_shapes:
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        file.write(model.SerializeToString())
