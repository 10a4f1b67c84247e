"""Reading feature maps at places that are data. Channels come last, and fill the vectors.

The linear primitives come with their transposes, so they have gradients of every order. A
transpose is divided among tasks by channels, so that no two write to one place.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph import Primitive, Spec, product
from remx.graph.dtypes import FLOAT64, INT64
from remx.kernel.expr import Expr, fma, maximum, minimum, select
from remx.kernel.routines import Code, Memory
from remx.primitives import Tensor
from remx.runtime.routines import routine

_CHANNELS_A_TASK, _ITEMS_A_TASK = 64, 64
_CELL_FIELDS = 10


def _strips(code: Code, array: Memory, start: Any, stop: Expr) -> Iterator[tuple[Expr, int]]:
    """Record the caller's loop body twice: for whole vectors of channels, and for the rest."""
    lanes = code.lanes(array.dtype)
    whole = ((stop - start) & -lanes) + start
    with code.loop(start, whole, lanes) as at:
        yield at, lanes
    with code.loop(whole, stop) as at:
        yield at, 1


@contextmanager
def _share(code: Code, count: Expr, channels: Expr, back: bool) -> Iterator[tuple[Expr, Any, Expr]]:
    """Loop over this task's items, and give the range of its channels."""
    if back:
        start = code.task * _CHANNELS_A_TASK
        with code.loop(0, count) as item:
            yield item, start, minimum(start + _CHANNELS_A_TASK, channels)
    else:
        first = code.task * _ITEMS_A_TASK
        with code.loop(first, minimum(first + _ITEMS_A_TASK, count)) as item:
            yield item, 0, channels


