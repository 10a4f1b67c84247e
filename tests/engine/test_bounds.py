"""Generated code touches nothing outside its arrays: here each lies against a page that faults."""

import ctypes
import math
import mmap
import sys

import numpy as np
import pytest
from engine import harness, test_contractions
from engine.random_graphs import random_body, random_inputs
from engine.test_random_graphs import seeds

import remx.primitives as P
from remx.cpu import plan

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


@pytest.fixture(autouse=True, params=["start", "end"])
def guard_pages(request, monkeypatch):
    def allocate(shape, dtype):
        size, page = math.prod(shape) * dtype.itemsize, mmap.PAGESIZE
        inside = -(-size // page) * page
        memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), "uint8")
        memory[:] = 0xFF  # A NaN, which shows if something is read before it is written.
        for guard in (0, page + inside):
            address = ctypes.c_void_p(memory.ctypes.data + guard)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        return np.ndarray(shape, dtype, memory, page + (inside - size) * (request.param == "end"))

    def array(values):
        values = np.asarray(values)
        guarded = allocate(values.shape, values.dtype)
        guarded[...] = values
        return harness.Array._adopt(guarded, "cpu")

    monkeypatch.setattr(plan, "allocate", allocate)
    monkeypatch.setattr(harness, "array", array)


@seeds(0)
def test_random_graphs(seed):
    inputs = random_inputs(seed, "float64")
    harness.assert_tiers_agree(random_body(seed), inputs, gradients=True, slack=100)


@pytest.mark.parametrize("isa", ["avx2", "avx512"])
@pytest.mark.parametrize("name", test_contractions.CONVOLUTIONS)
def test_convolutions(name, isa, monkeypatch):
    harness.borrow_lanes(isa, monkeypatch)
    test_contractions.test_convolution_and_both_gradients(name)


@pytest.mark.parametrize("sizes", [(2, 1, 2), (5, 7, 3), (49, 800, 50), (7, 33, 300)], ids=str)
def test_matrix_products(sizes):
    test_contractions.test_matrix_product_with_an_epilogue(*sizes, transposed=False)


@pytest.mark.parametrize("shape", [(2, 257), (9, 256), (67, 2051), (300, 4100)], ids=str)
def test_wide_columns(shape):
    def body(x):
        doubled = x * 2
        return [P.reduce_sum(doubled, 0), P.reduce_max(x, 0), P.reduce_sum(x > 3, 0), doubled]

    harness.assert_tiers_agree(body, [harness.normal(*shape)], [harness.normal(70, 300)])
