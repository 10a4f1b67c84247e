"""Warping images, comparing their patches, and unfolding them into columns."""

import itertools
from typing import Annotated, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, Shape, Spec, product
from remx.graph.dtypes import DType
from remx.operators.attributes import AtLeast, Count, Ints
from remx.operators.layers.convolution import geometry_of
from remx.operators.layers.resampling import IMAGES, keeps_channels
from remx.operators.layers.windows import Margins, Positives
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor
from remx.primitives.movement import Overlay

_AFFINE = "(batch, 6): a 2 x 3 matrix for each image"


def _normalized(pixels: Tensor, extent: Dim) -> Tensor:
    """Coordinates in which the first pixel is -1 and the last is 1."""
    return pixels * 2 / max(extent - 1, 1) - 1


def _affine_grid(matrices: Tensor, target_shape: Ints) -> list[Tensor]:
    if len(target_shape) != 2 or 0 in target_shape:
        raise MXNetValueError(f"target_shape is {target_shape}; it must be (height, width)")
    entries = [P.widen(matrices)[:, i, None, None] for i in range(6)]
    y, x = (
        _normalized(P.positions(target_shape, axis).astype(entries[0].dtype), target_shape[axis])
        for axis in (0, 1)
    )
    return [a * x + b * y + c for a, b, c in (entries[:3], entries[3:])]


@operator("GridGenerator", hidden=2)
def grid_generator(
    data: Tensor, *, transform_type: Literal["affine", "warp"], target_shape: Margins = (0, 0)
) -> Tensor:
    """Make a grid `(batch, 2, height, width)` of x and y coordinates for `BilinearSampler`.

    For "affine", `data` holds matrices that map a grid of `target_shape`. For "warp", it holds
    each pixel's displacement in pixels.
    """
    if transform_type == "affine":
        return P.stack(_affine_grid(data, target_shape), 1).astype(data.dtype)
    flows = P.widen(data)[:, 0], P.widen(data)[:, 1]
    coordinates = [
        _normalized(flow + P.positions(flow.shape, axis).astype(flow.dtype), flow.shape[axis])
        for flow, axis in zip(flows, (2, 1))
    ]
    return P.stack(coordinates, 1).astype(data.dtype)


@grid_generator.constraints
def _(solver: Solver, shapes: Shapes, *, transform_type: str) -> None:
    if transform_type == "affine":
        solver.equal(shapes.data, (UNKNOWN, 6), _AFFINE)
    else:
        solver.equal(shapes.data, (UNKNOWN, 2, UNKNOWN, UNKNOWN), "(batch, 2, height, width)")
        solver.equal(shapes.output, shapes.data)


