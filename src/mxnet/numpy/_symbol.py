"""The symbols of `mx.sym.np`."""

import json
import math
from collections.abc import Iterator
from operator import index
from typing import Any

import numpy as onp

from mxnet._tracing import TRACING
from mxnet.numpy._dispatch import Kinds, call, is_number, is_symbol, operand, plain
from mxnet.numpy._methods import Methods
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetIndexError, MXNetTypeError
from remx.graph import Spec
from remx.graph.dtypes import BOOL, DType
from remx.operators.graph.inference import infer_dtypes


class _Symbol(Methods, Symbol):  # type: ignore[misc]
    """A symbol with the methods of `mx.np.ndarray`.

    It has a shape and a dtype only while the `forward` of a hybridized block is traced.
    """

    __hash__ = object.__hash__
    __array_ufunc__ = None

    def as_nd_ndarray(self) -> Any:
        """The same outputs as a classic symbol."""
        return Symbol(self._entries)

    @property
    def num_outputs(self) -> int:
        return len(self._entries)

    def _traced_spec(self) -> Spec:
        if TRACING.current is None:
            raise AttributeError("a symbol has no shape or dtype until it is run")
        return TRACING.current.spec_of(self._only_entry())

    def _known_dtype(self) -> DType | None:
        if TRACING.current is not None:
            return self.dtype
        node, number = self._only_entry()
        return infer_dtypes(self._entries, {})[node][number]

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self._traced_spec().shape
        TRACING.current.read_sizes = True
        return shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self._traced_spec().shape)

    @property
    def dtype(self) -> DType:
        return self._traced_spec().dtype

    @property
    def ctx(self) -> Any:
        self._traced_spec()
        return TRACING.current.device

    device = context = ctx

    def as_in_ctx(self, ctx: Any) -> _Symbol:
        """This symbol: a graph runs in one place."""
        return self

    to_device = as_in_ctx

    def copy(self, order: str = "C") -> Any:
        return call("_np_copy", self)

    def detach(self) -> Any:
        """The same values, through which no gradient flows."""
        return call("BlockGrad", self)

    def __iter__(self) -> Iterator[Any]:
        if TRACING.current is None or len(self._entries) > 1:
            return super().__iter__()
        return map(self.__getitem__, range(self.shape[0]))

    def __len__(self) -> int:
        is_array = TRACING.current is not None and len(self._entries) == 1
        return self.shape[0] if is_array else len(self._entries)

    def __getitem__(self, key: Any) -> Any:
        """Index by NumPy's rules, or pick from a group of several outputs."""
        if len(self._entries) > 1 or isinstance(key, str):
            return super().__getitem__(key)
        parts, arrays = _split_key(key)
        if not all(type(part) in (int, list) for part in parts):
            return call("_npi_getitem", self, *arrays, key=json.dumps(parts))
        if not parts:
            return self
        # Integers and slices are spelled in operators that MXNet has too.
        spans = [part if type(part) is list else [part, part + 1 or None, 1] for part in parts]
        begin, end, step = zip(*spans)
        sliced = call("_npi_slice", self, begin=begin, end=end, step=step)
        codes = [-2 if type(part) is list else -3 for part in parts]
        return call("_npx_reshape", sliced, newshape=(*codes, -4)) if -3 in codes else sliced

    def __setitem__(self, key: Any, value: Any) -> None:
        """Make this symbol stand for the changed values. Those derived before keep the old ones."""
        if is_number(value) and is_symbol(key) and key._known_dtype() == BOOL:
            changed = call("_npi_boolean_mask_assign_scalar", self, key, value=plain(value))
        else:
            parts, arrays = _split_key(key)
            value = onp.asarray(value) if is_number(value) else value
            changed = call("_npi_setitem", self, value, *arrays, key=json.dumps(parts))
        self._entries = changed._entries


def _split_key(key: Any) -> tuple[list[Any], list[Any]]:
    """A key as `_npi_getitem` takes it, and its arrays. A mask becomes its coordinates."""
    parts: list[Any] = []
    arrays: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if part is None or part is Ellipsis:
            parts.append(part and "...")
        elif isinstance(part, slice):
            parts.append([x if x is None else index(x) for x in (part.start, part.stop, part.step)])
        elif isinstance(part, int | onp.integer) and not isinstance(part, bool):
            parts.append(int(part))
        elif is_number(part):
            raise MXNetIndexError(f"{part!r} is not an index")
        else:
            found = _positions(operand(part))
            parts += ["array"] * len(found)
            arrays += found
    return parts, arrays


def _positions(x: Any) -> tuple[Any, ...]:
    if (x._known_dtype() if is_symbol(x) else x.dtype) != BOOL:
        return (x,)
    if is_symbol(x) and TRACING.current is None:
        raise MXNetTypeError(
            "hybrid_forward cannot index by a mask, whose rank it does not know; use np.where or "
            "npx.nonzero, or define `forward` instead"
        )
    return x.nonzero()


Kinds.symbol = _Symbol
