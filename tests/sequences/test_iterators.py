"""The iterators over arrays, and those over other iterators."""

import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet.io import DataDesc, NDArrayIter, PrefetchingIter, ResizeIter


def one_pass(batches):
    found = [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
    batches.reset()
    return found


@pytest.mark.parametrize(
    ("handle", "first", "second"),
    [
        ("pad", [([0, 1, 2], 0), ([3, 0, 1], 2)], [([0, 1, 2], 0), ([3, 0, 1], 2)]),
        ("discard", [([0, 1, 2], 0)], [([0, 1, 2], 0)]),
        ("roll_over", [([0, 1, 2], 0)], [([3, 0, 1], 1)]),
    ],
)
def test_the_last_batch(handle, first, second):
    batches = NDArrayIter(np.arange(4), batch_size=3, last_batch_handle=handle)
    assert [one_pass(batches), one_pass(batches)] == [first, second]


@pytest.mark.parametrize("batch_size", [3, 16])
def test_rolling_over_loses_no_sample(batch_size):
    batches = NDArrayIter(np.arange(7), None, batch_size, True, "roll_over")
    seen = [x for _ in range(batch_size) for values, _ in one_pass(batches) for x in values]
    assert np.bincount(np.array(seen, int)).tolist() == [batch_size] * 7


def test_shuffling_keeps_labels_with_their_data_and_their_dtype():
    labels = mx.nd.array(np.arange(9) + 2**40, dtype="int64")
    for batch in NDArrayIter(np.arange(9), labels, 4, shuffle=True):
        assert (batch.label[0].asnumpy() - 2**40 == batch.data[0].asnumpy()).all()


def test_too_few_labels_are_refused():
    with pytest.raises(ValueError, match="same number of samples"):
        NDArrayIter(np.ones(4), np.ones(3))


def test_surplus_labels_are_left_with_a_warning():
    with pytest.warns(UserWarning, match="the first 3 are used"):
        batches = NDArrayIter(np.ones(3), np.arange(4), 2)
    assert [batch.label[0].asnumpy().tolist() for batch in batches] == [[0, 1], [2, 0]]


def test_resizing_restarts_the_source():
    batches = ResizeIter(NDArrayIter(np.arange(2)), 3, reset_internal=False)
    assert [x for _ in range(2) for (x,), _ in one_pass(batches)] == [0, 1, 0, 1, 0, 1]


def test_prefetching_joins_and_renames():
    sources = [NDArrayIter(np.arange(3) * factor, batch_size=2) for factor in (1, 2)]
    batches = PrefetchingIter(sources, rename_data=[{"data": "a"}, {"data": "b"}])
    assert batches.provide_data == [("a", (2,)), ("b", (2,))]
    assert one_pass(batches) == one_pass(batches) == [([0, 1], 0), ([2, 0], 1)]
    assert next(batches).data[1].asnumpy().tolist() == [0, 2]


def test_prefetching_passes_errors_on():
    class Broken(NDArrayIter):
        def next(self):
            raise OSError("unreadable")

    with pytest.raises(OSError, match="unreadable"):
        next(PrefetchingIter(Broken(np.ones(2))))


def test_a_description_survives_pickling():
    copy = pickle.loads(pickle.dumps(DataDesc("x", (2, 3), np.int32, "TN")))
    assert (*copy, copy.dtype, copy.layout) == ("x", (2, 3), np.int32, "TN")
