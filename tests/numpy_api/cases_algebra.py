"""Products, linear algebra, sorting, sets, statistics, edits and polynomials."""

import numpy
from numpy_api.cases import EVERY, FLOATS, INTEGERS, NUMBERS, Case

WIDE = ("float32", "float64")
DOUBLE = ("float64",)
WHOLE = ("int32", "int64")
VECTOR = {"least_rank": 1, "most_rank": 1}
MATRIX = {"least_rank": 2, "most_rank": 2}
ORDINARY = {"empty": False, "nan": False}
MEASURED = {"traced": False}  # The shape of the result depends on the values.
ORDERS = (None, 1, -1, 2, -2, numpy.inf, -numpy.inf)
METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def mirrored(np, x):
    return np.swapaxes(x, -1, -2)


def gram(np, x):
    return x @ mirrored(np, x)


def matrices(name, function):
    return Case(name, function, DOUBLE, least_rank=2, **ORDINARY)


def flat_unique(np, x):
    values, first, inverse, counts = np.unique(x, True, True, True)
    return values, first, np.ravel(inverse), counts


def with_gaps(np, x):
    return np.where(x > 2, numpy.nan, x)


def rebuilt(np, x):
    u, s, v = np.linalg.svd(x, **({"full_matrices": False} if np is numpy else {}))
    return (u * s[..., None, :] ** 2) @ v


def complete_qr(np, x):
    q, r = np.linalg.qr(mirrored(np, x), "complete")
    return q[..., : x.shape[-2]], gram(np, q[..., x.shape[-2] :]), r


