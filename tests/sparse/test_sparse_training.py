import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd, sym

pytestmark = pytest.mark.filterwarnings(
    "error::remx.operators.sparse.dispatch.StorageFallbackWarning"
)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("name", ["sgd", "adam", "adagrad", "ftrl"])
def test_a_lazy_update_is_the_dense_one_on_the_gradients_rows(name, stype):
    start, slopes = np.random.default_rng(0).normal(size=(2, 6, 3)).astype("f")
    rows, options = [1, 4], {"wd": 0.1, **({"momentum": 0.9} if name == "sgd" else {})}
    weight, twin = nd.array(start).tostype(stype), nd.array(start[rows])
    updater = mx.optimizer.get_updater(mx.optimizer.create(name, **options))
    grad = nd.sparse.row_sparse_array((slopes[rows], rows), shape=start.shape)
    for _ in range(3):
        updater([0, 1], [grad, grad.data], [weight, twin])
    start[rows] = twin.asnumpy()
    np.testing.assert_allclose(weight.asnumpy(), start, rtol=1e-6)


def trained(embedding, contexts, hybrid=False, grad_req="write"):
    net = gluon.nn.HybridSequential() if hybrid else gluon.nn.Sequential()
    net.add(embedding, gluon.nn.Dense(1, in_units=6, activation="tanh"))
    net.initialize(mx.init.Constant(0.1), contexts)
    net.collect_params().setattr("grad_req", grad_req)
    if hybrid:
        net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
    for step in range(3):
        net.collect_params().zero_grad()
        with autograd.record():
            ids = [nd.array([[step, 7], [n, n]], ctx) for n, ctx in enumerate(contexts)]
            losses = list(map(net, ids))
        autograd.backward(losses)
        if grad_req == "add":
            with autograd.record():
                losses = list(map(net, ids))
            autograd.backward(losses)
        trainer.step(2)
        net[1].bias.set_data(nd.zeros(1))  # The store starts anew, and must lose no rows.
    return embedding.weight._reduce().asnumpy()


@pytest.mark.parametrize("count", [1, 2])
def test_sparse_embeddings_train_like_dense_ones(count):
    contexts = [mx.cpu(n) for n in range(count)]
    for hybrid, grad_req in (False, "write"), (True, "write"), (True, "add"):
        expected = trained(gluon.nn.Embedding(9, 3), contexts, hybrid, grad_req)
        layer = gluon.nn.Embedding(9, 3, sparse_grad=True)
        np.testing.assert_allclose(trained(layer, contexts, hybrid, grad_req), expected, 1e-5)
        assert len(layer.weight.list_grad()[0].indices) < 9
    layer = gluon.contrib.nn.SparseEmbedding(9, 3)
    expected = trained(gluon.nn.Embedding(9, 3), contexts)
    np.testing.assert_allclose(trained(layer, contexts), expected, 1e-5)


def test_a_bound_symbol_infers_storage_and_keeps_its_dense_parts_together():
    x, w = sym.var("x", stype="csr"), sym.var("w", stype="row_sparse")
    net = sym.Group([sym.tanh(sym.dot(x, w) * 2 + 1).sum(), sym.square(x)])
    executor = net.simple_bind(mx.cpu(), {"w": "add"}, x=(2, 2**33), w=(2**33, 3))
    assert [y.stype for y in executor.outputs] == ["default", "csr"]
    assert len(executor._function.storage.methods) == 2
    data = nd.sparse.csr_matrix(([3], [8], [0, 0, 1]), shape=(2, 2**33))
    for _ in range(2):
        executor.forward(True, x=data)
        executor.backward([nd.ones(1), data])
    grad = executor.grad_dict["w"]
    assert grad.indices.asnumpy().tolist() == [8] and executor.outputs[1].data.asscalar() == 9
    np.testing.assert_allclose(grad.data.asnumpy(), 12 / np.cosh(1) ** 2, rtol=1e-5)


def test_a_store_hands_out_the_rows_asked_for():
    store, out = mx.kv.create(), nd.zeros((4, 1), stype="row_sparse")
    store.init("w", nd.arange(4).reshape(4, 1).tostype("row_sparse"))
    store.row_sparse_pull("w", out, row_ids=nd.array([3, 1, 3]))
    assert out.indices.asnumpy().tolist() == out.data.asnumpy().ravel().tolist() == [1, 3]
    with pytest.raises(mx.MXNetError, match="row index 4"):
        store.row_sparse_pull("w", out, row_ids=nd.array([4]))
