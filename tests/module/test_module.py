"""Modules against gradient descent written out in NumPy."""

import logging
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 3)).astype("float32")
Y = (X @ [1, -2, 0.5] + RNG.normal(size=24) / 4).astype("float32")
TWO = [mx.cpu(0), mx.cpu(1)]
SGD = {"learning_rate": 0.1, "momentum": 0.5}


def linear(data=None):
    data = sym.var("data") if data is None else data
    return sym.FullyConnected(data, num_hidden=1, no_bias=True, name="fc")


def network():
    return sym.LinearRegressionOutput(linear(), name="softmax")


def batches(size=8):
    return mx.io.NDArrayIter(X, Y, size)


def gradient(w, part=slice(None)):
    return (X[part] @ w - Y[part]) @ X[part] / len(X[part])


def descent(epochs, snapshots=False):
    w = velocity = np.zeros(3)
    for _ in range(epochs):
        kept = w
        for part in (slice(at, at + 8) for at in range(0, 24, 8)):
            correction = gradient(kept) - gradient(kept, part) if snapshots else 0
            velocity = 0.5 * velocity - 0.1 * (gradient(w, part) + correction)
            w = w + velocity
    return w


def fit(module, epochs=2, **options):
    start = {"initializer": mx.init.Zero(), "optimizer_params": SGD, "eval_metric": "mse"}
    module.fit(batches(), num_epoch=epochs, **start | options)
    return module


def assert_weight(module, expected):
    np.testing.assert_allclose(
        module.get_params()[0]["fc_weight"].asnumpy()[0], expected, 1e-4, 1e-6
    )


@pytest.mark.parametrize("on_store", ["0", "1"])
@pytest.mark.parametrize(
    "options", [{}, {"context": TWO}, {"context": TWO, "work_load_list": [3, 1]}]
)
def test_fit_is_gradient_descent_however_the_batch_is_divided(options, on_store, monkeypatch):
    monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", on_store)
    assert_weight(fit(mx.mod.Module(network(), **options)), descent(2))


def test_one_context_makes_one_update_call_and_no_store(monkeypatch):
    calls, update = [], mx.optimizer.Updater.__call__
    monkeypatch.setattr(
        mx.optimizer.Updater, "__call__", lambda *a: calls.append(a[1]) or update(*a)
    )
    hidden = sym.FullyConnected(sym.var("data"), num_hidden=2, name="h")
    net = sym.LinearRegressionOutput(linear(hidden), name="softmax")
    module = fit(mx.mod.Module(net, fixed_param_names=["h_bias"]), 1)
    assert calls == [[0, 2]] * 3 and module._kvstore is None


@pytest.mark.parametrize("first, second", [(None, None), (TWO, None), (None, TWO)])
def test_training_resumes_from_a_checkpoint_with_its_momentum(tmp_path, first, second):
    module = mx.mod.Module(network(), context=first)
    fit(
        module, 1, epoch_end_callback=mx.callback.module_checkpoint(module, tmp_path / "m", 1, True)
    )
    loaded = mx.mod.Module.load(tmp_path / "m", 1, load_optimizer_states=True, context=second)
    assert_weight(fit(loaded, begin_epoch=1), descent(2))


def test_set_params_reaches_the_store():
    module = fit(mx.mod.Module(network(), context=TWO), optimizer_params={"learning_rate": 0})
    module.set_params({"fc_weight": nd.ones((1, 3))}, {})
    assert_weight(fit(module), np.ones(3))


def test_prediction_drops_padding_and_follows_the_batch_size():
    module = fit(mx.mod.Module(network()))
    expected = X @ descent(2)
    for data in (batches(7), X, batches(24), mx.io.NDArrayIter(X, None, 5)):
        np.testing.assert_allclose(module.predict(data).asnumpy()[:, 0], expected, 1e-4, 1e-5)
    assert module.score(batches(), "mse") == [
        ("mse", pytest.approx(np.mean((expected - Y) ** 2), 1e-4))
    ]
    assert_weight(fit(module, begin_epoch=1), descent(3))


def test_a_refused_call_changes_nothing():
    module = fit(mx.mod.Module(network()))
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        module.set_params({"fc_weight": nd.ones((1, 4))}, {})
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        module.forward(mx.io.DataBatch([nd.ones((8, 2))]))
    assert_weight(fit(module, begin_epoch=1), descent(3))
    with pytest.raises(mx.MXNetError, match="call bind"):
        mx.mod.Module(network()).forward(next(batches()))


