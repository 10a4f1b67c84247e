"""One worker of `benchmarks.distributed`. It runs under remx's interpreter or a peer's."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def median_seconds(work: Callable[[], Any], barrier: Callable[[], Any], repeats: int) -> float:
    """From when all workers start until the last has finished. Two calls warm up."""
    times = []
    for _ in range(repeats + 2):
        barrier()
        start = time.perf_counter()
        work()
        barrier()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def gradients(shapes: list[list[int]], rank: int) -> list[np.ndarray]:
    return [np.random.default_rng([rank, n]).random(s, "f") for n, s in enumerate(shapes)]


def check_sums(shapes: list[list[int]], sums: list[np.ndarray]) -> None:
    for total, first, second in zip(sums, gradients(shapes, 0), gradients(shapes, 1), strict=True):
        np.testing.assert_array_equal(total.reshape(first.shape), first + second)


def push_and_pull(job: dict[str, Any]) -> tuple[int, dict[str, float]]:
    import mxnet as mx

    store, keys = mx.kv.create("dist_sync"), list(range(len(job["shapes"])))
    pushed = [mx.nd.array(values) for values in gradients(job["shapes"], store.rank)]
    pulled = [array.zeros_like() for array in pushed]
    store.init(keys, pulled)

    def exchange() -> None:
        store.push(keys, pushed)
        store.pull(keys, pulled)
        mx.nd.waitall()

    exchange()  # Only the first can be checked: MXNet's pull also overwrites what was pushed.
    check_sums(job["shapes"], [array.asnumpy() for array in pulled])
    return store.rank, {"seconds": median_seconds(exchange, store._barrier, job["repeats"])}


def gloo(job: dict[str, Any]) -> tuple[int, dict[str, float]]:
    """In place. A flat tensor costs gloo no packing, which is more than PyTorch's DDP gets."""
    import torch
    import torch.distributed as group

    rank = int(os.environ["RANK"])
    group.init_process_group("gloo", f"file://{job['result']}.store", rank=rank, world_size=2)
    values = gradients(job["shapes"], rank)
    flat = torch.from_numpy(np.concatenate([array.ravel() for array in values]))
    parts = flat.split([array.size for array in values])
    tensors = flat.split(job["bucket"] // 4) if job["bucket"] else parts

    def exchange() -> None:
        for work in [group.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()

    exchange()
    check_sums(job["shapes"], [part.numpy() for part in parts])
    seconds = median_seconds(exchange, group.barrier, job["repeats"])
    group.destroy_process_group()
    return rank, {"seconds": seconds}


def link(job: dict[str, Any]) -> tuple[int, dict[str, float]]:
    """An all-reduce between two workers is one message each way, or the array's size each way."""
    from mpi4py import MPI

    from mxnet.kvstore.job import join

    transport, barrier, rounds = join(), MPI.COMM_WORLD.Barrier, 10 * job["repeats"]
    small, large = np.zeros(1, "f"), np.full(job["bytes"] // 4, 0, "f")
    latency, seconds = (
        median_seconds(work, barrier, job["repeats"])
        for work in (
            lambda: [transport.all_reduce(small) for _ in range(rounds)],
            lambda: transport.all_reduce(large),
        )
    )
    return transport.rank, {"latency": latency / rounds, "bandwidth": large.nbytes / seconds}


def train(job: dict[str, Any]) -> tuple[int, dict[str, float]]:
    import mxnet as mx

    store = mx.kv.create("dist_sync")
    net = mx.gluon.model_zoo.vision.resnet18_v1()
    net.initialize(mx.init.Xavier())
    net.hybridize()
    settings = {"learning_rate": 0.01, "momentum": 0.9}
    used = store if store.num_workers > 1 else None  # One worker pays for no store.
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", settings, used)
    images = mx.nd.random.normal(shape=(job["batch"], 3, job["image"], job["image"]))
    labels, criterion = mx.nd.arange(job["batch"]) % 1000, mx.gluon.loss.SoftmaxCrossEntropyLoss()

    def step() -> None:
        with mx.autograd.record():
            loss = criterion(net(images), labels)
        loss.backward()
        trainer.step(job["batch"] * store.num_workers)
        mx.nd.waitall()

    return store.rank, {"seconds": median_seconds(step, store._barrier, job["repeats"])}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    tasks = {task.__name__: task for task in (push_and_pull, gloo, link, train)}
    own_rank, result = tasks[given["task"]](given)
    if own_rank == 0:
        Path(given["result"]).write_text(json.dumps(result))
