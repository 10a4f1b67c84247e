"""MXNet programs with their arrays on a GPU."""

import pickle
import threading

import numpy as np
import pytest
from gpu import hardware
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd
from remx.cuda import devices
from remx.cuda.arrays import DeviceArray

VALUES = np.arange(60, dtype="float32").reshape(3, 4, 5)
KEYS = [1, (1, 2), (1, 2, 3), slice(1, 3), (slice(None), 1), (..., slice(None, None, -2)), [2, 0],
        (slice(None), [1, 3], [0, 4]), VALUES % 7 == 0, (None, 2), slice(2, 1)]  # fmt: skip


def on(array, ctx):
    assert array.context == ctx
    assert (type(array._data) is DeviceArray) == (ctx.device_type == "gpu")
    return array.asnumpy()


def test_creating_and_copying(gpu):
    x = nd.array(VALUES, gpu)
    assert_array_equal(on(x, gpu), VALUES)
    assert_array_equal(on(x.as_in_context(mx.cpu()), mx.cpu()), VALUES)
    assert_array_equal(
        on(nd.array(VALUES, mx.cpu_pinned()).copyto(nd.empty(x.shape, gpu)), gpu), VALUES
    )
    assert_array_equal(on(x.copyto(nd.empty(x.shape, dtype="int32")), mx.cpu()), VALUES)
    assert_array_equal(on(nd.full((2, 3), 1.5, gpu, "float16").copy(), gpu), np.full((2, 3), 1.5))
    assert_array_equal(on(nd.arange(5, ctx=gpu) + nd.zeros(5, gpu), gpu), np.arange(5))
    assert_array_equal(pickle.loads(pickle.dumps(x)).asnumpy(), VALUES)
    assert repr(x).endswith("<NDArray 3x4x5 @gpu(0)>")


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_indexing(gpu, key):
    x, expected = nd.array(VALUES, gpu), VALUES.copy()
    assert_array_equal(on(x[key], gpu), np.atleast_1d(expected[key]))
    x[key], expected[key] = x[key] * 2, expected[key] * 2
    assert_array_equal(on(x, gpu), expected)
    x[key] = expected[key] = -1
    assert_array_equal(on(x, gpu), expected)


def test_views_alias_even_when_unaligned(gpu):
    x = nd.array(VALUES, gpu)
    row = x.reshape(12, 5)[1:]
    row += row
    x.reshape(-1)[1:] = x.reshape(-1)[:-1]
    expected = np.where(VALUES < 5, VALUES, 2 * VALUES).ravel()
    assert_array_equal(on(x, gpu).ravel(), [0, *expected[:-1]])


def test_mixing_contexts_is_an_error(gpu):
    with pytest.raises(mx.MXNetError, match=r"cpu\(0\) and gpu\(0\)"):
        nd.ones(3) + nd.ones(3, gpu)


def test_gradients_cross_between_devices(gpu):
    x = nd.array(VALUES)
    x.attach_grad()
    with autograd.record():
        y = ((x * 2).as_in_context(gpu)[1] ** 2).as_in_context(mx.cpu()).sum()
    y.backward()
    assert_array_equal(on(x.grad, mx.cpu()), 8 * VALUES * (np.arange(3) == 1)[:, None, None])


def test_a_bad_index_is_raised_at_the_read(gpu):
    taken = nd.take(nd.ones((3, 2), gpu), nd.array([5], gpu), mode="raise")
    with pytest.raises(IndexError):
        taken.asnumpy()


def test_running_out_of_memory_is_survived(gpu):
    with pytest.raises(mx.MXNetError, match="out of memory"):
        nd.zeros((1 << 20, 1 << 20), gpu)
    gpu.empty_cache()
    free, total = mx.context.gpu_memory_info(0)
    assert 0 < free <= total
    assert (nd.ones(3, gpu) * 2).sum().asscalar() == 6


def test_a_gpu_that_is_not_there(gpu):
    with pytest.raises(mx.MXNetError, match=r"gpu\(99\) cannot be used"):
        nd.zeros(3, mx.gpu(99))


def trained(contexts, hybridize, **trainer_options):
    rng = np.random.default_rng(0)
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Conv2D(8, 3, in_channels=2), gluon.nn.BatchNorm(in_channels=8))
        net.add(gluon.nn.MaxPool2D(), gluon.nn.Dense(3, in_units=32))
    net.initialize(ctx=contexts)
    for parameter in net.collect_params(".*weight").values():
        parameter.set_data(nd.array(rng.standard_normal(parameter.shape)))
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}, **trainer_options)
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    for step in range(6):
        batch = nd.array(rng.standard_normal((4, 2, 6, 6))), nd.array(rng.integers(0, 3, 4))
        parts = zip(*(gluon.utils.split_and_load(x, contexts) for x in batch))
        with autograd.record():
            losses = [loss(net(x), y) for x, y in parts]
        autograd.backward(losses)
        trainer.set_learning_rate(0.1 / (1 + step))
        trainer.step(4)
    scores = net(nd.ones((1, 2, 6, 6), contexts[0]))
    return [
        on(x, contexts[0])
        for x in (scores, *(p.data(contexts[0]) for p in net.collect_params().values()))
    ]


