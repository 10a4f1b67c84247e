"""Eager operators on large arrays wait for a read, and no program can tell."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engine.harness import normal

from mxnet import nd
from remx.cpu import plan

SHAPE = (300, 400)


@pytest.fixture(autouse=True)
def default_tier(monkeypatch):
    monkeypatch.delenv("REMX_TIER", raising=False)


def chain(F, a, b, factor):
    return F.tanh(a * b + factor) * b + (a - b) * 2


def test_a_chain_that_recurs_runs_as_one_kernel(monkeypatch):
    runs, forward = [], plan.BoundPlan.forward
    monkeypatch.setattr(plan.BoundPlan, "forward", lambda *a: runs.append(a[0]) or forward(*a))
    a, b = normal(*SHAPE), normal(*SHAPE, stream=1)
    for factor in (0.5, 0.25, 2.0):
        runs.clear()
        result = chain(nd, nd.array(a), nd.array(b), factor).asnumpy()
        np.testing.assert_allclose(result, chain(np, a, b, factor), atol=1e-5)
    assert [len(bound.source.stages[1]) for bound in runs] == [1]


@pytest.mark.parametrize("change", ["add", "fill", "view", "out", "row"])
def test_writing_to_an_operand_does_not_change_the_result(change):
    values = normal(*SHAPE)
    for _ in range(2):
        x = nd.array(values)
        doubled = x * 2
        y = doubled + 1
        for target in (x, doubled):
            if change == "add":
                target += 5
            elif change == "fill":
                target[:] = 0
            elif change == "view":
                target.reshape(-1)[7] = 100
            elif change == "out":
                nd.ones(SHAPE, out=target)
            else:
                target[3] = 9
        np.testing.assert_array_equal(y.asnumpy(), values * 2 + 1)


def test_a_value_that_is_still_held_is_kept_and_stays_writable():
    for _ in range(3):
        held = nd.ones(SHAPE) * 2
        total = (held + 1).sum()
        other = held * 3
        assert total.asscalar() == 3 * held.size
        held += 1
        assert (held.asnumpy() == 3).all() and (other.asnumpy() == 6).all()


def test_a_long_loop_keeps_no_old_values():
    x = nd.ones(SHAPE)
    first = weakref.ref(x._data)
    gc.disable()
    try:
        for _ in range(300):
            x = x + 1
        assert first() is None
    finally:
        gc.enable()
    assert (x.asnumpy() == 301).all()


def test_memory_shared_with_numpy_is_read_at_the_call():
    outside = np.ones(SHAPE, "float32")
    x = nd.from_numpy(outside)
    y = x * 2
    x._data[...] = 0
    assert (y.asnumpy() == 2).all()


def test_threads_may_read_one_result():
    for _ in range(5):
        y = (nd.ones(SHAPE) + 1) * 3
        with ThreadPoolExecutor(4) as pool:
            totals = list(pool.map(lambda n, y=y: (y + n).mean().asscalar(), range(4)))
        assert totals == [6, 7, 8, 9]


def test_waitall_runs_what_is_waiting():
    y = nd.ones(SHAPE) * 2
    assert y._promise.result is None
    nd.waitall()
    assert y._promise.result is not None
