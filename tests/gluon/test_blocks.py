from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn


def small_net(**options):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Conv2D(3, 2, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(), nn.Dense(2))
    net.initialize(mx.init.Normal(1), **options)
    return net


def images(ctx=None):
    return nd.array(np.random.default_rng(0).normal(size=(4, 2, 5, 5)), ctx=ctx)


def close(a, b):
    np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=1e-4, atol=1e-4)


class Nested(gluon.HybridBlock):
    def hybrid_forward(self, F, pair, extra=None):
        total = pair[0] + pair[1]
        return [total if extra is None else total * extra, None], pair[0] * 2


def test_automatic_names():
    net = small_net()
    assert list(net.collect_params(".*weight")) == ["net_conv0_weight", "net_dense0_weight"]
    names = net(mx.sym.var("data")).get_internals().list_outputs()
    assert [name for name in names if name.endswith("output")] == [
        f"net_{layer}_fwd_output"
        for layer in ("conv0", "conv0_relu", "batchnorm0", "pool0", "dense0")
    ]


def test_hybridizing_changes_no_output_gradient_or_statistic():
    def run(hybrid):
        mx.random.seed(1)
        net = small_net()
        net.hybridize(hybrid)
        with mx.autograd.record():
            y = net(images())
        y.backward()
        return y, net[0].weight.grad(), net[1].running_var.data()

    for eager, hybrid in zip(run(False), run(True)):
        close(eager, hybrid)


def test_nested_inputs_and_outputs():
    block, pair = Nested(), [nd.array([1]), nd.array([2])]
    block.hybridize()
    for arguments in [(pair,), (pair, None)]:
        (total, nothing), double = block(*arguments)
        assert (total.asscalar(), nothing, double.asscalar()) == (3, None, 2)
    with pytest.raises(ValueError, match="traced for"):
        block(pair, nd.ones(1))
    with pytest.raises(ValueError, match="not int"):
        block(pair, 3)


def test_a_hybridized_block_follows_its_parameters():
    layer = nn.Dense(1, in_units=1, use_bias=False)
    layer.initialize(mx.init.One())
    layer.hybridize()
    assert layer(nd.ones((1, 1))).asscalar() == 1
    layer.weight.set_data(nd.array([[2]]))
    assert layer(nd.ones((1, 1))).asscalar() == 2
    layer.initialize(mx.init.Constant(3), ctx=[mx.cpu(1), mx.cpu(0)], force_reinit=True)
    layer.weight.data(mx.cpu(1))[:] = 4
    assert [layer(nd.ones((1, 1), mx.cpu(n))).asscalar() for n in (0, 1)] == [3, 4]
    layer.collect_params().reset_ctx(mx.cpu(1))
    with pytest.raises(RuntimeError, match="not initialized on"):
        layer(nd.ones((1, 1)))


def test_a_parameter_may_override_data():
    class Doubled(gluon.Parameter):
        def data(self, ctx=None):
            return super().data(ctx) * 2

    layer = nn.Dense(1, in_units=1, use_bias=False)
    layer.weight.__class__ = Doubled
    layer.initialize(mx.init.One())
    layer.hybridize()
    assert layer(nd.ones((1, 1))).asscalar() == 2


def test_arrays_are_created_on_the_context_of_the_input():
    block = nn.HybridLambda(lambda F, x: F.zeros((1,)))
    assert block(nd.ones(1, mx.cpu(3))).context == mx.cpu(3)


def test_threads_can_share_the_first_call():
    net = small_net()
    net.hybridize()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net, [images()] * 8))
    for result in results:
        close(result, net(images()))


def test_an_imported_model_computes_casts_and_nests(tmp_path):
    net = small_net()
    with pytest.raises(RuntimeError, match="hybridize"):
        net.export(tmp_path / "m")
    net.optimize_for(images())
    net.export(tmp_path / "m", epoch=3)
    files = tmp_path / "m-symbol.json", tmp_path / "m-0003.params"
    with pytest.raises(ValueError, match="no input named 'image'"):
        gluon.SymbolBlock.imports(files[0], "image", files[1])
    loaded = gluon.SymbolBlock.imports(files[0], "data", files[1])
    close(loaded(images()), net(images()))
    loaded.cast("float64")
    outer = nn.HybridSequential()
    outer.add(loaded, nn.Activation("tanh"))
    outer.hybridize()
    result = outer(images().astype("float64"))
    assert result.dtype == np.float64
    close(result, net(images()).tanh())


def test_a_symbol_block_cuts_a_network_and_shares_its_parameters():
    net, data = small_net(), mx.sym.var("data")
    features = net(data).get_internals()["net_conv0_relu_fwd_output"]
    cut = gluon.SymbolBlock(features, data, params=net.collect_params())
    close(cut(images()), net[0](images()))


def test_save_and_load_restore_the_graph(tmp_path):
    net, other = small_net(), small_net()
    net.hybridize()
    wanted = net(images())
    net.save(tmp_path / "m")
    other.load(tmp_path / "m")
    assert other._cached_graph[1].list_outputs() == ["net_dense0_fwd_output"]
    close(other(images()), wanted)


def test_hooks_run_until_detached():
    block, seen = nn.Flatten(), []
    with block.register_forward_hook(lambda _, inputs, output: seen.append(output.shape)):
        block(images())
    block(images())
    assert seen == [(4, 50)]


def test_an_operator_hook_sees_the_values():
    net, seen = small_net(), {}
    net.hybridize()
    net.register_op_hook(lambda name, operator, array: seen.update({(name, operator): array}))
    close(net(images()), seen[b"net_dense0_fwd_output", b"FullyConnected"])


def test_summary_counts_parameters(capsys):
    small_net().summary(images())
    printed = capsys.readouterr().out
    assert "(4, 3, 2, 2)" in printed
    assert "Total params: 65" in printed and "Non-trainable params: 6" in printed


def test_blocks_hidden_in_a_list_are_reported():
    block = gluon.Block()
    block.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match="Block.layers"):
        block.collect_params()


def test_batch_norm_stays_wide_under_float16():
    net = small_net()
    net.cast("float16")
    assert net(images().astype("float16")).dtype == net[0].weight.data().dtype == np.float16
    assert net[1].gamma.data().dtype == np.float32


def test_an_unknown_backend_is_refused():
    with pytest.raises(mx.MXNetError, match="TensorRT"):
        small_net().hybridize(backend="TensorRT")


@pytest.mark.parametrize(
    ("make", "shape", "result", "weight"),
    [
        (lambda: nn.Conv1D(4, 3, strides=2, groups=2), (1, 6, 9), (1, 4, 4), (4, 3, 3)),
        (lambda: nn.Conv2D(4, (1, 3), layout="NHWC"), (1, 5, 5, 2), (1, 5, 3, 4), (4, 1, 3, 2)),
        (lambda: nn.Conv3D(2, 2, padding=1), (1, 1, 2, 2, 2), (1, 2, 3, 3, 3), (2, 1, 2, 2, 2)),
        (lambda: nn.Conv1DTranspose(6, 3, 2, 0, 1, groups=2), (1, 4, 3), (1, 6, 8), (4, 3, 3)),
    ],
)
def test_convolution_shapes(make, shape, result, weight):
    layer = make()
    layer.initialize()
    assert (layer(nd.ones(shape)).shape, layer.weight.shape) == (result, weight)
