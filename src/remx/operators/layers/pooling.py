"""Pooling."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import INT32, INT64, extremes
from remx.operators.attributes import Count
from remx.operators.layers.windows import (
    Layout,
    Margins,
    Positives,
    channels_first,
    is_channels_last,
    join_shape,
    per_axis,
    restore_layout,
    split_shape,
)
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor


def first_max(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The maximum over the last axes, whose gradient goes to the first of several ties."""

    def gradient(grad: Tensor, _: Tensor) -> list[Tensor]:
        window = x.shape[axes[0] :]
        narrow = INT32 if product(window) < 2**31 else INT64
        winner = P.argmax(x, axes, keepdims=True).astype(narrow)
        wins = P.equal(P.iota(*window).astype(narrow), winner)
        return [P.where(wins, grad.reshape(winner.shape), 0)]

    return P.custom_gradient(P.reduce_max(x, axes), [x], gradient)


def _window_counts(
    space: Sequence[Any], kernel: Margins, stride: Positives, pad: Margins, convention: str
) -> list[Any]:
    if not kernel or 0 in kernel or len(kernel) != len(space):
        raise ShapeError(f"kernel {kernel} does not fit data with {len(space)} spatial axes")
    if convention == "same" and any(pad):
        raise MXNetValueError("pad cannot be set when pooling_convention is 'same'")
    counts = []
    strides, pads = per_axis("stride", stride, len(kernel), 1), per_axis("pad", pad, len(kernel), 0)
    for size, window, step, margin in zip(space, kernel, strides, pads):
        room = size - 1 if convention == "same" else size + 2 * margin - window
        room += step - 1 if convention == "full" else 0
        if room is not UNKNOWN and room < 0:
            raise ShapeError(
                f"kernel {kernel} is larger than the data {tuple(space)} with its padding"
            )
        counts.append(room // step + 1)
    return counts


def _combine(x: Tensor, rank: int, pool_type: str, p_value: int | None) -> Tensor:
    """Reduce the last `rank` axes."""
    axes = range(x.ndim - rank, x.ndim)
    if pool_type == "max":
        return first_max(x, axes)
    if pool_type != "lp":
        return P.reduce_sum(P.widen(x), axes)
    if p_value is None:
        raise MXNetValueError("p_value is required when pool_type is 'lp'")
    total = P.reduce_sum(P.widen(x) ** p_value, axes)
    if p_value == 1:
        return total
    empty = P.equal(total, 0)
    safe = P.where(empty, 1, total)  # The root is infinitely steep at 0.
    return P.where(empty, 0, P.cbrt(safe) if p_value == 3 else safe ** (1 / p_value))


def _covered(count: Any, window: int, step: int, low: int, high: Any) -> Tensor:
    """How much of each window, the first of which starts at 0, lies in [low, high)."""
    starts = P.iota(count) * step
    return P.maximum(P.minimum(starts + window, high) - P.maximum(starts, low), 1)


@operator("Pooling", "_npx_pooling")
def pooling(
    data: Tensor,
    *,
    kernel: Margins = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Positives = (),
    pad: Margins = (),
    p_value: Count | None = None,
    count_include_pad: bool | None = None,
    layout: Layout = None,
) -> Tensor:
    """Reduce each window of each channel to its maximum, mean, sum or p-norm.

    The convention 'valid' keeps whole windows, 'full' also a last partial one, and 'same' one for
    each stride. A mean counts padding unless `count_include_pad` is False. With `global_pool` the
    window is the whole image.
    """
    rank = data.ndim - 2
    last = is_channels_last(layout, rank)
    x = channels_first(data, last)
    space = x.shape[2:]
    if global_pool:
        result = _combine(x, rank, pool_type, p_value).reshape(*x.shape[:2], *[1] * rank)
        if pool_type == "avg":
            result /= product(space)
        return restore_layout(result.astype(data.dtype), last)

    counts = _window_counts(space, kernel, stride, pad, pooling_convention)
    strides, pads = per_axis("stride", stride, rank, 1), per_axis("pad", pad, rank, 0)
    axes = list(zip(space, counts, kernel, strides, pads))
    # Where sizes vary, a last window may or may not stick out: pad for the worst case.
    slack = [
        {"valid": 0, "full": s - 1, "same": k - 1}[pooling_convention]
        for k, s in zip(kernel, strides)
    ]
    highs = [
        max((n - 1) * s + k - size - p, 0) if isinstance(size, int) else p + extra
        for (size, n, k, s, p), extra in zip(axes, slack)
    ]
    fill = extremes(x.dtype)[0] if pool_type == "max" else 0
    padded = P.pad(x, [(0, 0), (0, 0), *zip(pads, highs)], fill)
    result = _combine(
        P.windows(padded, range(2, x.ndim), kernel, strides), rank, pool_type, p_value
    )
    if pool_type == "avg" and (any(slack) or (count_include_pad is False and any(pads))):
        divisor = P.constant(1, INT64)
        for axis, (size, count, window, step, margin) in enumerate(axes):
            low, high = (
                (margin, margin + size) if count_include_pad is False else (0, size + 2 * margin)
            )
            divisor *= P.along(_covered(count, window, step, low, high), axis, rank)
        result /= divisor.astype(result.dtype)
    elif pool_type == "avg":
        result /= math.prod(kernel)
    return restore_layout(result.astype(data.dtype), last)


@pooling.constraints
def _pooling_shapes(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    rank = len(shapes.data) - 2
    if not 1 <= rank <= 3:
        raise ShapeError(f"data has shape {shapes.data.sizes}; it must have 3, 4 or 5 axes")
    last = is_channels_last(attributes["layout"], rank)
    batch, channels, space = split_shape(shapes.data, last)
    settings = (attributes[name] for name in ("kernel", "stride", "pad", "pooling_convention"))
    counts = [1] * rank if attributes["global_pool"] else _window_counts(space, *settings)
    solver.equal(shapes.output, join_shape(batch, channels, counts, last))
    solver.equal(shapes.data, join_shape(*split_shape(shapes.output, last)[:2], space, last))


operator("Pooling_v1", constraints=_pooling_shapes)(pooling.body)
