"""Convolutions as products of sliding windows, channels last.

Inside this file an image is `[batch, *space, channels]`, and a filter bank is
`[group, *kernel, inputs, outputs]`.
"""

import itertools
import math
from collections.abc import Sequence

import remx.primitives as P
from remx.compiler import contractions
from remx.compiler.layout import dense
from remx.cpu import winograd
from remx.cpu.accumulation import sum_dtype, word_size
from remx.cpu.products import best_tile, multiply, whole_words
from remx.cpu.target import Target
from remx.graph import Dim, Shape, Spec, hint, product
from remx.graph.dtypes import FLOAT32, is_float
from remx.primitives import Geometry, Tensor
from remx.primitives.movement import Assemble, Overlay, Windows

_FEW_CHANNELS = 8  # Fewer than this are read where they lie.
_FEW_WEIGHTS = 4096  # A gradient of fewer is found for each sample apart, to give threads work.
_MOST_PHASES = 16
_OVERLAY_CYCLES = 0.7


def _channels_last(x: Tensor) -> Tensor:
    return P.move_axis(x, 1, -1)


def _filters(weight: Tensor, groups: int, transposed: bool = False) -> Tensor:
    grouped = weight.reshape(groups, weight.shape[0] // groups, *weight.shape[1:])
    return grouped.transpose(0, *range(3, grouped.ndim), *((1, 2) if transposed else (2, 1)))


def _is_depthwise(groups: int, inputs: Dim, outputs: Dim) -> bool:
    return groups > 1 and inputs == 1 and outputs < 4


def _padded(image: Tensor, padding: Sequence[tuple[Dim, Dim]], depthwise: bool) -> Tensor:
    """The loop generator tests for the border itself; tiles need it in memory."""
    widths = [(0, 0), *padding, (0, 0)]
    if depthwise:
        return P.pad(dense(image), widths)
    padded = P.pad(image, widths)
    return dense(padded) if image.shape[-1] >= _FEW_CHANNELS else padded


def _apply(
    padded: Tensor,
    filters: Tensor,
    strides: Sequence[int],
    dilations: Sequence[int],
    target: Target,
) -> Tensor:
    groups, *kernel, inputs, outputs = filters.shape
    depthwise, sums = _is_depthwise(groups, inputs, outputs), sum_dtype(padded.dtype)
    if word_size(padded.dtype) > 1 and not depthwise:
        grouped = dense(whole_words(padded.reshape(*padded.shape[:-1], groups, inputs), -1))
        padded = grouped.reshape(*padded.shape[:-1], groups * grouped.shape[-1])
        filters = whole_words(filters, -2)
    patches = contractions.patches(padded, tuple(kernel), strides, dilations, groups)
    group_axis = padded.ndim - 1
    if depthwise:
        # The groups are the vector lanes, so the filters are stored with them last too.
        lanes_last = P.move_axis(dense(P.move_axis(filters, 0, -2)), -2, 0)
        terms = patches[..., None].astype(sums) * lanes_last.astype(sums)
        result = P.reduce_sum(terms, range(group_axis + 1, patches.ndim))
        result = result.astype(padded.dtype) if is_float(padded.dtype) else result
    else:
        by_group = multiply(
            P.move_axis(patches, group_axis, 0),
            filters,
            1,
            len(kernel) + 1,
            target,
            rows_outermost=True,
            in_words=True,
        )
        result = P.move_axis(by_group, 0, group_axis)
    return result.reshape(*result.shape[:group_axis], groups * outputs)


def convolve(
    image: Tensor, weight: Tensor, geometry: Geometry, fixed: bool, target: Target
) -> Tensor:
    """The weight is `fixed` if it is packed ahead of the calls. Bytes are summed in int32."""
    filters = _filters(weight, geometry.groups)
    if size := winograd.tile_size(
        geometry.output_shape(image.shape, weight.shape), weight.spec, geometry, fixed, target
    ):
        result = winograd.convolve(
            _channels_last(image), filters[0], geometry.padding, size, target, fixed
        )
        return P.move_axis(result, -1, 1)
    depthwise = _is_depthwise(geometry.groups, *filters.shape[-2:])
    padded = _padded(_channels_last(image), geometry.padding, depthwise)
    return P.move_axis(_apply(padded, filters, geometry.strides, geometry.dilations, target), -1, 1)


def correlate(
    image: Tensor, output: Tensor, geometry: Geometry, shape: Shape, target: Target
) -> Tensor:
    """The gradient of a weight of `shape`."""
    if size := winograd.tile_size(output.shape, Spec(shape, image.dtype), geometry, False, target):
        image, output = _channels_last(image), _channels_last(output)
        filters = winograd.correlate(image, output, geometry.padding, size, target)
        return filters.transpose(3, 2, 0, 1)
    groups, (filter_count, inputs, *kernel) = geometry.groups, shape
    outputs, positions = filter_count // groups, image.ndim - 1
    depthwise = _is_depthwise(groups, inputs, outputs)
    padded = _padded(_channels_last(image), geometry.padding, depthwise)
    patches = contractions.patches(
        padded, tuple(kernel), geometry.strides, geometry.dilations, groups
    )
    output = _channels_last(output)
    if depthwise:
        spread = dense(output).reshape(
            *output.shape[:-1], groups, *[1] * (len(kernel) + 1), outputs
        )
        terms = P.widen(patches[..., None]) * P.widen(spread)
        filters = P.reduce_sum(terms, range(positions)).astype(image.dtype)
    else:
        left = patches.transpose((*range(positions, patches.ndim), *range(positions)))
        right = P.move_axis(output.reshape(*output.shape[:-1], groups, outputs), -2, 0)
        if hint(product(shape)) < _FEW_WEIGHTS and hint(product(output.shape[1:-1])) >= 64:
            each = multiply(
                P.move_axis(left, -positions, 0), P.move_axis(right, 1, 0), 2, positions - 1, target
            )
            filters = P.reduce_sum(each, 0)
        else:
            filters = multiply(left, right, 1, positions, target)
    return filters.transpose(0, -1, -2, *range(1, 1 + len(kernel))).reshape(shape)


def convolve_back(
    output: Tensor, weight: Tensor, geometry: Geometry, shape: Shape, target: Target
) -> Tensor:
    """The gradient of an image of `shape`."""
    filters = _filters(weight, geometry.groups, transposed=True)
    if size := winograd.tile_size(shape, weight.spec, geometry, False, target):
        padding = [(2 - low, 2 - high) for low, high in geometry.padding]
        result = winograd.convolve(
            _channels_last(output), filters[0], padding, size, target, flipped=True
        )
        return P.move_axis(result, -1, 1)
    groups, *kernel, inputs, outputs = filters.shape
    output, taps, phases = _channels_last(output), product(kernel), math.prod(geometry.strides)
    few, many = product(output.shape[:-1]), shape[0] * product(shape[2:])

    def cycles(rows: Dim, columns: Dim) -> float:
        return hint(inputs) * best_tile(rows, columns, FLOAT32, target)[0]

    by_phases = cycles(many, outputs) * hint(taps) / phases
    by_patches = cycles(few, taps * outputs) + _OVERLAY_CYCLES * hint(few * taps * outputs)
    is_cheaper = by_phases <= by_patches or taps == 1 or _is_depthwise(groups, inputs, outputs)
    method = _by_phases if is_cheaper and phases <= _MOST_PHASES else _by_patches
    return P.move_axis(method(output, filters, geometry, shape[2:], target), -1, 1)


def _by_patches(
    output: Tensor, filters: Tensor, geometry: Geometry, space: Shape, target: Target
) -> Tensor:
    """Find what each position gives to its window, and add the windows up."""
    groups, *kernel, inputs, outputs = filters.shape
    rank = len(kernel)
    left = P.move_axis(output.reshape(*output.shape[:-1], groups, inputs), -2, 0)
    patches = multiply(left, P.move_axis(filters, -2, 1), 1, 1, target)
    patches = patches.transpose((*range(1, rank + 2), 0, -1, *range(rank + 2, 2 * rank + 2)))
    windows = Windows(
        tuple(range(1, rank + 1)), tuple(kernel), geometry.strides, geometry.dilations
    )
    padded = [size + sum(pad) for size, pad in zip(space, geometry.padding)]
    image = Tensor(Overlay(windows, (output.shape[0], *padded, groups, outputs)), (patches,))
    inside = image[(slice(None), *geometry.interior((0, 0, *space))[1:])]
    return inside.reshape(output.shape[0], *space, groups * outputs)


def _by_phases(
    output: Tensor, filters: Tensor, geometry: Geometry, space: Shape, target: Target
) -> Tensor:
    """Pixels that are a stride apart meet the same taps: each such phase is a small convolution."""
    groups, *kernel, inputs, outputs = filters.shape
    strides, dilations = geometry.strides, geometry.dilations
    choices, padding = [], []
    for axis, (size, stride, dilation) in enumerate(zip(space, strides, dilations)):
        low, phases = int(geometry.padding[axis][0]), []
        for phase in range(stride if size >= stride else int(size)):
            # Pixel `phase + stride * q` takes tap `t` from position `q + shifts[t]` of the output.
            reaches = {tap: phase + low - tap * dilation for tap in reversed(range(kernel[axis]))}
            shifts = {tap: reach // stride for tap, reach in reaches.items() if reach % stride == 0}
            phases.append((phase, (size - phase + stride - 1) // stride, shifts))
        used = [(count, shift) for _, count, shifts in phases for shift in shifts.values()]
        before = max([0, *(-shift for _, shift in used)])
        padding.append(
            (before, max([0, *(count + shift - output.shape[1 + axis] for count, shift in used)]))
        )
        choices.append(phases)

    padded = _padded(output, padding, _is_depthwise(groups, inputs, outputs))
    commons = [math.gcd(stride, dilation) for stride, dilation in zip(strides, dilations)]
    spacing = [dilation // common for dilation, common in zip(dilations, commons)]
    starts, parts = [], []
    for choice in itertools.product(*choices):
        phase, counts, shifts = zip(*choice)
        starts.append((0, *phase, 0))
        if not all(shifts):
            parts.append(P.full((output.shape[0], *counts, groups * outputs), 0, output.dtype))
            continue
        taps = [
            slice(max(s), None, -(stride // common))
            for s, stride, common in zip(shifts, strides, commons)
        ]
        region = [
            slice(before + min(s.values()), before + max(s.values()) + count)
            for s, count, (before, _) in zip(shifts, counts, padding)
        ]
        everything = slice(None)
        parts.append(
            _apply(
                padded[everything, *region],
                filters[everything, *taps],
                [1] * len(kernel),
                spacing,
                target,
            )
        )
    shape = (output.shape[0], *space, groups * outputs)
    return Tensor(Assemble(tuple(starts), (1, *strides, 1), shape), parts)
