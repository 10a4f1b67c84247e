"""Dtypes, creation, protocols and files."""

import operator
import pickle

import numpy as onp
import pytest

import mxnet as mx
from mxnet import np, npx


def gradients(function, *inputs):
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        y = function(*inputs)
    y.backward()
    return [x.grad for x in inputs]


@pytest.mark.parametrize(
    "left, right, common, quotient",
    [
        ("float16", "float32", "float32", "float32"),
        ("float64", "float32", "float64", "float64"),
        ("int64", "float16", "float16", "float16"),
        ("bool", "float32", "float32", "float32"),
        ("int8", "uint8", "int16", "float32"),
        ("int32", "int64", "int64", "float32"),
        ("bool", "bool", "bool", "float32"),
    ],
)
def test_promotion(left, right, common, quotient):
    a, b = np.array([1, 1], left), np.array([[1], [1]], right)
    for x, y in ((a, b), (b, a)):
        for function in (operator.add, operator.mul, np.maximum):
            assert function(x, y).dtype == common
        assert (x / y).dtype == quotient
        assert np.concatenate([x, y], None).dtype == common
    graph = mx.sym.var("a").as_np_ndarray() / mx.sym.var("b").as_np_ndarray()
    assert graph.infer_type(a=left, b=right)[1] == [onp.dtype(quotient).type]


def test_numbers_raise_the_kind_but_not_the_width():
    whole = np.array([1, 2], "int8")
    assert (whole * 3).dtype == "int8"
    assert (whole * 2.5).tolist() == [2.5, 5]
    assert (np.ones(2, "float16") * 2.5).dtype == "float16"
    assert (np.array([2**62], "int64") + 1).item() == 2**62 + 1
    assert ((whole > 1) & True).dtype == bool
    assert not (np.array([2**24 + 1], "int32") == np.array([2**24], "float32")).item()


def test_sums_do_not_overflow():
    assert np.full(1000, 100, "int8").sum().item() == 100_000
    assert np.full(1000, 100, "int8").cumsum()[-1].item() == 100_000
    assert np.ones(4096, "float16").sum().item() == 4096


def test_gradients_have_each_inputs_dtype():
    a, b = gradients(operator.mul, np.array([1, 2], "float16"), np.array([[3], [4]], "float64"))
    assert (a.dtype, a.tolist(), b.dtype, b.tolist()) == ("float16", [7, 7], "float64", [[3], [3]])


def test_cumprod_has_a_gradient_at_zero():
    assert gradients(np.cumprod, np.array([2, 0, 3]))[0].tolist() == [1, 8, 0]


@pytest.mark.parametrize(
    "make",
    [
        lambda np: np.zeros(()),
        lambda np: np.ones((2, 0), "int32"),
        lambda np: np.full((2, 2), 1.5),
        lambda np: np.full((2, 2), np.array([1, 2])),
        lambda np: np.arange(5, -1, -1.5),
        lambda np: np.linspace(0, 1, 4, endpoint=False),
        lambda np: np.logspace(0, 3, 4, base=2),
        lambda np: np.eye(2, 3, -1),
        lambda np: np.identity(0),
        lambda np: np.tri(3, 2),
        lambda np: np.indices((2, 3)),
    ],
)
def test_creation_of_arrays_and_symbols(make):
    with mx.np_shape():
        results = make(np), make(mx.sym.np).eval()[0]
    for result in results:
        assert result.shape == make(onp).shape
        onp.testing.assert_allclose(result.asnumpy(), make(onp), 1e-6)


def test_device_is_ctx():
    x = np.zeros(2, device=mx.cpu(1))
    assert x.device == x.ctx == np.arange(2, device=mx.cpu(1)).ctx == mx.cpu(1)
    assert x.to_device(mx.cpu()).device == npx.current_device()
    with pytest.raises(TypeError, match="one of them"):
        np.ones(2, ctx=mx.cpu(), device=mx.cpu(1))


def test_numpys_functions_keep_the_gradient():
    (grad,) = gradients(lambda x: onp.sum(onp.square(x) * onp.array([1, 2]), 0, None), np.ones(2))
    assert grad.tolist() == [2, 4]


def test_numpy_computes_the_rest_but_drops_no_gradient():
    x = np.array([1, 2, 3])
    assert onp.add.accumulate(x).tolist() == [1, 3, 6]
    assert type(onp.sinc(x)) is np.ndarray
    with pytest.raises(mx.MXNetError, match="no gradient"):
        gradients(onp.sinc, x)
    total = onp.ones(3)
    total += x
    assert type(total) is onp.ndarray and total.tolist() == [2, 3, 4]


def test_memory_is_shared_where_asked():
    x = np.arange(6)
    shared, view, classic = onp.from_dlpack(x), x.reshape(2, 3)[1], x.as_nd_ndarray()
    x[3] = 9
    assert shared[3] == view[0].item() == classic[3].asscalar() == 9
    assert np.shares_memory(x, view) and not np.shares_memory(x[:3], view)


def test_files_and_pickles(tmp_path):
    arrays = {"scalar": np.array(2), "empty": np.zeros((0, 3), "int32"), "mask": np.ones(2, bool)}
    npx.save(tmp_path / "a", arrays)
    onp.savez(tmp_path / "b.npz", **{name: x.asnumpy() for name, x in arrays.items()})
    copies = (
        npx.load(tmp_path / "a"),
        npx.load(tmp_path / "b.npz"),
        pickle.loads(pickle.dumps(arrays)),
    )
    for loaded in copies:
        assert {name: repr(x) for name, x in loaded.items()} == {
            "scalar": "array(2.)",
            "empty": "array([], shape=(0, 3), dtype=int32)",
            "mask": "array([ True,  True])",
        }


@pytest.mark.parametrize(
    "wrong, error",
    [
        (lambda: np.ones(2) + np.ones(3), ValueError),
        (lambda: np.ones(2) & np.ones(2), TypeError),
        (lambda: np.ones(2, bool) - np.ones(2, bool), TypeError),
        (lambda: np.ones(2) + "text", TypeError),
        (lambda: np.ones(2)[2], IndexError),
        (lambda: np.take(np.ones(2), [2]).asnumpy(), IndexError),
        (lambda: np.ones(4).reshape(3), ValueError),
        (lambda: np.split(np.ones(4), 3), ValueError),
        (lambda: np.zeros(0).max(), ValueError),
        (lambda: np.sum(np.ones(2), axes=0), TypeError),
        (lambda: np.zeros(-1), ValueError),
    ],
)
def test_bad_input_is_refused(wrong, error):
    with pytest.raises(error):
        wrong()


@pytest.mark.parametrize("name", ["isnan", "isinf", "isposinf", "isneginf", "isfinite"])
def test_a_test_of_floats_writes_only_to_bools(name):
    test, x = getattr(mx.np, name), mx.np.array([1, float("nan"), float("inf")])
    assert test(x, out=mx.np.empty(3, "bool")).tolist() == test(x).tolist()
    with pytest.raises(TypeError, match="out must be of dtype bool"):
        test(x, out=mx.np.empty(3))
