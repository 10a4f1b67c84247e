"""Boxes: their overlap, their coding as offsets from anchors, suppression and matching."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import product
from remx.operators.attributes import AtLeast
from remx.operators.detection.greedy import fill_rows, match, pick, rank, suppress
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver, like_first
from remx.primitives import Tensor

Format = Literal["center", "corner"]
Fields = Sequence[Tensor]  # (x1, y1, x2, y2) or (x, y, width, height)
_Column = Annotated[int, AtLeast(0)]


def fields(rows: Tensor) -> list[Tensor]:
    """The columns of the last axis, in a float type that is wide enough, with no gradient."""
    rows = P.widen(P.stop_gradient(rows))
    return [rows[..., column] for column in range(rows.shape[-1])]


def convert(box: Fields, source: Format, target: Format) -> Fields:
    a, b, c, d = box
    if source == target:
        return box
    if target == "corner":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a + c) / 2, (b + d) / 2, c - a, d - b


def overlap(first: Fields, second: Fields) -> Tensor:
    """The intersection over the union of two sets of corners, which broadcast."""

    def area(x1: Tensor, y1: Tensor, x2: Tensor, y2: Tensor) -> Tensor:
        return P.relu(x2 - x1) * P.relu(y2 - y1)

    shared = area(*map(P.maximum, first[:2], second[:2]), *map(P.minimum, first[2:], second[2:]))
    return P.where(shared <= 0, 0, shared / (area(*first) + area(*second) - shared))


def encode(corners: Fields, anchors: Fields) -> Fields:
    """Shifts in units of the anchor's size, and logarithms of the ratios of the sizes."""
    x, y, width, height = convert(corners, "corner", "center")
    ax, ay, aw, ah = convert(anchors, "corner", "center")
    return (x - ax) / aw, (y - ay) / ah, P.log(width / aw), P.log(height / ah)


def decode(offsets: Fields, centered_anchors: Fields) -> Fields:
    """The corners that `encode` would turn into these offsets."""
    (dx, dy, dw, dh), (x, y, width, height) = offsets, centered_anchors
    centered = x + dx * width, y + dy * height, P.exp(dw) * width, P.exp(dh) * height
    return convert(centered, "center", "corner")


def _matrices(data: Tensor) -> Tensor:
    if data.ndim < 2:
        raise ShapeError(f"data has shape {data.shape}; it must have at least 2 axes")
    return data.reshape(product(data.shape[:-2]), *data.shape[-2:])


