"""Between real numbers and integers. A quantized array travels with the range that it spans.

Signed integers span a range that is symmetric about zero. The layers take unsigned bytes to start
at zero, as `quantize_v2` makes them.
"""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_type_hints

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph.dtypes import FLOAT32, INT32, DType, extremes, is_float
from remx.operators.registry import Operator, operator
from remx.operators.solver import Shapes, Solver, like_first
from remx.primitives import Tensor

INT8, UINT8 = np.dtype("int8"), np.dtype("uint8")
Quantized = tuple[Tensor, Tensor, Tensor]  # Integers, and the ends of their range.
DTypes = list[DType | None]
Limit = float | None
_OutType = Literal["auto", "int8", "uint8"]


def require(name: str, x: Tensor, *dtypes: DType) -> Tensor:
    if x.dtype not in dtypes:
        raise MXNetTypeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {x.dtype}")
    return x


def number(x: Tensor) -> Tensor:
    if x.size != 1:
        raise ShapeError(f"a range or a scale must be one number, but has shape {x.shape}")
    return x.reshape(()).astype(FLOAT32)


def reach(low: Tensor, high: Tensor) -> Tensor:
    return P.maximum(abs(low.astype(FLOAT32)), abs(high.astype(FLOAT32)))


def unit(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The real value of the integer 1. A range may have an entry for each channel."""
    size = reach(low, high) / float(extremes(x.dtype)[1])
    return size.reshape(()) if size.size == 1 else size


def real(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return x.astype(FLOAT32) * unit(x, low, high)


def per(amount: float, span: Tensor) -> Tensor:
    """`amount / span`. A range that holds nothing but zero gives zero."""
    return P.where(P.equal(span, 0), 0, amount / span)


def rounded(x: Tensor, dtype: DType) -> Tensor:
    """The nearest byte. -128 is left out, so that the range is symmetric."""
    low, high = (-127, 127) if dtype == INT8 else (0, 255)
    return P.rint(P.minimum(P.maximum(x, low), high)).astype(dtype)


def spanning(x: Tensor, limit: Tensor) -> Quantized:
    """Integers whose highest stands for `limit`."""
    limit = limit if limit.ndim else limit.reshape(1)
    return x, P.zeros_like(limit) if x.dtype == UINT8 else -limit, limit


def quantized(x: Tensor, limit: Tensor, dtype: DType) -> Quantized:
    return spanning(rounded(x * per(extremes(dtype)[1], limit), dtype), limit)


def sums(x: Tensor, size: Tensor) -> Quantized:
    """int32 values, of which 1 stands for `size`."""
    return spanning(x, size * float(extremes(INT32)[1]))


def calibrated(low: Limit, high: Limit) -> tuple[Tensor, Tensor] | None:
    if low is None and high is None:
        return None
    if low is None or high is None or not -np.inf < low <= high < np.inf:
        raise MXNetValueError(
            f"min_calib_range and max_calib_range are {low} and {high}; "
            "give two finite numbers, the lower first"
        )
    return P.constant(low, FLOAT32), P.constant(high, FLOAT32)


def _span(x: Tensor, low: Limit, high: Limit) -> tuple[Tensor, Tensor]:
    if given := calibrated(low, high):
        return given
    if x.size == 0:
        return P.constant(0, FLOAT32), P.constant(0, FLOAT32)
    return P.reduce_min(x, range(x.ndim)), P.reduce_max(x, range(x.ndim))


def _chosen(out_type: str, low: Limit) -> DType:
    is_unsigned = out_type == "uint8" or (out_type == "auto" and low is not None and low >= 0)
    return UINT8 if is_unsigned else INT8


def default(dtypes: DTypes, *first: DType) -> None:
    """Fill in the unknown ones: from `first`, and after those with float32."""
    for position, dtype in enumerate(dtypes):
        if dtype is None:
            dtypes[position] = first[position] if position < len(first) else FLOAT32


def give(outputs: DTypes, dtype: DType | None) -> None:
    outputs[:] = [dtype, *[FLOAT32] * (len(outputs) - 1)]


def single_numbers(solver: Solver, shapes: Shapes) -> None:
    """Ranges and scales are single numbers, unless something says otherwise."""
    for shape in shapes.inputs:
        if shape.sizes is None and {"min", "max", "scale", "shift"} & set(shape.name.split("_")):
            solver.equal(shape, (1,))


def _same_shape(solver: Solver, shapes: Shapes) -> None:
    single_numbers(solver, shapes)
    like_first(solver, shapes)


def quantized_operator(
    name: str, twin: Operator | None = None, **options: Any
) -> Callable[[Callable[..., Any]], Operator]:
    """Register `_contrib_name`. It takes the attributes and the shape rule of its float `twin`."""

    def shapes_of_twin(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
        assert twin is not None
        single_numbers(solver, shapes)
        twin.constrain(solver, shapes, attributes)

    def register(body: Any) -> Operator:
        if twin is not None:
            *own, _ = inspect.signature(body).parameters.values()
            theirs = inspect.signature(twin.body).parameters
            names = twin.schema.attributes
            body.__signature__ = inspect.Signature([*own, *(theirs[name] for name in names)])
            body.__annotations__ = (
                get_type_hints(twin.body, include_extras=True) | body.__annotations__
            )
        settings = {
            "outputs": ("output", "min_output", "max_output"),
            "constraints": _same_shape if twin is None else shapes_of_twin,
        }
        return operator(f"_contrib_{name}", **(settings | options))(body)

    return register


@quantized_operator("quantize")
def quantize(
    data: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    out_type: Literal["int8", "uint8"] = "uint8",
) -> Quantized:
    """Map a range of real numbers to bytes.

    For uint8, `min_range` becomes 0 and `max_range` 255. For int8, the larger in size becomes 127.
    """
    x, low, high = data.astype(FLOAT32), number(min_range), number(max_range)
    if out_type == "int8":
        return quantized(x, reach(low, high), INT8)
    return rounded((x - low) * per(255, high - low), UINT8), low.reshape(1), high.reshape(1)


@quantize.dtypes
def _(inputs: DTypes, outputs: DTypes, *, out_type: str) -> None:
    default(inputs)
    give(outputs, np.dtype(out_type))


@quantized_operator("quantize_v2")
def quantize_v2(
    data: Tensor,
    *,
    out_type: _OutType = "int8",
    min_calib_range: Limit = None,
    max_calib_range: Limit = None,
) -> Quantized:
    """Map the calibrated range, or else that of the data, to bytes. Zero stays zero.

    'auto' is uint8 if the calibrated range has no negative number. Bytes pass unchanged.
    """
    if data.dtype in (INT8, UINT8):
        given = calibrated(min_calib_range, max_calib_range)
        limit = reach(*given) if given else P.constant(extremes(data.dtype)[1], FLOAT32)
        return spanning(data, limit)
    if not is_float(data.dtype):
        raise MXNetTypeError(f"data must hold floats or bytes, not {data.dtype}")
    x = data.astype(FLOAT32)
    limit = reach(*_span(x, min_calib_range, max_calib_range))
    return quantized(x, limit, _chosen(out_type, min_calib_range))


@quantize_v2.dtypes
def _(inputs: DTypes, outputs: DTypes, *, out_type: str, min_calib_range: Limit) -> None:
    is_bytes = inputs[0] is not None and inputs[0] in (INT8, UINT8)
    give(outputs, inputs[0] if is_bytes else _chosen(out_type, min_calib_range))


@quantized_operator("quantize_asym", outputs=("output", "scale", "shift"))
def quantize_asym(
    data: Tensor, *, min_calib_range: Limit = None, max_calib_range: Limit = None
) -> Quantized:
    """Give `data * scale + shift` as uint8, with the scale and the shift that make it fit."""
    x = data.astype(FLOAT32)
    low, high = _span(x, min_calib_range, max_calib_range)
    scale = 255 / P.where(P.equal(low, high), 1, high - low)
    shift = 255 - high * scale
    return rounded(x * scale + shift, UINT8), scale.reshape(1), shift.reshape(1)


@quantize_asym.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    give(outputs, UINT8)


@quantized_operator("dequantize", outputs=("output",))
def dequantize(
    data: Tensor, min_range: Tensor, max_range: Tensor, *, out_type: Literal["float32"] = "float32"
) -> Tensor:
    """The real numbers that integers stand for. It undoes `quantize`."""
    if require("data", data, INT8, UINT8, INT32).dtype != UINT8:
        return real(data, min_range, max_range)
    low = number(min_range)
    step = (number(max_range) - low) / 255
    return P.multiply_add(data.astype(FLOAT32), step, low)


@dequantize.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, INT8)
    give(outputs, FLOAT32)


@quantized_operator("requantize")
def requantize(
    data: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    out_type: _OutType = "int8",
    min_calib_range: Limit = None,
    max_calib_range: Limit = None,
) -> Quantized:
    """Narrow int32 sums to bytes, over the calibrated range or else the one that they fill."""
    return quantize_v2(
        real(require("data", data, INT32), min_range, max_range),
        out_type=out_type,
        min_calib_range=min_calib_range,
        max_calib_range=max_calib_range,
    )


@requantize.dtypes
def _(inputs: DTypes, outputs: DTypes, *, out_type: str, min_calib_range: Limit) -> None:
    default(inputs, INT32)
    give(outputs, _chosen(out_type, min_calib_range))
