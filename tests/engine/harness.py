"""Running one function over tensors in both tiers."""

import os
from contextlib import contextmanager
from unittest import mock

import numpy as np

from remx.cpu.target import host_target, portable_target
from remx.runtime import Array, Function, Variable, backward, seed
from remx.runtime.mode import MODE

COMPILED_ON = "cpu"
TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-11}


@contextmanager
def tier(name, **environment):
    with mock.patch.dict(os.environ, REMX_TIER=name, **environment):
        yield


def array(values):
    device = COMPILED_ON if os.environ.get("REMX_TIER") == "compile" else "cpu"
    return Array._adopt(np.array(values, order="C"), device)


def run(function, values, gradients=False, accumulate=False):
    """The results and, if asked for, the gradient of each float input under fixed heads."""
    arrays = [array(value) for value in values]
    buffers = []
    for x in arrays if gradients else ():
        if x._spec.dtype.kind in "fV":
            buffers.append(array(np.full(x._spec.shape, 0.5, x._spec.dtype)))
            x._source = (Variable(x._spec, buffers[-1], accumulate), 0)
    seed(0)
    MODE.recording = gradients
    try:
        outputs = function(arrays, kind=Array)
    finally:
        MODE.recording = False
    results = [output._read().copy() for output in outputs]
    if buffers:
        generator = np.random.default_rng(1)
        heads = [array(generator.uniform(-1, 1, y.shape).astype(y.dtype)) for y in results]
        backward(outputs, heads)
    return results + [buffer._read() for buffer in buffers]


def assert_close(actual, expected, slack=1):
    """Same dtype, shape, NaNs and infinities; numbers agree relative to the largest."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fV":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = TOLERANCES[expected.dtype.itemsize] * slack
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1e-30))
    np.testing.assert_allclose(
        actual.astype("float64"), expected.astype("float64"), rtol=0, atol=tolerance * scale
    )


def assert_tiers_agree(body, *inputs, stable=(), slack=1, **options):
    """Each of `inputs` is one call's arrays. Later calls meet the plans of the earlier ones."""
    interpreted, compiled = Function(body), Function(body, stable=stable)
    for values in inputs:
        with tier("interpret"):
            expected = run(interpreted, values, **options)
        with tier("compile"):
            actual = run(compiled, values, **options)
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted, slack)
    return compiled


def normal(*shape, dtype="float32", stream=0):
    return np.random.default_rng([stream, *shape]).standard_normal(shape).astype(dtype)


def borrow_lanes(isa, monkeypatch):
    """LLVM splits or widens the vectors to fit this processor, so the templates run anywhere."""
    other = portable_target(isa)
    borrowed = host_target()._replace(vector_bytes=other.vector_bytes, registers=other.registers)
    monkeypatch.setattr("remx.cpu.plan_cache.host_target", lambda: borrowed)
