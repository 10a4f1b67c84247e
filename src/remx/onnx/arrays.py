"""Primitives that move, reduce, multiply or sort, in ONNX."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes

import remx.primitives as P
from remx.graph import Size, Spec, product, same
from remx.graph.dtypes import INT64, is_float
from remx.onnx.calls import Applied, call, carried, carrier, ints, lowers
from remx.operators.detection.sampling import Mix
from remx.primitives import Tensor
from remx.primitives.contraction import Contract
from remx.primitives.convolution import Convolve, ConvolveBack
from remx.primitives.indexing import Gather, Scatter
from remx.primitives.linalg import Determinant
from remx.primitives.movement import Assemble, Overlay, Pad, Windows
from remx.primitives.reductions import ArgReduce, CumulativeSum, Reduce
from remx.primitives.sorting import ArgSort, LexSort, Sort, argsort
from remx.primitives.sources import Iota
from remx.primitives.views import Broadcast, Reshape, Slice, Transpose

_BEFORE_THE_START = -(2**63)


@lowers(Reshape)
def _reshape(node: Applied, x: Tensor) -> Tensor:
    while isinstance(x.primitive, Reshape):
        x = x.inputs[0]
    if P.same_shape(x.shape, node.shape):
        return x
    varying = [type(size) is Size for size in node.shape]
    if any(same(size, 0) for size in node.shape):
        return call("Reshape", node.spec, x, ints(node.shape), allowzero=1)
    if sum(varying) == 1:
        return call(
            "Reshape", node.spec, x, ints(-1 if v else n for n, v in zip(node.shape, varying))
        )
    return call("Reshape", node.spec, x, ints(node.shape))


@lowers(Transpose)
def _transpose(node: Applied, x: Tensor) -> Tensor:
    return call("Transpose", node.spec, x, perm=node.primitive.axes)


@lowers(Broadcast)
def _broadcast(node: Applied, x: Tensor) -> Tensor:
    return call("Expand", node.spec, x, ints(node.shape))


@lowers(Slice)
def _slice(node: Applied, x: Tensor) -> Tensor:
    cut, ranges = node.primitive, []
    for axis, (start, step, size) in enumerate(zip(cut.starts, cut.steps, cut.sizes)):
        if step != 1 or not same(size, x.shape[axis]):
            stop = start + size * step
            if step < 0:  # A negative end would count from the back.
                stop = _BEFORE_THE_START if same(stop, -1) else stop - x.shape[axis]
            ranges.append((start, stop, axis, step))
    return call("Slice", node.spec, x, *map(ints, zip(*ranges))) if ranges else x


@lowers(Iota)
def _iota(node: Applied) -> Tensor:
    bounds = (P.constant(bound, INT64) for bound in (0, node.size, 1))
    return call("Range", Spec((node.size,), INT64), *bounds).reshape(node.shape)


def _placed(base: Tensor, view: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    """`base` with `values` written where the primitive `view` would read."""
    places = Tensor(view, (P.iota(*base.shape),))
    flat = Tensor(Scatter(accumulate), (base.reshape(base.size), values, places))
    return flat.reshape(base.shape)


@lowers(Pad)
def _pad(node: Applied, x: Tensor, fill: Tensor) -> Tensor:
    starts, steps = node.primitive.starts, node.primitive.steps
    if any(step != 1 for step in steps):
        return _placed(P.broadcast_to(fill, node.shape), Slice(starts, steps, x.shape), x)
    ends = [whole - start - size for whole, start, size in zip(node.shape, starts, x.shape)]
    return carried("Pad", node.spec, x, ints([*starts, *ends]), fill.astype(carrier(x.dtype)))


@lowers(Assemble)
def _assemble(node: Applied, *parts: Tensor) -> Tensor:
    starts = node.primitive.starts
    moving = {axis for start in starts for axis, at in enumerate(start) if not same(at, 0)}
    if len(moving) == 1 and set(node.primitive.steps) == {1}:
        (axis,) = moving
        order = sorted(range(len(parts)), key=lambda number: starts[number][axis])
        return call("Concat", node.spec, *[parts[number] for number in order], axis=axis)
    result = P.zeros_like(node)
    for region, part in zip(node.primitive.regions(parts), parts):
        result = _placed(result, region, part) if part.size else result
    return result


def _taken(x: Tensor, index: Tensor, axis: int) -> Tensor:
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return call("Gather", Spec(shape, x.dtype), x, index, axis=axis)


@lowers(Windows)
def _windows(node: Applied, x: Tensor) -> Tensor:
    for axis, size, stride, dilation in node.primitive.geometry():
        index = P.iota(node.shape[axis], 1) * stride + P.iota(size) * dilation
        x = P.move_axis(_taken(x, index, axis), axis + 1, -1)
    return x


@lowers(Overlay)
def _overlay(node: Applied, x: Tensor) -> Tensor:
    return _placed(P.zeros_like(node), node.primitive.windows, x, accumulate=True)


def _as_rows(x: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """`x` with the indexed axes merged, and the one index that stands for all."""
    row = indices[0]
    for index, size in zip(indices[1:], x.shape[1:]):
        row = row * size + index
    return x.reshape(product(x.shape[: len(indices)]), *x.shape[len(indices) :]), row


@lowers(Gather)
def _gather(node: Applied, x: Tensor, *indices: Tensor) -> Tensor:
    return _taken(*_as_rows(x, indices), 0) if indices else x


@lowers(Scatter)
def _scatter(node: Applied, x: Tensor, values: Tensor, *indices: Tensor) -> Tensor:
    if not indices:
        return x + values if node.primitive.accumulate else values
    if values.size == 0:
        return x
    # Not ScatterND: ONNX Runtime shares that among threads, which race on repeated indices.
    rows, row = _as_rows(P.widen(x) if is_float(x.dtype) else x, indices)
    shape = (row.size, *rows.shape[1:])
    places = P.broadcast_to(P.along(row.reshape(row.size), 0, rows.ndim), shape)
    updates = values.astype(carrier(rows.dtype)).reshape(shape)
    reduction = "add" if node.primitive.accumulate else "none"
    result = carried("ScatterElements", rows.spec, rows, places, updates, reduction=reduction)
    return result.reshape(x.shape).astype(x.dtype)


@lowers(Reduce)
def _reduce(node: Applied, x: Tensor) -> Tensor:
    if x.size == 0:
        return P.full(node.shape, node.primitive.identity(x.dtype), x.dtype)
    op_type = f"Reduce{node.primitive.operation.title()}"
    return carried(op_type, node.spec, x, ints(node.primitive.axes), keepdims=1)


@lowers(ArgReduce)
def _arg_reduce(node: Applied, x: Tensor) -> Tensor:
    axes = node.primitive.axes
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    front = tuple(x.shape[axis] for axis in kept)
    rows = x.transpose((*kept, *axes)).reshape(*front, product(x.shape[axis] for axis in axes))
    if is_float(x.dtype):  # A NaN wins.
        infinity = float("inf" if node.primitive.operation == "max" else "-inf")
        rows = P.where(P.is_nan(rows), infinity, rows)
    op_type, wide = f"Arg{node.primitive.operation.title()}", rows.astype(carrier(x.dtype))
    return call(op_type, Spec(front, INT64), wide, axis=len(front), keepdims=0).reshape(node.shape)


@lowers(CumulativeSum)
def _cumulative_sum(node: Applied, x: Tensor) -> Tensor:
    return carried("CumSum", node.spec, x, P.constant(node.primitive.axis, INT64))


@lowers(Contract)
def _contract(node: Applied, a: Tensor, b: Tensor) -> Tensor:
    if a.size == 0:
        return P.zeros_like(node)
    batch, depth = node.primitive.batch, node.primitive.depth
    front, inner = a.shape[:batch], product(a.shape[a.ndim - depth :])
    rows, columns = a.shape[batch : a.ndim - depth], product(b.shape[batch + depth :])
    rows = (product(rows),) if batch or not rows else rows
    right = b.reshape(*front, inner, columns).astype(carrier(b.dtype))
    spec = Spec((*front, *rows, columns), a.dtype)
    return carried("MatMul", spec, a.reshape(*front, *rows, inner), right).reshape(node.shape)


def window_attributes(geometry: P.Geometry, kernel: Sequence[int]) -> dict[str, Any]:
    lows, highs = zip(*geometry.padding)
    return {
        "kernel_shape": [int(size) for size in kernel],
        "strides": geometry.strides,
        "dilations": geometry.dilations,
        "pads": [int(width) for width in (*lows, *highs)],
        "group": geometry.groups,
    }


@lowers(Convolve)
def _convolve(node: Applied, image: Tensor, weight: Tensor) -> Tensor:
    geometry, kernel, rank = node.primitive.geometry, weight.shape[2:], image.ndim
    if is_float(node.dtype):
        return call("Conv", node.spec, image, weight, **window_attributes(geometry, kernel))
    # Conv takes no integers, so multiply the patches as matrices.
    view = Tensor(geometry.windows(kernel), (P.pad(image, [(0, 0), (0, 0), *geometry.padding]),))
    depth, places = product(weight.shape[1:]), product(node.shape[2:])
    patches = view.transpose(0, 1, *range(rank, view.ndim), *range(2, rank))
    filters = weight.reshape(geometry.groups, weight.shape[0] // geometry.groups, depth)
    result = filters @ patches.reshape(image.shape[0], geometry.groups, depth, places)
    return result.reshape(node.shape)


@lowers(ConvolveBack)
def _convolve_back(node: Applied, output: Tensor, weight: Tensor) -> Tensor:
    geometry, kernel = node.primitive.geometry, weight.shape[2:]
    axes = zip(output.shape[2:], geometry.strides, kernel, geometry.dilations)
    spans = [(n - 1) * stride + (k - 1) * dilation + 1 for n, stride, k, dilation in axes]
    extras = [int(n - span) for n, span in zip(geometry.padded(node.shape)[2:], spans)]
    attributes = window_attributes(geometry, kernel)
    return call("ConvTranspose", node.spec, output, weight, output_padding=extras, **attributes)


@lowers(Mix)
def _mix(node: Applied, table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return P.reduce_sum(P.gather(table, rows) * weights[..., None], -2)


@lowers(Determinant)
def _determinant(node: Applied, x: Tensor) -> Tensor:
    return call("Det", node.spec, x)


@lowers(ArgSort)
def _argsort(node: Applied, x: Tensor) -> Tensor:
    keys = x.astype(carrier(x.dtype))
    if is_float(x.dtype):  # NaN comes after infinity, and TopK gives it no place.
        highest = float(ml_dtypes.finfo(x.dtype).max)
        keys = P.where(P.is_nan(x), float("inf"), P.minimum(x, highest))
    specs, largest = [Spec(node.shape, keys.dtype), node.spec], int(node.primitive.descending)
    return P.results(call("TopK", specs, keys, ints(node.shape[-1:]), largest=largest))[1]


def _arranged(x: Tensor, order: Tensor) -> Tensor:
    return call("GatherElements", Spec(order.shape, x.dtype), x, order, axis=-1)


@lowers(Sort)
def _sort(node: Applied, x: Tensor) -> Tensor:
    return _arranged(x, argsort(x, -1, node.primitive.descending))


@lowers(LexSort)
def _lexical_order(node: Applied, first: Tensor, *keys: Tensor) -> Tensor:
    order = argsort(first, -1)
    for key in keys:
        order = _arranged(order, argsort(_arranged(key, order), -1))
    return order
