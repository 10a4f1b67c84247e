"""The loops and branches of both front ends."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd, sym


def loop_in_a_branch_in_a_loop(F, x, s):
    scale = F.exp(s / 4)

    def body(item, state):
        def halve():
            return F.contrib.while_loop(
                lambda v: F.sum(v * v) > 0.1, lambda v: ([], v * item / scale / 4), state, 20
            )[1]

        new = F.contrib.cond(F.sum(item) > 0, halve, lambda: state + item)
        return [new, [item * scale]], new

    (a, (b,)), last = F.contrib.foreach(body, x, s)
    return F.broadcast_add(a * b, F.expand_dims(last, 0))


def first_value_also_free(F, x, s):
    values, _ = F.contrib.while_loop(lambda v: F.sum(v) < 99, lambda v: (v * s, v + s), s, 4)
    return values * x


@pytest.mark.parametrize("model", [loop_in_a_branch_in_a_loop, first_value_also_free])
def test_a_saved_symbol_agrees_with_arrays(model):
    arrays = {"x": nd.array([[1, 2], [-3, 1], [0.5, 1], [-1, -1]]), "s": nd.array([2, -1])}
    for array in arrays.values():
        array.attach_grad()
    with mx.autograd.record():
        expected = model(nd, **arrays)
    expected.backward()
    symbol = sym.load_json(model(sym, sym.var("x"), sym.var("s")).tojson())
    executor = symbol.simple_bind(mx.cpu(), x=(4, 2), s=(2,))
    (actual,) = executor.forward(is_train=True, **arrays)
    executor.backward(nd.ones_like(actual))
    assert_allclose(actual.asnumpy(), expected.asnumpy(), rtol=1e-5)
    for name, array in arrays.items():
        assert_allclose(executor.grad_dict[name].asnumpy(), array.grad.asnumpy(), rtol=1e-4)


def test_shapes_and_dtypes_are_inferred_through_the_body():
    def body(item, state):
        new = sym.FullyConnected(item, num_hidden=5, name="fc") + state
        return new, new

    values, _ = sym.contrib.foreach(body, sym.var("x"), sym.var("s"))
    assert values.list_arguments() == ["x", "s", "fc_weight", "fc_bias"]
    assert values.infer_shape(x=(7, 2, 3))[:2] == ([(7, 2, 3), (2, 5), (5, 3), (5,)], [(7, 2, 5)])
    assert values.infer_type(x="float64")[:2] == ([np.float64] * 4, [np.float64])


def test_running_statistics_move_at_every_step():
    def body(item, _):
        return sym.BatchNorm(item, momentum=0.5, name="bn"), []

    executor = sym.contrib.foreach(body, sym.var("x"), [])[0].simple_bind(mx.cpu(), x=(2, 2, 1))
    executor.forward(is_train=True, x=nd.array([[[3], [5]], [[7], [9]]]))
    assert executor.arg_dict["bn_moving_mean"].asscalar() == 4 / 4 + 8 / 2


def test_steps_that_do_not_run_are_zero():
    values, last = nd.contrib.while_loop(lambda i: i < 3, lambda i: (i, i + 1), nd.ones(1), 4)
    assert values.asnumpy().tolist() == [[1], [2], [0], [0]]
    assert last.asscalar() == 3


def test_a_file_with_wrong_locations_is_refused():
    values, _ = sym.contrib.foreach(lambda x, s: (x + s, s), sym.var("x"), sym.var("s"))
    graph = json.loads(values.tojson())
    graph["nodes"][-1]["attrs"]["in_state_locs"] = "[7]"
    with pytest.raises(mx.MXNetError, match="locations"):
        sym.load_json(json.dumps(graph)).infer_shape(x=(2, 3))


def test_an_unused_state_is_refused():
    with pytest.raises(mx.MXNetError, match="must use state 0"):
        sym.contrib.foreach(lambda x, s: (x, x), sym.var("x"), sym.var("s"))
