"""Run by every rank: the scenarios named on the command line, or else all. Each checks itself."""

import copy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, nd
from mxnet.kvstore import buckets

world = mx.kv.create("dist_sync")
RANK, SIZE = world.rank, world.num_workers
TRIANGLE = SIZE * (SIZE + 1) // 2
BATCH, STEPS, WORDS = 12, 4, 30
OWN = slice(RANK * BATCH // SIZE, (RANK + 1) * BATCH // SIZE)
ALL = slice(None)
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}
rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(STEPS, BATCH, 5)).astype("f")
IDS = rng.integers(WORDS, size=(STEPS, BATCH, 2)).astype("f")
TARGETS = FEATURES @ np.arange(5, dtype="f")[:, None] / 5
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def assert_same_everywhere(arrays):
    for array in arrays:
        first = array.copy()
        mx.kv.create("dist_sync").broadcast(0, array, first)
        assert_array_equal(array.asnumpy(), first.asnumpy())


def assert_like_one_process(ours, alone):
    assert len(ours) == len(alone) > 0
    assert_same_everywhere(ours)
    for array, expected in zip(ours, alone):
        assert_allclose(array.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-6)


@scenario
def sums_of_every_size_and_dtype():
    store, large = mx.kv.create("dist_device_sync"), buckets.BUCKET_BYTES // 4
    forms = [((3, 5), dtype) for dtype in ("float16", "float32", "float64", "int32", "uint8")]
    forms += [((size,), "float32") for size in (0, 1, large + 3, *[large // 3] * 4)]
    values = [(np.arange(np.prod(s)) % 7).reshape(s).astype(dtype) for s, dtype in forms]
    keys = list(range(len(values)))
    pushed = [nd.array(x * (RANK + 1), dtype=x.dtype) for x in values]
    out = [x.zeros_like() for x in pushed]
    order = -1 if RANK else 1  # Within a call, the order of the keys is free.
    store.broadcast(keys[::order], pushed[::order], out[::order])
    for x, array in zip(values, out):
        assert_array_equal(array.asnumpy(), x)
    store.pushpull(keys, [[x, x.copyto(mx.cpu(1))] for x in pushed], out)
    for x, array in zip(values, out):
        assert_array_equal(array.asnumpy(), 2 * TRIANGLE * x)
    store._set_updater(lambda key, total, kept: kept.__isub__(total))
    store.pushpull(keys, pushed, out)
    for x, sent, array in zip(values, pushed, out):
        assert_array_equal(array.asnumpy(), TRIANGLE * x)
        assert_array_equal(sent.asnumpy(), x * (RANK + 1))
    horovod = mx.kv.create("horovod")
    horovod.pushpull(keys, pushed)
    for x, array in zip(values, pushed):
        assert_array_equal(array.asnumpy(), TRIANGLE * x)


@scenario
def only_touched_rows_move():
    shape = 10**12, 3  # The whole of it would fit no memory.
    for name in "dist_sync", "dist_async":
        store, out = mx.kv.create(name), nd.sparse.zeros("row_sparse", shape)
        store.init("table", out)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        ids = nd.array([7, 10**11 + RANK], dtype="int64")
        store.push("table", nd.sparse.row_sparse_array((nd.ones((2, 3)), ids), shape=shape))
        store.push(
            "table",
            out if RANK else nd.sparse.row_sparse_array((nd.ones((2, 3)), ids), shape=shape),
        )
        store._barrier()
        store.row_sparse_pull("table", out, row_ids=nd.array([10**11 + 1, 7, 7, 8], dtype="int64"))
        assert_array_equal(out.indices.asnumpy(), [7, 8, 10**11 + 1])
        assert_array_equal(out.data.asnumpy()[:, 0], [-SIZE - 1, 0, -1])


@scenario
def two_bit_compression():
    for name in "dist_sync", "dist_async":
        store, out = mx.kv.create(name), [nd.zeros((37, 3)), nd.zeros(1)]
        store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
        store.init([0, 1], out)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        grads = np.random.default_rng(1).integers(-6, 7, (3, SIZE, 112)) / 8
        owed, expected = 0, 0
        for step in grads:
            store.push(
                [0, 1], [nd.array(step[RANK, :111]).reshape(37, 3), nd.array(step[RANK, 111:])]
            )
            sent = 0.5 * np.sign(owed + step) * (abs(owed + step) >= 0.5)
            owed, expected = owed + step - sent, expected - sent.sum(axis=0)
        store._barrier()
        store.pull([0, 1], out)
        assert_array_equal(np.append(*[x.asnumpy() for x in out]), expected)


def network(kind, seed, contexts=None):
    net = gluon.nn.Sequential()
    if kind == "sparse gradient":
        net.add(gluon.nn.Embedding(WORDS, 4, sparse_grad=True))
    elif kind == "sparse weight":
        net.add(gluon.contrib.nn.SparseEmbedding(WORDS, 4))
    inputs = 5 if kind == "dense" else 8
    net.add(gluon.nn.Dense(6, "tanh", in_units=inputs), gluon.nn.Dense(1, in_units=6))
    mx.random.seed(seed)
    net.initialize(mx.init.Xavier(), contexts)
    return net


def train(net, trainer, kind, part, steps=range(STEPS)):
    contexts = net[-1].weight.list_ctx()
    for step in steps:
        arrays = (FEATURES if kind == "dense" else IDS)[step % STEPS], TARGETS[step % STEPS]
        shares = [gluon.utils.split_and_load(x[part], contexts) for x in arrays]
        with mx.autograd.record():
            losses = [(net(x) - y) ** 2 for x, y in zip(*shares)]
        mx.autograd.backward(losses)
        trainer.step(BATCH)
    return [param._reduce().tostype("default") for param in net.collect_params().values()]


def trained(kind, part, store, optimizer="sgd", contexts=None, **options):
    net = network(kind, 0 if part is ALL else RANK, contexts)
    settings = SGD if optimizer == "sgd" else {}
    trainer = gluon.Trainer(net.collect_params(), optimizer, settings, store, **options)
    return train(net, trainer, kind, part)


@scenario
def gluon_dense():
    alone, two = trained("dense", ALL, "local"), [mx.cpu(0), mx.cpu(1)]
    assert_like_one_process(trained("dense", OWN, "dist_sync"), alone)
    assert_like_one_process(trained("dense", OWN, "horovod"), alone)
    for on_store in True, False:
        ours = trained("dense", OWN, "dist_device_sync", contexts=two, update_on_kvstore=on_store)
        assert_like_one_process(ours, alone)


@scenario
def gluon_sparse():
    for kind, on_store in (
        ("sparse gradient", None),
        ("sparse gradient", False),
        ("sparse weight", None),
    ):
        ours = trained(kind, OWN, "dist_sync", "adam", update_on_kvstore=on_store)
        assert_like_one_process(ours, trained(kind, ALL, "local", "adam"))


@scenario
def workers_stay_equal_whatever_they_do_alone():
    net = network("dense", RANK)
    net.add(gluon.nn.Dense(1))  # Its shape waits for the first batch.
    net[-1].initialize()
    rate = {"learning_rate": 0.01 * (RANK + 1)}
    trainer = gluon.Trainer(net.collect_params(), "sgd", rate, "dist_sync")
    assert_same_everywhere(train(net, trainer, "dense", OWN))
    assert trainer.learning_rate == 0.01
    if RANK == 1:
        net[0].bias.data()[:] = 100
    if RANK == 0:
        net[1].bias.set_data(nd.array([50]))
    assert_same_everywhere(train(net, trainer, "dense", OWN, [0]))
    assert net[0].bias.data().max() < 10 and net[1].bias.data() > 40
    assert_same_everywhere(trained("dense", OWN, "dist_sync", "sgld"))


@scenario
def a_network_in_training_can_be_copied():
    for name in "dist_sync", "dist_async":
        net = network("dense", 0)
        trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, name)
        before = train(net, trainer, "dense", OWN)[0].asnumpy()
        twin = copy.deepcopy(net)
        assert (train(net, trainer, "dense", OWN)[0].asnumpy() != before).any()
        assert_array_equal(twin[0].weight.data().asnumpy(), before)


@scenario
def scalars_and_half_precision_under_numpy_semantics():
    forms = [((), "float32"), ((2,), "float16"), ((2,), "bfloat16")]
    settings = {"learning_rate": 1, "multi_precision": True}
    with mx.util.np_shape(), mx.util.np_array():
        for name in "dist_sync", "horovod", "dist_async":
            params = [
                gluon.Parameter(f"p{n}_weight", shape=shape, dtype=dtype, init="ones")
                for n, (shape, dtype) in enumerate(forms)
            ]
            for param in params:
                param.initialize()
            trainer = gluon.Trainer(params, "sgd", settings, name)
            with mx.autograd.record():
                losses = [param.data() * (RANK + 1) for param in params]
            mx.autograd.backward(losses)
            trainer.step(1)
            world._barrier()
            for index, param in enumerate(params):
                if name == "dist_async":
                    trainer._kvstore.pull(index, param.data())
                assert_array_equal(param.data().astype("float32").asnumpy(), 1 - TRIANGLE)


@scenario
def a_parameter_that_one_worker_uses_is_updated_on_all():
    for on_store in True, False:
        params = [gluon.Parameter(f"p{n}_weight", shape=2, init="ones") for n in range(SIZE + 1)]
        for param in params:
            param.initialize()
        trainer = gluon.Trainer(params, "sgd", {"learning_rate": 1}, "dist_sync", None, on_store)
        for _ in range(2):
            with mx.autograd.record():
                loss = params[RANK].data() * (RANK + 1)
            loss.backward()
            trainer.step(1, ignore_stale_grad=True)
        assert [p.data().asnumpy()[0] for p in params] == [*(-1 - 2 * np.arange(SIZE)), 1]


def bound_module(sparse, part):
    x = mx.sym.var("data")
    if sparse:
        table = mx.sym.var("table_weight", stype="row_sparse")
        x = mx.sym.contrib.SparseEmbedding(x, table, input_dim=WORDS, output_dim=4)
    x = mx.sym.tanh(mx.sym.FullyConnected(x, num_hidden=6, name="a"))
    x = mx.sym.FullyConnected(x, num_hidden=1, name="b")
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(x, name="softmax"))
    data, labels = (IDS if sparse else FEATURES)[:, part], TARGETS[:, part]
    batches = mx.io.NDArrayIter(np.concatenate(data), np.concatenate(labels), data.shape[1])
    module.bind(batches.provide_data, batches.provide_label)
    mx.random.seed(0 if part is ALL else RANK)
    module.init_params(mx.init.Xavier())
    return module, batches


def fitted(sparse, part, store):
    module, batches = bound_module(sparse, part)
    rows = (lambda batch: {"table_weight": batch.data[0]}) if sparse else None
    module.fit(
        batches,
        None,
        "mse",
        kvstore=store,
        optimizer_params=SGD,
        num_epoch=2,
        sparse_row_id_fn=rows,
    )
    return [x.tostype("default") for _, x in sorted(module.get_params()[0].items())]


@scenario
def module_dense_and_sparse():
    for sparse in False, True:
        alone = fitted(sparse, ALL, "local")
        for store in "dist_sync", "horovod":
            assert_like_one_process(fitted(sparse, OWN, store), alone)


@scenario
def async_converges_without_waiting():
    """The model is linear, so that all shares have one optimum, whichever worker finishes last."""
    net, best = gluon.nn.Sequential(), np.arange(5)[None] / 5
    net.add(gluon.nn.Dense(1))
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.2}, "dist_async")
    weight, _ = train(net, trainer, "dense", OWN, range(80 + 4 * RANK))
    trainer._kvstore._barrier()
    trainer._kvstore.pull(1, weight)
    assert_allclose(weight.asnumpy(), best, atol=0.02)
    assert len(trainer._kvstore._shard._values) == (RANK < 2)

    x = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="a")
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(x, name="softmax"))
    batches = mx.io.NDArrayIter(*[np.concatenate(x[:, OWN]) for x in (FEATURES, TARGETS)], 4)
    rate = {"learning_rate": 0.15}
    module.fit(batches, None, "mse", kvstore="dist_async", optimizer_params=rate, num_epoch=20)
    module._kvstore._barrier()
    module._kvstore.pull("a_weight", weight)
    assert_allclose(weight.asnumpy(), best, atol=0.02)


