"""One measurement of one contestant, in a process of its own.

Reads job.json in the folder given, and writes result.json and outputs.npz there.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import networks
from benchmarks.layers import leaves, normal
from benchmarks.sparse import SPARSE_WORKLOADS, Sparse
from benchmarks.workloads import (
    GPU_WORKLOADS,
    SEED,
    WORKLOADS,
    Sizes,
    Training,
    Workload,
    inference,
)

CHECKED_STEPS = 3
TURNS = 8
# Longer training on one batch drives gradients to denormal numbers, which are slow.
MOST_STEPS = 216


def time_workload(
    framework: ModuleType,
    folder: Path,
    settings: dict[str, Any],
    name: str,
    sizes: dict[str, int],
    seconds: float,
) -> dict[str, Any] | None:
    """Time the first call; then, unless `seconds` is 0, warm up and time for about that long."""
    prepare = getattr(framework, "prepare_sparse" if name in SPARSE_WORKLOADS else "prepare", None)
    if prepare is None:
        return None
    workload = (WORKLOADS | GPU_WORKLOADS | SPARSE_WORKLOADS)[name](Sizes(**sizes))
    trial = prepare(workload, **settings)
    if trial is None:
        return None
    training = workload.is_step if isinstance(workload, Sparse) else isinstance(workload, Training)
    result: dict[str, Any] = {"flops": workload.flops, "training": training}
    _release(workload)

    start = time.perf_counter()
    trial.optimize()
    outputs = trial.run()
    result["first_call_s"] = time.perf_counter() - start
    checked = [np.array(trial.to_numpy(output)) for output in outputs]
    del outputs
    if result["training"]:
        later = [trial.to_numpy(trial.run()[0]).item() for _ in range(CHECKED_STEPS - 1)]
        checked = [np.array([checked[0].item(), *later])]
    if seconds:
        times = _in_turns(trial.run, seconds, MOST_STEPS if training else sys.maxsize)
        result |= {"median_ms": 1000 * statistics.median(times), "calls": len(times)}
    result["peak_rss_mb"] = _peak_rss_bytes() / 2**20
    if not result["training"]:  # Warm calls may take another path than the first one.
        checked += map(trial.to_numpy, trial.run())
    np.savez(folder / "outputs.npz", *checked)
    return result


def time_new_sizes(
    framework: ModuleType,
    folder: Path,
    settings: dict[str, Any],
    kind: str,
    count: int,
    checkpoint: str | None = None,
) -> dict[str, Any]:
    """Call one hybridized network once on each of `count` image sizes or sequence lengths."""
    rng = np.random.default_rng(SEED)
    if kind == "images":
        layers, sides = networks.small_detector(), range(24, 224)
        shapes = [(1, 3, height, width) for height in sides for width in sides]
    else:
        layers, shapes = networks.encoder(6, 768), [(1, length, 768) for length in range(8, 256)]
    if checkpoint:
        files = f"{checkpoint}-symbol.json", ["data"], f"{checkpoint}-0000.params"
        net = framework.gluon.SymbolBlock.imports(*files)
    else:
        net = framework.build(inference(layers, shapes[0]).layers)
    net.hybridize(**settings)
    times, outputs = [], []
    for choice in rng.choice(len(shapes), count, replace=False):
        data = framework.nd.array(normal(rng, shapes[choice]))
        data.wait_to_read()
        start = time.perf_counter()
        results = net(data)
        outputs += [x.asnumpy() for x in (results if isinstance(results, list) else [results])]
        times.append(time.perf_counter() - start)
    np.savez(folder / "outputs.npz", *outputs)
    return {"total_s": sum(times), "median_ms": 1000 * statistics.median(times)}


def time_library(
    framework: ModuleType,
    folder: Path,
    settings: dict[str, Any],
    name: str,
    sizes: dict[str, int],
    seconds: float,
) -> dict[str, Any]:
    """Warm a library's job up, and time it for about `seconds`."""
    run, values_to_compare = framework.JOBS[name](**sizes, **settings)
    np.savez(folder / "outputs.npz", *values_to_compare())
    median_ms = 1000 * statistics.median(_in_turns(run, seconds, MOST_STEPS))
    return {"median_ms": median_ms, "peak_rss_mb": _peak_rss_bytes() / 2**20}


def _release(workload: Workload) -> None:
    """Keep our own copy of the data, and the work of building a model, out of the peak RSS."""
    workload.inputs = []
    for layer in leaves(getattr(workload, "layers", ())):
        layer.weights = dict.fromkeys(layer.weights, np.empty(0))
    gc.collect()
    with suppress(OSError):  # Only Linux can reset the peak; see proc(5).
        Path("/proc/self/clear_refs").write_text("5")


def _in_turns(run: Callable[[], object], seconds: float, most: int) -> list[float]:
    """Warm up, then time calls in turns with the other contestants: a machine's speed drifts."""
    is_quick = min(_repeat(run, seconds / 2, most, least=3)) < seconds / TURNS
    times = []
    for _ in range(TURNS):
        os.kill(os.getpid(), signal.SIGSTOP)  # This also stops threads that spin.
        if is_quick:
            _repeat(run, seconds / TURNS / 3, most // TURNS // 3)
        times += _repeat(run, seconds / TURNS, most // TURNS)
    return times


def _repeat(run: Callable[[], object], seconds: float, most: int, least: int = 1) -> list[float]:
    times, deadline = list[float](), time.perf_counter() + seconds
    while len(times) < least or (len(times) < most and time.perf_counter() < deadline):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def _peak_rss_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts at the peak of the parent process.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    framework = importlib.import_module(f"benchmarks.frameworks.{job.pop('framework')}")
    tasks = {"workload": time_workload, "new_sizes": time_new_sizes, "library": time_library}
    task = tasks[job.pop("task")]
    result = task(framework, folder, **job)
    (folder / "result.json").write_text(
        json.dumps(result and result | {"version": framework.VERSION})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
