"""`Symbol`, and the functions that make one other than by applying an operator."""

import builtins
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from operator import index as as_index
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from mxnet._backends import check_backend
from mxnet._fluent import FLUENT_METHODS
from mxnet._on_demand import from_package
from mxnet.attribute import AttrScope
from mxnet.base import MXNetError, NotImplementedForSymbol
from mxnet.context import Context, usable
from mxnet.symbol import _binding
from mxnet.symbol._arithmetic import Arithmetic
from mxnet.symbol._compose import compose, shown_attrs, stored_attrs, stored_name
from mxnet.symbol._inference import Inferred, dtypes_of, given_dtype, listing, shapes_of
from mxnet.symbol._json import describe, from_json, to_json
from remx.errors import MXNetIndexError, MXNetTypeError, MXNetValueError
from remx.files import atomic_write, local_path
from remx.operators.attributes import to_text
from remx.operators.graph import (
    Entry,
    OperatorNode,
    arguments_and_states,
    topological_order,
    variables,
)
from remx.operators.graph.node import output_name, rebuild

if TYPE_CHECKING:
    from mxnet.executor import Executor
    from mxnet.ndarray import NDArray

_STORAGE_CODES = {"undefined": "-1", "default": "0", "row_sparse": "1", "csr": "2"}
_DTYPE_CODES = {
    "float32": "0", "float64": "1", "float16": "2", "uint8": "3", "int32": "4", "int8": "5",
    "int64": "6", "bool": "7", "bfloat16": "12",
}  # fmt: skip


