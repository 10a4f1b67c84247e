"""Softmax and its relatives."""

from typing import Annotated, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.graph.dtypes import INT64, working_dtype
from remx.operators.registry import operator
from remx.operators.schema import If, OwnDType
from remx.operators.solver import Shapes, Solver, like_first, same_shape
from remx.primitives import Tensor
from remx.primitives.reductions import Axes


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    return x - P.reduce_max(x, axes, keepdims=True) if x.size else x


def softmax_of(x: Tensor, axes: Axes) -> Tensor:
    """`exp(x) / sum(exp(x))`, without overflow."""
    wide = P.widen(x)
    grown = P.exp(_shifted(wide, axes))
    result = P.custom_gradient(
        grown * (1 / P.reduce_sum(grown, axes, keepdims=True)),
        [wide],
        lambda grad, y: [y * (grad - P.reduce_sum(grad * y, axes, keepdims=True))],
    )
    return result.astype(x.dtype)


def log_softmax_of(x: Tensor, axes: Axes) -> Tensor:
    wide = P.widen(x)
    shifted = _shifted(wide, axes)
    result = P.custom_gradient(
        shifted - P.log(P.reduce_sum(P.exp(shifted), axes, keepdims=True)),
        [wide],
        lambda grad, y: [grad - P.exp(y) * P.reduce_sum(grad, axes, keepdims=True)],
    )
    return result.astype(x.dtype)


def _logits(data: Tensor, temperature: float | None, dtype: np.dtype | None) -> Tensor:
    """The data over the temperature, at least as precise as the result."""
    wide = P.widen(data)
    if dtype is not None and working_dtype(dtype).itemsize > wide.dtype.itemsize:
        wide = wide.astype(dtype)
    return wide if temperature in (None, 1) else wide / temperature


def _refuse_length(use_length: bool | None) -> None:
    if use_length:
        raise MXNetValueError("use_length is set, but only softmax takes lengths")


@operator("softmax", "_npx_softmax")
def softmax(
    data: Tensor,
    length: Annotated[Tensor | None, If("use_length"), OwnDType] = None,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: np.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """Turn `data / temperature` into probabilities along `axis`.

    With `use_length`, only the first `length` entries of each row count; the others give 0.
    """
    logits = _logits(data, temperature, dtype)
    if length is None:
        return softmax_of(logits, axis).astype(dtype or data.dtype)
    counts = P.expand_dims(length.astype(INT64), axis) if data.ndim > 1 else length.astype(INT64)
    inside = P.positions(data.shape, axis) < counts
    masked = P.where(inside, logits, P.where(counts > 0, P.constant(-np.inf, logits.dtype), 0))
    return P.where(inside, softmax_of(masked, axis), 0).astype(dtype or data.dtype)


@softmax.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    like_first(solver, shapes)
    if shapes.length is not None:
        axis = P.normalize_axis(axis, len(shapes.data))
        rows = (*shapes.data[:axis], *shapes.data[axis + 1 :])
        solver.equal(shapes.length, rows or (1,), "the shape of data without `axis`")


@operator("log_softmax", "_npx_log_softmax", constraints=same_shape)
def log_softmax(
    data: Tensor,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: np.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """The logarithm of `softmax`, accurate for unlikely entries too."""
    _refuse_length(use_length)
    return log_softmax_of(_logits(data, temperature, dtype), axis).astype(dtype or data.dtype)


@operator("softmin", constraints=same_shape)
def softmin(
    data: Tensor,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: np.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """The `softmax` of `-data`."""
    _refuse_length(use_length)
    return softmax_of(-_logits(data, temperature, dtype), axis).astype(dtype or data.dtype)


@operator("SoftmaxActivation", constraints=same_shape)
def softmax_activation(
    data: Tensor, *, mode: Literal["instance", "channel"] = "instance"
) -> Tensor:
    """`softmax` over each whole sample, or over the channels at each position."""
    return softmax_of(data, range(1, data.ndim) if mode == "instance" else 1)


@operator("softmax_cross_entropy")
def softmax_cross_entropy(data: Tensor, label: Annotated[Tensor, OwnDType]) -> Tensor:
    """The sum over the rows of `-log_softmax(data)[label]`."""
    classes = P.checked_indices(label, data.shape[1], "a label")
    chosen = P.equal(P.positions(data.shape, 1), classes[:, None])
    losses = P.where(chosen, -log_softmax_of(P.widen(data), 1), 0)
    return P.reduce_sum(losses).reshape(1).astype(data.dtype)


@softmax_cross_entropy.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.output, (1,))
    solver.rank(shapes.data, 2, "(batch, classes)")
    solver.equal(shapes.label, (shapes.data[0],), "a class for each row of data")
