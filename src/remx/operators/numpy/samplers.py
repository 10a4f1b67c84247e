"""NumPy's samplers. A draw is a function of its parameters and of noise, and so has gradients."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Shape, product
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_float, working_dtype
from remx.operators.attributes import AtLeast, AtRunTime
from remx.operators.numpy.promotion import floating, numpy_operator
from remx.operators.random import distributions
from remx.operators.random.distributions import Draw, Sizes, with_signature
from remx.operators.registry import operator
from remx.operators.schema import Attributes, If, InputSlot, When
from remx.primitives import Tensor, linalg, sampling, sorting
from remx.primitives.decompositions import over
from remx.primitives.linalg import transposed

Parameter = Annotated[float | None, AtRunTime]  # None says that an input holds it.


def _sample_shape(size: Shape | None, *shapes: Shape) -> Shape:
    shape = P.broadcast_shapes(size or (), *shapes)
    if size is not None and shape != size:
        raise ShapeError(f"parameters of shapes {shapes} do not broadcast to the size {size}")
    return shape


def _as_asked(inputs: list[Any], outputs: list[Any], *, dtype: DType) -> None:
    outputs[0] = dtype


def _law(
    name: str,
    defaults: Mapping[str, float | None],
    valid: Callable[..., Tensor] | None = None,
    requirement: str = "",
    *,
    hidden: int = 0,
) -> Callable[[Draw], Draw]:
    """Register a sampler, each of whose parameters is a number or an input.

    For a name that ends in `_n`, `size` goes before the shape of the parameters.
    """

    def slots(attributes: Attributes) -> list[InputSlot]:
        count = sum(attributes[parameter] is None for parameter in defaults)
        return [InputSlot(f"input{number + 1}", own_dtype=True) for number in range(count)]

    def register(draw: Draw) -> Draw:
        def body(
            *arrays: Any, size: Shape | None, ctx: str, dtype: DType, **numbers: Any
        ) -> Tensor:
            if not is_float(dtype):
                raise MXNetTypeError(f"samples of this distribution are floats, not {dtype}")
            inputs, wide = iter(arrays), working_dtype(dtype)
            given = [next(inputs) if numbers[each] is None else numbers[each] for each in defaults]
            values = [P.constant(value, wide) for value in given]
            shapes = [value.shape for value in values]
            if name.endswith("_n"):
                size = (*(size or ()), *P.broadcast_shapes(*shapes))
            if valid:
                message = f"the distribution needs {requirement}"
                values[-1] = P.require(values[-1], valid(*values), message, MXNetValueError)
            return draw(_sample_shape(size, *shapes), dtype, *values).astype(dtype)

        attributes: dict[str, tuple[Any, Any]] = {
            **{parameter: (Parameter, default) for parameter, default in defaults.items()},
            **{"size": (Sizes | None, None), "ctx": (str, ""), "dtype": (np.dtype, FLOAT32)},
        }
        names = tuple(f"input{number + 1}" for number in range(len(defaults)))
        made = operator(name, slots=slots, hidden=hidden, doc=draw.__doc__)
        made(with_signature(body, names, attributes)).dtypes(_as_asked)
        return draw

    return register


def _open_uniform(shape: Shape, dtype: DType) -> Tensor:
    """Values strictly between 0 and 1, in a dtype of 32 bits or more."""
    wide = working_dtype(dtype)
    return P.maximum(P.random_uniform(shape, wide), 2**-54 if wide == FLOAT64 else 2**-25)


def _waiting_time(shape: Shape, dtype: DType) -> Tensor:
    """Positive values of the exponential distribution of mean 1."""
    return -P.log(_open_uniform(shape, dtype))


def _scale_holds(*parameters: Tensor) -> Tensor:
    return parameters[-1] >= 0


_SCALED = _scale_holds, "a scale that is not negative"
_POSITIVE = (lambda a: a > 0), "a > 0"
_LOCATED = {"loc": None, "scale": None}

for _suffix in ("", "_n"):
    _law(f"_npi_uniform{_suffix}", {"low": None, "high": None})(distributions.uniform)
    _law(f"_npi_normal{_suffix}", _LOCATED, *_SCALED, hidden=2)(distributions.normal)


@_law("_npi_logistic", _LOCATED, *_SCALED, hidden=2)
def logistic(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Draw from a logistic distribution."""
    chance = _open_uniform(shape, dtype)
    return loc + scale * P.log(chance / (1 - chance))


