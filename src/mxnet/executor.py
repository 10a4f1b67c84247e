"""`Executor`: a symbol bound to arrays."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mxnet._gradient_probes import GradientProbes
from mxnet.base import MXNetError, _as_list
from mxnet.context import Context, usable
from mxnet.ndarray import NDArray
from mxnet.ndarray.handles import with_handle
from mxnet.symbol._binding import arrays_for, infer_specs, placement, requests_for, reuse, zeros
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Spec
from remx.operators.graph import Entry, GraphFunction, arguments_and_states, topological_order
from remx.operators.graph.node import monitored_inputs, output_name
from remx.operators.graph.runner import weight_like
from remx.operators.graph.simplify import merge_duplicates
from remx.operators.sparse.arrays import assign, total
from remx.runtime import Function
from remx.runtime.seeds import next_key

_copy = Function(lambda x: (x,))
_add_pairs = Function(lambda *xs: [total + term for total, term in zip(xs[::2], xs[1::2])])


class Executor:
    """Runs a symbol forwards and backwards on the arrays that `bind` or `simple_bind` gave it.

    Attributes:
        arg_arrays: The arrays of `list_arguments()`. Write to them to change the inputs.
        grad_arrays: Their gradients, with None where there is none.
        aux_arrays: The arrays of `list_auxiliary_states()`.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | None,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> None:
        self._symbol, self._ctx, self._group2ctx = Symbol(symbol._entries), usable(ctx), group2ctx
        arguments, states = arguments_and_states(symbol._entries)
        self._arg_names, self._aux_names = [x.name for x in arguments], [x.name for x in states]
        self.arg_arrays: list[NDArray] = arrays_for("args", args, self._arg_names)
        self.aux_arrays: list[NDArray] = arrays_for("aux_states", aux_states or {}, self._aux_names)
        self.grad_arrays: list[Any] = arrays_for(
            "args_grad", args_grad or {}, self._arg_names, optional=True
        )
        self._grad_req = requests_for(grad_req, self._arg_names)
        self._variables = arguments + states
        self._inputs = self.arg_arrays + self.aux_arrays
        placed = placement(symbol._entries, group2ctx)
        self._output_contexts = [placed.get(x, self._ctx)._results for x, _ in symbol._entries]
        self._plan_gradients()
        if shared_exec is not None and shared_exec._symbol._entries == symbol._entries:
            self._function: GraphFunction = shared_exec._function
        else:
            entries: Sequence[Entry] = symbol._entries
            if os.environ.get("MXNET_ELIMINATE_COMMON_EXPR") != "0":
                specs = {x: array._spec for x, array in zip(self._variables, self._inputs)}
                entries = merge_duplicates(entries, specs)
            stable = weight_like(entries, self._variables)
            self._function = GraphFunction(entries, self._variables, stable)
        self._function = self._function.for_storage_of(self._inputs)
        self._outputs: list[NDArray] | None = None
        self._ones: dict[Spec, NDArray] = {}
        self._monitor: _Monitored | None = None
        self._call: Any = None  # The last forward pass, if it kept what the backward pass needs.
        self._last: tuple[bool, np.ndarray | None] | None = None  # Its mode and its random key.

    def _plan_gradients(self) -> None:
        """Work out once where each gradient goes, so that `backward` has little to do."""
        wanted = [False] * len(self._inputs)
        self._written: list[NDArray | None] = []  # For each wanted gradient; None if it is added.
        self._added: list[tuple[int, NDArray]] = []
        self._added_again: list[tuple[int, NDArray]] = []  # Arguments may share a gradient.
        seen: set[int] = set()
        rows = zip(self._arg_names, self.arg_arrays, self.grad_arrays, self._grad_req)
        for number, (name, array, grad, request) in enumerate(rows):
            if grad is None or request == "null":
                continue
            if grad._spec != array._spec:
                raise ShapeError(f"{name!r} is {array._spec}, but its gradient is {grad._spec}")
            wanted[number] = True
            repeated = id(grad) in seen
            seen.add(id(grad))
            if repeated or request == "add":
                added = self._added_again if repeated or grad._pattern else self._added
                added.append((len(self._written), grad))
            self._written.append(None if repeated or request == "add" else grad)
        self._wanted, self._gradient_ids = tuple(wanted) if seen else None, seen

    @property
    def outputs(self) -> list[NDArray]:
        """The arrays that every forward pass overwrites.

        Where shapes depend on values there are none at first, and each pass makes new ones.
        """
        return self._allocate_outputs() if self._outputs is None else self._outputs

    def _allocate_outputs(self, spare: Sequence[NDArray] = ()) -> list[NDArray]:
        if self._function.is_dynamic:
            return []
        specs = self._function.result_specs([x._spec for x in self._inputs])
        self._outputs = []
        for number, (spec, ctx) in enumerate(zip(specs, self._output_contexts)):
            output = reuse(spare[number], spec) if spare else None
            stype = self._function.storage.stypes.get(self._function.entries[number], "default")
            self._outputs.append(zeros(spec, ctx, stype) if output is None else output)
        return self._outputs

    @cached_property
    def arg_dict(self) -> dict[str, NDArray]:
        """The arguments by name."""
        return _by_name(self._arg_names, self.arg_arrays)

    @cached_property
    def grad_dict(self) -> dict[str, NDArray]:
        """The gradients by name, with None where there is none."""
        return _by_name(self._arg_names, self.grad_arrays)

    @cached_property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states by name."""
        return _by_name(self._aux_names, self.aux_arrays)

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy the arrays given into the arguments of their names, and compute the outputs."""
        self._forget_call()
        if kwargs:
            self._load(kwargs)
        training = bool(is_train)
        key = next_key(self._ctx) if self._wanted else None
        self._last = training, key
        function = self._function if self._monitor is None else self._monitor.function
        into: Any = None if function.is_dynamic else self._outputs
        if self._monitor is not None and into is not None:
            into = [*into, *[None] * (len(function.entries) - len(into))]
        wanted = self._wanted if training else None
        results, self._call = function.run(
            self._inputs, (), into, NDArray, self._ctx, training, training, wanted, key
        )
        if into is None:
            self._outputs = results[: len(self._output_contexts)]
            for output, ctx in zip(self._outputs, self._output_contexts):
                output._device = ctx
        if self._monitor is not None:
            self._monitor.report(results)
        return self.outputs

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Compute the gradients of the last forward pass into `grad_arrays`.

        Args:
            out_grads: The gradient of each output: an array, a list or a dict by name. Those left
                out are ones, which loss layers ignore.
            is_train: Has no effect: the gradient is always that of the forward pass that was run.
        """
        if self._wanted is None:
            return
        if self._last is None:
            self.forward(is_train)
        assert self._last is not None
        heads: list[Any] = self._heads(out_grads)
        if self._monitor is not None and self._probes is not None:
            for name, gradient in self._probes.read(heads, *self._last):
                self._monitor.callback(name, with_handle(gradient))
        function = self._function if self._monitor is None else self._monitor.function
        heads += [None] * (len(function.entries) - len(heads))
        if self._call is None:  # The pass was for inference, or was differentiated already.
            training, key = self._last
            self._call = function.run(
                self._inputs, (), None, NDArray, self._ctx, training, False, self._wanted, key
            )[1]
        try:
            gradients = self._call.pull_back(heads, self._written, NDArray)
        finally:
            self._forget_call()
        if self._added:
            pairs = [x for number, grad in self._added for x in (grad, gradients[number])]
            _add_pairs.run(pairs, into=pairs[::2])
        for number, grad in self._added_again:
            assign(grad, total((grad, gradients[number])), owned=True)

    @cached_property
    def _probes(self) -> GradientProbes | None:
        if self._function.is_dynamic or self._function.storage.stypes:
            return None
        return GradientProbes(self._symbol._entries, self._variables, self._inputs, self._ctx)

    def _forget_call(self) -> None:
        """A call that lived on would have every weight copied when the optimizer writes it."""
        if self._call is not None:
            self._call.release()
            self._call = None

    def _heads(self, out_grads: Any) -> list[NDArray]:
        outputs = self.outputs
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(name) for name in self._symbol.list_outputs()]
        heads = [] if out_grads is None else list(_as_list(out_grads))
        if len(heads) > len(outputs):
            problem = f"out_grads has {len(heads)} arrays, for {len(outputs)} outputs"
            warnings.warn(f"{problem}; the others are unused", stacklevel=3)
            del heads[len(outputs) :]
        heads += [None] * (len(outputs) - len(heads))
        for number, (head, output) in enumerate(zip(heads, outputs)):
            spec = output._spec
            if head is None:
                if spec not in self._ones:
                    if len(self._ones) > len(outputs):  # The shapes depend on values.
                        self._ones.clear()
                    self._ones[spec] = NDArray._allocated(spec, self._ctx, 1)
                heads[number] = self._ones[spec]
            elif not isinstance(head, NDArray):
                raise MXNetTypeError(f"out_grads must hold NDArrays, not {type(head)}")
            elif head._spec.shape != spec.shape:
                specs = [x._spec for x in self._inputs]
                if self._function.reads_head(number, specs, self._wanted or ()):
                    raise ShapeError(
                        f"the gradient of output {number} has shape {head.shape}, not {spec.shape}"
                    )
                heads[number] = None
            elif head._spec.dtype != spec.dtype or id(head) in self._gradient_ids:
                heads[number] = _copy.run((head,), into=(zeros(spec, self._ctx),))[0][0]
        return heads

    def _load(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name not in self.arg_dict:
                raise MXNetTypeError(f"the symbol has no argument named {name!r}")
            _check_fits(name, value, self.arg_dict[name])
        for name, value in values.items():
            _store(value, self.arg_dict[name])

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and auxiliary states of their names, in their dtypes.

        A name that the symbol lacks is an error unless `allow_extra_params`. After an error
        nothing has been copied.
        """
        pairs = []
        groups = ("argument", arg_params, self.arg_dict), ("state", aux_params, self.aux_dict)
        for role, values, targets in groups:
            for name, value in (values or {}).items():
                if name in targets:
                    _check_fits(name, value, targets[name])
                    pairs.append((value, targets[name]))
                elif not allow_extra_params:
                    raise MXNetValueError(f"the symbol has no {role} named {name!r}")
        for value, target in pairs:
            _store(value, target)

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> Executor:
        """An executor for the shapes given by name, with this one's memory and compiled plans.

        Args:
            partial_shaping: Let the shapes of arrays that are not named change too.
            allow_up_sizing: Make a new array where the old one is too small.
        """
        names = self._arg_names + self._aux_names
        if unknown := kwargs.keys() - names:
            raise MXNetValueError(f"the symbol has no argument named {min(unknown)!r}")
        dtypes = {name: array._spec.dtype for name, array in zip(names, self._inputs)}
        specs = infer_specs(self._symbol._entries, self._variables, kwargs, dtypes)

        def resized(name: str, array: NDArray | None, spec: Spec) -> NDArray | None:
            if array is None or array._spec == spec:
                return array
            change = f"{name!r} would change from {array.shape} to {spec.shape}"
            if not partial_shaping and name not in kwargs:
                raise MXNetError(f"{change}; name it too, or pass partial_shaping=True")
            if array._pattern:
                return zeros(spec, array._device, array.stype)
            view = reuse(array, spec)
            if view is None and not allow_up_sizing:
                raise MXNetError(f"{change}, which needs new memory; pass allow_up_sizing=True")
            return zeros(spec, array._device) if view is None else view

        inputs = list(map(resized, names, self._inputs, specs))
        grads = list(map(resized, names, self.grad_arrays, specs))
        args, aux = inputs[: len(grads)], inputs[len(grads) :]
        other = Executor(
            self._symbol, self._ctx, args, grads, self._grad_req, aux, self._group2ctx, self
        )
        other._monitor = self._monitor
        other._allocate_outputs(self.outputs)
        return other

    def set_monitor_callback(
        self, callback: Callable[[bytes, NDArray], Any], monitor_all: bool = False
    ) -> None:
        """Have each forward pass call `callback(name, array)` for every output of every operator.

        With `monitor_all` it is called for their inputs too. Keeping all those values prevents
        most fusion. The backward pass of a dense graph with fixed shapes calls it for the gradient
        of every input of every operator.
        """
        self._forget_call()
        self._monitor = _Monitored(self._symbol._entries, self._function, callback, monitor_all)

    def get_optimized_symbol(self) -> Symbol:
        """The graph of operators that is compiled: the symbol, with repeated work merged."""
        return Symbol(self._function.entries)

    def debug_str(self) -> str:
        """The graph, and the memory of its outputs and of what its backward pass reads."""
        text = self.get_optimized_symbol().debug_str()
        if self._function.is_dynamic:
            return text
        kept = self._function.kept_bytes([x._spec for x in self._inputs], self._wanted)
        return (
            f"{text}Total {kept >> 20} MB allocated for outputs and, before fusion, for backward\n"
        )


