"""Rows for the samplers and the densities."""

import numpy as np
from operators.table import FLOATS, Row
from scipy import stats

COUNT = 4000
LAWS = {
    "uniform": ({"low": -1.0, "high": 3.0}, lambda low, high: stats.uniform(low, high - low)),
    "normal": ({"loc": 2.0, "scale": 3.0}, stats.norm),
    "exponential": ({"lam": 4.0}, lambda lam: stats.expon(scale=1 / lam)),
    "gamma": ({"alpha": 3.0, "beta": 2.0}, lambda alpha, beta: stats.gamma(alpha, scale=beta)),
    "poisson": ({"lam": 4.0}, stats.poisson),
    "negative_binomial": ({"k": 3, "p": 0.4}, stats.nbinom),
    "generalized_negative_binomial": (
        {"mu": 2.0, "alpha": 0.3},
        lambda mu, alpha: stats.nbinom(1 / alpha, 1 / (1 + mu * alpha)),
    ),
}


def assert_follows(samples, law):
    """A Kolmogorov-Smirnov bound, which is conservative for a discrete law."""
    ordered = np.sort(samples.ravel().astype("float64"))
    seen = ordered.searchsorted(ordered, "right") / ordered.size
    assert abs(seen - law.cdf(ordered)).max() < 2.2 / np.sqrt(ordered.size)


def sampler_rows(name, numbers, law):
    def check(results, *_):
        assert results[0].shape == (COUNT,)
        assert_follows(results[0], law(*numbers.values()))

    def check_each(results, *parameters):
        assert results[0].shape == (*parameters[0].shape, COUNT)
        for samples, *own in zip(results[0], *parameters):
            assert_follows(samples, law(*own))

    def parameters(d):
        return [value * d.uniform(d.n, low=0.5, high=1.5) for value in numbers.values()]

    def data(d):
        return [d.normal(COUNT)]

    return [
        Row(f"_random_{name}", lambda d: [], None, {**numbers, "shape": COUNT}, check=check),
        Row(f"_random_{name}_like", data, None, numbers, check=check, order=0),
        Row(f"_sample_{name}", parameters, None, {"shape": COUNT}, check=check_each, order=0),
    ]


def density_rows(name, numbers, law):
    discrete = "binomial" in name or name == "poisson"

    def inputs(d):
        sample = d.integers(d.n, d.m, low=1, high=6) if discrete else d.positive(d.n, d.m)
        return [sample, *(value * d.uniform(d.n, low=0.8, high=1.2) for value in numbers.values())]

    def log_density(sample, *parameters):
        columns = [x[:, None] for x in parameters]
        if name == "gamma":  # The density takes a rate where the sampler takes a scale.
            columns[1] = 1 / columns[1]
        return getattr(law(*columns), "logpmf" if discrete else "logpdf")(sample)

    return [
        Row(f"_random_pdf_{name}", inputs, log_density, {"is_log": True}),
        Row(f"_random_pdf_{name}", inputs, lambda *arrays: np.exp(log_density(*arrays))),
    ]


def simplex_points(d):
    points = d.positive(d.n, d.m, 3)
    return [points / points.sum(-1, keepdims=True), d.positive(d.n, 3)]


def dirichlet(points, alpha):
    points = points / points.sum(-1, keepdims=True)
    each = [stats.dirichlet(own).pdf(rows.T) for rows, own in zip(points, alpha)]
    return np.reshape(each, points.shape[:2])


def check_multinomial(results, weights):
    for drawn, logs, row in zip(*results, weights):
        assert_follows(drawn, stats.rv_discrete(values=(range(len(row)), row / row.sum())))
        np.testing.assert_allclose(logs, np.log(row[drawn]), atol=1e-6)


def check_zipfian(results):
    samples, trials = results
    assert all(len(set(row)) == 50 for row in samples)
    assert 0 <= samples.min() <= samples.max() < 1000
    assert (trials >= 50).all()
    assert np.median(samples) < 200


def check_shuffle(results, data):
    assert sorted(results[0].tolist()) == sorted(data.tolist())
    assert not np.array_equal(results[0], data)


ROWS = [
    *(row for name, law in LAWS.items() for row in sampler_rows(name, *law)),
    *(row for name, law in LAWS.items() for row in density_rows(name, *law)),
    Row("_random_pdf_dirichlet", simplex_points, dirichlet),
    Row(
        "_random_pdf_uniform",
        lambda d: [np.array([[-1, 1, 3]], d.dtype), np.zeros(1, d.dtype), np.full(1, 2, d.dtype)],
        lambda *_: np.array([[0, 0.5, 0]]),
    ),
    Row(
        "_random_randint",
        lambda d: [],
        None,
        {"low": -3, "high": 8, "shape": COUNT},
        check=lambda results: assert_follows(results[0], stats.randint(-3, 8)),
    ),
    Row(
        "_random_randint",
        lambda d: [],
        lambda: np.full(3, 2**62 + 1),
        {"low": 2**62 + 1, "high": 2**62 + 2, "shape": 3, "dtype": "int64"},
    ),
    Row(
        "_sample_multinomial",
        lambda d: [d.positive(d.n, d.m + 1)],
        None,
        {"shape": COUNT, "get_prob": True},
        check=check_multinomial,
    ),
    Row(
        "_sample_unique_zipfian",
        lambda d: [],
        None,
        {"range_max": 1000, "shape": (3, 50)},
        check=check_zipfian,
    ),
    Row("_shuffle", lambda d: [d.normal(d.n + 9, d.m)], None, dtypes=FLOATS, check=check_shuffle),
]
