import threading

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd


def variable(values, grad_req="write"):
    x = nd.array(values)
    x.attach_grad(grad_req)
    return x


def listed(x):
    return x.asnumpy().tolist()


@pytest.mark.parametrize(("grad_req", "expected"), [("write", 3), ("add", 6), ("null", 0)])
def test_grad_req(grad_req, expected):
    x, other = variable([1], grad_req), variable([3])
    for _ in range(2):
        with autograd.record():
            y = x * other
        y.backward()
    assert listed(x.grad) == [expected]
    assert x._fresh_grad == (grad_req != "null")


def test_scopes_nest_and_belong_to_a_thread():
    seen = []
    with autograd.record():
        thread = threading.Thread(target=lambda: seen.append(autograd.is_recording()))
        thread.start(), thread.join()
        with autograd.predict_mode():
            seen.append((autograd.is_recording(), autograd.is_training()))
        with autograd.pause():
            seen.append(autograd.is_recording())
        seen.append(autograd.is_training())
    assert seen == [False, (True, False), False, True]


def test_the_graph_is_freed_unless_retained():
    x = variable([2])
    with autograd.record():
        y = (x * x).reshape(1, 1)
    y.backward(retain_graph=True)
    y.backward()
    assert listed(x.grad) == [4]
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        y.backward()


def test_second_derivative_through_views():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = x[1].reshape(2, 1) ** 3
        (first,) = autograd.grad(y, x, create_graph=True)
    first.backward()
    assert listed(first) == [[0, 0], [27, 48]]
    assert listed(x.grad) == [[0, 0], [18, 24]]


def test_grad_does_not_alias_the_head():
    x, head = variable([1, 2]), nd.ones((2, 1))
    with autograd.record():
        y = x.reshape(2, 1)
    autograd.grad(y, x, head)[0][:] = 5
    assert listed(head) == [[1], [1]]


def test_overwriting_an_input_leaves_the_gradient_right():
    x, factor = variable([1]), nd.array([3])
    with autograd.record():
        y = x * factor
    factor *= 100
    y.backward()
    assert listed(x.grad) == [3]


def test_in_place_while_recording():
    x = variable([1, 2])
    with autograd.record():
        y = x * 2
        y *= x
        with pytest.raises(mx.MXNetError, match="gradient attached"):
            x += 1
        row = y[0]
        with pytest.raises(mx.MXNetError, match="shares its memory"):
            row *= 2
    y.backward()
    assert listed(x.grad) == [4, 8]


def test_detach_and_copies():
    x = variable([3])
    with autograd.record():
        y = x.copy().astype("float64").as_in_context(mx.cpu(1)) * x.detach().astype("float64")
    y.backward()
    assert listed(x.grad) == [3]


class Swap(autograd.Function):
    def forward(self, a, b):
        return b, a

    def backward(self, first, second):
        return second * 10, first * 10


def test_function():
    a, b = variable([1]), variable([2])
    swap = Swap()
    with autograd.record():
        y = swap(a, b)[0] * 3
    y.backward()
    assert (listed(y), listed(a.grad), listed(b.grad)) == ([6], [0], [30])
    with pytest.raises(AssertionError, match="once"):
        swap(a, b)


def test_function_gradient_must_fit():
    a, b = variable([1]), variable([2, 3])
    swap = Swap()
    swap.backward = lambda first, second: (first, second)
    with autograd.record():
        y = swap(a, b)[0]
    with pytest.raises(mx.MXNetError, match=r"Swap\.backward gave shape"):
        y.backward()


def test_get_symbol_holds_the_operators_of_a_hybridized_block():
    net, x = mx.gluon.nn.Dense(2, "tanh"), nd.array([[1, 2, 3]])
    net.initialize()
    net.hybridize()
    with autograd.record():
        y = net(x) * 2
    symbol = autograd.get_symbol(y)
    arrays = [x, net.weight.data(), net.bias.data()]
    assert symbol.bind(mx.cpu(), arrays).forward()[0].asnumpy() == pytest.approx(y.asnumpy())


def test_the_slope_of_gammaln_is_infinite_at_its_poles():
    x = nd.array([0, -1, -2, 1])
    x.attach_grad()
    with autograd.record():
        y = nd.gammaln(x)
    y.backward()
    assert x.grad.asnumpy() == pytest.approx([np.inf] * 3 + [-np.euler_gamma])


def test_get_symbol_computes_the_same():
    x, factor = variable([[1, 2], [3, 4]]), nd.array([5, 6])
    with autograd.record():
        y = (x[1] * factor + 0.5).sum(axis=0)
    symbol = autograd.get_symbol(y)
    assert len(symbol.list_arguments()) == 2
    assert listed(nd.CachedOp(symbol)(x, factor)) == listed(y) == [40]


def test_contrib_grad_and_loss():
    gradients, loss = mx.contrib.autograd.grad_and_loss(nd.dot, 1)(nd.array([1, 2]), nd.ones(2))
    assert [listed(g) for g in gradients] == [[1, 2]]
    np.testing.assert_array_equal(loss.asnumpy(), [3])
