"""A plan that is read from disk does what the one that was written did."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from engine.harness import assert_close, assert_tiers_agree, normal, run, tier
from engine.random_graphs import random_body, random_inputs
from engine.test_caches import TRAINING_RUN, counted, detector

import mxnet as mx
import remx.primitives as P
from mxnet import nd
from remx.cpu import machine_code, plan
from remx.primitives.sorting import Sort
from remx.runtime import Function


@pytest.fixture
def lowerings(monkeypatch, tmp_path):
    monkeypatch.setenv("REMX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("remx.cpu.plan_cache._LEAST_NODES", 0)
    return counted(monkeypatch, plan, "lower")


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(seed, lowerings):
    inputs = random_inputs(seed, "float64")
    for _ in range(2):
        assert_tiers_agree(random_body(seed), inputs, gradients=seed % 2, stable=[1], slack=100)


def test_constants_and_numpy_calls_are_recalled(lowerings):
    def body(x, scale=1):
        table = P.constant(np.arange(6.0) * scale, x.dtype)
        return [P.Tensor(Sort(descending=False), (x * table,)) + 1]

    x = normal(4, 6)
    for scale, count in ((1, 1), (2, 2), (1, 2), (2, 2)):
        with tier("compile"):
            (result,) = run(Function(lambda x, scale=scale: body(x, scale)), [x])
        assert_close(result, np.sort(x * np.arange(6, dtype="f") * scale) + 1)
        assert len(lowerings) == count


@pytest.mark.parametrize("setting", [{"MXNET_USE_FUSION": "0"}, {"MXNET_FUSION_VERBOSE": "1"}])
def test_settings_are_part_of_the_key(setting, lowerings):
    for environment in ({}, {}, setting):
        with tier("compile", **environment):
            run(Function(lambda x: [P.exp(x) * x]), [normal(5)])
    assert len(lowerings) == 2


def test_a_plan_whose_kernels_are_gone_is_made_again(lowerings, monkeypatch):
    for _ in range(2):
        with tier("compile"):
            assert_close(run(Function(lambda x: [x * x]), [normal(5)])[0], normal(5) ** 2)
        monkeypatch.setattr(machine_code, "recall", lambda key: None)
    assert len(lowerings) == 2


def test_the_profiler_runs_a_recalled_plan_on_the_weights_that_it_packed(lowerings):
    net, image = detector(), nd.array(normal(1, 3, 30, 30))
    with tier("compile"):
        for _ in range(2):
            net.hybridize()
            expected = net(image).asnumpy()
        mx.profiler.set_config(profile_symbolic=True, aggregate_stats=True, filename=os.devnull)
        mx.profiler.set_state("run")
        try:
            assert np.array_equal(net(image).asnumpy(), expected)
        finally:
            mx.profiler.set_state("stop")
    assert "Convolution" in mx.profiler.dumps(reset=True)


def test_every_process_lays_a_plan_out_alike(tmp_path):
    """The profiler relies on it, when it plans again what another process has planned."""
    contents = []
    for seed in "12":
        settings = {"REMX_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": seed, "REMX_TIER": ""}
        subprocess.run([sys.executable, "-c", TRAINING_RUN], env=os.environ | settings, check=True)
        files = {path: path.read_bytes()[32:] for path in tmp_path.iterdir()}
        contents.append({path: text for path, text in files.items() if text.startswith(b"[[")})
        for path in contents[-1]:
            path.unlink()
    assert contents[0] and contents[0] == contents[1]


def test_elementwise_functions_of_one_name_are_one_function():
    functions = [x for x in gc.get_objects() if type(x) is P.Elementwise and x.lowering]
    opaque = {x.name for x in gc.get_objects() if type(x) is P.Elementwise and not x.lowering}
    names = [x.name for x in functions]
    assert len(names) == len(set(names) - opaque) > 40
