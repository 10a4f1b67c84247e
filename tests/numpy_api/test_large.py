"""Arrays of more than 2**31 elements. Set REMX_TEST_LARGE=1; they need about 7 GB."""

import os
import tracemalloc

import pytest

import mxnet as mx
from mxnet import np, npx

pytestmark = pytest.mark.skipif(
    os.environ.get("REMX_TEST_LARGE") != "1", reason="set REMX_TEST_LARGE=1"
)
COLUMNS = 2**30 + 4
SIZE = 2 * COLUMNS


@pytest.fixture
def x():
    """Zeros, and a 5 in the last place."""
    values = np.zeros((2, COLUMNS), "int8")
    values[-1, -1] = 5
    return values


def test_creation():
    assert np.ones(SIZE, "int8")[-1] == 1
    assert np.full(SIZE, 7, "int8")[2**31] == 7


def test_indexing(x):
    flat = x.reshape(-1)
    assert flat[SIZE - 2 :].tolist() == [0, 5]
    assert flat[np.array([SIZE - 1, 0], "int64")].tolist() == [5, 0]
    assert x[:, -1].tolist() == [0, 5]


def test_elementwise(x):
    assert (x + 1)[:, -1].tolist() == [1, 6]


def test_broadcast(x):
    assert (x * np.array([[2], [3]], "int8"))[:, -1].tolist() == [0, 15]
    assert np.broadcast_to(np.array([[2], [3]], "int8"), x.shape)[:, -1].tolist() == [2, 3]


def test_reductions(x):
    assert (x.sum().item(), x.max(1).tolist()) == (5, [0, 5])
    x.fill(1)
    assert x.sum().item() == SIZE


def test_argmax(x):
    assert x.argmax().item() == SIZE - 1


def test_take(x):
    assert np.take(x.reshape(-1), np.array([SIZE - 1, 2**31], "int64")).tolist() == [5, 0]


def test_concatenate(x):
    joined = np.concatenate([x[0], x[1], np.ones(1, "int8")])
    assert joined[SIZE - 1 :].tolist() == [5, 1]


def test_transpose(x):
    assert x.T[-1].tolist() == [0, 5]


def test_roll_needs_no_memory_beyond_its_output(x):
    tracemalloc.start()
    try:
        rolled = np.roll(x, -(2**31))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (rolled[0, 7].item(), rolled[-1, -1].item()) == (5, 0)
    assert peak < 1.1 * SIZE


def test_gradient_of_roll():
    values = np.zeros(SIZE, "int8")
    values[0] = 3
    values.attach_grad()
    with mx.autograd.record():
        rolled = np.roll(values, 1)
    rolled.backward(values)
    assert values.grad[-2:].tolist() == [0, 3]


def test_save_and_load(x, tmp_path):
    npx.save(tmp_path / "large", x)
    (loaded,) = npx.load(tmp_path / "large")
    (tmp_path / "large").unlink()
    assert loaded.shape == x.shape and loaded[:, -1].tolist() == [0, 5]
