"""Operators that MXNet counts as experimental."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray, wrappers

if TYPE_CHECKING:  # The package adds the operators.

    def __getattr__(name: str) -> Any: ...


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN, else 0."""
    return data != data


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite, else 0."""
    return 1 - isfinite(data) - isnan(data)


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN, else 0."""
    return data - data == 0


def rand_zipfian(
    true_classes: NDArray, num_sampled: int, range_max: int, ctx: Context | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Draw classes below `range_max`, with replacement, `c` in proportion to log((c+2) / (c+1)).

    Give the classes drawn, how often each of `true_classes` is expected among them, and how often
    each of the drawn ones is.
    """
    span = math.log(range_max + 1)
    exponents = wrappers.uniform(0, span, (num_sampled,), "float64", ctx)
    sampled = exponents.expm1().clip(0, range_max - 1).astype("int64")

    def expected_count(classes: NDArray) -> NDArray:
        return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span)

    return sampled, expected_count(true_classes.as_in_context(sampled.ctx)), expected_count(sampled)
