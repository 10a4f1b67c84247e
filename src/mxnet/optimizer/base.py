"""`Optimizer`: learning rates, multipliers, update counts and mixed precision."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from mxnet import registry
from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray

type Index = int | str
C = TypeVar("C", bound=type)


class DefaultRate(float):
    """A learning rate that the user did not choose."""


def is_half(weight: NDArray) -> bool:
    """Whether a weight is float16 or bfloat16."""
    return weight._spec.dtype.itemsize == 2


class Optimizer:
    """The base of all optimizers. A subclass defines `update`, and `create_state` if it has state.

    Args:
        rescale_grad: Multiplies every gradient; often one over the batch size.
        param_idx2name: The name of each index, by which multipliers are found.
        wd: The strength of weight decay.
        clip_gradient: Keeps each rescaled gradient value within plus and minus this.
        learning_rate: Replaces the scheduler's base rate, if both are given. 0.01 if neither is.
        lr_scheduler: Gives the rate from the number of updates so far.
        sym: A symbol whose `lr_mult` and `wd_mult` attributes apply.
        begin_num_update: The number of updates made before this optimizer took over.
        multi_precision: Update a float32 copy of each 16-bit weight, so that small steps add up.
        param_dict: The Gluon parameter of each index, whose multipliers apply.
    """

    opt_registry: dict[str, Any] = {}
    _decayed_suffixes: tuple[str, ...] = ("_weight", "_gamma")
    # Saved mixed-precision states are (float32 weight, state), but for the SGD family.
    _master_position = 0

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        chosen = type(learning_rate) is not DefaultRate
        self.lr: Any = learning_rate if chosen else float(learning_rate or 0)
        if self.lr is None and lr_scheduler is None:
            self.lr = 0.01
        elif self.lr is not None and lr_scheduler is not None:
            if chosen and isinstance(lr_scheduler, LRScheduler):
                lr_scheduler._rebase(self.lr)
            else:
                lr_scheduler.base_lr = self.lr
        self.lr_scheduler, self.wd = lr_scheduler, wd
        self.rescale_grad, self.clip_gradient = rescale_grad, clip_gradient
        self.begin_num_update = self.num_update = begin_num_update
        self._index_update_count: dict[Index, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}
        self.multi_precision, self.aggregate_num, self.allow_np_array = multi_precision, 0, False
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: C) -> C:
        """Let `create` find an optimizer class by its name, in any case. Use it as a decorator."""
        registry.enter(Optimizer.opt_registry, klass, None, "optimizer")
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """Make the registered optimizer of this name."""
        return registry.look_up(Optimizer.opt_registry, name, "optimizer")(**kwargs)

    @property
    def learning_rate(self) -> float:
        """The present rate, before any multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Change the rate. Raises UserWarning if a scheduler decides it."""
        if self.lr_scheduler is not None:
            raise UserWarning("this optimizer's learning rate is set by its lr_scheduler")
        self.lr = lr

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """What `update` needs to remember about this weight: None, an array or a tuple of them."""

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """The state for `update_multi_precision`, with the float32 copy if the weight needs one."""
        if not is_half(weight):
            return self.create_state(index, weight)
        if not self.multi_precision:
            warnings.warn(
                "16-bit weights lose small updates; consider multi_precision=True", stacklevel=2
            )
            return self.create_state(index, weight)
        master = weight.astype("float32")
        state = self.create_state(index, master)
        return (state, master) if self._master_position else (master, state)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Change `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """`update`, through the float32 copy if the weight has one."""
        if self.multi_precision and isinstance(index, list | tuple):
            for arguments in zip(index, weight, grad, state, strict=True):
                Optimizer.update_multi_precision(self, *arguments)
        elif self.multi_precision and is_half(weight):
            master, inner = state[self._master_position], state[1 - self._master_position]
            self.update(index, master, grad.astype("float32"), inner)
            master.copyto(weight)
        else:
            self.update(index, weight, grad, state)

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Gone: use `set_lr_mult`."""
        raise DeprecationWarning("use set_lr_mult in place of set_lr_scale")

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Scale the rates of parameters, given by name or index. Replaces earlier calls."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Scale the weight decay of parameters, given by name or index. Replaces earlier calls.

        Names in `param_idx2name` default to zero unless they end in `_weight` or `_gamma`.
        """
        exempt = (n for n in self.idx2name.values() if not n.endswith(self._decayed_suffixes))
        defaults = dict.fromkeys(exempt, 0.0) | self._symbol_multipliers("__wd_mult__")
        self.wd_mult = {**defaults, **args_wd_mult}

    def _symbol_multipliers(self, key: str) -> dict[str, float]:
        attributes, names = self.sym_info or ({}, ())
        return {n: float(attributes[n][key]) for n in names if key in attributes.get(n, ())}

    def _set_current_context(self, device_id: int) -> None:
        """Each device counts its own updates, as each has its own copy of the weights."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Index | Sequence[Index]) -> None:
        """Count one more update of a parameter, or of each in a list."""
        counts, begin, most = self._index_update_count, self.begin_num_update, self.num_update
        for each in index if isinstance(index, list | tuple) else (index,):
            count = counts[each] = counts.get(each, begin) + 1  # type: ignore[index, arg-type]
            if count > most:
                most = count
        self.num_update = most

    def _multiplier(self, table: Mapping[Any, float], index: Index) -> float:
        return table[index] if index in table else table.get(self.idx2name.get(index), 1.0)

    def _get_lrs(self, indices: Sequence[Index]) -> list[float]:
        lr = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        known = self.param_dict
        return [
            lr * (known[i].lr_mult if i in known else self._multiplier(self.lr_mult, i))
            for i in indices
        ]

    def _get_wds(self, indices: Sequence[Index]) -> list[float]:
        wd, known = self.wd, self.param_dict
        return [
            wd * (known[i].wd_mult if i in known else self._multiplier(self.wd_mult, i))
            for i in indices
        ]

    def _get_lr(self, index: Index) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Index) -> float:
        return self._get_wds([index])[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "param_dict"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Early versions of MXNet saved fewer attributes.
        self.multi_precision, self.aggregate_num, self.allow_np_array = False, 0, False
        self._all_index_update_counts, self.sym_info = {0: state.get("_index_update_count", {})}, ()
        vars(self).update(state, param_dict={})


register = Optimizer.register
create = Optimizer.create_optimizer
