"""ONNX's operators that make, move and pick elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, product
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64
from remx.operators.attributes import parse_dtype
from remx.operators.onnx.program import from_literal
from remx.operators.onnx.table import choice, defines
from remx.primitives import Tensor

_ENDLESS = 2**31 - 1  # Exporters write "to the end" as this number or a greater one.


@defines("Constant")
def _constant(*, value: dict[str, Any]) -> Tensor:
    return from_literal(value)


@defines("ConstantOfShape", known=["shape"])
def _filled(shape: list[Dim], *, value: dict[str, Any] | None = None) -> Tensor:
    fill = P.constant(0, FLOAT32) if value is None else from_literal(value).reshape(())
    return P.broadcast_to(fill, shape)


@defines("Shape")
def _shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = [P.constant(size, INT64) for size in x.shape[start:end]]
    return P.stack(sizes) if sizes else P.iota(0)


@defines("Size")
def _size(x: Tensor) -> Tensor:
    return P.constant(x.size, INT64)


@defines("Range", known=["start", "limit", "delta"])
def _range(start: Any, limit: Any, delta: Any, *, dtype: str, stash_type: int = 1) -> Tensor:
    """The importer supplies `dtype`."""
    if isinstance(delta, float):
        steps = P.iota(max(math.ceil((limit - start) / delta), 0)).astype(FLOAT64)
    else:
        steps = P.iota(max(-((start - limit) // delta), 0))
    return (steps * delta + start).astype(parse_dtype(dtype))


@defines("Reshape", known=["shape"])
def _reshape(x: Tensor, shape: list[Dim], *, allowzero: int = 0) -> Tensor:
    return x.reshape([x.shape[a] if n == 0 and not allowzero else n for a, n in enumerate(shape)])


@defines("Flatten")
def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(product(x.shape[:axis]), product(x.shape[axis:]))


@defines("Squeeze", known=["axes"])
def _squeeze(x: Tensor, axes: list[int] | None = None) -> Tensor:
    return P.drop_axes(x, [a for a, n in enumerate(x.shape) if n == 1] if axes is None else axes)


@defines("Unsqueeze", known=["axes"])
def _unsqueeze(x: Tensor, axes: list[int] | int) -> Tensor:
    listed = [axes] if isinstance(axes, int) else axes
    for axis in sorted(P.normalize_axes(listed, x.ndim + len(listed))):
        x = P.expand_dims(x, axis)
    return x


@defines("Transpose")
def _transpose(x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return x.transpose(perm)


@defines("Expand", known=["shape"])
def _expand(x: Tensor, shape: list[Dim]) -> Tensor:
    return P.broadcast_to(x, P.broadcast_shapes(x.shape, tuple(shape)))


@defines("Tile", known=["repeats"])
def _tile(x: Tensor, repeats: list[Dim]) -> Tensor:
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = x.reshape([n for size in x.shape for n in (1, size)])
    return P.broadcast_to(spaced, itertools.chain(*pairs)).reshape([a * b for a, b in pairs])


@defines("Concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    return P.concatenate(parts, axis)


@defines("Split", known=["split"])
def _split(
    x: Tensor, split: list[Dim] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    if split is None:
        split = [-(-x.shape[axis] // (num_outputs or outputs))] * (num_outputs or outputs)
    elif sum(split) != x.shape[axis]:
        raise ShapeError(f"parts of {split} do not make up axis {axis} of {x.shape}")
    edges = [0, *itertools.accumulate(split)]
    return [P.slice_axis(x, axis, *ends) for ends in itertools.pairwise(edges)]


@defines("Slice", known=["starts", "ends", "axes", "steps"])
def _slice(
    x: Tensor, starts: list[Dim], ends: list[Dim], axes: Any = None, steps: Any = None
) -> Tensor:
    count = len(starts)
    for axis, start, end, step in zip(axes or range(count), starts, ends, steps or [1] * count):
        endless = isinstance(end, int) and (end if step > 0 else -end) >= _ENDLESS
        start = max(start, -x.shape[axis]) if step < 0 else start  # Python would give nothing.
        x = P.slice_axis(x, axis, start, None if endless else end, step)
    return x


@defines("Pad", known=["pads", "axes"])
def _pad(
    x: Tensor, pads: list[Dim], value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    chosen = P.normalize_axes(axes, x.ndim)
    widths = dict(zip(chosen, zip(pads[: len(chosen)], pads[len(chosen) :], strict=True)))
    if mode == "constant":
        fill = value.reshape(()) if isinstance(value, Tensor) else value or 0
        return P.pad(x, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], fill)
    for axis, (low, high) in widths.items():
        x = P.slice_axis(x, axis, max(-low, 0), high if high < 0 else None)
        low, high = max(low, 0), max(high, 0)
        if low or high:
            size = x.shape[axis]
            at, period = P.iota(size + low + high) - low, max(2 * size - 2, 1)
            mirrored = P.minimum(at % period, period - at % period)
            source = choice("mode", mode, {"edge": at, "wrap": at % size, "reflect": mirrored})
            x = P.take(x, source, axis)
    return x


@defines("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    number = None if indices.ndim else P.constant_value(indices)
    if number is not None:
        return x[(slice(None),) * P.normalize_axis(axis, x.ndim) + (number,)]
    return P.take(x, P.checked_indices(indices, x.shape[axis]), axis)


def _grid(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    grid = [P.positions(indices.shape, each) for each in range(x.ndim)]
    grid[axis] = P.checked_indices(indices, x.shape[axis])
    return grid


@defines("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return P.gather(x, *_grid(x, indices, axis))


def _coordinates(x: Tensor, indices: Tensor, batch_dims: int = 0) -> list[Tensor]:
    leading = [P.positions(indices.shape[:-1], axis) for axis in range(batch_dims)]
    fields = range(indices.shape[-1])
    return [
        *leading,
        *[P.checked_indices(indices[..., n], x.shape[batch_dims + n]) for n in fields],
    ]


@defines("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return P.gather(x, *_coordinates(x, indices, batch_dims))


def _scatter(x: Tensor, places: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    accumulate = choice("reduction", reduction, {"none": False, "add": True})
    return P.scatter(x, places, updates, accumulate=accumulate)


@defines("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scatter(x, _grid(x, indices, axis), updates, reduction)


@defines("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scatter(x, _coordinates(x, indices), updates, reduction)


@defines("OneHot", known=["depth"])
def _one_hot(indices: Tensor, depth: Any, values: Tensor, *, axis: int = -1) -> Tensor:
    count = int(depth[0] if isinstance(depth, list) else depth)
    classes = P.expand_dims(indices.astype(INT64), axis)
    classes = P.where(classes < 0, classes + count, classes)
    return P.where(
        P.equal(classes, P.along(P.iota(count), axis, classes.ndim)), values[1], values[0]
    )


@defines("Trilu")
def _triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    above = (
        P.positions(x.shape, -1) - P.positions(x.shape, -2) - (0 if k is None else k.reshape(()))
    )
    return P.where(above >= 0 if upper else above <= 0, x, 0)


@defines("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    block, depth = (blocksize, blocksize), channels // blocksize**2
    if choice("mode", mode, {"DCR": True, "CRD": False}):
        x = x.reshape(batch, *block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, depth, *block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, depth, height * blocksize, width * blocksize)


@defines("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int) -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape(batch, channels, rows, blocksize, columns, blocksize).transpose(0, 3, 5, 1, 2, 4)
    return x.reshape(batch, channels * blocksize**2, rows, columns)


@defines("Dropout", known=["training_mode"])
def _dropout(
    x: Tensor, ratio: Any = None, training_mode: bool = False, *, seed: int = 0
) -> list[Tensor]:
    if training_mode:
        raise MXNetValueError("training_mode is not supported")
    return [x, P.full(x.shape, True, bool)]
