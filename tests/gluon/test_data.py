import multiprocessing
import os
import random
import time

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import data

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are threads here")


def computed(function, length=8):
    return data.SimpleDataset(range(length)).transform(function)


def as_lists(loader):
    return [batch.asnumpy().tolist() for batch in loader]


@pytest.mark.parametrize(
    ("last", "passes"),
    [
        ("keep", [[[0, 1], [2]]] * 2),
        ("discard", [[[0, 1]]] * 2),
        ("rollover", [[[0, 1]], [[2, 0], [1, 2]]]),
    ],
)
def test_the_last_batch(last, passes):
    sampler = data.BatchSampler(data.SequentialSampler(3), 2, last)
    for wanted in passes:
        assert len(sampler) == len(wanted)
        assert list(sampler) == wanted


def test_views_of_a_dataset():
    pairs = data.ArrayDataset(list(range(7)), list("abcdefg"))
    assert list(pairs.shard(3, 1)) == [(3, "d"), (4, "e")]
    assert list(pairs.filter(lambda pair: pair[0] % 2).take(2)) == [(1, "b"), (3, "d")]
    assert pairs.transform_first(lambda n: -n, lazy=False)[2] == (-2, "c")


def test_whole_batches_equal_stacked_samples():
    values = np.arange(30).reshape(10, 3)
    columns = data.ArrayDataset(
        nd.array(values), np.asfortranarray(values, ">f4"), nd.arange(10), values[::-1, 0] > 9
    )
    order = data.BatchSampler([3, 1, -1, 1, 7], 3)
    by_sample = columns.transform(lambda *sample: sample)
    loaders = [data.DataLoader(x, batch_sampler=order) for x in (columns, by_sample)]
    for fast, slow in zip(*loaders, strict=True):
        for a, b in zip(fast, slow, strict=True):
            np.testing.assert_array_equal(a.asnumpy(), b.asnumpy(), strict=True)


def test_samples_of_different_shapes_are_named():
    with pytest.raises(mx.MXNetError, match=r"\(1,\), \(2,\)"):
        list(data.DataLoader(computed(lambda n: nd.ones(n + 1)), 2))


@pytest.mark.parametrize("auto_reload", [False, True])
@pytest.mark.parametrize("threads", [False, True])
def test_workers_keep_the_order_and_then_stop(threads, auto_reload):
    dataset = computed(lambda n: nd.array([n]) * 2, 5)
    loader = data.DataLoader(
        dataset, 2, num_workers=2, thread_pool=threads, auto_reload=auto_reload
    )
    next(iter(loader))
    for _ in range(2):
        assert as_lists(loader) == [[[0], [2]], [[4], [6]], [[8]]]
    del loader
    assert not multiprocessing.active_children()


@needs_fork
@pytest.mark.parametrize(
    "draw", [random.random, lambda: np.random.rand(), lambda: nd.random.uniform().asscalar()]
)
def test_workers_draw_different_numbers_that_a_seed_repeats(draw):
    loader = data.DataLoader(computed(lambda _: draw(), 4), 1, num_workers=2)
    mx.random.seed(1)
    first, second = as_lists(loader), as_lists(loader)
    assert len(np.unique(first + second)) == 8
    mx.random.seed(1)
    assert as_lists(loader) == first


@pytest.mark.parametrize("threads", [False, True])
def test_an_error_in_a_worker_is_raised(threads):
    with pytest.raises(ZeroDivisionError):
        list(
            data.DataLoader(computed(lambda n: 1 / (n - 5)), 2, num_workers=2, thread_pool=threads)
        )


@needs_fork
def test_a_dead_worker_is_an_error():
    with pytest.raises(mx.MXNetError, match="died with exit code 3"):
        list(data.DataLoader(computed(lambda n: n if n < 5 else os._exit(3)), 2, num_workers=2))


@needs_fork
def test_a_stuck_worker_is_an_error():
    with pytest.raises(multiprocessing.TimeoutError, match="timeout"):
        list(data.DataLoader(computed(lambda _: time.sleep(60)), 2, num_workers=1, timeout=0.1))
    assert not multiprocessing.active_children()
