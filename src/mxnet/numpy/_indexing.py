"""Functions that read at positions, or find them."""

from collections.abc import Sequence
from typing import Any

import numpy as onp

from mxnet.numpy._dispatch import call, deliver, generated, is_number, is_symbol, operand
from mxnet.numpy._shapes import broadcast_arrays, ravel, reshape, stack
from remx.errors import MXNetValueError

__all__ = [
    "choose", "ix_", "may_share_memory", "nonzero", "shares_memory", "take", "take_along_axis",
    "unravel_index",
]  # fmt: skip

take_along_axis = generated("take_along_axis", "_npi_take_along_axis")


def take(a: Any, indices: Any, axis: Any = None, mode: str = "raise", out: Any = None) -> Any:
    """The slices at `indices` along `axis`, or the elements there of the flattened array.

    An index that lies outside makes it 'raise' an error, 'wrap' around or 'clip'.
    """
    return call(
        "_npi_take", ravel(a) if axis is None else a, indices, axis=axis or 0, mode=mode, out=out
    )


def choose(a: Any, choices: Sequence[Any], out: Any = None, mode: str = "raise") -> Any:
    """For each element, the one in the same place of the choice that `a` numbers."""
    index, *options = broadcast_arrays(a, *choices)
    count = len(options)
    if mode not in ("raise", "wrap", "clip"):
        raise MXNetValueError(f"mode is {mode!r}; it must be 'raise', 'wrap' or 'clip'")
    index = index.astype("int64")
    if mode == "raise":
        index = call("_npi_where_lscalar", index < 0, index, scalar=count)
    else:
        index = index % count if mode == "wrap" else index.clip(0, count - 1)
    return deliver(take_along_axis(stack(options), index[None], 0)[0], out)


def nonzero(a: Any) -> tuple[Any, ...]:
    """For each axis, the positions along it of the elements that are not zero."""
    a = operand(a)
    rows = call("_npx_nonzero", a)
    return tuple(rows[:, axis] for axis in range(max(a.ndim, 1)))


def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    """Turn positions in a flattened array into one index for each axis. A symbol stacks them."""
    if is_number(indices):
        return onp.unravel_index(indices, shape, order)  # type: ignore[call-overload]
    if order not in ("C", "F"):
        raise MXNetValueError(f"order is {order!r}; it must be 'C' or 'F'")
    sizes = (shape,) if is_number(shape) else tuple(shape)
    rows = call("_npi_unravel_index", indices, shape=sizes[::-1] if order == "F" else sizes)
    rows = rows[::-1] if order == "F" else rows
    return rows if is_symbol(rows) else tuple(rows)


def ix_(*args: Any) -> tuple[Any, ...]:
    """Vectors of indices, or masks, shaped so that together they select a block."""
    vectors = [operand(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise MXNetValueError("each index of a block must have one axis")
    vectors = [nonzero(x)[0] if x.dtype == bool else x for x in vectors]
    return tuple(
        reshape(x, [-1 if i == axis else 1 for i in range(len(args))])
        for axis, x in enumerate(vectors)
    )


def shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    """Whether two arrays have an element in common. Arrays are contiguous, so this is exact."""
    return bool(onp.may_share_memory(*(getattr(x, "_data", x) for x in (a, b))))


may_share_memory = shares_memory
