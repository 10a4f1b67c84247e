"""The products of multi-head attention, on projections that are interleaved by head."""

import math

import remx.primitives as P
from remx.errors import ShapeError
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.primitives import Tensor


def _unweave(x: Tensor, heads: int, parts: int, name: str) -> list[Tensor]:
    """Each of the `parts` projections in `x`, of shape (batch, heads, time, head size)."""
    if x.ndim != 3 or x.shape[2] % (heads * parts):
        raise ShapeError(
            f"{name} has shape {x.shape}, expected (time, batch, {heads * parts} * head size)"
        )
    time, batch, width = x.shape
    woven = x.reshape(time, batch, heads, parts, width // (heads * parts))
    return [woven[:, :, :, part].transpose(1, 2, 0, 3) for part in range(parts)]


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    batch, heads, time, size = queries.shape
    if (batch, size) != (keys.shape[0], keys.shape[3]):
        raise ShapeError(
            f"the queries have batch size {batch} and head size {size}, "
            f"but the keys {keys.shape[0]} and {keys.shape[3]}"
        )
    scores = P.contract(queries * (1 / math.sqrt(size or 1)), P.swap_axes(keys, 2, 3), batch=2)
    return scores.reshape(batch * heads, time, keys.shape[2])


def _mix(attention: Tensor, values: Tensor) -> Tensor:
    batch, heads, sources, size = values.shape
    if attention.ndim != 3 or attention.shape[::2] != (batch * heads, sources):
        raise ShapeError(
            f"attention has shape {attention.shape}, expected ({batch * heads}, ?, {sources}), "
            "that is (batch * heads, queries, keys)"
        )
    time = attention.shape[1]
    mixed = P.contract(attention.reshape(batch, heads, time, sources), values, batch=2)
    return mixed.transpose(2, 0, 1, 3).reshape(time, batch, heads * size)


@operator("_contrib_interleaved_matmul_selfatt_qk")
def self_attention_scores(queries_keys_values: Tensor, *, heads: Count) -> Tensor:
    """Each query times each key over the root of the head size: (batch * heads, time, time).

    The input has the shape (time, batch, heads * 3 * head size): a query, key and value per head.
    """
    queries, keys, _ = _unweave(queries_keys_values, heads, 3, "queries_keys_values")
    return _scores(queries, keys)


@operator("_contrib_interleaved_matmul_selfatt_valatt")
def self_attention_values(
    queries_keys_values: Tensor, attention: Tensor, *, heads: Count
) -> Tensor:
    """The values weighted by `attention`, of shape (time, batch, heads * head size).

    The inputs are laid out as the input and the result of `interleaved_matmul_selfatt_qk`.
    """
    return _mix(attention, _unweave(queries_keys_values, heads, 3, "queries_keys_values")[2])


@operator("_contrib_interleaved_matmul_encdec_qk")
def cross_attention_scores(queries: Tensor, keys_values: Tensor, *, heads: Count) -> Tensor:
    """Each query times each key over the root of the head size: (batch * heads, queries, keys).

    `queries` has the shape (queries, batch, heads * head size), and `keys_values` the shape
    (keys, batch, heads * 2 * head size): a key and a value per head.
    """
    keys, _ = _unweave(keys_values, heads, 2, "keys_values")
    return _scores(_unweave(queries, heads, 1, "queries")[0], keys)


@operator("_contrib_interleaved_matmul_encdec_valatt")
def cross_attention_values(keys_values: Tensor, attention: Tensor, *, heads: Count) -> Tensor:
    """The values weighted by `attention`, of shape (queries, batch, heads * head size).

    The inputs are laid out as `keys_values` and the result of `interleaved_matmul_encdec_qk`.
    """
    return _mix(attention, _unweave(keys_values, heads, 2, "keys_values")[1])
