"""Optimizers that update all the weights of a step in one call to the engine."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

import remx.primitives as P
from mxnet import ndarray as nd
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Index, Optimizer, is_half
from remx.operators.sparse.arrays import sparse, zeros
from remx.operators.sparse.updates import can_be_lazy, update_rows
from remx.operators.updates import rules
from remx.primitives import Tensor
from remx.runtime import Function
from remx.runtime.tiers import IN_A_LOOP


def is_replaced(method: Any, original: Any) -> bool:
    """Whether a subclass or an assignment has put something else in the place of a method."""
    return getattr(method, "__func__", None) is not original


def zeros_like(weight: NDArray, *, wide: bool = False) -> NDArray:
    """A fresh state. Sums of squares are `wide`: they would overflow or vanish in 16 bits."""
    dtype = "float32" if wide and is_half(weight) else weight.dtype
    if weight.stype == "row_sparse":
        pattern = weight._parts()[0]
        return sparse(pattern, zeros(pattern.values_shape, np.dtype(dtype)), weight.context)
    return nd.zeros(weight.shape, weight.context, dtype=dtype)


def _leaves(state: Any) -> list[NDArray]:
    if isinstance(state, list | tuple):
        return [array for part in state for array in _leaves(part)]
    return [] if state is None else [state]


def _refilled(state: Any, arrays: Iterator[NDArray]) -> Any:
    """A state of the same structure, with other arrays."""
    if isinstance(state, list | tuple):
        return [_refilled(part, arrays) for part in state]
    return None if state is None else next(arrays)


@lru_cache(maxsize=256)
def _step_function(
    rule: rules.Rule,
    names: tuple[str, ...],
    switches: tuple[Any, ...],
    own_names: tuple[str, ...],
    layout: tuple[int, ...],
) -> Function:
    """One step of many weights.

    The arrays are the weights, the gradients, then each weight's states. `layout` counts those
    states, negated where a float32 copy of the weight leads them. The scalars are one for each of
    `names` without a switch, then a run of one for each weight under each of `own_names`.
    """

    def body(*tensors: Tensor) -> Sequence[Tensor]:
        count, rest = len(layout), iter(tensors[2 * len(layout) :])
        groups = [[next(rest) for _ in range(abs(size))] for size in layout]
        shared = {n: next(rest) if s is ... else s for n, s in zip(names, switches)}
        own = {name: [next(rest) for _ in layout] for name in own_names}
        for number, (weight, states) in enumerate(zip(tensors, groups)):
            master = states.pop(0) if layout[number] < 0 else None
            settings = shared | {name: values[number] for name, values in own.items()}
            grad = tensors[count + number]
            P.update(weight, rules.step(rule, settings, weight, grad, *states, master=master))
        return ()

    step = Function(body)
    step.patience = IN_A_LOOP
    return step


class FusedOptimizer(Optimizer):
    """An optimizer given by a rule of `remx.operators.updates.rules`.

    Every number reaches the rule at run time, so a change of rate or momentum compiles nothing.
    """

    _rule: Any
    _settings: ClassVar[tuple[str, ...]] = ()  # The attributes that the rule reads.
    _counts_steps: ClassVar[bool] = False  # Whether it also reads `t`.
    lazy_update = False  # Whether a row_sparse gradient changes only the rows that it holds.

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change `weight` and `state` in place. The arguments may also be lists of equal length."""
        if isinstance(index, list | tuple):
            self._step(index, weight, grad, state, False)
        else:
            self._step([index], [weight], [grad], [state], False)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """`update`, through the float32 copy of each weight that has one."""
        if is_replaced(self.update, FusedOptimizer.update):
            super().update_multi_precision(index, weight, grad, state)
        elif isinstance(index, list | tuple):
            self._step(index, weight, grad, state, self.multi_precision)
        else:
            self._step([index], [weight], [grad], [state], self.multi_precision)

    def _shared_settings(self) -> dict[str, Any]:
        """The settings that hold for every weight. None and bools shape the graph."""
        settings = {"rescale_grad": self.rescale_grad, "clip_gradient": self.clip_gradient}
        for name in self._settings:
            settings[name] = getattr(self, name)
        return settings

    def _own_settings(self, indices: Sequence[Index]) -> dict[str, Sequence[float]]:
        """Count the step, and give the settings that have a value for each weight."""
        if is_replaced(self._update_count, Optimizer._update_count):
            for index in indices:
                self._update_count(index)
        else:
            self._update_count(indices)
        own_lr = is_replaced(self._get_lr, Optimizer._get_lr)
        own_wd = is_replaced(self._get_wd, Optimizer._get_wd)
        settings: dict[str, Sequence[float]] = {
            "lr": list(map(self._get_lr, indices)) if own_lr else self._get_lrs(indices),
            "wd": list(map(self._get_wd, indices)) if own_wd else self._get_wds(indices),
        }
        if self._counts_steps:
            settings["t"] = list(map(self._index_update_count.__getitem__, indices))
        return settings

    def _step(
        self,
        indices: Sequence[Index],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
        mixed: bool,
    ) -> None:
        if not len(indices) == len(weights) == len(grads) == len(states):
            raise ValueError("there must be as many weights, gradients and states as indices")
        if indices:
            own = self._own_settings(indices)
            if self.lazy_update and any([grad._pattern for grad in grads]):  # noqa: C419
                self._run_lazily(own, weights, grads, states, mixed)
            else:
                self._run(own, weights, grads, states, mixed)

    def _run_lazily(
        self,
        own: dict[str, Sequence[float]],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
        mixed: bool,
    ) -> None:
        """Each row_sparse gradient makes a step on its rows, and the others one step together."""

        def on_rows(number: int, grad: NDArray, weight: NDArray, *rows: NDArray) -> None:
            settings = {name: values[number : number + 1] for name, values in own.items()}
            self._run(settings, [weight], [grad], [_refilled(states[number], iter(rows))], mixed)

        whole = []
        for number, grad in enumerate(grads):
            arrays = [weights[number], *_leaves(states[number])]
            if can_be_lazy(grad, arrays):
                update_rows(grad, arrays, partial(on_rows, number))
            else:
                whole.append(number)
        if whole:
            weights, grads, states = ([xs[n] for n in whole] for xs in (weights, grads, states))
            settings = {name: [values[n] for n in whole] for name, values in own.items()}
            self._run({**settings}, weights, grads, states, mixed)

    def _run(
        self,
        own: dict[str, Sequence[float]],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
        mixed: bool,
    ) -> None:
        arrays, layout = [*weights, *grads], []
        for weight, state in zip(weights, states):
            start, sign = len(arrays), 1
            if mixed and is_half(weight):
                arrays.append(state[self._master_position])
                state, sign = state[1 - self._master_position], -1
            if isinstance(state, NDArray):
                arrays.append(state)
            elif state is not None:
                arrays += state[1:] if state[0] is None else state
            layout.append(sign * (len(arrays) - start))
        shared = self._shared_settings()
        scalars: list[float] = []
        switches: list[Any] = []
        for value in shared.values():
            if value is None or type(value) is bool:
                switches.append(value)
            else:
                switches.append(...)
                scalars.append(value)
        for values in own.values():
            scalars += values
        function = _step_function(
            self._rule, tuple(shared), tuple(switches), tuple(own), tuple(layout)
        )
        function.run(arrays, scalars)
