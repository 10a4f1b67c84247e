"""One executor for each context, each with its share of a batch."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from mxnet import ndarray as nd
from mxnet.base import _as_list
from mxnet.context import Context, cpu
from mxnet.executor import Executor
from mxnet.io import DataDesc
from mxnet.kvstore.base import total
from mxnet.model import Params
from mxnet.module.base_module import UsageError
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Divide a batch in proportion to the work loads. The last slice takes what is left."""
    shares = [round(load * batch_size / sum(work_load_list)) for load in work_load_list[:-1]]
    edges = [0, *itertools.accumulate(shares), batch_size]
    if any(start >= stop for start, stop in itertools.pairwise(edges)):
        raise MXNetValueError(f"a batch of {batch_size} is too small for {len(edges) - 1} contexts")
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def describe(shapes: Any) -> list[DataDesc]:
    """Descriptions from any mixture of them and `(name, shape)` pairs."""
    described = []
    for item in shapes or ():
        is_pair = isinstance(item, tuple | list) and len(item) > 1
        shape = item[1] if is_pair else None
        if not (isinstance(shape, tuple | list) and all(isinstance(n, Integral) for n in shape)):
            raise MXNetTypeError(f"expected a name and a tuple of integers, not {item!r:.200}")
        rest = (item.dtype, item.layout) if isinstance(item, DataDesc) else item[2:]
        described.append(DataDesc(item[0], tuple(map(int, shape)), *rest))
    return described


def _batch_axes(shapes: Sequence[DataDesc]) -> list[int]:
    return [DataDesc.get_batch_axis(desc.layout) if desc.shape else -1 for desc in shapes]


def _group_contexts(group2ctxs: Any, count: int) -> list[Any]:
    """Each executor's `group2ctx`, from a list of them or a dict of contexts or of lists."""
    if group2ctxs is None or isinstance(group2ctxs, Mapping):
        choices = {group: list(_as_list(ctx)) for group, ctx in (group2ctxs or {}).items()}
        if all(len(contexts) in (1, count) for contexts in choices.values()):
            return [{g: each[i % len(each)] for g, each in choices.items()} for i in range(count)]
    elif len(group2ctxs) == count:
        return list(group2ctxs)
    raise UsageError(f"group2ctxs must have a choice for each of the {count} contexts")


def _copy(source: Any, target: NDArray) -> None:
    if not isinstance(source, NDArray):
        source = nd.array(source, dtype=target.dtype)
    if source is not target:
        source.copyto(target)


