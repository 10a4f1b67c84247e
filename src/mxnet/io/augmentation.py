"""The arguments of `ImageRecordIter`, and what they do to one image."""

import math
from functools import cached_property
from random import Random

import numpy as np

from mxnet.io.files import Ints, PartOptions, option_class
from remx import images


@option_class
class RecordOptions(PartOptions):
    """What the iterators for classification and for detection both take."""

    data_shape: Ints
    path_imgrec: str
    path_imgidx: str = ""
    path_imglist: str = ""
    label_width: int = 1
    aug_seq: str = "aug_default"
    preprocess_threads: int = 4
    verbose: bool = True
    device_id: int = 0
    shuffle_chunk_size: int = 0
    shuffle_chunk_seed: int = 0
    seed_aug: int | None = None
    resize: int = -1
    inter_method: int = 1
    fill_value: int = 255
    max_random_contrast: float = 0
    max_random_illumination: float = 0
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        shape, default = self.data_shape, type(self).aug_seq
        fits = len(shape) == 3 and shape[0] in (1, 3, 4) and min(shape) > 0
        self.require("data_shape", fits, "(channels, height, width), with 1, 3 or 4 channels")
        self.require("aug_seq", self.aug_seq == default, repr(default))
        self.require("preprocess_threads", self.preprocess_threads > 0, "at least 1")
        self.require("fill_value", 0 <= self.fill_value < 256, "from 0 to 255")
        images.interpolation(self.inter_method, draws=Random(0))
        if self.changes_colors:
            self.require("data_shape", shape[0] != 4, "of 1 or 3 channels for colour changes")

    @property
    def changes_colors(self) -> bool:
        """Whether pixels must be RGB. Otherwise they stay BGR, as decoded, to the last step."""
        return False


@option_class
class ImageOptions(RecordOptions):
    rand_crop: bool = False
    random_resized_crop: bool = False
    max_rotate_angle: int = 0
    rotate: int = -1
    max_aspect_ratio: float = 0
    min_aspect_ratio: float | None = None
    max_shear_ratio: float = 0
    max_crop_size: int = -1
    min_crop_size: int = -1
    max_random_scale: float = 1
    min_random_scale: float = 1
    max_random_area: float = 1
    min_random_area: float = 1
    max_img_size: float = 1e10
    min_img_size: float = 0
    pad: int = 0
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    pca_noise: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    mirror: bool = False
    rand_mirror: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("label_width", self.label_width > 0, "at least 1")
        self.require("pad", self.pad >= 0, "at least 0")
        low, high = self._aspects
        self.require("max_aspect_ratio", 0 < low <= high, "below 1, or above min_aspect_ratio > 0")
        for name in "random_area", "random_scale", "crop_size":
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            self.require(f"min_{name}", 0 < low <= high or low == high == -1, f"in (0, max_{name}]")

    @cached_property
    def changes_colors(self) -> bool:
        amounts = self.brightness, self.contrast, self.saturation, self.pca_noise
        return any((*amounts, self.random_h, self.random_s, self.random_l))

    @cached_property
    def _aspects(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @cached_property
    def _warps(self) -> bool:
        scales = {self.min_random_scale, self.max_random_scale, *self._aspects}
        return (
            max(self.rotate, self.max_rotate_angle, self.max_shear_ratio, self.min_img_size) > 0
            or self.max_img_size < ImageOptions.max_img_size
            or (scales != {1} and not self.random_resized_crop)
        )

    def augment(self, pixels: np.ndarray, draws: Random) -> np.ndarray:
        """An image of the final size, yet to be mirrored and normalised."""
        if self.resize > 0:
            pixels = images.resize_short(pixels, self.resize, self.inter_method, draws)
        if self._warps:
            pixels = self._warp(pixels, draws)
        if pad := self.pad:
            canvas = pad, pad, pixels.shape[1] + 2 * pad, pixels.shape[0] + 2 * pad
            pixels = images.place(pixels, canvas, self.fill_value)
        pixels = self._crop(pixels, draws)
        return self._recolor(pixels, draws) if self.changes_colors else pixels

    def _warp(self, pixels: np.ndarray, draws: Random) -> np.ndarray:
        most, shear = self.max_rotate_angle, draws.uniform(-1, 1) * self.max_shear_ratio
        angle = math.radians(self.rotate if self.rotate > 0 else draws.randint(-most, most))
        scale = aspect = 1.0
        if not self.random_resized_crop:
            scale = draws.uniform(self.min_random_scale, self.max_random_scale)
            aspect = draws.uniform(*self._aspects)
        cos, sin = math.cos(angle), math.sin(angle)
        stretch = np.diag([aspect, 1]) * 2 * scale / (1 + aspect)
        matrix = np.array([[1, shear], [0, 1]]) @ stretch @ [[cos, sin], [-sin, cos]]
        width, height = (
            max(int(min(max(side * scale, self.min_img_size), self.max_img_size)), 1)
            for side in pixels.shape[1::-1]
        )
        method = images.interpolation(self.inter_method, (*pixels.shape[:2], height, width), draws)
        return images.warp(pixels, matrix, (width, height), method, self.fill_value)

    def _crop(self, pixels: np.ndarray, draws: Random) -> np.ndarray:
        _, height, width = self.data_shape
        box, place = None, draws if self.rand_crop else None
        if self.random_resized_crop:
            areas = self.min_random_area, self.max_random_area
            box = images.random_box(pixels.shape, areas, self._aspects, draws)
        elif self.max_crop_size > 0:
            side = draws.randint(self.min_crop_size, self.max_crop_size)
            box = images.placed_box(pixels.shape, (side, side), place)
        if box is not None:
            return images.resize(images.crop(pixels, box), width, height, self.inter_method, draws)
        for axis, least in enumerate((height, width)):
            if pixels.shape[axis] < least:
                rows, columns = (side * least // pixels.shape[axis] for side in pixels.shape[:2])
                pixels = images.resize(pixels, columns, rows, self.inter_method, draws)
        return images.crop(pixels, images.placed_box(pixels.shape, (width, height), place))

    def _recolor(self, pixels: np.ndarray, draws: Random) -> np.ndarray:
        pixels = images.jitter(pixels, draws, self.brightness, self.contrast, self.saturation)
        if any(limits := (self.random_h, self.random_l, self.random_s)):
            pixels = images.shift_hls(pixels, *(draws.randint(-most, most) for most in limits))
        return images.add_lighting(pixels, self.pca_noise, draws) if self.pca_noise else pixels
