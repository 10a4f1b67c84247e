"""The operator that runs an imported ONNX node, and the shape arithmetic that leads up to it."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetError, MXNetValueError
from remx.graph.dtypes import DType
from remx.operators.attributes import parse_dtype
from remx.operators.onnx.table import DEFINITIONS
from remx.operators.registry import operator
from remx.operators.schema import Attributes, OwnDType
from remx.primitives import Tensor


def _dtypes(names: str) -> list[DType]:
    try:
        return [parse_dtype(name) for name in names.split()]
    except ValueError as wanted:
        raise MXNetValueError(f"each of {names!r} must be {wanted}") from None


def _output_names(attributes: Attributes) -> list[str]:
    count = len(attributes["gives"].split())
    return ["output"] if count == 1 else [f"output{number}" for number in range(count)]


@operator("_onnx", outputs=_output_names)
def onnx_node(
    *data: Annotated[Tensor, OwnDType], steps: str, opset: int, takes: str = "", gives: str
) -> Sequence[Tensor]:
    """Run ONNX operators, and give the results of the last one.

    `steps` is a JSON list of `[op_type, inputs, attributes, number of results]`. Inputs are
    positions among `data` and the results so far, or null. `takes` and `gives` list the dtypes of
    the data and of the results.
    """
    values, results = [x.astype(dtype) for x, dtype in zip(data, _dtypes(takes))], data[:0]
    op_type = "step"
    try:
        for op_type, inputs, attributes, count in json.loads(steps):
            given = [None if number is None else values[number] for number in inputs]
            results = tuple(DEFINITIONS[op_type](given, attributes, opset, count))
            values += results
        return [y.astype(dtype) for y, dtype in zip(results, _dtypes(gives), strict=True)]
    except MXNetError as error:
        raise type(error)(f"{op_type}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise MXNetValueError(f"{op_type} is malformed: {error!r}") from error


@onnx_node.dtypes
def _(inputs: list[Any], outputs: list[Any], *, takes: str, gives: str) -> None:
    for number, dtype in enumerate(_dtypes(takes)[: len(inputs)]):
        inputs[number] = dtype if inputs[number] is None else inputs[number]
    outputs[:] = _dtypes(gives)


def literal(values: np.ndarray) -> dict[str, Any]:
    """An array as JSON data."""
    wide = values.astype("float64") if values.dtype.kind == "V" else values
    return {"dtype": values.dtype.name, "shape": values.shape, "values": wide.ravel().tolist()}


def from_literal(value: dict[str, Any]) -> Tensor:
    dtype = parse_dtype(value["dtype"])
    return P.constant(np.array(value["values"], dtype).reshape(value["shape"]), dtype)
