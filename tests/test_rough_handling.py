"""Threads, forks, a shared kernel cache, Ctrl-C, and saves that fail half way."""

import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")


def start(script, folder, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", "import mxnet as mx\n" + textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | {"REMX_TIER": "compile", "OMP_NUM_THREADS": "2"} | variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        return process.communicate(timeout=120)[0].split(), process.returncode
    finally:
        process.kill()


@pytest.mark.parametrize("tier", ["interpret", "compile"])
def test_eight_threads_share_a_block_from_its_first_call(tier, monkeypatch):
    monkeypatch.setenv("REMX_TIER", tier)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(8, 3, in_channels=2), gluon.nn.GlobalAvgPool2D())
    net.initialize(mx.init.One())
    net.hybridize(static_alloc=True)

    def work(value):
        inputs = (nd.full((1 + step % 3, 2, 5 + value, 9), value) for step in range(20))
        return np.concatenate([net(x).asnumpy().ravel() for x in inputs])

    with ThreadPoolExecutor(8) as pool:
        for value, results in enumerate(pool.map(work, range(8))):
            np.testing.assert_allclose(results, 18 * value, rtol=1e-5)


@posix
def test_parent_and_child_compile_and_compute_after_a_fork(tmp_path):
    script = """
        import os
        x = mx.nd.ones((300, 300))
        y = mx.nd.dot(x, x) + 1
        child = os.fork()
        os.write(1, b"%d " % mx.nd.dot(abs(y), x).max().asscalar())
        child and os.wait()
    """
    assert finish(start(script, tmp_path)) == (["90300", "90300"], 0)


def test_processes_fill_one_kernel_cache_at_once_and_survive_its_damage(tmp_path):
    script = "print(mx.nd.dot(mx.nd.ones((40, 50)), mx.nd.ones((50, 60))).sum().asscalar())"
    processes = [start(script, tmp_path, REMX_CACHE_DIR="cache") for _ in range(3)]
    assert list(map(finish, processes)) == [(["120000.0"], 0)] * 3
    kernels = list((tmp_path / "cache").iterdir())
    assert {path.suffix for path in kernels} == {".kernel"}
    for path in kernels:
        path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    assert finish(start(script, tmp_path, REMX_CACHE_DIR="cache")) == (["120000.0"], 0)


@posix
def test_ctrl_c_leaves_the_engine_usable(tmp_path):
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = mx.nd.ones((1000, 1000))
        mx.nd.dot(x, x).wait_to_read()
        try:
            print(flush=True)
            while True:
                mx.nd.dot(x, x).wait_to_read()
        except KeyboardInterrupt:
            print(mx.nd.dot(x, x * 2).min().asscalar())
    """
    process = start(script, tmp_path)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process) == (["2000.0"], 0)


SAVES = """
    import os, pathlib, resource, signal
    net = mx.gluon.nn.Dense(50, in_units=50)
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((1, 50)))
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    module = mx.mod.Module(net(mx.sym.var("data")), label_names=None)
    module.bind([("data", (1, 50))])
    module.init_params()
    module.init_optimizer(optimizer="adam")
    module.forward(mx.io.DataBatch([mx.nd.ones((1, 50))]))
    module.backward([mx.nd.ones((1, 50))])
    module.update()
    saves = [
        lambda: net.save_parameters("a"), lambda: net.export("b"), lambda: net.save("c"),
        lambda: trainer.save_states("d"), lambda: module.save_checkpoint("e", 0),
        lambda: module.save_optimizer_states("f"), lambda: mx.npx.save("g", mx.np.ones(99)),
    ]
    for save in saves:
        save()
    before = {path: path.read_bytes() for path in pathlib.Path().iterdir()}
    for save in saves:
        for on_overflow in signal.SIG_IGN, signal.SIG_DFL:  # A full disk, and a kill.
            if not os.fork():
                signal.signal(signal.SIGXFSZ, on_overflow)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
                try:
                    save()
                except (mx.MXNetError, OSError):
                    os._exit(3)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    assert all(path.read_bytes() == content for path, content in before.items())
"""


@posix
def test_a_full_disk_or_a_kill_during_a_save_leaves_the_previous_file(tmp_path):
    endings = ["3", str(-signal.SIGXFSZ)] * 7
    assert finish(start(SAVES, tmp_path, REMX_TIER="interpret")) == (endings, 0)
