"""Pooling regions of interest to a fixed size. No gradient reaches the regions themselves."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import INT64
from remx.operators.attributes import AtLeast, AtMost, Count
from remx.operators.detection.boxes import fields
from remx.operators.detection.multibox import require_length
from remx.operators.detection.sampling import interpolate, sum_grids, window_maxima
from remx.operators.layers.windows import Positives
from remx.operators.registry import operator
from remx.operators.schema import Unless
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor

_MOST_SAMPLES = 4096  # Along one side of one bin: a wild region must not run for hours.
_Samples = Annotated[int, AtMost(_MOST_SAMPLES)]
_Scale = Annotated[float, AtLeast(0)]
_Size = Annotated[int, AtLeast(0)]


def _region_shapes(solver: Solver, shapes: Shapes, width: int = 5) -> None:
    solver.rank(shapes.data, 4, "(batch, channels, y, x)")
    solver.equal(shapes.rois, (UNKNOWN, width), f"(regions, {width})")


def _regions(rois: Tensor, data: Tensor) -> list[Tensor]:
    """The fields of the regions, each (regions, 1, 1); the first is the image's number."""
    image, *box = fields(rois[:, None, None])
    image = P.trunc(image)
    return [P.require(image, image < data.shape[0], "a region's image is not in the batch"), *box]


def _bins(size: Sequence[int], like: Tensor) -> list[Tensor]:
    """The row and the column of each bin."""
    return [P.positions((1, *size), axis).astype(like.dtype) for axis in (1, 2)]


