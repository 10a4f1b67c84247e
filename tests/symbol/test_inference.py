import numpy as np
import pytest

import mxnet as mx
import remx.primitives as P
from remx.graph import Spec
from remx.graph.dtypes import FLOAT32
from remx.graph.sizes import SizeScope
from remx.operators.graph import expand, variables

S = mx.sym


def recurrent_step():
    state = S.FullyConnected(S.zeros((0, 5)), num_hidden=4, name="h")
    return S.FullyConnected(S.var("x"), num_hidden=4, name="i") + state


def test_shapes_flow_backwards_into_a_creation_operator():
    arguments, outputs, _ = recurrent_step().infer_shape(x=(7, 3))
    assert (arguments, outputs) == ([(7, 3), (4, 3), (4,), (4, 5), (4,)], [(7, 4)])


def test_an_inferred_size_stays_symbolic():
    x, scope = S.var("x"), SizeScope()
    batch = scope.symbol(7)
    out = S.relu(S.ones((0, 3))) + x
    with P.Trace():
        tensor = P.placeholder(Spec((batch, 3), FLOAT32))
        (result,) = expand(out._entries, {variables(x._entries)[0]: tensor})
    assert result.shape[0] is batch
    assert scope.bind([11]) is not None


def test_a_size_that_nothing_determines_is_reported():
    with pytest.raises(mx.MXNetError, match=r"'z'.*\(\?, 2\)"):
        S.zeros((0, 2), name="z").eval()


def test_arange():
    assert S.arange(2, 5).infer_shape()[1] == [(3,)]
    out = S.arange(2, infer_range=True) + S.var("x")
    assert out.eval(x=mx.nd.zeros(3))[0].asnumpy().tolist() == [2, 3, 4]


def test_unknown_sizes_follow_the_shape_semantics():
    out = S.relu(S.var("x"))
    assert out.infer_shape_partial(x=(0, 2))[1] == [(0, 2)]
    assert out.infer_shape_partial()[1] == [()]
    with pytest.warns(UserWarning, match="x"):
        assert out.infer_shape(x=(0, 2)) == (None, None, None)
    with mx.np_shape():
        assert out.infer_shape(x=(0, 2))[1] == [(0, 2)]
        assert out.infer_shape_partial(x=(-1, 2))[1] == [(-1, 2)]
        assert out.infer_shape_partial()[1] == [None]


def test_a_conflict_names_the_operator_the_node_and_both_shapes():
    out = S.FullyConnected(S.var("x"), num_hidden=2, name="fc")
    with pytest.raises(mx.MXNetError, match=r"FullyConnected 'fc'.*\(2, 9\).*\(2, 3\)"):
        out.infer_shape(x=(1, 3), fc_weight=(2, 9))


def test_dtypes_flow_both_ways_and_stop_at_a_cast():
    out = S.FullyConnected(S.var("x").astype("float64"), num_hidden=2) + S.var("y")
    assert out.infer_type_partial()[0] == [None, *[np.float64] * 3]
    assert out.infer_type(np.float16)[:2] == ([np.float16, *[np.float64] * 3], [np.float64])
    with pytest.raises(mx.MXNetError, match="float64"):
        out.infer_type(y="int32")
