"""An ONNX file as plain data. Nothing outside the file's folder is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, numpy_helper

from remx.errors import MXNetError, MXNetValueError
from remx.files import read_bytes
from remx.formats.stored import DTYPE_NAMES, dtype_named
from remx.graph.dtypes import DType

STANDARD = ("", "ai.onnx")
_OLDEST_OPSET = 7  # Before it, broadcasting followed other rules.
_FAULTS = (
    MXNetError, OSError, DecodeError, ValueError, TypeError, KeyError, RuntimeError, IndexError,
    AttributeError,
    onnx.checker.ValidationError, onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)  # fmt: skip


class Node(NamedTuple):
    """A missing optional input or output has an empty name."""

    op_type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Declared(NamedTuple):
    """A size is a number, a name, or None. A shape is None if even its rank is unknown."""

    dtype: DType | None
    shape: tuple[int | str | None, ...] | None


@contextmanager
def explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        problem = "it is not an ONNX file" if isinstance(error, DecodeError) else error
        problem = getattr(error, "strerror", None) or " ".join(str(problem).split())
        raise MXNetError(f"Cannot read {os.fspath(path)!r}: {problem}") from error


def parse(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """The model, without the constants that lie in other files."""
    model = onnx.load_model_from_string(read_bytes(path))
    if not model.graph.output:
        raise MXNetValueError("it is not an ONNX model: it has no outputs")
    return model


def opset_of(model: onnx.ModelProto) -> int:
    return max(
        (x.version for x in model.opset_import if x.domain in STANDARD), default=_OLDEST_OPSET
    )


def normalized(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model without functions, in an operator set that we know, with its types."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    if opset_of(model) < _OLDEST_OPSET:
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    return onnx.shape_inference.infer_shapes(model)


def dtype_of(code: int) -> DType:
    name = helper.tensor_dtype_to_np_dtype(code).name
    if name not in DTYPE_NAMES:
        raise MXNetValueError(f"the type {onnx.TensorProto.DataType.Name(code)} is not supported")
    return dtype_named(name)


def declared(value: onnx.ValueInfoProto) -> Declared:
    tensor = value.type.tensor_type
    shape = tuple(
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None
        for x in tensor.shape.dim
    )
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Declared(dtype, shape if tensor.HasField("shape") else None)


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Older files list their constants among the inputs."""
    constants = {x.name for x in model.graph.initializer}
    return [x for x in model.graph.input if x.name not in constants]


def array_of(tensor: onnx.TensorProto, folder: Path) -> np.ndarray:
    dtype_of(tensor.data_type)
    if external_data_helper.uses_external_data(tensor):
        location = external_data_helper.ExternalDataInfo(tensor).location
        if not (folder / location).resolve().is_relative_to(folder.resolve()):
            raise MXNetValueError(
                f"the values of {tensor.name!r} are in {location!r}, outside the model's folder"
            )
    return numpy_helper.to_array(tensor, str(folder.resolve()))


def node_of(node: onnx.NodeProto, folder: Path) -> Node:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return array_of(value, folder)
        if isinstance(value, list):
            return [plain(item) for item in value]
        if not isinstance(value, bytes | int | float):
            raise MXNetValueError(f"{node.op_type} {node.name!r} holds a {type(value).__name__}")
        return value.decode() if isinstance(value, bytes) else value

    inputs, outputs = list(node.input), list(node.output)
    for names in (inputs, outputs):
        while names and not names[-1]:
            names.pop()
    attributes = {x.name: plain(helper.get_attribute_value(x)) for x in node.attribute}
    return Node(node.op_type, node.name, inputs, outputs, attributes)
