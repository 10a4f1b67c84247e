"""Random arrays. Parameters may be arrays, which get gradients where a draw depends on them."""

from collections.abc import Mapping
from typing import Any

import numpy as onp

from mxnet.numpy._dispatch import call, deliver, is_number, is_symbol, is_tensor, operand, plain
from mxnet.random import seed as seed_all
from remx.errors import MXNetTypeError

__all__ = [
    "beta", "chisquare", "choice", "exponential", "gamma", "gumbel", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "permutation", "power", "rand",
    "randint", "randn", "rayleigh", "seed", "shuffle", "uniform", "weibull",
]  # fmt: skip


def seed(seed: int, ctx: Any = "all") -> None:
    """Make the random numbers repeat from run to run, as `mx.random.seed` does."""
    seed_all(seed, ctx)


def draw(name: str, parameters: Mapping[str, Any], **options: Any) -> Any:
    """Call a sampler, with numbers as attributes and the other parameters as inputs."""
    inputs = [value for value in parameters.values() if not is_number(value)]
    numbers = {key: plain(value) if is_number(value) else None for key, value in parameters.items()}
    given = {key: value for key, value in options.items() if value is not None}
    return call(f"_npi_{name}", *inputs, **numbers, **given)


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw evenly from `low` up to, but without, `high`."""
    parameters = {"low": low, "high": high}
    return draw("uniform", parameters, size=size, dtype=dtype, ctx=ctx, out=out, device=device)


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw from a normal distribution of mean `loc` and standard deviation `scale`."""
    parameters = {"loc": loc, "scale": scale}
    return draw("normal", parameters, size=size, dtype=dtype, ctx=ctx, out=out, device=device)


def lognormal(
    mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw numbers whose logarithm is normal, with this mean and standard deviation."""
    return call("_npi_exp", normal(mean, sigma, size, dtype, ctx, device=device), out=out)


def rand(*size: int, **kwargs: Any) -> Any:
    """Draw evenly from [0, 1), in the shape given size by size."""
    return uniform(0.0, 1.0, size, **kwargs)


def randn(*size: int, **kwargs: Any) -> Any:
    """Draw standard normal values, in the shape given size by size."""
    return normal(0.0, 1.0, size, **kwargs)


def logistic(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """Draw from a logistic distribution."""
    return draw("logistic", {"loc": loc, "scale": scale}, size=size, ctx=ctx, out=out, **kwargs)


def gumbel(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """Draw from a Gumbel distribution, of maxima, whose mode is `loc`."""
    return draw("gumbel", {"loc": loc, "scale": scale}, size=size, ctx=ctx, out=out, **kwargs)


def exponential(
    scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Draw from an exponential distribution whose mean is `scale`."""
    return draw("exponential", {"scale": scale}, size=size, ctx=ctx, out=out, **kwargs)


def rayleigh(
    scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Draw from a Rayleigh distribution whose mode is `scale`."""
    return draw("rayleigh", {"scale": scale}, size=size, ctx=ctx, out=out, **kwargs)


def weibull(a: Any, size: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any) -> Any:
    """Draw from a Weibull distribution of shape `a` and scale 1."""
    return draw("weibull", {"a": a}, size=size, ctx=ctx, out=out, **kwargs)


def pareto(a: Any, size: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any) -> Any:
    """Draw from a Pareto distribution of shape `a` that is moved to start at 0."""
    return draw("pareto", {"a": a}, size=size, ctx=ctx, out=out, **kwargs)


def power(a: Any, size: Any = None, **kwargs: Any) -> Any:
    """Draw from the distribution on [0, 1] whose density is `a * x ** (a - 1)`."""
    return draw("powerd", {"a": a}, size=size, **kwargs)


def gamma(
    shape: Any, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw from a gamma distribution. Only `scale` gets a gradient."""
    parameters = {"shape": shape, "scale": scale}
    return draw("gamma", parameters, size=size, dtype=dtype, ctx=ctx, out=out, device=device)


def beta(
    a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None, *, device: Any = None
) -> Any:
    """Draw from a beta distribution. There is no gradient."""
    return draw("beta", {"a": a, "b": b}, size=size, dtype=dtype, ctx=ctx, device=device)


def chisquare(
    df: Any, size: Any = None, dtype: Any = None, ctx: Any = None, *, device: Any = None
) -> Any:
    """Draw from a chi-squared distribution with `df` degrees of freedom. There is no gradient."""
    return gamma((df if is_number(df) else operand(df)) / 2, 2.0, size, dtype, ctx, device=device)


def multivariate_normal(
    mean: Any, cov: Any, size: Any = None, check_valid: Any = None, tol: Any = None
) -> Any:
    """Draw vectors from a normal distribution. `size` goes before the shape of the parameters."""
    if check_valid is not None or tol is not None:
        raise NotImplementedError("check_valid and tol cannot be set: a bad cov is always an error")
    return call("_npi_multivariate_normal", mean, cov, size=size)


def randint(
    low: int, high: int | None = None, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw integers evenly from `low` up to, but without, `high`, or from 0 up to `low`."""
    bounds = (0, low) if high is None else (low, high)
    low, high = (bound.item() if hasattr(bound, "item") else bound for bound in bounds)
    how = {"shape": () if size is None else size, "dtype": "int64" if dtype is None else dtype}
    return call("_npi_random_randint", low=low, high=high, **how, ctx=ctx, out=out, device=device)


def multinomial(n: int, pvals: Any, size: Any = None, **kwargs: Any) -> Any:
    """Count the outcomes of `n` trials. The last outcome has the chance that the others leave."""
    if is_tensor(pvals):
        return call("_npi_multinomial", pvals, n=n, size=size, **kwargs)
    if isinstance(pvals, onp.ndarray) or any(isinstance(each, list | tuple) for each in pvals):
        return call("_npi_multinomial", operand(pvals), n=n, size=size, **kwargs)
    return call("_npi_multinomial", n=n, pvals=tuple(pvals), size=size, **kwargs)


def choice(
    a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw from the slices of `a`, or the integers below it: evenly, or in proportion to `p`."""
    pool, weights = [] if is_number(a) else [operand(a)], [] if p is None else [p]
    how = {"size": size, "replace": replace, "weighted": p is not None, "ctx": ctx}
    drawn = call("_npi_choice", *pool, *weights, a=None if pool else a, **how, device=device)
    return call("_npi_take", *pool, drawn, axis=0, out=out) if pool else deliver(drawn, out)


def permutation(x: Any) -> Any:
    """A copy with the slices along the first axis in random order, or the integers below `x`."""
    return choice(x, x, replace=False) if is_number(x) else call("_npi_shuffle", x)


def shuffle(x: Any) -> Any:
    """Put the slices along the first axis in random order, in place. A symbol gives a new one."""
    if is_symbol(x):
        return permutation(x)
    if not is_tensor(x):
        raise MXNetTypeError(
            f"only an mx.np array can be shuffled in place, not {type(x).__name__}"
        )
    call("_npi_shuffle", x, out=x)
    return None
