"""Pooling over regions in ONNX: a loop in which every cell reads one more of its places."""

from collections.abc import Callable, Sequence

import remx.primitives as P
from remx.graph import Spec
from remx.graph.dtypes import BOOL, FLOAT64, INT64
from remx.onnx.calls import Applied, Subgraph, call, lowers
from remx.operators.detection.sampling import SumGrids, WindowMaxima
from remx.primitives import Tensor


def _over_places(
    rows: Tensor, columns: Tensor, visit: Callable[..., Sequence[Tensor]], first: Sequence[Tensor]
) -> Sequence[Tensor]:
    """The state after `visit(whether the cell has this place, row, column, *state)` for each."""
    columns = P.maximum(columns, 0)
    counts, width = P.maximum(rows, 0) * columns, P.maximum(columns, 1)
    step, going = P.placeholder(Spec((), INT64)), P.placeholder(Spec((), BOOL))
    state = [P.placeholder(x.spec) for x in first]
    row = step / width
    after = visit(step < counts, row, step - row * width, *state)
    body = Subgraph([step, going, *state], [going, *after])
    limits = P.reduce_max(counts), P.constant(True, BOOL)
    return P.results(call("Loop", [x.spec for x in first], *limits, *first, body=body))


def _fields(records: Tensor) -> list[Tensor]:
    return [records[..., field] for field in range(records.shape[-1])]


@lowers(SumGrids)
def _sum_grids(node: Applied, maps: Tensor, cells: Tensor) -> Tensor:
    plane, rows, columns, y0, x0, row_y, row_x, column_y, column_x, weight = _fields(cells)
    _, height, width, _ = maps.shape

    def neighbours(at: Tensor, extent: int) -> list[tuple[Tensor, Tensor]]:
        clamped = P.minimum(P.maximum(at, 0), extent - 1)
        low = P.floor(clamped)
        both = [(low, 1 - (clamped - low)), (low + 1, clamped - low)]
        return both if node.primitive.bilinear else both[:1]

    def add(present: Tensor, row: Tensor, column: Tensor, total: Tensor) -> list[Tensor]:
        i, j = row.astype(FLOAT64), column.astype(FLOAT64)
        y, x = y0 + i * row_y + j * column_y, x0 + i * row_x + j * column_x
        near = present & (y >= -1) & (y <= height) & (x >= -1) & (x <= width)
        terms = [
            P.gather(maps, plane, r, c) * (weight * down * across).astype(maps.dtype)[..., None]
            for r, down in neighbours(y, height)
            for c, across in neighbours(x, width)
        ]
        return [P.where(near[..., None], sum(terms, total), total)]

    return _over_places(rows.astype(INT64), columns.astype(INT64), add, [P.zeros_like(node)])[0]


@lowers(WindowMaxima)
def _window_maxima(node: Applied, maps: Tensor, windows: Tensor) -> Sequence[Tensor]:
    plane, top, left, bottom, right = _fields(windows)
    values, pixels = node.spec

    def keep(
        present: Tensor, row: Tensor, column: Tensor, best: Tensor, at: Tensor
    ) -> list[Tensor]:
        y, x = top + row, left + column
        value, pixel = P.gather(maps, plane, y, x), (plane * maps.shape[1] + y) * maps.shape[2] + x
        wins = present[..., None] & ((value > best) | (at < 0))
        return [P.where(wins, value, best), P.where(wins, pixel.astype(at.dtype)[..., None], at)]

    first = [P.full(values.shape, 0, values.dtype), P.full(pixels.shape, -1, pixels.dtype)]
    return _over_places(bottom - top, right - left, keep, first)
