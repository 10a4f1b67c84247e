"""Parameters and matrices that samplers and factorisations cannot take give clear errors."""

import pytest

from mxnet import MXNetError, nd

REFUSED = {
    "low <= high": lambda: nd.random_uniform(1, 0, 2),
    "not negative": lambda: nd.random_normal(0, -1, 2),
    "lam >= 0": lambda: nd.sample_poisson(nd.array([1, -1])),
    "low < high": lambda: nd.random_randint(3, 3, 2),
    "range of int32": lambda: nd.random_randint(0, 2**40, 2),
    "not all zero": lambda: nd.sample_multinomial(nd.zeros((2, 3))),
    "300 classes": lambda: nd.sample_multinomial(nd.ones(300), dtype="uint8"),
    "not positive definite": lambda: nd.linalg.potrf(-nd.eye(2)),
    "singular": lambda: nd.linalg.inverse(nd.ones((2, 2))),
    "float32 or float64": lambda: nd.linalg.det(nd.eye(2, dtype="int32")),
    "square": lambda: nd.linalg.syevd(nd.ones((2, 3))),
    "h must be": lambda: nd.contrib.count_sketch(*[nd.ones((1, 2))] * 3, out_dim=1),
    "labels for data": lambda: nd.SoftmaxOutput(nd.ones((2, 3)), nd.ones(3)),
    "the data's float16": lambda: nd.argmax((nd.arange(3002) == 3001).astype("float16"), 0),
    "beyond the data": lambda: nd.RNN(
        *(nd.ones(shape) for shape in [(2, 1, 1), 4, (1, 1, 1)]),
        sequence_length=nd.array([3]),
        use_sequence_length=True,
        state_size=1,
        num_layers=1,
        mode="rnn_tanh",
    ),
    "does not fit": lambda: nd.image.crop(nd.ones((2, 2, 3)), 1, 0, 2, 2),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_error_names_the_cause(message):
    with pytest.raises(MXNetError, match=message):
        REFUSED[message]().asnumpy()
