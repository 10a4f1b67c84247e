"""Blocks that change images. Sizes are one number or `(width, height)`.

Symbols, batches and floats go through operators. One uint8 image, the usual sample of a data set,
goes straight to OpenCV in `_on_pixels`, so that no image size is ever traced or compiled.
"""

import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import Sequential
from mxnet.image import functions
from mxnet.image.functions import derived
from remx import images
from remx.errors import MXNetValueError
from remx.memory import allocate
from remx.runtime import Array
from remx.runtime.seeds import next_key

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness",
    "RandomColorJitter", "RandomContrast", "RandomFlipLeftRight", "RandomFlipTopBottom",
    "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomRotation", "RandomSaturation",
    "Resize", "Rotate", "ToTensor",
]  # fmt: skip
_FLOAT32 = np.dtype(np.float32)


def _is_plain_image(x: Any) -> bool:
    if not isinstance(x, Array):
        return False
    shape, dtype = x._spec
    return dtype == np.uint8 and len(shape) == 3 and shape[2] in (1, 3) and 0 not in shape


def _is_unchanged(block: Any) -> bool:
    """Whether the block does just what this module says: no subclass, and no hooks."""
    is_ours = type(block).__module__ == __name__
    return is_ours and not (block._forward_hooks or block._forward_pre_hooks)


def _draws() -> random.Random:
    """Numbers that follow `mx.random.seed`, as the operators' do."""
    return random.Random(int(next_key("transforms")[0]))


def _pair(size: Any) -> tuple[int, int]:
    sides = (size, size) if np.isscalar(size) else tuple(size)
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise MXNetValueError(f"size is {size}; it must be a positive number or (width, height)")
    return sides[0], sides[-1]


