"""The operators that are named after OpenCV's functions."""

from typing import Annotated

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.operators.attributes import AtLeast, AtMost, Count
from remx.operators.image.geometry import resize
from remx.operators.registry import operator
from remx.primitives import Tensor

Width = Annotated[int, AtLeast(0)]
Method = Annotated[int, AtLeast(0), AtMost(4)]
_CONSTANT, _REPLICATE, _REFLECT, _WRAP, _REFLECT_WITHOUT_EDGE = range(5)


@operator("_cvimresize", "_npi_cvimresize")
def cvimresize(src: Tensor, *, w: Count, h: Count, interp: Method = 1) -> Tensor:
    """Resize an image of shape `(height, width, channels)` to width `w` and height `h`."""
    _check(src)
    return resize(src, size=(w, h), interp=interp)


def _check(src: Tensor) -> None:
    if src.ndim != 3:
        raise ShapeError(f"an image has the shape (height, width, channels), not {src.shape}")


def _sources(size: Dim, before: int, after: int, kind: int) -> Tensor:
    """For each place of a widened axis, the place that it copies. Those outside are clipped."""
    places = P.iota(before + size + after) - before
    if kind in (_CONSTANT, _REPLICATE):
        return places
    length = P.constant(size, places.dtype)
    period = {_WRAP: length, _REFLECT: 2 * length}.get(kind, P.maximum(2 * length - 2, 1))
    phase = (places + before * period) % period
    return phase if kind == _WRAP else P.minimum(phase, period - phase - int(kind == _REFLECT))


@operator("_cvcopyMakeBorder")
def copy_make_border(
    src: Tensor,
    *,
    top: Width,
    bot: Width,
    left: Width,
    right: Width,
    type: Method = _CONSTANT,
    value: float = 0,
    values: tuple[float, ...] = (),
) -> Tensor:
    """Give an image a border. `type` 0 fills it with `values`, one a channel, or with `value`.

    Type 1 repeats the edge, 2 reflects the image, 3 wraps it, and 4 reflects it less its edge.
    """
    _check(src)
    height, width, channels = src.shape
    rows, columns = _sources(height, top, bot, type), _sources(width, left, right, type)
    widened = P.take(P.take(src, rows, 0), columns, 1)
    if type != _CONSTANT:
        return widened
    if len(values) > 1 and len(values) != channels:
        raise MXNetValueError(f"values is {values}, but the image has {channels} channels")
    inside_rows = (rows >= 0) & (rows < P.constant(height, rows.dtype))
    inside_columns = (columns >= 0) & (columns < P.constant(width, rows.dtype))
    inside = inside_rows[:, None, None] & inside_columns[:, None]
    return P.where(inside, widened, P.constant(values or value, src.dtype))