def _maps(data: Tensor, parts: int = 1) -> Tensor:
    """Channels last. Channel `c * parts + p` of image `n` is channel c of plane `n * parts + p`."""
    batch, channels, height, width = data.shape
    if channels % parts:
        raise ShapeError(f"data has {channels} channels, which is not a multiple of {parts} bins")
    split = P.widen(data).reshape(batch, channels // parts, parts, height, width)
    return P.move_axis(split, 1, -1).reshape(batch * parts, height, width, channels // parts)


def _finish(pooled: Tensor, data: Tensor) -> Tensor:
    return P.move_axis(pooled, -1, 1).astype(data.dtype)


def _clamp(x: Tensor, high: Any) -> Tensor:
    return P.where(x > 0, P.minimum(x, high), 0)


def _align(
    maps: Tensor,
    plane: Tensor,
    corner: Sequence[Tensor],
    extents: Sequence[Tensor],
    size: Sequence[int],
    samples: int,
    angle: Tensor | None = None,
) -> Tensor:
    """Average evenly spread samples in each bin of a rectangle, turned about its first corner."""
    require_length("the size of the result", tuple(size), 2)
    bins = [extent / count for extent, count in zip(extents, size)]
    counts = [P.ones_like(x) * samples if samples > 0 else P.ceil(x) for x in bins]
    message = f"a region is not finite, or has bins of more than {_MOST_SAMPLES} pixels"
    counts = [P.require(n, n <= _MOST_SAMPLES, message, MXNetValueError) for n in counts]
    down, across = (x / P.maximum(n, 1) for x, n in zip(bins, counts))
    row, column = _bins(size, down)

    def turned(y: Any, x: Any) -> tuple[Any, Any]:
        if angle is None:
            return y, x
        return y * P.cos(angle) - x * P.sin(angle), x * P.cos(angle) + y * P.sin(angle)

    first = turned(row * bins[0] + down / 2, column * bins[1] + across / 2)
    origin = [a + b for a, b in zip(corner, first)]
    return sum_grids(maps, plane, counts, origin, turned(down, 0), turned(0, across))


@operator("ROIPooling", "_npx_roi_pooling", hidden=2, constraints=_region_shapes)
def roi_pooling(
    data: Tensor, rois: Tensor, *, pooled_size: Positives, spatial_scale: _Scale
) -> Tensor:
    """The maximum in each bin of each region (image, x1, y1, x2, y2), rounded to whole pixels.

    Empty bins, and regions whose image is not in the batch, give zero.
    """
    require_length("pooled_size", pooled_size, 2)
    image, *box = fields(rois[:, None, None])
    x1, y1, x2, y2 = (P.round_half_away(side * spatial_scale) for side in box)
    present, starts, stops = (image > -1) & (image < data.shape[0]), [], []
    axes = zip((y1, x1), (y2, x2), _bins(pooled_size, image), pooled_size, data.shape[2:])
    for low, high, at, count, extent in axes:
        step = P.maximum(high - low + 1, 1) / count
        starts.append(_clamp(P.floor(at * step) + low, extent))
        stops.append(P.where(present, _clamp(P.ceil((at + 1) * step) + low, extent), 0))
    return _finish(window_maxima(_maps(data), image, starts, stops), data)


@operator("_contrib_ROIAlign", constraints=_region_shapes)
def roi_align(
    data: Tensor,
    rois: Tensor,
    *,
    pooled_size: Positives,
    spatial_scale: _Scale,
    sample_ratio: _Samples = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Tensor:
    """The mean of bilinear samples in each bin of each region (image, x1, y1, x2, y2).

    A bin has `sample_ratio` samples a side, or else about one for each pixel. `aligned` puts pixel
    centres at halves. If `position_sensitive`, each bin reads channels of its own. A negative
    image gives zeros.
    """
    require_length("pooled_size", pooled_size, 2)
    plane, *box = _regions(rois, data)
    x1, y1, x2, y2 = (side * spatial_scale - (0.5 if aligned else 0) for side in box)
    extents = [P.maximum(extent, 0 if aligned else 1) for extent in (y2 - y1, x2 - x1)]
    parts = math.prod(pooled_size) if position_sensitive else 1
    if position_sensitive:
        plane = plane * parts + P.iota(*pooled_size).astype(plane.dtype)
    maps = _maps(data, parts)
    return _finish(_align(maps, plane, (y1, x1), extents, pooled_size, sample_ratio), data)


@operator(
    "_contrib_RROIAlign", constraints=lambda solver, shapes: _region_shapes(solver, shapes, 6)
)
def rotated_roi_align(
    data: Tensor,
    rois: Tensor,
    *,
    pooled_size: Positives,
    spatial_scale: _Scale,
    sampling_ratio: _Samples = -1,
) -> Tensor:
    """`ROIAlign` for rotated regions: (image, centre x, centre y, width, height, degrees)."""
    plane, *box, degrees = _regions(rois, data)
    x, y, width, height = (side * spatial_scale for side in box)
    width, height, angle = P.maximum(width, 1), P.maximum(height, 1), degrees * (math.pi / 180)
    cos, sin = P.cos(angle), P.sin(angle)
    corner = y - (height * cos - width * sin) / 2, x - (width * cos + height * sin) / 2
    pooled = _align(_maps(data), plane, corner, (height, width), pooled_size, sampling_ratio, angle)
    return _finish(pooled, data)


@operator("_contrib_mrcnn_mask_target", outputs=("output0", "output1"))
def mrcnn_mask_target(
    rois: Tensor,
    gt_masks: Tensor,
    matches: Tensor,
    cls_targets: Tensor,
    *,
    num_rois: Count,
    num_classes: Count,
    mask_size: Positives,
    sample_ratio: _Samples = 2,
    aligned: bool = False,
) -> list[Tensor]:
    """The mask that each region (x1, y1, x2, y2) matches, cropped as by `ROIAlign`, and weights.

    Both are (batch, num_rois, num_classes, *mask_size). The weights are 1 at the region's class.
    """
    batch, masks, height, width = gt_masks.shape
    index = P.checked_indices(matches, masks, "a match") + P.iota(batch, 1) * masks
    plane = index.astype(rois.dtype).reshape(batch * num_rois, 1)
    crops = roi_align(
        gt_masks.reshape(batch * masks, 1, height, width),
        P.concatenate([plane, rois.reshape(batch * num_rois, 4)], 1),
        pooled_size=mask_size,
        spatial_scale=1,
        sample_ratio=sample_ratio,
        aligned=aligned,
    ).reshape(batch, num_rois, 1, *mask_size)
    weights = P.equal(cls_targets.astype(INT64)[..., None, None, None], P.iota(num_classes, 1, 1))
    shape = batch, num_rois, num_classes, *mask_size
    return [P.broadcast_to(P.stop_gradient(x.astype(rois.dtype)), shape) for x in (crops, weights)]


@mrcnn_mask_target.constraints
def _(solver: Solver, shapes: Shapes, *, num_rois: int) -> None:
    solver.rank(shapes.gt_masks, 4, "(batch, masks, y, x)")
    solver.equal(shapes.rois, (shapes.gt_masks[0], num_rois, 4), "(batch, num_rois, 4)")
    for shape in (shapes.matches, shapes.cls_targets):
        solver.equal(shape, shapes.rois[:2], "(batch, num_rois)")


def _whole_pixels(box: Sequence[Tensor], scale: float) -> list[tuple[Tensor, Tensor]]:
    """The start and the extent, in y and in x, of a region whose corners are inclusive pixels."""
    x1, y1, x2, y2 = map(P.round_half_away, box)
    return [
        (a * scale, P.maximum((b + 1) * scale - a * scale, 0.1)) for a, b in ((y1, y2), (x1, x2))
    ]


def _coarse(size: int, parts: int) -> tuple[Tensor, Tensor]:
    """The row and the column of each bin, in a grid of `parts` a side."""
    return P.iota(1, size, 1) * parts // size, P.iota(1, 1, size) * parts // size


def _score_map_shapes(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    _region_shapes(solver, shapes)
    channels = (
        attributes["output_dim"] * (attributes["group_size"] or attributes["pooled_size"]) ** 2
    )
    meaning = "(batch, output_dim * group_size ** 2, y, x)"
    solver.equal(shapes.data, (UNKNOWN, channels, UNKNOWN, UNKNOWN), meaning)


@operator("_contrib_PSROIPooling", constraints=_score_map_shapes)
def ps_roi_pooling(
    data: Tensor,
    rois: Tensor,
    *,
    spatial_scale: _Scale,
    output_dim: Count,
    pooled_size: Count,
    group_size: _Size = 0,
) -> Tensor:
    """The mean in each bin of each region, from channels that belong to the bin's position.

    There are `group_size` positions a side, by default `pooled_size` (R-FCN: Dai et al., 2016).
    """
    groups, (image, *box) = group_size or pooled_size, _regions(rois, data)
    starts, counts = [], []
    axes = zip(_whole_pixels(box, spatial_scale), _bins((pooled_size,) * 2, image), data.shape[2:])
    for (low, length), at, extent in axes:
        step = length / pooled_size
        starts.append(_clamp(P.floor(at * step + low), extent))
        counts.append(_clamp(P.ceil((at + 1) * step + low), extent) - starts[-1])
    row, column = _coarse(pooled_size, groups)
    plane = (image.astype(INT64) * groups + row) * groups + column
    maps = _maps(data, groups**2)
    return _finish(sum_grids(maps, plane, counts, starts, (1, 0), (0, 1), bilinear=False), data)


@operator("_contrib_DeformablePSROIPooling", hidden=2, constraints=_score_map_shapes)
def deformable_ps_roi_pooling(
    data: Tensor,
    rois: Tensor,
    trans: Annotated[Tensor | None, Unless("no_trans")] = None,
    *,
    spatial_scale: _Scale,
    output_dim: Count,
    group_size: Count,
    pooled_size: Count,
    part_size: _Size = 0,
    sample_per_part: Count = 1,
    trans_std: float = 0,
    no_trans: bool = False,
) -> Tensor:
    """`PSROIPooling` with bilinear samples, in bins that `trans` moves (Dai et al., 2017).

    `trans` is (regions, classes * 2, part_size, part_size): shifts in x and y, in units of
    `trans_std` times the region's size. The output channels are divided evenly among the classes.
    """
    batch, _, height, width = data.shape
    parts, count = part_size or pooled_size, rois.shape[0]
    image, *box = (x[..., None, None] for x in _regions(rois, data))  # Then classes and samples.
    classes, shifts = 1, [P.zeros_like(image)] * 2
    if trans is not None:
        classes = trans.shape[1] // 2 if trans.ndim == 4 else 0
        if not classes or output_dim % classes or trans.shape != (count, 2 * classes, parts, parts):
            raise ShapeError(
                f"trans has shape {trans.shape}, expected ({count}, classes * 2, {parts}, {parts}) "
                f"with classes that divide output_dim, {output_dim}"
            )
        table = P.widen(trans).reshape(count, classes, 2, parts, parts).transpose(0, 3, 4, 1, 2)
        moves = P.gather(table, P.iota(count, 1, 1), *_coarse(pooled_size, parts)) * trans_std
        shifts = [moves[..., 1:], moves[..., :1]]
    samples, places, inside = P.iota(sample_per_part**2), [], image >= 0
    axes = zip(
        _whole_pixels(box, spatial_scale),
        _bins((pooled_size,) * 2, image),
        (samples // sample_per_part, samples % sample_per_part),
        shifts,
        (height, width),
    )
    for (low, length), at, sample, shift, extent in axes:
        step, last = length / pooled_size, P.constant(extent - 1, image.dtype)
        place = at[..., None, None] * step + (low - 0.5) + shift * length
        place = place + sample.astype(image.dtype) * (step / sample_per_part)
        inside = inside & (place >= -0.5) & (place <= last + 0.5)
        places.append(_clamp(place, last))
    weight = inside.astype(image.dtype)
    weight = weight / P.maximum(P.reduce_sum(weight, -1, keepdims=True), 1)
    row, column = (x[..., None, None] for x in _coarse(pooled_size, group_size))
    plane = P.maximum(image.astype(INT64), 0) * classes + P.iota(classes, 1)
    plane = (plane * group_size + row) * group_size + column
    maps = _maps(
        data.reshape(batch * classes, data.shape[1] // classes, height, width), group_size**2
    )
    pooled = interpolate(maps, plane, places[0], places[1], weight)
    return _finish(pooled.reshape(count, pooled_size, pooled_size, output_dim), data)
