import copy
import inspect
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import _fluent, nd
from mxnet._namespaces import public_names


def test_dtypes():
    assert nd.array(np.arange(3)).dtype is np.float32
    assert nd.array(nd.ones(1, dtype="int8")).dtype is np.int8
    assert nd.array([2**53 + 1], dtype="int64").asscalar() == 2**53 + 1
    assert nd.full(2, 2.9, dtype=np.int32).asnumpy().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nd.array([[1], [2, 3]]), "rectangular"),
        (lambda: nd.array(None), "real numbers"),
        (lambda: nd.array([1j]), "real numbers"),
        (lambda: nd.zeros((2, -1)), "negative"),
        (lambda: nd.zeros(2.5), "integers"),
        (lambda: nd.zeros(2, dtype="complex64"), "dtype"),
        (lambda: nd.zeros((2**40, 2**20)), "no memory"),
        (lambda: nd.zeros(2, mx.gpu(99)), "cannot be used"),
        (lambda: nd.ones(2).as_in_context(mx.gpu(99)), "cannot be used"),
        (lambda: nd.random.uniform(ctx=mx.gpu(99)), "cannot be used"),
        (lambda: nd.relu(np.ones(2)), "input 'data' must be an NDArray"),
        (lambda: nd.sum(nd.ones(2), 0, axis=0), "given twice"),
        (lambda: nd.sum(nd.ones(2), axes=0), "unknown argument 'axes'"),
        (lambda: nd.relu(nd.ones(2), out=nd.ones(3)), "`out` has shape"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        make()


def test_contexts():
    with mx.cpu(2):
        x = nd.ones(2)
        assert nd.random.normal(shape=2).context == mx.cpu(2)
    assert mx.current_context() == mx.cpu()
    assert (x + 1).context == x.sum().context == x[0].context == mx.cpu(2)
    assert x.as_in_context(mx.cpu(2)) is x
    for name in ("cpu_pinned", "cpu_shared"):
        moved = x.as_in_context(mx.Context(name))
        assert (moved.context.device_type, (moved * 2).context) == (name, mx.cpu())
    assert pickle.loads(pickle.dumps(mx.gpu(1))) == mx.gpu(1)


def test_out_gives_shape_and_dtype():
    out = nd.zeros((2, 3), dtype="float64")
    row = out[1]
    assert nd.random.uniform(1, 2, out=out) is out
    assert (row.asnumpy() >= 1).all()
    assert (row.asnumpy() != row.asnumpy().astype("float32")).any()


def test_attributes_may_be_positional_and_inputs_named():
    x = nd.array([[1, 5], [3, 2]])
    assert x.clip(2, 4).asnumpy().tolist() == [[2, 4], [3, 2]]
    assert nd.broadcast_sub(rhs=x, lhs=x * 2).asnumpy().tolist() == x.asnumpy().tolist()
    assert list(inspect.signature(nd.clip).parameters)[:3] == ["data", "a_min", "a_max"]


def test_names():
    assert public_names("_contrib_fft") == [("contrib", "fft")]
    assert public_names("_random_uniform") == [("_internal", "_random_uniform")]
    assert public_names("_random_uniform_like") == [("random", "uniform_like")]
    assert public_names("_npi_add") == []
    assert [name for name in _fluent.FLUENT_METHODS if not hasattr(nd.NDArray, name)] == []
    assert "relu" in vars(nd) and "gemm2" in vars(nd.linalg)


def test_seeds():
    def draw(ctx):
        return mx.random.uniform(shape=4, ctx=ctx).asnumpy().tolist()

    mx.random.seed(7)
    first, other = draw(mx.cpu()), draw(mx.cpu(1))
    mx.random.seed(7)
    assert draw(mx.cpu()) == first != other
    mx.random.seed(7, mx.cpu()), mx.random.seed(7, mx.cpu(1))
    assert draw(mx.cpu()) == draw(mx.cpu(1))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickles_are_independent(duplicate):
    x = nd.array([[1, 2]], mx.cpu(1), "int32")
    y = duplicate(x)
    x[:] = 0
    y += 1
    assert (y.asnumpy().tolist(), y.dtype, y.context) == ([[2, 3]], np.int32, mx.cpu())


def test_save_and_load(tmp_path):
    path = tmp_path / "arrays.params"
    nd.save(path, {"a": nd.eye(2)[1], "scalar": nd.array(5)})
    for loaded in (nd.load(path), nd.load_frombuffer(path.read_bytes())):
        assert {k: x.asnumpy().tolist() for k, x in loaded.items()} == {"a": [0, 1], "scalar": 5}
    with pytest.raises(TypeError, match="item 0"):
        nd.save(path, [np.ones(2)])
    assert len(nd.load(path)) == 2


def test_dlpack_shares_memory():
    x = nd.zeros(3)
    y, outside = nd.from_dlpack(x.to_dlpack_for_write()), np.from_dlpack(x)
    y[0] = 1
    x += 1
    assert y.asnumpy().tolist() == outside.tolist() == [2, 1, 1]


def test_from_numpy_takes_the_memory_over():
    values = np.zeros(2, "int32")
    nd.from_numpy(values)[0] = 4
    assert values.tolist() == [4, 0] and not values.flags.writeable
    with pytest.raises(ValueError, match="writable"):
        nd.from_numpy(np.frombuffer(bytes(8), "float32"))


def test_python_values():
    assert float(nd.array([[1.5]])) == 1.5 and not nd.zeros(1) and not nd.array([])
    assert repr(nd.ones((1, 2))) == "\n[[1. 1.]]\n<NDArray 1x2 @cpu(0)>"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(nd.ones(2))


def test_moveaxis():
    assert nd.moveaxis(nd.ones((2, 3, 4)), [0, -1], [1, 0]).shape == (4, 2, 3)


def test_use_np_shape_covers_a_class():
    @mx.use_np_shape
    class Probe:
        @property
        def active(self):
            return mx.is_np_shape()

    assert Probe().active and not mx.is_np_shape()


def test_an_array_stands_for_its_dtype():
    assert nd.ones(2).astype(nd.ones(3, dtype="int8")).dtype == np.int8
