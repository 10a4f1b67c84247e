"""Mixed precision: converted models, casts on the fly, and loss scaling."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.contrib import amp
from mxnet.symbol import _compose
from remx.operators import eager

DATA = nd.array(np.random.default_rng(0).standard_normal((8, 3, 6, 6)))
DTYPES = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


@pytest.fixture(autouse=True)
def switched_off_afterwards():
    yield
    amp.amp._amp_initialized, amp.amp._policy = False, None
    eager.adapt_inputs()
    _compose.ADAPTERS.clear()


def network():
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(
        gluon.model_zoo.vision.BasicBlockV1(3, 1),
        gluon.nn.Dense(16, "relu"),
        gluon.nn.LayerNorm(),
        gluon.nn.Dense(4),
    )
    net.initialize(mx.init.Xavier())
    return net


@DTYPES
@pytest.mark.parametrize("cast_params", [False, True])
def test_a_converted_block_is_close_and_gives_float32(dtype, cast_params):
    net = network()
    net.hybridize()
    expected = net(DATA).asnumpy()
    mixed = amp.convert_hybrid_block(net, dtype, cast_optional_params=cast_params)
    actual = mixed(DATA).asnumpy()
    assert actual.dtype == np.float32
    assert 0 < np.abs(actual - expected).max() < 0.05
    params = mixed.collect_params().items()
    narrow = {name.split("_")[-1] for name, p in params if np.dtype(p.dtype).itemsize == 2}
    assert narrow == ({"weight", "bias"} if cast_params else set())


def test_lists_conditions_and_exclusions():
    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="first")
    x = mx.sym.Activation(x, "tanh", name="squash")
    sym = mx.sym.FullyConnected(x, num_hidden=2, name="second")

    def narrow(**options):
        converted = amp.convert_symbol(sym, **options)
        assert converted.list_outputs() == sym.list_outputs()
        assert converted.list_arguments() == sym.list_arguments()
        inner = converted.get_internals()
        found = dict(zip(inner.list_outputs(), inner.infer_type()[1]))
        return [found[f"{name}_output"] == np.float16 for name in ("first", "squash")]

    assert narrow() == [True, True]
    assert narrow(excluded_sym_names=["first"]) == [False, False]
    assert narrow(conditional_fp32_ops=[("Activation", "act_type", ["tanh"])]) == [True, False]
    assert narrow(target_dtype_ops=["Activation"]) == [False, True]
    with pytest.raises(mx.MXNetError, match="both"):
        narrow(target_dtype_ops=["exp"], fp32_ops=["exp"])
    with pytest.raises(mx.MXNetError, match="target_dtype"):
        narrow(target_dtype="int8")


def test_a_bucketing_module_converts_buckets_it_has_not_met():
    def generate(key):
        dense = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, flatten=False, name="fc")
        return dense, ["data"], []

    module = mx.mod.BucketingModule(generate, 5)
    module.bind([("data", (2, 5, 3))], for_training=False)
    module.init_params(mx.init.Constant(1 / 3))
    mixed = amp.convert_bucketing_module(module)
    mixed.bind([("data", (2, 5, 3))], for_training=False)
    shapes = [("data", (2, 4, 3))]
    mixed.forward(
        mx.io.DataBatch(
            [nd.eye(24, 3)[:8].reshape(2, 4, 3)], None, bucket_key=4, provide_data=shapes
        )
    )
    assert mixed.get_outputs()[0].max().asscalar() == np.float16(1 / 3)


def test_eager_operators_follow_the_lists():
    x = nd.ones((2, 2))
    assert nd.dot(x, x).dtype == np.float32
    amp.init()
    product = nd.dot(x, x)
    results = product, product.relu(), product + product, product + x, product.exp()
    assert [np.dtype(y.dtype).itemsize for y in results] == [2, 2, 2, 4, 4]
    assert nd.dot(x.astype("float64"), x.astype("float64")).dtype == np.float64


@pytest.mark.filterwarnings("error")
def test_sparse_products_stay_sparse():
    amp.init()
    x = nd.ones((2, 2))
    assert nd.dot(x.tostype("csr"), x).dtype == np.float32
    product = mx.sym.dot(mx.sym.var("x", stype="csr"), mx.sym.var("w"))
    assert "amp_cast" not in product.tojson(remove_amp_cast=False)


def test_a_block_that_defines_forward_converts():
    class Squash(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = gluon.nn.Dense(4, in_units=108, weight_initializer="xavier")

        def forward(self, x):
            return mx.np.tanh(self.dense(x))

    net, x = Squash(), DATA.as_np_ndarray()
    net.initialize()
    net.hybridize()
    expected = net(x)
    assert 0 < abs(amp.convert_hybrid_block(net)(x) - expected).max() < 0.01


@DTYPES
@pytest.mark.parametrize("hybridize", [False, True])
def test_training_with_a_scaled_loss(dtype, hybridize):
    amp.init(dtype)
    net, labels, losses = network(), nd.arange(8) % 4, []
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    amp.init_trainer(trainer)
    for _ in range(25):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(DATA), labels)
            with amp.scale_loss(loss, trainer) as scaled:
                autograd.backward(scaled)
        trainer.step(8)
        losses.append(loss.mean().asscalar())
    assert losses[-1] < losses[0] / 4
    assert all(p.data().dtype == np.float32 for p in net.collect_params().values())


def test_an_overflow_skips_the_step_and_unscaling_restores_the_gradient():
    amp.init()
    layer = gluon.nn.Dense(1, use_bias=False, in_units=1, weight_initializer="ones")
    layer.initialize()
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 1})
    amp.init_trainer(trainer)
    weights = []
    for _ in range(2):
        with autograd.record(), amp.scale_loss(layer(nd.array([[0.25]])), trainer) as scaled:
            scaled.backward()
        amp.unscale(trainer)
        trainer.step(1)
        weights.append(layer.weight.data().asscalar())
    assert weights == [1, 0.75]
    assert layer.weight.grad().asscalar() == 0.25
