"""Plans on the GPU against the interpreter on the host."""

import numpy as np
import pytest
from engine import harness
from engine.harness import assert_tiers_agree, normal
from engine.random_graphs import random_body, random_inputs
from engine.test_contractions import CONVOLUTIONS
from gpu.hardware import sampled

import remx.primitives as P
from remx.cuda import grids, nvrtc
from remx.operators import find
from remx.operators.attributes import parse_dtype
from remx.primitives import sorting


@pytest.fixture(autouse=True)
def compiled_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setattr(harness, "COMPILED_ON", gpu)


def seeds(kind):
    return pytest.mark.parametrize("seed", sampled(range(kind * 10**6, kind * 10**6 + 60), 10))


def applying(name, **attributes):
    operator = find(name)
    return lambda *tensors: operator.apply(tensors, operator.parse(attributes))


@seeds(0)
def test_values_and_gradients(seed):
    inputs = random_inputs(seed, "float64")
    assert_tiers_agree(random_body(seed), inputs, gradients=True, accumulate=seed % 20, slack=100)


@seeds(1)
def test_nan_and_infinities(seed):
    assert_tiers_agree(random_body(seed), random_inputs(seed, "float32", special=True), slack=20)


@seeds(2)
def test_other_dtypes(seed):
    dtype = ["float16", "int32", "int8", "int64", "uint8"][seed // 10 % 5]
    assert_tiers_agree(
        random_body(seed, 4 if dtype == "float16" else 9), random_inputs(seed, dtype)
    )


@seeds(3)
def test_changing_sizes(seed):
    calls = [random_inputs(seed, "float64", grow=grow) for grow in (0, 2, 4, 20)]
    assert_tiers_agree(random_body(seed, 6), *calls, stable=[1], slack=100)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(1001,), (5, 64), (3, 67)])
def test_vectors_with_tails_and_unaligned_slices(shape, dtype):
    def body(a, row):
        return [P.tanh(a * row) + a, a[..., 1:] - a[..., :-1], P.pad(a, [(1, 2)] * a.ndim)]

    inputs = [normal(*each, dtype=parse_dtype(dtype)) for each in (shape, shape[-1:])]
    assert_tiers_agree(body, inputs, slack=2)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 1), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("shape", [(3, 1, 5), (70, 33, 24)])
def test_reductions_of_every_arrangement(shape, axes, monkeypatch):
    monkeypatch.setattr(grids, "_ENOUGH_BLOCKS", 8)  # So that small arrays are split as large ones.

    def body(x):
        grown = P.exp(x)
        return [P.sqrt(P.reduce_sum(grown, axes)), P.reduce_max(x, axes), grown]

    assert_tiers_agree(body, [normal(*shape)])


def test_transposing_by_tiles():
    assert_tiers_agree(lambda x: [x.transpose(0, 2, 1) + 1], [normal(2, 45, 19)])


def test_indices_of_64_bits(monkeypatch):
    monkeypatch.setattr(grids, "_SMALL_INDICES", 0)
    assert_tiers_agree(applying("softmax", axis=0), [normal(9, 20)], gradients=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int32"])
def test_products_of_any_views(dtype):
    def body(a, b):
        return [
            a @ b,
            b.transpose(0, 2, 1) @ a.transpose(0, 2, 1),
            a[:, ::-1, ::2] @ b[0, ::2],
            a[0, :1] @ b,
        ]

    inputs = [(3 * normal(*shape)).astype(int).astype(dtype) for shape in [(2, 9, 5), (2, 5, 11)]]
    assert_tiers_agree(body, inputs, gradients=dtype == "float32")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("name", sampled(CONVOLUTIONS, 3))
def test_convolutions(name, dtype):
    channels, filters, image, settings = CONVOLUTIONS[name]
    weight = filters, channels // settings.get("num_group", 1), *settings["kernel"]
    body = applying("Convolution", num_filter=filters, no_bias=True, **settings)
    inputs = [normal(2, channels, *image, dtype=dtype), normal(*weight, dtype=dtype)]
    assert_tiers_agree(body, inputs, gradients=True)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_scattering_to_repeated_rows(accumulate, dtype):
    rows = np.random.default_rng(0).integers(0, 9, 40)
    inputs = [(9 * normal(*shape)).astype(dtype) for shape in [(11, 3), (40, 3)]]
    assert_tiers_agree(
        lambda x, v, i: [P.scatter(x, [i], v, accumulate=accumulate)], [*inputs, rows]
    )


@pytest.mark.parametrize("size", [3, 4])
def test_a_recurrent_loop(size):
    body = applying("RNN", state_size=size, num_layers=1, mode="lstm")
    inputs = [
        normal(5, 3, 2),
        normal(4 * size * (size + 4)),
        normal(1, 3, size),
        normal(1, 3, size, stream=1),
    ]
    assert_tiers_agree(body, inputs, gradients=True)


def test_sorting_ties_and_nan():
    x = np.round(normal(3, 700))
    x[0, ::7] = np.nan

    def body(x):
        orders = [
            sorting.argsort(x, 1, descending, count)
            for descending in (False, True)
            for count in (None, 5)
        ]
        return [*orders, sorting.sort(x, 0), P.cumulative_sum(x[1:], 1)]

    assert_tiers_agree(body, [x], [normal(3, 700)])


def test_a_failed_compilation_shows_the_log():
    with pytest.raises(nvrtc.CompileError, match='"missing" is undefined'):
        nvrtc.compile_all(["__global__ void kernel() { missing; }"], "90")
