import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd

VALUES = np.arange(60, dtype="float32").reshape(3, 4, 5)
s = np.s_
KEYS = [
    1, -1, np.int64(2), s[1:], s[::-1], s[::2], s[:, 1], s[1, 2], s[1, 2, 3], s[..., -1], None,
    s[None, 1, None, 1:3], s[2:0:-1, ::-2, 4], s[1:2, 1:3], s[:9, -9:], [2, 0], [[0], [1]],
    s[[0, 2], :, [1, 3]], s[:, [3, 1]], s[1, [0, 2], None], s[..., np.array([[4], [0]])],
    s[np.array(1), np.array(2)], VALUES > 40, s[:, [True, False, True, False]],
]  # fmt: skip


def selection(key):
    return np.atleast_1d(VALUES[key])


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_reading_and_its_gradient(key):
    x = nd.array(VALUES)
    np.testing.assert_array_equal(x[key].asnumpy(), selection(key), strict=True)
    x.attach_grad()
    with autograd.record():
        y = x[key]
    np.testing.assert_array_equal(y.asnumpy(), selection(key), strict=True)
    y.backward(y.detach())
    expected = np.zeros_like(VALUES)
    expected[key] = VALUES[key]
    np.testing.assert_array_equal(x.grad.asnumpy(), expected)


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_writing_and_its_gradient(key):
    expected = VALUES.copy()
    expected[key] = -1 - VALUES[key]
    x, new = nd.array(VALUES), nd.array(-1 - selection(key))
    x[key] = new
    np.testing.assert_array_equal(x.asnumpy(), expected)

    x = nd.array(VALUES)
    x.attach_grad(), new.attach_grad()
    with autograd.record():
        y = x * 1
        y[key] = new
    np.testing.assert_array_equal(y.asnumpy(), expected)
    y.backward(nd.array(VALUES))
    np.testing.assert_array_equal(new.grad.asnumpy(), selection(key))
    np.testing.assert_array_equal(x.grad.asnumpy(), np.maximum(expected, 0))


@pytest.mark.parametrize(
    ("key", "aliases"),
    [(1, True), (s[1:], True), (s[1, 2, 3], True), (s[1, 1:3], True), (s[:, 1], False),
     (s[::-1], False), ([1], False), (np.array(1), False)],
)  # fmt: skip
def test_only_contiguous_selections_are_views(key, aliases):
    x = nd.zeros((3, 4, 5))
    x[key][:] = 1
    assert x.asnumpy().any() == aliases


def test_a_float_array_is_an_index():
    assert nd.array([5, 6, 7])[nd.array([2, -3])].asnumpy().tolist() == [7, 5]


def test_scalars_have_one_axis_unless_shapes_follow_numpy():
    x = nd.ones((2, 2))
    assert x[0, 0].shape == (1,)
    with mx.np_shape():
        assert x[0, 0].shape == ()
    assert not mx.is_np_shape()


@pytest.mark.parametrize("key", [3, -4, s[0, 0, 0, 0], [0, 3], "a", 1.5, nd.array([np.nan])])
def test_bad_indices_are_refused(key):
    x = nd.array(VALUES)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 0
    np.testing.assert_array_equal(x.asnumpy(), VALUES)


def test_values_must_fit():
    with pytest.raises(mx.MXNetError, match=r"\(3,\) cannot be assigned to shape \(4, 5\)"):
        nd.array(VALUES)[0] = nd.ones(3)


@pytest.mark.parametrize("size", [8, 40000])
def test_overlapping_assignment(size):
    x = nd.arange(size)
    x[1:][:] = x[:-1]
    np.testing.assert_array_equal(x.asnumpy()[1:], np.arange(size - 1))


def test_reshape_is_a_view_with_special_sizes():
    x = nd.array(VALUES)
    assert x.reshape(0, -3).shape == (3, 20)
    assert x.reshape(shape=(-1, 0), reverse=True).shape == (12, 5)
    x.reshape(-1)[0] = 9
    x.flatten(inplace=True)[0, 1] = 8
    x.flatten()[0, 2] = 7
    assert x[0, 0, :3].asnumpy().tolist() == [9, 8, 2]
    with pytest.raises(ValueError, match="shape"):
        x.reshape(7)


def test_iteration():
    assert [row.asnumpy().tolist() for row in nd.eye(2)] == [[1, 0], [0, 1]]
