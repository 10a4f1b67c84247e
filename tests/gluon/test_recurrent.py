import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import rnn

X = np.random.default_rng(0).normal(size=(2, 5, 3))


def close(a, b):
    np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("kind", [rnn.RNN, rnn.LSTM, rnn.GRU])
def test_a_layer_equals_its_stack_of_cells(kind, bidirectional, hybrid):
    layer = kind(4, 2, layout="NTC", bidirectional=bidirectional, i2h_bias_initializer="normal")
    layer.initialize(mx.init.Normal(0.5))
    layer.hybridize(hybrid)
    fused = layer(nd.array(X))
    close(layer(nd.array(X), layer.begin_state(2))[0], fused)
    close(layer._unfuse().unroll(5, nd.array(X), merge_outputs=True)[0], fused)


@pytest.mark.parametrize("merge", [None, False, True])
def test_padding_affects_no_output_or_state(merge):
    cell = rnn.SequentialRNNCell()
    cell.add(rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(2)))
    cell.add(rnn.ResidualCell(rnn.RNNCell(4)))
    cell.initialize(mx.init.Normal(0.5))
    outputs, states = cell.unroll(5, nd.array(X), None, "NTC", merge, nd.array([3, 5]))
    outputs = nd.stack(*outputs, axis=1) if isinstance(outputs, list) else outputs
    short, short_states = cell.unroll(3, nd.array(X[:1, :3]), merge_outputs=True)
    close(outputs[:1, :3], short)
    assert not outputs[0, 3:].asnumpy().any()
    for state, wanted in zip(states, short_states, strict=True):
        close(state[:1], wanted)


@pytest.mark.parametrize("hybrid", [False, True])
def test_zoneout_repeats_the_previous_output(hybrid):
    cell = rnn.ZoneoutCell(rnn.RNNCell(50), zoneout_outputs=0.5)
    cell.initialize(mx.init.Normal(0.2))
    cell.hybridize(hybrid)
    with mx.autograd.train_mode():
        first, second = (x.asnumpy() for x in cell.unroll(2, nd.array(X[:, :2]))[0])
    assert ((first == second) & (first != 0)).any() and (first != second).any()


def test_states_of_the_wrong_shape_are_refused():
    layer = rnn.LSTM(4)
    layer.initialize()
    with pytest.raises(ValueError, match="shapes"):
        layer(nd.array(X), layer.begin_state(2))


def test_files_name_a_layer_like_a_stack_of_cells():
    paths = rnn.GRU(2, bidirectional=True)._collect_params_with_prefix("encoder")
    assert "encoder._unfused.0.r_cell.h2h_bias" in paths
