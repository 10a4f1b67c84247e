"""One contestant of the sweep. It reads a job a line, and answers each with a line.

A job is a call from `cases.describe`, the file of its inputs, a pass and a number of seconds,
or None for one untimed call.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

Run = Callable[[], list[Any]]
LEAST_CALLS = 3


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def _classic_function(nd: Any, names: list[str]) -> Callable[..., Any]:
    for name in names:
        family, _, rest = name[1:].partition("_")
        places = [(nd.op, name), (nd._internal, name)]
        if name.startswith("_") and family in ("contrib", "linalg", "image", "random", "sparse"):
            places.append((getattr(nd, family), rest))
        for module, short_name in places:
            if hasattr(module, short_name):
                return getattr(module, short_name)
    raise LookupError("it has no such operator")


def _numpy_operator(mx: Any, names: list[str]) -> Callable[..., Any]:
    internal = "mxnet.numpy._internal" if "remx" in sys.modules else "mxnet.ndarray.numpy._internal"
    homes = {"np": mx.np, "npi": importlib.import_module(internal), "npx": mx.npx}
    for name in filter(lambda name: name.startswith("_np"), names):
        _, family, short_name = name.split("_", 2)
        if function := getattr(homes[family], short_name, None):
            return function
    raise LookupError("it has no such operator")


def _numpy_function(module: Any, job: dict[str, Any]) -> Callable[..., Any]:
    """The public function behind an operator, taking that operator's inputs and attributes."""
    for name in job["names"]:
        if not name.startswith(("_np_", "_npi_")):
            continue
        stem = name.split("_", 2)[2].removesuffix("_scalar")
        for short_name in stem, stem.removeprefix("r") if name.endswith("_scalar") else stem:
            for home in module, module.linalg, module.random:
                if function := getattr(home, short_name, None):
                    return _adapted(function, job, reverse=short_name != stem)
    raise LookupError("it has no public function of this name")


def _adapted(function: Any, job: dict[str, Any], reverse: bool) -> Callable[..., Any]:
    for name in job["counted_by"], "is_int":
        job["attributes"].pop(name, None)
    if job["takes_list"]:
        return lambda *arrays, **attributes: function(arrays, **attributes)
    if by_position := job["attributes"].keys() & {"scalar", "newshape"}:
        value = job["attributes"].pop(*by_position)
        return (lambda x: function(value, x)) if reverse else (lambda x: function(x, value))
    return function


def on_numpy(job: dict[str, Any], arrays: list[np.ndarray]) -> Run:
    function, attributes = _numpy_function(np, job), job["attributes"]
    return lambda: _listed(function(*arrays, **attributes))


def on_mxnet(job: dict[str, Any], values: list[np.ndarray]) -> Run:
    mx = importlib.import_module("mxnet")
    front = mx.np if job["numpy"] else mx.nd
    if job["numpy"] != mx.is_np_array():
        mx.npx.set_np(job["numpy"], job["numpy"])
    if not job["numpy"]:
        function = _classic_function(front, job["names"])
    elif job["public"]:
        function = _numpy_function(front, job)
    else:
        function = _numpy_operator(mx, job["names"])
    arrays, attributes = [front.array(x, dtype=x.dtype) for x in values], job["attributes"]
    if job["written"]:
        attributes["out"] = [arrays[number] for number in job["written"]]
    mx.autograd.set_training(job["training"])

    def read(results: list[Any]) -> list[Any]:
        for result in results:
            result.wait_to_read()
        return results

    if not job["backward"]:
        return lambda: read(_listed(function(*arrays, **attributes)))
    for number in job["differentiated"]:
        arrays[number].attach_grad()
    gradients = [arrays[number].grad for number in job["differentiated"]]
    results = _listed(function(*arrays, **attributes))
    heads = {i: front.ones_like(x) for i, x in enumerate(results) if np.dtype(x.dtype).kind == "f"}

    def forward_and_backward() -> list[Any]:
        with mx.autograd.record(job["training"]):
            results = _listed(function(*arrays, **attributes))
        mx.autograd.backward(
            [results[i] for i in heads], list(heads.values()), train_mode=job["training"]
        )
        return read(results + gradients)

    return forward_and_backward


def _times(run: Run, seconds: float, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def measure(prepare: Callable[..., Run], job: dict[str, Any]) -> dict[str, Any]:
    job["attributes"] = {name: _tuples(value) for name, value in job["attributes"].items()}
    with np.load(job["inputs"]) as stored:
        run = prepare(job, list(stored.values()))
    shapes = [list(map(int, np.shape(result))) for result in run()]
    if job["seconds"] is None:
        return {"shapes": shapes}
    _times(run, job["seconds"] / 2, least=0)
    times = _times(run, job["seconds"], LEAST_CALLS)
    return {"median_ms": 1000 * statistics.median(times), "calls": len(times), "shapes": shapes}


def main(framework: str) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    prepare = {"on_mxnet": on_mxnet, "on_numpy": on_numpy}[framework]
    if prepare is on_mxnet:
        version = importlib.import_module("benchmarks.frameworks.on_mxnet").VERSION
    else:
        version = f"numpy {np.__version__}"
    print(json.dumps({"version": version}), file=answers)
    for line in sys.stdin:
        try:
            answer = measure(prepare, json.loads(line))
        except Exception as error:
            message = " ".join(str(error).rpartition("MXNetError: ")[2].split())
            answer = {"error": f"{type(error).__name__}: {message:.160}"}
        if prepare is on_mxnet:
            with suppress(Exception):  # A failure still queued must not fall on the next job.
                sys.modules["mxnet"].nd.waitall()
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(sys.argv[1])