CASES = [
    Case("dot", lambda np, a, b: np.dot(a, b.T), EVERY, most_rank=2),
    Case("matmul", lambda np, a, b: a @ mirrored(np, b), EVERY, least_rank=2),
    Case("inner", lambda np, a, b: np.inner(a, b), EVERY),
    Case("outer", lambda np, a, b: np.outer(a, b), EVERY),
    Case("vdot", lambda np, a, b: np.vdot(a, b)),
    Case("kron", lambda np, a, b: np.kron(a, b[0:1].T), least_rank=1),
    Case("tensordot", lambda np, a, b: np.tensordot(a, b, (-1, -1)), least_rank=1),
    Case("cross", lambda np, a, b: np.cross(a[:, :3], b[:, 1:], axis=0), **MATRIX, empty=False),
    Case(
        "einsum",
        lambda np, a, b: np.einsum("...i,...i,...j->j...", a, b, a),
        WIDE + WHOLE,
        1,
        nan=False,
    ),
    Case("einsum of lists", lambda np, a, b: np.einsum(a, [0, 30], b, [2, 30]), EVERY, **MATRIX),
    Case(
        "correlate and convolve",
        lambda np, a, b: [
            f(*pair, mode)
            for f in (np.correlate, np.convolve)
            for pair in ((a, b[:2]), (a[:4], b), (a[:3], b))
            for mode in ("full", "same", "valid")
        ],
        (*WIDE, "int32"),
        **VECTOR,
        empty=False,
    ),
    Case(
        "vector norms",
        lambda np, x: [np.linalg.norm(x, o, -1) for o in (*ORDERS, 0, 3)],
        WIDE,
        1,
        empty=False,
    ),
    Case("length", lambda np, x: np.linalg.norm(x, keepdims=True), (*WIDE, "int32")),
    matrices(
        "matrix norms", lambda np, x: [np.linalg.norm(x, o, (-1, 0)) for o in (*ORDERS, "nuc")]
    ),
    matrices("cond", lambda np, x: [np.linalg.cond(x[..., :3], o) for o in (*ORDERS, "fro")]),
    matrices("cholesky", lambda np, x: np.linalg.cholesky(gram(np, x))),
    matrices("det", lambda np, x: [np.linalg.det(x[..., :3]), *np.linalg.slogdet(x[..., 1:])]),
    matrices("inv", lambda np, x: [np.linalg.inv(x[..., :3]), np.linalg.pinv(x)]),
    matrices("solve", lambda np, a, b: np.linalg.solve(a[..., :3], b)),
    matrices("svd", rebuilt),
    matrices("qr", complete_qr),
    matrices("eigvalsh", lambda np, x: [np.linalg.eigvalsh(x[..., :3], side) for side in "LU"]),
    matrices("eigvals", lambda np, x: np.sort(np.real(np.linalg.eigvals(gram(np, x))))),
    matrices("matrix_rank", lambda np, x: [np.linalg.matrix_rank(x), np.linalg.matrix_rank(x, 3)]),
    matrices(
        "matrix_power", lambda np, x: [np.linalg.matrix_power(x[..., :3], n) for n in (-2, 0, 5)]
    ),
    Case(
        "multi_dot", lambda np, a, b: np.linalg.multi_dot([a, b.T] * 5), DOUBLE, **MATRIX, nan=False
    ),
    Case(
        "lstsq",
        lambda np, a, b: [*np.linalg.lstsq(a.T, b.T, None), *np.linalg.lstsq(a, b[:, 0], None)],
        DOUBLE,
        **MATRIX,
        **ORDINARY,
        **MEASURED,
    ),
    Case("sort", lambda np, x: [np.sort(x, 0), np.sort(x, None)], EVERY, 1),
    Case("argsort", lambda np, x: np.argsort(x, -1, "stable"), EVERY, 1),
    Case("partition", lambda np, x: np.partition(x, 2)[..., 2], least_rank=1, empty=False),
    Case("lexsort", lambda np, a, b: np.lexsort([a, b > 0]), least_rank=1),
    Case("searchsorted", lambda np, a, b: np.searchsorted(np.sort(a.ravel()), b, "right")),
    Case("digitize", lambda np, x: [np.digitize(x, [-1, 0.5, 2]), np.digitize(x, [2, 0], True)]),
    Case("count_nonzero", lambda np, x: np.count_nonzero(x, -1), EVERY, 1),
    Case("argwhere", lambda np, x: [np.argwhere(x), np.flatnonzero(x)], EVERY, **MEASURED),
    Case("extract", lambda np, a, b: np.extract(a > 0, b), **MEASURED),
    Case(
        "compress", lambda np, x: np.compress([0, 1], x, -1), least_rank=1, empty=False, **MEASURED
    ),
    Case(
        "trim_zeros",
        lambda np, x: [np.trim_zeros(x * (x < 1), e) for e in ("f", "b", "fb")],
        **VECTOR,
        **MEASURED,
    ),
    Case("unique", flat_unique, EVERY, **MEASURED),
    Case("isin", lambda np, a, b: np.isin(a, b), EVERY),
    Case(
        "sets",
        lambda np, a, b: [
            np.union1d(a, b),
            np.setdiff1d(a, b),
            np.setxor1d(a, b),
            *np.intersect1d(a, b, return_indices=True),
        ],
        nan=False,
        **MEASURED,
    ),
    Case(
        "median",
        lambda np, x: [np.median(x), np.median(x, -1, keepdims=True)],
        least_rank=1,
        empty=False,
    ),
    Case(
        "quantile",
        lambda np, x: [np.quantile(x, [0, 0.4, 1], 0, method=m) for m in METHODS],
        (*DOUBLE, *WHOLE),
        1,
        **ORDINARY,
    ),
    Case(
        "nanpercentile",
        lambda np, x: np.nanpercentile(with_gaps(np, x), 30, -1),
        DOUBLE,
        1,
        **ORDINARY,
    ),
    Case("nanmedian", lambda np, x: np.nanmedian(with_gaps(np, x)), FLOATS, nan=False),
    Case("average", lambda np, a, b: np.average(a, -1, abs(b) + 1, True), least_rank=1, **ORDINARY),
    Case(
        "cov",
        lambda np, a, b: [np.cov(a, b), np.cov(a, rowvar=False, bias=True)],
        (*DOUBLE, *WHOLE),
        1,
        2,
        **ORDINARY,
    ),
    Case("corrcoef", lambda np, a, b: np.corrcoef(a, b), DOUBLE, 1, 2, **ORDINARY),
    Case(
        "bincount", lambda np, x: np.bincount(abs(x), minlength=2), INTEGERS, **VECTOR, **MEASURED
    ),
    Case(
        "histogram",
        lambda np, x: [*np.histogram(x, 4), np.histogram(x, [-1, 0, 3])[0]],
        WIDE + WHOLE,
        nan=False,
    ),
    Case(
        "histogram of weights",
        lambda np, a, b: np.histogram(a, 3, (-3, 3), weights=abs(b), density=True),
        DOUBLE,
        1,
        empty=False,
    ),
    Case("histogram2d", lambda np, a, b: np.histogram2d(a, b, [2, 3]), DOUBLE, **VECTOR),
    Case(
        "insert",
        lambda np, x: [np.insert(x, at, 3, -1) for at in (1, [2, -1, 0], slice(0, 3, 2))],
        EVERY,
        1,
        empty=False,
    ),
    Case(
        "delete",
        lambda np, x: [np.delete(x, at, -1) for at in (1, [2, -1], slice(0, 3, 2))],
        EVERY,
        1,
        empty=False,
        **MEASURED,
    ),
    Case(
        "interp",
        lambda np, a, b, c: [np.interp(a, np.sort(b), c, 9), np.interp(a, b, c, period=3)],
        DOUBLE,
        **VECTOR,
        empty=False,
    ),
    Case("polyval", lambda np, p, x: np.polyval(p.ravel()[:3], x), NUMBERS, nan=False),
    Case(
        "vander", lambda np, x: [np.vander(x), np.vander(x, 2, True)], (*DOUBLE, *WHOLE), **VECTOR
    ),
    Case(
        "polynomials",
        lambda np, p, q: [
            *(f(p, q[:3]) for f in (np.polyadd, np.polysub, np.polymul)),
            *np.polydiv(p, q[:3]),
            np.polyder(p, 2),
            np.polyint(p, 2, [1, 2]),
            np.poly(p),
            np.poly(np.outer(p, q)[:3, :3] + np.diag(p[:3])),
            np.sort(np.real(np.roots(np.poly(q)))),
            *np.polyfit(p, q, 2, w=abs(q), cov=True),
        ],
        DOUBLE,
        **VECTOR,
        **ORDINARY,
        **MEASURED,
    ),
]


