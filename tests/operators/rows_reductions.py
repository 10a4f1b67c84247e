"""Rows for reductions, products and sorting."""

from functools import partial

import numpy as np
import scipy.linalg
from operators.table import FLOATS, NUMBERS, Row


def cube(d):
    return [d.normal(d.n, 2, d.m)]


def with_nans(d):
    x = d.normal(d.n, 2, d.m)
    x[..., 0, 1] = np.nan
    return [x]


def with_zeros(d):
    x = d.positive(d.n, 3)
    x[:2, 0] = x[:1, 1] = 0
    return [x]


def with_ties(d):
    return [d.integers(d.n, d.m, high=3)]


ROWS = []
for name, function, inputs, dtypes in (
    ("sum", np.sum, cube, NUMBERS),
    ("mean", np.mean, cube, FLOATS),
    ("prod", np.prod, cube, FLOATS),
    ("max", np.max, cube, NUMBERS),
    ("min", np.min, cube, NUMBERS),
    ("nansum", np.nansum, with_nans, FLOATS),
    ("nanprod", np.nanprod, with_nans, FLOATS),
    ("_square_sum", lambda x, **options: np.sum(x * x, **options), cube, FLOATS),
):
    others = {"axis": 1, "exclude": True, "keepdims": True}
    ROWS += [
        Row(name, inputs, partial(function, axis=-1), {"axis": -1}, dtypes),
        Row(name, inputs, partial(function, axis=(0, 2), keepdims=True), others, empty=False),
    ]


def top(x, k, sign=-1):
    order = np.argsort(sign * x, kind="stable")[..., :k]
    return np.take_along_axis(x, order, -1), order


def says(answer):
    def check(results, *_):
        assert results[0].tolist() == answer

    return check


def histogram_inputs(d):
    return [d.integers(d.n, d.m, low=-1, high=8)]


def long_rows(d):
    x = d.normal(d.n, 4 * d.m)
    x[:1, 2] = np.nan
    return [x]


ROWS += [
    Row("sum", cube, np.sum),
    Row("prod", with_zeros, partial(np.prod, axis=1), {"axis": 1}),
    Row("norm", cube, lambda x: np.sqrt((x * x).sum()), dtypes=FLOATS),
    Row("norm", cube, lambda x: abs(x).sum((1, 2)), {"ord": 1, "axis": (1, 2)}, FLOATS),
    Row(
        "norm",
        lambda d: [d.normal(d.n, d.m) * 1e30],
        lambda x: np.linalg.norm(x, axis=1, keepdims=True),
        {"axis": 1, "keepdims": True, "out_dtype": "float64"},
        order=0,
    ),
    Row("argmax", with_nans, partial(np.argmax, axis=2), {"axis": 2}, FLOATS, order=0),
    Row("argmin", with_ties, np.argmin, dtypes=NUMBERS, order=0, empty=False),
    Row("argmax_channel", cube, partial(np.argmax, axis=1), order=0),
    Row("cumsum", cube, partial(np.cumsum, axis=-1), {"axis": -1}, NUMBERS),
    Row("cumsum", cube, np.cumsum, {"dtype": "float64"}),
    Row("all_finite", with_nans, lambda x: np.isfinite(x).all(), order=0),
    Row("all_finite", cube, lambda x: 1, dtypes=NUMBERS, order=0),
    Row(
        "multi_all_finite",
        lambda d: cube(d) + with_nans(d),
        lambda a, b: np.isfinite(b).all(),
        {"num_arrays": 2},
        order=0,
    ),
    Row("_contrib_allclose", lambda d: with_nans(d) * 2, None, check=says(1), order=0),
    Row(
        "_contrib_allclose", lambda d: cube(d) + cube(d), None, check=says(0), order=0, empty=False
    ),
    Row("_contrib_getnnz", with_ties, partial(np.count_nonzero, axis=1), {"axis": 1}, order=0),
    Row("dot", lambda d: [d.normal(d.n, d.m), d.normal(d.m, d.m)], np.dot, dtypes=FLOATS),
    Row("dot", lambda d: [d.normal(d.n), d.normal(d.n)], np.dot),
    Row(
        "dot",
        lambda d: [d.normal(d.m, d.n, 2), d.normal(3, 2, d.m)],
        partial(np.einsum, "kab,cdk->abcd"),
        {"transpose_a": True, "transpose_b": True},
    ),
    Row("batch_dot", lambda d: [d.normal(2, d.n, d.m), d.normal(2, d.m, 5)], np.matmul),
    Row(
        "batch_dot",
        lambda d: [d.normal(d.n, 2, d.m, 3), d.normal(d.n, 2, 5, d.m)],
        partial(np.einsum, "abki,abjk->abij"),
        {"transpose_a": True, "transpose_b": True},
    ),
    Row(
        "khatri_rao",
        lambda d: [d.normal(d.n, d.m), d.normal(2, d.m), d.normal(3, d.m)],
        lambda a, b, c: scipy.linalg.khatri_rao(a, scipy.linalg.khatri_rao(b, c)),
        {"num_args": 3},
    ),
    Row("sort", cube, np.sort, dtypes=NUMBERS),
    Row("sort", cube, lambda x: np.sort(x, None)[::-1], {"axis": None, "is_ascend": False}),
    Row("argsort", with_ties, partial(np.argsort, axis=0, kind="stable"), {"axis": 0}, order=0),
    Row(
        "argsort", with_ties, lambda x: top(x, None)[1], {"is_ascend": 0, "dtype": "int32"}, order=0
    ),
    Row("topk", with_ties, lambda x: top(x, 1)[1], order=0),
    Row("topk", cube, lambda x: top(x, 2), {"k": 2, "ret_typ": "both"}),
    Row("topk", long_rows, lambda x: top(x, 3, 1), {"k": 3, "ret_typ": "both", "is_ascend": True}),
    Row("topk", long_rows, lambda x: top(np.nan_to_num(x, nan=9), 3)[1], {"k": 3}, order=0),
    Row("topk", lambda d: [d.integers(d.n, 20, high=3)], lambda x: top(x, 4)[1], {"k": 4}, order=0),
    Row("topk", cube, lambda x: x >= top(x, 2)[0][..., 1:], {"k": 2, "ret_typ": "mask"}, order=0),
    Row(
        "_histogram",
        histogram_inputs,
        lambda x: np.histogram(x, 3, (0, 6)),
        {"bin_cnt": 3, "range": (0, 6)},
        NUMBERS[:-1],
        order=0,
    ),
    Row(
        "_histogram",
        lambda d: [*histogram_inputs(d), np.array([0, 1, 4, 6], d.dtype)],
        np.histogram,
        order=0,
    ),
]
