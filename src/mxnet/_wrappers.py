"""The hand-written functions that `mx.nd` and `mx.sym` share. Each picks an operator."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mxnet._update_wrappers import UpdateWrappers
from mxnet.base import _Null, integer_types, numeric_types


class Binary(NamedTuple):
    """The operators behind a function of two operands, either of which may be a number."""

    broadcasting: str
    elementwise: str
    with_scalar: str
    reflected: str  # For a number on the left.
    on_numbers: Callable[[Any, Any], Any]
    meaning: str


def _number(stem: str, function: Callable[..., Any], meaning: str, reflected: str = "") -> Binary:
    names = f"broadcast_{stem}", f"_{stem}", f"_{stem}_scalar", f"_{reflected or stem}_scalar"
    return Binary(*names, function, meaning)


def _truth(stem: str, mirror: str, test: Callable[..., Any], relation: str) -> Binary:
    return _number(stem, lambda a, b: int(bool(test(a, b))), f"1 where {relation}, else 0", mirror)


BINARY = {
    "add": _number("plus", operator.add, "the sum"),
    "subtract": _number("minus", operator.sub, "the difference", reflected="rminus"),
    "multiply": _number("mul", operator.mul, "the product"),
    "divide": _number("div", operator.truediv, "the quotient", reflected="rdiv"),
    "modulo": _number("mod", operator.mod, "the remainder", reflected="rmod"),
    "power": _number("power", operator.pow, "the power", reflected="rpower"),
    "maximum": _number("maximum", max, "the larger"),
    "minimum": _number("minimum", min, "the smaller"),
    "hypot": _number("hypot", np.hypot, "the hypotenuse"),
    "equal": _truth("equal", "equal", operator.eq, "lhs == rhs"),
    "not_equal": _truth("not_equal", "not_equal", operator.ne, "lhs != rhs"),
    "greater": _truth("greater", "lesser", operator.gt, "lhs > rhs"),
    "greater_equal": _truth("greater_equal", "lesser_equal", operator.ge, "lhs >= rhs"),
    "lesser": _truth("lesser", "greater", operator.lt, "lhs < rhs"),
    "lesser_equal": _truth("lesser_equal", "greater_equal", operator.le, "lhs <= rhs"),
    "logical_and": _truth("logical_and", "logical_and", np.logical_and, "neither is zero"),
    "logical_or": _truth("logical_or", "logical_or", np.logical_or, "either is not zero"),
    "logical_xor": _truth("logical_xor", "logical_xor", np.logical_xor, "just one is zero"),
}


class Wrappers(UpdateWrappers):
    """The functions of one front end, as bound methods.

    `kind` is its class of arrays, and `call(operator_name, *inputs, **attributes)` applies an
    operator. Two NDArrays are `broadcasting` in `maximum` and the like; two symbols are not.
    """

    def __init__(self, kind: type, call: Callable[..., Any], *, broadcasting: bool) -> None:
        super().__init__(kind, call)
        self._broadcasting = broadcasting

    def binary(self, name: str, left: str = "lhs", right: str = "rhs") -> Callable[..., Any]:
        """The function `name` of `BINARY`. Its operands also go by the names `left` and `right`."""
        entry, kind, call = BINARY[name], self._kind, self._call
        on_arrays = entry.broadcasting if self._broadcasting else entry.elementwise

        def function(lhs: Any = None, rhs: Any = None, **named: Any) -> Any:
            if named:
                lhs, rhs = named.pop(left, lhs), named.pop(right, rhs)
                for unknown in named:
                    raise TypeError(f"{name}() got an unexpected keyword argument {unknown!r}")
            for operand in (lhs, rhs):
                if not isinstance(operand, (kind, *numeric_types)):
                    raise unsupported_operand(operand, kind)
            if not isinstance(lhs, kind):
                if not isinstance(rhs, kind):
                    return entry.on_numbers(lhs, rhs)
                return call(entry.reflected, rhs, scalar=plain_number(lhs))
            if not isinstance(rhs, kind):
                return call(entry.with_scalar, lhs, scalar=plain_number(rhs))
            return call(on_arrays, lhs, rhs)

        function.__name__ = function.__qualname__ = name
        function.__doc__ = f"Element by element, {entry.meaning}. Either operand may be a number."
        return function

    def split_v2(
        self, ary: Any, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False
    ) -> Any:
        """Split along an axis into a number of equal parts, or at a tuple of positions."""
        where: dict[str, Any]
        if isinstance(indices_or_sections, integer_types):
            sections = int(indices_or_sections)
            if sections < 1 or (self._broadcasting and ary.shape[axis] % sections):
                raise ValueError(f"axis {axis} cannot be split into {sections} equal parts")
            where = {"indices": (), "sections": sections}
        elif isinstance(indices_or_sections, tuple | list):
            where = {"indices": (0, *indices_or_sections)}
        else:
            raise ValueError("indices_or_sections must be an integer or a tuple of integers")
        return self._call("_split_v2", ary, axis=axis, squeeze_axis=squeeze_axis, **where)

    def histogram(self, a: Any, bins: Any = 10, range: Any = None, **kwargs: Any) -> Any:
        """Give the count of values in each bin, and the bins' edges.

        `bins` is an array of edges, or the number of equal bins that cover `range`.
        """
        if isinstance(bins, self._kind):
            return self._call("_histogram", a, bins, **kwargs)
        if not isinstance(bins, integer_types):
            raise ValueError(f"bins must be an integer or of type {self._kind.__name__}")
        if range is None:
            raise ValueError("a number of bins needs a range")
        return self._call("_histogram", a, bin_cnt=bins, range=range, **kwargs)

    def _sample(
        self, law: str, parameters: dict[str, Any], ctx: Any, out: Any, **attributes: Any
    ) -> Any:
        """Draw with numbers as parameters, or for each element of arrays of parameters."""
        values = list(parameters.values())
        if out is not None:
            attributes["out"] = out
        if all(isinstance(value, self._kind) for value in values):
            return self._call(f"_sample_{law}", *values, **attributes)
        if not all(isinstance(value, numeric_types) for value in values):
            given = " and ".join(type(value).__name__ for value in values)
            raise ValueError(
                f"the parameters of {law} must all be numbers, or all be of type "
                f"{self._kind.__name__}, not {given}"
            )
        if ctx is not None:
            attributes["ctx"] = ctx
        if attributes["shape"] is _Null and out is None and self._broadcasting:
            attributes["shape"] = (1,)
        numbers = {name: plain_number(value) for name, value in parameters.items()}
        return self._call(f"_random_{law}", **numbers, **attributes)

    def uniform(
        self, low: Any = 0, high: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw evenly from `[low, high)`. Arrays of parameters give `shape` draws per element."""
        parameters = {"low": low, "high": high}
        return self._sample("uniform", parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def normal(
        self, loc: Any = 0, scale: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw from the Gaussian with mean `loc` and standard deviation `scale`."""
        parameters = {"loc": loc, "scale": scale}
        return self._sample("normal", parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def randn(self, *shape: int, **kwargs: Any) -> Any:
        """`normal`, with the sizes of the result as positional arguments, or those of `data`."""
        if "data" in kwargs and not shape:
            template = kwargs.pop("data").astype(kwargs.pop("dtype", "float32"))
            return self._call("_random_normal_like", template, **kwargs)
        return self.normal(shape=shape or _Null, **kwargs)

    def poisson(
        self, lam: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw counts of events that happen `lam` times on average."""
        return self._sample("poisson", {"lam": lam}, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def exponential(
        self, scale: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw waiting times whose mean is `scale`."""
        rate = {"lam": 1.0 / scale}
        return self._sample("exponential", rate, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def gamma(
        self, alpha: Any = 1, beta: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw from the gamma distribution whose shape is `alpha` and whose scale is `beta`."""
        parameters = {"alpha": alpha, "beta": beta}
        return self._sample("gamma", parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def negative_binomial(
        self, k: Any = 1, p: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw the number of misses before `k` hits, each trial hitting with probability `p`."""
        law, parameters = "negative_binomial", {"k": k, "p": p}
        return self._sample(law, parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def generalized_negative_binomial(
        self, mu: Any = 1, alpha: Any = 1,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw counts with mean `mu` and variance `mu + alpha * mu**2`."""
        law, parameters = "generalized_negative_binomial", {"mu": mu, "alpha": alpha}
        return self._sample(law, parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def randint(
        self, low: int, high: int,
        shape: Any = _Null, dtype: Any = _Null, ctx: Any = None, out: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw integers evenly from `low` up to, but without, `high`."""
        parameters = {"low": low, "high": high}
        return self._sample("randint", parameters, ctx, out, shape=shape, dtype=dtype, **kwargs)

    def multinomial(
        self, data: Any, shape: Any = _Null, get_prob: bool = False,
        out: Any = None, dtype: Any = "int32", **kwargs: Any,
    ) -> Any:  # fmt: skip
        """Draw positions along the last axis of `data`, which holds their probabilities.

        With `get_prob`, also give the logarithm of the probability of each draw.
        """
        if out is not None:
            kwargs["out"] = out
        return self._call(
            "_sample_multinomial", data, shape=shape, get_prob=get_prob, dtype=dtype, **kwargs
        )

    def rand_zipfian(
        self, true_classes: Any, num_sampled: int, range_max: int, ctx: Any = None
    ) -> tuple[Any, Any, Any]:
        """Draw classes below `range_max`, with replacement, `c` in proportion to log((c+2)/(c+1)).

        Give the classes drawn, how often each of `true_classes` is expected among them, and how
        often each of the drawn ones is.
        """
        span = math.log(range_max + 1)
        exponents = self.uniform(0, span, (num_sampled,), "float64", ctx)
        sampled = exponents.expm1().clip(0, range_max - 1).astype("int64")
        if self._broadcasting:
            true_classes = true_classes.as_in_context(sampled.ctx)

        def expected_count(classes: Any) -> Any:
            return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span)

        return sampled, expected_count(true_classes), expected_count(sampled)

    def shuffle(self, data: Any, **kwargs: Any) -> Any:
        """The items along the first axis, in a random order."""
        return self._call("_shuffle", data, **kwargs)


def plain_number(number: Any) -> Any:
    """A Python int or float, so that the value can change without a new trace."""
    number = number.item() if isinstance(number, np.generic) else number
    return int(number) if isinstance(number, bool) else number


def unsupported_operand(operand: Any, kind: type) -> TypeError:
    given = type(operand)
    return TypeError(
        f"type {given.__module__}.{given.__qualname__} is not supported as an operand: "
        f"it must be a number or of type {kind.__name__}"
    )
