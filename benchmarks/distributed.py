"""Time two workers on this machine, and project what more of them would cost."""

from __future__ import annotations

import argparse
import json
import math
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mxnet as mx
from benchmarks import contestants
from benchmarks.contestants import OURS, ROOT, Contestant, MeasurementError, positive
from mxnet.kvstore import buckets

WORKERS = (8, 16, 32, 64, 128, 256)
PATHS = {
    "shared memory": {"UCX_TLS": "self,sm"},
    "TCP": {  # Through libfabric, as UCX cannot connect over the loopback device.
        "MPIR_CVAR_NOLOCAL": "1",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    },
}
GLOO_BUCKETS = {"each tensor": 0, "25 MB buckets": 25 << 20, "one flat tensor": 1 << 30}
_PATIENCE_SECONDS = 900


def gradient_shapes(name: str) -> list[tuple[int, ...]]:
    net = mx.gluon.model_zoo.vision.get_model(name)
    net.infer_shape(mx.nd.zeros((1, 3, 224, 224)))
    return [param.shape for param in net.collect_params().values() if param.grad_req != "null"]


def measure(
    entrant: Contestant, roles: Sequence[dict[str, str]], launcher: Sequence[str] = (), **job: Any
) -> dict[str, float]:
    """Start a process for each of `roles`, with those variables, and give worker 0's result."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        job["result"] = str(Path(folder, "result.json"))
        command = [
            *launcher,
            entrant.python,
            "-m",
            "benchmarks.distributed_worker",
            json.dumps(job),
        ]
        variables = entrant.variables(Path(folder, "cache"))
        if entrant.name != OURS:
            variables.pop("PYTHONPATH", None)
        processes = [
            subprocess.Popen(command, cwd=ROOT, env=variables | role, stdout=log, stderr=log)
            for role in roles
        ]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            while None in (statuses := [process.poll() for process in processes]):
                if any(statuses) or time.monotonic() > deadline:
                    break
                time.sleep(0.2)
        finally:
            for process in processes:
                process.terminate()
                process.wait()
        if set(statuses) != {0}:
            log.seek(0)
            raise MeasurementError(f"{entrant.name}: statuses {statuses}\n{log.read()[-2000:]}")
        return json.loads(Path(job["result"]).read_text())


def launched(ours: Contestant, workers: int, path: str, **job: Any) -> dict[str, float]:
    launcher = [ours.python, "-m", "remx", "launch", "-n", str(workers)]
    return measure(ours, [PATHS[path]], launcher, **job)


def parameter_server_roles(servers: int) -> list[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    common = {
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": str(port),
        "DMLC_NODE_HOST": "127.0.0.1",
        "DMLC_NUM_SERVER": str(servers),
        "DMLC_NUM_WORKER": "2",
    }
    roles = ["scheduler", *["server"] * servers, "worker", "worker"]
    return [common | {"DMLC_ROLE": role} for role in roles]


def exchange_times(entrant: Contestant, **job: Any) -> dict[str, float]:
    """Seconds for each way in which a contestant can be run."""
    if entrant.name == OURS:
        runs = {
            f"remx dist_sync, {path}": launched(entrant, 2, path, task="push_and_pull", **job)
            for path in PATHS
        }
    elif entrant.name == "mxnet":
        runs = {
            f"MXNet dist_sync, -s {servers}": measure(
                entrant, parameter_server_roles(servers), task="push_and_pull", **job
            )
            for servers in (1, 2)
        }
    else:
        roles = [{"RANK": rank, "GLOO_SOCKET_IFNAME": "lo"} for rank in "01"]
        runs = {
            f"PyTorch gloo, {name}": measure(entrant, roles, task="gloo", bucket=size, **job)
            for name, size in GLOO_BUCKETS.items()
        }
    return {name: run["seconds"] for name, run in runs.items()}


def projected_seconds(
    shapes: Sequence[tuple[int, ...]], workers: int, latency: float, bandwidth: float
) -> float:
    """One agreement, then a reduce-scatter and an all-gather for each piece of each bucket."""
    sizes = [4 * math.prod(shape) for shape in shapes]
    filled = [sum(sizes[n] for n in bucket) for bucket in buckets.fill(dict(enumerate(sizes)))]
    pieces = sum(math.ceil(size / buckets.BUCKET_BYTES) for size in filled)
    hops = (2 * pieces + 1) * math.ceil(math.log2(workers))
    return hops * latency + 2 * (workers - 1) / workers * sum(sizes) / bandwidth


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]]
    print(f"\n{title}\n", *lines, sep="\n", flush=True)


def print_projection(link: dict[str, float], step: float, gigabits: float) -> None:
    large, small = gradient_shapes("resnet50_v1"), gradient_shapes("resnet18_v1")
    latency, measured = link["latency"], link["bandwidth"]
    links = {"as measured": measured, f"{gigabits:g} Gb/s": min(measured, gigabits * 1e9 / 8)}
    header, rows = ["Workers"], [[workers] for workers in WORKERS]
    for name, bandwidth in links.items():
        header += [f"ResNet-50 exchange, ms ({name})", f"ResNet-18 speed-up ({name})"]
        for workers, row in zip(WORKERS, rows):
            times = [projected_seconds(x, workers, latency, bandwidth) for x in (large, small)]
            row += [f"{times[0] * 1e3:.0f}", f"{workers * step / (step + times[1]):.1f}"]
    print_table("A projection from TCP on loopback, not a measurement", header, rows)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.distributed", description=__doc__)
    add = parser.add_argument
    add("--repeats", type=positive, default=15, metavar="N", help="default: 15")
    add("--tensors", type=positive, metavar="N", help="exchange only ResNet-50's first N")
    add("--batch", type=positive, default=32, metavar="N", help="for each worker (default 32)")
    add("--image", type=positive, default=224, metavar="N", help="default: 224")
    add("--link", type=positive, default=10, metavar="GBIT", help="also project for this network")
    contestants.add_options(parser, ["mxnet", "torch"])
    options = parser.parse_args()
    entrants = [
        replace(x, threads=1) for x in contestants.chosen(parser, options, ["mxnet", "torch"])
    ]
    ours, repeats = entrants[0], options.repeats

    shapes = gradient_shapes("resnet50_v1")[: options.tensors]
    size, times = 4 * sum(map(math.prod, shapes)), {}
    for entrant in entrants:
        times |= exchange_times(entrant, shapes=shapes, repeats=repeats)
    print_table(
        f"Summing {len(shapes)} gradients of ResNet-50 ({size / 1e6:.0f} MB) between two workers",
        ["", "ms", *[f"over remx, {path}" for path in PATHS]],
        [
            [name, f"{seconds * 1e3:.1f}"]
            + [f"{seconds / times[f'remx dist_sync, {path}']:.2f}x" for path in PATHS]
            for name, seconds in times.items()
        ],
    )

    job = {"task": "train", "batch": options.batch, "image": options.image, "repeats": repeats}
    runs = {"1": (1, "shared memory")} | {f"2, {path}": (2, path) for path in PATHS}
    steps = {name: launched(ours, *run, **job)["seconds"] for name, run in runs.items()}
    print_table(
        f"Training ResNet-18, one thread and {options.batch} images of {options.image} a worker",
        ["Workers", "ms a step", "Speed-up"],
        [
            [name, f"{step * 1e3:.0f}", f"{runs[name][0] * steps['1'] / step:.2f}x"]
            for name, step in steps.items()
        ],
    )

    links = {p: launched(ours, 2, p, task="link", bytes=size, repeats=repeats) for p in PATHS}
    print_table(
        "All-reduce between two workers",
        ["", "Latency, µs", "Bandwidth, GB/s"],
        [[p, f"{x['latency'] * 1e6:.1f}", f"{x['bandwidth'] / 1e9:.2f}"] for p, x in links.items()],
    )
    print_projection(links["TCP"], steps["1"], options.link)
    if options.json:
        options.json.write_text(json.dumps({"exchange": times, "step": steps, "link": links}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
