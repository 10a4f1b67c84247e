"""What convolution and pooling share: layouts, and settings given for each spatial axis."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.operators.attributes import AtLeast, Ints
from remx.primitives import Tensor

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"] | None
Positives = Annotated[Ints, AtLeast(1)]
Margins = Annotated[Ints, AtLeast(0)]


def per_axis(name: str, given: Ints, rank: int, default: int) -> Ints:
    if all(size == default for size in given):
        return (default,) * rank
    if len(given) != rank:
        raise MXNetValueError(f"{name} is {given}, but the kernel has {rank} axes")
    return given


def is_channels_last(layout: str | None, rank: int) -> bool:
    if layout and len(layout) != rank + 2:
        raise MXNetValueError(f"layout {layout} does not have {rank} spatial axes")
    return layout is not None and layout.endswith("C")


def channels_first(x: Tensor, last: bool) -> Tensor:
    return P.move_axis(x, -1, 1) if last else x


def restore_layout(x: Tensor, last: bool) -> Tensor:
    return P.move_axis(x, 1, -1) if last else x


def split_shape(shape: Sequence[Any], last: bool) -> tuple[Any, Any, Sequence[Any]]:
    """The batch size, the channels and the spatial sizes."""
    return (shape[0], shape[-1], shape[1:-1]) if last else (shape[0], shape[1], shape[2:])


def join_shape(batch: Any, channels: Any, space: Sequence[Any], last: bool) -> tuple[Any, ...]:
    return (batch, *space, channels) if last else (batch, channels, *space)
