"""Rows for the image operators."""

import colorsys
import itertools

import cv2
import numpy as np
from operators.table import Row

LUMA = np.array([0.299, 0.587, 0.114])
FIRST_COMPONENT = 55.46 * np.array([-0.5675, -0.5808, -0.5836])


def image(d):
    return [d.uniform(d.n + 1, d.m, 3, high=255 if d.dtype.kind == "u" else 1)]


def turned(x, turns):
    def turn(pixel):
        hue, *rest = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((hue + turns) % 1, *rest)

    return np.apply_along_axis(turn, -1, x)


def by(factor):
    return {"min_factor": factor, "max_factor": factor}


def either(axis):
    def check(results, x):
        assert any(np.array_equal(results[0], y) for y in (x, np.flip(x, axis)))

    return check


def check_lighting(results, x):
    shifts = (results[0] - x).reshape(-1, 3)
    assert abs(shifts).max() > 0
    np.testing.assert_allclose(shifts - shifts[0], 0, atol=1e-5)


def check_jitter(results, x):
    """Brightness and saturation leave a mix of each pixel and its grey, within their bounds."""
    basis = np.stack([x.ravel(), (x @ LUMA).repeat(3)], 1)
    (own, grey), residual, *_ = np.linalg.lstsq(basis, results[0].ravel(), rcond=None)
    assert residual < 1e-9
    for factor, bound in ((own + grey, 0.5), (own / (own + grey), 0.2)):
        assert 1e-4 < abs(factor - 1) <= bound


def resize_row(dtype, interp):
    return Row(
        "_image_resize",
        image,
        lambda x: cv2.resize(x, (7, 3), interpolation=interp),
        {"size": (7, 3), "interp": interp},
        dtypes=(dtype,),
        order=2 if (dtype, interp) == ("float32", 1) else 0,
        tolerance=1 if dtype == "uint8" else 5,
    )


def border_row(kind):
    return Row(
        "_cvcopyMakeBorder",
        image,
        lambda x: cv2.copyMakeBorder(x, 1, 9, 8, 2, kind, value=(1, 2, 3)),
        {"top": 1, "bot": 9, "left": 8, "right": 2, "type": kind, "values": (1, 2, 3)},
    )


ROWS = [
    *map(border_row, range(5)),
    Row(
        "_cvimresize",
        image,
        lambda x: cv2.resize(x, (7, 3)),
        {"w": 7, "h": 3},
        ("float32",),
        tolerance=5,
    ),
    Row("_image_to_tensor", image, lambda x: x.transpose(2, 0, 1) / 255, {}, ("uint8",), order=0),
    Row(
        "_image_normalize",
        lambda d: [d.normal(d.n, 3, d.m, 2)],
        lambda x: (x - np.arange(3)[:, None, None]) / 2,
        {"mean": (0, 1, 2), "std": 2},
    ),
    Row("_image_flip_left_right", image, lambda x: x[:, ::-1]),
    Row("_image_flip_top_bottom", image, lambda x: x[::-1]),
    Row("_image_random_flip_left_right", image, None, check=either(1)),
    Row("_image_random_flip_top_bottom", image, None, check=either(0)),
    Row("_image_crop", image, lambda x: x[:2, 1:4], {"x": 1, "y": 0, "width": 3, "height": 2}),
    *itertools.starmap(resize_row, itertools.product(("uint8", "float32"), range(5))),
    Row("_image_random_brightness", image, lambda x: x * 1.5, by(1.5)),
    Row(
        "_image_random_brightness",
        lambda d: [np.array([[[3, 100, 200]]], "uint8")],
        lambda x: np.array([[[4, 150, 255]]]),
        by(1.5),
    ),
    Row("_image_random_contrast", image, lambda x: 0.3 * x + 0.7 * (x @ LUMA).mean(), by(0.3)),
    Row("_image_random_saturation", image, lambda x: 0.3 * x + 0.7 * x @ LUMA[:, None], by(0.3)),
    Row("_image_random_hue", image, lambda x: turned(x, -0.3), by(-0.3)),
    Row("_image_random_hue", image, lambda x: x, by(1), ("uint8",), order=0),
    Row("_image_adjust_lighting", image, lambda x: x + FIRST_COMPONENT, {"alpha": (1, 0, 0)}),
    Row("_image_random_lighting", image, None, check=check_lighting),
    Row(
        "_image_random_color_jitter",
        image,
        None,
        {"brightness": 0.5, "contrast": 0, "saturation": 0.2, "hue": 0},
        check=check_jitter,
    ),
]