class Symbol(Arithmetic):
    """One or more outputs of a graph of operators, which is run by binding it to arrays."""

    _is_numpy = False

    def __init__(self, handle: Iterable[Entry] | None) -> None:
        self._entries: tuple[Entry, ...] = tuple(handle or ())

    @property
    def handle(self) -> tuple[Entry, ...]:
        """What `Symbol(...)` takes to make another symbol of the same outputs."""
        return self._entries

    @property
    def name(self) -> str | None:
        """The name of the node, or None for a group of several nodes."""
        node = self._node()
        return None if node is None else node.name

    def _node(self) -> OperatorNode | None:
        node = self._entries[0][0]
        return node if all(other is node for other, _ in self._entries) else None

    def _only_entry(self) -> Entry:
        if len(self._entries) != 1:
            raise MXNetError(f"{self!r} has {len(self)} outputs: index it to pick one as an input")
        return self._entries[0]

    def __repr__(self) -> str:
        names = ", ".join(node.name for node, _ in self._entries)
        return f"<{type(self).__name__} {f'group [{names}]' if self.name is None else self.name}>"

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Self]:
        return (type(self)([entry]) for entry in self._entries)

    def __getitem__(self, index: int | str | builtins.slice) -> Self:
        """One output by its position or its name, or a group by a slice."""
        if isinstance(index, slice):
            if not self._entries[index]:
                raise MXNetIndexError(f"{index} picks none of the {len(self)} outputs")
            return type(self)(self._entries[index])
        if isinstance(index, str):
            names = self.list_outputs()
            if names.count(index) != 1:
                many = "several outputs" if index in names else "no output"
                raise MXNetValueError(f"there is {many} named {index!r} among: {listing(names)}")
            index = names.index(index)
        if not -len(self) <= as_index(index) < len(self):
            raise MXNetIndexError(f"output {index} is out of range: there are {len(self)}")
        return type(self)([self._entries[index]])

    def __call__(self, *args: Symbol, **kwargs: Any) -> Self:
        """A copy in which symbols replace the variables, in order or by name."""
        composed = type(self)(self._entries)
        composed._compose(*args, **kwargs)
        return composed

    def _compose(self, *args: Symbol, name: str | None = None, **kwargs: Symbol) -> None:
        for value in (*args, *kwargs.values()):
            if not isinstance(value, Symbol):
                raise MXNetTypeError(f"a symbol is composed with symbols, not {type(value)}")
        named = {key: value._only_entry() for key, value in kwargs.items()}
        self._entries = tuple(compose(self._entries, [x._only_entry() for x in args], named, name))

    def _gen_atomic_symbol(self) -> Self:
        """The operator and attributes of this node with no inputs, to be called with new ones."""
        node = self._node()
        if node is None or node.operator is None:
            raise MXNetError(f"{self!r} is not the result of a single operator")
        return type(self)(OperatorNode(node.operator, "", node.attrs, (), node.subgraphs).outputs())

    def __copy__(self) -> Self:
        return type(self)(rebuild(self._entries, lambda _: None))

    def __deepcopy__(self, _: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None,), {"handle": self.tojson(remove_amp_cast=False)}

    def __setstate__(self, state: Mapping[str, str]) -> None:
        self._entries = tuple(from_json(state["handle"]))

    def as_np_ndarray(self) -> Any:
        """The same outputs as a symbol of `mx.sym.np`."""
        from mxnet.numpy._symbol import _Symbol

        return _Symbol(self._entries)

    def as_nd_ndarray(self) -> Self:
        """This symbol, which is already of the classic kind."""
        return self

    # Attributes

    def attr(self, key: str) -> str | None:
        """One attribute of this node, or None."""
        node = self._node()
        return None if node is None else node.attrs.get(stored_name(key))

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes of this node."""
        if recursive:
            raise DeprecationWarning("use attr_dict() in place of list_attr(recursive=True)")
        return shown_attrs(self._entries[0][0])

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of all nodes that have any, by the name of the node."""
        found: dict[str, dict[str, str]] = {}
        for node in topological_order(self._entries):
            if node.attrs:
                found.setdefault(node.name, {}).update(shown_attrs(node))
        return found

    def _set_attr(self, **kwargs: Any) -> None:
        node = self._node()
        if node is None:
            raise MXNetError("a group of symbols cannot be given attributes")
        attrs = stored_attrs({key: to_text(value) for key, value in kwargs.items()})
        node.name = attrs.pop("name", node.name)
        node.set_attrs(attrs)

    # Structure

    def get_internals(self) -> Self:
        """A group of every output of every node, the variables included."""
        return type(self)(x for node in topological_order(self._entries) for x in node.outputs())

    def get_children(self) -> Self | None:
        """A group of the inputs of this node, or None if it has none."""
        nodes = dict.fromkeys(node for node, _ in self._entries)
        inputs = [entry for node in nodes for entry in node.inputs]
        return type(self)(inputs) if inputs else None

    def list_arguments(self) -> list[str]:
        """The names of the variables other than auxiliary states."""
        return [node.name for node in arguments_and_states(self._entries)[0]]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update, such as BatchNorm's statistics."""
        return [node.name for node in arguments_and_states(self._entries)[1]]

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return [node.name for node in variables(self._entries)]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return [output_name(entry) for entry in self._entries]

    # Inference

    def infer_shape(self, /, *args: Any, **kwargs: Any) -> Inferred:
        """The shapes of the arguments, outputs and states, from those given in order or by name.

        If some stay unknown, warns and gives `(None, None, None)`.
        """
        return shapes_of(self._entries, args, kwargs, partial=False)

    def infer_shape_partial(self, /, *args: Any, **kwargs: Any) -> Inferred:
        """As `infer_shape`, with 0 for an unknown size and `()` for an unknown shape.

        Under NumPy's shape semantics these are -1 and None.
        """
        return shapes_of(self._entries, args, kwargs, partial=True)

    def infer_type(self, /, *args: Any, **kwargs: Any) -> Inferred:
        """The dtypes of the arguments, outputs and states, from those given in order or by name.

        If some stay unknown, warns and gives `(None, None, None)`.
        """
        return dtypes_of(self._entries, args, kwargs, partial=False)

    def infer_type_partial(self, /, *args: Any, **kwargs: Any) -> Inferred:
        """As `infer_type`, with None for an unknown dtype."""
        return dtypes_of(self._entries, args, kwargs, partial=True)

    # Text and files

    def debug_str(self) -> str:
        """Every node with its inputs and attributes, for people to read."""
        return describe(self._entries)

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph as JSON, by default without the casts of automatic mixed precision."""
        return to_json(self._entries, remove_amp_cast)

    def save(self, fname: str | os.PathLike[str], remove_amp_cast: bool = True) -> None:
        """Write `tojson()` to a file. A failure leaves the previous file whole."""
        text = self.tojson(remove_amp_cast).encode()
        try:
            with atomic_write(fname) as file:
                file.write(text)
        except OSError as error:
            raise MXNetError(f"Cannot save a symbol to {fname}: {error}") from error

    # Running

    def bind(
        self,
        ctx: Context,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor that works on these very arrays.

        Args:
            ctx: The context of the outputs.
            args: The arrays of `list_arguments()`, as a list or a dict.
            args_grad: Where gradients go, as a list or a dict. Those left out are not computed.
            grad_req: 'write', 'add' or 'null'; or a list or a dict with one for each argument.
            aux_states: The arrays of `list_auxiliary_states()`, as a list or a dict.
            group2ctx: The context for each value of the `ctx_group` attribute.
            shared_exec: An executor whose compiled plans are reused if it has the same symbol.
        """
        from mxnet.executor import Executor

        executor = Executor(
            self, ctx, args, args_grad, grad_req, aux_states, group2ctx, shared_exec
        )
        executor._allocate_outputs()  # This checks that the shapes fit.
        return executor

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Any = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: MutableMapping[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An executor on new arrays of zeros, whose shapes follow from those given by name.

        Args:
            type_dict: Dtypes by name. Those that cannot be inferred are float32.
            stype_dict: Storage types by name.
            shared_arg_names: The arguments that, with their gradients and all auxiliary states,
                are the arrays of `shared_exec`.
            shared_buffer: Memory for the other arguments by name. It is used where it is large
                enough, and receives the arrays that had to be made.

        The others are as for `bind`.
        """
        from mxnet.executor import Executor

        ctx = usable(ctx)
        arguments, states = arguments_and_states(self._entries)
        inputs = arguments + states
        stypes, grad_stypes = _binding.storage_types(self._entries, inputs, stype_dict or {})
        requests = _binding.requests_for(grad_req, [x.name for x in arguments])
        specs = _binding.infer_specs(self._entries, inputs, kwargs, type_dict or {})
        placed = _binding.placement(self._entries, group2ctx)
        needs = {x: (x.name, spec, placed.get(x, ctx)) for x, spec in zip(inputs, specs)}
        source = _binding.Allocator(shared_exec, shared_arg_names, shared_buffer)
        args = [source.argument(*needs[x], stypes[x]) for x in arguments]
        grads = [
            None if request == "null" else source.gradient(*needs[x], grad_stypes[x])
            for x, request in zip(arguments, requests)
        ]
        aux = [source.state(*needs[x], stypes[x]) for x in states]
        return Executor(self, ctx, args, grads, requests, aux, group2ctx, shared_exec)

    def eval(self, /, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """The outputs for the arrays given by name. Use `bind` to run a symbol many times."""
        from mxnet.executor import Executor

        return Executor(self, ctx, kwargs, aux_states=kwargs).forward()

    def gradient(self, wrt: Sequence[str]) -> NoReturn:
        """Not available, as in MXNet."""
        raise MXNetError("a symbol has no symbolic gradient: bind it and call backward()")

    def optimize_for(self, backend: str, *args: Any, **kwargs: Any) -> Self:
        """A copy, for MXNet's own fusing backends: every bound symbol is fused and compiled.

        The other arguments are hints for partitioning the graph, which is left whole.
        """
        check_backend(backend)
        return self.__copy__()

    def get_backend_symbol(self, backend: str) -> Self:
        """The same as `optimize_for`."""
        return self.optimize_for(backend)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Symbol]: ...


def _fluent(name: str, function: str) -> Callable[..., Symbol]:
    def method(self: Symbol, *args: Any, **kwargs: Any) -> Symbol:
        if function in ("flatten", "expand_dims", "squeeze"):
            # NDArray's choice between a view and a copy, which are the same in a graph.
            kwargs.pop("inplace", None)
            args = args[: function != "flatten"]
        return getattr(sys.modules["mxnet.symbol"], function)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`mx.sym.{function}` of this symbol."
    return method


def _needs_values(name: str) -> Callable[..., NoReturn]:
    def method(self: Symbol, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedForSymbol(method, None)

    method.__name__, method.__doc__ = name, "Only an NDArray can do this."
    return method


for _name, _function in (*zip(FLUENT_METHODS, FLUENT_METHODS), ("astype", "cast")):
    setattr(Symbol, _name, _fluent(_name, _function))
for _name in ("wait_to_read", "asnumpy", "asscalar", "copy", "as_in_context", "detach", "backward"):
    setattr(Symbol, _name, _needs_values(_name))


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A named input of a graph.

    Args:
        attr: Further attributes, as text. Keywords of the form `__name__` are attributes too.
        shape: The shape that inference starts from, unless it is given another.
        lr_mult: A factor on the learning rate of this variable.
        wd_mult: A factor on its weight decay.
        dtype: The dtype that inference starts from, unless it is given another.
        init: Its initializer, or the name of one.
        stype: Its storage type.
    """
    if not isinstance(name, str):
        raise MXNetTypeError(f"the name of a variable must be a string, not {name!r:.100}")
    for key in kwargs:
        if not (key.startswith("__") and key.endswith("__")):
            raise MXNetValueError(f"unknown argument {key!r}; an attribute is spelled __{key}__")
    if stype is not None and stype not in _STORAGE_CODES:
        raise MXNetValueError(f"stype is {stype!r}; it must be one of {list(_STORAGE_CODES)}")
    dtype_name = None if dtype is None else np.dtype(given_dtype(name, dtype)).name
    settings = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": dtype_name and _DTYPE_CODES.get(dtype_name, dtype_name),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": stype and _STORAGE_CODES[stype],
    }
    attrs = stored_attrs(AttrScope._current.value.get(attr))
    attrs |= {
        key: to_text(value) for key, value in (settings | kwargs).items() if value is not None
    }
    return Symbol([(OperatorNode(None, name, attrs), 0)])


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: Callable[..., Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of all of `symbols`."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise MXNetTypeError("a group is made from a list of one or more symbols")
    return create_fn([entry for member in members for entry in member._entries])


def load(fname: str | os.PathLike[str]) -> Symbol:
    """Read a symbol from a JSON file of any version of MXNet."""
    try:
        text = Path(local_path(fname)).read_bytes()
    except OSError as error:
        raise MXNetError(f"Cannot load a symbol from {fname}: {error}") from error
    return Symbol(from_json(text, str(fname)))


def load_json(json_str: str) -> Symbol:
    """Read a symbol from the text that `tojson` gives."""
    if not isinstance(json_str, str):
        raise MXNetTypeError(f"json_str must be a string, not {type(json_str)}")
    return Symbol(from_json(json_str))


__getattr__ = from_package(__name__)
