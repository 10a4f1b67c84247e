import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import contrib


def normal(*shape):
    return nd.array(np.random.default_rng(0).normal(size=shape))


def ready(block):
    block.initialize(mx.init.Normal(0.3))
    return block


@pytest.mark.parametrize("factors", [(3,), (2, 3), (2, 1, 3)])
def test_pixel_shuffle_interleaves_channels(factors):
    rank, space = len(factors), (2, 3, 4)[: len(factors)]
    x = normal(2, 2 * np.prod(factors), *space)
    order = [axis for i in range(rank) for axis in (2 + rank + i, 2 + i)]
    expected = x.asnumpy().reshape(2, 2, *factors, *space).transpose(0, 1, *order)
    y = getattr(contrib.nn, f"PixelShuffle{rank}D")(factors)(x)
    assert_array_equal(y.asnumpy(), expected.reshape(2, 2, *np.multiply(factors, space)))


def test_slice_of_branches_keeps_their_axis():
    net = contrib.nn.HybridConcurrent(axis=0)
    net.add(*(contrib.nn.Identity() for _ in range(3)))
    assert net[1:](normal(2, 5)).shape == (4, 5)


@pytest.mark.parametrize("kind", ["DeformableConvolution", "ModulatedDeformableConvolution"])
def test_deformable_layer_starts_as_a_convolution(kind):
    layer, x = (
        ready(getattr(contrib.cnn, kind)(3, 3, padding=1, use_bias=False)),
        normal(1, 2, 5, 5),
    )
    y = layer(x)
    weight = layer.deformable_conv_weight.data()
    expected = nd.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=3, no_bias=True)
    assert_allclose(y.asnumpy(), expected.asnumpy(), atol=1e-5)


@pytest.mark.parametrize("layout", ["NCW", "NWC"])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_pointwise_convolutional_cell_is_the_plain_cell(kind, layout):
    plain, x = ready(getattr(gluon.rnn, f"{kind}Cell")(4, input_size=5)), normal(2, 3, 5)
    shape = (5, 1) if layout == "NCW" else (1, 5)
    cell = ready(getattr(contrib.rnn, f"Conv1D{kind}Cell")(shape, 4, 1, 1, conv_layout=layout))
    for name, param in cell._reg_params.items():
        param.set_data(plain._reg_params[name].data().reshape(param.shape))
    y = cell.unroll(3, x.reshape(2, 3, *shape), merge_outputs=True)[0].reshape(2, 3, 4)
    assert_allclose(y.asnumpy(), plain.unroll(3, x, merge_outputs=True)[0].asnumpy(), atol=1e-5)


def test_projected_lstm_feeds_its_projection_back():
    cell, x = ready(contrib.rnn.LSTMPCell(4, 2)), normal(3, 5)
    h, c = normal(3, 2).asnumpy(), normal(3, 4).asnumpy()
    y, states = cell(x, [nd.array(h), nd.array(c)])
    w = {name: param.data().asnumpy() for name, param in cell._reg_params.items()}
    i, f, g, o = np.split(x.asnumpy() @ w["i2h_weight"].T + h @ w["h2h_weight"].T, 4, axis=1)
    memory = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    assert_allclose(states[1].asnumpy(), memory, atol=1e-5)
    assert_allclose(y.asnumpy(), np.tanh(memory) / (1 + np.exp(-o)) @ w["h2r_weight"].T, atol=1e-5)


@pytest.mark.parametrize("drop_states", [0, 0.5])
@pytest.mark.parametrize("hybrid", [False, True])
def test_variational_masks_hold_for_a_sequence(hybrid, drop_states):
    cell = ready(contrib.rnn.VariationalDropoutCell(gluon.rnn.RNNCell(40), 0, drop_states, 0.5))
    cell.hybridize(hybrid)
    with mx.autograd.train_mode():
        first, second = (
            cell.unroll(3, normal(2, 3, 5), merge_outputs=True)[0].asnumpy() == 0 for _ in range(2)
        )
    assert (first == first[:, :1]).all() and (first != second).any()


@pytest.mark.parametrize("lengths", [None, [4, 2]])
def test_dynamic_unroll_equals_unroll(lengths):
    cell, x = ready(gluon.rnn.LSTMCell(3, input_size=5)), normal(2, 4, 5)
    states, valid = cell.begin_state(2), lengths and nd.array(lengths)
    y, last = contrib.rnn.rnn_cell.dynamic_unroll(cell, x, states, 0, 0, "NTC", valid)
    expected, expected_last = cell.unroll(4, x, states, "NTC", True, valid)
    for ours, theirs in zip([y, *last], [expected, *expected_last], strict=True):
        assert_allclose(ours.asnumpy(), theirs.asnumpy(), atol=1e-6)


def test_interval_sampler_knows_its_length():
    assert list(contrib.data.IntervalSampler(5, 2)) == [0, 2, 4, 1, 3]
    assert len(contrib.data.IntervalSampler(5, 2, rollover=False)) == 3