def by_rank(np, x, axis):
    """What `argpartition` puts in the second place."""
    places = np.take(np.argpartition(x, 1, axis), np.array([1], "int64"), axis)
    return np.take_along_axis(x, places, axis)


def unsigned(np, values, vectors):
    """Eigenvalues in order, and their vectors, whose signs are arbitrary."""
    order = np.argsort(values)
    return values[order], np.abs(vectors[:, order])


def regular(np, x):
    return gram(np, x) + np.eye(x.shape[0], dtype=x.dtype)


def sorted_rows(np, x):
    return np.sort(x, 0) if np is numpy else np.msort(x)  # NumPy 2 has no `msort`, nor `in1d`.


def members(np, a, b):
    return np.isin(a, b).ravel() if np is numpy else np.in1d(a, b)


def counts_and_edges(np, x):
    counts, edges = np.histogramdd(x, 2)
    return [counts, *edges]


SQUARE = {"dtypes": DOUBLE, **MATRIX, **ORDINARY}
CASES += [
    Case("matmul by name", lambda np, a, b: np.matmul(a, mirrored(np, b)), EVERY, least_rank=2),
    Case("argpartition", lambda np, x: by_rank(np, x, -1), least_rank=1, empty=False),
    Case("msort", sorted_rows, least_rank=1),
    Case("in1d", members, smooth=False),
    Case("percentile", lambda np, x: np.percentile(x, 30, -1), WIDE, least_rank=1, **ORDINARY),
    Case("nanquantile", lambda np, x: np.nanquantile(x, 0.3, -1), WIDE, least_rank=1, **ORDINARY),
    Case("bin edges", lambda np, x: np.histogram_bin_edges(x, 3), WIDE, smooth=False, nan=False),
    Case("histogramdd", counts_and_edges, smooth=False, **SQUARE),
    Case("eigh", lambda np, x: unsigned(np, *np.linalg.eigh(regular(np, x))), **SQUARE),
    Case("eig", lambda np, x: unsigned(np, *map(np.real, np.linalg.eig(regular(np, x)))), **SQUARE),
    Case("tensorinv", lambda np, x: np.linalg.tensorinv(regular(np, x), 1), **SQUARE),
    Case("tensorsolve", lambda np, x: np.linalg.tensorsolve(regular(np, x), x[:, 0]), **SQUARE),
]
