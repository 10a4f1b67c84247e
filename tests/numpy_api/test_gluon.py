"""Gluon on `mx.np` arrays."""

import numpy as onp
import pytest

import mxnet as mx
from mxnet import gluon, np, npx
from mxnet.gluon import nn


@pytest.fixture(autouse=True)
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


class Scale(gluon.HybridBlock):
    """As MXNet 2.0 writes a block."""

    def __init__(self):
        super().__init__()
        self.weight = gluon.Parameter("weight", shape=(-1,), init="ones", allow_deferred_init=True)
        self.dense, self.traces = nn.Dense(2), 0

    def infer_shape(self, x):
        self.weight.shape = (x.shape[-1],)

    def forward(self, x):
        self.traces += not isinstance(x, np.ndarray)
        return npx.relu(self.dense(x * self.weight.data(x.device))) + np.ones(2)


class Halve(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.np.where(x > 0, x, x / 2)[:, :]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_training(optimizer, hybridize, workers):
    mx.random.seed(0)
    features = onp.random.default_rng(0).normal(size=(64, 3)).astype("float32")
    data = gluon.data.ArrayDataset(np.array(features), np.array(features[:, 0] > 0).astype("int32"))
    net = nn.HybridSequential()
    net.add(nn.Dense(8), nn.BatchNorm(), Halve(), nn.Dropout(0.1), nn.Dense(2))
    net.initialize(mx.init.Xavier(), device=mx.cpu())
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.1})
    loader = gluon.data.DataLoader(data, 16, num_workers=workers)
    for _ in range(8):
        accuracy = mx.metric.Accuracy()
        for x, label in loader:
            with mx.autograd.record():
                scores = net(x)
                scores += 0
                loss = gluon.loss.SoftmaxCrossEntropyLoss()(scores, label)
            loss.backward()
            trainer.step(16)
            accuracy.update(label, scores)
    assert accuracy.get()[1] > 0.8
    assert {type(x), type(label), type(loss), type(net[0].weight.data())} == {np.ndarray}
    assert net[1].running_mean.data().any()
    net.collect_params().zero_grad()
    assert not net[0].weight.grad().any()


def test_forward_is_traced_once_for_all_sizes_and_exports(tmp_path):
    net = nn.HybridSequential()
    net.add(Scale(), Scale())
    net.initialize()
    x = np.arange(12).reshape(4, 3)
    with mx.autograd.record():
        eager = net(x)
    eager.backward()
    slope = net[0].weight.grad().copy()
    net.hybridize()
    with mx.autograd.record():
        compiled = net(x)
    compiled.backward()
    assert np.allclose(compiled, eager) and np.allclose(net[0].weight.grad(), slope)
    net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(
        tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    )
    assert type(loaded(x)) is np.ndarray and np.allclose(loaded(x), eager)

    block = Scale()
    block.initialize()
    block.hybridize()
    block(np.ones((4, 3)))
    traces = block.traces
    assert [block(np.ones((rows, 3))).shape for rows in (1, 2, 5)] == [(1, 2), (2, 2), (5, 2)]
    assert block.traces == traces > 0


def test_forward_that_reads_a_shape_is_traced_for_each():
    class Average(gluon.HybridBlock):
        def forward(self, x):
            return x.sum(0) / x.shape[0]

    net = Average()
    net.hybridize()
    assert [net(np.ones(size)).item() for size in (2, 5, 2)] == [1, 1, 1]


def test_forward_that_needs_values_runs_step_by_step():
    class Absolute(gluon.HybridBlock):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    net = Absolute()
    net.hybridize()
    with pytest.warns(UserWarning, match="cannot be traced"):
        assert [net(np.array([x])).item() for x in (1, -2)] == [1, 2]


@pytest.mark.parametrize("hybridize", [False, True])
def test_recurrent_layers_and_files(hybridize, tmp_path):
    net, x = gluon.rnn.LSTM(4), np.ones((3, 2, 5))
    net.initialize()
    net.hybridize(hybridize)
    output, states = net(x, net.begin_state(2))
    assert {type(y) for y in (output, *states, net(x))} == {np.ndarray}
    net.save_parameters(tmp_path / "net")
    other = gluon.rnn.LSTM(4)
    other.load_parameters(tmp_path / "net", device=mx.cpu())
    assert {type(p.data()) for p in other.collect_params().values()} == {np.ndarray}
    assert np.allclose(other(x), output)
