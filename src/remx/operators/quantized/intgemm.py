"""Products of bytes whose scales the caller keeps. A prepared weight is a plain int8 matrix."""

from typing import Annotated, Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph.dtypes import FLOAT32, INT32
from remx.operators.attributes import Count
from remx.operators.layers.dense import fully_connected
from remx.operators.quantized.layers import widened
from remx.operators.quantized.ranges import INT8, DTypes, default, number, quantized, require
from remx.operators.registry import operator
from remx.operators.schema import Unless, When
from remx.operators.solver import Shapes, Solver, like_first
from remx.primitives import Tensor


def _intgemm(name: str, **options: Any) -> Any:
    return operator(f"_contrib_intgemm_{name}", f"_npx_intgemm_{name}", **options)


def _scaled(solver: Solver, shapes: Shapes) -> None:
    if shapes.maxabs is not None and shapes.maxabs.sizes is None:
        solver.equal(shapes.maxabs, (1,))
    like_first(solver, shapes)


@_intgemm("maxabsolute")
def maxabsolute(data: Tensor) -> Tensor:
    """The largest absolute value, with shape (1,)."""
    if data.size == 0:
        return P.full((1,), 0, data.dtype)
    return P.reduce_max(abs(data), range(data.ndim)).reshape(1)


@_intgemm("prepare_data", constraints=_scaled)
def prepare_data(data: Tensor, maxabs: Tensor) -> Tensor:
    """Scale float32 so that `maxabs` becomes 127, and round to int8 within -127 and 127."""
    return quantized(require("data", data, FLOAT32), number(maxabs), INT8)[0]


@_intgemm("prepare_weight", constraints=_scaled)
def prepare_weight(
    weight: Tensor,
    maxabs: Annotated[Tensor | None, Unless("already_quantized")] = None,
    *,
    already_quantized: bool = False,
) -> Tensor:
    """Quantize a weight for `intgemm_fully_connected`, as `intgemm_prepare_data` does."""
    return require("weight", weight, INT8) if maxabs is None else prepare_data(weight, maxabs)


@prepare_data.dtypes
@prepare_weight.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, INT8 if len(inputs) == 1 else FLOAT32)
    outputs[0] = INT8


@_intgemm("take_weight")
def take_weight(weight: Tensor, indices: Tensor) -> Tensor:
    """Select rows of a prepared weight."""
    if not weight.ndim:
        raise ShapeError("weight has no axes, so it has no rows")
    rows = P.checked_indices(require("indices", indices, INT32), weight.shape[0])
    return P.gather(require("weight", weight, INT8), rows)


@take_weight.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    default(inputs, INT8, INT32)
    outputs[0] = INT8


@_intgemm("fully_connected")
def intgemm_fully_connected(
    data: Tensor,
    weight: Tensor,
    scaling: Annotated[Tensor | None, When(lambda given: given["out_type"] == "float32")] = None,
    bias: Annotated[Tensor | None, Unless("no_bias")] = None,
    *,
    num_hidden: Count,
    no_bias: bool = False,
    flatten: bool = True,
    out_type: Literal["float32", "int32"] = "float32",
) -> Tensor:
    """`data @ weight.T * scaling + bias` for a prepared weight; int32 results have no scaling.

    Data in float32 is quantized by its largest value, which `scaling` then need not account for.
    """
    factor = None if scaling is None else number(scaling)
    if data.dtype == FLOAT32:
        limit = maxabsolute(data)
        data = prepare_data(data, limit)
        factor = None if factor is None else factor * number(limit) / 127
    total = fully_connected(*widened(data, weight), num_hidden=num_hidden, flatten=flatten)
    result = total if factor is None else total.astype(FLOAT32) * factor
    if bias is None:
        return result
    return result + require("bias", bias, result.dtype).reshape(num_hidden)


@intgemm_fully_connected.constraints
def _(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    if shapes.scaling is not None and shapes.scaling.sizes is None:
        solver.equal(shapes.scaling, (1,))
    fully_connected.constrain(solver, shapes, attributes)


@intgemm_fully_connected.dtypes
def _(inputs: DTypes, outputs: DTypes, *, out_type: str) -> None:
    outputs[0] = dtype = np.dtype(out_type)
    default(inputs, FLOAT32, INT8, dtype)
