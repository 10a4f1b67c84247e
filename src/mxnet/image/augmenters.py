"""Callable steps that change an image. They draw from Python's `random`."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.image import functions
from mxnet.image.functions import derived, pixels_of
from remx import images
from remx.runtime import Array

__all__ = [
    "Augmenter", "BrightnessJitterAug", "CastAug", "CenterCropAug", "ColorJitterAug",
    "ColorNormalizeAug", "ContrastJitterAug", "CreateAugmenter", "ForceResizeAug",
    "HorizontalFlipAug", "HueJitterAug", "LightingAug", "RandomCropAug", "RandomGrayAug",
    "RandomOrderAug", "RandomSizedCropAug", "ResizeAug", "SaturationJitterAug", "SequentialAug",
]  # fmt: skip
_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
_RGB_TO_YIQ = np.array([images.LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_LUMINOSITY = (0.21, 0.72, 0.07)  # ITU-R BT.709, rounded.


def _plain(value: Any) -> Any:
    return (value._read() if isinstance(value, Array) else value).tolist()


class Described:
    """Keeps its keyword arguments as attributes, and can list them."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _keep(self, **kwargs: Any) -> None:
        vars(self).update(kwargs, _kwargs=kwargs)

    def dumps(self) -> Any:
        """The class's name in lower case and its arguments, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_plain)


class Augmenter(Described):
    """The base of augmenters, which are called with an image and give a new one."""

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class SequentialAug(Augmenter):
    """The augmenters `ts` one after another."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.ts]]

    def _steps(self) -> Sequence[Augmenter]:
        return self.ts

    def __call__(self, src: Any) -> Any:
        for step in self._steps():
            src = step(src)
        return src


class RandomOrderAug(SequentialAug):
    """The augmenters `ts` in a new order each time."""

    def _steps(self) -> Sequence[Augmenter]:
        return random.sample(self.ts, len(self.ts))


class _Sized(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        self._keep(size=size, interp=interp)


class ResizeAug(_Sized):
    """Resizes the shorter side to `size`."""

    def __call__(self, src: Any) -> Any:
        return functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """Resizes to `(width, height)`, whatever the proportions."""

    def __call__(self, src: Any) -> Any:
        return functions.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Sized):
    """Crops `(width, height)` at a random place."""

    def __call__(self, src: Any) -> Any:
        return functions.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """Crops `(width, height)` from the middle."""

    def __call__(self, src: Any) -> Any:
        return functions.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(_Sized):
    """Applies `random_size_crop`."""

    area: Any
    ratio: Any

    def __init__(
        self, size: Any, area: Any, ratio: Any, interp: int = 2, *, min_area: float | None = None
    ) -> None:
        self._keep(size=size, area=min_area or area, ratio=ratio, interp=interp)

    def __call__(self, src: Any) -> Any:
        return functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _floats(src: Any) -> np.ndarray:
    pixels = np.atleast_3d(pixels_of(src))
    return pixels if pixels.dtype == np.float64 else pixels.astype(np.float32, copy=False)


def _factor(amount: float) -> float:
    return 1 + random.uniform(-amount, amount)


class BrightnessJitterAug(Augmenter):
    """Multiplies the pixels by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=brightness)

    def __call__(self, src: Any) -> Any:
        return derived(src, _floats(src) * _factor(self.brightness))


class ContrastJitterAug(Augmenter):
    """Multiplies the distance from the mean grey by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=contrast)

    def __call__(self, src: Any) -> Any:
        return derived(src, images.scale_contrast(_floats(src), _factor(self.contrast)))


class SaturationJitterAug(Augmenter):
    """Multiplies each pixel's distance from its grey by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=saturation)

    def __call__(self, src: Any) -> Any:
        return derived(src, images.scale_saturation(_floats(src), _factor(self.saturation)))


class HueJitterAug(Augmenter):
    """Turns the colours in YIQ space by up to `hue` half turns either way."""

    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=hue)

    def __call__(self, src: Any) -> Any:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        turned = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _RGB_TO_YIQ
        return derived(src, images.recolor(_floats(src), np.linalg.solve(_RGB_TO_YIQ, turned)))


class ColorJitterAug(RandomOrderAug):
    """Changes brightness, contrast and saturation in random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds: Any = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        amounts = brightness, contrast, saturation
        super().__init__([kind(amount) for kind, amount in zip(kinds, amounts) if amount > 0])


class LightingAug(Augmenter):
    """Adds the columns of `eigvec`, times `eigval` and normal weights from `numpy.random`."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        self._keep(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: Any) -> Any:
        shift = np.dot(self.eigvec, np.random.normal(0, self.alphastd, 3) * self.eigval)
        return derived(src, images.recolor(_floats(src), np.eye(3), shift))


class ColorNormalizeAug(Augmenter):
    """Applies `color_normalize`."""

    mean: Any
    std: Any

    def __init__(self, mean: Any, std: Any) -> None:
        self._keep(mean=mean, std=std)

    def __call__(self, src: Any) -> Any:
        return functions.color_normalize(src, self.mean, self.std)


class _Sometimes(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)


class RandomGrayAug(_Sometimes):
    """Makes all three channels grey, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        if random.random() >= self.p:
            return src
        return derived(src, images.recolor(_floats(src), [_LUMINOSITY] * 3))


class HorizontalFlipAug(_Sometimes):
    """Mirrors the image, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        return derived(src, pixels_of(src)[:, ::-1]) if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: Any) -> Any:
        return src.astype(self.typ)


def statistics(mean: Any, std: Any) -> tuple[Any, Any]:
    """True stands for ImageNet's values."""
    return _IMAGENET_MEAN if mean is True else mean, _IMAGENET_STD if std is True else std


def color_steps(
    jitter: Sequence[float], hue: float, pca_noise: float, rand_gray: float, mean: Any, std: Any
) -> list[Augmenter]:
    """The steps that follow once an image has its final size."""
    steps: list[Augmenter] = [CastAug()]
    if any(jitter):
        steps.append(ColorJitterAug(*jitter))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        steps.append(LightingAug(pca_noise, images.EIGENVALUES, images.EIGENVECTORS))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(*statistics(mean, std)))
    return steps


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual steps to a float32 image of `data_shape`. True is ImageNet's `mean` or `std`."""
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return steps + color_steps(
        (brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std
    )
