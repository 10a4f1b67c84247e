import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd

ONE, TWO = [mx.cpu(0)], [mx.cpu(0), mx.cpu(1)]
SETUPS = pytest.mark.parametrize(("contexts", "on_store"), [(ONE, None), (TWO, True), (TWO, False)])


def setup(contexts, on_store=None):
    params = [gluon.Parameter(name, shape=(1,), init="zeros") for name in "ab"]
    for param in params:
        param.initialize(ctx=contexts)
    options = {"learning_rate": 1, "momentum": 0.5}
    return params, gluon.Trainer(params, "sgd", options, update_on_kvstore=on_store)


def backward(params):
    """Give each parameter a gradient of 2, summed over its contexts."""
    with mx.autograd.record():
        heads = [x * 2 / len(param.list_ctx()) for param in params for x in param.list_data()]
    mx.autograd.backward(heads)


def values(params):
    return [{x.asscalar() for x in param.list_data()} for param in params]


@SETUPS
def test_steps_follow_the_summed_gradient(contexts, on_store):
    params, trainer = setup(contexts, on_store)
    params[1].lr_mult = 2
    for _ in range(2):
        backward(params)
        trainer.step(2)
    assert values(params) == [{-2.5}, {-5}]
    assert (trainer._kvstore is None) == (contexts == ONE)


@SETUPS
def test_a_stale_gradient_changes_nothing_unless_ignored(contexts, on_store):
    params, trainer = setup(contexts, on_store)
    backward(params[:1])
    with pytest.raises(UserWarning, match="`b`"):
        trainer.step(2)
    assert values(params) == [{0}, {0}]
    trainer.step(2, ignore_stale_grad=True)
    assert values(params) == [{-1}, {0}]


@SETUPS
def test_new_values_are_used_and_momentum_survives(contexts, on_store):
    params, trainer = setup(contexts, on_store)
    backward(params)
    trainer.step(2)
    params[0].set_data(nd.array([10]))
    backward(params)
    trainer.step(2)
    assert values(params) == [{8.5}, {-2.5}]


@SETUPS
def test_training_resumes_from_saved_states(contexts, on_store, tmp_path):
    params, trainer = setup(contexts, on_store)
    backward(params)
    trainer.step(2)
    trainer.save_states(tmp_path / "states")
    params, trainer = setup(contexts, on_store)
    trainer.load_states(tmp_path / "states")
    trainer.set_learning_rate(2)
    backward(params)
    trainer.step(2)
    assert values(params) == [{-2.5}, {-2.5}]


def test_a_frozen_parameter_is_left_alone():
    params, trainer = setup(ONE)
    params[0].grad_req = "null"
    backward(params[1:])
    trainer.step(2)
    assert values(params) == [{0}, {-1}]


def test_a_hybridized_network_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 3)).astype("float32")
    data = gluon.data.ArrayDataset(x, x @ np.float32([1, -2, 3]))
    net, loss = gluon.nn.Dense(1), gluon.loss.L2Loss()
    net.initialize()
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
    for _ in range(10):
        for inputs, targets in gluon.data.DataLoader(data, 16):
            with mx.autograd.record():
                errors = loss(net(inputs), targets)
            errors.backward()
            trainer.step(16)
    np.testing.assert_allclose(net.weight.data().asnumpy(), [[1, -2, 3]], atol=1e-3)
