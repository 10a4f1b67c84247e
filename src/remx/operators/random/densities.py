"""Probability densities and masses, with gradients for the samples and the parameters."""

import inspect
import math
from collections.abc import Callable

import remx.primitives as P
from remx.operators.random.distributions import with_signature
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.operators.tensor.classic import classic
from remx.primitives import Tensor

LogDensity = Callable[..., Tensor]
_USAGE = (
    " With `is_log`, give its logarithm. The parameters have one shape, and `sample` has that"
    " shape, then any axes that hold several samples of each distribution."
)


def _shapes_agree(solver: Solver, shapes: Shapes) -> None:
    sample, first, *others = shapes.inputs
    for other in others:
        solver.equal(other, first)
    solver.equal(shapes.output, sample)
    several = (UNKNOWN,) * (len(sample) - len(first))
    solver.equal(sample, (*first, *several), "the parameters' shape, and any further axes")


def _density(log_density: LogDensity) -> LogDensity:
    """Register the operator for a function from a sample and parameters to a log density."""

    def body(sample: Tensor, *parameters: Tensor, is_log: bool) -> Tensor:
        sample, *given = P.unify(sample, *parameters)
        aligned = [x.reshape(*x.shape, *[1] * (sample.ndim - x.ndim)) for x in given]
        result = log_density(P.widen(sample), *map(P.widen, aligned))
        return (result if is_log else P.exp(result)).astype(sample.dtype)

    name, inputs = log_density.__name__, tuple(inspect.signature(log_density).parameters)
    operator(
        f"_random_pdf_{name}",
        f"random_pdf_{name}",
        constraints=_shapes_agree,
        doc=f"{log_density.__doc__}{_USAGE}",
    )(with_signature(body, inputs, {"is_log": (bool, False)}))
    return log_density


def _times_log(factor: Tensor, x: Tensor) -> Tensor:
    """`factor * log(x)`, which is 0 where both are."""
    return factor * P.log(P.where(P.equal(factor, 0) & P.equal(x, 0), 1, x))


def _from_zero(sample: Tensor, log_density: Callable[[Tensor], Tensor]) -> Tensor:
    """A law on the numbers from 0 up. It never sees the others, whose gradient would be NaN."""
    outside = sample < 0
    return P.where(outside, -math.inf, log_density(P.where(outside, 1, sample)))


@_density
def uniform(sample: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The density of a uniform distribution on [low, high]."""
    return P.where((sample < low) | (sample > high), -math.inf, -P.log(high - low))


@_density
def normal(sample: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    """The density of a normal distribution of mean `mu` and standard deviation `sigma`."""
    deviation = (sample - mu) / sigma
    return -0.5 * deviation * deviation - (P.log(sigma) + 0.5 * math.log(math.tau))


@_density
def gamma(sample: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """The density of a gamma distribution of shape `alpha` and rate (not scale) `beta`."""
    normaliser = alpha * P.log(beta) - P.gammaln(alpha)
    return _from_zero(sample, lambda x: _times_log(alpha - 1, x) - beta * x + normaliser)


@_density
def exponential(sample: Tensor, lam: Tensor) -> Tensor:
    """The density of an exponential distribution of rate `lam`."""
    return _from_zero(sample, lambda x: P.log(lam) - lam * x)


@_density
def poisson(sample: Tensor, lam: Tensor) -> Tensor:
    """The probability of a count under a Poisson distribution of mean `lam`."""
    return _from_zero(sample, lambda x: _times_log(x, lam) - P.gammaln(x + 1) - lam)


@_density
def negative_binomial(sample: Tensor, k: Tensor, p: Tensor) -> Tensor:
    """The probability of so many failures before success number `k`, of chance `p` each."""

    def log_mass(x: Tensor) -> Tensor:
        orders = P.gammaln(x + k) - P.gammaln(x + 1) - P.gammaln(k)
        return orders + k * P.log(p) + _times_log(x, 1 - p)

    return _from_zero(sample, log_mass)


@_density
def generalized_negative_binomial(sample: Tensor, mu: Tensor, alpha: Tensor) -> Tensor:
    """The probability of a count, given the mean `mu` and the variance `mu + alpha * mu**2`."""
    plain = P.equal(alpha, 0)
    dispersion = P.where(plain, 1, alpha)
    dispersed = negative_binomial(sample, 1 / dispersion, 1 / (1 + mu * dispersion))
    return P.where(plain, poisson(sample, mu), dispersed)


@operator("_random_pdf_dirichlet", "random_pdf_dirichlet")
def dirichlet(sample: Tensor, alpha: Tensor, *, is_log: bool = False) -> Tensor:
    """The Dirichlet density, or its logarithm, of points that lie along the last axis.

    `sample` has the shape of `alpha`, with any further axes before the last.
    """
    dtype = P.unify(sample, alpha)[0].dtype
    alpha = P.widen(alpha[..., *[None] * (sample.ndim - alpha.ndim), :])
    terms = _times_log(alpha - 1, P.widen(sample)) - P.gammaln(alpha)
    result = P.reduce_sum(terms, -1) + P.gammaln(P.reduce_sum(alpha, -1))
    return classic((result if is_log else P.exp(result)).astype(dtype))


@dirichlet.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    sample, alpha = shapes.inputs
    several = (UNKNOWN,) * (len(sample) - len(alpha))
    meaning = "the shape of alpha, with any further axes before the last"
    solver.equal(sample, (*alpha[:-1], *several, alpha[-1]), meaning)
