"""Loops in ONNX, and the sequential choices of detection as such loops."""

from collections.abc import Sequence

import ml_dtypes

import remx.primitives as P
from remx.autodiff.scan import Scan, scan
from remx.autodiff.substitution import substitute
from remx.graph import Spec
from remx.graph.dtypes import BOOL, INT64
from remx.onnx.calls import Applied, Subgraph, call, lowers
from remx.operators.detection.greedy import Match, Rank, Suppress
from remx.primitives import Tensor
from remx.primitives.sorting import argsort


@lowers(Scan)
def _scan(node: Applied, *operands: Tensor) -> Sequence[Tensor]:
    loop = node.primitive
    first, sequences, invariants = loop.split(operands)
    if loop.steps == 0:
        return [*first, *[P.full(spec.shape, 0, spec.dtype) for spec in node.spec[len(first) :]]]
    step, going = P.placeholder(Spec((), INT64)), P.placeholder(Spec((), BOOL))
    carries = [P.placeholder(x.spec) for x in first]
    position = loop.steps - 1 - step if loop.reverse else step
    slices = [call("Gather", Spec(x.shape[1:], x.dtype), x, position) for x in sequences]
    given = [*carries, *slices, *invariants]
    outputs: Sequence[Tensor] = substitute(loop.body.outputs, dict(zip(loop.body.inputs, given)))
    if loop.guard is not None:
        idle = [*carries, *map(P.zeros_like, outputs[len(carries) :])]
        branches = {"then_branch": Subgraph((), outputs), "else_branch": Subgraph((), idle)}
        outputs = P.results(call("If", [y.spec for y in outputs], given[loop.guard], **branches))
    body = Subgraph([step, going, *carries], [going, *outputs])
    limits = P.constant(loop.steps, INT64), P.constant(True, BOOL)
    results = P.results(call("Loop", node.spec, *limits, *first, body=body))
    stacks = [P.flip(y, [0]) if loop.reverse else y for y in results[len(first) :]]
    return [*results[: len(first)], *stacks]


@lowers(Rank)
def _rank(node: Applied, scores: Tensor, valid: Tensor) -> Tensor:
    lowest = float(ml_dtypes.finfo(scores.dtype).min)
    keys = P.where(valid, P.maximum(scores, lowest), float("-inf"))
    order = argsort(keys, -1, descending=True, count=node.primitive.most)
    count = P.reduce_sum(valid.astype(INT64), 1, keepdims=True)
    return P.where(P.positions(order.shape, 1) < count, order, -1)


def _first(alive: Tensor) -> tuple[Tensor, Tensor]:
    """The first place of each row that is alive, and whether there is one."""
    return P.argmax(alive, 1, keepdims=True), P.reduce_max(alive, 1, keepdims=True)


@lowers(Suppress)
def _suppress(node: Applied, boxes: Tensor, classes: Tensor, order: Tensor) -> Tensor:
    """NonMaxSuppression knows no classes of boxes, and treats flipped corners differently."""
    choice, size = node.primitive, order.shape[1]
    x1, y1, x2, y2 = (boxes[..., field] for field in range(4))
    areas = P.maximum(x2 - x1, 0) * P.maximum(y2 - y1, 0)

    def keep_one(state: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        place, found = _first(state[1])
        u1, v1, u2, v2, area, label = (
            P.take_along_axis(field, place, 1) for field in (x1, y1, x2, y2, areas, classes)
        )
        width, height = P.minimum(u2, x2) - P.maximum(u1, x1), P.minimum(v2, y2) - P.maximum(v1, y1)
        shared = P.maximum(width, 0) * P.maximum(height, 0)
        overlap = shared / (areas + area - shared)
        hits = overlap >= choice.threshold if choice.inclusive else overlap > choice.threshold
        alive = state[1] & ~(hits & P.equal(classes, label)) & (P.iota(size) > place)
        return [P.reduce_max(alive), alive], [P.where(found, place + 1, 0)[:, 0]]

    steps = min(choice.most, size) if choice.most else size
    _, (kept,) = scan(keep_one, [P.constant(True, BOOL), order >= 0], [], steps=steps, guard=0)
    return P.pad(kept.transpose() - 1, [(0, 0), (0, size - steps)], -1)


@lowers(Match)
def _match(node: Applied, order: Tensor) -> Sequence[Tensor]:
    batch, height, width = order.shape
    unmatched = [P.full(spec.shape, -1, INT64) for spec in node.spec]
    if order.size == 0:
        return unmatched
    pairs = order.reshape(batch, height * width)
    rows, columns = pairs // width, pairs % width

    def pair_one(state: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        alive, of_rows, of_columns = state
        place, found = _first(alive)
        row, column = (P.take_along_axis(side, place, 1) for side in (rows, columns))
        return [
            alive & P.not_equal(rows, row) & P.not_equal(columns, column),
            P.where(found & P.equal(P.iota(height), row), column, of_rows),
            P.where(found & P.equal(P.iota(width), column), row, of_columns),
        ], []

    steps = node.primitive.most if node.primitive.most > 0 else height
    return scan(pair_one, [pairs >= 0, *unmatched], [], steps=steps)[0][1:]
