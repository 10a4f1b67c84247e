"""The region proposals of Faster R-CNN (Ren et al., 2015). Corners here are inclusive pixels."""

import math
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph.dtypes import BOOL, INT64
from remx.operators.attributes import Count
from remx.operators.detection.boxes import convert, decode, fields
from remx.operators.detection.greedy import pick, rank, suppress
from remx.operators.detection.multibox import Floats, require_positive
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor


def _anchor_sizes(stride: int, scales: Floats, ratios: Floats) -> Any:
    """Widths and heights: a cell's area in each ratio, in whole pixels, times each scale."""
    widths = [math.floor(math.sqrt(math.floor(stride**2 / ratio)) + 0.5) for ratio in ratios]
    forms = [(width, math.floor(width * ratio + 0.5)) for width, ratio in zip(widths, ratios)]
    return np.array([np.multiply(form, scale) for form in forms for scale in scales]).T


def _propose(
    cls_prob: Tensor,
    bbox_pred: Tensor,
    im_info: Tensor,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: Count = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4, 8, 16, 32),
    ratios: Floats = (0.5, 1, 2),
    feature_stride: Count = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> list[Tensor]:
    """For each image, `rpn_post_nms_top_n` regions (image, x1, y1, x2, y2), best first.

    Anchors are moved by `bbox_pred` (corner by corner if `iou_loss`), clipped to the (height,
    width, scale) of `im_info`, and suppressed at an overlap of `threshold`. Regions that are too
    small or off the image score -1. Too few survivors are repeated. There is no gradient.
    """
    (batch, _, height, width), kinds = cls_prob.shape, len(scales) * len(ratios)
    deltas = fields(bbox_pred.reshape(batch, kinds, 4, height, width).transpose(0, 3, 4, 1, 2))
    grid, dtype = (batch, height, width, kinds), deltas[0].dtype
    image_height, image_width, zoom = fields(im_info[:, None, None, None])
    row, column = (P.positions(grid, axis).astype(dtype) for axis in (1, 2))
    centers = [at * feature_stride + (feature_stride - 1) / 2 for at in (column, row)]
    anchors = [
        *centers,
        *(P.constant(x, dtype) for x in _anchor_sizes(feature_stride, scales, ratios)),
    ]
    if iou_loss:
        edges = [x + d for x, d in zip(convert(anchors, "center", "corner"), deltas)]
    else:
        edges = list(decode(deltas, anchors))
    inwards, limits = (0.5, 0.5, -0.5, -0.5), (image_width, image_height) * 2
    box = [P.relu(P.minimum(x + by, limit - 1)) for x, by, limit in zip(edges, inwards, limits)]
    least = zoom * rpn_min_size
    small = (box[2] - box[0] + 1 < least) | (box[3] - box[1] + 1 < least)
    box = [P.where(small, x - least * by, x) for x, by in zip(box, inwards)]
    off = (row >= image_height // feature_stride) | (column >= image_width // feature_stride)
    scores = P.where(small | off, -1, P.widen(cls_prob[:, kinds:].transpose(0, 2, 3, 1)))

    count = height * width * kinds
    scores = scores.reshape(batch, count)
    order = rank(scores, P.constant(True, BOOL), rpn_pre_nms_top_n)
    ranked = pick(P.stack(box, -1).reshape(batch, count, 4), order)
    exclusive = ranked + P.constant(np.array([0, 0, 1, 1]), dtype)
    kept = suppress(exclusive, None, order, threshold, most=rpn_post_nms_top_n)
    survivors = P.reduce_sum((kept >= 0).astype(INT64), 1, keepdims=True)
    places = pick(kept, P.iota(rpn_post_nms_top_n) % P.maximum(survivors, 1))
    images = P.broadcast_to(P.iota(batch, 1, 1).astype(dtype), (*places.shape, 1))
    results = [P.concatenate([images, pick(ranked, places)], 2)]
    if output_score:
        results.append(pick(scores, pick(order, places))[..., None])
    total = batch * rpn_post_nms_top_n
    return [P.stop_gradient(x.reshape(total, x.shape[2]).astype(cls_prob.dtype)) for x in results]


def _shapes(solver: Solver, shapes: Shapes, *, scales: Floats, ratios: Floats) -> None:
    require_positive(scales=scales, ratios=ratios)
    kinds = len(scales) * len(ratios)
    meaning = "(batch, {} * scales * ratios, y, x)"
    solver.equal(shapes.cls_prob, (UNKNOWN, 2 * kinds, UNKNOWN, UNKNOWN), meaning.format(2))
    batch, _, *space = shapes.cls_prob
    solver.equal(shapes.bbox_pred, (batch, 4 * kinds, *space), meaning.format(4))
    solver.equal(shapes.im_info, (batch, 3), "(batch, 3)")


def _outputs(attributes: Any) -> tuple[str, ...]:
    return ("output", "score") if attributes["output_score"] else ("output",)


for _name in ("_contrib_Proposal", "_contrib_MultiProposal"):
    operator(_name, outputs=_outputs, hidden=2, constraints=_shapes)(_propose)
