"""ONNX Runtime with its default optimisation, on graphs built node by node."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks import layers as described
from benchmarks.frameworks import Trial
from benchmarks.workloads import Formula, Inference, Workload

VERSION = f"onnxruntime {onnxruntime.__version__}"
OPSET = 17
FUSED = "com.microsoft"  # The domain of the operators that its transformer optimiser gives.


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str

    def _with(self, op: str, other: Value | float) -> Value:
        return self.graph.node(op, self, other)

    __add__ = partialmethod(_with, "Add")
    __sub__ = partialmethod(_with, "Sub")
    __mul__ = partialmethod(_with, "Mul")


class Graph:
    """Collects nodes. It has the operators that formulas use, under MXNet's names."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, *inputs: Value | np.ndarray | float, **attrs: Any) -> Value:
        names = [x.name if isinstance(x, Value) else self._constant(x) for x in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], **attrs))
        return Value(self, output)

    tanh = partialmethod(node, "Tanh")
    sigmoid = partialmethod(node, "Sigmoid")
    relu = partialmethod(node, "Relu")
    dot = partialmethod(node, "MatMul")
    softmax = partialmethod(node, "Softmax")

    def norm(self, x: Value, axis: int) -> Value:
        return self.node("ReduceL2", x, axes=[axis], keepdims=0)

    def roll(self, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
        """For positive shifts, each less than the size of its axis."""
        for shift, axis in zip(shifts, axes):
            bounds = np.array([[[-shift], [2**62], [axis]], [[0], [-shift], [axis]]])
            x = self.node("Concat", *(self.node("Slice", x, *part) for part in bounds), axis=axis)
        return x

    def read(self, name: str, values: np.ndarray) -> Value:
        """An input, as float32, since ONNX promotes no types."""
        x = Value(self, name)
        return x if values.dtype == np.float32 else self.node("Cast", x, to=TensorProto.FLOAT)

    def sequence(self, layers: Sequence[described.Layer], x: Value) -> Value:
        for layer in layers:
            x = self._layer(layer, x)
        return x

    def serialize(self, feed: dict[str, np.ndarray], output: Value) -> bytes:
        declare, code = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype
        inputs = [declare(name, code(x.dtype), x.shape) for name, x in feed.items()]
        outputs = [declare(output.name, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "net", inputs, outputs, self.constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
        model.opset_import.append(helper.make_opsetid(FUSED, 1))
        return model.SerializeToString()

    def _constant(self, values: np.ndarray | float) -> str:
        name = f"constant{len(self.constants)}"
        array = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def _layer(self, layer: described.Layer, x: Value) -> Value:
        weights = layer.weights.values()  # Drawn in the order that ONNX takes them.
        match layer:
            case described.Conv():
                return self.node("Conv", x, *weights, group=layer.groups, **_window(layer))
            case described.TokenDense():
                return self.dot(x, layer.weights["weight"].T) + layer.weights["bias"]
            case described.Attention(heads, size):
                starts = range(0, 3 * heads * size, heads * size)
                bounds = np.array([[[start], [start + heads * size], [2]] for start in starts])
                parts = [self.node("Slice", x, *part) for part in bounds]
                return self.node("MultiHeadAttention", *parts, num_heads=heads, domain=FUSED)
            case described.LayerNorm():
                epsilon = described.LAYER_NORM_EPSILON
                return self.node("LayerNormalization", x, *weights, epsilon=epsilon)
            case described.Gelu():
                return self.node("Gelu", x, domain=FUSED)
            case described.Dense():
                return self.node("Gemm", x, *weights, transB=1)
            case described.BatchNorm():
                epsilon = described.BATCH_NORM_EPSILON
                return self.node("BatchNormalization", x, *weights, epsilon=epsilon)
            case described.Relu():
                return self.relu(x)
            case described.Relu6():
                return self.node("Clip", x, 0, 6)
            case described.MaxPool():
                return self.node("MaxPool", x, **_window(layer))
            case described.GlobalAverage():
                return self.node("GlobalAveragePool", x)
            case described.Flatten():
                return self.node("Flatten", x)
            case described.Residual(body, shortcut):
                return self.sequence(body, x) + self.sequence(shortcut, x)
        raise TypeError(f"no ONNX node for {type(layer).__name__}")


def _window(layer: described.Conv | described.MaxPool) -> dict[str, list[int]]:
    return {
        "kernel_shape": [layer.kernel] * 2,
        "strides": [layer.stride] * 2,
        "pads": [layer.padding] * 4,
    }


def _quantize(path: Path, feed: dict[str, Any]) -> None:
    """Unsigned activations and signed weights, which ONNX Runtime multiplies with VNNI."""
    from onnxruntime import quantization

    batches = iter([feed])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)  # Folds BatchNorm.
    quantization.quantize_static(
        path, path, Reader(), activation_type=quantization.QuantType.QUInt8
    )


def prepare(workload: Workload, precision: str = "float32") -> Trial | None:
    graph = Graph()
    feed = {f"input{i}": values for i, values in enumerate(workload.inputs)}
    inputs = [graph.read(name, values) for name, values in feed.items()]
    match workload:
        case Formula(function=function, mode="graph"):
            model = graph.serialize(feed, function(graph, *inputs))
        case Inference(layers=layers):
            model = graph.serialize(feed, graph.sequence(layers, *inputs))
        case _:
            return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    folder = tempfile.TemporaryDirectory()  # Given bytes, a session would keep them in memory.
    path = Path(folder.name, "model.onnx")
    path.write_bytes(model)
    session: Any = None

    def optimize() -> None:
        nonlocal session
        with folder:
            if precision == "int8":
                _quantize(path, feed)
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    return Trial(lambda: session.run(None, feed), optimize=optimize)
