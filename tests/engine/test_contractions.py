"""Compiled products, convolutions and pooling against the interpreter, with their gradients."""

import numpy as np
import pytest
from engine.harness import array, assert_tiers_agree, normal, run, tier

import remx.primitives as P
from remx.compiler import recomputing
from remx.cpu import bands, winograd
from remx.cpu.target import host_target
from remx.operators import find
from remx.runtime import Function


@pytest.mark.parametrize(
    "rows, depth, columns",
    [(1, 9, 40), (40, 9, 1), (2, 1, 2), (5, 7, 3), (6, 16, 16), (49, 800, 50), (7, 33, 300),
     (301, 20, 17), (0, 3, 4), (3, 0, 4)],
)  # fmt: skip
@pytest.mark.parametrize("transposed", [False, True])
def test_matrix_product_with_an_epilogue(rows, depth, columns, transposed):
    def body(a, b, bias):
        return [P.relu((a @ (b.transpose() if transposed else b)) + bias)]

    b = normal(columns, depth) if transposed else normal(depth, columns)
    assert_tiers_agree(body, [normal(rows, depth), b, normal(columns)], gradients=True)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32", "int8", "bool"])
def test_batched_product_in_other_dtypes(dtype):
    a, b = ((3 * normal(*shape)).astype(int).astype(dtype) for shape in [(2, 3, 9, 5), (3, 5, 11)])
    assert_tiers_agree(lambda a, b: [a @ b], [a, b], gradients=True)


def test_long_epilogue_and_changing_sizes():
    def body(a, b):
        return [P.tanh(a @ b) * P.sigmoid(a[:, :1])]

    sizes = [(9, 5, 20), (13, 6, 35), (50, 1000, 9), (3, 4, 2), (17, 3, 33)]
    calls = [[normal(m, k) / k**0.5, normal(k, n)] for m, k, n in sizes]
    assert_tiers_agree(body, *calls, gradients=True)


