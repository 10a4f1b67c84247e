"""Small conventions of MXNet 1.x that programs rely on."""

import numpy as np
import pytest

import mxnet as mx


@pytest.mark.parametrize(
    "apply",
    [
        lambda F, x: F.sum(x),
        lambda F, x: F.max(x, axis=0),
        lambda F, x: F.norm(x),
        lambda F, x: F.argmax(x, axis=0),
        lambda F, x: F.dot(x, x),
        lambda F, x: F.squeeze(F.slice(x, begin=0, end=1)),
        lambda F, x: F.pick(x, F.zeros(1), axis=0),
        lambda F, x: F.moments(x, axes=(0,))[1],
        lambda F, x: F.linalg.sumlogdiag(F.diag(x)),
    ],
)
def test_one_number_keeps_an_axis_under_numpy_shapes(apply):
    with mx.np_shape():
        assert apply(mx.nd, mx.nd.ones(3)).shape == (1,)
        assert apply(mx.sym, mx.sym.var("x")).infer_shape(x=(3,))[1] == [(1,)]


def test_bfloat16_leaves_as_bits_and_returns_as_numbers():
    x = mx.nd.array([1, -2.5], dtype="bfloat16")
    bits = x.asnumpy()
    assert bits["bfloat16"].tolist() == [0x3F80, 0xC020]
    assert mx.nd.array(bits).asnumpy().tolist() == [1, -2.5]
    assert np.asarray(mx.nd.array(bits, dtype=bits.dtype) * x).tolist() == [1, 6.25]
    mx.test_utils.assert_almost_equal(x, np.array([1, -2.5]), rtol=0, atol=0)


def test_sync_batch_norm_gives_the_variance():
    x = mx.nd.array([[1, 2], [3, 8]])
    vectors = [mx.nd.ones(2) for _ in range(4)]
    with mx.autograd.record():
        results = mx.nd.contrib.SyncBatchNorm(x, *vectors, key="k", output_mean_var=True)
    assert [y.asnumpy().tolist() for y in results[1:]] == [[2, 5], [1, 9]]


def test_operator_arguments_are_described():
    arguments = mx.operator.get_operator_arguments("sum")
    types = dict(zip(arguments.names, arguments.types))
    assert types["axis"] == "Shape(tuple) or None, optional, default=None"
    for name in mx.operator.get_all_registered_operators():
        assert "typing" not in str(mx.operator.get_operator_arguments(name).types)


@pytest.mark.parametrize(
    ("base", "kind"), [(mx.operator.NumpyOp, np.ndarray), (mx.operator.NDArrayOp, mx.nd.NDArray)]
)
def test_python_op(base, kind):
    class Product(base):
        def list_arguments(self):
            return ["data", "gain"]

        def infer_shape(self, in_shape):
            return [in_shape[0]] * 2, [in_shape[0]]

        def forward(self, in_data, out_data):
            assert isinstance(in_data[0], kind)
            out_data[0][:] = in_data[0] * in_data[1]

        def backward(self, out_grad, in_data, out_data, in_grad):
            for gradient, other in zip(in_grad, in_data[::-1]):
                gradient[:] = out_grad[0] * other

    executor = Product()(data=mx.sym.var("x"), name="p").simple_bind(mx.cpu(), x=(2,))
    (y,) = executor.forward(True, x=mx.nd.array([1, 2]), p_gain=mx.nd.array([3, 4]))
    executor.backward(mx.nd.array([1, 10]))
    assert y.asnumpy().tolist() == [3, 8]
    assert [x.asnumpy().tolist() for x in executor.grad_arrays] == [[3, 40], [1, 20]]


def test_surplus_head_gradients_are_warned_of():
    executor = (mx.sym.var("x") * 2).simple_bind(mx.cpu(), x=(1,))
    executor.forward(True)
    with pytest.warns(UserWarning, match="2 arrays, for 1 outputs"):
        executor.backward([mx.nd.array([3]), mx.nd.array([5])])
    assert executor.grad_arrays[0].asscalar() == 6


def test_prelu_slopes_line_up_with_the_leading_axes():
    y = mx.nd.LeakyReLU(-mx.nd.ones((2, 2, 2)), mx.nd.array([[1, 2], [3, 4]]), act_type="prelu")
    assert y[:, :, 0].asnumpy().tolist() == [[-1, -2], [-3, -4]]


def test_no_padding_may_be_given_for_any_number_of_axes():
    x = mx.nd.arange(4).reshape(1, 1, 4)
    assert mx.nd.Pooling(x, kernel=2, stride=2, pad=(0, 0, 0)).asnumpy().tolist() == [[[1, 3]]]
    with pytest.raises(mx.MXNetError, match="the kernel has 1 axes"):
        mx.nd.Pooling(x, kernel=2, pad=(0, 1))