@pytest.mark.parametrize("hybridize", [True, False])
def test_training_reaches_the_weights_of_the_cpu(gpu, hybridize):
    for found, expected in zip(trained([gpu], hybridize), trained([mx.cpu()], hybridize)):
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kvstore", ["device", "local", "nccl"])
def test_training_on_two_devices(gpu, kvstore):
    second = mx.gpu(1) if 1 in devices.opened or devices.count() > 1 else mx.cpu(1)
    pairs = [gpu, second], [mx.cpu(0), mx.cpu(1)]
    for found, expected in zip(trained(pairs[0], True, kvstore=kvstore), trained(pairs[1], True)):
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_module_fits_and_saves(gpu, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 4))
    batches = mx.io.NDArrayIter(x, (x[:, 0] > 0).astype("float32"), 16)
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"), context=gpu)
    module.fit(batches, num_epoch=8, optimizer="adam", optimizer_params={"learning_rate": 0.1})
    on(module.get_outputs()[0], gpu)
    module.save_checkpoint(str(tmp_path / "m"), 0, save_optimizer_states=True)
    loaded = mx.mod.Module.load(str(tmp_path / "m"), 0)
    loaded.bind(batches.provide_data, batches.provide_label, for_training=False)
    assert loaded.score(batches, "acc")[0][1] > 0.9


def test_the_numpy_interface(gpu):
    with mx.np_shape():
        x = mx.np.array(VALUES, ctx=gpu)
        found = mx.np.where(x > 7, x, mx.np.zeros(5, ctx=gpu)).mean(0)[1:, 2] + x[x > 58].sum()
    assert_allclose(on(found, gpu), np.where(VALUES > 7, VALUES, 0).mean(0)[1:, 2] + 59, rtol=1e-6)


@pytest.mark.parametrize("density", [0, 0.3])
def test_sparse_products_and_a_lazy_update(gpu, density):
    rng = np.random.default_rng(0)
    matrix = (rng.standard_normal((6, 9)) * (rng.random((6, 9)) < density)).astype("float32")
    weight = nd.array(table := rng.standard_normal((9, 4)), gpu)
    weight.attach_grad(stype="row_sparse")
    with autograd.record():
        product = nd.sparse.dot(nd.array(matrix, gpu).tostype("csr"), weight)
    product.backward()
    assert_allclose(on(product, gpu), matrix @ table, atol=1e-5)
    nd.sgd_update(weight, weight.grad, lr=0.5, out=weight)
    assert_allclose(on(weight, gpu), table - 0.5 * matrix.T @ np.ones((6, 4)), atol=1e-5)


def test_threads_share_a_block(gpu):
    net = gluon.nn.HybridLambda(lambda F, x: F.softmax(x * 2))
    net.hybridize()
    inputs = [nd.array(VALUES / (n + 1), gpu) for n in range(4)]
    expected, found = [net(x).asnumpy() for x in inputs], [[] for _ in inputs]

    def work(number):
        found[number] += [net(inputs[number]).asnumpy() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(found, [[x] * 20 for x in expected])


@hardware.needed
def test_dlpack_shares_memory_with_cupy(gpu):
    import cupy

    x = nd.array(VALUES, gpu) * 2
    theirs = cupy.from_dlpack(x)
    theirs += 1
    assert_array_equal(on(nd.from_dlpack(theirs) + 1, gpu), 2 * VALUES + 2)
    nd.from_dlpack(x.to_dlpack_for_write())[:] = 3
    assert_array_equal(on(x, gpu), np.full_like(VALUES, 3))


@hardware.needed
def test_data_loader_workers_fork_after_cuda_has_started(gpu):
    nd.ones(3, gpu).wait_to_read()
    dataset = gluon.data.SimpleDataset(list(VALUES)).transform(lambda x: nd.array(x) * 2)
    batches = [
        x.as_in_context(gpu)
        for x in gluon.data.DataLoader(dataset, 1, num_workers=2, pin_memory=True)
    ]
    assert_array_equal(on(nd.concat(*batches, dim=0), gpu), 2 * VALUES)


SCALE = """
template <class T> __global__ void scale(const T *x, T *y, T factor, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) y[at] += factor * x[at];
}
"""


def test_a_module_that_does_not_compile_shows_the_log():
    with pytest.raises(mx.MXNetError, match='"missing" is undefined'):
        mx.rtc.CudaModule("__global__ void kernel() { missing; }")


@hardware.needed
def test_a_users_own_kernel(gpu):
    module = mx.rtc.CudaModule(SCALE, exports=["scale<float>"])
    kernel = module.get_kernel("scale<float>", "const float *x, float *y, float factor, int count")
    x, y = nd.array(VALUES, gpu), nd.ones(VALUES.shape, gpu)
    kernel.launch([x, y, 3.0, x.size], gpu, (2, 1, 1), (32, 1, 1))
    assert_array_equal(y.asnumpy(), 1 + 3 * VALUES)
    with pytest.raises(mx.MXNetError, match="float32"):
        kernel.launch([x.astype("float64"), y, 3.0, x.size], gpu, (2, 1, 1), (32, 1, 1))