class DataParallelExecutorGroup:
    """Executors of one symbol, among which each batch is divided by `workload`.

    `param_arrays`, `grad_arrays` and `aux_arrays` hold, for each name, the array of each context.
    With a `shared_group`, the parameters and the memory for inputs are that group's.
    """

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float],
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Any = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: Any = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
    ) -> None:
        self.symbol, self.contexts, self.workload, self.logger = symbol, contexts, workload, logger
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.param_names, self.state_names = list(param_names), list(state_names or ())
        self.fixed_param_names = list(fixed_param_names or ())
        self.output_names = symbol.list_outputs()
        self.output_layouts = [DataDesc.get_batch_axis(x.attr("__layout__")) for x in symbol]
        self.group2ctxs = _group_contexts(group2ctxs, len(contexts))
        self.shared_data_arrays: list[Params] = (
            shared_group.shared_data_arrays if shared_group else [{} for _ in contexts]
        )
        self._describe(data_shapes, label_shapes)
        self.grad_req = self._requests(grad_req if for_training else "null")
        dtypes = {desc.name: desc.dtype for desc in self._inputs}
        self.execs: list[Executor] = [
            symbol.simple_bind(
                ctx,
                self.grad_req,
                dtypes,
                group2ctx=self.group2ctxs[number],
                shared_arg_names=self.param_names,
                shared_exec=shared_group.execs[number] if shared_group else None,
                shared_buffer=self.shared_data_arrays[number],
                **self._shapes_of(self.slices[number]),
            )
            for number, ctx in enumerate(contexts)
        ]
        self._default_execs = self.execs  # Other shapes borrow the memory of these.
        self._collect_arrays()

    def _requests(self, grad_req: Any) -> dict[str, str]:
        if isinstance(grad_req, list | tuple):
            if len(grad_req) != len(self.arg_names):
                raise UsageError(f"grad_req needs an item for each of {self.arg_names}")
            return dict(zip(self.arg_names, grad_req))
        if not isinstance(grad_req, str | Mapping):
            raise MXNetValueError("grad_req must be a string, a list or a dict")
        usual, chosen = (grad_req, {}) if isinstance(grad_req, str) else ("write", dict(grad_req))
        wanted = set(self.param_names).difference(self.fixed_param_names)
        wanted.update(self.data_names if self.inputs_need_grad else ())
        return {name: usual if name in wanted else "null" for name in self.arg_names} | chosen

    def _describe(self, data_shapes: Any, label_shapes: Any) -> None:
        data, labels = describe(data_shapes), describe(label_shapes)
        inputs = [desc for desc in data + labels if desc.name in self.arg_names]
        sizes = [x.shape[axis] for x, axis in zip(inputs, _batch_axes(inputs)) if axis >= 0]
        if len(self.contexts) > 1 and len(set(sizes)) != 1:
            raise UsageError(f"the inputs must have one batch size, to be divided: {inputs}")
        self.batch_size = sizes[0] if sizes else 1
        self.slices = _split_input_slice(self.batch_size, self.workload)
        self.data_shapes, self.label_shapes, self._inputs = data, labels or None, inputs
        self.data_names, self.label_names = [x.name for x in data], [x.name for x in labels]
        self.data_layouts, self.label_layouts = _batch_axes(data), _batch_axes(labels)

    def _shapes_of(self, part: slice) -> dict[str, Any]:
        shapes = {}
        for (name, shape), axis in zip(self._inputs, _batch_axes(self._inputs)):
            divided = axis >= 0 and len(self.slices) > 1
            share = (*shape[:axis], part.stop - part.start, *shape[axis + 1 :])
            shapes[name] = share if divided else shape
        return shapes

    def _collect_arrays(self) -> None:
        def across(table: str, names: Sequence[str]) -> list[list[Any]]:
            return [[getattr(each, table).get(name) for each in self.execs] for name in names]

        self._data_targets = across("arg_dict", self.data_names)
        self._label_targets = across("arg_dict", self.label_names)
        self.data_arrays = [list(zip(self.slices, arrays)) for arrays in self._data_targets]
        self.label_arrays = [list(zip(self.slices, arrays)) for arrays in self._label_targets]
        self.param_arrays = across("arg_dict", self.param_names)
        self.grad_arrays = across("grad_dict", self.param_names)
        self.state_arrays = across("arg_dict", self.state_names)
        self.input_grad_arrays = across("grad_dict", self.data_names)
        self.aux_arrays = across("aux_dict", self.aux_names)

    def reshape(self, data_shapes: Any, label_shapes: Any) -> None:
        """Take inputs of other shapes, with the same parameters."""
        previous = self.data_shapes, self.label_shapes
        self._describe(data_shapes, label_shapes)
        try:
            self.execs = list(map(self._reshaped, self._default_execs, self.slices))
        except Exception:
            self._describe(*previous)
            raise
        self._collect_arrays()

    def _reshaped(self, executor: Executor, part: slice) -> Executor:
        other = executor.reshape(True, True, **self._shapes_of(part))
        for name in self.param_names:
            old, new = executor.arg_dict[name], other.arg_dict[name]
            if new is not old and not name.endswith("label"):  # One that label_names left out.
                raise ShapeError(
                    f"{self._inputs} would turn {name!r} from {old.shape} to {new.shape}"
                )
        return other

    def set_params(self, arg_params: Any, aux_params: Any, allow_extra: bool = False) -> None:
        for executor in self._default_execs:
            executor.copy_params_from(arg_params or {}, aux_params, allow_extra)

    def get_params(self, arg_params: Params, aux_params: Params) -> None:
        """Write the mean over the contexts into these dicts, in their arrays where they fit."""
        for params, names, table in (
            (arg_params, self.param_names, "arg_dict"),
            (aux_params, self.aux_names, "aux_dict"),
        ):
            for name in names:
                arrays = [getattr(executor, table)[name] for executor in self._default_execs]
                value = arrays[0] if len(arrays) == 1 else total(arrays, cpu()) / len(arrays)
                if name in params and params[name].shape == value.shape:
                    value.copyto(params[name])
                else:
                    params[name] = value.copyto(cpu())

    def _part(self, array: Any, axis: int, number: int) -> Any:
        if axis < 0 or len(self.execs) == 1:
            return array
        return array[
            (slice(None),) * axis + (self.slices[number],) if axis else self.slices[number]
        ]

    def _load(self, sources: Any, targets: list[list[Any]], axes: Sequence[int]) -> None:
        """A source is one array for all contexts, or a list with each one's."""
        for source, arrays, axis in zip(sources, targets, axes):
            for number, target in enumerate(arrays):
                if target is not None:
                    divided = isinstance(source, list | tuple)
                    _copy(source[number] if divided else self._part(source, axis, number), target)

    def load_data_batch(self, data_batch: Any) -> None:
        """Copy in a batch, or a list with the batch of each context."""
        data, labels = arrays_of(data_batch, "data"), arrays_of(data_batch, "label")
        if len(data) < len(self.data_names):
            raise UsageError(f"the batch has {len(data)} data arrays, for {self.data_names}")
        self._load(data, self._data_targets, self.data_layouts)
        self._load(labels, self._label_targets, self.label_layouts)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        for executor in self.execs:
            executor._forget_call()  # Or else it would keep a copy of the inputs.
        self.load_data_batch(data_batch)
        for executor in self.execs:
            executor.forward(self.for_training if is_train is None else is_train)

    def backward(self, out_grads: Any = None) -> None:
        if not self.for_training:
            raise UsageError("bind with for_training=True to compute gradients")
        heads = () if out_grads is None else _as_list(out_grads)
        for number, executor in enumerate(self.execs):
            parts = [self._part(x, axis, number) for x, axis in zip(heads, self.output_layouts)]
            executor.backward(parts)

    @staticmethod
    def _merged(groups: Sequence[Sequence[Any]], axes: Sequence[int], merge: bool) -> list[Any]:
        if not merge:
            return [list(parts) for parts in groups]
        return [
            nd.concat(*[x.as_in_context(parts[0].context) for x in parts], dim=axis)
            if axis >= 0 and len(parts) > 1
            else parts[0]
            for parts, axis in zip(groups, axes)
        ]

    def get_outputs(
        self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None
    ) -> list[Any]:
        groups = list(zip(*[executor.outputs for executor in self.execs]))[begin:end]
        return self._merged(groups, self.output_layouts[begin:end], merge_multi_context)

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        shapes = []
        for name, parts, axis in zip(
            self.output_names, self.get_outputs(False), self.output_layouts
        ):
            sizes = enumerate(zip(*[part.shape for part in parts]))
            shapes.append((name, tuple(sum(n) if i == axis else n[0] for i, n in sizes)))
        return shapes

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        if not self.inputs_need_grad:
            raise UsageError("bind with inputs_need_grad=True to get the gradients of the data")
        return self._merged(self.input_grad_arrays, self.data_layouts, merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._merged(self.state_arrays, [0] * len(self.state_names), merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        if (states is None) == (value is None):
            raise UsageError("pass either states or value")
        if states is not None:
            self._load(states, self.state_arrays, [0] * len(self.state_names))
            return
        for array in itertools.chain(*self.state_arrays):
            array[:] = value

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for number, executor in enumerate(self.execs):
            given = (labels[number] if pre_sliced else labels) or ()
            if not pre_sliced and len(self.execs) > 1:
                axes = self.label_layouts or [0] * len(given)
                given = [self._part(x, axis, number) for x, axis in zip(given, axes)]
            names = self.label_names or self._unbound_labels(len(given))
            eval_metric.update_dict(
                dict(zip(names, given)), dict(zip(self.output_names, executor.outputs))
            )

    def _unbound_labels(self, count: int) -> list[str]:
        """Names for the labels of a group that was bound without their shapes."""
        others = {*self.data_names, *self.param_names, *self.state_names}
        names = [name for name in self.arg_names if name not in others]
        return names if len(names) == count else [f"label{number}" for number in range(count)]

    def install_monitor(self, mon: Any) -> None:
        for executor in dict.fromkeys([*self._default_execs, *self.execs]):
            mon.install(executor)


def arrays_of(batch: Any, role: str) -> Sequence[Any]:
    """A batch's 'data' or 'label'. For a list of batches, each item lists the contexts' arrays."""
    if isinstance(batch, list):
        return list(zip(*[arrays_of(part, role) for part in batch]))
    return getattr(batch, role, None) or ()
