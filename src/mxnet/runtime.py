"""Which of the optional features of an MXNet build are present."""

from importlib.util import find_spec
from typing import NamedTuple

# Names of libraries and instruction sets that MXNet is built against; none of them applies here.
_ABSENT = (
    "CUDA", "CUDNN", "NCCL", "CUDA_RTC", "TENSORRT", "CPU_SSE", "CPU_SSE2", "CPU_SSE3",
    "CPU_SSE4_1", "CPU_SSE4_2", "CPU_SSE4A", "CPU_AVX", "CPU_AVX2", "OPENMP", "SSE", "F16C",
    "JEMALLOC", "BLAS_OPEN", "BLAS_ATLAS", "BLAS_MKL", "BLAS_APPLE", "MKLDNN", "OPENCV", "CAFFE",
    "PROFILER", "CXX14", "SIGNAL_HANDLER", "DEBUG", "TVM_OP",
)  # fmt: skip
_PRESENT = ("LAPACK", "INT64_TENSOR_SIZE")


class Feature(NamedTuple):
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature that MXNet names."""
    fixed = [Feature(name, name in _PRESENT) for name in (*_ABSENT, *_PRESENT)]
    return [*fixed, Feature("DIST_KVSTORE", find_spec("mpi4py") is not None)]


class Features(dict[str, Feature]):
    """The features by name. There is one instance."""

    instance: Features | None = None

    def __new__(cls) -> Features:
        if cls.instance is None:
            cls.instance = super().__new__(cls)
            cls.instance.update({feature.name: feature for feature in feature_list()})
        return cls.instance

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether a feature is present. The case of its name does not matter."""
        if feature_name.upper() not in self:
            raise RuntimeError(f"feature {feature_name!r} is none of {', '.join(self)}")
        return self[feature_name.upper()].enabled