CONVOLUTIONS = {  # channels, filters, image, settings
    "pointwise": (16, 24, (5, 6), {"kernel": (1, 1)}),
    "padded": (8, 16, (7, 5), {"kernel": (3, 3), "pad": (1, 1)}),
    "wide": (32, 48, (13, 12), {"kernel": (3, 3), "pad": (1, 1)}),
    "first layer": (3, 10, (11, 12), {"kernel": (7, 7), "pad": (3, 3), "stride": (2, 2)}),
    "strided": (32, 32, (8, 7), {"kernel": (3, 3), "pad": (1, 1), "stride": (2, 2)}),
    "strided pointwise": (8, 9, (6, 7), {"kernel": (1, 1), "stride": (2, 2)}),
    "dilated": (9, 40, (9, 11), {"kernel": (3, 2), "dilate": (2, 3),
                                 "stride": (2, 2), "pad": (3, 0)}),
    "valid": (20, 50, (12, 12), {"kernel": (5, 5)}),
    "long stride": (2, 3, (20, 21), {"kernel": (6, 7), "stride": (5, 6)}),
    "grouped": (12, 18, (6, 6), {"kernel": (3, 3), "pad": (1, 1), "num_group": 3}),
    "depthwise": (19, 19, (7, 8), {"kernel": (3, 3), "pad": (1, 1), "num_group": 19}),
    "depthwise strided": (8, 16, (9, 8), {"kernel": (5, 5), "pad": (2, 2), "stride": (2, 2),
                                          "num_group": 8}),
    "one filter": (4, 1, (5, 5), {"kernel": (3, 3)}),
    "1-D": (8, 8, (17,), {"kernel": (4,), "stride": (3,), "pad": (2,)}),
    "3-D": (2, 9, (4, 5, 6), {"kernel": (2, 3, 3), "pad": (0, 1, 1), "stride": (1, 2, 1)}),
}  # fmt: skip


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_and_both_gradients(name):
    channels, filters, image, settings = CONVOLUTIONS[name]
    convolution = find("Convolution")
    attributes = convolution.parse({**settings, "num_filter": filters})
    weight = normal(filters, channels // attributes["num_group"], *settings["kernel"])
    calls = [
        [normal(batch, channels, *(size + extra for size in image)), weight, normal(filters)]
        for batch, extra in [(2, 0), (3, 1), (5, 3)]
    ]
    assert_tiers_agree(lambda *x: convolution.apply(x, attributes), *calls, gradients=True)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": (2, 2), "stride": (2, 2)},
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "count_include_pad": False},
        {"kernel": (3, 2), "stride": (2, 3), "pooling_convention": "full"},
        {"kernel": (7, 7), "pad": (3, 3)},
        {"global_pool": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_pooling_and_its_gradient(kind, settings, channels_last):
    pooling = find("Pooling")
    attributes = pooling.parse({**settings, "pool_type": kind})

    def body(x):
        return pooling.apply([P.move_axis(x, -1, 1) if channels_last else x], attributes)

    # Rounding makes ties, of which only the first may get the gradient.
    calls = [[np.round(normal(2, 9 + n, 10 + n, 11 + n))] for n in range(3)]
    assert_tiers_agree(body, *calls, gradients=True)


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("pad", [0, 1, 3])
def test_winograd_and_both_gradients(size, pad, monkeypatch):
    monkeypatch.setattr(winograd, "tile_size", lambda *_: size)
    geometry = P.Geometry((1, 1), (1, 1), ((pad, pad), (pad, pad)))
    calls = [[normal(2, 17, 8 + n, 7 + 2 * n), normal(24, 17, 3, 3)] for n in (0, 1, 3)]
    assert_tiers_agree(lambda x, w: [P.convolve(x, w, geometry)], *calls, gradients=True)


def test_winograd_stays_close_to_float64():
    geometry = P.Geometry((1, 1), (1, 1), ((1, 1), (1, 1)))
    image, weight = abs(normal(4, 256, 16, 16)), normal(128, 256, 3, 3)
    assert winograd.tile_size((4, 128, 16, 16), array(weight)._spec, geometry, False, host_target())
    function = Function(lambda x, w: [P.convolve(x, w, geometry)])
    with tier("compile"):
        actual = run(function, [image, weight], gradients=True)
    with tier("interpret"):
        exact = run(function, [image.astype("float64"), weight.astype("float64")], gradients=True)
    for got, wanted in zip(actual, exact):
        assert abs(got - wanted).max() < 2e-5 * abs(wanted).max()


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_recurrent_loops_run_inside_the_plan(mode):
    rnn = find("RNN")
    attributes = rnn.parse({"state_size": 9, "num_layers": 1, "mode": mode, "bidirectional": True})
    parameters = normal(2 * (4 if mode == "lstm" else 3) * 9 * (5 + 9 + 2)) / 3
    calls = [
        [normal(steps, batch, 5), parameters, *[normal(2, batch, 9)] * (1 + (mode == "lstm"))]
        for steps, batch in [(4, 3), (7, 2), (5, 9), (1, 9)]
    ]
    assert_tiers_agree(lambda *x: rnn.apply(x, attributes), *calls, gradients=True)


@pytest.mark.parametrize("shape", [(70_000,), (3, 5, 40), (300, 2, 130), (2, 0)], ids=str)
def test_cumulative_sums(shape):
    def body(x):
        return [P.cumulative_sum(x, axis) for axis in range(x.ndim)]

    assert_tiers_agree(body, [normal(*shape)], gradients=True)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("width", [(), (3,), (2, 700)], ids=str)
def test_scattering_with_repeated_indices(accumulate, width):
    def body(x, values, indices):
        return [P.scatter(x, [indices], values, accumulate=accumulate)]

    indices = (9 * normal(90)).astype("int64")
    assert_tiers_agree(body, [normal(20, *width), normal(90, *width), indices], gradients=True)


@pytest.mark.parametrize("batch, side, channels", [(8, 12, 16), (2, 4, 64)])
def test_a_frugal_backward_pass_through_winograd(batch, side, channels, monkeypatch):
    """The first case sums its weight's gradient in parts, and the second goes by panels."""
    monkeypatch.setattr(recomputing, "_LEAST_BYTES", 0)
    monkeypatch.setattr(bands, "_WORTH_BANDING", 0)
    monkeypatch.setattr(winograd, "tile_size", lambda *_: 4)
    geometry = P.Geometry((1, 1), (1, 1), ((1, 1), (1, 1)))

    def body(x, first, second):
        hidden = P.convolve(x, first, geometry)
        return [P.convolve(P.tanh(hidden - P.mean(hidden, 0, True)) * 2 + hidden, second, geometry)]

    weights = [normal(channels, channels, 3, 3, stream=n) / channels for n in (1, 2)]
    assert_tiers_agree(body, [normal(batch, channels, side, side), *weights], gradients=True)


def test_a_frugal_backward_pass_through_residual_blocks(monkeypatch):
    monkeypatch.setattr(recomputing, "_LEAST_BYTES", 0)

    def body(x, weight):
        for _ in range(4):
            hidden = x @ weight
            x = P.relu(hidden * P.mean(hidden * hidden, 0, True) + x)
        return [x @ weight]

    assert_tiers_agree(body, [normal(40, 24) / 2, normal(24, 24) / 8], gradients=True)