@operator(
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression",
    outputs=("output0",),
    hidden=2,
    constraints=like_first,
)
def box_nms(
    data: Tensor,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: _Column = 2,
    score_index: _Column = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Tensor:
    """Sort rows of detections by score, and drop those that overlap a better one too much.

    Only the `topk` best rows that score above `valid_thresh` and are not of `background_id` take
    part. With an `id_index`, classes do not compete unless `force_suppress`. The survivors come
    first and get the gradient; the remaining rows are -1. With `topk=0` the data is unchanged.
    """
    rows, stop = _matrices(data), coord_start + 4
    if max(stop - 1, score_index, id_index) >= rows.shape[2]:
        raise MXNetValueError(
            f"coord_start={coord_start}, score_index={score_index} and id_index={id_index} "
            f"do not all fit in rows of {rows.shape[2]} values"
        )
    if topk == 0:
        return data
    valid = rows[..., score_index] > valid_thresh
    if id_index >= 0:
        valid = valid & P.not_equal(P.trunc(rows[..., id_index]), background_id)
    order = rank(rows[..., score_index], valid, topk)
    ranked = pick(rows, order)
    corners = P.stack(convert(fields(ranked[..., coord_start:stop]), in_format, "corner"), -1)
    classes = None if force_suppress or id_index < 0 else ranked[..., id_index]
    kept = suppress(corners, classes, order, overlap_thresh)
    if in_format != out_format:
        box = convert([ranked[..., i] for i in range(coord_start, stop)], in_format, out_format)
        parts = ranked[..., :coord_start], P.stack(box, -1), ranked[..., stop:]
        ranked = P.concatenate(parts, 2)
    return fill_rows(pick(ranked, kept), rows.shape[1]).reshape(data.shape)


@operator("_contrib_box_iou")
def box_iou(lhs: Tensor, rhs: Tensor, *, format: Format = "corner") -> Tensor:
    """The intersection over union of every box of `lhs` with every box of `rhs`. No gradient."""
    spread = lhs.reshape(*lhs.shape[:-1], *[1] * (rhs.ndim - 1), 4)
    first, second = (convert(fields(boxes), format, "corner") for boxes in (spread, rhs))
    return overlap(first, second).astype(lhs.dtype)


@box_iou.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    for boxes in shapes.inputs:
        solver.equal(boxes, (*boxes[:-1], 4), "(..., 4)")


@operator("_contrib_box_encode", outputs=("output0", "output1"))
def box_encode(
    samples: Tensor, matches: Tensor, anchors: Tensor, refs: Tensor, means: Tensor, stds: Tensor
) -> tuple[Tensor, Tensor]:
    """Standardised offsets from each anchor to the box of `refs` that it matches, and their mask.

    Both are zero where the sample is not positive. Boxes are corners. There is no gradient.
    """
    offsets = encode(fields(pick(refs, matches)), fields(anchors))
    scaled = [(x - mean) / std for x, mean, std in zip(offsets, fields(means), fields(stds))]
    positive = P.broadcast_to(samples[..., None] > 0.5, anchors.shape)
    targets = P.where(positive, P.stack(scaled, -1), 0).astype(anchors.dtype)
    inside = (samples <= 0.5) | ((matches >= 0) & (matches < refs.shape[1]))
    return P.require(targets, inside, "a match is outside refs"), positive.astype(anchors.dtype)


@box_encode.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.means, (4,))
    solver.equal(shapes.stds, (4,))
    solver.equal(shapes.anchors, (UNKNOWN, UNKNOWN, 4), "(batch, anchors, 4)")
    solver.equal(shapes.samples, shapes.anchors[:2], "(batch, anchors)")
    solver.equal(shapes.matches, shapes.samples)
    solver.equal(shapes.refs, (shapes.anchors[0], UNKNOWN, 4), "(batch, boxes, 4)")


@operator("_contrib_box_decode")
def box_decode(
    data: Tensor,
    anchors: Tensor,
    *,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: Format = "center",
) -> Tensor:
    """Corners from offsets to anchors. There is no gradient.

    A positive `clip` bounds the logarithms of the sizes' ratios. `format` is that of the anchors.
    """
    offsets = [x * std for x, std in zip(fields(data), (std0, std1, std2, std3))]
    if clip > 0:
        offsets[2:] = [P.minimum(x, clip) for x in offsets[2:]]
    corners = decode(offsets, convert(fields(anchors), format, "center"))
    return P.stack(corners, -1).astype(data.dtype)


@box_decode.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.data, (UNKNOWN, UNKNOWN, 4), "(batch, anchors, 4)")
    solver.equal(shapes.anchors, (UNKNOWN, shapes.data[1], 4), "(1, anchors, 4)")
    solver.equal(shapes.output, shapes.data)


@operator("_contrib_bipartite_matching", outputs=("output0", "output1"))
def bipartite_matching(
    data: Tensor, *, is_ascend: bool = False, threshold: float, topk: int = -1
) -> list[Any]:
    """Pair rows with columns greedily, from the best score to `threshold`, at most `topk` times.

    The best score is the highest, or the lowest if `is_ascend`. The results are each row's column
    and each column's row, or -1.
    """
    scores = P.widen(_matrices(data))
    scores, bar = (-scores, -threshold) if is_ascend else (scores, threshold)
    partners = match(scores, scores > bar, topk)
    return [x.reshape(*data.shape[:-2], x.shape[1]).astype(data.dtype) for x in partners]
