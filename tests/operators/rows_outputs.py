"""Rows for the layers whose gradient is that of a loss."""

import numpy as np
from operators.table import Row
from scipy.special import expit, softmax


def scores(d):
    return [d.normal(d.n, d.m), d.integers(d.n, high=d.m)]


def maps(d):
    return [d.normal(d.n, 3, d.m), d.integers(d.n, d.m, high=3)]


def pairs(d):
    return [d.normal(d.n, d.m), d.uniform(d.n, d.m)]


def hot(x, label):
    return np.moveaxis(label[..., None] == np.arange(x.shape[1]), -1, 1)


def error(x, label):
    return softmax(x, 1) - hot(x, label)


def loss(name, inputs, forward, backward, **attributes):
    """`backward(head, data, *others)` is the gradient of the data."""
    return Row(
        name,
        inputs,
        lambda x, *_: forward(x),
        attributes,
        wrt=(0,),
        gradient=lambda heads, *arrays: [backward(heads[0], *arrays)],
    )


def classifier(inputs, backward, **attributes):
    return loss("SoftmaxOutput", inputs, lambda x: softmax(x, 1), backward, **attributes)


def shortfall(x, label):
    """How far each score is inside the margin, signed away from its side."""
    side = np.where(hot(x, label), 1, -1)
    return -side * np.maximum(1 - side * x, 0)


def average(x, old):
    return 0.9 * old + 0.1 * x.mean(0)


ROWS = [
    classifier(scores, lambda _, x, y: error(x, y)),
    classifier(scores, lambda g, x, y: 2 * g * error(x, y), grad_scale=2, out_grad=True),
    classifier(scores, lambda _, x, y: error(x, y) / len(x), normalization="batch"),
    classifier(
        scores, lambda _, x, y: softmax(x, 1) - np.where(hot(x, y), 0.7, 0.1), smooth_alpha=0.3
    ),
    classifier(maps, lambda _, x, y: error(x, y) / x.shape[2], multi_output=True),
    classifier(
        maps,
        lambda _, x, y: error(x, y) * (y != 1)[:, None] / (y != 1).sum(),
        multi_output=True,
        use_ignore=True,
        ignore_label=1,
        normalization="valid",
    ),
    loss(
        "SoftmaxOutput",
        lambda d: [d.normal(d.n, d.m, 3), d.integers(d.n, d.m, high=3)],
        lambda x: softmax(x, 2),
        lambda _, x, y: softmax(x, 2) - np.eye(3)[y.astype(int)],
        preserve_shape=True,
    ),
    loss("LinearRegressionOutput", pairs, np.copy, lambda _, x, y: (x - y) / 2, grad_scale=2),
    loss("LogisticRegressionOutput", pairs, expit, lambda _, x, y: (expit(x) - y) / 4),
    loss("MAERegressionOutput", pairs, np.copy, lambda _, x, y: np.sign(x - y) / 4),
    loss("SVMOutput", scores, np.copy, lambda _, x, y: 2 * shortfall(x, y)),
    loss("SVMOutput", scores, np.copy, lambda _, x, y: np.sign(shortfall(x, y)), use_linear=True),
    loss("MakeLoss", lambda d: pairs(d)[:1], np.copy, lambda _, x: x * 0 + 3, grad_scale=3),
    loss(
        "MakeLoss",
        lambda d: pairs(d)[:1],
        np.copy,
        lambda _, x: x * 0 + 1 / (x > 0).sum(),
        normalization="valid",
    ),
    Row(
        "IdentityAttachKLSparseReg",
        lambda d: [d.uniform(d.n, d.m), d.uniform(d.m, low=0.2, high=0.8)],
        lambda x, old: [x, average(x, old)],
        {"penalty": 1},
        gradient=lambda heads, *x: [heads[0] + 0.9 / (1 - average(*x)) - 0.1 / average(*x)],
        updated=(1,),
        training=True,
        empty=False,
    ),
]
