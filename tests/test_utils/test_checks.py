"""The checks of symbols, optimizers and blocks pass right ones and catch wrong ones."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as tools

X = mx.sym.var("x")
POINT = np.array([[1.0, -2.0], [0.5, 3.0]])


@pytest.mark.parametrize("request_", ["write", "add", "null"])
def test_right_gradients_pass(request_):
    tools.check_numeric_gradient(X * X, [POINT], grad_nodes={"x": request_}, dtype=np.float64)
    tools.check_symbolic_backward(X * X, [POINT], [POINT], [2 * POINT**2], grad_req=request_)


def test_wrong_values_and_gradients_fail():
    with pytest.raises(AssertionError, match="gradient of x"):
        tools.check_numeric_gradient(X * mx.sym.BlockGrad(X), [POINT])
    with pytest.raises(AssertionError, match="gradient of x"):
        tools.check_symbolic_backward(X * X, [POINT], [POINT], [POINT**2])
    tools.check_symbolic_forward(X * X, [POINT], [POINT**2])
    with pytest.raises(AssertionError):
        tools.check_symbolic_forward(X * X, [POINT], [POINT])
    with pytest.raises(ValueError, match="needs values"):
        tools.check_symbolic_forward(X, {"y": POINT}, [POINT])


def test_numeric_grad_and_simple_forward():
    executor = (X * X).simple_bind(mx.cpu(), x=POINT.shape)
    slopes = tools.numeric_grad(executor, {"x": POINT}, eps=0.01)
    np.testing.assert_allclose(slopes["x"], 2 * POINT, rtol=1e-3)
    assert tools.same(tools.simple_forward(-X, x=POINT), -POINT)


def test_consistency_covers_outputs_and_gradients():
    bindings = [
        {"ctx": mx.cpu(), "x": (3, 4), "type_dict": {"x": t}} for t in ("float32", "float64")
    ]
    assert "x" in tools.check_consistency(X * X, bindings)
    for wrong in (X + X, X * mx.sym.BlockGrad(X)):
        with pytest.raises(AssertionError):
            tools.check_consistency([X * X, wrong], bindings)


@pytest.mark.parametrize("shape", [(3, 4), [(2,), (3, 4)]])
def test_optimizers_are_compared(shape):
    def sgd(rate):
        return mx.optimizer.SGD(learning_rate=rate, momentum=0.9)

    tools.compare_optimizer(sgd(0.1), sgd(0.1), shape, "float32")
    with pytest.raises(AssertionError):
        tools.compare_optimizer(sgd(0.1), sgd(0.2), shape, "float32")


def test_hybridizing_is_compared():
    data = [mx.nd.array(POINT)]
    tools.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Dense(3), data)
    with pytest.raises(AssertionError):
        tools.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Dense(2), data, np.negative)
