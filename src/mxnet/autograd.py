"""Recording computations on arrays, and differentiating them."""

from collections.abc import Sequence
from typing import Any

from mxnet.base import _as_list
from mxnet.ndarray import NDArray
from mxnet.ndarray.dispatch import on_tape
from mxnet.ndarray.gradients import mark_variable
from remx import runtime
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError, ShapeError
from remx.runtime import CONSTANT, MODE, Step


def is_recording() -> bool:
    """Whether this thread records what it computes."""
    return MODE.recording


def is_training() -> bool:
    """Whether, in this thread, layers such as Dropout behave as in training."""
    return MODE.training


def set_recording(is_recording: bool) -> bool:
    """Start or stop recording, and return the previous setting."""
    previous, MODE.recording = MODE.recording, bool(is_recording)
    return previous


def set_training(train_mode: bool) -> bool:
    """Choose between training and predicting, and return the previous setting."""
    previous, MODE.training = MODE.training, bool(train_mode)
    return previous


class _RecordingStateScope:
    """Sets the two switches for a `with` block. One that is None stays as it is."""

    def __init__(self, is_record: bool | None, train_mode: bool | None) -> None:
        self._recording, self._training = is_record, train_mode

    def __enter__(self) -> None:
        self._before = MODE.recording, MODE.training
        if self._recording is not None:
            MODE.recording = bool(self._recording)
        if self._training is not None:
            MODE.training = bool(self._training)

    def __exit__(self, *_: Any) -> None:
        if self._recording is not None:
            MODE.recording = self._before[0]
        if self._training is not None:
            MODE.training = self._before[1]


def record(train_mode: bool = True) -> _RecordingStateScope:
    """A scope whose computations can be differentiated afterwards."""
    return _RecordingStateScope(True, train_mode)


def pause(train_mode: bool = False) -> _RecordingStateScope:
    """A scope in which nothing is recorded."""
    return _RecordingStateScope(False, train_mode)


def train_mode() -> _RecordingStateScope:
    """A scope in which layers behave as in training, whether recorded or not."""
    return _RecordingStateScope(None, True)


def predict_mode() -> _RecordingStateScope:
    """A scope in which layers behave as in prediction, whether recorded or not."""
    return _RecordingStateScope(None, False)


def _arrays(given: Any, name: str, count: int | None = None, optional: bool = False) -> list[Any]:
    """An array or a sequence of them as a list, with `count` items if that is given."""
    arrays = list(_as_list(given))
    for x in arrays:
        if not isinstance(x, NDArray) and not (optional and x is None):
            raise MXNetTypeError(f"{name} must be NDArrays, not {type(x).__name__}")
    if count is not None and len(arrays) != count:
        raise MXNetValueError(f"there are {len(arrays)} {name}, for {count} arrays")
    return arrays


def _heads(heads: Any, head_grads: Any) -> tuple[list[NDArray], list[NDArray | None]]:
    outputs = _arrays(heads, "heads")
    if head_grads is None:
        return outputs, [None] * len(outputs)
    return outputs, _arrays(head_grads, "head_grads", len(outputs), optional=True)


def mark_variables(variables: Any, gradients: Any, grad_reqs: Any = "write") -> None:
    """Have the gradient of each variable written, or added, to the matching one of `gradients`."""
    variables = _arrays(variables, "variables")
    gradients = _arrays(gradients, "gradients", len(variables))
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    for variable, gradient, request in list(zip(variables, gradients, requests, strict=True)):
        mark_variable(variable, gradient, request)


def backward(
    heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True
) -> None:
    """Differentiate the sum of `head * head_grad`, and fill in the `grad` of each variable."""
    runtime.backward(*_heads(heads, head_grads), retain_graph=retain_graph, training=train_mode)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """Like `backward`, but give the gradients of `variables` as a list of new arrays.

    With `create_graph` they are recorded, and so can be differentiated in turn. The graph is then
    retained, unless `retain_graph` says otherwise.
    """
    inputs = _arrays(variables, "variables")
    if not inputs:
        raise MXNetValueError("there must be at least one variable")
    gradients = runtime.backward(
        *_heads(heads, head_grads),
        inputs=inputs,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
        training=train_mode,
    )
    with _RecordingStateScope(create_graph, None):
        # One that came through a view, or a Function, may be the memory of a head gradient.
        return [
            g.copyto(x.ctx) if g.ctx != x.ctx or (g._storage and g._storage.shared) else g
            for g, x in zip(gradients, inputs)
        ]


def get_symbol(x: NDArray) -> Any:
    """The recorded computation of `x` as a Symbol. What it started from becomes variables."""
    from mxnet._recorded_symbol import recorded_symbol

    return recorded_symbol(x)


class Function:
    """A computation with a gradient of your own.

    Subclass it with `forward(*inputs)`, which is not recorded, and `backward(*output_gradients)`,
    which gives one gradient for each input. An instance can be called once.
    """

    _used = False
    saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *args: Any) -> None:
        """Keep arrays as `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def backward(self, *output_grads: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define backward")

    def __call__(self, *inputs: Any) -> Any:
        if self._used:
            raise AssertionError("an instance of Function can be called once; make another")
        self._used = True
        with _RecordingStateScope(False, None):
            returned = self.forward(*inputs)
        if not MODE.recording:
            return returned
        outputs = _arrays(returned, f"the results of {type(self).__name__}.forward")
        for number, output in enumerate(outputs):
            if output._source or any(output is x for x in (*inputs, *outputs[:number])):
                outputs[number] = output.detach()  # It has a place on the tape already.
        step = _FunctionStep(self, [x for x in inputs if isinstance(x, NDArray)], outputs)
        for number, output in enumerate(outputs):
            output._source = (step, number) if step.sources else CONSTANT
        if isinstance(returned, NDArray):
            return outputs[0]
        return outputs if isinstance(returned, list) else tuple(outputs)


class _FunctionStep(Step):
    def __init__(self, function: Function, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        super().__init__([output._spec for output in outputs])
        self.owner: Any = function
        self.specs = [x._spec if on_tape(x) else None for x in inputs]
        self.sources = [x._source for x in inputs if on_tape(x)]
        self.devices = [output._device for output in outputs]

    def release(self) -> None:
        super().release()
        self.owner = None

    def pull_back(self, heads: Sequence[Any], into: Sequence[Any], kind: Any) -> list[Any]:
        name = f"{type(self.owner).__name__}.backward"
        given = [
            kind._allocated(spec, device, 0) if head is None else head.copy()
            for head, spec, device in zip(heads, self.results, self.devices)
        ]
        gradients = _as_list(self.owner.backward(*given))
        if len(gradients) != len(self.specs):
            raise MXNetError(f"{name} gave {len(gradients)} gradients for {len(self.specs)} inputs")
        results = []
        for number, (gradient, spec) in enumerate(zip(gradients, self.specs)):
            if spec is None:
                continue
            if not isinstance(gradient, NDArray):
                raise MXNetTypeError(f"{name} must give NDArrays, not {type(gradient).__name__}")
            if gradient.shape != spec.shape:
                raise ShapeError(
                    f"{name} gave shape {gradient.shape} for input {number}, of shape {spec.shape}"
                )
            results.append(gradient.astype(spec.dtype))
        return results

    def pull_back_recorded(self, heads: Sequence[Any], kind: Any) -> list[Any]:
        return self.pull_back(heads, (), kind)
