"""Rows for NumPy's searches, statistics, edits, windows and samplers."""

import numpy as np
from operators.rows_numpy_algebra import normal
from operators.rows_random import COUNT, assert_follows
from operators.table import NUMBERS, Row
from scipy import stats


def repeats(*sizes):
    return lambda d: [d.integers(d.n, *sizes, high=3)]


def edges(d):
    return np.array([-1, -0.25, 0.5, 2], d.dtype)


def unique(axis):
    flags = {"return_index": True, "return_inverse": True, "return_counts": True}

    def reference(x):
        values, first, inverse, counts = np.unique(x, axis=axis, **flags)
        return values, first, inverse.ravel(), counts

    return Row("_npi_unique", repeats(2), reference, {**flags, "axis": axis}, NUMBERS, order=0)


def sampler(name, law, order=2, **numbers):
    """The last parameter comes as an input, and any other as a number."""
    *_, last = numbers
    size = (COUNT,) if name.endswith("_n") else (COUNT, 2)

    def check(results, parameter):
        for samples, value in zip(results[0].T, parameter, strict=True):
            assert_follows(samples, law(*{**numbers, last: value}.values()))

    def inputs(d):
        return [numbers[last] * d.uniform(2, low=0.8, high=1.2)]

    attributes = {**numbers, last: None, "size": size, "dtype": "float64"}
    return Row(f"_npi_{name}", inputs, None, attributes, check=check, order=order, tolerance=50)


def check_bernoulli(results, chances):
    np.testing.assert_allclose(results[0].mean(0), chances, atol=0.04)


def check_counts(results):
    assert (results[0].sum(1) == 10).all()
    np.testing.assert_allclose(results[0].mean(0), [2, 5, 3], atol=0.1)


def check_choice(results, weights):
    assert sorted(results[0]) == [0, 2, 3]


def check_moments(results, mean, cov):
    np.testing.assert_allclose(results[0].mean(0), mean, atol=0.1)
    np.testing.assert_allclose(np.cov(results[0].T), cov, atol=0.15)


def uniform(low, high):
    return stats.uniform(low, high - low)


EXACT = {"order": 0}
ROWS = [
    Row("_npi_partition", normal("nm"), np.sort, {"kth": 1}),
    Row(
        "_npi_lexsort",
        lambda d: repeats()(d) + repeats()(d),
        lambda *keys: np.lexsort(keys),
        {"num_args": 2},
        **EXACT,
    ),
    Row("_npi_searchsorted", lambda d: [edges(d), d.normal(d.n, d.m)], np.searchsorted, **EXACT),
    Row("_npi_digitize", lambda d: [d.normal(d.n, d.m), -edges(d)], np.digitize, **EXACT),
    Row(
        "_npi_isin", lambda d: [d.integers(d.m, high=5), d.integers(d.n, high=5)], np.isin, **EXACT
    ),
    unique(None),
    unique(0),
    Row(
        "_npi_percentile",
        lambda d: [d.normal(d.n, d.m), d.uniform(2, high=100)],
        lambda a, q: np.percentile(a, q, 1),
        {"axis": 1},
        empty=False,
    ),
    Row(
        "_npi_average",
        lambda d: [d.normal(d.n, d.m), d.positive(d.m)],
        lambda a, weights: np.average(a, 1, weights, True),
        {"axis": 1, "returned": True},
    ),
    Row(
        "_npi_cov",
        lambda d: [d.normal(d.n, d.m), d.positive(d.m)],
        lambda m, weights: np.cov(m, aweights=weights),
        {"has_aweights": True},
        empty=False,
    ),
    Row("_npi_variables", normal("nm"), np.transpose, {"rowvar": False}),
    Row(
        "_npi_bincount",
        lambda d: [d.integers(d.n, high=4, dtype="int32"), d.normal(d.n)],
        lambda x, weights: np.bincount(x, weights, 2),
        {"has_weights": True, "minlength": 2},
    ),
    Row(
        "_npi_histogram_bin_edges",
        normal("nm"),
        lambda a: np.histogram_bin_edges(a, 3),
        {"bins": 3},
    ),
    Row(
        "_npi_histogramdd",
        lambda d: [d.normal(d.n, d.m), edges(d), d.normal(d.n, d.m)],
        lambda x, bins, weights: np.histogram(x, bins, weights=weights)[0],
        {"num_args": 3},
    ),
    Row(
        "_npi_insert_scalar",
        normal("nm", "n"),
        lambda a, v: np.insert(a, -1, v, 1),
        {"int_ind": -1, "axis": 1},
    ),
    Row(
        "_npi_insert_slice",
        normal("nm"),
        lambda a: np.insert(a, slice(1, None, 2), 7, 1),
        {"val": 7, "start": 1, "step": 2, "axis": 1},
    ),
    Row(
        "_npi_insert_tensor",
        lambda d: [d.normal(d.n, d.m), d.normal(3), np.array([2, -4, 2])],
        lambda a, values, places: np.insert(a, places, values, 1),
        {"axis": 1},
    ),
    Row(
        "_npi_delete",
        lambda d: [d.normal(d.n, d.m), np.array([2, 0, 2])],
        lambda a, places: np.delete(a, places, 1),
        {"axis": 1},
    ),
    Row("_npi_interp", lambda d: [d.normal(d.n, d.m), edges(d), d.normal(4)], np.interp),
    *(
        Row(f"_npi_{window.__name__}", lambda d: [], lambda window=window: window(7), {"M": 7})
        for window in (np.hanning, np.hamming, np.blackman)
    ),
    sampler("uniform", uniform, low=-1, high=3),
    sampler("uniform_n", uniform, low=-1, high=3),
    sampler("normal", stats.norm, loc=2, scale=3),
    sampler("normal_n", stats.norm, loc=2, scale=3),
    sampler("logistic", stats.logistic, loc=2, scale=3),
    sampler("gumbel", stats.gumbel_r, loc=2, scale=3),
    sampler("exponential", lambda scale: stats.expon(scale=scale), scale=3),
    sampler("rayleigh", lambda scale: stats.rayleigh(scale=scale), scale=3),
    sampler("weibull", stats.weibull_min, a=2),
    sampler("pareto", stats.lomax, a=4),
    sampler("powerd", stats.powerlaw, a=2),
    sampler("gamma", lambda shape, scale: stats.gamma(shape, scale=scale), shape=2, scale=3),
    sampler("beta", stats.beta, order=0, a=2, b=3),
    Row(
        "_npi_bernoulli",
        lambda d: [d.uniform(3)],
        None,
        {"size": (COUNT, 3)},
        check=check_bernoulli,
        **EXACT,
    ),
    Row(
        "_npi_multinomial",
        lambda d: [],
        None,
        {"n": 10, "pvals": (0.2, 0.5, 0.3), "size": COUNT},
        check=check_counts,
    ),
    Row(
        "_npi_choice",
        lambda d: [np.array([0.9, 0, 0.05, 0.05], d.dtype)],
        None,
        {"a": 4, "size": 3, "replace": False, "weighted": True},
        check=check_choice,
        **EXACT,
    ),
    Row(
        "_npi_multivariate_normal",
        lambda d: [d.normal(2), np.array([[2, -1], [-1, 1]], d.dtype)],
        None,
        {"size": COUNT},
        check=check_moments,
        order=1,
    ),
]
