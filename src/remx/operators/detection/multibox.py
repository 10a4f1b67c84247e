"""The anchors, training targets and detections of SSD (Liu et al., 2016)."""

import math
from typing import Annotated

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import BOOL, INT64
from remx.operators.attributes import AtLeast
from remx.operators.detection.boxes import convert, decode, encode, fields, overlap
from remx.operators.detection.greedy import fill_rows, match, pick, rank, suppress
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor

Floats = tuple[float, ...]
_VARIANCES = (0.1, 0.1, 0.2, 0.2)
_LEAST_OVERLAP = 1e-6


def require_length(name: str, values: tuple[float, ...], length: int) -> None:
    if len(values) != length:
        raise MXNetValueError(f"{name} is {values}; it must have {length} numbers")


def require_positive(**settings: Floats) -> None:
    for name, values in settings.items():
        if not values or not all(0 < value < math.inf for value in values):
            raise MXNetValueError(f"{name} is {values}; it must hold one positive number or more")


def _unit(x: Tensor) -> Tensor:
    return P.minimum(P.maximum(x, 0), 1)


def _flags(places: Tensor, count: int) -> Tensor:
    """For each of `count` places in each image, whether it is listed."""
    none = P.full((places.shape[0], count + 1), False, BOOL)
    indices = P.positions(places.shape, 0), places + 1
    return P.scatter(none, indices, P.constant(True, BOOL), accumulate=False)[:, 1:]


@operator("_contrib_MultiBoxPrior", "_npx_multibox_prior")
def multibox_prior(
    data: Tensor,
    *,
    sizes: Floats = (1,),
    ratios: Floats = (1,),
    clip: bool = False,
    steps: Floats = (-1, -1),
    offsets: Floats = (0.5, 0.5),
) -> Tensor:
    """Anchors around each pixel of a feature map, as corners in units of the image's size.

    Each pixel has every size at the first ratio, then the first size at the other ratios. `steps`
    and `offsets` are (y, x); a step that is not positive is one over the number of pixels.
    """
    require_length("steps", steps, 2)
    require_length("offsets", offsets, 2)
    require_positive(sizes=sizes, ratios=ratios)
    if data.ndim < 4:
        raise ShapeError(f"data has shape {data.shape}; it must be (batch, channels, y, x)")
    dtype, (height, width) = P.widen(data).dtype, data.shape[2:4]
    forms = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    grid, extents = (height, width, len(forms)), [P.constant(n, dtype) for n in (height, width)]
    y, x = (
        (P.positions(grid, axis).astype(dtype) + offset) * (step if step > 0 else 1 / extent)
        for axis, (offset, step, extent) in enumerate(zip(offsets, steps, extents))
    )
    size, ratio = np.array(forms).T
    across = P.constant(size * ratio**0.5, dtype) * extents[0] / extents[1]
    corners = convert((x, y, across, P.constant(size / ratio**0.5, dtype)), "center", "corner")
    anchors = P.stack([P.broadcast_to(side, grid) for side in corners], -1)
    anchors = anchors.reshape(1, height * width * len(forms), 4)
    return (_unit(anchors) if clip else anchors).astype(data.dtype)


