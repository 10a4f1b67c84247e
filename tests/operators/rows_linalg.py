"""Rows for linear algebra, Fourier transforms and sketches."""

import itertools

import numpy as np
from operators.table import Row


def T(a):
    return a.swapaxes(-1, -2)


def squares(d):
    return [d.normal(d.n, d.m, d.m) / d.m + 2 * np.eye(d.m, dtype=d.dtype)]


def symmetric(d):
    """Positive definite, with eigenvalues that are well apart."""
    noise = d.normal(d.n, d.m, d.m) / (2 * d.m)
    return [noise + T(noise) + np.diag(np.arange(2, d.m + 2, dtype=d.dtype))]


def symmetric_slope(function):
    """Central differences along symmetric directions: LAPACK reads only one triangle."""

    def gradient(heads, a):
        def score(x):
            return sum((y * h).reshape(len(a), -1).sum(1) for y, h in zip(function(x), heads))

        slopes = np.zeros_like(a)
        for i, j in np.ndindex(a.shape[1:]):
            step = np.zeros(a.shape[1:])
            step[i, j] = 1e-5
            step = (step + step.T) / 2
            slopes[:, i, j] = (score(a + step) - score(a - step)) / 2e-5
        return [slopes]

    return gradient


def eigen(a):
    values, vectors = np.linalg.eigh(a)
    return T(vectors) * np.sign(np.diagonal(vectors, 0, 1, 2))[..., None], values


def lq(a):
    return [T(x) for x in np.linalg.qr(T(a))]


def triangular_rows(transpose, rightside, lower):
    def inputs(d):
        return [*squares(d), d.normal(d.n, 2, d.m) if rightside else d.normal(d.n, d.m, 2)]

    def product(a, b, invert=False):
        a = np.tril(a) if lower else np.triu(a)
        a = T(a) if transpose else a
        a = np.linalg.inv(a) if invert else a
        return 1.5 * (b @ a if rightside else a @ b)

    options = {"transpose": transpose, "rightside": rightside, "lower": lower, "alpha": 1.5}
    return [
        Row("_linalg_trmm", inputs, product, options),
        Row("_linalg_trsm", inputs, lambda a, b: product(a, b, True), options),
    ]


def part_rows(offset, lower):
    def pick(size, offset):
        indices = np.tril_indices(size, -abs(offset))
        return indices if offset < 0 or (offset == 0 and lower) else indices[::-1]

    def unpack(packed):
        size = 3 + abs(offset)
        result = np.zeros((len(packed), size, size))
        result[:, *pick(size, offset)] = packed
        return result

    def diagonals(vectors):
        size = vectors.shape[1] + abs(offset)
        return np.reshape([np.diag(v, offset) for v in vectors], (len(vectors), size, size))

    at, side = {"offset": offset}, {"offset": offset, "lower": lower}
    return [
        Row("_linalg_extractdiag", squares, lambda a: np.diagonal(a, offset, 1, 2), at),
        Row("_linalg_makediag", lambda d: [d.normal(d.n, d.m)], diagonals, at),
        Row("_linalg_extracttrian", squares, lambda a: a[:, *pick(a.shape[1], offset)], side),
        Row("_linalg_maketrian", lambda d: [d.normal(d.n, 6)], unpack, side),
    ]


def spectrum(x):
    return np.fft.fft(x).view("float64")


def sketch_inputs(d):
    return [d.normal(d.n, d.m), d.integers(1, d.m, high=3), np.sign(d.normal(1, d.m))]


ROWS = [
    Row(
        "_linalg_gemm",
        lambda d: [d.normal(d.n, d.m, 2), d.normal(d.n, d.m, 3), d.normal(d.n, 2, 3)],
        lambda a, b, c: 2 * T(a) @ b - c,
        {"transpose_a": True, "alpha": 2, "beta": -1},
    ),
    Row(
        "_linalg_gemm2",
        lambda d: [d.normal(2, d.n, d.m), d.normal(3, d.n, d.m)],
        lambda a, b: np.einsum("ink,jnk->inj", a, b),
        {"transpose_b": True, "axis": 0},
    ),
    Row("_linalg_syrk", lambda d: [d.normal(d.n, d.m)], lambda a: a.T @ a, {"transpose": True}),
    *(
        row
        for flags in itertools.product((False, True), repeat=3)
        for row in triangular_rows(*flags)
    ),
    *(
        Row(
            "_linalg_trsm",
            lambda d: [x.repeat(9, 0) for x in (*squares(d), d.normal(d.n, d.m, 2))],
            lambda a, b, part=part: np.linalg.solve(part(a), b),
            {"lower": part is np.tril},
        )
        for part in (np.tril, np.triu)
    ),
    *(row for case in [(0, True), (0, False), (1, True), (-2, False)] for row in part_rows(*case)),
    Row(
        "_linalg_potrf",
        symmetric,
        np.linalg.cholesky,
        gradient=symmetric_slope(lambda a: [np.linalg.cholesky(a)]),
        tolerance=10,
    ),
    Row("_linalg_syevd", symmetric, eigen, gradient=symmetric_slope(eigen), tolerance=10),
    Row("_linalg_potri", squares, lambda a: np.linalg.inv(np.tril(a) @ T(np.tril(a)))),
    Row("_linalg_gelqf", lambda d: [d.normal(d.n, 3, d.m + 1)], lq),
    Row("_linalg_inverse", squares, np.linalg.inv),
    Row("_linalg_det", squares, np.linalg.det),
    Row("_linalg_det", lambda d: [np.array([[1, 2], [2, 4]], d.dtype)], np.linalg.det, order=1),
    Row("_linalg_slogdet", squares, np.linalg.slogdet),
    Row("_linalg_sumlogdiag", symmetric, lambda a: np.log(np.diagonal(a, 0, 1, 2)).sum(1)),
    Row("_contrib_fft", lambda d: [d.normal(d.n, d.m)], spectrum),
    Row(
        "_contrib_ifft",
        lambda d: [d.normal(d.n, 2 * d.m)],
        lambda x: np.fft.ifft(x.view("complex128")).real * (x.shape[1] // 2),
    ),
    Row(
        "_contrib_count_sketch",
        sketch_inputs,
        lambda x, h, s: (x * s) @ (np.arange(3) == h.T),
        {"out_dim": 3},
        wrt=(0,),
    ),
]
