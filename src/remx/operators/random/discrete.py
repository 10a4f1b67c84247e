"""Samplers of integers, classes and orders."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import FLOAT64, INT32, INT64, DType, extremes, is_float
from remx.operators.attributes import Count, Scalar
from remx.operators.random.distributions import Sizes
from remx.operators.registry import operator
from remx.operators.solver import like_first
from remx.operators.tensor.classic import reduced_shape
from remx.operators.tensor.creation import as_declared, settled
from remx.primitives import Tensor, sampling


@operator("_random_randint", "_npi_random_randint", "random_randint", constraints=as_declared)
def randint(
    *,
    low: Scalar,
    high: Scalar,
    shape: Sizes | None = None,
    ctx: str = "",
    dtype: np.dtype | None = None,
) -> Tensor:
    """Draw integers evenly from `low` up to but not including `high`; int32 by default."""
    dtype = INT32 if dtype is None else dtype
    if dtype.kind not in "iu":
        raise MXNetTypeError(f"dtype is {dtype}; it must be an integer type")
    least, most = extremes(dtype)
    start, stop = P.constant(low, INT64), P.constant(high, INT64)
    holds = (start < stop) & (start >= least) & (stop - 1 <= min(most, extremes(INT64)[1]))
    for bound in (P.constant(low, FLOAT64), P.constant(high, FLOAT64)):
        holds &= P.equal(bound, P.floor(bound))
    message = f"randint needs integers with low < high, in the range of {dtype}"
    start = P.require(start, holds, message, MXNetValueError)
    return P.random_sample("integers", [start, stop], settled(shape), dtype)


@randint.dtypes
def _(inputs: list[Any], outputs: list[Any], *, dtype: DType | None) -> None:
    outputs[0] = INT32 if dtype is None else dtype


@operator(
    "_sample_multinomial",
    "sample_multinomial",
    outputs=lambda attributes: ("output0", "output1") if attributes["get_prob"] else ("output",),
)
def multinomial(
    data: Tensor, *, shape: Sizes | None = None, get_prob: bool = False, dtype: np.dtype = INT32
) -> tuple[Tensor, ...]:
    """Draw class numbers, of `shape`, from each distribution along the last axis of `data`.

    With `get_prob`, also give the logarithm of each drawn entry of `data`, which has a gradient.
    """
    if data.ndim == 0 or data.shape[-1] == 0:
        raise ShapeError(f"data of shape {data.shape} has no classes to draw from")
    *batch, classes = data.shape
    most = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else extremes(dtype)[1]
    if classes - 1 > most or (is_float(dtype) and dtype.kind != "f"):
        raise MXNetValueError(f"{dtype} cannot number {classes} classes; choose a wider dtype")
    weights = data.reshape(product(batch), classes)
    drawn = sampling.categorical(weights, product(shape or ()))
    final = reduced_shape((*batch, *(shape or ())))
    chosen = [P.log(P.take_along_axis(weights, drawn, 1)).reshape(final)] if get_prob else []
    return drawn.astype(dtype).reshape(final), *chosen


@multinomial.dtypes
def _(inputs: list[Any], outputs: list[Any], *, dtype: DType) -> None:
    outputs[:] = [dtype, inputs[0]][: len(outputs)]


@operator("_sample_unique_zipfian", outputs=("output0", "output1"))
def unique_zipfian(*, range_max: Count, shape: Sizes | None = None) -> tuple[Tensor, ...]:
    """Fill each row with distinct integers below `range_max`, and count the draws that it took.

    A draw gives `k` with a chance in proportion to `log((k + 2) / (k + 1))`.
    """
    if shape is None or len(shape) != 2 or shape[1] > range_max:
        raise ShapeError(f"shape is {shape}; it must be (rows, at most range_max={range_max})")
    return sampling.unique_zipfian(range_max, *shape)


@unique_zipfian.dtypes
def _(inputs: list[Any], outputs: list[Any]) -> None:
    outputs[:] = INT64, INT64


@operator("_shuffle", "_npi_shuffle", "shuffle", constraints=like_first)
def shuffle(data: Tensor) -> Tensor:
    """Put the slices along the first axis in random order."""
    if data.ndim == 0 or data.size == 0:
        return data
    return P.gather(data, sampling.permutation(data.shape[0]))