@operator(
    "_contrib_MultiBoxTarget",
    "_npx_multibox_target",
    outputs=("loc_target", "loc_mask", "cls_target"),
)
def multibox_target(
    anchor: Tensor,
    label: Tensor,
    cls_pred: Tensor,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1,
    negative_mining_ratio: float = -1,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: Annotated[int, AtLeast(0)] = 0,
    variances: Floats = _VARIANCES,
) -> list[Tensor]:
    """The offsets, their mask and the class (0 for background) that each anchor should predict.

    A label is (class, x1, y1, x2, y2); a class of -1 ends an image's list. Each object takes its
    best free anchor, and other anchors take an object that they overlap by `overlap_threshold`.
    With a positive `negative_mining_ratio`, only the anchors that `cls_pred` is least sure of are
    background. The rest, and all of an image without objects, get `ignore_label`.
    """
    require_length("variances", variances, 4)
    (batch, _, count), anchors, objects = cls_pred.shape, fields(anchor), fields(label[..., :5])
    present = P.equal(P.cumulative_sum(P.equal(objects[0], -1).astype(INT64), 1), 0)
    overlaps = overlap([x[..., None] for x in anchors], [x[:, None] for x in objects[1:]])
    overlaps = P.where(present[:, None], overlaps, -1)
    claimed, best = match(overlaps, overlaps > _LEAST_OVERLAP)[0], P.reduce_max(overlaps, 2)
    positive = claimed >= 0
    if overlap_threshold > 0:
        positive = positive | (best > overlap_threshold)
    negative = ~positive & present[:, :1]
    if negative_mining_ratio > 0:
        logits = P.widen(P.stop_gradient(cls_pred))
        odds = P.exp(logits - P.reduce_max(logits, 1, keepdims=True))
        order = rank(
            -odds[:, 0] / P.reduce_sum(odds, 1), negative & (best < negative_mining_thresh)
        )
        wanted = P.reduce_sum(positive.astype(best.dtype), 1, keepdims=True) * negative_mining_ratio
        wanted = P.maximum(wanted.astype(INT64), minimum_negative_samples)
        negative = _flags(P.where(P.iota(count) < wanted, order, -1), count)
    matched = fields(pick(label[..., :5], P.where(claimed >= 0, claimed, P.argmax(overlaps, 2))))
    offsets = P.stack([x / v for x, v in zip(encode(matched[1:], anchors), variances)], -1)
    mask = P.broadcast_to(positive[..., None], offsets.shape)
    classes = P.where(
        positive, matched[0] + 1, P.where(negative, 0, P.ones_like(best) * ignore_label)
    )
    flat = [x.reshape(batch, count * 4) for x in (P.where(mask, offsets, 0), mask)]
    return [P.stop_gradient(x.astype(anchor.dtype)) for x in (*flat, classes)]


@multibox_target.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.anchor, (1, UNKNOWN, 4), "(1, anchors, 4)")
    solver.rank(shapes.label, 3, "(batch, objects, 5 or more)")
    wanted = shapes.label[0], UNKNOWN, shapes.anchor[1]
    solver.equal(shapes.cls_pred, wanted, "(batch, classes, anchors)")
    if shapes.label[1] < 1 or shapes.label[2] < 5:
        raise ShapeError(f"label has shape {shapes.label.sizes}; it needs rows of 5 values or more")


@operator("_contrib_MultiBoxDetection", "_npx_multibox_detection")
def multibox_detection(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: Annotated[int, AtLeast(0)] = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = _VARIANCES,
    nms_topk: int = -1,
) -> Tensor:
    """Rows of (class, score, x1, y1, x2, y2), best first. The class of a suppressed row is -1.

    Classes are numbered without the background. An `nms_threshold` outside (0, 1] leaves the rows
    in the order of the anchors, and suppresses none. There is no gradient.
    """
    require_length("variances", variances, 4)
    batch, classes, count = cls_prob.shape
    if classes < max(2, background_id + 1):
        raise ShapeError(f"cls_prob has {classes} classes: too few beside background_id")
    parts = cls_prob[:, :background_id], cls_prob[:, background_id + 1 :]
    chances = P.widen(P.concatenate(parts, 1) if background_id else parts[1])
    scores, suppressing = P.reduce_max(chances, 1), 0 < nms_threshold <= 1
    valid = scores >= threshold
    order = rank(scores, valid, nms_topk) if suppressing else rank(P.zeros_like(scores), valid)
    offsets = [
        x * v for x, v in zip(fields(pick(loc_pred.reshape(batch, count, 4), order)), variances)
    ]
    corners = decode(offsets, convert(fields(P.gather(anchor[0], order)), "corner", "center"))
    corners = [_unit(side) for side in corners] if clip else corners
    labels = pick(P.argmax(chances, 1), order).astype(scores.dtype)
    if suppressing:
        rivals = None if force_suppress else labels
        kept = suppress(P.stack(corners, -1), rivals, order, nms_threshold, inclusive=True)
        labels = P.where(_flags(kept, order.shape[1]), labels, -1)
    rows = P.where(order[..., None] >= 0, P.stack([labels, pick(scores, order), *corners], -1), -1)
    return P.stop_gradient(fill_rows(rows.astype(cls_prob.dtype), count))


@multibox_detection.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.cls_prob, 3, "(batch, classes, anchors)")
    batch, _, count = shapes.cls_prob
    solver.equal(shapes.anchor, (1, count, 4), "(1, anchors, 4)")
    solver.equal(shapes.loc_pred, (batch, count * 4), "(batch, anchors * 4)")