class _Monitored:
    """The function of an executor with the watched values as further outputs."""

    def __init__(
        self,
        entries: Sequence[Entry],
        plain: GraphFunction,
        callback: Callable[[bytes, NDArray], Any],
        inputs_too: bool,
    ) -> None:
        watched: list[tuple[str, Entry]] = []
        for node in topological_order(entries):
            for name, entry in monitored_inputs(node) if inputs_too else ():
                if entry[0].operator is None:
                    watched.append((entry[0].name, entry))
                watched.append((name, entry))
            if node.operator is not None:
                watched += [(output_name(entry), entry) for entry in node.outputs()]
        extra = dict.fromkeys(entry for _, entry in watched)
        positions = {entry: number for number, entry in enumerate(extra, len(entries))}
        self.watched = [(name.encode(), positions[entry]) for name, entry in watched]
        self.function = GraphFunction(
            [*entries, *extra], plain.input_variables, plain.stable, plain.stypes
        )
        self.callback = callback

    def report(self, results: Sequence[NDArray]) -> None:
        for name, position in self.watched:
            self.callback(name, with_handle(results[position]))


def _by_name(names: Sequence[str], arrays: Sequence[NDArray]) -> dict[str, NDArray]:
    found: dict[str, NDArray] = {}
    for name, array in zip(names, arrays):
        if found.setdefault(name, array) is not array:
            raise MXNetValueError(f"several arrays are named {name!r}: use the lists instead")
    return found


def _check_fits(name: str, value: Any, target: NDArray) -> None:
    if not isinstance(value, NDArray | np.ndarray):
        raise MXNetTypeError(f"{name!r} must be an NDArray or a NumPy array, not {type(value)}")
    if value.shape != target.shape:
        raise ShapeError(f"{name!r} has shape {value.shape}, but was bound with {target.shape}")


def _store(value: NDArray | np.ndarray, target: NDArray) -> None:
    if isinstance(value, np.ndarray):
        target._assign(np.array(value, order="C"))
    elif value._pattern and value is not target:
        assign(target, value)
    elif value is not target:
        _copy.run((value,), into=(target,))
