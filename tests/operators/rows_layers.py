"""Rows for the layers of neural networks."""

from functools import partial

import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from operators.table import FLOATS, Row

IMAGES = (16, 56)


def matrix(d):
    return [d.normal(d.n, d.m)]


def image(d):
    return [d.normal(d.n, 4, d.m + 1, d.m)]


def channel(vector, ndim=4):
    return vector.reshape(-1, *[1] * (ndim - 2))


def windows(x, kernel, stride, pad, dilate=(1, 1), fill=0.0):
    padded = np.pad(x, [(0, 0), (0, 0), *pad], constant_values=fill)
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilate)]
    view = sliding_window_view(padded, reach, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilate[0], :: dilate[1]]


def convolve(x, weight, bias=None, stride=(1, 1), pad=(0, 0), dilate=(1, 1), num_group=1):
    patches = windows(x, weight.shape[2:], stride, list(zip(pad, pad)), dilate)
    groups = zip(np.split(patches, num_group, 1), np.split(weight, num_group))
    result = np.concatenate([np.einsum("nchwij,fcij->nfhw", *group) for group in groups], 1)
    return result if bias is None else result + channel(bias)


def convolution(name, kernel, filters, **options):
    def inputs(d):
        depth = 4 // options.get("num_group", 1)
        return [*image(d), d.normal(filters, depth, *kernel), d.normal(filters)]

    attributes = {"kernel": kernel, "num_filter": filters, **options}
    return Row(name, inputs, partial(convolve, **options), attributes, tolerance=10, large=IMAGES)


def deconvolve(x, weight):
    """With stride 2, pad 1 and adj 1."""
    n, _, height, width = x.shape
    result = np.zeros((n, weight.shape[1], 2 * height + 1, 2 * width + 1))
    for i, j in np.ndindex(3, 3):
        term = np.einsum("nchw,cf->nfhw", x, weight[..., i, j])
        result[..., i : i + 2 * height : 2, j : j + 2 * width : 2] += term
    return result[..., 1:, 1:]


def pooling(name, reduce, fill, **options):
    def reference(x):
        return reduce(windows(x, (3, 2), (2, 1), [(1, 1), (0, 0)], fill=fill), axis=(-2, -1))

    attributes = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0), **options}
    return Row(name, image, reference, attributes, large=IMAGES)


def full_pooling(x):
    return windows(x, (2, 2), (2, 2), [(0, 1), (0, 1)], fill=-np.inf).max((-2, -1))


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def batch_norm_inputs(d):
    return [*image(d), d.normal(4), d.normal(4), d.normal(4), d.positive(4)]


def batch_norm(name, after=lambda y: y, **options):
    def training(x, gamma, beta, mean, variance):
        y = standardized(x, (0, 2, 3), 1e-3) * channel(gamma) + channel(beta)
        return (
            after(y),
            0.9 * mean + 0.1 * x.mean((0, 2, 3)),
            0.9 * variance + 0.1 * x.var((0, 2, 3)),
        )

    return Row(
        name,
        batch_norm_inputs,
        training,
        {"fix_gamma": False, **options},
        updated=(3, 4),
        training=True,
        empty=False,
        tolerance=10,
        large=IMAGES,
    )


def group_norm(x, gamma, beta):
    groups = [standardized(part, (1, 2, 3), 1e-5) for part in np.split(x, 2, 1)]
    return np.concatenate([y * scale + shift for y, scale, shift in zip(groups, gamma, beta)], 1)


def response_norm(x):
    energy = sliding_window_view(np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).mean(-1)
    return x / (2 + 0.5 * energy) ** 0.75


def softmax_within(x, lengths):
    return scipy.special.softmax(np.where(np.arange(x.shape[1]) < lengths[:, None], x, -np.inf), 1)


def check_dropout(results, x):
    kept = results[0] != 0
    np.testing.assert_allclose(results[0][kept], x[kept] / 0.75, rtol=1e-6)
    assert abs(kept.sum() - 0.75 * x.size) <= 2 * np.sqrt(x.size)


def check_random_slopes(results, x):
    y, slopes = results
    assert ((slopes >= 0.125) & (slopes <= 0.334)).all()
    assert len(np.unique(slopes)) > x.size / 2
    np.testing.assert_allclose(y, np.where(x > 0, x, x * slopes), rtol=1e-6)


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": scipy.special.expit,
    "softrelu": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": np.tanh,
}
RECTIFIERS = {
    "leaky": lambda x: np.maximum(x, x / 4),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x) / 4),
    "selu": lambda x: 1.05070098735548 * np.where(x > 0, x, 1.67326324235438 * np.expm1(x)),
    "gelu": lambda x: x * scipy.special.ndtr(x),
}
softmax = partial(scipy.special.softmax, axis=1)
log_softmax = partial(scipy.special.log_softmax, axis=1)

