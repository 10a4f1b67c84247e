import pytest

import mxnet as mx
from mxnet import autograd, nd


class Scale(mx.operator.CustomOp):
    """Keeps its input on the instance, and counts its calls in the state."""

    def __init__(self, factor):
        self.factor = factor

    def forward(self, is_train, req, in_data, out_data, aux):
        if self.factor < 0:
            raise KeyError("negative factor")
        self.kept = in_data[0]
        aux[0] += 1
        self.assign(out_data[0], req[0], self.factor * in_data[0] ** 2 + in_data[1])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * self.factor * self.kept * out_grad[0])
        self.assign(in_grad[1], req[1], out_grad[0].sum())


@mx.operator.register("scaled_square")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "bias"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], [1]], [[in_shape[0][0]]], [[1]]

    def create_operator(self, ctx, shapes, dtypes):
        return Scale(self.factor)


def test_each_eager_call_has_its_own_instance():
    x, bias, calls = nd.array([1, 2]), nd.zeros(1), nd.zeros(1)
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, bias, calls, op_type="scaled_square", factor=1)
        y = nd.Custom(calls=calls, bias=bias, data=y, op_type="scaled_square", factor=1)
    y.backward()
    assert y.asnumpy().tolist() == [1, 16]
    assert x.grad.asnumpy().tolist() == [4, 32]
    assert calls.asscalar() == 2


def test_in_a_symbol():
    symbol = mx.sym.Custom(mx.sym.var("x"), op_type="scaled_square", factor=3, name="op")
    symbol = mx.sym.load_json(symbol.tojson())
    assert symbol.list_arguments() == ["x", "op_bias"]
    assert symbol.infer_shape(x=(2,)) == ([(2,), (1,)], [(2,)], [(1,)])
    executor = symbol.simple_bind(mx.cpu(), x=(2,))
    for _ in range(2):
        (y,) = executor.forward(is_train=True, x=nd.array([1, 2]))
        executor.backward(nd.ones(2))
    assert y.asnumpy().tolist() == [3, 12]
    assert [g.asnumpy().tolist() for g in executor.grad_arrays] == [[6, 12], [2]]
    assert executor.aux_dict["op_calls"].asscalar() == 2


def test_errors_name_their_cause():
    inputs = nd.ones(2), nd.zeros(1), nd.zeros(1)
    with pytest.raises(mx.MXNetError, match="KeyError: 'negative factor'"):
        nd.Custom(*inputs, op_type="scaled_square", factor=-1).wait_to_read()
    with pytest.raises(mx.MXNetError, match="bias has shape"):
        nd.Custom(nd.ones(2), nd.ones(2), nd.ones(1), op_type="scaled_square", factor=1)
    with pytest.raises(mx.MXNetError, match="no op_type 'absent'"):
        nd.Custom(*inputs, op_type="absent")


def test_registering_a_name_again_takes_effect():
    for value in (1, 2):

        class Fill(mx.operator.CustomOp):
            filler = value

            def forward(self, is_train, req, in_data, out_data, aux):
                out_data[0][:] = self.filler

        @mx.operator.register("fill")
        class FillProp(mx.operator.CustomOpProp):
            def create_operator(self, ctx, shapes, dtypes, kind=Fill):
                return kind()

        assert nd.Custom(nd.zeros(1), op_type="fill").asscalar() == value
