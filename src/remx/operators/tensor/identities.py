"""Operators that keep the values, and change at most their dtype or their gradient."""

from typing import Literal

import numpy as np

import remx.primitives as P
from remx.graph.dtypes import DType, is_float
from remx.operators.attributes import Count, Scalar
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import Shapes, Solver, same_shape
from remx.operators.tensor.classic import DTypes, with_sparse
from remx.primitives import Tensor


@operator("_copy", "identity", constraints=same_shape)
def copy(data: Tensor) -> Tensor:
    """Give a copy."""
    return data


operator("_copyto", "_npi_copyto", constraints=same_shape, doc="Copy into `out`.")(copy.body)


@operator("_identity_with_attr_like_rhs", constraints=same_shape)
def identity_like(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Give a copy of `lhs`, which has the shape and dtype of `rhs`."""
    return lhs


@operator(*with_sparse("cast_storage"), constraints=same_shape)
def cast_storage(data: Tensor, *, stype: Literal["csr", "default", "row_sparse"]) -> Tensor:
    """Give the same values in the storage type `stype`."""
    return data


@operator("BlockGrad", *with_sparse("stop_gradient"), constraints=same_shape)
def block_grad(data: Tensor) -> Tensor:
    """Pass the values on, and no gradient back."""
    return P.stop_gradient(data)


@operator(*with_sparse("make_loss"), outputs=("loss",), constraints=same_shape)
def make_loss(data: Tensor) -> Tensor:
    """Mark a loss: the values pass on, and their gradient is one, whatever comes back."""
    return P.custom_gradient(data, [data], lambda grad, _: [P.ones_like(data)])


@operator("_contrib_gradientmultiplier", constraints=same_shape)
def gradient_multiplier(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
    """Pass the values on, and the gradient back times `scalar`, which `is_int` only describes."""
    return P.custom_gradient(data, [data], lambda grad, _: [grad * scalar])


@operator(*with_sparse("_contrib_round_ste"), constraints=same_shape)
def round_ste(data: Tensor) -> Tensor:
    """Round, with halves away from zero, and pass the gradient straight through."""
    return P.custom_gradient(P.round_half_away(data), [data], lambda grad, _: [grad])


@operator(*with_sparse("_contrib_sign_ste"), constraints=same_shape)
def sign_ste(data: Tensor) -> Tensor:
    """Give the sign, and pass the gradient straight through."""
    return P.custom_gradient(P.sign(data), [data], lambda grad, _: [grad])


@operator("Cast", "cast", "_npi_cast", "_npx_cast", constraints=same_shape)
def cast(data: Tensor, *, dtype: np.dtype) -> Tensor:
    """Convert to `dtype`. Floats become integers by dropping their fraction."""
    return data.astype(dtype)


@operator("amp_cast", constraints=same_shape)
def amp_cast(data: Tensor, *, dtype: np.dtype) -> Tensor:
    """Convert floats to `dtype`, for mixed precision. Integers stay as they are."""
    return data.astype(dtype) if is_float(data.dtype) else data


@amp_cast.dtypes
def _(inputs: DTypes, outputs: DTypes, *, dtype: DType) -> None:
    outputs[0] = dtype if inputs[0] is None or is_float(inputs[0]) else inputs[0]


def _common_float(dtypes: list[DType], narrow: bool) -> DType:
    floats = [dtype for dtype in dtypes if is_float(dtype)] or dtypes
    return (min if narrow else max)(floats, key=lambda dtype: dtype.itemsize)


@operator(
    "amp_multicast",
    counted_by="num_outputs",
    outputs=lambda attributes: [f"output{i}" for i in range(attributes["num_outputs"])],
)
def amp_multicast(*data: Indices, num_outputs: Count, cast_narrow: bool = False) -> list[Tensor]:
    """Convert floats to the widest type among them, or the narrowest if `cast_narrow`."""
    dtype = _common_float([x.dtype for x in data], cast_narrow)
    return [amp_cast(x, dtype=dtype) for x in data]


@amp_multicast.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    for source, result in zip(shapes.inputs, shapes.outputs):
        solver.equal(result, source)


@amp_multicast.dtypes
def _(inputs: DTypes, outputs: DTypes, *, cast_narrow: bool) -> None:
    if known := [dtype for dtype in inputs if dtype is not None]:
        common = _common_float(known, cast_narrow)
        inputs[:] = [common if dtype is None else dtype for dtype in inputs]
        outputs[:] = [x if x is not None and not is_float(x) else common for x in inputs]
