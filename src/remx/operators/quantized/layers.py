"""The quantized twins of the layers. Each gives integers and the range that they span."""

from functools import reduce
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import FLOAT32, INT32
from remx.operators.attributes import Count
from remx.operators.layers.convolution import convolution
from remx.operators.layers.dense import fully_connected
from remx.operators.layers.normalization import batch_norm
from remx.operators.layers.pooling import pooling
from remx.operators.layers.recurrent import rnn
from remx.operators.layers.windows import is_channels_last
from remx.operators.quantized.ranges import (
    INT8,
    UINT8,
    DTypes,
    Limit,
    Quantized,
    calibrated,
    default,
    give,
    number,
    per,
    quantized,
    quantized_operator,
    reach,
    real,
    require,
    rounded,
    single_numbers,
    spanning,
    sums,
    unit,
)
from remx.operators.schema import Attributes, InputSlot, State, Unless, When
from remx.operators.solver import Shapes, Solver
from remx.operators.tensor.indexing import embedding
from remx.primitives import Tensor

_Bias = Annotated[Tensor | None, Unless("no_bias")]


def _bytes(name: str, x: Tensor) -> Tensor:
    return require(name, x, INT8, UINT8)


def widened(data: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The compiler looks through these casts, and multiplies the bytes themselves."""
    return _bytes("data", data).astype(INT32), require("weight", weight, INT8).astype(INT32)


def _with_bias(total: Tensor, axis: int, data_unit: Tensor, weight: Any, bias: Any) -> Quantized:
    """`weight` and `bias` come with their ranges. The channels of `total` are along `axis`."""
    size, axis = data_unit * unit(*weight), axis % total.ndim
    if size.ndim:
        if size.shape != (total.shape[axis],):
            raise ShapeError(
                f"the weight's range has shape {size.shape}; "
                f"it must have 1 entry, or {total.shape[axis]}"
            )
        size = P.along(size, axis, total.ndim)
    if bias[0] is not None:
        shift = P.along(real(require("bias", bias[0], INT8, INT32), *bias[1:]), axis, total.ndim)
        total += P.rint(shift * per(1, size)).astype(INT32)
    return sums(total, size)


@quantized_operator("quantized_conv", convolution)
def quantized_conv(
    data: Tensor,
    weight: Tensor,
    bias: _Bias,
    min_data: Tensor,
    max_data: Tensor,
    min_weight: Tensor,
    max_weight: Tensor,
    min_bias: _Bias,
    max_bias: _Bias,
    **attributes: Any,
) -> Quantized:
    """`Convolution` of bytes, in int32. The weight's range may have an entry for each filter."""
    total = convolution(*widened(data, weight), **attributes)
    axis = -1 if is_channels_last(attributes["layout"], data.ndim - 2) else 1
    size = unit(data, number(min_data), number(max_data))
    filters = weight, min_weight, max_weight
    return _with_bias(total, axis, size, filters, (bias, min_bias, max_bias))


@quantized_operator("quantized_fully_connected", fully_connected)
def quantized_fully_connected(
    data: Tensor,
    weight: Tensor,
    bias: _Bias,
    min_data: Tensor,
    max_data: Tensor,
    min_weight: Tensor,
    max_weight: Tensor,
    min_bias: _Bias,
    max_bias: _Bias,
    **attributes: Any,
) -> Quantized:
    """`FullyConnected` of bytes, in int32. The weight's range may have an entry for each row."""
    if attributes["flatten"] and data.ndim > 2:  # Words of four run along the last axis.
        data = data.reshape(data.shape[0], product(data.shape[1:]))
    total = fully_connected(*widened(data, weight), **attributes)
    size = unit(data, number(min_data), number(max_data))
    rows = weight, min_weight, max_weight
    return _with_bias(total, -1, size, rows, (bias, min_bias, max_bias))


@quantized_conv.dtypes
@quantized_fully_connected.dtypes
def _(inputs: DTypes, outputs: DTypes, *, no_bias: bool) -> None:
    default(inputs, *[INT8] * (2 if no_bias else 3))
    give(outputs, INT32)


@quantized_operator("quantized_pooling", pooling)
def quantized_pooling(
    data: Tensor, min_data: Tensor, max_data: Tensor, **attributes: Any
) -> Quantized:
    """`Pooling` of bytes by their maximum or mean, in the same range."""
    _bytes("data", data)
    if attributes["pool_type"] == "max":
        return pooling(data, **attributes), min_data, max_data
    if attributes["pool_type"] != "avg":
        raise MXNetValueError("pool_type must be 'max' or 'avg', which stay in the data's range")
    return rounded(pooling(data.astype(FLOAT32), **attributes), data.dtype), min_data, max_data


@quantized_operator("quantized_act")
def quantized_act(
    data: Tensor, min_data: Tensor, max_data: Tensor, *, act_type: Literal["relu"]
) -> Quantized:
    """The rectifier on bytes, in the same range."""
    return P.maximum(_bytes("data", data), 0), min_data, max_data


@quantized_operator("quantized_flatten", constraints=single_numbers)
def quantized_flatten(data: Tensor, min_data: Tensor, max_data: Tensor) -> Quantized:
    """Make each sample one row."""
    return data.reshape(*data.shape[:1], product(data.shape[1:])), min_data, max_data


@quantized_pooling.dtypes
@quantized_act.dtypes
@quantized_flatten.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, INT8)
    give(outputs, inputs[0])


