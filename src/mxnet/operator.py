"""Operators written in Python, for use through `mx.nd.Custom` and `mx.sym.Custom`."""

import ctypes as ctypes  # `import *` brings this and NDArrayHandle, as it does in MXNet.
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mxnet.autograd import pause
from mxnet.base import NDArrayHandle as NDArrayHandle
from mxnet.context import Context, current_context
from mxnet.ndarray import NDArray, empty, full
from remx.errors import MXNetError
from remx.graph import Spec
from remx.graph.dtypes import DType
from remx.operators import OPERATORS, find
from remx.operators.attributes import parse_dtype, type_name
from remx.operators.custom import DEFINITIONS, Values, definition
from remx.operators.graph.inference import from_mxnet, to_mxnet
from remx.operators.schema import REQUIRED, Attributes
from remx.operators.solver import PartialShape
from remx.operators.sparse.arrays import assign, converted, duplicate
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.runtime.array import copied

Prop = TypeVar("Prop", bound=type)
Arrays = list[NDArray]
_op_numbers = itertools.count()


class CustomOp:
    """The computation of an operator. Subclass it with `forward` and `backward`."""

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        """Write the outputs to `out_data`. The states in `aux` may be changed."""

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        """Write the gradients of the arguments to `in_grad`, which starts as zeros."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Write `src` to `dst`, add it, or do nothing, as `req` asks."""
        if req == "add":
            dst[:] = dst + (src.astype(dst.dtype) if isinstance(src, NDArray) else src)
        elif req != "null":
            dst[:] = src


