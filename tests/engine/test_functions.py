"""Each compiled function of floats, within a few units in the last place of the true value."""

import numpy as np
import pytest
import scipy.special
from engine.harness import assert_tiers_agree, run, tier

import remx.primitives as P
from remx.runtime import Function

REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "sqrt": np.sqrt,
    **{name: getattr(np, name) for name in ["arcsinh", "arccosh", "arctanh", "sinh", "cosh"]},
    **{name: getattr(np, name) for name in ["arcsin", "arccos", "arctan", "tan", "cbrt"]},
    "erfinv": scipy.special.erfinv,
    "erf": scipy.special.erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 88.7, 89, -103, -104, 709.7, 710, -745]


def arguments(dtype):
    generator, info = np.random.default_rng(0), np.finfo(dtype)
    magnitudes = np.exp2(generator.uniform(info.minexp - info.nmant, info.maxexp - 1, 20_000))
    ordinary = generator.standard_normal(40_000) * np.repeat([0.5, 2, 10, 40], 10_000)
    return np.concatenate([SPECIAL, magnitudes, -magnitudes, ordinary]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", REFERENCES)
def test_accuracy_and_special_values(name, dtype):
    x, info = arguments(dtype), np.finfo(dtype)
    with tier("compile"):
        (actual,) = run(Function(lambda x: [getattr(P, name)(x)]), [x])
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](x.astype("float64")).astype(dtype)
    np.testing.assert_allclose(actual, expected, rtol=4 * info.eps, atol=info.tiny)
    zero = (expected == 0) & (actual == 0) & (name != "erfinv")  # SciPy loses the sign of -0.
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]))


@pytest.mark.parametrize("name", ["power", "hypot", "arctan2", "fmod", "remainder"])
def test_functions_of_two_floats(name):
    x = np.concatenate([SPECIAL, [2, -2, 3, -3, 0.5, -0.5], arguments("float32")[::300]]).astype(
        "f"
    )
    with tier("compile"):
        (actual,) = run(Function(lambda x: [getattr(P, name)(x[:, None], x)]), [x])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x[:, None].astype("float64"), x).astype("float32")
    np.testing.assert_allclose(actual, expected, rtol=5e-7, atol=1e-37)


@pytest.mark.parametrize(
    "source", ["float16", "float32", "float64", "int64", "int8", "uint8", "bool"]
)
def test_casts(source):
    values = [0, 1, -1, 2.5, -2.5, 127, 200, -300, 2**31, -(2**31), 2**40, 2**63, np.nan, np.inf]
    with np.errstate(all="ignore"):
        x = np.array(values * 3).astype(source)
    targets = ["float16", "float32", "float64", "int64", "int32", "int8", "uint8", "bool"]
    assert_tiers_agree(lambda x: [x.astype(dtype) for dtype in targets], [x], slack=0)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float32"])
def test_division_never_traps(dtype):
    low = np.iinfo(dtype).min if dtype != "float32" else -np.inf
    numbers = np.array([0, 1, -1, 7, -7, 3, low]).astype(dtype)
    functions = [P.divide, P.floor_divide, P.remainder, P.fmod]
    assert_tiers_agree(
        lambda a, b: [f(a[:, None], b) for f in functions], [numbers, numbers], slack=0
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_numbers_are_the_same_in_both_tiers(dtype):
    assert_tiers_agree(lambda: [P.random_uniform((33, 7), np.dtype(dtype))], [], slack=0)


def test_philox_matches_the_published_vector():
    from remx.primitives.random import _philox

    counter, key = np.array([0x85A308D3_243F6A88], "uint64"), np.array([0x13198A2E], "uint64")
    assert [int(word[0]) for word in _philox(counter, key, np.uint64)] == [0xDD7CE038, 0xF62A4C12]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_below_the_maximum_has_the_bits_of_exp(dtype):
    below = -abs(arguments(dtype))
    below = np.append(below[~np.isnan(below)], np.linspace(-800, 0, 9999, dtype=dtype))

    def body(x):
        return [P.exp(x - P.reduce_max(x, 0, True)), P.exp(x)]

    with tier("compile"):
        np.testing.assert_array_equal(*run(Function(body), [below]))
        assert np.isnan(run(Function(body), [np.array([0, np.nan, 1], dtype)])[0]).all()
