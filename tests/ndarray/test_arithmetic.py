import operator
import warnings

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.ndarray import shortcuts
from remx.graph import Spec

OPERATIONS = ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]


def positive(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).uniform(0.5, 3, shape).astype(dtype)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("recording", [False, True])
def test_operators_agree_with_numpy(name, dtype, recording):
    function = getattr(operator, name)
    a, b, row = positive((2, 3), dtype), positive((2, 3), dtype, 1), positive(3, dtype, 2)
    for pair in [(a, b), (a, row), (a, 2), (a, 1.5), (2, a), (1.5, a), (np.float32(2), a)]:
        ours = [nd.array(x, dtype=dtype) if isinstance(x, np.ndarray) else x for x in pair]
        with mx.autograd.record() if recording else mx.autograd.pause():
            result = function(*ours)
        assert result.dtype is np.dtype(dtype).type
        np.testing.assert_allclose(result.asnumpy(), function(*pair), rtol=1e-5)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "imod"])
@pytest.mark.parametrize("other", [2, 1e5, positive((2, 3), seed=1), positive(3)])
def test_in_place_operators_write_through_views(name, other):
    values = positive((2, 3))
    x = nd.array(values)
    view = x[1]
    assert getattr(operator, name)(x, nd.array(other) if np.ndim(other) else other) is x
    np.testing.assert_allclose(view.asnumpy(), getattr(operator, name)(values, other)[1], 1e-5)


def test_in_place_result_must_fit():
    x = nd.ones(3)
    with pytest.raises(mx.MXNetError, match="shape"):
        x += nd.ones((2, 3))


@pytest.mark.skipif(not shortcuts.SMALL, reason="compiling is forced")
def test_common_operators_have_shortcuts():
    spec = Spec((4,), np.dtype("float32"))
    assert shortcuts.Shortcuts("broadcast_sub", 0, 1)[spec] is np.subtract
    assert shortcuts.Shortcuts("_mul_scalar", 0, "scalar")[spec] is np.multiply
    assert shortcuts.Shortcuts("_rdiv_scalar", "scalar", 0)[spec] is np.divide
    assert shortcuts.Shortcuts("_rdiv_scalar", 0, "scalar")[spec] is None
    assert shortcuts.Shortcuts("tanh", 0)[spec] is np.tanh
    assert shortcuts.Shortcuts("tanh", 0)[Spec((4,), np.dtype("int32"))] is None
    assert shortcuts.Shortcuts("BlockGrad", 0)[spec] is None


def test_every_unary_shortcut_equals_its_operator_and_copies():
    values = np.array([-2.5, -0.0, 0.5, 1, 3, np.inf, np.nan], "float32")
    x = nd.array(values)
    for name, function in vars(nd.op).items():
        if callable(function) and shortcuts.Shortcuts(name, 0)[x._spec]:
            quick, general = function(x), function(data=x)
            np.testing.assert_allclose(quick.asnumpy(), general.asnumpy(), 1e-5, err_msg=name)
            assert quick._data.dtype == quick.dtype
            assert not np.shares_memory(quick._data, x._data), name


def test_overflow_is_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (nd.ones(1) / 0).asscalar() == np.inf
        assert nd.array([1e300]).asscalar() == np.inf
        assert np.isnan(nd.log(-nd.ones(1)).asscalar())


def test_unsupported_operands_are_named():
    with pytest.raises(TypeError, match=r"numpy\.ndarray"):
        nd.ones(2) + np.ones(2)
    with pytest.raises(mx.MXNetError, match="dtypes"):
        nd.ones(2) + nd.ones(2, dtype="float64")
    assert nd.ones(2) not in [None]


def test_functions_of_arrays_and_numbers():
    x = nd.array([1, 4])
    assert nd.maximum(2, x).asnumpy().tolist() == [2, 4]
    assert nd.power(base=2, exp=x).asnumpy().tolist() == [2, 16]
    assert nd.greater(2, x).asnumpy().tolist() == [1, 0]
    assert nd.subtract(5, 3) == 2


def test_a_failure_travels_and_is_raised_once():
    failed = nd.take(nd.ones(3), nd.array([7]), mode="raise")
    later = -(failed[0] + 1).copy()
    with pytest.raises(mx.MXNetError):
        later.asnumpy()
    assert np.isnan(later.asscalar())
    nd.waitall()


def test_waitall_does_not_repeat_an_error_that_was_seen():
    first, second = (nd.take(nd.ones(3), nd.array([7]), mode="raise") for _ in range(2))
    with pytest.raises(mx.MXNetError):
        second.wait_to_read()
    nd.waitall()
    with pytest.raises(mx.MXNetError):
        first.wait_to_read()


def test_exp_of_a_small_array_is_correctly_rounded(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")
    x = np.linspace(-8, 8, 257, dtype="float32")
    assert nd.exp(nd.array(x)).asnumpy().tolist() == np.exp(x, dtype="f8").astype("f4").tolist()


def test_integers_next_to_two_to_the_53_are_told_apart():
    x = nd.array([2**53, 2**53 + 1], dtype="int64")
    assert (x > 2**53).asnumpy().tolist() == [0, 1]


def test_a_float16_add_n_survives_partial_sums_that_overflow():
    terms = [nd.array([value], dtype="float16") for value in (4e4, 4e4, -4e4)]
    assert nd.add_n(*terms).asscalar() == 4e4
