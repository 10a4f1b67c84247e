"""The functions of `nd.contrib` and `sym.contrib` that arrange the inputs of update operators."""

from collections.abc import Callable, Sequence
from typing import Any

type Arrays = Sequence[Any]
type Numbers = Sequence[float]


def _interleaved(*columns: Arrays) -> list[Any]:
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the lists of arrays differ in length: {list(map(len, columns))}")
    return [array for group in zip(*columns) for array in group]


class UpdateWrappers:
    """`kind` is a front end's class of arrays, and `call` applies an operator by name."""

    def __init__(self, kind: type, call: Callable[..., Any]) -> None:
        self._kind, self._call = kind, call

    def _update(self, operator: str, inputs: Arrays, attributes: dict[str, Any]) -> Any:
        given = {name: value for name, value in attributes.items() if value is not None}
        return self._call(operator, *inputs, **given)

    def _adamw(self, operator: str, inputs: Arrays, scale: Any, **attributes: Any) -> Any:
        if not isinstance(scale, self._kind):
            place = {"ctx": inputs[0].context} if hasattr(inputs[0], "context") else {}
            scale = self._call("_full", shape=(1,), value=float(scale), dtype="float32", **place)
        return self._update(operator, [*inputs, scale], attributes)

    def adamw_update(
        self,
        weight: Any,
        grad: Any,
        mean: Any,
        var: Any,
        rescale_grad: Any,
        lr: float,
        eta: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        wd: float = 0,
        clip_gradient: float = -1,
        out: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Give `weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`.

        `mean` and `var` are first updated in place. Nothing changes if `rescale_grad`, a number or
        an array of one, is zero, infinite or NaN.
        """
        kwargs |= {"lr": lr, "eta": eta, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        kwargs |= {"wd": wd, "clip_gradient": clip_gradient, "out": out, "name": name}
        return self._adamw("_adamw_update", [weight, grad, mean, var], rescale_grad, **kwargs)

    def mp_adamw_update(
        self,
        weight: Any,
        grad: Any,
        mean: Any,
        var: Any,
        weight32: Any,
        rescale_grad: Any,
        lr: float,
        eta: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        wd: float = 0,
        clip_gradient: float = -1,
        out: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """`adamw_update`, computed on `weight32`, a float32 copy of the weight."""
        kwargs |= {"lr": lr, "eta": eta, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        kwargs |= {"wd": wd, "clip_gradient": clip_gradient, "out": out, "name": name}
        inputs = [weight, grad, mean, var, weight32]
        return self._adamw("_mp_adamw_update", inputs, rescale_grad, **kwargs)

    def multi_adamw_update(
        self,
        weights: Arrays,
        grads: Arrays,
        mean: Arrays,
        var: Arrays,
        rescale_grad: Any,
        lrs: Numbers,
        wds: Numbers,
        etas: Numbers,
        out: Any = None,
        name: str | None = None,
        size: int = 0,
        **kwargs: Any,
    ) -> Any:
        """`adamw_update` on lists of arrays."""
        kwargs |= {"lrs": lrs, "wds": wds, "etas": etas, "num_weights": size or len(weights)}
        inputs = _interleaved(weights, grads, mean, var)
        return self._adamw(
            "_multi_adamw_update", inputs, rescale_grad, out=out, name=name, **kwargs
        )

    def multi_mp_adamw_update(
        self,
        weights: Arrays,
        grads: Arrays,
        mean: Arrays,
        var: Arrays,
        weights32: Arrays,
        rescale_grad: Any,
        lrs: Numbers,
        wds: Numbers,
        etas: Numbers,
        out: Any = None,
        name: str | None = None,
        size: int = 0,
        **kwargs: Any,
    ) -> Any:
        """`mp_adamw_update` on lists of arrays."""
        kwargs |= {"lrs": lrs, "wds": wds, "etas": etas, "num_weights": size or len(weights)}
        inputs = _interleaved(weights, grads, mean, var, weights32)
        return self._adamw(
            "_multi_mp_adamw_update", inputs, rescale_grad, out=out, name=name, **kwargs
        )

    def multi_lamb_update(
        self,
        weights: Arrays,
        grads: Arrays,
        mean: Arrays,
        var: Arrays,
        step_count: Numbers,
        lrs: Numbers,
        wds: Numbers,
        out: Any = None,
        num_tensors: int = 0,
        **kwargs: Any,
    ) -> Any:
        """A step of LAMB for each weight. `step_count` has each one's step, counted from 1."""
        kwargs |= {"step_count": step_count, "learning_rates": lrs, "wds": wds}
        kwargs |= {"num_tensors": num_tensors or len(weights), "out": out}
        return self._update("_multi_lamb_update", _interleaved(weights, grads, mean, var), kwargs)

    def multi_mp_lamb_update(
        self,
        weights: Arrays,
        grads: Arrays,
        mean: Arrays,
        var: Arrays,
        weights32: Arrays,
        step_count: Numbers,
        lrs: Numbers,
        wds: Numbers,
        out: Any = None,
        num_tensors: int = 0,
        **kwargs: Any,
    ) -> Any:
        """`multi_lamb_update`, computed on `weights32`, float32 copies of the weights."""
        kwargs |= {"step_count": step_count, "learning_rates": lrs, "wds": wds}
        kwargs |= {"num_tensors": num_tensors or len(weights), "out": out}
        inputs = _interleaved(weights, grads, mean, var, weights32)
        return self._update("_multi_mp_lamb_update", inputs, kwargs)