def _neighbours(coordinate: Tensor, extent: Dim) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The pixel on either side: its index, its weight, and whether it is in the image."""
    pixel = (coordinate + 1) * (extent - 1) / 2
    low = P.floor(pixel)
    sides = (low, 1 - (pixel - low)), (low + 1, pixel - low)
    return [(index, weight, (index >= 0) & (index < extent)) for index, weight in sides]


def _sample(data: Tensor, x: Tensor, y: Tensor) -> Tensor:
    batch, channels, height, width = data.shape
    planes = P.iota(batch, 1, 1, 1), P.iota(channels, 1, 1)
    rows, columns = _neighbours(y[:, None], height), _neighbours(x[:, None], width)
    corners = [
        P.where(has_i & has_j, P.gather(P.widen(data), *planes, i, j), 0) * (down * across)
        for (i, down, has_i), (j, across, has_j) in itertools.product(rows, columns)
    ]
    return sum(corners[1:], corners[0]).astype(data.dtype)


@operator("BilinearSampler", hidden=2)
def bilinear_sampler(data: Tensor, grid: Tensor, *, cudnn_off: bool | None = None) -> Tensor:
    """Read images at the points `(grid[:, 0], grid[:, 1])`, interpolating between pixels.

    These are x and y, from -1 at the first pixel to 1 at the last. Beyond the image all is zero.
    """
    return _sample(data, P.widen(grid)[:, 0], P.widen(grid)[:, 1])


@bilinear_sampler.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    keeps_channels(solver, shapes)
    solver.equal(shapes.grid, (shapes.data[0], 2, *shapes.output[2:]), "(batch, 2, height, width)")


@operator("SpatialTransformer", hidden=3)
def spatial_transformer(
    data: Tensor,
    loc: Tensor,
    *,
    target_shape: Margins = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Tensor:
    """`BilinearSampler` on the grid that `GridGenerator` makes of the affine matrices `loc`."""
    return _sample(data, *_affine_grid(loc, target_shape))


@spatial_transformer.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.data, 4, IMAGES)
    solver.equal(shapes.loc, (shapes.data[0], 6), _AFFINE)


@operator("Correlation", hidden=3)
def correlation(
    data1: Tensor,
    data2: Tensor,
    *,
    kernel_size: Count = 1,
    max_displacement: Annotated[int, AtLeast(0)] = 1,
    stride1: Count = 1,
    stride2: Count = 1,
    pad_size: Annotated[int, AtLeast(0)] = 0,
    is_multiply: bool = True,
) -> Tensor:
    """Compare patches of `data1`, `stride1` apart, with displaced ones of `data2`, as in FlowNet.

    There is an output channel for each displacement: the multiples of `stride2` up to
    `max_displacement`, in both directions. It holds the mean product of the two patches, or their
    mean absolute difference if not `is_multiply`.
    """
    if kernel_size % 2 == 0:
        raise MXNetValueError(f"kernel_size is {kernel_size}; it must be odd")
    if min(data1.shape[2:]) + 2 * (pad_size - max_displacement) < kernel_size:
        raise ShapeError(f"the kernel and its displacements do not fit images of {data1.shape[2:]}")
    steps = max_displacement // stride2
    side = 2 * steps + 1

    def framed(image: Tensor, reach: int) -> Tensor:
        margin = pad_size - max_displacement + reach
        return P.pad(P.widen(image), [(0, 0), (0, 0), (margin, margin), (margin, margin)])

    fixed = framed(data1, 0)[..., None, None]
    moved = P.windows(framed(data2, steps * stride2), (2, 3), (side, side), (1, 1), [stride2] * 2)
    distance = P.where(fixed >= moved, fixed - moved, moved - fixed)  # A tie has slope 1, not 0.
    pixels = P.mean(fixed * moved if is_multiply else distance, 1)
    patches = P.windows(pixels, (1, 2), (kernel_size,) * 2, (stride1,) * 2)
    result = P.mean(patches, (5, 6)).transpose(0, 3, 4, 1, 2)
    return result.reshape(result.shape[0], side * side, *result.shape[3:]).astype(data1.dtype)


@correlation.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.data1, 4, IMAGES)
    solver.equal(shapes.data2, shapes.data1)


def _unfolded(image: Shape, dtype: DType, kernel: Ints, geometry: P.Geometry) -> tuple[Shape, Ints]:
    """The shape of an image's windows, and the order that puts the kernel's axes after channels."""
    rank = len(kernel) + 2
    if len(image) != rank or not kernel:
        raise ShapeError(f"images of shape {image} do not fit a kernel of {kernel}")
    shape = geometry.windows(kernel).infer(Spec(geometry.padded(image), dtype)).shape
    return shape, (0, 1, *range(rank, len(shape)), *range(2, rank))


def _columns(windows: Shape, kernel: Ints) -> Shape:
    return windows[0], windows[1] * product(kernel), product(windows[2 : -len(kernel)])


@operator("im2col")
def im2col(
    data: Tensor,
    *,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
) -> Tensor:
    """Lay out what a convolution would read, as `(batch, channels * kernel size, positions)`."""
    geometry = geometry_of(kernel, stride, dilate, pad, 1)
    shape, order = _unfolded(data.shape, data.dtype, kernel, geometry)
    padded = P.pad(data, [(0, 0), (0, 0), *geometry.padding])
    windows = Tensor(geometry.windows(kernel), (padded,))
    return windows.transpose(order).reshape(_columns(shape, kernel))


@operator("col2im")
def col2im(
    data: Tensor,
    *,
    output_size: Positives,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
) -> Tensor:
    """The adjoint of `im2col`: add each column back onto its window of an `output_size` image."""
    if data.ndim != 3:
        raise ShapeError(f"data has shape {data.shape}, expected (batch, values, positions)")
    geometry = geometry_of(kernel, stride, dilate, pad, 1)
    image = (data.shape[0], data.shape[1] // product(kernel), *output_size)
    shape, order = _unfolded(image, data.dtype, kernel, geometry)
    if data.shape != _columns(shape, kernel):
        raise ShapeError(f"data has shape {data.shape}, expected {_columns(shape, kernel)}")
    windows = data.reshape([shape[axis] for axis in order]).transpose(P.inverse(order))
    summed = Tensor(Overlay(geometry.windows(kernel), geometry.padded(image)), (windows,))
    return summed[geometry.interior(image)]
