import copy
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn


def two_layers(hidden=3, prefix="net_"):
    net = nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(nn.Dense(hidden, activation="tanh"), nn.BatchNorm(), nn.Dense(2))
    return net


def ready(net):
    net.initialize(mx.init.Normal(1))
    net(nd.ones((2, 4)))
    return net


def test_shapes_wait_for_the_first_input():
    layer = nn.Dense(3)
    layer.initialize()
    with pytest.raises(gluon.DeferredInitializationError):
        layer.weight.data()
    layer(nd.ones((2, 4, 5)))
    assert layer.weight.data().shape == layer.weight.grad().shape == (3, 20)


def test_a_known_size_cannot_change():
    param = gluon.Parameter("w", shape=(2, 0))
    param.shape = (0, 5)
    assert param.shape == (2, 5)
    with pytest.raises(AssertionError, match="incompatible"):
        param.shape = (2, 6)


def test_each_context_has_a_copy_of_its_own():
    param = gluon.Parameter("w", shape=(4,))
    param.initialize(ctx=[mx.cpu(1), mx.cpu(2)])
    first, second = param.list_data()
    assert (first.context, second.context) == (mx.cpu(1), mx.cpu(2))
    np.testing.assert_array_equal(first.asnumpy(), second.asnumpy())
    first[:] = 7
    assert second.asnumpy().max() < 1
    with pytest.raises(RuntimeError, match=r"cpu\(0\)"):
        param.data(mx.cpu(0))


def test_changing_grad_req_takes_effect_at_once():
    param = gluon.Parameter("w", shape=(1,), init="ones")
    param.initialize()
    param.grad_req = "add"
    for _ in range(2):
        with mx.autograd.record():
            y = param.data() * 3
        y.backward()
    assert param.grad().asscalar() == 6
    param.zero_grad()
    assert param.grad().asscalar() == 0
    param.grad_req = "null"
    assert param.data().grad is None


def test_sharing_needs_matching_attributes():
    first = nn.Dense(3, weight_initializer=mx.init.Constant(2))
    second = nn.Dense(3, in_units=5, weight_initializer=mx.init.Constant(2), params=first.params)
    assert second.weight is first.weight and first.weight.shape == (3, 5)
    with pytest.raises(AssertionError, match="dtype"):
        nn.Dense(3, dtype="float64", params=first.params)


def test_a_constant_keeps_its_value():
    constant = gluon.Constant("c", [[1, 2]])
    constant.initialize(default_init=mx.init.Zero())
    assert constant.data().asnumpy().tolist() == [[1, 2]] and constant.grad_req == "null"


def test_initializers_that_go_by_name_work():
    layer = nn.Dense(1, in_units=2)
    layer.initialize(mx.init.Mixed([".*weight", ".*"], [mx.init.Constant(3), mx.init.Zero()]))
    assert layer(nd.ones((1, 2))).asscalar() == 6


@pytest.mark.filterwarnings("ignore:save_params")
@pytest.mark.parametrize("how", ["save_parameters", "save_params", "export"])
def test_every_kind_of_file_loads(how, tmp_path):
    net, x = ready(two_layers()), nd.random.normal(shape=(2, 4))
    net.hybridize()
    wanted = net(x).asnumpy()
    getattr(net, how)(tmp_path / "a")
    other = two_layers()
    other.load_parameters(tmp_path / ("a-0000.params" if how == "export" else "a"))
    np.testing.assert_allclose(other(x).asnumpy(), wanted, rtol=1e-5)


def test_a_failed_load_changes_nothing(tmp_path):
    net = ready(two_layers())
    before = net[0].weight.data().asnumpy()
    ready(two_layers()).save_parameters(tmp_path / "a")
    nd.save(str(tmp_path / "a"), nd.load(str(tmp_path / "a")) | {"2.bias": nd.ones(9)})
    with pytest.raises(AssertionError, match=r"dense1_bias.*shape"):
        net.load_parameters(tmp_path / "a")
    np.testing.assert_array_equal(net[0].weight.data().asnumpy(), before)


def test_missing_and_extra_names_are_errors_unless_allowed():
    params = gluon.ParameterDict()
    params.get("a", shape=(1,))
    with pytest.raises(AssertionError, match="'a' is missing"):
        params.load_dict({})
    values = {"a": nd.ones(1), "b": nd.ones(1)}
    with pytest.raises(AssertionError, match="'b'"):
        params.load_dict(values)
    params.load_dict(values, ignore_extra=True)
    values["a"][:] = 5
    assert params["a"].data().asscalar() == 1


@pytest.mark.parametrize(("source", "dtype"), [("current", np.float32), ("saved", np.float64)])
def test_loading_another_dtype(source, dtype):
    params, values = gluon.ParameterDict(), {"a": nd.ones(1, dtype="float64")}
    params.get("a")
    with pytest.raises(AssertionError, match="cast_dtype"):
        params.load_dict(values)
    params.load_dict(values, cast_dtype=True, dtype_source=source)
    assert params["a"].data().dtype == params["a"].grad().dtype == dtype


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copied_network_trains_by_itself(clone):
    net, x = ready(two_layers()), nd.random.normal(shape=(5, 4))
    net.hybridize()
    before = net(x).asnumpy()
    twin = clone(net)
    np.testing.assert_allclose(twin(x).asnumpy(), before, rtol=1e-5)
    with mx.autograd.record():
        y = twin(x)
    y.backward()
    gluon.Trainer(twin.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    assert twin[2].bias.data().asnumpy().tolist() == [-5, -5]
    np.testing.assert_allclose(net(x).asnumpy(), before, rtol=1e-5)
