"""Rows for resampling, warping and unfolding."""

import numpy as np
from operators.table import Row
from scipy.ndimage import map_coordinates


def images(d):
    return [d.normal(d.n, 2, d.m, d.m + 1)]


def repeated(x, scale):
    return x.repeat(scale, 2).repeat(scale, 3)


def spread(x, weight):
    """A transposed convolution of each channel: kernel 4, stride 2, padding 1."""
    batch, channels, height, width = x.shape
    result = np.zeros((batch, channels, 2 * height + 2, 2 * width + 2))
    for i, j in np.ndindex(4, 4):
        result[..., i : i + 2 * height : 2, j : j + 2 * width : 2] += x * weight[:, :, i, j, None]
    return result[..., 1:-1, 1:-1]


def along_both(x, sizes, matrix):
    return matrix(x.shape[2], sizes[0]) @ x @ matrix(x.shape[3], sizes[1]).T


def corners(extent, size):
    at = np.linspace(0, extent - 1, size)
    return np.maximum(1 - abs(at[:, None] - np.arange(extent)), 0)


def centres(extent, size):
    at = np.clip((np.arange(size) + 0.5) * extent / size - 0.5, 0, extent - 1)
    return np.maximum(1 - abs(at[:, None] - np.arange(extent)), 0)


def bins(extent, size):
    edges, pixels = np.arange(size + 1)[:, None] * extent / size, np.arange(extent)
    inside = (pixels >= np.floor(edges[:-1])) & (pixels < np.ceil(edges[1:]))
    return inside / inside.sum(1, keepdims=True)


def affine(matrices):
    x, y = np.meshgrid(np.linspace(-1, 1, 4), np.linspace(-1, 1, 3))
    return np.tensordot(matrices.reshape(-1, 2, 3), [x, y, np.ones_like(x)], 1)


def warp(flow):
    height, width = flow.shape[2:]
    return (flow + np.indices((height, width))[::-1]) * 2 / [[[width - 1]], [[height - 1]]] - 1


def sample(x, grid):
    result = np.zeros((*x.shape[:2], *grid.shape[2:]))
    for n, c in np.ndindex(x.shape[:2]):
        points = [(g + 1) * (size - 1) / 2 for g, size in zip(grid[n, ::-1], x.shape[2:])]
        result[n, c] = map_coordinates(x[n, c], points, order=1, mode="grid-constant")
    return result


def correlation(a, b, compare):
    """Kernel 3, displacements -2, 0 and 2, stride 2, padding 3."""
    a, b = (np.pad(x, [(0, 0), (0, 0), (3, 3), (3, 3)]) for x in (a, b))
    rows, columns = (range(2, size - 4, 2) for size in a.shape[2:])
    result = np.zeros((len(a), 9, len(rows), len(columns)))
    for shift, i, j in np.ndindex(result.shape[1:]):
        y, x = rows[i], columns[j]
        v, u = y + 2 * (shift // 3 - 1), x + 2 * (shift % 3 - 1)
        patches = a[..., y : y + 3, x : x + 3], b[..., v : v + 3, u : u + 3]
        result[:, shift, i, j] = compare(*patches).mean((1, 2, 3))
    return result


def unfold(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
    view = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (2, 3))[:, :, ::2, :, :, ::2]
    return view.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), 8, view.shape[2] * view.shape[3])


def fold(columns):
    return np.tensordot(columns, unfold(np.eye(40).reshape(40, 2, 4, 5)), ([1, 2], [1, 2]))


WINDOW = {"kernel": (2, 2), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}
FLOW = {"kernel_size": 3, "max_displacement": 2, "stride1": 2, "stride2": 2, "pad_size": 3}
GRID = {"transform_type": "affine", "target_shape": (3, 4)}
RESIZE = "_contrib_BilinearResize2D"

ROWS = [
    Row(
        "UpSampling",
        lambda d: [d.normal(d.n, 2, 2 * d.m, 2), d.normal(d.n, 1, d.m, 1)],
        lambda a, b: np.concatenate([repeated(a, 2), repeated(b, 4)], 1),
        {"scale": 2, "sample_type": "nearest", "num_args": 2},
    ),
    Row(
        "UpSampling",
        lambda d: [*images(d), d.normal(2, 1, 4, 4)],
        spread,
        {"scale": 2, "sample_type": "bilinear", "num_filter": 2},
    ),
    Row("Crop", images, lambda x: x[..., 1:3, :3], {"offset": (1, 0), "h_w": (2, 3)}),
    Row(
        "Crop",
        lambda d: [*images(d), d.normal(1, 1, d.m - 2, d.m - 1)],
        lambda x, _: x[..., 1:-1, 1:-1],
        {"num_args": 2, "center_crop": True},
    ),
    Row(RESIZE, images, lambda x: along_both(x, (7, 3), corners), {"height": 7, "width": 3}),
    Row(
        RESIZE,
        images,
        lambda x: along_both(x, (6, 3), centres),
        {"scale_height": 1.5, "scale_width": 0.6, "align_corners": False},
    ),
    Row(RESIZE, images, lambda x: along_both(x, (5, 5), corners), {"mode": "to_odd_up"}),
    *(
        Row(
            "_contrib_AdaptiveAvgPooling2D",
            images,
            lambda x, sizes=sizes: along_both(x, sizes, bins),
            {"output_size": sizes},
        )
        for sizes in [(2, 3), (7, 1)]
    ),
    Row("GridGenerator", lambda d: [d.normal(d.n, 6)], affine, GRID),
    Row("GridGenerator", images, warp, {"transform_type": "warp"}),
    Row("BilinearSampler", lambda d: [*images(d), d.normal(d.n, 2, 3, d.m)], sample),
    Row(
        "SpatialTransformer",
        lambda d: [*images(d), d.normal(d.n, 6) / 2],
        lambda x, matrices: sample(x, affine(matrices)),
        {**GRID, "sampler_type": "bilinear"},
        tolerance=5,
    ),
    Row(
        "Correlation",
        lambda d: images(d) + images(d),
        lambda *x: correlation(*x, np.multiply),
        FLOW,
    ),
    Row(
        "Correlation",
        lambda d: images(d) + images(d),
        lambda *x: correlation(*x, lambda a, b: abs(a - b)),
        {**FLOW, "is_multiply": False},
    ),
    Row("im2col", images, unfold, WINDOW),
    Row(
        "col2im",
        lambda d: [d.normal(d.n, 8, 9)],
        lambda columns: fold(columns).reshape(-1, 2, 4, 5),
        {**WINDOW, "output_size": (4, 5)},
    ),
]
