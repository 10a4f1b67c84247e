"""The instruction set that code is generated for."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from remx.errors import MXNetValueError
from remx.graph.dtypes import DType


class Target(NamedTuple):
    isa: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_NEEDS = {"avx512": _AVX512, "avx2": _AVX2, "neon": ()}
_SHAPES = {"avx512": (64, 32), "avx2": (32, 16), "neon": (16, 32)}


def portable_target(isa: str) -> Target:
    """The least processor with this instruction set, which need not be the host's."""
    triple = "aarch64-unknown-linux-gnu" if isa == "neon" else "x86_64-unknown-linux-gnu"
    cpu = {"avx512": "x86-64-v4", "avx2": "x86-64-v3", "neon": "generic"}[isa]
    return Target(isa, triple, cpu, "", *_SHAPES[isa])


def baseline_target() -> Target:
    """What any processor can run. It serves routines where there is no better."""
    return Target("baseline", llvm.get_process_triple(), "", "", 16, 16)


def host_target() -> Target | None:
    """The host's best instruction set, or the one that REMX_ISA names. None if it has none."""
    return _host_target(os.environ.get("REMX_ISA", "").lower())


@cache
def _host_target(wanted: str) -> Target | None:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    available: list[str] = []
    features: dict[str, bool] = {}
    if triple.startswith(("aarch64", "arm64")):
        available = ["neon"]
    elif triple.startswith("x86_64"):
        features = dict(llvm.get_host_cpu_features())
        available = [isa for isa in ("avx512", "avx2") if all(map(features.get, _NEEDS[isa]))]
    if wanted and wanted not in available:
        raise MXNetValueError(f"REMX_ISA is {wanted!r}, but this processor has only {available}")
    if not available:
        return None
    isa = wanted or available[0]
    if isa == "avx2":
        features |= {
            name: False for name in features if name.startswith(("avx512", "avx10", "amx"))
        }
    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    return Target(isa, triple, cpu, listed, *_SHAPES[isa])