class CustomOpProp:
    """The description of an operator: its inputs and outputs, and how to make its CustomOp.

    `need_top_grad` is False for a loss, whose backward pass does not read `out_grad`.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def list_auxiliary_states(self) -> Sequence[str]:
        return []

    def infer_shape(self, in_shape: list[Any]) -> Sequence[Any]:
        """From the arguments' shapes, list those of the arguments, the outputs and any states."""
        return in_shape, [in_shape[0] for _ in self.list_outputs()], []

    def infer_type(self, in_type: list[Any]) -> Sequence[Any]:
        """The same for dtypes. By default all are that of the first argument."""
        groups = self.list_arguments(), self.list_outputs(), self.list_auxiliary_states()
        return [[in_type[0] if in_type else np.float32 for _ in names] for names in groups]

    def infer_storage_type(self, in_stype: list[str]) -> Sequence[Any]:
        """The same for storage types. By default all are dense."""
        groups = in_stype, self.list_outputs(), self.list_auxiliary_states()
        return [["default"] * len(group) for group in groups]

    def infer_storage_type_backward(
        self, ograd_stype: Any, in_stype: Any, out_stype: Any, igrad_stype: Any, aux_stype: Any
    ) -> Sequence[Any]:
        """The storage types of these five lists in the backward pass. By default all are dense."""
        groups = ograd_stype, in_stype, out_stype, igrad_stype, aux_stype
        return [["default"] * len(group) for group in groups]

    def declare_backward_dependency(
        self, out_grad: list[int], in_data: list[int], out_data: list[int]
    ) -> list[int]:
        """Which arrays the backward pass reads. It is a hint: the pass is given all of them."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        return CustomOp()


def register(reg_name: str) -> Callable[[Prop], Prop]:
    """Decorate a subclass of CustomOpProp, so that `op_type=reg_name` selects it."""

    def record(prop_class: Prop) -> Prop:
        DEFINITIONS[reg_name] = partial(_Definition, reg_name, prop_class)
        return prop_class

    return record


class PythonOp:
    """The interface from before CustomOp: one object describes an operator and computes it.

    It is the identity until `forward` and `backward` are overridden.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        """A symbol that applies this object to the given symbols, in this process only."""
        from mxnet import symbol

        op_type = f"{type(self).__name__}#{next(_op_numbers)}"
        DEFINITIONS[op_type] = partial(_Definition, op_type, partial(_PythonOpAdapter, self))
        return vars(symbol)["Custom"](*args, op_type=op_type, **kwargs)

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Write the outputs into the arrays of `out_data`."""
        out_data[0][:] = in_data[0]

    def backward(
        self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]
    ) -> None:
        """Write the gradients of the arguments into the arrays of `in_grad`."""
        in_grad[0][:] = out_grad[0] if self.need_top_grad() else 1

    def infer_shape(self, in_shape: list[Any]) -> Sequence[Any]:
        """From the arguments' shapes, list those of the arguments and of the outputs."""
        return in_shape, in_shape[:1]

    def list_arguments(self) -> Sequence[str]:
        return ["data"]

    def list_outputs(self) -> Sequence[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        """False for a loss, whose backward pass does not read `out_grad`."""
        return self.need_top_grad_


class NumpyOp(PythonOp):
    """A PythonOp whose `forward` and `backward` get NumPy arrays."""


class NDArrayOp(PythonOp):
    """A PythonOp whose `forward` and `backward` get NDArrays."""

    declare_backward_dependency = CustomOpProp.declare_backward_dependency


class _PythonOpAdapter(CustomOp, CustomOpProp):
    def __init__(self, op: PythonOp) -> None:
        super().__init__(op.need_top_grad())
        self.op = op
        for method in "list_arguments", "list_outputs", "infer_shape":
            setattr(self, method, getattr(op, method))

    def create_operator(self, *_: Any, **__: Any) -> CustomOp:
        return self

    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        self.op.forward(**self._offered(in_data=in_data, out_data=out_data))

    def backward(self, req: list[str], aux: Arrays, **groups: Arrays) -> None:  # type: ignore[override]
        self.op.backward(**self._offered(**groups))

    def _offered(self, **groups: Arrays) -> dict[str, list[Any]]:
        if not isinstance(self.op, NumpyOp):
            return groups
        return {name: [x._expose() for x in arrays] for name, arrays in groups.items()}


class OperatorArguments(NamedTuple):
    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Every name and alias of a built-in operator."""
    return sorted(OPERATORS)


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The names and types of an operator's inputs and attributes."""
    schema = find(op_name).schema
    types = {slot.name: "NDArray-or-Symbol" for slot in schema.inputs}
    if schema.variadic:
        types[schema.variadic.name] = "NDArray-or-Symbol[]"
    for slot in schema.attributes.values():
        need = "required" if slot.default is REQUIRED else f"optional, default={slot.default!r}"
        types[slot.name] = f"{type_name(slot.annotation)}, {need}"
    public = [name for name in types if not name.startswith("_")]
    return OperatorArguments(len(public), public, [types[name] for name in public])


@contextmanager
def _user_code(name: str, method: str, training: bool = False) -> Iterator[None]:
    """Run unrecorded, and report any exception as a failure of the operator."""
    try:
        with pause(training):
            yield
    except Exception as error:
        raise MXNetError(f"{method} of {name!r} raised {type(error).__name__}: {error}") from error


class _Definition:
    """A CustomOpProp as the engine sees it."""

    def __init__(self, name: str, prop_class: Callable[..., Any], options: dict[str, str]) -> None:
        with _user_code(name, "the constructor"):
            self.name, self.prop = name, prop_class(**options)
            self.arguments = list(self.prop.list_arguments())
            self.outputs = list(self.prop.list_outputs())
            self.states = list(self.prop.list_auxiliary_states())

    def _inferred(
        self, method: str, given: list[Any], read: Callable[[Any], Any]
    ) -> tuple[list[Any], list[Any]]:
        with _user_code(self.name, method):
            arguments, outputs, *rest = getattr(self.prop, method)(given)
            found = [list(map(read, group)) for group in (arguments, outputs, *(rest or [()]))]
        counts = [len(names) for names in (self.arguments, self.outputs, self.states)]
        if list(map(len, found)) != counts:
            raise MXNetError(
                f"{method} of {self.name!r} gave lists of lengths {list(map(len, found))}, but the "
                f"numbers of arguments, outputs and states are {counts}"
            )
        return found[0] + found[2], found[1]

    def shapes(self, arguments: Sequence[PartialShape]) -> tuple[list[Any], list[Any]]:
        given = [list(map(int, to_mxnet(shape) or ())) for shape in arguments]
        if not all(shape is not None and None not in shape for shape in arguments):
            return self._inferred("infer_shape", given, from_mxnet)
        return self._inferred("infer_shape", given, lambda shape: tuple(map(int, shape)))

    def dtypes(self, arguments: Sequence[DType | None]) -> tuple[list[Any], list[Any]]:
        given = [None if dtype is None else dtype.type for dtype in arguments]
        return self._inferred("infer_type", given, lambda t: None if t is None else parse_dtype(t))

    def instantiate(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> _Instance:
        shapes, dtypes = [list(x.shape) for x in inputs], [x.dtype.type for x in inputs]
        with _user_code(self.name, "create_operator"):
            op = self.prop.create_operator(current_context(), shapes, dtypes)
        return _Instance(self, op, outputs)


def _lent(values: Values) -> Arrays:
    """Copies, since the user's code may keep or change them."""
    return [NDArray._adopt(copied(np.asarray(x)), current_context()) for x in values]


class _Instance:
    """A CustomOp as the engine sees it."""

    def __init__(self, defined: _Definition, op: CustomOp, outputs: Sequence[Spec]) -> None:
        self.defined, self.op, self.outputs = defined, op, outputs

    def forward(self, training: bool, inputs: Values) -> Values:
        count, self.training = len(self.defined.arguments), training
        arguments, states = _lent(inputs[:count]), _lent(inputs[count:])
        outputs = [full(spec.shape, 0, dtype=spec.dtype) for spec in self.outputs]
        with _user_code(self.defined.name, "forward", training):
            self.op.forward(
                is_train=training,
                req=["write"] * len(outputs),
                in_data=arguments,
                out_data=outputs[:],
                aux=states[:],
            )
            return [np.array(x) for x in (*outputs, *states)]

    def backward(self, heads: Values, arguments: Values, results: Values) -> Values:
        gradients = [full(x.shape, 0, dtype=x.dtype) for x in arguments]
        with _user_code(self.defined.name, "backward", self.training):
            self.op.backward(
                req=["write"] * len(gradients),
                out_grad=_lent(heads),
                in_data=_lent(arguments),
                out_data=_lent(results[: len(heads)]),
                in_grad=gradients[:],
                aux=_lent(results[len(heads) :]),
            )
            return [np.array(x) for x in gradients]


def _blank(spec: Spec, stype: str) -> NDArray:
    array = empty(spec.shape, dtype=spec.dtype, stype=stype)
    array[:] = 0
    return array


class _SparseRun:
    """One call of a CustomOp whose `infer_storage_type` asks for sparse arrays."""

    def __init__(self, defined: _Definition, stypes: Sequence[Sequence[str]]) -> None:
        self.defined, self.stypes = defined, stypes

    def forward(self, work: Work, *inputs: NDArray) -> Arrays:
        count, self.training = len(self.defined.arguments), work.training
        self.op = self.defined.instantiate([x._spec for x in inputs], work.specs).op
        lent = list(map(converted, map(duplicate, inputs), [*self.stypes[0], *self.stypes[2]]))
        self.arguments, self.states = lent[:count], lent[count:]
        self.outputs = list(map(_blank, work.specs, self.stypes[1]))
        with _user_code(self.defined.name, "forward", self.training):
            self.op.forward(
                is_train=self.training,
                req=["write"] * len(self.outputs),
                in_data=self.arguments[:],
                out_data=self.outputs[:],
                aux=self.states[:],
            )
        for state, value in zip(inputs[count:], self.states):
            assign(state, value)
        return list(map(duplicate, self.outputs))

    def backward(self, work: Work, wanted: tuple[bool, ...], head: Any, *_: NDArray) -> Arrays:
        given = [head] if isinstance(head, NDArray) else head
        heads = [_blank(spec, "default") if x is None else x for x, spec in zip(given, work.specs)]
        groups = heads, self.arguments, self.outputs, self.arguments, self.states
        with _user_code(self.defined.name, "backward", self.training):
            stypes = self.defined.prop.infer_storage_type_backward(
                *([x.stype for x in group] for group in groups)
            )
            lent = [list(map(converted, map(duplicate, xs), ts)) for xs, ts in zip(groups, stypes)]
            lent[3] = [_blank(x._spec, x.stype) for x in lent[3]]
            names = "out_grad", "in_data", "out_data", "in_grad", "aux"
            self.op.backward(req=["write"] * len(self.arguments), **dict(zip(names, lent)))
        gradients = lent[3] + [_blank(x._spec, x.stype) for x in self.states]
        return list(itertools.compress(gradients, wanted))


@rule("Custom")
def _by_declared_storage(stypes: Types, attributes: Attributes) -> Method | None:
    defined: Any = definition(attributes)
    with _user_code(defined.name, "infer_storage_type"):
        declared = defined.prop.infer_storage_type(list(stypes[: len(defined.arguments)]))
    if {stype for group in declared for stype in group} <= {"default"}:
        return None
    run = _SparseRun(defined, declared)
    return Method(tuple(declared[1]), run.forward, run.backward)
