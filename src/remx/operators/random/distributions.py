"""Samplers for the classic distributions. Each law is written once and gives three operators."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError
from remx.graph import Shape
from remx.graph.dtypes import FLOAT32, FLOAT64, DType, is_float, working_dtype
from remx.operators.attributes import AtLeast, Scalar
from remx.operators.registry import operator
from remx.operators.solver import Shapes, Solver, like_first
from remx.operators.tensor.creation import as_declared, settled
from remx.primitives import Tensor

Sizes = Annotated[tuple[int, ...], AtLeast(0)]
Draw = Callable[..., Tensor]  # From a shape, a dtype and the law's parameters.


def _float_dtype(dtype: DType | None) -> DType:
    if dtype is not None and not is_float(dtype):
        raise MXNetTypeError(f"samples of this distribution are floats, not {dtype}")
    return FLOAT32 if dtype is None else dtype


def _output_dtype(inputs: list[Any], outputs: list[Any], *, dtype: DType | None) -> None:
    known = next((each for each in inputs if each is not None), None)
    inputs[:] = [known if each is None else each for each in inputs]
    outputs[0] = _float_dtype(dtype)


def _shape_for_each(solver: Solver, shapes: Shapes, *, shape: Shape | None) -> None:
    first, *others = shapes.inputs
    for other in others:
        solver.equal(other, first)
    with solver.attempt():
        solver.equal(shapes.output, (*first, *(shape or ())))
    for parameter in shapes.inputs:
        solver.equal(parameter, shapes.output[: len(shapes.output) - len(shape or ())])


def with_signature(
    body: Callable[..., Tensor], inputs: tuple[str, ...], attributes: Mapping[str, tuple[Any, Any]]
) -> Callable[..., Tensor]:
    """Give `body` the signature from which its schema is read."""
    make = inspect.Parameter
    parameters = [make(name, make.POSITIONAL_OR_KEYWORD, annotation=Tensor) for name in inputs]
    for name, (annotation, default) in attributes.items():
        parameters.append(make(name, make.KEYWORD_ONLY, annotation=annotation, default=default))
    body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    body.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return body


def _law(
    defaults: Mapping[str, float],
    valid: Callable[..., Tensor],
    requirement: str,
    *,
    array_names: tuple[str, ...] = (),
    aliases: tuple[str, ...] = (),
    check_arrays: bool = True,
) -> Callable[[Draw], Draw]:
    """Register `_random_X`, `_random_X_like` and `_sample_X` for a function named X."""

    def register(draw: Draw) -> Draw:
        name = draw.__name__

        def checked(shape: Shape, dtype: DType, values: list[Any]) -> Tensor:
            exact = [P.constant(value, FLOAT64) for value in values]
            holds, message = valid(*exact), f"a {name} distribution needs {requirement}"
            return draw(
                shape, dtype, *(P.require(x, holds, message, MXNetValueError) for x in exact)
            )

        def from_numbers(*, shape: Shape | None, ctx: str, dtype: Any, **numbers: Any) -> Tensor:
            return checked(settled(shape), _float_dtype(dtype), [numbers[n] for n in defaults])

        def like(data: Tensor, **numbers: Any) -> Tensor:
            return checked(data.shape, _float_dtype(data.dtype), [numbers[n] for n in defaults])

        def from_arrays(*arrays: Tensor, shape: Shape | None, dtype: Any) -> Tensor:
            each = shape or ()
            values = [P.stop_gradient(x).reshape(*x.shape, *[1] * len(each)) for x in arrays]
            target = (*arrays[0].shape, *each), _float_dtype(dtype)
            return checked(*target, values) if check_arrays else draw(*target, *values)

        numbers = {parameter: (Scalar, default) for parameter, default in defaults.items()}
        shape, dtype = {"shape": (Sizes | None, None)}, {"dtype": (np.dtype | None, None)}
        operator(
            f"_random_{name}",
            f"random_{name}",
            *aliases,
            constraints=as_declared,
            doc=draw.__doc__,
        )(with_signature(from_numbers, (), {**numbers, **shape, "ctx": (str, ""), **dtype})).dtypes(
            _output_dtype
        )
        operator(
            f"_random_{name}_like",
            constraints=like_first,
            doc=f"{draw.__doc__} The result has the shape and dtype of `data`.",
        )(with_signature(like, ("data",), numbers))
        operator(
            f"_sample_{name}",
            f"sample_{name}",
            constraints=_shape_for_each,
            doc=f"{draw.__doc__} Each element of the inputs gets its own samples, of `shape`.",
        )(with_signature(from_arrays, array_names or tuple(defaults), {**shape, **dtype})).dtypes(
            _output_dtype
        )
        return draw

    return register


@_law(
    {"low": 0, "high": 1},
    lambda low, high: low <= high,
    "low <= high",
    aliases=("uniform",),
    check_arrays=False,
)
def uniform(shape: Shape, dtype: DType, low: Tensor, high: Tensor) -> Tensor:
    """Draw evenly from the half-open interval [low, high)."""
    wide = working_dtype(dtype)
    start, stop = low.astype(wide), high.astype(wide)
    drawn = (start + (stop - start) * P.random_uniform(shape, wide)).astype(dtype)
    return P.where(P.equal(drawn, high.astype(dtype)), low.astype(dtype), drawn)  # Rounded up.


@_law(
    {"loc": 0, "scale": 1},
    lambda loc, scale: scale >= 0,
    "a scale that is not negative",
    array_names=("mu", "sigma"),
    aliases=("normal",),
    check_arrays=False,
)
def normal(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Draw from a normal distribution with the given mean and standard deviation."""
    wide = working_dtype(dtype)
    return (loc.astype(wide) + scale.astype(wide) * P.random_normal(shape, wide)).astype(dtype)


