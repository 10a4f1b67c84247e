"""Who is timed, with which interpreter and settings, and how a measurement is started."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
OURS = "remx"
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MXNET_SUBGRAPH_BACKEND")
_UNSET += ("PYTHONDONTWRITEBYTECODE",)  # An installed package has its bytecode.
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_CACHES = ("REMX_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
_HAS_PAUSED = os.WSTOPPED | os.WEXITED | os.WNOWAIT
Measurement = tuple[dict[str, Any] | None, list[np.ndarray]]


class MeasurementError(Exception):
    """A contestant's process failed."""


@dataclass(frozen=True)
class Contestant:
    name: str
    framework: str
    """A module of `benchmarks.frameworks`, whose `prepare` receives `settings`."""
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    python: str = sys.executable
    threads: int = 1

    def variables(self, cache: str | Path) -> dict[str, str]:
        """The environment of the contestant's processes."""
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
        environment |= dict.fromkeys(_THREAD_COUNTS, str(self.threads))
        return environment | dict.fromkeys(_CACHES, str(cache)) | self.environment

    def execute(self, arguments: Sequence[str], cache: str | Path) -> str:
        """What the contestant's interpreter prints when given `arguments`."""
        done = subprocess.run(
            [self.python, *arguments],
            cwd=ROOT,
            env=self.variables(cache),
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise MeasurementError(f"exit status {done.returncode}\n{done.stderr[-2000:]}")
        return done.stdout

    def measure(self, task: str, cache: str | None = None, **arguments: Any) -> Measurement:
        *_, measurement = self.turns(task, cache, **arguments)
        return measurement

    def turns(
        self, task: str, cache: str | None = None, **arguments: Any
    ) -> Iterator[Measurement | None]:
        """None each time the worker has stopped itself, and at last its result and outputs.

        Kernel caches start empty unless `cache` names one.
        """
        job = {"task": task, "framework": self.framework, "settings": self.settings} | arguments
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps(job))
            command, log = [self.python, "-m", "benchmarks.worker", folder], Path(folder, "log")
            variables = self.variables(cache or Path(folder, "cache"))
            with log.open("wb") as file:
                worker = subprocess.Popen(
                    command, cwd=ROOT, env=variables, stdout=file, stderr=file
                )
            try:
                while os.waitid(os.P_PID, worker.pid, _HAS_PAUSED).si_code == os.CLD_STOPPED:
                    yield None
                    worker.send_signal(signal.SIGCONT)
            finally:
                worker.kill()
            if status := worker.wait():
                message = log.read_text(errors="replace")[-2000:]
                raise MeasurementError(f"exit status {status}\n{message}")
            result = json.loads(Path(folder, "result.json").read_text())
            if result is None:
                yield None, []
                return
            if result["version"].startswith(OURS) != (self.name == OURS):
                raise MeasurementError(f"{self.python} gave {result['version']}, not {self.name}")
            with np.load(Path(folder, "outputs.npz")) as outputs:
                yield result, list(outputs.values())


PEERS = {
    peer.name: peer
    for peer in (
        Contestant(
            "mxnet",
            "on_mxnet",
            {"static_alloc": True, "static_shape": True, "inference_backend": "MKLDNN"},
        ),
        Contestant("torch", "on_torch"),
        Contestant(
            "torch-compile", "on_torch", {"compiled": True}, {"TORCHINDUCTOR_FREEZING": "1"}
        ),
        Contestant("jax", "on_jax"),
        Contestant("onnxruntime", "on_onnxruntime"),
        Contestant("scipy", "on_scipy"),
    )
}

INTERFACES = {
    "gluon": list(PEERS),
    "eager": ["mxnet", "torch"],
    "symbol": ["mxnet"],
    "module": ["mxnet"],
}
"""The ways to run MXNet code, and the peers that each is compared with by default."""


GPU_PEERS = ["torch", "torch-compile", "jax"]


def on_gpu(contestant: Contestant) -> Contestant:
    """Everyone multiplies in TensorFloat-32, which PyTorch and JAX do by default."""
    return replace(
        contestant,
        settings=contestant.settings | {"gpu": True},
        environment=contestant.environment | {"MXNET_CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION": "1"},
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_options(parser: argparse.ArgumentParser, peers: Sequence[str]) -> None:
    parser.add_argument(
        "--peers", nargs="*", choices=peers, help="default: those that are installed"
    )
    parser.add_argument("--threads", type=positive, help="default: every core")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    for name, folder in ("mxnet", "mxnet"), ("peers", "others"):
        variable, default = f"BENCH_{name.upper()}_PYTHON", f".peers/{folder}/bin/python"
        parser.add_argument(
            f"--{name}-python",
            default=os.environ.get(variable, str(ROOT / default)),
            metavar="PATH",
            help=f"default: ${variable}, or {default} from `make peers`",
        )


def chosen(
    parser: argparse.ArgumentParser, options: argparse.Namespace, peers: Sequence[str]
) -> list[Contestant]:
    """remx, then the peers that `options` ask for. Confines this process to their cores."""
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: {options.json.parent} is not a folder")
    threads = _confine(options.threads)
    if options.threads not in (None, threads):
        parser.error(f"--threads: only {threads} cores are available")
    contestants = [Contestant(OURS, "on_mxnet", threads=threads)]
    for name in peers:
        if options.peers is not None and name not in options.peers:
            continue
        wanted = options.mxnet_python if name == "mxnet" else options.peers_python
        if python := shutil.which(wanted):
            contestants.append(
                replace(PEERS[name], python=os.path.abspath(python), threads=threads)
            )
        elif options.peers:
            parser.error(f"{name} needs {wanted}: run `make peers`")
        else:
            print(f"Leaving out {name}: run `make peers` to install it.", file=sys.stderr)
    return contestants


def _confine(threads: int | None) -> int:
    # JAX has no setting for its threads, but follows the affinity that it inherits.
    if not hasattr(os, "sched_setaffinity"):
        return threads or os.cpu_count() or 1
    cores = sorted(os.sched_getaffinity(0))[:threads]
    os.sched_setaffinity(0, cores)
    return len(cores)
