"""Checks of a symbol's outputs and gradients."""

import json
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.context import Context, current_context
from mxnet.test_utils.comparison import (
    Tolerance,
    as_numpy,
    assert_almost_equal,
    default_numeric_eps,
)

__all__ = [
    "check_consistency", "check_numeric_gradient", "check_speed", "check_symbolic_backward",
    "check_symbolic_forward", "numeric_grad", "same_symbol_structure", "simple_forward",
]  # fmt: skip

type Named = Mapping[str, Any] | Sequence[Any]  # By name, or in the symbol's order.


def _by_name(names: Sequence[str], values: Named | str) -> dict[str, Any]:
    if isinstance(values, str):
        return dict.fromkeys(names, values)
    return dict(values) if isinstance(values, Mapping) else dict(zip(names, values))


def _as_ndarray(value: Any, ctx: Context, dtype: Any) -> Any:
    """An NDArray stays as it is. The dtype "asnumpy" stands for the one that a value has."""
    if isinstance(value, mx.nd.NDArray):
        return value
    keep = isinstance(dtype, str) and dtype == "asnumpy"
    return mx.nd.array(value, ctx, np.asarray(value).dtype if keep else dtype)


def _arrays(names: Sequence[str], values: Named | None, ctx: Context, dtype: Any) -> dict[str, Any]:
    given = _by_name(names, () if values is None else values)
    if set(given) != set(names):
        raise ValueError(f"the symbol needs values for {list(names)}, but got {list(given)}")
    return {name: _as_ndarray(given[name], ctx, dtype) for name in names}


class _Bound:
    """A symbol bound to values. Dense gradients start as noise, which exposes a missed write."""

    def __init__(
        self,
        sym: Any,
        location: Named,
        aux_states: Named | None,
        ctx: Context | None,
        dtype: Any,
        grad_req: Named | str = "null",
        stypes: Named | None = None,
    ) -> None:
        names, self.ctx = sym.list_arguments(), ctx or current_context()
        self.arguments = _arrays(names, location, self.ctx, dtype)
        self.states = _arrays(sym.list_auxiliary_states(), aux_states, self.ctx, dtype)
        self.requests = dict.fromkeys(names, "null") | _by_name(names, grad_req)
        storage, self.gradients = _by_name(names, stypes or ()), {}
        for name, x in self.arguments.items():
            noise = np.random.uniform(0.25, 1.25, x.shape)
            if storage.get(name) in (None, "default"):
                self.gradients[name] = mx.nd.array(noise, self.ctx, x.dtype)
            else:
                self.gradients[name] = mx.nd.zeros(x.shape, self.ctx, x.dtype, storage[name])
        self.before = {name: as_numpy(x).copy() for name, x in self.gradients.items()}
        self.executor = sym.bind(
            self.ctx, self.arguments, self.gradients, self.requests, aux_states=self.states
        )

    def check_gradient(self, name: str, expected: Any, **tolerances: Any) -> None:
        found, request = as_numpy(self.gradients[name]), self.requests[name]
        if request == "null":
            expected, tolerances = self.before[name], {"rtol": 0, "atol": 0}
        elif request == "add":
            found = found - self.before[name]
        names = f"expected gradient of {name}", f"gradient of {name} (grad_req={request})"
        assert_almost_equal(expected, found, names=names, **tolerances)


