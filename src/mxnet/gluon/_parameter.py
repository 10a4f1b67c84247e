"""A named array that a block owns, with a copy and a gradient on each context."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mxnet import autograd, initializer, ndarray, symbol
from mxnet._tracing import TRACING
from mxnet.context import Context, cpu, current_context, usable
from mxnet.ndarray import NDArray
from mxnet.ndarray.conversion import checked_dtype
from mxnet.symbol import Symbol
from mxnet.util import in_current_kind, is_np_array
from remx.errors import MXNetError
from remx.operators.sparse.arrays import sparse_zeros
from remx.runtime import MODE

type Contexts = Context | Sequence[Context] | None
DEFAULT_INITIALIZER = initializer.Uniform()
_STORAGE_TYPES = ("default", "row_sparse", "csr")


class DeferredInitializationError(MXNetError):
    """A parameter was used before the first forward pass gave it a shape."""


class Placement:
    """`token` is replaced whenever a parameter gets new arrays, so that look-ups can be cached."""

    def __init__(self) -> None:
        self.token = object()


PLACEMENT = Placement()


def context_list(ctx: Contexts) -> list[Context]:
    return [usable(one) for one in ctx] if isinstance(ctx, Iterable) else [usable(ctx)]


def is_unknown(size: int) -> bool:
    return size == -1 or (size == 0 and not MODE.numpy_shape)


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether the rank and every size are known."""
    if shape is None:
        return False
    return not any(map(is_unknown, shape)) if len(shape) else MODE.numpy_shape


def merge_shapes(old: Sequence[int] | None, new: Sequence[int]) -> tuple[int, ...] | None:
    """What two partly known shapes say together, or None if they disagree."""
    if old is None:
        return tuple(new)
    if len(old) != len(new):
        return None
    if any(a > 0 and a != b and not is_unknown(b) for a, b in zip(old, new)):
        return None
    return tuple(a if a > 0 else b for a, b in zip(old, new))


def _as_shape(shape: Any) -> tuple[int, ...]:
    return (int(shape),) if np.ndim(shape) == 0 else tuple(int(size) for size in shape)