def test_rebinding_keeps_the_latest_weights():
    module = fit(mx.mod.Module(network()), 0)
    module.forward_backward(next(batches()))
    module.update()
    module.bind([("data", (1, 3))], for_training=False, force_rebind=True)
    assert_weight(module, -0.1 * gradient(np.zeros(3), slice(8)))


def test_buckets_share_states_whatever_the_order_of_their_parameters(tmp_path):
    def generate(key):
        a, b = sym.var("a_weight", shape=(1,)), sym.var("b_weight", shape=(1,))
        return sym.make_loss((a + 2 * b if key == 1 else 2 * b + a) * sym.var("data")), ["data"], []

    module, shapes = mx.mod.BucketingModule(generate, 1), [("data", (1,))]
    module.bind(shapes)
    module.init_params(mx.init.Zero())
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 0.5})
    for key in (1, 2):
        module.forward_backward(mx.io.DataBatch([nd.ones(1)], bucket_key=key, provide_data=shapes))
        module.update()
    module.save_checkpoint(tmp_path / "b", 3)
    loaded = mx.mod.BucketingModule.load(tmp_path / "b", 3, generate, 1).get_params()[0]
    assert {k: v.asscalar() for k, v in loaded.items()} == {"a_weight": -2.5, "b_weight": -5}


def test_a_chain_with_a_python_loss():
    loss = mx.mod.PythonLossModule(grad_func=lambda scores, y: scores - y.reshape(-1, 1))
    chain = mx.mod.SequentialModule().add(mx.mod.Module(linear(), label_names=None))
    assert_weight(fit(chain.add(loss, take_labels=True, auto_wiring=True)), descent(2))


@pytest.mark.parametrize("context", [None, TWO])
def test_svrg(context):
    module = SVRGModule(network(), context=context, update_freq=1)
    assert_weight(fit(module), descent(2, snapshots=True))


def test_a_monitor_sees_gradients():
    module, monitor = fit(mx.mod.Module(network()), 0), mx.mon.Monitor(1, nd.sum, "fc_backward_w")
    module.install_monitor(monitor)
    monitor.tic()
    module.forward_backward(next(batches()))
    ((_, name, text),) = monitor.toc()
    assert name == "fc_backward_weight"
    assert float(text) == pytest.approx(8 * gradient(np.zeros(3), slice(8)).sum(), 1e-4)


def test_log_lines(caplog):
    caplog.set_level(logging.INFO)
    callbacks = [mx.callback.Speedometer(8, 2), mx.callback.ProgressBar(4, 4)]
    fit(mx.mod.Module(network()), 1, batch_end_callback=callbacks, eval_data=batches())
    for text in ("Batch [0-2]\tSpeed: ", "[==--] 50%", "Epoch[0] Train-mse=", "Validation-mse="):
        assert text in caplog.text


@pytest.mark.filterwarnings("ignore:FeedForward")
def test_feed_forward(tmp_path):
    options = {
        "num_epoch": 2,
        "initializer": mx.init.Zero(),
        "eval_metric": "mse",
        "eval_data": (X, Y),
    }
    mx.model.FeedForward.create(network(), batches(), **options, **SGD).save(tmp_path / "f")
    model = mx.model.FeedForward.load(tmp_path / "f", 2, numpy_batch_size=7)
    np.testing.assert_allclose(model.predict(X)[:, 0], X @ descent(2), 1e-4, 1e-5)
    error = np.mean((X @ descent(2) - Y) ** 2)
    assert pickle.loads(pickle.dumps(model)).score(batches(), "mse") == pytest.approx(error, 1e-4)


def test_executor_manager():
    net, data = network(), batches()
    manager = mx.executor_manager.DataParallelExecutorManager(
        net, TWO, data, net.list_arguments(), ["fc_weight"], []
    )
    manager.load_data_batch(next(data))
    manager.forward(is_train=True)
    manager.backward()
    found = sum(x.asnumpy()[0] for x in manager.grad_arrays[0])
    np.testing.assert_allclose(found, 8 * gradient(np.zeros(3), slice(8)), 1e-5)
