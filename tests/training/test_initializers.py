import numpy as np
import pytest

import mxnet as mx
from mxnet import init


def filled(initializer, shape, name="x_weight", dtype="float32"):
    mx.random.seed(0)
    array = mx.nd.full(shape, 9, dtype=dtype)
    initializer(init.InitDesc(name) if type(name) is str else name, array)
    return array.asnumpy()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (init.Uniform(3), 3),
        (init.Normal(2), 4),
        (init.Xavier(), 1 / 300),
        (init.Xavier("gaussian", "out", 2), 2 / 400),
        (init.MSRAPrelu("in", slope=1), 1 / 200),
    ],
)
def test_random_values_have_the_right_spread(initializer, variance, dtype):
    values = filled(init.create(initializer.dumps()), (100, 50, 2, 2), dtype=dtype)
    assert values.dtype == dtype
    assert np.mean(values.astype(float) ** 2) == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3), (4, 4)])
def test_orthogonal(shape):
    matrix = filled(init.Orthogonal(2), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@pytest.mark.parametrize(
    "line", [[0.5, 1, 0.5], [0.25, 0.75, 0.75, 0.25], [1 / 3, 2 / 3, 1, 2 / 3, 1 / 3]]
)
def test_bilinear_kernels_are_centered(line):
    kernels = filled(init.Bilinear(), (2, 1, len(line), len(line)))
    np.testing.assert_allclose(kernels[1, 0], np.outer(line, line), rtol=1e-6)


def test_the_name_and_the_attributes_choose_the_values():
    five = init.Constant(5)
    assert [filled(five, 1, name)[0] for name in ("weight", "bias", "gamma", "beta")] == [
        5,
        0,
        1,
        0,
    ]
    own = init.InitDesc("bias", {"__init__": init.LSTMBias(2).dumps()})
    assert filled(five, 4, own).tolist() == [0, 2, 0, 0]
    with pytest.raises(ValueError, match="mystery"):
        filled(five, 1, "mystery")


def test_a_constant_array_survives_dumps():
    restored = init.create(init.Constant(mx.nd.array([1, 2])).dumps())
    assert filled(restored, (2, 2)).tolist() == [[1, 2], [1, 2]]


def test_mixed_and_load():
    load = init.Load({"arg:a_weight": mx.nd.array([7])}, default_init=init.One())
    mixed = init.Mixed(["z", ".*"], [init.Zero(), load])
    assert [filled(mixed, 1, f"{name}_weight")[0] for name in "zab"] == [0, 7, 1]
    with pytest.raises(ValueError, match="a_weight has shape"):
        filled(mixed, 2, "a_weight")


def test_fused_rnn_fills_weights_then_biases():
    own = init.InitDesc(
        "parameters", {"__init__": init.FusedRNN(None, 1, 1, "lstm", forget_bias=2).dumps()}
    )
    assert filled(init.One(), 24, own).tolist() == [1] * 16 + [0, 2, 0, 0] * 2
    with pytest.raises(ValueError, match="25 values"):
        filled(init.One(), 25, own)


def test_create_takes_names_descriptions_and_instances():
    made = [
        init.create(x) for x in ('["normal", {"sigma": 2}]', {"initializer": "Normal", "sigma": 2})
    ]
    assert [x.sigma for x in (*made, init.create("normal", 2), init.create(made[0]))] == [2] * 4
    with pytest.raises(ValueError, match="xavier"):
        init.create("glorot")