def _vectors(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    single_numbers(solver, shapes)
    batch_norm.constrain(solver, Shapes(shapes.inputs[:5], shapes.outputs[:1]), attributes)


@quantized_operator("quantized_batch_norm", batch_norm, constraints=_vectors)
def quantized_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: State,
    moving_var: State,
    min_data: Tensor,
    max_data: Tensor,
    **attributes: Any,
) -> Quantized:
    """`BatchNorm` of bytes by the moving statistics, as int8 over the calibrated range."""
    given = calibrated(attributes.pop("min_calib_range"), attributes.pop("max_calib_range"))
    if given is None or attributes["output_mean_var"]:
        raise MXNetValueError("it needs min_calib_range and max_calib_range, and gives no mean")
    x = real(_bytes("data", data), min_data, max_data)
    settings = attributes | {"use_global_stats": True}
    (y,) = batch_norm(x, gamma, beta, moving_mean, moving_var, **settings)
    return quantized(y, reach(*given), INT8)


@quantized_batch_norm.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, INT8)
    give(outputs, INT8)


@quantized_operator("quantized_embedding", embedding)
def quantized_embedding(
    data: Tensor, weight: Tensor, min_weight: Tensor, max_weight: Tensor, **attributes: Any
) -> Quantized:
    """Replace each index by that row of an int8 table."""
    return embedding(data, require("weight", weight, INT8), **attributes), min_weight, max_weight


@quantized_embedding.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, FLOAT32, INT8)
    give(outputs, INT8)


def _pair(solver: Solver, shapes: Shapes) -> None:
    single_numbers(solver, shapes)
    solver.equal(shapes.rhs, shapes.lhs)
    solver.equal(shapes.output, shapes.lhs)


@quantized_operator("quantized_elemwise_add", constraints=_pair)
def quantized_elemwise_add(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: Limit = None,
    max_calib_range: Limit = None,
) -> Quantized:
    """The sum, as int32, or as bytes over a calibrated range: unsigned if both operands are."""
    total = real(_bytes("lhs", lhs), lhs_min, lhs_max) + real(_bytes("rhs", rhs), rhs_min, rhs_max)
    if given := calibrated(min_calib_range, max_calib_range):
        return quantized(total, reach(*given), UINT8 if lhs.dtype == rhs.dtype == UINT8 else INT8)
    limit = number(reach(lhs_min, lhs_max) + reach(rhs_min, rhs_max))
    return spanning(P.rint(total * per(2.0**31, limit)).astype(INT32), limit)