class Compose(Sequential):
    """The `transforms` one after another."""

    def __init__(self, transforms: Sequence[Block] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add(*transforms)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        Block.hybridize(self, active, **kwargs)

    def forward(self, x: Any) -> Any:
        steps: list[Any] = list(self._children.values())[::-1]
        while steps:
            step = steps.pop()
            if (
                steps
                and (type(step), type(steps[-1])) == (ToTensor, Normalize)
                and _is_plain_image(x)
                and _is_unchanged(step)
                and _is_unchanged(steps[-1])
            ):
                normalize = steps.pop()
                x = derived(x, _tensor(x._read(), normalize._mean, normalize._std))
            else:
                x = step(x)
        return x


class RandomApply(Sequential):
    """Applies the block `transforms` with probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = (
            Compose(transforms) if isinstance(transforms, list | tuple) else transforms
        )
        self.p = p

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() < self.p else x


class _Transform(HybridBlock):
    _on_pixels: Callable[..., np.ndarray]

    def forward(self, x: Any, *args: Any) -> Any:
        if not args and type(self).__module__ == __name__ and _is_plain_image(x):
            return derived(x, self._on_pixels(x._read()))
        return super().forward(x, *args)


class Cast(HybridBlock):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x.astype(self._dtype)


@cache
def _tables(channels: int, mean: tuple[float, ...], std: tuple[float, ...]) -> np.ndarray:
    if not {len(mean), len(std)} <= {1, channels}:
        raise MXNetValueError(f"mean {mean} and std {std} do not fit {channels} channels")
    levels = np.tile(np.arange(256, dtype=np.float32) / 255, (channels, 1))
    return (levels - np.array(mean, np.float32)[:, None]) / np.array(std, np.float32)[:, None]


def _tensor(pixels: np.ndarray, mean: Any = 0, std: Any = 1) -> np.ndarray:
    """`ToTensor` and `Normalize` in one pass."""
    height, width, channels = pixels.shape
    tables = _tables(channels, tuple(np.ravel(mean).tolist()), tuple(np.ravel(std).tolist()))
    planes = allocate((channels, height, width), _FLOAT32)
    images.look_up_planes(pixels, tables, planes, bgr=False)
    return planes


class ToTensor(_Transform):
    """Turns pixels from 0 to 255 into float32 from 0 to 1, with the channels before the rows."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.to_tensor(x)

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return _tensor(pixels)


class Normalize(HybridBlock):
    """`(x - mean) / std` for `(channels, height, width)`, with one number or one a channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__()
        self._mean, self._std = mean, std

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.normalize(x, self._mean, self._std)


class Rotate(Block):
    """Applies `image.imrotate` to float32 tensors."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: Any) -> Any:
        return functions.imrotate(x, *self._args)


class RandomRotation(Block):
    """Applies `image.random_rotate` to float32 tensors, with probability `rotate_with_proba`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if angle_limits[0] >= angle_limits[1]:
            raise ValueError(f"angle_limits must be (low, high), not {angle_limits}")
        if not 0 <= rotate_with_proba <= 1:
            raise ValueError(f"rotate_with_proba must be from 0 to 1, not {rotate_with_proba}")
        self._args, self._chance = (angle_limits, zoom_in, zoom_out), rotate_with_proba

    def forward(self, x: Any) -> Any:
        return functions.random_rotate(x, *self._args) if np.random.random() < self._chance else x


class RandomResizedCrop(Block):
    """A crop with a share of the area in `scale` and proportions in `ratio`, resized to `size`."""

    def __init__(
        self,
        size: Any,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._args = _pair(size), scale, ratio, interpolation

    def forward(self, x: Any) -> Any:
        return functions.random_size_crop(x, *self._args)[0]


class CenterCrop(Block):
    """The middle of the image, which is enlarged if it is smaller than `size`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._args = _pair(size), interpolation

    def forward(self, x: Any) -> Any:
        return functions.center_crop(x, *self._args)[0]


class CropResize(_Transform):
    """The rectangle from column `x` and row `y` on, resized to `size` if given."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Any = None, interpolation: Any = None
    ) -> None:
        super().__init__()
        self._box, self._size = (x, y, width, height), size
        self._interpolation = 1 if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = F.image.crop(x, *self._box)
        return F.image.resize(x, self._size, False, self._interpolation) if self._size else x

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        size = _pair(self._size or self._box[2:])
        return images.resize(images.crop(pixels, self._box), *size, self._interpolation)


class Resize(_Transform):
    """Resizes to `size`. With `keep_ratio`, one number is the length of the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._keep, self._interpolation = size, keep_ratio, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.resize(x, self._size, self._keep, self._interpolation)

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        width, height = _pair(self._size)
        if self._keep and np.size(self._size) == 1:
            return images.resize_short(pixels, width, self._interpolation)
        return images.resize(pixels, width, height, self._interpolation)


def _maybe_flipped(pixels: np.ndarray, left_right: bool) -> np.ndarray:
    return images.flip(pixels, left_right) if next_key("transforms")[0] % 2 else pixels


class RandomFlipLeftRight(_Transform):
    """Reverses the columns in one call out of two."""

    _on_pixels = staticmethod(partial(_maybe_flipped, left_right=True))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_left_right(x)


class RandomFlipTopBottom(_Transform):
    """Reverses the rows in one call out of two."""

    _on_pixels = staticmethod(partial(_maybe_flipped, left_right=False))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_top_bottom(x)


class _ByFactor(_Transform):
    _operator: str
    _change: Callable[..., np.ndarray]

    def __init__(self, amount: float) -> None:
        super().__init__()
        self._args = max(0, 1 - amount), 1 + amount

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, *self._args)

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return type(self)._change(pixels, _draws().uniform(*self._args))


class RandomBrightness(_ByFactor):
    """Multiplies the pixels by a factor within `brightness` of 1."""

    _operator, _change = "random_brightness", images.scale_brightness

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness)


class RandomContrast(_ByFactor):
    """Multiplies the distance from the mean grey by a factor within `contrast` of 1."""

    _operator, _change = "random_contrast", images.scale_contrast

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast)


class RandomSaturation(_ByFactor):
    """Multiplies each pixel's distance from its grey by a factor within `saturation` of 1."""

    _operator, _change = "random_saturation", images.scale_saturation

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation)


class RandomHue(_ByFactor):
    """Turns the colour wheel by up to `hue` full turns either way."""

    _operator, _change = "random_hue", images.turn_hue

    def __init__(self, hue: float) -> None:
        super().__init__(hue)


class RandomColorJitter(_Transform):
    """Changes brightness, contrast, saturation and hue in random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        self._args = brightness, contrast, saturation, hue

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_color_jitter(x, *self._args)

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return images.jitter(pixels, _draws(), *self._args)


class RandomLighting(_Transform):
    """Adds the principal components of natural colours, with weights of deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_lighting(x, self._alpha)

    def _on_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return images.add_lighting(pixels, self._alpha, _draws())
