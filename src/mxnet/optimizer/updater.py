"""`Updater`: an optimizer together with the state of each weight."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mxnet import autograd
from mxnet.ndarray import NDArray
from mxnet.optimizer import state_files
from mxnet.optimizer.base import Index, Optimizer
from mxnet.optimizer.fused import FusedOptimizer, is_replaced


class Updater:
    """Call it with `(index, grad, weight)`, or with a list of each, to update weights in place."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self.states_synced: dict[Index, bool] = {}  # Whether a state is on its weight's device.

    @property
    def aggregate_updates(self) -> bool:
        """Whether it pays to pass lists."""
        return isinstance(self.optimizer, FusedOptimizer) or self.optimizer.aggregate_num > 0

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, list | tuple):
            index, grad, weight = [index], [grad], [weight]
        if not len(index) == len(grad) == len(weight):
            raise ValueError("there must be as many gradients and weights as indices")
        if not index:
            return
        optimizer, known = self.optimizer, self.states
        optimizer._set_current_context(weight[0].context.device_id)
        if not (all(map(self.states_synced.get, index)) and all(map(known.__contains__, index))):
            self._prepare_states(index, weight)
        states = [known[each] for each in index]
        if (
            is_replaced(optimizer.update, FusedOptimizer.update)
            or is_replaced(optimizer.update_multi_precision, FusedOptimizer.update_multi_precision)
            or not len(set(index)) == len(set(map(id, weight))) == len(index)
        ):
            with autograd.pause():
                self._update_in_turn(list(zip(index, weight, grad, states)))
        else:
            optimizer.update_multi_precision(index, weight, grad, states)

    def _prepare_states(self, indices: Sequence[Index], weights: Sequence[NDArray]) -> None:
        with autograd.pause():
            for index, weight in zip(indices, weights):
                if index not in self.states:
                    self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
                elif not self.states_synced.get(index):
                    self.states[index] = self.sync_state_context(self.states[index], weight.context)
                self.states_synced[index] = True

    def _update_in_turn(self, updates: list[tuple[Any, ...]]) -> None:
        """An optimizer that sets `aggregate_num` gets lists of that length, of one dtype each."""
        update, most = self.optimizer.update_multi_precision, self.optimizer.aggregate_num
        if most <= 0 or not is_replaced(update, FusedOptimizer.update_multi_precision):
            for arguments in updates:
                update(*arguments)
            return
        by_dtype = defaultdict(list)
        for arguments in updates:
            by_dtype[arguments[1].dtype].append(arguments)
        for group in by_dtype.values():
            for start in range(0, len(group), most):
                update(*map(list, zip(*group[start : start + most])))

    def sync_state_context(self, state: Any, context: Any) -> Any:
        """`state`, with its arrays on `context`."""
        if isinstance(state, list | tuple):
            parts = [self.sync_state_context(part, context) for part in state]
            return parts if isinstance(state, list) else tuple(parts)
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states as bytes; with `dump_optimizer`, also the settings and update counts."""
        return state_files.dumps((self.states, self.optimizer) if dump_optimizer else self.states)

    def set_states(self, states: bytes) -> None:
        """Restore what `get_states` gave. Only arrays, optimizers and schedulers are admitted."""
        self.states, optimizer = state_files.loads(states)
        self.states_synced = dict.fromkeys(self.states, False)
        if optimizer is not None:
            optimizer.param_dict = self.optimizer.param_dict
            self.optimizer = optimizer


def get_updater(optimizer: Optimizer) -> Updater:
    """An `Updater` for this optimizer, with no states yet."""
    return Updater(optimizer)