@_law("_npi_gumbel", _LOCATED, *_SCALED, hidden=2)
def gumbel(shape: Shape, dtype: DType, loc: Tensor, scale: Tensor) -> Tensor:
    """Draw from a Gumbel distribution, of maxima, whose mode is `loc`."""
    return loc - scale * P.log(_waiting_time(shape, dtype))


@_law("_npi_exponential", {"scale": 1}, *_SCALED, hidden=2)
def exponential(shape: Shape, dtype: DType, scale: Tensor) -> Tensor:
    """Draw from an exponential distribution whose mean is `scale`."""
    return scale * _waiting_time(shape, dtype)


@_law("_npi_rayleigh", {"scale": 1}, *_SCALED, hidden=2)
def rayleigh(shape: Shape, dtype: DType, scale: Tensor) -> Tensor:
    """Draw from a Rayleigh distribution whose mode is `scale`."""
    return scale * P.sqrt(2 * _waiting_time(shape, dtype))


@_law("_npi_weibull", {"a": None}, *_POSITIVE, hidden=2)
def weibull(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Draw from a Weibull distribution of shape `a` and scale 1."""
    return P.exp(P.log(_waiting_time(shape, dtype)) / a)


@_law("_npi_pareto", {"a": None}, *_POSITIVE, hidden=2)
def pareto(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Draw from a Pareto distribution of shape `a` that is moved to start at 0."""
    return P.expm1(_waiting_time(shape, dtype) / a)


@_law("_npi_powerd", {"a": None}, *_POSITIVE)
def power(shape: Shape, dtype: DType, a: Tensor) -> Tensor:
    """Draw from the distribution on [0, 1] whose density is `a * x ** (a - 1)`."""
    return P.exp(-_waiting_time(shape, dtype) / a)


@_law(
    "_npi_gamma",
    {"shape": None, "scale": None},
    lambda shape, scale: (shape > 0) & (scale > 0),
    "a positive shape and scale",
)
def gamma(size: Shape, dtype: DType, shape: Tensor, scale: Tensor) -> Tensor:
    """Draw from a gamma distribution. Only `scale` gets a gradient."""
    return scale * P.random_sample("standard_gamma", [shape], size, scale.dtype)


@_law("_npi_beta", {"a": None, "b": None}, lambda a, b: (a > 0) & (b > 0), "a > 0 and b > 0")
def beta(shape: Shape, dtype: DType, a: Tensor, b: Tensor) -> Tensor:
    """Draw from a beta distribution. There is no gradient."""
    return P.random_sample("beta", [a, b], shape, dtype)


def _neither(*names: str) -> When:
    return When(lambda attributes: all(attributes[name] is None for name in names))


@operator("_npi_bernoulli")
def bernoulli(
    input1: Annotated[Tensor | None, _neither("prob", "logit")] = None,
    *,
    prob: Parameter = None,
    logit: Parameter = None,
    size: Sizes | None = None,
    ctx: str = "",
    dtype: np.dtype = FLOAT32,
    is_logit: bool = False,
) -> Tensor:
    """Draw 1 with a given chance, or with the sigmoid of a logit, and otherwise 0."""
    given = next(each for each in (input1, prob, logit) if each is not None)
    chance = P.constant(given, FLOAT32 if input1 is None else working_dtype(input1.dtype))
    chance = P.sigmoid(chance) if is_logit else chance
    holds = (chance >= 0) & (chance <= 1)
    chance = P.require(chance, holds, "prob must be between 0 and 1", MXNetValueError)
    return (P.random_uniform(_sample_shape(size, chance.shape), chance.dtype) < chance).astype(
        dtype
    )


bernoulli.dtypes(_as_asked)


@numpy_operator("_npi_multinomial", gives=INT64)
def multinomial(
    a: Annotated[Tensor | None, _neither("pvals")] = None,
    *,
    n: Annotated[int, AtLeast(0)],
    pvals: tuple[float, ...] | None = None,
    size: Sizes | None = None,
) -> Tensor:
    """Count the outcomes of `n` trials with the chances `pvals`, or those in the input."""
    chances = P.constant(np.array(pvals), FLOAT64) if a is None else a
    if chances.ndim != 1:
        raise ShapeError(f"pvals has shape {chances.shape}; it must be a vector")
    return sampling.multinomial(n, chances, size or ())


@numpy_operator("_npi_choice", gives=INT64)
def choice(
    input1: Annotated[Tensor | None, _neither("a")] = None,
    input2: Annotated[Tensor | None, If("weighted")] = None,
    *,
    a: Annotated[int | None, AtLeast(0)] = None,
    size: Sizes | None = None,
    ctx: str = "",
    replace: bool = True,
    weighted: bool = False,
) -> Tensor:
    """Draw positions below `a`, or in the first input, evenly or in proportion to the last."""
    if input1 is not None and not input1.ndim:
        raise ShapeError("a must be an integer, or an array with an axis")
    classes: Any = a if input1 is None else input1.shape[0]
    shape, draws = size or (), product(size or ())
    if input2 is not None and input2.shape != (classes,):
        raise ShapeError(f"p has shape {input2.shape}, expected ({classes},)")
    if not draws:
        return P.full(shape, 0, INT64)
    if classes < (1 if replace else draws):
        raise MXNetValueError(f"{draws} samples cannot be drawn from {classes} with {replace=}")
    if input2 is None and replace:
        return P.random_sample("integers", [P.constant(classes, INT64)], shape, INT64)
    if input2 is None:
        return sampling.permutation(classes)[:draws].reshape(shape)
    weights = P.stop_gradient(input2).astype(FLOAT64)
    if replace:
        return sampling.categorical(weights[None], draws).reshape(shape)
    enough = P.reduce_sum((weights > 0).astype(INT64)) >= draws
    message = f"p must not be negative, and must have {draws} entries above zero"
    weights = P.require(weights, (weights >= 0) & enough, message, MXNetValueError)
    arrivals = P.log(_waiting_time((classes,), FLOAT64)) - P.log(weights)  # The first ones win.
    return sorting.argsort(arrivals, 0, count=draws).reshape(shape)


def _matrix_root(cov: Tensor) -> Tensor:
    """The symmetric square root, which unlike a Cholesky factor exists for a singular matrix."""
    values, vectors = linalg.symmetric_eigen(P.stop_gradient(cov))
    holds = values >= -1e-4 * values[..., -1:]
    values = P.require(values, holds, "cov must be positive semidefinite", MXNetValueError)
    roots, back = P.sqrt(P.maximum(values, 0)), transposed(vectors)

    def rule(grad: Tensor, root: Tensor) -> list[Tensor]:
        return [
            vectors @ over(back @ grad @ vectors, roots[..., None] + roots[..., None, :]) @ back
        ]

    return P.custom_gradient((vectors * roots[..., None, :]) @ back, [cov], rule)


@numpy_operator("_npi_multivariate_normal", gives=floating)
def multivariate_normal(mean: Tensor, cov: Tensor, *, size: Sizes | None = None) -> Tensor:
    """Draw vectors from a normal distribution. `size` goes before the shape of the parameters."""
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ShapeError(f"a mean of shape {mean.shape} does not suit a cov of shape {cov.shape}")
    dtype = floating(mean.dtype, cov.dtype)
    mean, cov = (x.astype(working_dtype(dtype)) for x in (mean, cov))
    shape = (*(size or ()), *P.broadcast_shapes(mean.shape, cov.shape[:-1]))
    noise = P.random_normal(shape, mean.dtype)[..., None, :]
    return (mean + (noise @ _matrix_root(0.5 * (cov + transposed(cov))))[..., 0, :]).astype(dtype)
