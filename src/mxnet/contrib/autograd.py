"""The first interface to autograd, in which training and recording are one switch."""

import functools
from collections.abc import Callable
from typing import Any

from mxnet import autograd
from mxnet.autograd import mark_variables as mark_variables
from mxnet.base import _as_list
from mxnet.ndarray import NDArray, zeros


def set_is_training(is_train: bool) -> bool:
    """Start or stop both training and recording, and return whether the thread was training."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


class TrainingStateScope(autograd._RecordingStateScope):
    """A scope in which training and recording are both `enter_state`."""

    def __init__(self, enter_state: bool) -> None:
        super().__init__(enter_state, enter_state)


def train_section() -> TrainingStateScope:
    """A scope whose computations are recorded."""
    return TrainingStateScope(True)


def test_section() -> TrainingStateScope:
    """A scope whose computations are not recorded."""
    return TrainingStateScope(False)


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """Fill in the gradients of the variables that `outputs` were computed from."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Any) -> None:
    """An older name of `backward`."""
    backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: Any = None) -> Callable[..., Any]:
    """A function that gives the gradients of `func` and its result.

    `argnum` is the position of the argument to differentiate for, or a list. By default it is all.
    """

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[NDArray], Any]:
        variables = args if argnum is None else [args[position] for position in _as_list(argnum)]
        for x in variables:
            if not isinstance(x, NDArray):
                raise TypeError(f"only an NDArray has a gradient, not {type(x).__name__}")
        gradients = [zeros(x.shape, x.context, x.dtype) for x in variables]
        mark_variables(variables, gradients)
        with train_section():
            outputs = func(*args)
        backward(outputs)
        return gradients, outputs

    return differentiated


def grad(func: Callable[..., Any], argnum: Any = None) -> Callable[..., Any]:
    """Like `grad_and_loss`, but the function gives the gradients alone."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
