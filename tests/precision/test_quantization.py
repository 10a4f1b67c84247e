"""Quantized models against the float32 ones that they were made from."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet.contrib import quantization


@pytest.fixture
def net():
    mx.random.seed(0)
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(
            gluon.nn.Conv2D(16, 3, padding=1, activation="relu"),
            gluon.nn.MaxPool2D(),
            gluon.model_zoo.vision.BasicBlockV1(16, 1),
            gluon.nn.Flatten(),
            gluon.nn.Dense(10, bias_initializer="ones"),
        )
    net.initialize(mx.init.Xavier(magnitude=6))
    net.hybridize()
    return net


IMAGES = nd.array(np.random.default_rng(0).standard_normal((16, 3, 8, 8)))


def error(actual, expected):
    return float((actual - expected).norm().asscalar() / expected.norm().asscalar())


def checkpoint(net, folder):
    net(IMAGES)
    net.export(folder / "float")
    return mx.model.load_checkpoint(str(folder / "float"), 0)


def bound(sym, arg_params, aux_params):
    module = mx.mod.Module(sym, label_names=None)
    module.bind([("data", IMAGES.shape)], for_training=False)
    module.set_params(arg_params, aux_params)
    return module


@pytest.mark.parametrize("calib_mode", ["none", "naive", "entropy"])
@pytest.mark.parametrize("dtype, granularity", [("int8", "tensor-wise"), ("uint8", "channel-wise")])
def test_a_quantized_block_agrees_and_survives_saving(
    net, calib_mode, dtype, granularity, tmp_path
):
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(IMAGES, nd.zeros(16)), 4)
    small = quantization.quantize_net_v2(
        net, dtype, quantize_granularity=granularity, calib_data=loader, calib_mode=calib_mode
    )
    assert error(small(IMAGES), net(IMAGES)) < 0.05
    assert sum(p.dtype == np.int8 for p in small.collect_params().values()) == 4
    small.export(tmp_path / "int8")
    files = tmp_path / "int8-symbol.json", "data", tmp_path / "int8-0000.params"
    assert error(gluon.SymbolBlock.imports(*files)(IMAGES), small(IMAGES)) == 0


def test_calibrating_by_monitor_equals_calibrating_by_iterator(net, tmp_path):
    model, data = checkpoint(net, tmp_path), mx.io.NDArrayIter(IMAGES, batch_size=16)
    direct = quantization.quantize_model(*model, calib_mode="naive", calib_data=data)
    qsym, _, _, collector = quantization.quantize_graph(*model, calib_mode="naive")
    module = bound(*model)
    module._exec_group.execs[0].set_monitor_callback(collector.collect, monitor_all=True)
    module.predict(IMAGES)
    by_hand = quantization.calib_graph(qsym, *model[1:], collector, "naive")
    found, expected = (
        {
            name: float(attrs["max_calib_range"])
            for name, attrs in sym.attr_dict().items()
            if "out_type" in attrs
        }
        for sym in (by_hand[0], direct[0])
    )
    assert len(found) == 4
    assert found == pytest.approx(expected)
    assert error(bound(*by_hand).predict(IMAGES), net(IMAGES)) < 0.05


def test_exclusions(net):
    def operators(**options):
        small = quantization.quantize_net(net, data_shapes=[("data", IMAGES.shape)], **options)
        return small._cached_graph[1].tojson()

    assert "quantized_conv" not in operators(exclude_operators=["Convolution"])
    assert "quantized_fully" not in operators(exclude_layers_match=["dense"])
    assert "quantized_pooling" in operators()
    assert "quantized_pooling" not in operators(exclude_layers=["net_pool0_fwd"])


def test_entropy_clips_outliers_but_not_a_background():
    values = np.abs(np.random.default_rng(0).standard_normal(200_000))
    values[:100_000], values[-1] = 0.3, 60
    collector = quantization.EntropyCollector(mx.sym.var("x"), ["x"])
    for part in np.split(values, 4):
        collector.collect("x", nd.array(part))
    assert 3 < collector.ranges(unsigned=False)["x"][1] < 15


def test_embeddings_and_weights_of_zero():
    tokens = nd.array([[1, 4], [0, 2]])
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(5, 8), gluon.nn.Dense(3, weight_initializer="zeros"))
    net.initialize()
    small = quantization.quantize_net(net, calib_data=iter([tokens]), calib_mode="entropy")
    assert sum(p.dtype == np.int8 for p in small.collect_params().values()) == 2
    assert small(tokens).asnumpy().tolist() == [[0] * 3] * 2


@pytest.mark.parametrize(
    "options, message",
    [
        ({"calib_mode": "kl"}, "calib_mode is 'kl'"),
        ({"calib_mode": "naive"}, "needs calib_data"),
        ({"calib_mode": "naive", "calib_data": []}, "no examples"),
        ({"calib_mode": "naive", "calib_data": [IMAGES / 0]}, "NaN or infinity"),
        ({"exclude_operators": ["Convolve"]}, "no operator named"),
    ],
)
def test_bad_arguments_are_named(net, options, message):
    net(IMAGES)
    with pytest.raises(mx.MXNetError, match=message):
        quantization.quantize_net(net, **options)