def _run(body: routine, arrays: Sequence[Any], count: int, *sizes: int, **constants: bool) -> None:
    """Call `body(*arrays, count, channels, *sizes)`, where the first array has the channels."""
    channels = arrays[0].shape[-1]
    back = constants.get("back")
    tasks = -(-channels // _CHANNELS_A_TASK if back else -count // _ITEMS_A_TASK)
    if all(array.size for array in arrays):
        body(*map(np.ascontiguousarray, arrays), count, channels, *sizes, tasks=tasks, **constants)


def _transfer(
    code: Code,
    table: Memory,
    taps: Sequence[tuple[Expr, Expr]],
    values: Memory,
    row: Expr,
    channels: tuple[Any, Expr],
    back: bool,
) -> None:
    """Add rows of `table`, each a start and a weight, to a row of `values`; or the transpose."""
    for at, lanes in _strips(code, table, *channels):
        value = values.load(row + at, lanes)
        for start, weight in taps:
            entry = table.load(start + at, lanes)
            if back:
                table.store(start + at, fma(value, weight, entry), lanes)
            else:
                value = fma(entry, weight, value)
        if not back:
            values.store(row + at, value, lanes)


@routine
def _mix(
    code: Code,
    table: Memory,
    rows: Memory,
    weights: Memory,
    values: Memory,
    count: Expr,
    channels: Expr,
    taps: Expr,
    *,
    back: bool,
) -> None:
    with (
        _share(code, count, channels, back) as (item, start, stop),
        code.loop(item * taps, (item + 1) * taps, 4) as tap,
    ):
        corners = [(rows[tap + i] * channels, weights[tap + i]) for i in range(4)]
        _transfer(code, table, corners, values, item * channels, (start, stop), back)


@routine
def _products(
    code: Code,
    table: Memory,
    rows: Memory,
    values: Memory,
    results: Memory,
    count: Expr,
    channels: Expr,
    taps: Expr,
) -> None:
    with (
        _share(code, count, channels, False) as (item, start, stop),
        code.loop(item * taps, (item + 1) * taps) as tap,
    ):
        sums = {n: code.variable(0, table.dtype, n) for n in (1, code.lanes(table.dtype))}
        row = rows[tap] * channels
        for at, lanes in _strips(code, table, start, stop):
            factors = table.load(row + at, lanes), values.load(item * channels + at, lanes)
            sums[lanes].value = fma(*factors, sums[lanes].value)
        results[tap] = code.sum_lanes(sums[max(sums)].value) + sums[1].value


@P.primitive
class Mix(Primitive):
    """`sum(table[rows] * weights[..., None], -2)`, for a multiple of four rows to each result."""

    def infer(self, table: Spec, rows: Spec, weights: Spec) -> Spec:
        return Spec((*rows.shape[:-1], table.shape[1]), table.dtype)

    def evaluate(self, table: Any, rows: Any, weights: Any) -> Any:
        values = np.zeros(*self.infer(table, rows, weights))
        arrays = table, rows, weights, values
        _run(_mix, arrays, product(rows.shape[:-1]), rows.shape[-1], back=False)
        return values

    def gradient(
        self, grad: Tensor, _: Tensor, table: Tensor, rows: Tensor, weights: Tensor
    ) -> Any:
        spread = Tensor(MixBack(), (P.zeros_like(table), rows, weights, grad))
        return spread, None, Tensor(RowProducts(), (table, rows, grad))


@P.primitive
class MixBack(Primitive):
    """`table`, with the weighted `values` added to the rows that `Mix` would read."""

    def infer(self, table: Spec, *_: Spec) -> Spec:
        return table

    def evaluate(self, table: Any, rows: Any, weights: Any, values: Any) -> Any:
        arrays = np.array(table, order="C"), rows, weights, values
        _run(_mix, arrays, product(rows.shape[:-1]), rows.shape[-1], back=True)
        return arrays[0]

    def gradient(self, grad: Tensor, result: Tensor, *operands: Tensor) -> Any:
        _, rows, weights, values = operands
        products = Tensor(RowProducts(), (grad, rows, values))
        return grad, None, products, Tensor(Mix(), (grad, rows, weights))


@P.primitive
class RowProducts(Primitive):
    """`sum(table[rows] * values[..., None, :], -1)`."""

    def infer(self, table: Spec, rows: Spec, values: Spec) -> Spec:
        return Spec(rows.shape, table.dtype)

    def evaluate(self, table: Any, rows: Any, values: Any) -> Any:
        results = np.zeros(rows.shape, table.dtype)
        _run(_products, (table, rows, values, results), product(rows.shape[:-1]), rows.shape[-1])
        return results

    def gradient(self, grad: Tensor, _: Tensor, table: Tensor, rows: Tensor, values: Tensor) -> Any:
        spread = Tensor(MixBack(), (P.zeros_like(table), rows, grad, values))
        return spread, None, Tensor(Mix(), (table, rows, grad))


def interpolate(maps: Tensor, plane: Tensor, y: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The weighted sum, over the places' last axis, of `maps[plane, y, x]`, which is 0 outside."""
    planes, height, width, channels = maps.shape

    def neighbours(at: Tensor, extent: Any, steps: list[int]) -> tuple[Tensor, Tensor]:
        step, low = P.constant(np.array(steps), at.dtype), P.stop_gradient(P.floor(at))[..., None]
        pixel, fraction = low + step, at[..., None] - low
        inside = (pixel >= 0) & (pixel < extent)
        share = P.where(inside, P.where(step > 0, fraction, 1 - fraction), 0)
        return P.where(inside, pixel, 0).astype(INT64), share

    row, down = neighbours(y, height, [0, 0, 1, 1])
    column, across = neighbours(x, width, [0, 1, 0, 1])
    rows, weights = (
        (plane[..., None] * height + row) * width + column,
        (down * across * weight[..., None]).astype(maps.dtype),
    )
    shape = P.broadcast_shapes(rows.shape, weights.shape)
    taps = [P.broadcast_to(t, shape).reshape(*shape[:-2], shape[-2] * 4) for t in (rows, weights)]
    return Tensor(Mix(), (maps.reshape(planes * height * width, channels), *taps))


def _neighbours(at: Expr, extent: Expr) -> list[tuple[Expr, Expr]]:
    """The pixels on both sides of a place, with their shares. The edge reaches one pixel out."""
    clamped = minimum(maximum(at, 0), (extent - 1).cast(FLOAT64))
    low = clamped.cast(INT64)
    fraction = clamped - low.cast(FLOAT64)
    return [(low, 1 - fraction), (minimum(low + 1, extent - 1), fraction)]


@routine
def _sum_grids(
    code: Code,
    maps: Memory,
    cells: Memory,
    values: Memory,
    count: Expr,
    channels: Expr,
    height: Expr,
    width: Expr,
    *,
    bilinear: bool,
    back: bool,
) -> None:
    with _share(code, count, channels, back) as (cell, start, stop):
        plane, rows, columns, y0, x0, row_y, row_x, column_y, column_x, weight = (
            cells[cell * _CELL_FIELDS + field] for field in range(_CELL_FIELDS)
        )
        with code.loop(0, rows) as i, code.loop(0, columns) as j:
            y = y0 + i.cast(FLOAT64) * row_y + j.cast(FLOAT64) * column_y
            x = x0 + i.cast(FLOAT64) * row_x + j.cast(FLOAT64) * column_x
            near = (y >= -1) & (y <= height.cast(FLOAT64)) & (x >= -1) & (x <= width.cast(FLOAT64))
            with code.when(near):
                sides = 2 if bilinear else 1
                taps = [
                    (
                        ((plane.cast(INT64) * height + row) * width + column) * channels,
                        (weight * down * across).cast(maps.dtype),
                    )
                    for row, down in _neighbours(y, height)[:sides]
                    for column, across in _neighbours(x, width)[:sides]
                ]
                _transfer(code, maps, taps, values, cell * channels, (start, stop), back)


@P.primitive
class SumGrids(Primitive):
    """See `sum_grids`."""

    bilinear: bool

    def infer(self, maps: Spec, cells: Spec) -> Spec:
        return Spec((*cells.shape[:-1], maps.shape[-1]), maps.dtype)

    def run(self, maps: Any, cells: Any, values: Any, back: bool) -> None:
        sizes = product(cells.shape[:-1]), *maps.shape[1:3]
        _run(_sum_grids, (maps, cells, values), *sizes, bilinear=self.bilinear, back=back)

    def evaluate(self, maps: Any, cells: Any) -> Any:
        values = np.zeros(*self.infer(maps, cells))
        self.run(maps, cells, values, back=False)
        return values

    def gradient(self, grad: Tensor, result: Tensor, maps: Tensor, cells: Tensor) -> Any:
        return Tensor(SumGridsBack(self), (P.zeros_like(maps), cells, grad)), None


@P.primitive
class SumGridsBack(Primitive):
    """`maps`, with `values` added where `forward` would read."""

    forward: SumGrids

    def infer(self, maps: Spec, *_: Spec) -> Spec:
        return maps

    def evaluate(self, maps: Any, cells: Any, values: Any) -> Any:
        result = np.array(maps, order="C")
        self.forward.run(result, cells, values, back=True)
        return result

    def gradient(self, grad: Tensor, result: Tensor, *operands: Tensor) -> Any:
        return grad, None, Tensor(self.forward, (grad, operands[1]))


def _records(columns: Sequence[Any], dtype: Any) -> Tensor:
    parts = [x.astype(dtype) if isinstance(x, Tensor) else P.constant(x, dtype) for x in columns]
    shape = P.broadcast_shapes(*[part.shape for part in parts])
    return P.stop_gradient(P.stack([P.broadcast_to(part, shape) for part in parts], -1))


def sum_grids(
    maps: Tensor,
    plane: Tensor,
    counts: Sequence[Any],
    origin: Sequence[Any],
    row_step: Sequence[Any],
    column_step: Sequence[Any],
    bilinear: bool = True,
) -> Tensor:
    """The mean of `maps[plane]` over a grid of places, for each of many cells, which broadcast.

    Pairs are (y, x). A cell with a negative plane or with no places gives zero.
    """
    rows, columns = P.where(plane >= 0, counts[0], 0), counts[1]
    weight = 1 / P.maximum(rows * columns, 1).astype(FLOAT64)
    cells = _records([plane, rows, columns, *origin, *row_step, *column_step, weight], FLOAT64)
    return Tensor(SumGrids(bilinear), (maps, cells))


@routine
def _window_maxima(
    code: Code,
    maps: Memory,
    windows: Memory,
    values: Memory,
    pixels: Memory,
    count: Expr,
    channels: Expr,
    height: Expr,
    width: Expr,
) -> None:
    with _share(code, count, channels, False) as (cell, start, stop):
        plane, top, left, bottom, right = (windows[cell * 5 + field] for field in range(5))
        for at, lanes in _strips(code, maps, start, stop):
            best, where = (
                code.variable(0, maps.dtype, lanes),
                code.variable(-1, pixels.dtype, lanes),
            )
            with code.loop(top, bottom) as y, code.loop(left, right) as x:
                pixel = (plane * height + y) * width + x
                value = maps.load(pixel * channels + at, lanes)
                wins = (value > best.value) | (where.value < 0)
                best.value = select(wins, value, best.value)
                where.value = select(wins, pixel.cast(pixels.dtype), where.value)
            values.store(cell * channels + at, best.value, lanes)
            pixels.store(cell * channels + at, where.value, lanes)


@P.primitive
class WindowMaxima(Primitive):
    """The greatest value of each channel in each window, and its pixel; 0 and -1 if it is empty."""

    def infer(self, maps: Spec, windows: Spec) -> list[Spec]:
        shape = (*windows.shape[:-1], maps.shape[-1])
        narrow = product(maps.shape[:-1]) < 2**31
        return [Spec(shape, maps.dtype), Spec(shape, np.dtype("int32") if narrow else INT64)]

    def evaluate(self, maps: Any, windows: Any) -> Any:
        results = [np.zeros(*spec) for spec in self.infer(maps, windows)]
        _run(_window_maxima, (maps, windows, *results), windows.size // 5, *maps.shape[1:3])
        return results

    def gradient(self, grads: Any, results: Any, maps: Tensor, windows: Tensor) -> Any:
        if grads[0] is None or maps.size == 0:
            return None, None
        pixels, channels = results[1].astype(INT64), maps.shape[-1]
        places = (pixels * channels + P.iota(channels)).reshape(pixels.size)
        shares = P.where(pixels >= 0, grads[0], 0).reshape(pixels.size)
        flat = P.scatter(P.full((maps.size,), 0, maps.dtype), [places], shares, accumulate=True)
        return flat.reshape(maps.shape), None


def window_maxima(maps: Tensor, plane: Tensor, start: Sequence[Any], stop: Sequence[Any]) -> Tensor:
    """The maxima of `maps[plane]` between two (y, x) corners, which lie inside it."""
    return P.results(Tensor(WindowMaxima(), (maps, _records([plane, *start, *stop], INT64))))[0]
