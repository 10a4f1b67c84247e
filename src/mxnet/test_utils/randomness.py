"""Statistical tests of a sampler: a function from a count to that many samples."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet.test_utils.comparison import as_numpy

__all__ = [
    "chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator",
]  # fmt: skip

type Sampler = Callable[[int], Any]


def _draw(generator: Sampler, count: int) -> np.ndarray:
    return as_numpy(generator(count)).astype(np.float64).ravel()


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Equally likely intervals under the quantile function `ppf`, and their probabilities."""
    edges = [ppf(step / nbuckets) for step in range(nbuckets + 1)]
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def mean_check(generator: Sampler, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the sample mean is within three standard errors of `mu`."""
    return bool(abs(_draw(generator, nsamples).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Sampler, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance of normal samples is within three standard errors of `sigma**2`."""
    error = sigma**2 * math.sqrt(2 / (nsamples - 1))
    return bool(abs(_draw(generator, nsamples).var(ddof=1) - sigma**2) < 3 * error)


def chi_square_check(
    generator: Sampler, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, np.ndarray, np.ndarray]:
    """Pearson's test: the p-value, and the observed and the expected count of each bucket.

    A bucket is one value, or a pair that stands for the interval [low, high).
    """
    from scipy.special import chdtrc

    if len(buckets) != len(probs):
        raise ValueError(f"there are {len(buckets)} buckets but {len(probs)} probabilities")
    samples, bounds = np.sort(_draw(generator, nsamples)), np.asarray(buckets, np.float64)
    if bounds.ndim == 2:
        observed = samples.searchsorted(bounds[:, 1]) - samples.searchsorted(bounds[:, 0])
    else:
        observed = samples.searchsorted(bounds, "right") - samples.searchsorted(bounds)
    expected = nsamples * np.asarray(probs, np.float64)
    with np.errstate(all="ignore"):
        terms = np.where(observed == expected, 0, (observed - expected) ** 2 / expected)
    return float(chdtrc(len(probs) - 1, terms.sum())), observed, expected


def verify_generator(
    generator: Sampler,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Fail unless a share `success_rate` of `nrepeat` chi-square tests gives p > `alpha`."""
    runs = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [run[0] for run in runs]
    if sum(p > alpha for p in p_values) < nrepeat * success_rate:
        raise AssertionError(
            f"the samples do not follow the distribution: the p-values are {p_values}; "
            f"the last counts were {runs[-1][1]}, for an expected {runs[-1][2]}"
        )
    return p_values
