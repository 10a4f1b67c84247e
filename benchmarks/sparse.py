"""Workloads on sparse data. A framework runs them with its `prepare_sparse`, if it has one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from benchmarks.layers import normal
from benchmarks.workloads import SEED, Sizes, Workload

BATCHES = 8  # Steps take turns on them, so that no step finds its rows in the cache.
_A_ROW = 80


@dataclass
class Sparse(Workload):
    is_step: ClassVar[bool] = False


@dataclass
class Product(Sparse):
    """The inputs are a csr matrix's data, indices and indptr, and a dense matrix."""

    shape: tuple[int, int]
    transposed: bool


@dataclass
class FactorisationStep(Sparse):
    """Lazy Adam on a factorisation machine. The inputs: csr parts, labels, weights and factors."""

    is_step = True
    shape: tuple[int, int]


@dataclass
class EmbeddingStep(Sparse):
    """Lazy Adam on the squared norms of some rows. The inputs are batches of ids, and the table."""

    is_step = True


@dataclass
class Parsing(Sparse):
    """Read a LibSVM file, and go through it in batches. The result is the last batch's values."""

    text: str
    shape: tuple[int, int]


def _skewed(rng: np.random.Generator, limit: int, shape: tuple[int, ...]) -> np.ndarray:
    """Ids of which a few are frequent and most are rare. The frequent ones are far apart."""
    return (limit * rng.random(shape) ** 4).astype(np.int64) * 1_000_003 % limit


def _matrix(rng: np.random.Generator, rows: int, columns: int) -> list[np.ndarray]:
    ids = np.sort(_skewed(rng, columns, (rows, _A_ROW)))
    distinct = np.diff(ids, prepend=-1) > 0
    indptr = np.append(0, np.cumsum(distinct.sum(1)))
    return [normal(rng, (indptr[-1],)), ids[distinct], indptr]


def product(sizes: Sizes, transposed: bool) -> Product:
    rng, shape, width = np.random.default_rng(SEED), sizes.matrix(4096, 500_000), sizes.width or 16
    parts = _matrix(rng, *shape)
    dense = normal(rng, (shape[not transposed], width))
    return Product([*parts, dense], shape, transposed, flops=2 * parts[0].size * width)


def factorisation_step(sizes: Sizes) -> FactorisationStep:
    rng = np.random.default_rng(SEED)
    shape = BATCHES * (sizes.batch or 1024), sizes.columns or 1_000_000
    labels = rng.integers(2, size=shape[0]).astype(np.float32)
    weights = [normal(rng, (shape[1], width)) / 50 for width in (1, sizes.width or 16)]
    return FactorisationStep([*_matrix(rng, *shape), labels, *weights], shape)


def embedding_step(sizes: Sizes) -> EmbeddingStep:
    rng, rows = np.random.default_rng(SEED), sizes.rows or 10_000_000
    ids = _skewed(rng, rows, (BATCHES, sizes.batch or 1024, 26)).astype(np.int32)
    return EmbeddingStep([ids, rng.random((rows, sizes.width or 16), np.float32)])


def parsing(sizes: Sizes) -> Parsing:
    rng, shape = np.random.default_rng(SEED), sizes.matrix(16384, 500_000)
    values, columns, starts = _matrix(rng, *shape)
    pairs = [f"{column}:{value:.5f}" for column, value in zip(columns.tolist(), values.tolist())]
    lines = (
        f"{row % 2} {' '.join(pairs[starts[row] : starts[row + 1]])}\n" for row in range(shape[0])
    )
    return Parsing([], "".join(lines), shape)


SPARSE_WORKLOADS: dict[str, Callable[[Sizes], Workload]] = {
    "csr-dot": lambda sizes: product(sizes, False),
    "csr-dot-transposed": lambda sizes: product(sizes, True),
    "fm-step": factorisation_step,
    "embedding-step": embedding_step,
    "libsvm": parsing,
}
