"""SciPy, for the sparse products."""

from __future__ import annotations

import scipy
from scipy.sparse import csr_matrix

from benchmarks.frameworks import Trial
from benchmarks.sparse import Product, Sparse

VERSION = f"scipy {scipy.__version__}"


def prepare_sparse(workload: Sparse) -> Trial | None:
    if not isinstance(workload, Product):
        return None
    *parts, dense = workload.inputs
    matrix = csr_matrix(tuple(parts), workload.shape)
    operand = matrix.T if workload.transposed else matrix
    return Trial(lambda: [operand @ dense])
