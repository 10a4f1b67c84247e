"""Convolutions whose taps are moved by learned offsets (Dai et al., 2017; Zhu et al., 2019)."""

from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import ShapeError
from remx.operators.attributes import Count
from remx.operators.detection.multibox import require_length
from remx.operators.detection.sampling import interpolate
from remx.operators.layers.convolution import convolution, geometry_of
from remx.operators.layers.windows import Margins, Positives
from remx.operators.registry import operator
from remx.operators.schema import Unless
from remx.operators.solver import Shapes, Solver
from remx.primitives import Tensor

_Bias = Annotated[Tensor | None, Unless("no_bias")]
_Layout = Literal["NCHW"] | None


def _convolve(
    data: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    geometry: P.Geometry,
    fields: int,
) -> Tensor:
    """Sample every tap, then multiply. `fields` is how many sets of offsets there are."""
    batch, channels, *extents = data.shape
    (filters, depth, *kernel), space, groups = weight.shape, offset.shape[2:], geometry.groups
    taps = kernel[0] * kernel[1]
    grid = batch, *space, taps, fields, 1

    def by_tap(x: Tensor, width: int) -> Tensor:
        return P.widen(x).reshape(batch, fields, taps, width, *space).transpose(0, 4, 5, 2, 1, 3)

    shifts, tap, places = by_tap(offset, 2), P.positions(grid, 3), []
    gain = P.constant(1, shifts.dtype) if mask is None else by_tap(mask, 1)
    for axis, within in enumerate((tap // kernel[1], tap % kernel[1])):
        start = P.positions(grid, axis + 1) * geometry.strides[axis] - geometry.padding[axis][0]
        place = (start + within * geometry.dilations[axis]).astype(shifts.dtype)
        place = place + shifts[..., axis : axis + 1]
        if mask is None:  # The first version stops at the first pixel, and stretches the last.
            gain = P.where((place >= 0) & (place < extents[axis]), gain, 0)
            place = P.where(place < extents[axis] - 1, place, extents[axis] - 1)
        places.append(place)
    maps = P.move_axis(P.widen(data).reshape(batch * fields, channels // fields, *extents), 1, -1)
    plane = P.positions(grid, 0) * fields + P.positions(grid, 4)
    samples = interpolate(maps, plane, places[0], places[1], gain)
    columns = P.move_axis(samples.reshape(batch, *space, taps, groups, depth), 4, 0)
    matrices = P.widen(weight).reshape(groups, filters // groups, depth, taps).transpose(0, 3, 2, 1)
    result = P.contract(columns, matrices, batch=1, depth=2).transpose(1, 0, 4, 2, 3)
    result = result.reshape(batch, filters, *space).astype(data.dtype)
    return result if bias is None else result + P.along(bias, 1, 4)


def _shapes(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    kernel, fields = attributes["kernel"], attributes["num_deformable_group"]
    require_length("kernel", kernel, 2)
    assert convolution._constraints is not None
    convolution._constraints(solver, shapes, **attributes)
    (batch, _, *space), taps = shapes.output, fields * kernel[0] * kernel[1]
    meaning = "(batch, {}num_deformable_group * the kernel's size, *the output's size)"
    solver.equal(shapes.offset, (batch, 2 * taps, *space), meaning.format("2 * "))
    solver.equal(shapes.mask, (batch, taps, *space), meaning.format(""))
    if shapes.data[1] % fields:
        raise ShapeError(f"num_deformable_group, {fields}, does not divide the channels of data")


@operator("_contrib_DeformableConvolution", constraints=_shapes)
def deformable_convolution(
    data: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: _Bias = None,
    *,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
    num_filter: Count,
    num_group: Count = 1,
    num_deformable_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: _Layout = None,
) -> Tensor:
    """A 2-D convolution in which `offset` moves each tap of each output pixel by (y, x).

    The channels are divided among `num_deformable_group` sets of offsets. `workspace` is a tuning
    hint.
    """
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    return _convolve(data, offset, None, weight, bias, geometry, num_deformable_group)


@operator("_contrib_ModulatedDeformableConvolution", constraints=_shapes)
def modulated_deformable_convolution(
    data: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: _Bias = None,
    *,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
    num_filter: Count,
    num_group: Count = 1,
    num_deformable_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: _Layout = None,
) -> Tensor:
    """`DeformableConvolution` with each tap scaled by `mask`, on data surrounded by zeros.

    `workspace` and `im2col_step` are tuning hints.
    """
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    return _convolve(data, offset, mask, weight, bias, geometry, num_deformable_group)
