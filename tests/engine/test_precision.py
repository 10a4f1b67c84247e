"""Compiled bfloat16 and 8-bit arithmetic against the interpreter."""

import numpy as np
import pytest
from engine.harness import assert_tiers_agree, normal, run, tier
from ml_dtypes import bfloat16

import remx.primitives as P
from remx.cpu.target import Target
from remx.runtime import Function


def test_rounding_to_bfloat16_is_exact():
    upper = np.arange(1 << 16, dtype="uint32")[:, None] << 16
    values = (upper | np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "uint32")).view("float32")
    with tier("compile"), np.errstate(invalid="ignore"):
        (result,) = run(Function(lambda x: [x.astype(bfloat16)]), [values])
        np.testing.assert_array_equal(
            result.astype("float32"), values.astype(bfloat16).astype("float32")
        )


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int64", "bool"])
def test_casts_of_bfloat16(dtype):
    x = 20 * normal(37)
    assert_tiers_agree(
        lambda a, b: [a.astype(dtype), b.astype(bfloat16)], [x.astype(bfloat16), x.astype(dtype)]
    )


def test_formulas_reductions_and_movement_in_bfloat16():
    def body(x, y):
        windows = P.windows(P.pad(x, [(0, 0), (1, 2)], -1.5), [1], [3], [2])
        return [
            P.where(x > y, P.tanh(x) * -0.3, y),
            P.reduce_sum(x * y, 1),
            P.reduce_max(windows, -1),
            P.argmax(x, 1),
            P.cumulative_sum(y, 0),
            P.take(x, P.iota(4) // 2, 0),
            P.concatenate([x, -x], 1) @ P.concatenate([x, x * y], 1).transpose(),
        ]

    x, y = normal(5, 37, dtype=bfloat16), normal(37, dtype=bfloat16)
    assert_tiers_agree(body, [x, y], gradients=True, slack=2)


@pytest.fixture(params=["native", "portable"])
def instructions(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(Target, "has", lambda self, feature: False)


def _operand(dtype, *shape):
    if dtype is bfloat16:
        return normal(*shape, dtype=dtype)
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def _wide(x):
    return x if x.dtype == bfloat16 else x.astype("int32")


PAIRS = [("uint8", "int8"), ("int8", "int8"), (bfloat16, bfloat16)]


@pytest.mark.parametrize("left, right", [*PAIRS, ("int8", "uint8")])
def test_narrow_products(left, right, instructions):
    def body(a, b):
        return [P.relu(_wide(a) @ P.swap_axes(_wide(b), 1, 2))]

    sizes = [(13, 64, 70), (9, 3301, 19), (10, 7, 21), (3, 1, 3), (1, 6, 9)]
    calls = [[_operand(left, 2, m, k), _operand(right, 2, n, k)] for m, k, n in sizes]
    assert_tiers_agree(body, *calls, stable=[1])
    assert_tiers_agree(body, calls[-1], stable=[1])


@pytest.mark.parametrize("left, right", PAIRS)
@pytest.mark.parametrize("channels, groups", [(3, 1), (16, 1), (18, 3), (24, 24)])
def test_narrow_convolutions(left, right, channels, groups, instructions):
    def body(image, weight):
        geometry = P.Geometry((2, 1), (1, 1), ((1, 1), (1, 0)), groups)
        return [P.convolve(_wide(image), _wide(weight), geometry)]

    values = [_operand(left, 2, channels, 7, 6), _operand(right, 24, channels // groups, 3, 3)]
    assert_tiers_agree(body, values, stable=[1], gradients=left is bfloat16 and channels == 3)


def test_the_extreme_bytes_do_not_saturate(instructions):
    a, b = np.full((8, 64), 255, "uint8"), np.full((64, 16), -128, "int8")
    with tier("compile"):
        (result,) = run(Function(lambda a, b: [_wide(a) @ _wide(b)]), [a, b])
    assert (result == -255 * 128 * 64).all()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_clamped_floats_convert_exactly(dtype):
    values = np.array([np.nan, -np.inf, -3e9, -1.5, 0.5, 99.7, 3e9, np.inf] * 5, "float32")

    def body(x):
        clamped = [P.maximum(x, 0), P.minimum(x, 9), P.minimum(P.maximum(x, -127), 127)]
        return [P.rint(y).astype(dtype) for y in clamped]

    assert_tiers_agree(body, [values])


def test_a_quantized_layer_is_one_kernel(capsys):
    def body(a, b, scale):
        real = (_wide(a) @ _wide(b)).astype("float32") * scale
        return [P.rint(P.minimum(P.relu(real), 255)).astype("uint8")]

    values = [_operand("uint8", 20, 64), _operand("int8", 64, 32), normal(32) / 500]
    with tier("compile", MXNET_FUSION_VERBOSE="1"):
        run(Function(body, stable=[1, 2]), values)
    (kernel,) = [line for line in capsys.readouterr().err.splitlines() if "forward" in line]
    assert "20 x 64 x 32 uint8" in kernel
