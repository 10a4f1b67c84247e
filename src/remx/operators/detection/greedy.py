"""The sequential choices of detection: ranking, suppression and matching. Each image is a task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph import Primitive, Spec
from remx.graph.dtypes import INT64
from remx.kernel.expr import Expr, literal, maximum, minimum, select
from remx.kernel.routines import Code, Memory
from remx.primitives import Tensor
from remx.runtime.routines import routine

_WIDEST_VECTOR = 16


class _Choice(Primitive):
    def gradient(self, grad: Any, result: Any, *operands: Tensor) -> Sequence[Any]:
        return [None] * len(operands)


@routine
def _rank(
    code: Code, scores: Memory, valid: Memory, runs: Memory, order: Memory, size: Expr, most: Expr
) -> None:
    """A merge sort between the two halves of `runs`. Each run is cut off after `most` items."""
    first, count = code.task * size, code.variable(0)
    with code.loop(0, size) as at:
        runs[2 * first + count.value] = at
        count.value += valid[first + at].cast(INT64)
    total, width, half = count.value, code.variable(1), code.variable(0)
    with code.forever() as leave_if:
        run, source = width.value, 2 * first + half.value
        target = 2 * first + size - half.value
        leave_if(run >= total)
        with code.loop(0, total, 2 * run) as start:
            middle, stop = minimum(start + run, total), minimum(start + 2 * run, total)
            left, right = code.variable(start), code.variable(middle)
            with code.loop(start, minimum(stop, start + most)) as at:
                i, j = left.value, right.value
                a, b = runs[source + i], runs[source + j]
                overtakes = (i >= middle) | ((j < stop) & (scores[first + b] > scores[first + a]))
                runs[target + at] = select(overtakes, b, a)
                left.value, right.value = i + 1 - overtakes.cast(INT64), j + overtakes.cast(INT64)
        width.value, half.value = 2 * run, size - half.value
    with code.loop(0, minimum(total, most)) as at:
        order[code.task * most + at] = runs[2 * first + half.value + at]


@P.primitive
class Rank(_Choice):
    most: int | None

    def infer(self, scores: Spec, valid: Spec) -> Spec:
        return Spec((scores.shape[0], scores.shape[1] if self.most is None else self.most), INT64)

    def evaluate(self, scores: Any, valid: Any) -> Any:
        batch, size = scores.shape
        order = np.full((batch, self.most or size), -1, INT64)
        if order.size:
            arrays = map(np.ascontiguousarray, (scores, valid))
            _rank(
                *arrays, np.empty(2 * scores.size, INT64), order, size, order.shape[1], tasks=batch
            )
        return order


def rank(scores: Tensor, valid: Tensor, most: int = -1) -> Tensor:
    """For each row, the positions of its valid scores from the highest down, and then -1.

    Equal scores keep their order. If `most` is positive, no more than that many are listed.
    """
    limit = most if 0 < most < scores.shape[1] else None
    return Tensor(Rank(limit), (P.widen(scores), P.broadcast_to(valid, scores.shape)))


@routine
def _suppress(
    code: Code,
    boxes: Memory,
    classes: Memory,
    order: Memory,
    planes: Memory,
    kept: Memory,
    size: Expr,
    most: Expr,
    threshold: Expr,
    *,
    inclusive: bool,
) -> None:
    """`planes` holds each field of the survivors side by side, to meet a vector of them at once."""
    dtype, room = boxes.dtype, most + _WIDEST_VECTOR
    lanes, bar, count = code.lanes(dtype), threshold.cast(dtype), code.variable(0)
    starts = [(code.task * 6 + field) * room for field in range(6)]
    with code.loop(0, size) as place:
        row, survivors = code.task * size + place, count.value
        with code.when((order[row] >= 0) & (survivors < most)):
            x1, y1, x2, y2 = (boxes[4 * row + field] for field in range(4))
            area, label = maximum(x2 - x1, 0) * maximum(y2 - y1, 0), classes[row]
            at = code.variable(0)
            with code.forever() as leave_if:
                leave_if(at.value >= survivors)
                u1, v1, u2, v2, areas, labels = (planes.load(s + at.value, lanes) for s in starts)
                width, height = minimum(u2, x2) - maximum(u1, x1), minimum(v2, y2) - maximum(v1, y1)
                shared = maximum(width, 0) * maximum(height, 0)
                overlap = shared / (areas + area - shared)
                hits = (overlap >= bar if inclusive else overlap > bar) & labels.equals(label)
                marks = code.variable(select(hits, literal(1, dtype), 0), lanes=lanes)
                leave_if(code.sum_lanes(marks.value) > 0)
                at.value += lanes
            with code.when(at.value >= survivors):
                for start, value in zip(starts, (x1, y1, x2, y2, area, label)):
                    planes[start + survivors] = value
                kept[code.task * size + survivors] = place
                count.value = survivors + 1


@P.primitive
class Suppress(_Choice):
    threshold: float
    inclusive: bool
    most: int | None

    def infer(self, boxes: Spec, classes: Spec, order: Spec) -> Spec:
        return order

    def evaluate(self, boxes: Any, classes: Any, order: Any) -> Any:
        (batch, size), kept = order.shape, np.full(order.shape, -1, INT64)
        if kept.size:
            most = min(self.most or size, size)
            planes = np.full((batch, 6, most + _WIDEST_VECTOR), np.nan, boxes.dtype)
            arrays = *map(np.ascontiguousarray, (boxes, classes, order)), planes, kept
            _suppress(*arrays, size, most, self.threshold, tasks=batch, inclusive=self.inclusive)
        return kept


def suppress(
    boxes: Tensor,
    classes: Tensor | None,
    order: Tensor,
    threshold: float,
    inclusive: bool = False,
    most: int | None = None,
) -> Tensor:
    """The places of the boxes that overlap no earlier survivor of their class, and then -1.

    `boxes` (corners) and `classes` are already arranged by `order`, which `rank` gave.
    """
    boxes = P.widen(boxes)
    labels = P.zeros_like(order) if classes is None else P.trunc(classes)
    choice = Suppress(float(threshold), inclusive, most)
    return Tensor(choice, (boxes, labels.astype(boxes.dtype), order))


@routine
def _match(
    code: Code, order: Memory, rows: Memory, columns: Memory, height: Expr, width: Expr, most: Expr
) -> None:
    at, count = code.variable(0), code.variable(0)
    with code.forever() as leave_if:
        pair = order[code.task * height * width + at.value]
        leave_if((at.value >= height * width) | (pair < 0) | (count.value >= most))
        row = pair / width
        column = pair - row * width
        of_row, of_column = code.task * height + row, code.task * width + column
        with code.when((rows[of_row] < 0) & (columns[of_column] < 0)):
            rows[of_row], columns[of_column] = column, row
            count.value += 1
        at.value += 1


@P.primitive
class Match(_Choice):
    most: int

    def infer(self, order: Spec) -> list[Spec]:
        return [Spec((order.shape[0], size), INT64) for size in order.shape[1:]]

    def evaluate(self, order: Any) -> Any:
        batch, height, width = order.shape
        partners = [np.full((batch, size), -1, INT64) for size in (height, width)]
        if order.size:
            most = self.most if self.most > 0 else min(height, width)
            _match(np.ascontiguousarray(order), *partners, height, width, most, tasks=batch)
        return partners


def match(scores: Tensor, valid: Tensor, most: int = -1) -> tuple[Tensor, ...]:
    """Pair the rows and columns of each matrix, best first. Gives the partners of each, or -1."""
    batch, height, width = scores.shape
    order = rank(scores.reshape(batch, height * width), valid.reshape(batch, height * width))
    return P.results(Tensor(Match(most), (order.reshape(scores.shape),)))


def pick(rows: Tensor, places: Tensor) -> Tensor:
    """`rows[b, places[b, ...]]` for each image `b`, and -1 where the place is."""
    if rows.shape[1] == 0:
        return P.full((*places.shape, *rows.shape[2:]), -1, rows.dtype)
    present = (places >= 0).reshape(*places.shape, *[1] * (rows.ndim - 2))
    return P.where(present, P.gather(rows, P.positions(places.shape, 0), places), -1)


def fill_rows(rows: Tensor, count: Any) -> Tensor:
    """Bring each image up to `count` rows with rows of -1."""
    return P.pad(rows, [(0, 0), (0, count - rows.shape[1]), (0, 0)], -1)
