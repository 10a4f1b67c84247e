"""The arguments of `ImageDetRecordIter`, and what they do to an image and its objects."""

import math
from random import Random

import numpy as np

from mxnet.io.augmentation import RecordOptions
from mxnet.io.files import Floats, Ints, option_class
from remx import boxes, images


@option_class
class DetectionOptions(RecordOptions):
    path_imgrec: str = "./data/imgrec.rec"
    aug_seq: str = "det_aug_default"
    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    min_crop_scales: Floats = (0,)
    max_crop_scales: Floats = (1,)
    min_crop_aspect_ratios: Floats = (1,)
    max_crop_aspect_ratios: Floats = (1,)
    min_crop_overlaps: Floats = (0,)
    max_crop_overlaps: Floats = (1,)
    min_crop_sample_coverages: Floats = (0,)
    max_crop_sample_coverages: Floats = (1,)
    min_crop_object_coverages: Floats = (0,)
    max_crop_object_coverages: Floats = (1,)
    max_crop_trials: Ints = (25,)
    crop_emit_mode: str = "center"
    emit_overlap_thresh: float = 0.3
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    random_illumination_prob: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    fill_value: int = 127
    resize_mode: str = "force"

    def __post_init__(self) -> None:
        super().__post_init__()
        emit_modes, resize_modes = ("center", "overlap"), ("fit", "force", "shrink")
        self.require("crop_emit_mode", self.crop_emit_mode in emit_modes, f"one of {emit_modes}")
        self.require("resize_mode", self.resize_mode in resize_modes, f"one of {resize_modes}")
        self.require("max_pad_scale", self.max_pad_scale >= 1, "at least 1")
        self.require("min_crop_aspect_ratios", min(self.min_crop_aspect_ratios) > 0, "positive")
        count, per_sampler = self.num_crop_sampler, ("min_crop_", "max_crop_")
        for name in [name for name in vars(self) if name.startswith(per_sampler)]:
            values = getattr(self, name)
            self.require(name, len(values) in (1, count), "one value, or one for each sampler")
            setattr(self, name, values * (count // len(values)))

    @property
    def changes_colors(self) -> bool:
        chances = self.random_hue_prob, self.random_illumination_prob, self.random_saturation_prob
        return max(*chances, self.random_contrast_prob) > 0

    def augment(
        self, pixels: np.ndarray, objects: np.ndarray, draws: Random
    ) -> tuple[np.ndarray, np.ndarray]:
        """An image no larger than the final size, and the objects that are left in it."""
        if self.resize > 0:
            pixels = images.resize_short(pixels, self.resize, self.inter_method, draws)
        if self.changes_colors:
            pixels = self._recolor(pixels, draws)
        if draws.random() < self.rand_mirror_prob:
            pixels, objects = images.flip(pixels), boxes.mirrored(objects)
        if draws.random() < self.rand_pad_prob:
            scale = draws.uniform(1, self.max_pad_scale)
            size = [int(side * scale) for side in pixels.shape[:2]]
            left, top, _, _ = images.placed_box(size, pixels.shape[1::-1], draws)
            canvas = left, top, size[1], size[0]
            objects = boxes.padded(objects, canvas, pixels.shape)
            pixels = images.place(pixels, canvas, self.fill_value)
        if draws.random() < self.rand_crop_prob:
            pixels, objects = self._crop(pixels, objects, draws)
        _, height, width = self.data_shape
        if self.resize_mode != "force":
            scale = min(height / pixels.shape[0], width / pixels.shape[1])
            scale = min(scale, 1) if self.resize_mode == "shrink" else scale
            height, width = (max(int(side * scale + 1e-6), 1) for side in pixels.shape[:2])
        return images.resize(pixels, width, height, self.inter_method, draws), objects

    def _recolor(self, pixels: np.ndarray, draws: Random) -> np.ndarray:
        *shifts, contrast = (
            draws.uniform(-most, most) if draws.random() < chance else 0
            for most, chance in (
                (self.max_random_hue, self.random_hue_prob),
                (self.max_random_illumination, self.random_illumination_prob),
                (self.max_random_saturation, self.random_saturation_prob),
                (self.max_random_contrast, self.random_contrast_prob),
            )
        )
        if any(shifts):
            pixels = images.shift_hls(pixels, *shifts)
        return images.scale_brightness(pixels, 1 + contrast) if contrast else pixels

    def _range(self, name: str, sampler: int) -> tuple[float, float]:
        return getattr(self, f"min_crop_{name}")[sampler], getattr(self, f"max_crop_{name}")[
            sampler
        ]

    def _crop(
        self, pixels: np.ndarray, objects: np.ndarray, draws: Random
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first acceptable crop of the samplers, which are tried in random order."""
        rows, columns = pixels.shape[:2]
        for sampler in draws.sample(range(self.num_crop_sampler), self.num_crop_sampler):
            for _ in range(self.max_crop_trials[sampler]):
                side = draws.uniform(*self._range("scales", sampler)) * math.sqrt(rows * columns)
                stretch = math.sqrt(draws.uniform(*self._range("aspect_ratios", sampler)))
                width, height = int(side * stretch), int(side / stretch)
                if not (0 < width <= columns and 0 < height <= rows):
                    continue
                box = images.placed_box(pixels.shape, (width, height), draws)
                corners = boxes.window(box, pixels.shape)
                kept = objects[self._stays(objects, corners)]
                if not len(objects) or (len(kept) and self._accepts(objects, corners, sampler)):
                    return images.crop(pixels, box), boxes.reframed(kept, corners)
        return pixels, objects

    def _accepts(self, objects: np.ndarray, corners: np.ndarray, sampler: int) -> bool:
        shared, area = boxes.overlaps(objects, corners), (corners[2:] - corners[:2]).prod()
        suitable = np.ones(len(objects), bool)
        for name, share in (
            ("overlaps", shared / (area + boxes.areas(objects) - shared)),
            ("sample_coverages", shared / area),
            ("object_coverages", boxes.coverages(objects, corners)),
        ):
            low, high = self._range(name, sampler)
            suitable &= (low <= share) & (share <= high + 1e-6)
        return bool(suitable.any())

    def _stays(self, objects: np.ndarray, corners: np.ndarray) -> np.ndarray:
        if self.crop_emit_mode == "overlap":
            return boxes.coverages(objects, corners) > self.emit_overlap_thresh
        centres = (objects[:, 1:3] + objects[:, 3:5]) / 2
        return ((corners[:2] <= centres) & (centres < corners[2:])).all(1)