@_law({"lam": 1}, lambda lam: lam > 0, "lam > 0")
def exponential(shape: Shape, dtype: DType, lam: Tensor) -> Tensor:
    """Draw from an exponential distribution of rate `lam`, whose mean is `1 / lam`."""
    wide = working_dtype(dtype)
    return (-P.log1p(-P.random_uniform(shape, wide)) / lam.astype(wide)).astype(dtype)


@_law({"alpha": 1, "beta": 1}, lambda a, b: (a >= 0) & (b >= 0), "alpha >= 0 and beta >= 0")
def gamma(shape: Shape, dtype: DType, alpha: Tensor, beta: Tensor) -> Tensor:
    """Draw from a gamma distribution of shape `alpha` and scale `beta`."""
    return P.random_sample("gamma", [alpha, beta], shape, dtype)


@_law({"lam": 1}, lambda lam: lam >= 0, "lam >= 0")
def poisson(shape: Shape, dtype: DType, lam: Tensor) -> Tensor:
    """Draw counts, as floats, from a Poisson distribution of mean `lam`."""
    return P.random_sample("poisson", [lam], shape, dtype)


@_law({"k": 1, "p": 1}, lambda k, p: (k >= 0) & (p > 0) & (p <= 1), "k >= 0 and 0 < p <= 1")
def negative_binomial(shape: Shape, dtype: DType, k: Tensor, p: Tensor) -> Tensor:
    """Draw the number of failures before success number `k`, each success having chance `p`."""
    return poisson(shape, dtype, gamma(shape, FLOAT64, k, (1 - p) / p))


@_law({"mu": 1, "alpha": 1}, lambda mu, a: (mu >= 0) & (a >= 0), "mu >= 0 and alpha >= 0")
def generalized_negative_binomial(shape: Shape, dtype: DType, mu: Tensor, alpha: Tensor) -> Tensor:
    """Draw counts, as floats, of mean `mu` and variance `mu + alpha * mu**2`."""
    dispersed = alpha > 0
    rate = gamma(shape, FLOAT64, 1 / P.where(dispersed, alpha, 1), alpha * mu)
    return poisson(shape, dtype, P.where(dispersed, rate, mu))
