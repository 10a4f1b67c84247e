"""Comparisons accept what is close and, above all, refuse what is not."""

import os

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as tools


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [("float16", 0.1, 0.12), ("float32", 1e-3, 1.2e-3), ("float64", 9e-6, 2e-5)],
)
def test_the_narrower_dtype_sets_the_tolerance(dtype, near, far):
    ones = mx.nd.ones(3, dtype=dtype)
    tools.assert_almost_equal(ones, np.full(3, 1 + near))
    with pytest.raises(AssertionError, match="3 of 3 elements differ"):
        tools.assert_almost_equal(ones, np.full(3, 1 + far))


def test_integers_nans_and_shapes():
    assert not tools.almost_equal(np.array([2**60]), np.array([2**60 + 1]))
    assert not tools.almost_equal(np.nan, np.nan)
    assert tools.almost_equal(np.nan, np.nan, equal_nan=True)
    tools.assert_almost_equal_ignore_nan([np.nan, 1.0], [2.0, 1.0])
    with pytest.raises(AssertionError):
        tools.assert_almost_equal_ignore_nan([np.nan, 1.0], [2.0, 2.0])
    with pytest.raises(AssertionError, match="shapes"):
        tools.assert_almost_equal(np.ones(2), np.ones((1, 2)), use_broadcast=False)


def test_a_share_of_errors():
    tools.assert_almost_equal_with_err(np.arange(4.0), [0, 1, 2, 9], etol=0.25)
    with pytest.raises(AssertionError, match=r"maximum error: \(3,\)"):
        tools.assert_almost_equal_with_err(np.arange(4.0), [0, 1, 3, 9], etol=0.25)


def test_same_array_tells_views_from_copies():
    x = mx.nd.array([0, 1e30])
    assert tools.same_array(x, x.reshape(2))
    assert not tools.same_array(x, x.copy())
    assert x.asnumpy().tolist() == [0, np.float32(1e30)]


def test_samplers_are_told_from_wrong_ones():
    rng = np.random.default_rng(0)
    buckets, probs = tools.gen_buckets_probs_with_ppf(lambda p: p, 4)
    tools.verify_generator(rng.random, buckets, probs, 2000)
    with pytest.raises(AssertionError, match="do not follow"):
        tools.verify_generator(lambda n: rng.random(n) ** 1.3, buckets, probs, 2000)
    assert tools.chi_square_check(lambda n: np.arange(n) % 2, [0, 1], [0.5, 0.5], 10)[0] == 1
    assert [tools.mean_check(rng.standard_normal, mu, 1, 9999) for mu in (0, 0.1)] == [True, False]
    assert [tools.var_check(rng.standard_normal, s, 9999) for s in (1, 1.1)] == [True, False]


def test_the_environment_is_restored_after_an_error():
    with pytest.raises(KeyError), tools.environment("REMX_TEST_VARIABLE", "1"):
        assert os.environ["REMX_TEST_VARIABLE"] == "1"
        raise KeyError
    assert "REMX_TEST_VARIABLE" not in os.environ


def test_retry_and_assert_exception():
    calls = []

    @tools.retry(3)
    def failing():
        calls.append(1)
        raise AssertionError

    tools.assert_exception(failing, AssertionError)
    assert len(calls) == 3
    with pytest.raises(AssertionError, match="did not raise"):
        tools.assert_exception(int, ValueError, "1")


def test_numpy_references():
    x = np.arange(24.0).reshape(2, 3, 4)
    assert tools.same(tools.np_reduce(x, (0, -1), True, np.sum), x.sum((0, 2), keepdims=True))
    assert tools.same(tools.collapse_sum_like(x, (3, 1)), x.sum((0, 2))[:, None])
    assert np.isreal(np.linalg.eigvals(tools.new_matrix_with_real_eigvals_nd((3, 5, 5)))).all()


def test_a_star_import_gives_modules_but_no_submodules():
    assert {"np", "mx", "os", "rnd", "download", "rand_ndarray"} <= set(mx.test_utils.__all__)
    assert not {"symbolic", "training", "comparison"} & set(tools.__all__)