@scenario
def optimizer_states_are_saved_by_one_and_loaded_by_all():
    for name in "dist_sync", "dist_async":
        store, keys, out = mx.kv.create(name), [0, 1, 2], [nd.zeros(2) for _ in range(3)]
        store.init(keys, out)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1, momentum=1))
        store.push(keys, [nd.full(2, key + 1) for key in keys])
        store._barrier()
        if RANK == 0:
            store.save_optimizer_states("states-0", dump_optimizer=True)
        resumed = mx.kv.create(name)
        resumed.init(keys, out)
        resumed.set_optimizer(mx.optimizer.Adam())
        with pytest.raises(FileNotFoundError):
            resumed.load_optimizer_states("absent")
        resumed.load_optimizer_states(f"states-{RANK}")
        resumed.push(keys, out)  # Zeros, so that the momentum alone moves the values.
        resumed._barrier()
        resumed.pull(keys, out)
        pushes = SIZE if name == "dist_async" else 1
        assert [x.asnumpy()[0] for x in out] == [-(key + 1) * SIZE * pushes for key in keys]


@scenario
def disagreements_raise_on_every_worker():
    store, x, odd = mx.kv.create("dist_sync"), nd.ones(2), RANK == SIZE - 1
    store.init([0, 1], [x, x])
    for call, message in [
        (lambda: store.init(5 + odd, x), "key 5 .* but worker . with key 6"),
        (lambda: store.init(5, nd.ones(2 + odd)), r"shape \(2,\).*shape \(3,\)"),
        (lambda: store.push(int(odd), x), "pushes with key 0 .* with key 1"),
        (lambda: store.push([0, 1][odd:], [x, x][odd:]), "key 0 .* with key 1"),
        (lambda: store.push(0, x.astype("float64" if odd else "float32")), "float32.*float64"),
        (lambda: store._barrier() if odd else store.push(0, x), "pushes while .* barrier"),
        (lambda: mx.kv.create("dist_async").init(int(odd), x), "key 0 .* with key 1"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            call()
    store.pushpull(0, x)
    assert_array_equal(x.asnumpy(), SIZE)
    with pytest.raises(ValueError, match="update_on_kvstore=True"):
        trained("dense", OWN, "dist_async", update_on_kvstore=False)
    store = mx.kv.create("dist_async")
    store.init(0, x)
    with pytest.raises(mx.MXNetError, match="needs an optimizer"):
        store.push(0, x)
    store._set_updater(lambda *_: 1 / 0)
    with pytest.raises(mx.MXNetError, match="on worker 0: ZeroDivisionError"):
        store.push(0, x)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SCENARIOS:
        SCENARIOS[chosen]()
        world._barrier()
        sys.stdout.write(f"passed {chosen} on {RANK} of {SIZE}\n")
