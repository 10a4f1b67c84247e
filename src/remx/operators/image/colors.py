"""Changing the colours of RGB or grey images. One call draws one factor, for a whole batch too."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import DType, extremes, is_float
from remx.images import EIGENVALUES, EIGENVECTORS, LUMA
from remx.operators.attributes import AtLeast
from remx.operators.image.geometry import image_operator
from remx.primitives import Tensor, Value
from remx.primitives.sampling import permutation

Amount = Annotated[float, AtLeast(0)]
Adjustment = Callable[[Tensor, Tensor], Tensor]  # Of float pixels, by a factor.

_LUMA = LUMA.tolist()
_COMPONENTS = EIGENVECTORS * EIGENVALUES


def _is_grey(pixels: Tensor, axis: int = -1) -> bool:
    if pixels.shape[axis] not in (1, 3):
        raise ShapeError(f"axis {axis} of shape {pixels.shape} must hold 1 or 3 channels")
    return pixels.shape[axis] == 1


def _stored(pixels: Tensor, dtype: DType) -> Tensor:
    """Integer pixels saturate."""
    if not is_float(dtype):
        low, high = extremes(dtype)
        pixels = P.minimum(P.maximum(pixels, low), high)
    return pixels.astype(dtype)


def _channels(pixels: Tensor) -> list[Tensor]:
    return [pixels[..., i : i + 1] for i in range(3)]


def _luma(pixels: Tensor) -> Tensor:
    if _is_grey(pixels):
        return pixels
    red, green, blue = (weight * x for weight, x in zip(_LUMA, _channels(pixels)))
    return red + green + blue


def _brightness(pixels: Tensor, factor: Tensor) -> Tensor:
    return pixels * factor


def _contrast(pixels: Tensor, factor: Tensor) -> Tensor:
    return pixels * factor + (1 - factor) * P.mean(_luma(pixels), (-3, -2), keepdims=True)


def _saturation(pixels: Tensor, factor: Tensor) -> Tensor:
    return pixels if _is_grey(pixels) else pixels * factor + (1 - factor) * _luma(pixels)


def _hue(pixels: Tensor, turns: Tensor) -> Tensor:
    """Turn the colour wheel. Each pixel keeps its highest and its lowest value."""
    if _is_grey(pixels):
        return pixels
    red, green, blue = _channels(pixels)
    high = P.maximum(P.maximum(red, green), blue)
    chroma = high - P.minimum(P.minimum(red, green), blue)
    others = P.where(P.equal(high, green), blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = P.where(P.equal(high, red), green - blue, others) / P.where(chroma > 0, chroma, 1)
    phase = (sixths + 6 * turns + (5 - 2 * P.iota(3)).astype(pixels.dtype)) % 6
    return high - chroma * P.minimum(P.relu(P.minimum(phase, 4 - phase)), 1)


def _between(low: float, high: float, data: Tensor) -> Tensor:
    return low + (high - low) * P.random_uniform((), P.widen(data).dtype)


def _adjusted(data: Tensor, adjust: Adjustment, factor: Tensor) -> Tensor:
    pixels = adjust(P.widen(data), factor)
    if adjust is _hue and not is_float(data.dtype):  # A value that is kept must not slip by one.
        pixels = P.rint(pixels)
    return _stored(pixels, data.dtype)


@image_operator()
def random_brightness(data: Tensor, *, min_factor: Amount, max_factor: Amount) -> Tensor:
    """Multiply the pixels by a random factor."""
    return _adjusted(data, _brightness, _between(min_factor, max_factor, data))


@image_operator()
def random_contrast(data: Tensor, *, min_factor: Amount, max_factor: Amount) -> Tensor:
    """Multiply each pixel's distance from the image's mean grey by a random factor."""
    return _adjusted(data, _contrast, _between(min_factor, max_factor, data))


@image_operator()
def random_saturation(data: Tensor, *, min_factor: Amount, max_factor: Amount) -> Tensor:
    """Multiply each pixel's distance from its own grey by a random factor."""
    return _adjusted(data, _saturation, _between(min_factor, max_factor, data))


@image_operator()
def random_hue(data: Tensor, *, min_factor: float, max_factor: float) -> Tensor:
    """Turn the colour wheel by a random number of full turns; 0 and 1 change nothing."""
    return _adjusted(data, _hue, _between(min_factor, max_factor, data))


@image_operator()
def random_color_jitter(
    data: Tensor, *, brightness: Amount, contrast: Amount, saturation: Amount, hue: Amount
) -> Tensor:
    """Change four properties in random order, each by up to the given amount either way."""
    wanted = (_brightness, 1, brightness), (_contrast, 1, contrast), (_saturation, 1, saturation)
    steps = [
        (adjust, _between(neutral - amount, neutral + amount, data))
        for adjust, neutral, amount in (*wanted, (_hue, 0, hue))
        if amount
    ]
    order = permutation(len(steps))
    for turn in range(len(steps)):
        before = data
        for number, step in enumerate(steps):
            data = P.where(P.equal(order[turn], number), _adjusted(before, *step), data)
    return data


def _lit(data: Tensor, weights: Sequence[Value]) -> Tensor:
    if _is_grey(data):
        return data
    pixels = P.widen(data)
    first, second, third = (P.constant(c, pixels.dtype) * w for c, w in zip(_COMPONENTS.T, weights))
    return _stored(pixels + (first + second + third), data.dtype)


@image_operator()
def adjust_lighting(data: Tensor, *, alpha: tuple[float, ...]) -> Tensor:
    """Add the three principal components of natural colours, weighted by `alpha`."""
    if len(alpha) != 3:
        raise MXNetValueError(f"alpha is {alpha}; it must be three numbers")
    return _lit(data, alpha)


@image_operator()
def random_lighting(data: Tensor, *, alpha_std: Amount = 0.05) -> Tensor:
    """`adjust_lighting` with normal weights of standard deviation `alpha_std`."""
    weights = alpha_std * P.random_normal((3,), P.widen(data).dtype)
    return _lit(data, [weights[i] for i in range(3)])


@image_operator()
def normalize(
    data: Tensor, *, mean: tuple[float, ...] = (0.0,), std: tuple[float, ...] = (1.0,)
) -> Tensor:
    """`(data - mean) / std` for `(channels, height, width)`, with one number or one a channel."""
    channels, pixels = 1 if _is_grey(data, -3) else 3, P.widen(data)
    if not {len(mean), len(std)} <= {1, channels}:
        raise MXNetValueError(f"mean {mean} and std {std} do not fit {channels} channels")
    shift, scale = (P.constant(np.reshape(each, (-1, 1, 1)), pixels.dtype) for each in (mean, std))
    return _stored((pixels - shift) / scale, data.dtype)
