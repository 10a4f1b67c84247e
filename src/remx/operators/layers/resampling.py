"""Changing the height and width of a batch of images."""

from fractions import Fraction
from typing import Annotated, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, same
from remx.operators.attributes import AtLeast, AtMost, Count
from remx.operators.layers.convolution import deconvolution
from remx.operators.layers.windows import Margins, Positives
from remx.operators.registry import operator
from remx.operators.schema import Attributes, InputSlot, OwnDType, When
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor

IMAGES = "(batch, channels, height, width)"


def keeps_channels(solver: Solver, shapes: Shapes) -> None:
    """All inputs are images, and the output has the batch size and channels of the first."""
    for shape in shapes.inputs:
        solver.rank(shape, 4, IMAGES)
    solver.equal(shapes.output, (*shapes.inputs[0][:2], UNKNOWN, UNKNOWN))


def _upsampling_inputs(attributes: Attributes) -> list[InputSlot]:
    if attributes["sample_type"] == "bilinear":
        return [InputSlot("data"), InputSlot("weight", init='["bilinear", {}]')]
    return [InputSlot(f"arg{number}") for number in range(attributes["num_args"])]


def _repeated(image: Tensor, height: Dim, width: Dim) -> Tensor:
    batch, channels, rows, columns = image.shape
    if not rows or not columns or height % rows or width % columns:
        raise ShapeError(f"images of shape {image.shape} do not divide {height} x {width}")
    blocks = batch, channels, rows, height // rows, columns, width // columns
    return P.broadcast_to(image[:, :, :, None, :, None], blocks).reshape(
        batch, channels, height, width
    )