class Parameter:
    """A weight of a block. It holds arrays once it has been initialized or loaded.

    `grad_req` is 'write', 'add' (call `zero_grad` between steps) or 'null'. A size of 0 in `shape`
    is unknown; with `allow_deferred_init` it is filled in by the first forward pass. `lr_mult` and
    `wd_mult` scale the optimizer's learning rate and weight decay for this parameter.
    """

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for kind in stype, grad_stype:
            if kind not in _STORAGE_TYPES:
                raise AssertionError(
                    f"Parameter '{name}': storage type {kind!r} is not one of {_STORAGE_TYPES}"
                )
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape = None if shape is None else _as_shape(shape)
        self._dtype, self._stype, self._grad_stype = dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._data: Any = None  # An array for each context of `_ctx_list`; likewise `_grad`.
        self._grad: Any = None
        self._ctx_list: Any = None
        self._ctx_map: Any = None  # From a context to its place in those lists.
        self._var: Symbol | None = None
        self._trainer: Any = None
        self._deferred_init: tuple[Any, ...] = ()  # init, contexts, default init, values.
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        kind = "Constant" if isinstance(self, Constant) else "Parameter"
        return f"{kind} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copied arrays have no gradient attached, so attach the copied ones."""
        self.__dict__.update(state)
        if self._grad is not None:
            autograd.mark_variables(self._data, self._grad, self._grad_req)

    @property
    def grad_req(self) -> str:
        """How a backward pass delivers the gradient: 'write', 'add' or 'null'."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in ("write", "add", "null"):
            raise AssertionError(f"grad_req must be 'write', 'add' or 'null', not {req!r}")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._init_grad()

    _is_listed = False  # Whether a ParameterDict made it, or a block has taken it in.

    @property
    def dtype(self) -> Any:
        """The type of the values. Assigning to it casts them."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The shape as far as it is known. Assigning to it can only fill in unknown sizes."""
        if self._shape is not None and MODE.numpy_shape and self._data is None:
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._shape = self._merged_shape(_as_shape(shape))

    def _merged_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        merged = merge_shapes(self._shape, shape)
        if merged is None:
            raise AssertionError(
                f"Parameter '{self.name}' has shape {self._shape}, which is incompatible with "
                f"{tuple(shape)}"
            )
        return merged

    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        default_init: Any = DEFAULT_INITIALIZER,
        force_reinit: bool = False,
        *,
        device: Contexts = None,
    ) -> None:
        """Fill the parameter by `init`, else by its own initializer, else by `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter '{self.name}' is already initialized and keeps its values; "
                "pass force_reinit=True to initialize it again",
                stacklevel=2,
            )
            return
        known = shape_is_known(self.shape)
        if not known and not self._allow_deferred_init:
            raise self._unknown_shape_error()
        if init is None:
            init = default_init if self.init is None else self.init
        self._deferred_init = (init, context_list(ctx or device), default_init, None)
        if known:
            self._finish_deferred_init()

    def _unknown_shape_error(self) -> ValueError:
        return ValueError(
            f"Cannot initialize Parameter '{self.name}': its shape {self.shape} is not fully "
            "known. Give the layer its input size (in_units, in_channels...)"
        )

    def _finish_deferred_init(self) -> None:
        if not self._deferred_init:
            return
        init, contexts, default_init, values = self._deferred_init
        if not shape_is_known(self.shape):
            raise self._unknown_shape_error()
        if values is None:
            zeros = np.zeros(self.shape, checked_dtype(self.dtype))
            values = in_current_kind(NDArray._adopt(zeros))
            with autograd.pause():
                _fill(values, self.name, init, default_init)
        self._init_impl(values, contexts, owned=True)

    def _init_impl(self, data: NDArray, ctx_list: Sequence[Context], owned: bool = False) -> None:
        """Put `data` on each context. If it is `owned`, it may itself be one of the copies."""
        with autograd.pause():
            data, owned = self._conformed(data, owned)
            arrays = []
            for ctx in ctx_list:
                keep = owned and ctx == data.context
                arrays.append(in_current_kind(data if keep else data.copyto(ctx)))
                owned = owned and not keep
        self._ctx_list = list(ctx_list)
        self._ctx_map = {ctx._results: slot for slot, ctx in enumerate(ctx_list)}
        self._data, self._deferred_init = arrays, ()
        self._init_grad()
        PLACEMENT.token = object()
        if self._trainer is not None:
            self._trainer._values_replaced(self)

    def _conformed(self, data: NDArray, owned: bool) -> tuple[NDArray, bool]:
        if data.stype != self._stype:
            data, owned = data.tostype(self._stype), True
        if self.dtype is None or np.dtype(self.dtype) == data.dtype:
            return data, owned
        return data.astype(self.dtype), True

    def _init_grad(self) -> None:
        if self._grad_req == "null":
            if self._grad is not None:
                self._grad, self._data = None, [array.detach() for array in self._data]
            return
        if self._grad_stype == "default":
            # The system provides these pages only when a backward pass first writes to them.
            self._grad = [x._allocated(x._spec, x._device, 0) for x in self._data]
        else:
            self._grad = [sparse_zeros(self._grad_stype, x._spec, x._device) for x in self._data]
        autograd.mark_variables(self._data, self._grad, self._grad_req)

    def _check_loadable(
        self, data: NDArray, ctx: Contexts, cast_dtype: bool, dtype_source: str
    ) -> None:
        if dtype_source not in ("current", "saved"):
            raise AssertionError(f"dtype_source must be 'current' or 'saved', not {dtype_source!r}")
        failure = f"Failed loading Parameter '{self.name}' from saved params"
        if merge_shapes(self._shape, data.shape) is None:
            raise AssertionError(
                f"{failure}: shape incompatible, expected {self._shape} vs saved {data.shape}"
            )
        if self.dtype is not None and not cast_dtype and np.dtype(self.dtype) != data.dtype:
            raise AssertionError(
                f"{failure}: dtype incompatible, expected {np.dtype(self.dtype)} vs saved "
                f"{np.dtype(data.dtype)}. Pass cast_dtype=True to convert it"
            )
        placed = self._data is not None or self._deferred_init
        if ctx is not None and placed and set(context_list(ctx)) != set(self.list_ctx()):
            raise AssertionError(
                f"{failure}: it was initialized on {self.list_ctx()}, not on {ctx}. "
                "Move it with reset_ctx"
            )

    def _load_init(
        self,
        data: NDArray,
        ctx: Contexts,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        owned: bool = False,
    ) -> None:
        """Take saved values, whether or not the parameter was initialized."""
        self._check_loadable(data, ctx, cast_dtype, dtype_source)
        self._shape = data.shape
        if cast_dtype and dtype_source == "saved":
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
        elif self._deferred_init:
            self._init_impl(data, self._deferred_init[1], owned)
        else:
            self._init_impl(data, context_list(cpu() if ctx is None else ctx), owned)

    def _reduce(self) -> NDArray:
        """The mean over the contexts, to be read and not written."""
        if self._stype != "default":
            self._pull_all_rows()
            return self._check_and_get(self._data, list)[0]
        first, *others = self.list_data()
        with autograd.pause():
            copies = [array.as_in_context(first.context) for array in others]
            if all(np.array_equal(first._read(), copy._read()) for copy in copies):
                return first
            return ndarray.add_n(first, *copies) / len(self._data)

    def _set_trainer(self, trainer: Any) -> None:
        if self._stype != "default" and None not in (trainer, self._trainer):
            raise RuntimeError(f"Parameter '{self.name}' is sparse, and already has a Trainer")
        self._pull_all_rows()
        self._trainer = trainer

    def _pull_all_rows(self) -> None:
        """The arrays of a sparse parameter have the rows last asked for; its trainer has all."""
        if self._stype != "default" and self._trainer is not None and self._data is not None:
            self._trainer._pull_all_rows(self)

    def _require_dense(self) -> None:
        if self._stype != "default":
            raise RuntimeError(
                f"Parameter '{self.name}' is {self._stype}: call row_sparse_data() for its rows. "
                "Only a Block can do that, not a HybridBlock"
            )

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Any) -> Any:
        """The array on `ctx`, or all of them if `ctx` is the class `list`."""
        if arr_list is None:
            raise self._not_initialized_error()
        if ctx is list:
            return arr_list
        if ctx is None:
            if len(arr_list) == 1:
                return arr_list[0]
            ctx = current_context()
        slot = self._ctx_map.get(ctx)
        return arr_list[self._slot(ctx) if slot is None else slot]

    def _slot(self, ctx: Context) -> int:
        if self._data is None:
            raise self._not_initialized_error()
        slot = self._ctx_map.get(ctx._results)
        if slot is None:
            raise RuntimeError(
                f"Parameter '{self.name}' was not initialized on context {ctx}, "
                f"only on {self._ctx_list}"
            )
        return slot

    def _not_initialized_error(self) -> RuntimeError:
        if self._deferred_init:
            return DeferredInitializationError(
                f"Parameter '{self.name}' has not been initialized yet, because its shape "
                f"{self.shape} waits for the first forward pass. Run the network on a batch, or "
                "give the layer its input size (in_units, in_channels...)"
            )
        return RuntimeError(
            f"Parameter '{self.name}' has not been initialized. Call initialize() or "
            "load_parameters() on the network; Block.params leaves out the parameters of child "
            "blocks, which Block.collect_params() includes"
        )

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameter to other contexts."""
        if self._data is not None:
            self._init_impl(self._reduce(), context_list(ctx))
        elif self._deferred_init:
            init, _, default_init, values = self._deferred_init
            self._deferred_init = (init, context_list(ctx), default_init, values)
        else:
            raise ValueError(f"Cannot move Parameter '{self.name}': it has not been initialized")

    def set_data(self, data: Any) -> None:
        """Give the parameter these values on every context."""
        if self._data is None and not self._deferred_init:
            raise AssertionError(f"Parameter '{self.name}' has not been initialized")
        self.shape = data.shape
        if self._data is None:
            self._init_impl(ndarray.array(data, dtype=self.dtype), self.list_ctx(), owned=True)
            return
        with autograd.pause():
            for array in self._data:
                array[...] = data
        if self._trainer is not None:
            self._trainer._values_replaced(self)

    def data(self, ctx: Context | None = None, *, device: Context | None = None) -> NDArray:
        """The values on one context, which may be left out if there is only one."""
        if TRACING.current is not None:
            return TRACING.current.variable(self)
        ctx = ctx or device
        if self._stype != "default":
            self._require_dense()
        return self._check_and_get(self._data, ctx)

    def list_data(self) -> list[NDArray]:
        """The values on each context."""
        self._require_dense()
        return self._check_and_get(self._data, list)

    def grad(self, ctx: Context | None = None) -> NDArray:
        """The gradient on one context, which may be left out if there is only one."""
        return self._gradient(ctx)

    def list_grad(self) -> list[NDArray]:
        """The gradient on each context."""
        return self._gradient(list)

    def _gradient(self, ctx: Any) -> Any:
        if self._grad is None and self._data is not None:
            raise RuntimeError(f"Parameter '{self.name}' has no gradient: its grad_req is 'null'")
        return self._check_and_get(self._grad, ctx)

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """A row_sparse parameter with only the rows `row_id`, on the context of that array."""
        return self._with_rows(row_id.context, row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """A row_sparse parameter with only the rows `row_id`, on each context."""
        return self._with_rows(list, row_id)

    def _with_rows(self, ctx: Any, row_id: NDArray) -> Any:
        if self._stype != "row_sparse":
            raise RuntimeError(f"Parameter '{self.name}' is not row_sparse: call data()")
        if self._trainer is None:
            raise RuntimeError(f"Parameter '{self.name}' is row_sparse: create its Trainer first")
        arrays = self._check_and_get(self._data, ctx)
        self._trainer._row_sparse_pull(self, arrays, row_id)
        return arrays

    def list_ctx(self) -> list[Context]:
        """The contexts on which the parameter is, or will be, initialized."""
        if self._data is not None:
            return self._ctx_list
        if self._deferred_init:
            return self._deferred_init[1]
        raise self._not_initialized_error()

    def zero_grad(self) -> None:
        """Set the gradient to zero on every context."""
        for grad in self._grad or ():
            if grad._pattern:
                grad[:] = 0
            else:
                grad._write().fill(0)

    def var(self) -> Symbol:
        """The variable that stands for the parameter in a graph."""
        if TRACING.current is not None:
            return TRACING.current.variable(self)
        if self._var is None:
            self._var = symbol.var(
                self.name,
                shape=self.shape,
                dtype=self.dtype,
                lr_mult=self.lr_mult,
                wd_mult=self.wd_mult,
                init=None if isinstance(self, Constant) else self.init,
                stype=self._stype,
            )
        return self._var.as_np_ndarray() if is_np_array() else self._var

    def cast(self, dtype: Any) -> None:
        """Convert the values and the gradient to another type."""
        unchanged = self._dtype is not None and np.dtype(self._dtype) == np.dtype(dtype)
        self._dtype = dtype
        if unchanged:
            return
        self._var = None
        if self._data is None:
            return
        self._pull_all_rows()
        with autograd.pause():
            self._data = [array.astype(dtype) for array in self._data]
            if self._grad is not None:
                self._grad = [grad.astype(dtype) for grad in self._grad]
                autograd.mark_variables(self._data, self._grad, self._grad_req)
        if self._trainer is not None:
            self._trainer._values_replaced(self)


class Constant(Parameter):
    """A parameter with a given value, which training leaves alone."""

    def __init__(self, name: str, value: Any) -> None:
        self.value = value if isinstance(value, NDArray) else in_current_kind(ndarray.array(value))
        super().__init__(
            name,
            grad_req="null",
            shape=self.value.shape,
            dtype=self.value.dtype,
            init=initializer.Constant(self.value),
            differentiable=False,
        )

    @property
    def grad_req(self) -> str:
        """Always 'null'."""
        return "null"

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req != "null":
            warnings.warn(
                f"Constant parameter '{self.name}' has no gradient: grad_req stays 'null'",
                stacklevel=2,
            )


def _fill(array: NDArray, name: str, init: Any, default_init: Any) -> None:
    if not isinstance(init, str | initializer.Initializer):  # Mixed and Load go by the name.
        init(initializer.InitDesc(name), array)
        return
    if not isinstance(default_init, str | initializer.Initializer):
        default_init = DEFAULT_INITIALIZER
    # The default is the one that is called, since it is the one that can be made verbose.
    initializer.create(default_init)(initializer.InitDesc(name, {"__init__": init}), array)
