"""Pixels as `(height, width, channels)` NumPy arrays, worked on by OpenCV without the GIL."""

import math
import random
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from remx.errors import MXNetValueError, ShapeError

type Box = tuple[int, int, int, int]  # Left, top, width, height.
type Draws = Any  # A `random.Random`, or the module itself.

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)
AUTOMATIC, RANDOM = 9, 10
LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601.
# The principal components of ImageNet's colours, as columns, and their eigenvalues: the
# augmentation of Krizhevsky, Sutskever and Hinton (2012).
EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
EIGENVALUES = np.array([55.46, 4.794, 1.148])
_CARRIERS = {1: np.uint8, 2: np.uint16, 4: np.int32, 8: np.float64}  # What OpenCV can copy.


@cache
def opencv() -> Any:
    import cv2

    return cv2


def stop_inner_threads() -> None:
    """With an image to each thread or process, OpenCV's own threads only get in the way."""
    opencv().setNumThreads(0)


def _with_channels(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else pixels[..., None]


def decode(content: Any, flag: int = 1, to_rgb: bool = False) -> np.ndarray:
    """The pixels of an image file: BGR or RGB for `flag` 1, grey for 0, and as stored for -1."""
    cv2, encoded = opencv(), np.frombuffer(content, np.uint8)
    if not encoded.size:
        raise MXNetValueError("cannot decode an image from an empty buffer")
    try:
        pixels = cv2.imdecode(encoded, flag)
    except cv2.error as error:
        raise MXNetValueError(f"cannot decode the image: {error.err}") from None
    if pixels is None:
        raise MXNetValueError(
            f"cannot decode the {encoded.size} bytes that start with {encoded[:8].tobytes()!r}: "
            "the image is damaged, or they are no image"
        )
    if to_rgb and pixels.ndim == 3:
        swap = cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        cv2.cvtColor(pixels, swap, pixels)
    return _with_channels(pixels)


def encode(pixels: np.ndarray, extension: str, quality: int) -> bytes:
    """A file of BGR or grey pixels. For PNG, `quality` is the compression, of which 9 is most."""
    cv2 = opencv()
    jpeg = cv2.IMWRITE_JPEG_QUALITY, quality
    png = cv2.IMWRITE_PNG_COMPRESSION, min(quality, 9)
    settings = {".jpg": jpeg, ".jpeg": jpeg, ".png": png}.get(extension.lower(), ())
    try:
        done, content = cv2.imencode(extension, pixels, settings)
    except cv2.error:
        done = False
    if not done:
        raise MXNetValueError(f"pixels of shape {np.shape(pixels)} cannot be saved as {extension}")
    return content.tobytes()


def interpolation(method: int, sizes: Sequence[int] = (), draws: Draws = random) -> int:
    """OpenCV's method for 0 to 4, a random one for 10, and for 9 the best one for `sizes`.

    The sizes are the old height and width, and the new ones.
    """
    if method == RANDOM:
        return draws.randint(NEAREST, LANCZOS)
    if method == AUTOMATIC:
        if not sizes or (sizes[2] > sizes[0] and sizes[3] > sizes[1]):
            return CUBIC
        return AREA if sizes[2] < sizes[0] and sizes[3] < sizes[1] else LINEAR
    if method not in range(5):
        raise MXNetValueError(f"the interpolation method is {method}; it must be 0 to 4, 9 or 10")
    return method


def resize(
    pixels: np.ndarray, width: int, height: int, method: int = LINEAR, draws: Draws = random
) -> np.ndarray:
    """The result is `pixels` itself if the size is right already."""
    cv2, width, height = opencv(), int(width), int(height)
    method = interpolation(method, (*pixels.shape[:2], height, width), draws)
    if pixels.shape[:2] == (height, width):
        return pixels
    try:
        resized = cv2.resize(pixels, (width, height), interpolation=method)
    except cv2.error:
        raise MXNetValueError(
            f"a {pixels.dtype} image of shape {pixels.shape} cannot be resized to width {width} "
            f"and height {height} by method {method}"
        ) from None
    return resized.reshape(height, width, *pixels.shape[2:])


def resize_short(pixels: np.ndarray, size: int, method: int, draws: Draws = random) -> np.ndarray:
    height, width = pixels.shape[:2]
    shorter = max(min(height, width), 1)
    return resize(pixels, width * size // shorter, height * size // shorter, method, draws)


def warp(
    pixels: np.ndarray, matrix: np.ndarray, size: tuple[int, int], method: int, fill: int
) -> np.ndarray:
    """Apply a 2 by 2 matrix about the centre, onto a canvas of `(width, height)`."""
    shift = (size - matrix @ pixels.shape[1::-1]) / 2
    affine = np.column_stack([matrix, shift])
    return _with_channels(
        opencv().warpAffine(pixels, affine, size, flags=method, borderValue=(fill,) * 4)
    )


def crop(pixels: Any, box: Box) -> Any:
    """A view of the box."""
    left, top, width, height = box
    rows, columns = pixels.shape[:2]
    if min(left, top, width - 1, height - 1) < 0 or left + width > columns or top + height > rows:
        raise ShapeError(
            f"a crop {width} wide and {height} high at x={left}, y={top} does not fit an image "
            f"{columns} wide and {rows} high"
        )
    return pixels[top : top + height, left : left + width]


def place(pixels: np.ndarray, canvas: Box, fill: Any) -> np.ndarray:
    """The image at the canvas's `(left, top)`, surrounded by `fill`."""
    left, top, width, height = canvas
    result = np.empty((height, width, pixels.shape[2]), pixels.dtype)
    result[...] = np.full(result.shape[1:], fill)
    result[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return result


def flip(pixels: np.ndarray, left_right: bool = True) -> np.ndarray:
    return _with_channels(opencv().flip(pixels, int(left_right)))


def scale_down(src_size: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    """Shrink `size`, keeping its proportions, until it fits `src_size`. Both are (w, h)."""
    wanted: list[float] = list(size)
    for axis in 1, 0:
        if wanted[axis] > src_size[axis]:
            wanted[1 - axis] = wanted[1 - axis] * src_size[axis] / wanted[axis]
            wanted[axis] = src_size[axis]
    return int(wanted[0]), int(wanted[1])


def placed_box(shape: Sequence[int], size: Sequence[int], draws: Draws | None = None) -> Box:
    """A box of `(width, height)`, shrunk to fit: at a random place, or else in the centre."""
    width, height = scale_down((shape[1], shape[0]), size)
    across, down = shape[1] - width, shape[0] - height
    if draws is None:
        return across // 2, down // 2, width, height
    return draws.randint(0, across), draws.randint(0, down), width, height


def random_box(
    shape: Sequence[int], area: Sequence[float], ratio: Sequence[float], draws: Draws
) -> Box | None:
    """A box whose share of the area, and width over height, are in these ranges; in ten tries."""
    for _ in range(10):
        covered = draws.uniform(*area) * shape[0] * shape[1]
        aspect = math.exp(draws.uniform(math.log(ratio[0]), math.log(ratio[1])))
        width, height = round(math.sqrt(covered * aspect)), round(math.sqrt(covered / aspect))
        if 0 < width <= shape[1] and 0 < height <= shape[0]:
            return placed_box(shape, (width, height), draws)
    return None


def recolor(pixels: np.ndarray, matrix: Any, offset: Any = 0.0) -> np.ndarray:
    """`matrix @ pixel + offset` for each pixel. Integers are rounded, and saturate."""
    affine = np.empty((len(matrix), len(matrix) + 1))
    affine[:, :-1], affine[:, -1] = matrix, offset
    return _with_channels(opencv().transform(pixels, affine))


def scale_brightness(pixels: np.ndarray, factor: float) -> np.ndarray:
    return recolor(pixels, np.eye(pixels.shape[2]) * factor)


def scale_contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Multiply the distance of RGB or grey pixels from their mean grey."""
    means = opencv().mean(pixels)
    grey = LUMA @ means[:3] if pixels.shape[2] == 3 else means[0]
    return recolor(pixels, np.eye(pixels.shape[2]) * factor, (1 - factor) * grey)


def scale_saturation(pixels: np.ndarray, factor: float) -> np.ndarray:
    if pixels.shape[2] == 1:
        return pixels
    return recolor(pixels, np.eye(3) * factor + (1 - factor) * LUMA)


def turn_hue(pixels: np.ndarray, turns: float) -> np.ndarray:
    """Turn the colour wheel of uint8 RGB pixels."""
    if pixels.shape[2] == 1:
        return pixels
    cv2 = opencv()
    hsv = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2HSV)
    hue = hsv[..., 0] + np.float32(turns % 1 * 360)
    hsv[..., 0] = hue - (hue >= 360) * np.float32(360)
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def jitter(
    pixels: np.ndarray,
    draws: Draws,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
) -> np.ndarray:
    """Change four properties in random order, each by up to the given amount either way."""
    changes = scale_brightness, scale_contrast, scale_saturation, turn_hue
    steps = [step for step in zip(changes, (brightness, contrast, saturation, hue)) if step[1]]
    draws.shuffle(steps)
    for change, amount in steps:
        pixels = change(pixels, 1 + draws.uniform(-amount, amount))
    return pixels


def add_lighting(pixels: np.ndarray, deviation: float, draws: Draws) -> np.ndarray:
    """Add the principal components of natural colours to RGB pixels, with normal weights."""
    if pixels.shape[2] == 1:
        return pixels
    weights = [draws.gauss(0, deviation) for _ in range(3)]
    return recolor(pixels, np.eye(3), EIGENVECTORS @ (EIGENVALUES * weights))


def shift_hls(pixels: np.ndarray, hue: float, lightness: float, saturation: float) -> np.ndarray:
    """Add to uint8 RGB pixels in OpenCV's HLS, where the hue wraps around at 180."""
    if pixels.shape[2] == 1:
        return recolor(pixels, [[1]], lightness)
    cv2, levels = opencv(), np.arange(256)
    table = np.dstack([(levels + round(hue)) % 180, levels + lightness, levels + saturation])
    shifted = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HLS), table.clip(0, 255).astype(np.uint8))
    return cv2.cvtColor(shifted, cv2.COLOR_HLS2RGB)


def look_up_planes(pixels: np.ndarray, tables: np.ndarray, out: np.ndarray, bgr: bool) -> None:
    """Set `out[c]` to `tables[c]` at the uint8 values of channel `c`, counted in RGB order.

    One pass thus changes the layout, the dtype and the channel order, and normalises.
    """
    cv2, carrier = opencv(), _CARRIERS[out.itemsize]
    planes = list(cv2.split(pixels))
    if bgr:
        planes[:3] = planes[2::-1]
    for plane, table, target in zip(planes, tables.view(carrier), out.view(carrier), strict=True):
        cv2.LUT(plane, table, target)