@operator("UpSampling", counted_by="num_args", slots=_upsampling_inputs)
def up_sampling(
    *data: Tensor,
    scale: Count,
    num_filter: Annotated[int, AtLeast(0)] = 0,
    sample_type: Literal["bilinear", "nearest"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: Annotated[int, AtLeast(1), AtMost(1 << 16)] = 1,
    workspace: int = 512,
) -> Tensor:
    """Enlarge images by `scale`.

    "nearest" repeats pixels; further inputs are brought to the same size, then joined along the
    channels or summed. "bilinear" is a transposed convolution of each channel with a second input,
    the weight, and `num_filter` is the number of channels.
    """
    _, channels, height, width = data[0].shape
    if sample_type == "nearest":
        parts = [_repeated(image, height * scale, width * scale) for image in data]
        return P.concatenate(parts, 1) if multi_input_mode == "concat" else sum(parts[1:], parts[0])
    if num_filter not in (0, channels):
        raise ShapeError(f"num_filter is {num_filter}, but the data has {channels} channels")
    return deconvolution(
        *data,
        kernel=(2 * scale - scale % 2,) * 2,
        stride=(scale, scale),
        pad=(scale // 2,) * 2,
        num_filter=int(channels),
        num_group=int(channels),
    )


@up_sampling.constraints
def _(solver: Solver, shapes: Shapes, *, scale: int, multi_input_mode: str) -> None:
    first = shapes.inputs[0]
    for shape in shapes.inputs:
        solver.rank(shape, 4, IMAGES)
    if shapes.weight is not None:
        side = 2 * scale - scale % 2
        solver.equal(shapes.weight, (first[1], 1, side, side), "(channels, 1, kernel, kernel)")
    elif multi_input_mode == "sum":
        for shape in shapes.inputs:
            solver.equal(shape, (*first[:2], UNKNOWN, UNKNOWN))
    solver.equal(shapes.output, (first[0], UNKNOWN, first[2] * scale, first[3] * scale))


def _crop_inputs(attributes: Attributes) -> list[InputSlot]:
    return [InputSlot("data"), InputSlot("crop_like")][: attributes["num_args"]]


@operator("Crop", counted_by="num_args", slots=_crop_inputs, constraints=keeps_channels)
def crop(
    *data: Tensor,
    num_args: Annotated[int, AtLeast(1), AtMost(2)] = 1,
    offset: Margins = (0, 0),
    h_w: Margins = (0, 0),
    center_crop: bool = False,
) -> Tensor:
    """Cut images to the size `h_w`, or that of a second input, at `offset` or in the centre."""
    full, size = data[0].shape[2:], data[1].shape[2:] if len(data) == 2 else h_w
    start = [(whole - part) // 2 for whole, part in zip(full, size)] if center_crop else offset
    inside = (0 <= at < at + part <= whole for at, part, whole in zip(start, size, full))
    if len(size) != 2 or len(start) != 2 or not all(inside):
        raise ShapeError(f"a crop of {size} at {tuple(start)} does not fit images of {full}")
    return data[0][:, :, start[0] : start[0] + size[0], start[1] : start[1] + size[1]]


def interpolate(x: Tensor, axis: int, size: Dim, align_corners: bool) -> Tensor:
    """Resample one axis of floats linearly, lining up the end pixels' centres or else edges."""
    extent = x.shape[axis]
    if same(size, extent):
        return x
    target = P.iota(size).astype(x.dtype)
    if align_corners:
        source = target * (extent - 1) / max(size - 1, 1)
    else:
        source = P.maximum((target + 0.5) * extent / size - 0.5, 0)
    left = P.floor(source)
    weight = P.along(source - left, axis, x.ndim)
    return (1 - weight) * P.take(x, left, axis) + weight * P.take(x, left + 1, axis)


def _resized(extent: Dim, size: int, scale: float | None, mode: str) -> Dim:
    if mode.startswith("to_"):
        is_off = (extent + ("odd" in mode)) % 2
        return extent + is_off if mode.endswith("up") else extent - is_off
    if scale is None:
        if mode == "odd_scale":
            raise MXNetValueError("mode odd_scale needs scale_height and scale_width")
        return size
    if not 0 < scale < 2**31:
        raise MXNetValueError(f"a scale of {scale} is not a positive number")
    ratio = Fraction(scale).limit_denominator(1 << 20)  # 0.7 means 7/10, not a little less.
    odd = extent % 2 if mode == "odd_scale" else 0
    return (extent - odd) * ratio.numerator // ratio.denominator + odd


@operator("_contrib_BilinearResize2D", constraints=keeps_channels)
def bilinear_resize_2d(
    data: Tensor,
    like: Annotated[Tensor | None, When(lambda given: given["mode"] == "like"), OwnDType] = None,
    *,
    height: Count = 1,
    width: Count = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal[
        "like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
    ] = "size",
    align_corners: bool = True,
) -> Tensor:
    """Resize images by linear interpolation along both axes.

    In mode "size", an axis takes its scale if there is one, or else `height` or `width`.
    "odd_scale" maps an odd size `n` to `(n - 1) * scale + 1`, "like" takes the sizes of a second
    input, and the other modes go to the next even or odd size.
    """
    result = P.widen(data)
    for axis, given, scale in ((3, width, scale_width), (2, height, scale_height)):
        size = _resized(data.shape[axis], given, scale, mode) if like is None else like.shape[axis]
        if size < 1 or data.shape[axis] < 1:
            raise ShapeError(f"axis {axis} of shape {data.shape} cannot be resized to {size}")
        result = interpolate(result, axis, size, align_corners)
    return result.astype(data.dtype)


def _average_bins(x: Tensor, axis: int, bins: int) -> Tensor:
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if extent % bins == 0:
        return P.mean(x.reshape(*before, bins, extent // bins, *after), axis + 1)
    number, ones = P.iota(bins, 1), (1,) * len(after)
    start, stop = number * extent // bins, ((number + 1) * extent + (bins - 1)) // bins
    members = start + P.iota(extent // bins + 2)
    inside = (members < stop).reshape(*members.shape, *ones)
    totals = P.reduce_sum(P.where(inside, P.take(x, members, axis), 0), axis + 1)
    return totals / (stop - start).astype(x.dtype).reshape(bins, *ones)


@operator("_contrib_AdaptiveAvgPooling2D", constraints=keeps_channels)
def adaptive_avg_pooling_2d(data: Tensor, *, output_size: Positives = ()) -> Tensor:
    """Average images over a grid of `output_size` bins: one number or two, by default 1.

    Where the bins do not divide an axis, neighbours share the pixel on their border.
    """
    if len(output_size) > 2:
        raise MXNetValueError(f"output_size is {output_size}; it must be (height, width) or a side")
    height, width = (*output_size, *output_size, 1, 1)[:2]
    return _average_bins(_average_bins(P.widen(data), 2, height), 3, width).astype(data.dtype)