@quantized_elemwise_add.dtypes
def _(inputs: DTypes, outputs: DTypes, *, min_calib_range: Limit) -> None:
    default(inputs, INT8, INT8)
    narrow = UINT8 if inputs[0] == inputs[1] == UINT8 else INT8
    give(outputs, INT32 if min_calib_range is None else narrow)


@quantized_operator(
    "quantized_elemwise_mul",
    constraints=_pair,
    outputs=lambda given: ("output", "min_output", "max_output")[
        : 1 if given["enable_float_output"] else 3
    ],
)
def quantized_elemwise_mul(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: Limit = None,
    max_calib_range: Limit = None,
    enable_float_output: bool = False,
) -> tuple[Tensor, ...]:
    """The product, as int32, as int8 over a calibrated range, or as float32 with no range."""
    products = _bytes("lhs", lhs).astype(INT32) * _bytes("rhs", rhs).astype(INT32)
    size = unit(lhs, lhs_min, lhs_max) * unit(rhs, rhs_min, rhs_max)
    if enable_float_output:
        return (products.astype(FLOAT32) * size,)
    if given := calibrated(min_calib_range, max_calib_range):
        return quantized(products.astype(FLOAT32) * size, reach(*given), INT8)
    return sums(products, size)


@quantized_elemwise_mul.dtypes
def _(
    inputs: DTypes, outputs: DTypes, *, min_calib_range: Limit, enable_float_output: bool
) -> None:
    default(inputs, INT8, INT8)
    give(outputs, FLOAT32 if enable_float_output else INT32 if min_calib_range is None else INT8)


def _parts_then_ranges(attributes: Attributes) -> list[InputSlot]:
    if attributes["num_args"] > 1 << 16:
        raise MXNetValueError(f"num_args is {attributes['num_args']}, which is too many")
    names = [f"arg{number}" for number in range(attributes["num_args"])]
    ends = [f"{name}_{end}" for name in names for end in ("min", "max")]
    return [InputSlot(name) for name in (*names, *ends)]


@quantized_operator("quantized_concat", constraints=single_numbers, slots=_parts_then_ranges)
def quantized_concat(*data: Tensor, num_args: Count, dim: int = 1) -> Quantized:
    """Join `num_args` arrays of bytes, over the widest range. Each one's range follows them all."""
    parts = list(zip(data, data[num_args::2], data[num_args + 1 :: 2]))
    limit = number(reduce(P.maximum, [reach(low, high) for _, low, high in parts]))
    dtype = UINT8 if all(_bytes("data", x).dtype == UINT8 for x in data[:num_args]) else INT8
    joined = P.concatenate([quantized(real(*part), limit, dtype)[0] for part in parts], dim)
    return spanning(joined, limit)


@quantized_concat.dtypes
def _(inputs: DTypes, outputs: DTypes, *, num_args: int) -> None:
    default(inputs, *[INT8] * num_args)
    give(outputs, UINT8 if all(dtype == UINT8 for dtype in inputs[:num_args]) else INT8)


@quantized_operator("quantized_rnn", rnn, outputs=rnn.output_names)
def quantized_rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Annotated[Tensor | None, When(lambda given: given["mode"] == "lstm")],
    data_scale: Tensor,
    data_shift: Tensor,
    **attributes: Any,
) -> list[Tensor]:
    """`RNN` on data from `quantize_asym`. The weights and the results are float32."""
    if attributes["use_sequence_length"]:
        raise MXNetValueError("use_sequence_length is not available for quantized data")
    x = (require("data", data, UINT8).astype(FLOAT32) - number(data_shift)) / number(data_scale)
    return rnn(x, parameters, state, state_cell, **attributes)


@quantized_rnn.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, UINT8)
    give(outputs, FLOAT32)
