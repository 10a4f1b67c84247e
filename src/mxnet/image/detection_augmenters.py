"""Steps that change an image together with its objects.

A label is a NumPy array with a row for each object: its class, then left, top, right and bottom
as shares of the image, then anything else.
"""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.image.augmenters import Augmenter, Described, ForceResizeAug, ResizeAug, color_steps
from mxnet.image.functions import derived, fixed_crop, pixels_of
from remx import boxes, images
from remx.errors import MXNetValueError

__all__ = [
    "CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug",
    "DetHorizontalFlipAug", "DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug",
]  # fmt: skip


class DetAugmenter(Described):
    """The base of augmenters that are called with an image and its label, and give both."""

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class DetBorrowAug(DetAugmenter):
    """An `Augmenter` that moves no object."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"expected an Augmenter, not {type(augmenter).__name__}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """One of `aug_list` at random, or none with probability `skip_prob`."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list = aug_list if isinstance(aug_list, list | tuple) else [aug_list]
        self.skip_prob = skip_prob
        if not all(isinstance(step, DetAugmenter) for step in self.aug_list):
            raise ValueError("aug_list may hold only DetAugmenters")

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [step.dumps() for step in self.aug_list]]

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        if not self.aug_list or random.random() < self.skip_prob:
            return src, label
        return random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Mirrors the image and its objects, with probability `p`."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        if random.random() >= self.p:
            return src, label
        return derived(src, pixels_of(src)[:, ::-1]), boxes.mirrored(label)


def _range(name: str, value: Any) -> tuple[float, float]:
    low, high = value if isinstance(value, list | tuple) else (value, value)
    if not 0 <= low <= high or high == 0:
        raise MXNetValueError(f"{name} is {value}; it must be a positive range (low, high)")
    return low, high


class _Reframing(DetAugmenter):
    aspect_ratio_range: tuple[float, float]
    area_range: tuple[float, float]
    max_attempts: int

    def _sizes(self, shape: Sequence[int], smaller: bool) -> Iterator[tuple[int, int]]:
        """Random widths and heights that lie within the image, or else around it."""
        rows, columns = shape[:2]
        for _ in range(self.max_attempts):
            aspect = random.uniform(*self.aspect_ratio_range)
            low, high = (math.sqrt(share * rows * columns / aspect) for share in self.area_range)
            if smaller:
                high = min(high, rows, columns / aspect)
            else:
                low = max(low, rows, columns / aspect)
            if low <= high:
                height = random.uniform(low, high)
                yield max(round(height * aspect), 1), max(round(height), 1)


class DetRandomCropAug(_Reframing):
    """A random crop, whose width over height and share of the area lie in the given ranges.

    It holds at least `min_object_covered` of each object that it touches. Objects of which no
    more than `min_eject_coverage` is left are dropped, and one must stay. After `max_attempts`
    the image is kept whole.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=min_object_covered,
            aspect_ratio_range=_range("aspect_ratio_range", aspect_ratio_range),
            area_range=_range("area_range", area_range),
            min_eject_coverage=min_eject_coverage,
            max_attempts=max_attempts,
        )

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        for size in self._sizes(src.shape, smaller=True):
            box = images.placed_box(src.shape, size, random)
            corners = boxes.window(box, src.shape)
            covered = boxes.coverages(label, corners)
            kept = label[covered > self.min_eject_coverage]
            if len(kept) and (covered[covered > 0] >= self.min_object_covered).all():
                return fixed_crop(src, *box), boxes.reframed(kept, corners)
        return src, label


class DetRandomPadAug(_Reframing):
    """Puts the image somewhere on a canvas of `pad_val`, `area_range` times as large."""

    pad_val: Any

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        self._keep(
            aspect_ratio_range=_range("aspect_ratio_range", aspect_ratio_range),
            area_range=_range("area_range", area_range),
            max_attempts=max_attempts,
            pad_val=pad_val,
        )

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        for width, height in self._sizes(src.shape, smaller=False):
            left, top, _, _ = images.placed_box((height, width), src.shape[1::-1], random)
            canvas = left, top, width, height
            pixels = images.place(pixels_of(src), canvas, self.pad_val)
            return derived(src, pixels), boxes.padded(label, canvas, src.shape)
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among `DetRandomCropAug`s. An argument that is a list has a value for each."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    columns = [value if isinstance(value, list) else [value] for value in given]
    count = max(map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise MXNetValueError(f"the lists must have one length, not {list(map(len, columns))}")
    rows = zip(*(column * (count // len(column)) for column in columns))
    return DetRandomSelectAug([DetRandomCropAug(*row) for row in rows], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual steps for detection. `rand_crop`, `rand_pad` and `rand_gray` are probabilities."""
    steps: list[DetAugmenter] = []
    if resize > 0:
        steps.append(DetBorrowAug(ResizeAug(resize, inter_method)))
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage
        steps.append(CreateMultiRandCropAugmenter(*limits, max_attempts, 1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        areas = 1.0, max(area_range[1], 1.0)
        padding = DetRandomPadAug(aspect_ratio_range, areas, max_attempts, pad_val)
        steps.append(DetRandomSelectAug([padding], 1 - rand_pad))
    final = ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    colors = color_steps((brightness, contrast, saturation), hue, pca_noise, rand_gray, mean, std)
    return steps + [DetBorrowAug(step) for step in (final, *colors)]
