"""Compiled bfloat16 and 8-bit arithmetic against the interpreter."""

import numpy as np
import pytest
from engine.harness import assert_tiers_agree, normal, run, tier
from ml_dtypes import bfloat16

import remx.primitives as P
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
            P.concatenate([x, -x], 1) @ P.concatenate([x, x], 1).transpose(),
        ]

    x, y = normal(5, 37, dtype=bfloat16), normal(37, dtype=bfloat16)
    assert_tiers_agree(body, [x, y], gradients=True, slack=2)
