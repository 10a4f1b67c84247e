"""Reuse of plans, kernels and prepared weights, and results that depend on none of it."""

import os
import subprocess
import sys

import numpy as np
import pytest
from engine.harness import assert_close, normal, tier

import mxnet as mx
from mxnet import nd
from mxnet.gluon import nn
from remx import disk_cache
from remx.cpu import machine_code, plan
from remx.operators import eager
from remx.runtime import function

TRAINING_RUN = """
import hashlib
import mxnet as mx
from mxnet.gluon import nn

mx.random.seed(3)
net = nn.HybridSequential()
net.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
net.add(nn.Conv2D(32, 3, padding=1), nn.Dropout(0.3), nn.Dense(10))
net.initialize()
net.hybridize()
trainer = mx.gluon.Trainer(net.collect_params(), "adam")
for _ in range(2):
    with mx.autograd.record():
        loss = mx.nd.log_softmax(net(mx.nd.random.normal(shape=(32, 3, 32, 32))))[:, 0]
    loss.backward()
    trainer.step(32)
weights = b"".join(p.data().asnumpy().tobytes() for p in net.collect_params().values())
print(hashlib.sha256(weights).hexdigest())
"""


def digest(cache, threads):
    settings = {"REMX_CACHE_DIR": str(cache), "OMP_NUM_THREADS": str(threads), "REMX_TIER": ""}
    command = [sys.executable, "-c", TRAINING_RUN]
    return subprocess.check_output(command, env=os.environ | settings, text=True, timeout=120)


def test_a_seeded_run_has_the_same_bits_whatever_the_threads_and_the_cache(tmp_path):
    cold = digest(tmp_path, 1)
    assert digest(tmp_path, 2) == digest(tmp_path, 3) == cold
    kernels = sorted(tmp_path.iterdir())
    assert len(kernels) > 10
    kernels[0].write_bytes(b"")
    kernels[1].write_bytes(kernels[2].read_bytes())
    kernels[2].write_bytes(kernels[2].read_bytes()[:-9])
    kernels[3].write_bytes(
        kernels[3].read_bytes()[:200] + bytes(50) + kernels[3].read_bytes()[250:]
    )
    assert digest(tmp_path, 2) == cold


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("REMX_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(machine_code, "_loaded", type(machine_code._loaded)())
    with tier("compile"):
        assert (nd.full((3, 11, 2), 2.0) ** 3).sum().asscalar() == 8 * 66


def test_the_cache_drops_its_oldest_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("REMX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "_MOST_BYTES", 2500)
    monkeypatch.setattr(disk_cache, "_WRITES_PER_SWEEP", 1)
    (tmp_path / "notes.txt").write_text("not ours" * 1000)
    for number in range(4):
        disk_cache.write(str(number), bytes(1000))
        os.utime(tmp_path / f"{number}.kernel", (number, number))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2.kernel", "3.kernel", "notes.txt"]


def detector():
    net = nn.HybridSequential()
    net.add(
        nn.Conv2D(10, 3), nn.PReLU(), nn.MaxPool2D(2, ceil_mode=True), nn.Conv2D(16, 3, padding=1)
    )
    net.add(nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(32, 3, strides=2), nn.Conv2D(4, 1))
    net.initialize(mx.init.Xavier())
    net(nd.ones((1, 3, 20, 20)))
    return net


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(name) or original(*a, **k))
    return calls


def test_new_image_sizes_need_neither_a_trace_nor_a_kernel(monkeypatch):
    net, generator = detector(), np.random.default_rng(0)
    images = [normal(1, 3, *generator.integers(60, 200, 2).tolist()) for _ in range(30)]
    with tier("interpret"):
        expected = [net(nd.array(image)).asnumpy() for image in images]
    monkeypatch.delenv("REMX_TIER", raising=False)
    traces, loads = (
        counted(monkeypatch, function, "trace"),
        counted(monkeypatch, machine_code, "load_all"),
    )
    net.hybridize()
    for number, (image, wanted) in enumerate(zip(images, expected)):
        if number == 5:
            assert traces and loads
            traces.clear(), loads.clear()
        assert_close(net(nd.array(image)).asnumpy(), wanted)
    assert not traces and not loads


@pytest.mark.parametrize("write", ["set_data", "in place", "view", "outside"])
def test_weights_are_packed_once_and_again_when_written(write, monkeypatch):
    net, image = detector(), nd.array(normal(1, 3, 30, 30))
    weight = net[3].weight
    outside = np.from_dlpack(weight.data()) if write == "outside" else None
    packings = counted(monkeypatch, plan.BoundPlan, "prepare")
    net.hybridize()
    with tier("compile"):
        before = [net(image).asnumpy() for _ in range(3)][-1]
        assert len(packings) == (3 if write == "outside" else 1)
        if write == "set_data":
            weight.set_data(weight.data() * 2)
        elif write == "in place":
            weight.data()[:] *= 2
        elif write == "view":
            weight.data().reshape(-1)[:500] = 1
        else:
            np.ctypeslib.as_array(np.ctypeslib.as_ctypes(weight.data()._data))[:] *= 2
            assert np.array_equal(outside, weight.data().asnumpy())
        after = net(image).asnumpy()
    net.hybridize(False)
    assert_close(after, net(image).asnumpy())
    assert not np.allclose(before, after)


def test_batch_norm_is_folded_into_the_convolution(capfd):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 1), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(8, 1))
    net.initialize()
    net.hybridize()
    with tier("compile", MXNET_FUSION_VERBOSE="1"):
        net(nd.ones((1, 4, 5, 5))).wait_to_read()
    product, _ = [line for line in capfd.readouterr().err.splitlines() if "tiles" in line]
    assert "add" in product and "select" in product and "mul" not in product


@pytest.mark.parametrize(("forced", "kept"), [("compile", 3), ("interpret", 5)])
def test_functions_for_attributes_that_keep_changing_are_dropped(forced, kept, monkeypatch):
    monkeypatch.setenv("REMX_TIER", forced)
    for name, value in {
        "_MOST_PLANNED": 3,
        "_MOST_TRACED": 5,
        "_functions": {},
        "_newest": {},
    }.items():
        monkeypatch.setattr(eager, name, value)
    for size in range(20, 30):
        assert nd.random.uniform(shape=size).shape == (size,)
    assert len(eager._functions) == kept


def test_plans_for_other_sizes_share_the_packed_weights(monkeypatch):
    net = nn.Dense(64, flatten=False, in_units=48)
    net.initialize()
    net.hybridize()
    weight, packings = net.weight.data().asnumpy(), counted(monkeypatch, plan.BoundPlan, "prepare")
    with tier("compile"):
        for rows in (24, 48, 200):
            assert_close(net(nd.array(x := normal(rows, 48))).asnumpy(), x @ weight.T)
    assert len(packings) == 1
