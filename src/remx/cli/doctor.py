"""Show what remx finds on this machine: the processor, threads, GPUs, MPI and its cache."""

import argparse
import os
import platform
import sys
from importlib import metadata
from typing import Any

from remx import __version__
from remx.cli.models import print_json, print_table
from remx.errors import MXNetError

_PACKAGES = ("numpy", "scipy", "llvmlite", "ml_dtypes", "onnx", "onnxruntime", "mpi4py")
_PREFIXES = ("REMX_", "MXNET_", "OMP_NUM_THREADS")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> dict[str, Any]:
    import numpy as np

    from remx.cpu.accumulation import accumulation_for
    from remx.cpu.target import host_target
    from remx.operators.attributes import parse_dtype
    from remx.threads import thread_count

    found: dict[str, Any] = {"name": platform.machine(), "threads": thread_count(), "isa": None}
    if target := host_target():
        lanes = target.lanes(np.dtype("float32"))
        for_bytes = accumulation_for(np.dtype("uint8"), lanes, target)
        found |= {
            "name": target.cpu,
            "isa": target.isa,
            "native_int8": getattr(for_bytes, "has_vnni", False),
            "native_bfloat16": bool(accumulation_for(parse_dtype("bfloat16"), lanes, target)),
        }
    return found


def _mpiexec() -> str | None:
    from remx.cli.launch import _find_mpiexec

    try:
        return _find_mpiexec()
    except MXNetError:
        return None


def _cache() -> dict[str, Any]:
    from remx import disk_cache

    folder = disk_cache.folder().absolute()
    sizes = [path.stat().st_size for path in folder.glob("*") if path.is_file()]
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return {"folder": str(folder), "files": len(sizes), "bytes": sum(sizes), "writable": writable}


def run(options: argparse.Namespace) -> None:
    import mxnet as mx

    packages = {name: _version(name) for name in _PACKAGES}
    cpu, gpus, mpiexec, cache = _processor(), mx.context.num_gpus(), _mpiexec(), _cache()
    settings = {name: value for name, value in os.environ.items() if name.startswith(_PREFIXES)}
    python = platform.python_version()
    if options.json:
        versions = {"remx": __version__, "python": python, **packages}
        found = {"cpu": cpu, "gpus": gpus, "mpiexec": mpiexec, "cache": cache}
        print_json({"versions": versions, **found, "environment": settings})
        return

    def speed(key: str) -> str:
        return "native instructions" if cpu.get(key) else "works, but no faster than float32"

    held = f"{cache['files']} files, {cache['bytes'] / 1e6:.1f} MB"
    print_table([
        ("remx", f"{__version__} on Python {python} ({sys.executable})"),
        ("packages", ", ".join(f"{name} {number}" for name, number in packages.items() if number)),
        ("processor", f"{cpu['name']}, {cpu['isa'] or 'too old for the compiler: NumPy runs all'}"),
        ("int8", speed("native_int8")),
        ("bfloat16", speed("native_bfloat16")),
        ("threads", cpu["threads"]),
        ("GPUs", gpus or "none; one needs NVIDIA's driver and: pip install 'remx[cuda]'"),
        ("MPI", mpiexec if mpiexec and packages["mpi4py"] else "none; pip install 'remx[mpi]'"),
        ("cache", f"{cache['folder']}, {held if cache['writable'] else 'which cannot be written'}"),
        ("environment", " ".join(f"{name}={value}" for name, value in settings.items()) or "-"),
    ])  # fmt: skip
