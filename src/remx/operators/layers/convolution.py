"""Convolution and its transpose."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.operators.attributes import Count
from remx.operators.layers.windows import (
    Layout,
    Margins,
    Positives,
    channels_first,
    is_channels_last,
    join_shape,
    per_axis,
    restore_layout,
    split_shape,
)
from remx.operators.registry import operator
from remx.operators.schema import Unless
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor

_Bias = Annotated[Tensor | None, Unless("no_bias")]
_Tuning = Literal["fastest", "limited_workspace", "off"] | None


def geometry_of(
    kernel: Positives, stride: Positives, dilate: Positives, pad: Margins, groups: int
) -> P.Geometry:
    rank = len(kernel)
    if not 1 <= rank <= 3:
        raise MXNetValueError(f"kernel is {kernel}; it must have 1, 2 or 3 axes")
    padding = tuple((width, width) for width in per_axis("pad", pad, rank, 0))
    strides, dilations = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
    return P.Geometry(strides, dilations, padding, groups)


def _reaches(kernel: Positives, geometry: P.Geometry) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, geometry.dilations)]


def _finish(result: Tensor, bias: Tensor | None, last: bool) -> Tensor:
    return restore_layout(result if bias is None else result + P.along(bias, 1, result.ndim), last)


@operator("Convolution", "_npx_convolution")
def convolution(
    data: Tensor,
    weight: Tensor,
    bias: _Bias = None,
    *,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
    num_filter: Count,
    num_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: _Tuning = None,
    cudnn_off: bool = False,
    layout: Layout = None,
) -> Tensor:
    """Slide `num_filter` filters over 1-D, 2-D or 3-D data, and add a bias to each.

    The weight is `(num_filter, channels / num_group, *kernel)`, with the channels moved last if
    `layout` has them last. `workspace`, `cudnn_tune` and `cudnn_off` are tuning hints.
    """
    last = is_channels_last(layout, len(kernel))
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    result = P.convolve(channels_first(data, last), channels_first(weight, last), geometry)
    return _finish(result, bias, last)


def _check_channels(
    solver: Solver, shapes: Shapes, attributes: dict[str, Any], transposed: bool
) -> tuple[Any, Any, Sequence[Any], bool]:
    """The constraints on all but the spatial sizes."""
    kernel, filters, groups = (attributes[name] for name in ("kernel", "num_filter", "num_group"))
    last = is_channels_last(attributes["layout"], len(kernel))
    solver.equal(shapes.bias, (filters,), "(num_filter,)")
    solver.rank(shapes.data, len(kernel) + 2, f"a batch, channels and {len(kernel)} spatial axes")
    batch, channels, space = split_shape(shapes.data, last)
    for name, count in (("num_filter", filters), ("the number of input channels", channels)):
        if count is not UNKNOWN and count % groups:
            raise ShapeError(f"{name}, {count}, is not a multiple of num_group, {groups}")
    if transposed:
        sides, meaning = (
            (channels, filters // groups),
            "(channels, num_filter / num_group, *kernel)",
        )
    else:
        sides, meaning = (
            (filters, channels // groups),
            "(num_filter, channels / num_group, *kernel)",
        )
    meaning += f": data {shapes.data.sizes} has {channels} channels"
    solver.equal(shapes.weight, join_shape(*sides, kernel, last), meaning)
    return batch, channels, space, last


@convolution.constraints
def _convolution_shapes(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    kernel = attributes["kernel"]
    geometry = geometry_of(
        kernel, *(attributes[n] for n in ("stride", "dilate", "pad", "num_group"))
    )
    batch, channels, space, last = _check_channels(solver, shapes, attributes, transposed=False)
    losses = [reach - sum(pad) for reach, pad in zip(_reaches(kernel, geometry), geometry.padding)]
    if any(size is not UNKNOWN and size < loss for size, loss in zip(space, losses)):
        raise ShapeError(
            f"kernel {kernel} is larger than data {shapes.data.sizes} with its padding"
        )
    counts = [(n - loss) // step + 1 for n, loss, step in zip(space, losses, geometry.strides)]
    solver.equal(shapes.output, join_shape(batch, attributes["num_filter"], counts, last))
    batch, _, output_space = split_shape(shapes.output, last)
    sizes = [
        n + loss - 1 if step == 1 else UNKNOWN
        for n, loss, step in zip(output_space, losses, geometry.strides)
    ]
    solver.equal(shapes.data, join_shape(batch, channels, sizes, last))


operator("Convolution_v1", constraints=_convolution_shapes)(convolution.body)


def _transposed_geometry(
    space: Sequence[Any], kernel: Positives, geometry: P.Geometry, adj: Margins, target: Margins
) -> tuple[P.Geometry, list[Any]]:
    """The convolution whose transpose is wanted, and the spatial sizes of the result."""
    spans = [
        (n - 1) * s + reach
        for n, s, reach in zip(space, geometry.strides, _reaches(kernel, geometry))
    ]
    if any(target):
        sizes: list[Any] = list(per_axis("target_shape", target, len(kernel), 0))
        lows = [(span - size + 1) // 2 for span, size in zip(spans, sizes)]
    else:
        lows = [low for low, _ in geometry.padding]
        extras = per_axis("adj", adj, len(kernel), 0)
        sizes = [span - 2 * low + extra for span, low, extra in zip(spans, lows, extras)]
    if any(low is not UNKNOWN and low < 0 for low in lows):
        raise ShapeError(
            f"target_shape {target} is larger than the {tuple(spans)} that the data covers"
        )
    if any(size is not UNKNOWN and size < 1 for size in sizes):
        raise ShapeError(f"the padding leaves an output of sizes {tuple(sizes)}")
    padding = tuple((low, span - low - size) for low, span, size in zip(lows, spans, sizes))
    return geometry._replace(padding=padding), sizes


@operator("Deconvolution", "_npx_deconvolution")
def deconvolution(
    data: Tensor,
    weight: Tensor,
    bias: _Bias = None,
    *,
    kernel: Positives,
    stride: Positives = (),
    dilate: Positives = (),
    pad: Margins = (),
    adj: Margins = (),
    target_shape: Margins = (),
    num_filter: Count,
    num_group: Count = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: _Tuning = None,
    cudnn_off: bool = False,
    layout: Layout = None,
) -> Tensor:
    """The transpose of `Convolution`, which enlarges its input by `stride`.

    The weight is `(channels, num_filter / num_group, *kernel)`. `adj` adds to the end of each
    spatial axis; `target_shape` sets the sizes of the result in place of `pad` and `adj`.
    """
    last = is_channels_last(layout, len(kernel))
    data, weight = channels_first(data, last), channels_first(weight, last)
    geometry = geometry_of(kernel, stride, dilate, pad, num_group)
    geometry, sizes = _transposed_geometry(data.shape[2:], kernel, geometry, adj, target_shape)
    beyond = [max(-high, 0) for _, high in geometry.padding]  # No window reaches this far.
    geometry = geometry._replace(
        padding=tuple((low, max(high, 0)) for low, high in geometry.padding)
    )
    shape = (data.shape[0], num_filter, *(size - extra for size, extra in zip(sizes, beyond)))
    result = P.convolve_back(data, weight, geometry, shape)
    return _finish(P.pad(result, [(0, extra) for extra in (0, 0, *beyond)]), bias, last)


@deconvolution.constraints
def _(solver: Solver, shapes: Shapes, **attributes: Any) -> None:
    kernel = attributes["kernel"]
    geometry = geometry_of(
        kernel, *(attributes[n] for n in ("stride", "dilate", "pad", "num_group"))
    )
    batch, channels, space, last = _check_channels(solver, shapes, attributes, transposed=True)
    sizes = _transposed_geometry(
        space, kernel, geometry, attributes["adj"], attributes["target_shape"]
    )[1]
    solver.equal(shapes.output, join_shape(batch, attributes["num_filter"], sizes, last))
    solver.equal(shapes.data, join_shape(shapes.output[0], channels, space, last))
