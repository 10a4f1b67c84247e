"""Loops and branches that run at once. They match those of `mx.sym.contrib`."""

from collections.abc import Callable
from typing import Any

from mxnet._control_flow import as_arguments, check_count, check_iterations, flatten, nest_like
from mxnet.ndarray import op
from mxnet.ndarray.creation import zeros
from mxnet.ndarray.ndarray import NDArray
from remx.errors import MXNetValueError, ShapeError


def foreach(
    body: Callable[[Any, Any], tuple[Any, Any]], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Call `outputs, states = body(slices, states)` along the first axis of `data`.

    Data, states and outputs are each an array or nested lists of them. Returns the outputs of all
    steps, stacked, and the last states. `name` matters only to symbols.
    """
    sequences, states = flatten(data, NDArray, "data"), init_states
    flatten(init_states, NDArray, "init_states")
    lengths = {x.shape[0] for x in sequences}
    if len(lengths) != 1:
        raise ShapeError(f"data must hold arrays of one length, not {sorted(lengths)}")
    outputs, steps = None, []
    for position in range(*lengths):
        outputs, states = body(nest_like(data, [x[position] for x in sequences]), states)
        steps.append(flatten(outputs, NDArray, "the outputs"))
    return nest_like(outputs, _stacked(steps)), states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., tuple[Any, Any]],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Call `outputs, loop_vars = func(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    Returns the outputs of `max_iterations` steps, stacked, with zeros for those that did not run,
    and the last loop variables. If no step ran, the outputs are an empty list. `name` matters only
    to symbols.
    """
    limit, states = check_iterations(max_iterations), flatten(loop_vars, NDArray, "loop_vars")
    if not states:
        raise MXNetValueError("loop_vars holds no array")
    outputs = None
    steps: list[list[NDArray]] = []
    while len(steps) < limit and _truth(cond(*as_arguments(loop_vars, states))):
        outputs, new = func(*as_arguments(loop_vars, states))
        steps.append(flatten(outputs, NDArray, "the outputs"))
        count, states = len(states), flatten(new, NDArray, "the new loop_vars")
        check_count("new loop_vars", len(states), count)
    stacks = _stacked(steps)
    if missing := limit - len(steps):
        stacks = [
            op.concat(x, zeros((missing, *x.shape[1:]), x.context, x.dtype), dim=0) for x in stacks
        ]
    return nest_like(outputs, stacks), nest_like(loop_vars, states)


def cond(
    pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """`then_func()` if the one number in `pred` is not zero, else `else_func()`.

    `name` matters only to symbols.
    """
    return then_func() if _truth(pred) else else_func()


def _truth(condition: Any) -> bool:
    if isinstance(condition, NDArray) and condition.size != 1:
        raise ShapeError(f"the condition must be one number, but it has shape {condition.shape}")
    return bool(condition)


def _stacked(steps: list[list[NDArray]]) -> list[NDArray]:
    for outputs in steps:
        check_count("outputs at every step", len(outputs), len(steps[0]))
    return [op.stack(*values) for values in zip(*steps)]
