"""The methods that arrays and symbols share, each of which calls a function."""

import sys
from typing import Any

from mxnet.numpy._creation import check_order
from mxnet.numpy._dispatch import Function, call, labelled
from mxnet.numpy._elementwise import UFUNCS, divmod


def _function(name: str) -> Function:
    return getattr(sys.modules["mxnet.numpy"], name)


def _method(name: str) -> Function:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _function(name)(self, *args, **kwargs)

    return labelled(method, name, f"`mx.np.{name}` of this.")


def _reflected(name: str) -> Function:
    return lambda self, other: _function(name)(other, self)


def _reduction(name: str, *parameters: str) -> Function:
    """As a method, a reduction takes its arguments in NumPy's order."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > len(parameters):
            raise TypeError(f"{name}() takes at most: {', '.join(parameters)}")
        return _function(name)(self, **dict(zip(parameters, args)), **kwargs)

    return labelled(method, name, f"`mx.np.{name}` of this.")


def unpacked(sizes: tuple[Any, ...]) -> Any:
    """Sizes that were given one by one, or as one sequence."""
    return sizes[0] if len(sizes) == 1 else sizes


class Methods:
    """What `mx.np.ndarray` and the symbols of `mx.sym.np` have in common."""

    _is_numpy = True

    sum = _reduction("sum", "axis", "dtype", "out", "keepdims")
    max, min, all, any = (
        _reduction(name, "axis", "out", "keepdims") for name in ("max", "min", "all", "any")
    )
    __abs__, __neg__, __invert__ = UFUNCS["abs"], UFUNCS["negative"], UFUNCS["invert"]
    __pos__, __matmul__, __rmatmul__ = _method("positive"), _method("matmul"), _reflected("matmul")
    __divmod__, __rdivmod__ = divmod, _reflected("divmod")
    __round__, __floor__ = _method("around"), UFUNCS["floor"]
    __ceil__, __trunc__ = UFUNCS["ceil"], UFUNCS["trunc"]

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Any:
        """Put the axes in the order given, or by default in reverse."""
        return call("_np_transpose", self, axes=unpacked(axes) if axes else None)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """The same elements in another shape, in which one size may be -1."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        return call("_np_reshape", self, newshape=unpacked(shape), order=order)

    def flatten(self, order: str = "C") -> Any:
        """A copy of the elements as a vector."""
        return _function("ravel")(self, order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """Move each element into a range."""
        return _function("clip")(self, min, max, out)

    def astype(
        self, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True,
        copy: bool = True,
    ) -> Any:  # fmt: skip
        """A copy in another dtype. With `copy=False`, the array itself if it has that dtype."""
        check_order(order, like_an_array=True)
        if casting != "unsafe":
            raise ValueError(f"casting is {casting!r}; only 'unsafe' is supported")
        if not copy and hasattr(self, "_spec") and self._spec.dtype == dtype:
            return self
        return call("_npi_cast", self, dtype="float32" if dtype is None else dtype)

    def as_np_ndarray(self) -> Any:
        """This itself."""
        return self


for _name in (
    "argmax", "argmin", "argsort", "choose", "cumprod", "cumsum", "diagonal", "dot", "mean",
    "nonzero", "prod", "ptp", "ravel", "repeat", "round", "sort", "squeeze", "std", "swapaxes",
    "take", "tile", "trace", "var",
):  # fmt: skip
    setattr(Methods, _name, _method(_name))

OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide",
    "floordiv": "floor_divide", "mod": "mod", "pow": "power", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
COMPARISONS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal",
}  # fmt: skip
for _short, _name in (OPERATORS | COMPARISONS).items():
    setattr(Methods, f"__{_short}__", UFUNCS[_name])
for _short, _name in OPERATORS.items():
    setattr(Methods, f"__r{_short}__", _reflected(_name))
