"""Gluon's own layers are written once, in the classic operators, and serve `mx.np` arrays too."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(part, convert) for part in value)
    return convert(value) if isinstance(value, NDArray | Symbol) else value


def as_numpy(value: Any) -> Any:
    """Nested arrays or symbols, as those of `mx.np`."""
    return _mapped(value, lambda x: x.as_np_ndarray())


def in_classic_terms(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call a function that writes to no input with classic arguments, and convert its results."""
    from mxnet.numpy import ndarray

    originals: dict[int, tuple[Any, Any]] = {}

    def lent(x: Any) -> Any:
        if isinstance(x, Symbol) or not x._is_numpy:
            return x.as_nd_ndarray()
        # Unlike a view, this leaves the original free to be changed in place afterwards.
        loan = object.__new__(NDArray)
        x._own_storage()
        vars(loan).update(vars(x))
        originals[id(loan)] = x, loan
        return loan

    def returned(y: Any) -> Any:
        if id(y) in originals:
            return originals[id(y)][0]
        is_fresh = type(y) is NDArray and not (y._source and y._source[0].is_variable)
        if is_fresh and not any(y is x for x in args):
            y.__class__ = ndarray
        return y.as_np_ndarray()

    return _mapped(function(*_mapped(list(args), lent)), returned)