ROWS = [
    Row(
        "FullyConnected",
        lambda d: [d.normal(d.n, 2, d.m), d.normal(5, 2 * d.m), d.normal(5)],
        lambda x, weight, bias: x.reshape(len(x), weight.shape[1]) @ weight.T + bias,
        {"num_hidden": 5},
        FLOATS,
    ),
    Row(
        "FullyConnected",
        lambda d: [d.normal(d.n, 2, d.m), d.normal(5, d.m)],
        lambda x, weight: x @ weight.T,
        {"num_hidden": 5, "flatten": False, "no_bias": True},
    ),
    convolution("Convolution", (3, 3), 5, pad=(1, 1)),
    convolution("Convolution", (2, 3), 6, stride=(2, 1), pad=(0, 2), dilate=(1, 2), num_group=2),
    convolution("Convolution", (3, 3), 4, stride=(2, 2), pad=(1, 1), num_group=4),
    convolution("Convolution_v1", (1, 1), 3),
    Row(
        "Deconvolution",
        lambda d: [*image(d), d.normal(4, 2, 3, 3)],
        deconvolve,
        {"kernel": (3, 3), "num_filter": 2, "stride": (2, 2), "pad": (1, 1), "adj": (1, 1)},
        tolerance=10,
        large=IMAGES,
    ),
    pooling("Pooling", np.max, -np.inf),
    pooling("Pooling", np.mean, 0, pool_type="avg"),
    pooling("Pooling", np.nanmean, np.nan, pool_type="avg", count_include_pad=False),
    pooling("Pooling", np.linalg.norm, 0, pool_type="lp", p_value=2),
    pooling("Pooling_v1", np.sum, 0, pool_type="sum"),
    Row(
        "Pooling",
        image,
        full_pooling,
        {"kernel": (2, 2), "stride": (2, 2), "pooling_convention": "full"},
        large=IMAGES,
    ),
    Row(
        "Pooling",
        image,
        lambda x: x.mean((2, 3), keepdims=True),
        {"global_pool": True, "pool_type": "avg"},
    ),
    batch_norm("BatchNorm"),
    batch_norm("BatchNorm_v1"),
    batch_norm("_contrib_SyncBatchNorm", key="shared"),
    batch_norm("_contrib_BatchNormWithReLU", ACTIVATIONS["relu"]),
    Row(
        "BatchNorm",
        batch_norm_inputs,
        lambda x, _, beta, mean, var: (
            (x - channel(mean)) / channel(var + 1e-3) ** 0.5 + channel(beta)
        ),
    ),
    Row(
        "LayerNorm",
        lambda d: [*matrix(d), d.normal(d.m), d.normal(d.m)],
        lambda x, gamma, beta: standardized(x, 1, 1e-5) * gamma + beta,
        dtypes=FLOATS,
    ),
    Row(
        "InstanceNorm",
        lambda d: batch_norm_inputs(d)[:3],
        lambda x, gamma, beta: standardized(x, (2, 3), 1e-3) * channel(gamma) + channel(beta),
    ),
    Row(
        "GroupNorm", lambda d: [*image(d), d.normal(2), d.normal(2)], group_norm, {"num_groups": 2}
    ),
    Row("L2Normalization", matrix, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    Row(
        "L2Normalization",
        image,
        lambda x: x / np.linalg.norm(x, axis=(2, 3), keepdims=True),
        {"mode": "spatial"},
    ),
    Row("LRN", image, response_norm, {"nsize": 3, "alpha": 0.5}),
    Row("moments", image, lambda x: (x.mean((1, 3)), x.var((1, 3))), {"axes": (1, 3)}),
    *(Row("Activation", matrix, f, {"act_type": name}, FLOATS) for name, f in ACTIVATIONS.items()),
    *(Row("LeakyReLU", matrix, f, {"act_type": name}, FLOATS) for name, f in RECTIFIERS.items()),
    Row(
        "LeakyReLU",
        lambda d: [*image(d), d.normal(4)],
        lambda x, gamma: np.where(x > 0, x, x * channel(gamma)),
        {"act_type": "prelu"},
    ),
    Row(
        "LeakyReLU",
        matrix,
        None,
        {"act_type": "rrelu"},
        check=check_random_slopes,
        training=True,
        empty=False,
    ),
    Row("softmax", matrix, softmax, dtypes=FLOATS),
    Row("softmax", image, lambda x: softmax(x / 2), {"axis": 1, "temperature": 2}),
    Row(
        "softmax",
        lambda d: [*matrix(d), d.integers(d.n, low=1, high=d.m, dtype="int32")],
        softmax_within,
        {"use_length": True},
        empty=False,
    ),
    Row("log_softmax", matrix, log_softmax, dtypes=FLOATS),
    Row("softmin", matrix, lambda x: softmax(-x)),
    Row("SoftmaxActivation", image, softmax, {"mode": "channel"}),
    Row(
        "softmax_cross_entropy",
        lambda d: [*matrix(d), d.integers(d.n, high=d.m)],
        lambda x, label: -log_softmax(x)[range(len(x)), label.astype(int)].sum(),
        empty=False,
    ),
    Row("Dropout", image, np.copy),
    Row("Dropout", image, None, {"p": 0.25}, check=check_dropout, training=True),
]