def simple_forward(
    sym: Any, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """Run a symbol on NumPy arrays. Gives one NumPy array, or a list of several."""
    executor = _Bound(sym, inputs, None, ctx, np.float32).executor
    outputs = [as_numpy(output) for output in executor.forward(is_train=is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def _differences(executor: Any, name: str, score: Callable[[], float], eps: float) -> np.ndarray:
    """Central differences of `score` in each element of one argument."""
    argument = executor.arg_dict[name]
    point = as_numpy(argument).copy()
    slopes = np.zeros(point.shape)
    if point.dtype.kind in "biu" or not point.size:
        return slopes
    for index in np.ndindex(point.shape):
        centre, ends = point[index], []
        for step in (eps / 2, -eps / 2):
            point[index] = float(centre) + step
            argument[:] = point
            ends.append((float(point[index]), score()))  # The step as the dtype rounded it.
        point[index] = centre
        (right, high), (left, low) = ends
        slopes[index] = (high - low) / ((right - left) or eps)
    argument[:] = point
    return slopes


def _scorer(
    executor: Any, states: Mapping[str, Any], is_train: bool, weights: Sequence[Any]
) -> Callable[[], float]:
    """A function that runs from the given auxiliary states, and gives a weighted sum of outputs."""

    def score() -> float:
        for name, value in states.items():
            executor.aux_dict[name][:] = value
        outputs = executor.forward(is_train=is_train)
        return sum((as_numpy(y).astype(np.float64) * w).sum() for y, w in zip(outputs, weights))

    return score


def numeric_grad(
    executor: Any,
    location: Named,
    aux_states: Named | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, np.ndarray]:
    """The gradient of the sum of an executor's first output, by central differences."""
    values = _by_name(list(executor.arg_dict), location)
    for name, value in values.items():
        executor.arg_dict[name][:] = value
    states = _by_name(list(executor.aux_dict), aux_states or ())
    score = _scorer(executor, states, use_forward_train, [1])
    return {name: _differences(executor, name, score, eps).astype(dtype) for name in values}


def check_numeric_gradient(
    sym: Any,
    location: Named,
    aux_states: Named | None = None,
    numeric_eps: float | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Sequence[str] | Mapping[str, str] | None = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Fail unless the backward pass agrees with finite differences, under random output weights.

    `grad_nodes` names the arguments to check, by default all, or maps them to their `grad_req`.
    """
    chosen = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = chosen if isinstance(chosen, Mapping) else dict.fromkeys(chosen, "write")
    bound = _Bound(sym, location, aux_states, ctx, dtype, requests, grad_stype_dict)
    states = {name: as_numpy(x).copy() for name, x in bound.states.items()}
    heads = [
        mx.nd.array(np.random.uniform(0.1, 1.1, y.shape), bound.ctx, y.dtype)
        for y in bound.executor.forward(is_train=True)
    ]
    bound.executor.backward(heads)
    score = _scorer(bound.executor, states, use_forward_train, list(map(as_numpy, heads)))
    eps = default_numeric_eps()[np.dtype(dtype)] if numeric_eps is None else numeric_eps
    for name, request in requests.items():
        slopes = None
        if request != "null":
            slopes = _differences(bound.executor, name, score, eps).astype(dtype)
        bound.check_gradient(name, slopes, rtol=rtol, atol=atol)


def check_symbolic_forward(
    sym: Any,
    location: Named,
    expected: Named,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Named | None = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[Any]:
    """Fail unless inference at `location` gives the `expected` outputs, which are returned."""
    outputs = _Bound(sym, location, aux_states, ctx, dtype).executor.forward(is_train=False)
    names = sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, value, output in zip(names, wanted, outputs):
        assert_almost_equal(value, output, rtol, atol, (f"expected {name}", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Any,
    location: Named,
    out_grads: Named | None,
    expected: Named,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Named | None = None,
    grad_req: Named | str = "write",
    ctx: Context | None = None,
    grad_stypes: Named | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, Any]:
    """Fail unless `out_grads` flow back to the `expected` gradients. Gives them by name."""
    bound = _Bound(sym, location, aux_states, ctx, dtype, grad_req, grad_stypes)
    bound.executor.forward(is_train=True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    if isinstance(out_grads, list | tuple):
        out_grads = [_as_ndarray(head, bound.ctx, dtype) for head in out_grads]
    bound.executor.backward(out_grads)
    for name, value in _by_name(sym.list_arguments(), expected).items():
        bound.check_gradient(name, value, rtol=rtol, atol=atol, equal_nan=equal_nan)
    return bound.gradients


def check_speed(
    sym: Any,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: Named | str | None = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of `N` passes, "forward" or "whole", at `location` or for input shapes."""
    if typ not in ("whole", "forward"):
        raise ValueError(f'typ is {typ!r}; it must be "whole" or "forward"')
    location = location or {}
    shapes = {name: value.shape for name, value in location.items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes, **kwargs)
    for name, argument in executor.arg_dict.items():
        argument[:] = location[name] if name in location else np.random.normal(size=argument.shape)

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            outputs = executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(outputs)
        mx.nd.waitall()
        return (time.perf_counter() - start) / count

    run(1)
    return run(N)


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Named | str = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> dict[str, Any]:
    """Fail unless a symbol, or each of a list, computes the same under every binding.

    Each entry of `ctx_list` holds arguments of `simple_bind`. The reference, which is returned, is
    `ground_truth` or else the binding of the widest dtype. Inputs that `arg_params` leaves out are
    normal or uniform, as wide as `scale`; auxiliary states that `aux_params` leaves out are zero.
    """
    symbols = sym if isinstance(sym, list | tuple) else [sym] * len(ctx_list)
    if len(ctx_list) < 2 or len(symbols) != len(ctx_list):
        raise ValueError("there must be two bindings or more, and one symbol or one for each")
    executors = [s.simple_bind(grad_req=grad_req, **how) for s, how in zip(symbols, ctx_list)]
    output_names = symbols[0].list_outputs()

    def noise(shape: Sequence[int]) -> np.ndarray:
        drawn = np.random.uniform(-1, 1, shape) if use_uniform else np.random.normal(size=shape)
        return (scale * drawn).astype(rand_type)

    inputs = {name: noise(x.shape) for name, x in executors[0].arg_dict.items()}
    for executor in executors:
        for name, argument in executor.arg_dict.items():
            argument[:] = (arg_params or {}).get(name, inputs[name])
        for name, state in executor.aux_dict.items():
            state[:] = (aux_params or {}).get(name, 0)

    def compare(results: list[dict[str, Any]], stage: str) -> dict[str, Any]:
        widths = [np.dtype(executor.outputs[0].dtype).itemsize for executor in executors]
        reference = {**results[int(np.argmax(widths))], **(ground_truth or {})}
        for number, result in enumerate(results):
            for name, value in result.items():
                names = f"{name} of binding {number} in {stage}", "reference"
                try:
                    assert_almost_equal(value, reference[name], rtol, atol, names, equal_nan)
                except AssertionError:
                    if raise_on_err:
                        raise
                    traceback.print_exc()
        return reference

    reference = compare([dict(zip(output_names, e.forward(False))) for e in executors], "inference")
    if not any(x is not None for x in executors[0].grad_dict.values()):
        return reference
    # Rounded to float16, so that every binding gets the very same numbers.
    heads = [np.random.uniform(-1, 1, y.shape).astype(np.float16) for y in executors[0].outputs]
    results = []
    for executor in executors:
        outputs = executor.forward(True)
        executor.backward([mx.nd.array(h, y.context, y.dtype) for h, y in zip(heads, outputs)])
        gradients = {name: x for name, x in executor.grad_dict.items() if x is not None}
        results.append(dict(zip(output_names, outputs)) | gradients)
    return compare(results, "training")


def same_symbol_structure(sym1: Any, sym2: Any) -> bool:
    """Whether two symbols apply the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(s.tojson())["nodes"]] for s in (sym1, sym2))
    return first == second
