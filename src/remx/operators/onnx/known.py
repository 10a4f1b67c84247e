"""The values of tensors that follow from constants and shapes alone, while tracing."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.graph import Kind, Size, topological_order
from remx.primitives import Tensor
from remx.primitives.elementwise import Cast, Where
from remx.primitives.indexing import Gather
from remx.primitives.sources import SizeOf

_MOST_ELEMENTS = 1 << 20
_ON_SIZES: dict[Any, Any] = {
    P.add: np.add,
    P.subtract: np.subtract,
    P.multiply: np.multiply,
    P.negative: np.negative,
    P.maximum: np.maximum,
    P.minimum: np.minimum,
    P.equal: np.equal,
    P.less: np.less,
    P.less_equal: np.less_equal,
}


def known_value(x: Tensor) -> np.ndarray:
    """An array that holds Python objects where some of its elements are symbolic sizes."""
    values: dict[Tensor, Any] = {}
    for node in topological_order([x]):
        if node.primitive.kind is Kind.INPUT:
            raise MXNetValueError("a shape or an axis depends on the values of an input")
        if not isinstance(node.spec, list) and node.size > _MOST_ELEMENTS:
            raise MXNetValueError(f"a shape is computed from {node.size} numbers")
        with np.errstate(all="ignore"):
            values[node] = _evaluate(node, [values[source] for source in node.inputs])
    return values[x]


def _evaluate(node: Tensor, operands: list[Any]) -> Any:
    primitive = node.primitive
    if isinstance(primitive, SizeOf):
        return _objects(primitive.size)
    if any(x.dtype == object for x in operands if isinstance(x, np.ndarray)):
        result = _with_sizes(node, operands)
        if result is not None:
            result = _objects(result)
            return result if Size in map(type, result.flat) else result.astype(node.dtype)
        # From here on the trace holds for these sizes only.
        operands = [
            np.vectorize(int, [source.dtype])(x) if x.dtype == object else x
            for x, source in zip(operands, node.inputs)
        ]
    result = primitive.evaluate(*operands)
    return result if isinstance(node.spec, list) else np.asarray(result)


def _objects(value: Any) -> np.ndarray:
    return np.array(value, object)


def _with_sizes(node: Tensor, operands: list[Any]) -> Any:
    """The result, if the primitive works on symbolic sizes."""
    primitive, objects = node.primitive, list(map(_objects, operands))
    if primitive in _ON_SIZES:
        return _ON_SIZES[primitive](*objects)
    if primitive is P.divide and (objects[0] >= 0).all() and (objects[1] > 0).all():
        return objects[0] // objects[1]
    if isinstance(primitive, Cast) and node.dtype.kind == "i" and node.dtype.itemsize >= 4:
        return objects[0]
    if primitive.kind in (Kind.VIEW, Kind.ASSEMBLE):
        return primitive.evaluate(*objects)
    picks = isinstance(primitive, Gather) and all(i.dtype != object for i in operands[1:])
    return primitive.evaluate(*operands) if picks or isinstance(primitive, Where) else None
