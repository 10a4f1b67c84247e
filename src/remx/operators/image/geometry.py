"""Moving an image's pixels: layout, flips, crops and resizing."""

from collections.abc import Callable
from typing import Annotated, Any

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.graph.dtypes import FLOAT32, is_float
from remx.operators.attributes import AtLeast, AtMost, Count, Ints
from remx.operators.layers.resampling import interpolate
from remx.operators.layers.windows import Positives
from remx.operators.registry import Operator, operator
from remx.operators.solver import Shapes, Solver, like_first
from remx.primitives import Tensor
from remx.primitives.opencv import Resize

_LINEAR = 1


def image_operator(keeps_shape: bool = True) -> Callable[[Callable[..., Tensor]], Operator]:
    """Register a function named X as `_image_X`, which takes one image or a batch."""

    def constraints(solver: Solver, shapes: Shapes) -> None:
        if keeps_shape:
            like_first(solver, shapes)
        if len(shapes.data) not in (3, 4):
            raise ShapeError(f"data has shape {shapes.data.sizes}; an image has 3 axes, a batch 4")

    def register(body: Callable[..., Tensor]) -> Operator:
        name = f"_image_{body.__name__}"
        return operator(name, f"_npx_{name}", constraints=constraints)(body)

    return register


@image_operator(keeps_shape=False)
def to_tensor(data: Tensor) -> Tensor:
    """Turn pixels from 0 to 255 into float32 from 0 to 1, and put the channels before the rows."""
    return P.move_axis(data.astype(FLOAT32) / 255, -1, -3)


@to_tensor.dtypes
def _(inputs: list[Any], outputs: list[Any]) -> None:
    outputs[0] = FLOAT32


@image_operator()
def flip_left_right(data: Tensor) -> Tensor:
    """Reverse the order of the columns."""
    return P.flip(data, [data.ndim - 2])


@image_operator()
def flip_top_bottom(data: Tensor) -> Tensor:
    """Reverse the order of the rows."""
    return P.flip(data, [data.ndim - 3])


@image_operator()
def random_flip_left_right(data: Tensor) -> Tensor:
    """Reverse the order of the columns in one call out of two."""
    return P.where(P.random_uniform(()) < 0.5, flip_left_right(data), data)


@image_operator()
def random_flip_top_bottom(data: Tensor) -> Tensor:
    """Reverse the order of the rows in one call out of two."""
    return P.where(P.random_uniform(()) < 0.5, flip_top_bottom(data), data)


@image_operator(keeps_shape=False)
def crop(data: Tensor, *, x: int, y: int, width: Count, height: Count) -> Tensor:
    """Cut out the rectangle whose top left pixel is in column `x` and row `y`."""
    rows, columns = data.shape[-3:-1]
    if min(x, y) < 0 or x + width > columns or y + height > rows:
        raise ShapeError(
            f"a crop {width} wide and {height} high at x={x}, y={y} does not fit an image "
            f"{columns} wide and {rows} high"
        )
    return data[..., y : y + height, x : x + width, :]


def _new_size(rows: Dim, columns: Dim, size: Ints, keep_ratio: bool) -> tuple[Dim, Dim]:
    if len(size) not in (1, 2):
        raise MXNetValueError(f"size is {size}; it must be one number or (width, height)")
    if not rows or not columns:
        raise ShapeError("an empty image cannot be resized")
    if len(size) == 2 or not keep_ratio:
        return size[-1], size[0]
    shorter = min(rows, columns)
    return rows * size[0] // shorter, columns * size[0] // shorter


@image_operator(keeps_shape=False)
def resize(
    data: Tensor,
    *,
    size: Positives = (),
    keep_ratio: bool = False,
    interp: Annotated[int, AtLeast(0), AtMost(4)] = _LINEAR,
) -> Tensor:
    """Resize to `(width, height)`, or to one number: both sides, or the shorter if `keep_ratio`.

    `interp` is OpenCV's: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.
    """
    height, width = _new_size(data.shape[-3], data.shape[-2], size, keep_ratio)
    source = P.widen(data) if is_float(data.dtype) else data
    if is_float(data.dtype) and interp == _LINEAR:
        across = interpolate(source, data.ndim - 2, width, align_corners=False)
        return interpolate(across, data.ndim - 3, height, align_corners=False).astype(data.dtype)
    return Tensor(Resize(height, width, interp), (source,)).astype(data.dtype)
