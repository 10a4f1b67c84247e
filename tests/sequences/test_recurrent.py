"""The RNN operator, CTC and the symbolic cells, beyond the table of operators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd, sym


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
def test_a_fused_cell_equals_its_unfused_stack(mode, bidirectional):
    fused = mx.rnn.FusedRNNCell(3, 2, mode, bidirectional)
    stack, rng = fused.unfuse(), np.random.default_rng(0)
    one, many = (cell.unroll(4, sym.var("x"), merge_outputs=True)[0] for cell in (fused, stack))
    shapes = zip(one.list_arguments(), one.infer_shape(x=(2, 4, 5))[0])
    arrays = {name: nd.array(rng.normal(size=shape) / 2) for name, shape in shapes}
    separate = stack.pack_weights(fused.unpack_weights(arrays))
    assert_allclose(many.eval(**separate)[0].asnumpy(), one.eval(**arrays)[0].asnumpy(), atol=1e-5)
    for name, array in fused.pack_weights(stack.unpack_weights(separate)).items():
        assert_allclose(array.asnumpy(), arrays[name].asnumpy())


def test_input_features_and_batch_size_are_inferred_backwards():
    layer = sym.RNN(sym.var("x", shape=(7, 0, 0)), state_size=2, num_layers=1, mode="gru", name="r")
    assert layer.infer_shape(r_parameters=(54,), r_state=(1, 3, 2))[0][0] == (7, 3, 5)


def test_dropout_acts_between_layers_in_training_only():
    def run():
        arrays = nd.ones((50, 4, 1)), nd.array([1, 0, 1, 0, 0, 0, 0, 0]), nd.zeros((2, 4, 1))
        return nd.RNN(*arrays, state_size=1, num_layers=2, mode="rnn_relu", p=0.5).asnumpy()

    assert set(run().flat) == {1}
    with mx.autograd.train_mode():
        assert set(run().flat) == {0, 2}


def test_padding_reaches_no_gradient():
    parameters = nd.ones(4)
    parameters.attach_grad()
    options = {"state_size": 1, "num_layers": 1, "mode": "rnn_tanh", "use_sequence_length": True}
    with mx.autograd.record():
        data = nd.array([[[1]], [[np.nan]]])
        y = nd.RNN(data, parameters, nd.zeros((1, 1, 1)), sequence_length=nd.ones(1), **options)
    y.backward()
    assert_allclose(parameters.grad.asnumpy(), np.array([1, 0, 1, 1]) / np.cosh(3) ** 2, rtol=1e-4)


def test_a_label_that_cannot_be_aligned_has_infinite_loss_and_no_gradient():
    data = nd.zeros((2, 2, 3))
    data.attach_grad()
    with mx.autograd.record():
        loss = nd.CTCLoss(data, nd.array([[1, 1], [1, 2]]))
    loss.backward()
    assert_allclose(loss.asnumpy(), [np.inf, np.log(9)], rtol=1e-6)
    assert abs(data.grad.asnumpy()).sum((0, 2)).tolist() == [0, pytest.approx(8 / 3)]


def test_a_label_outside_the_classes_is_an_error():
    with pytest.raises(mx.MXNetError, match="not one of the classes"):
        nd.CTCLoss(nd.zeros((2, 1, 3)), nd.array([[3]])).asnumpy()


def test_the_unknown_token_gets_a_number_of_its_own():
    encoded, vocab = mx.rnn.encode_sentences([["a", "b", "c"]], {"a": 0}, unknown_token="?")
    assert (encoded, vocab) == ([[0, 1, 1]], {"a": 0, "?": 1})


def test_buckets_pad_sentences_and_shift_labels():
    batches = mx.rnn.BucketSentenceIter([[1], [3, 4, 5], [1] * 9], 1, [2, 3, 4], layout="TN")
    found = {
        batch.bucket_key: [x.asnumpy().T.tolist() for x in (*batch.data, *batch.label)]
        for batch in batches
    }
    assert found == {2: [[[1, -1]], [[-1, -1]]], 3: [[[3, 4, 5]], [[4, 5, -1]]]}
    assert batches.provide_data == [("data", (3, 1))]
