"""Operators that update many weights at once.

The inputs come in one group for each weight: the weight, its gradient, its states and, for the
`mp` operators, its float32 copy. Any inputs that all groups share follow.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from remx.errors import MXNetValueError
from remx.graph.dtypes import working_dtype
from remx.operators.attributes import Count, Scalar, Scalars
from remx.operators.registry import operator
from remx.operators.schema import Attributes, InputSlot
from remx.operators.solver import Shapes, Solver
from remx.operators.updates import rules
from remx.primitives import Tensor

_MOST_WEIGHTS = 1 << 16


@dataclass(frozen=True)
class Groups:
    """How the inputs of one operator are laid out."""

    states: tuple[str, ...]
    mixed_precision: bool
    shared: tuple[str, ...] = ()
    counted_by: str = "num_weights"

    @property
    def changed(self) -> tuple[str, ...]:
        return (*self.states, "weight32") if self.mixed_precision else self.states

    @property
    def width(self) -> int:
        return 2 + len(self.changed)

    def _numbers(self, attributes: Attributes) -> range:
        count = attributes[self.counted_by]
        if count > _MOST_WEIGHTS:
            raise MXNetValueError(f"{self.counted_by} is {count}; the most is {_MOST_WEIGHTS}")
        return range(count)

    def _slots(self, attributes: Attributes) -> list[InputSlot]:
        slots = []
        for number in self._numbers(attributes):
            slots += [InputSlot(f"weight_{number}"), InputSlot(f"grad_{number}")]
            slots += [
                InputSlot(f"{name}_{number}", mutable=True, own_dtype=self.mixed_precision)
                for name in self.changed
            ]
        return slots + [InputSlot(name, own_dtype=True) for name in self.shared]

    def register(self, name: str, body: Callable[..., Any], doc: str) -> None:
        def constraints(solver: Solver, shapes: Shapes) -> None:
            count = len(shapes.outputs)
            for number, output in enumerate(shapes.outputs):
                weight, *others = shapes.inputs[number * self.width : (number + 1) * self.width]
                for other in [*others, output] * 2:
                    solver.equal(other, weight)
            for shape in shapes.inputs[count * self.width :]:
                solver.equal(shape, (1,) if shape.name == "rescale_grad" else (count,))

        if self.mixed_precision:
            doc += " Each group ends with a float32 copy of its weight, on which it is computed."
        operator(
            name,
            outputs=lambda attributes: [f"output{n}" for n in self._numbers(attributes)],
            slots=self._slots,
            constraints=constraints,
            doc=doc,
        )(body)

    def apply(
        self, rule: rules.Rule, settings: Mapping[str, Any], **own: Sequence[Any]
    ) -> list[Tensor]:
        """Step each group of `settings["data"]`. `own` are the settings that differ by group."""
        count, weights = settings[self.counted_by], []
        for name, values in own.items():
            if len(values) != count:
                raise MXNetValueError(f"there are {len(values)} {name} values for {count} weights")
        for number in range(count):
            group = list(settings["data"][number * self.width : (number + 1) * self.width])
            master = group.pop() if self.mixed_precision else None
            mine = {name: values[number] for name, values in own.items()}
            weights.append(rules.step(rule, {**settings, **mine}, *group, master=master))
        return weights


def _items(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """The values of `vector`, each in the dtype in which its weight's step is computed."""
    return [vector[n].astype(working_dtype(weight.dtype)) for n, weight in enumerate(like)]


def _register_sgd(mp: str) -> None:
    plain, moving = Groups((), bool(mp)), Groups(("mom",), bool(mp))
    plain_loaded, moving_loaded = (replace(g, shared=("lrs", "wds")) for g in (plain, moving))

    def preloaded(groups: Groups, settings: Mapping[str, Any]) -> list[Tensor]:
        *data, lrs, wds = settings["data"]
        weights = data[groups.width - 1 if mp else 0 :: groups.width]
        return groups.apply(rules.sgd, settings, lr=_items(lrs, weights), wd=_items(wds, weights))

    def sgd(
        *data: Tensor,
        lrs: Scalars,
        wds: Scalars,
        rescale_grad: Scalar = 1.0,
        clip_gradient: Scalar = -1.0,
        num_weights: Count = 1,
    ) -> list[Tensor]:
        return plain.apply(rules.sgd, locals(), lr=lrs, wd=wds)

    def sgd_mom(
        *data: Tensor,
        lrs: Scalars,
        wds: Scalars,
        momentum: Scalar = 0.0,
        rescale_grad: Scalar = 1.0,
        clip_gradient: Scalar = -1.0,
        num_weights: Count = 1,
    ) -> list[Tensor]:
        return moving.apply(rules.sgd, locals(), lr=lrs, wd=wds)

    def preloaded_sgd(
        *data: Tensor,
        rescale_grad: Scalar = 1.0,
        clip_gradient: Scalar = -1.0,
        num_weights: Count = 1,
    ) -> list[Tensor]:
        return preloaded(plain_loaded, locals())

    def preloaded_sgd_mom(
        *data: Tensor,
        momentum: Scalar = 0.0,
        rescale_grad: Scalar = 1.0,
        clip_gradient: Scalar = -1.0,
        num_weights: Count = 1,
    ) -> list[Tensor]:
        return preloaded(moving_loaded, locals())

    plain_doc = "`sgd_update` for each group of (weight, grad)."
    moving_doc = "`sgd_mom_update` for each group of (weight, grad, mom)."
    loaded = " The last two inputs hold the learning rates and the weight decays."
    plain.register(f"multi_{mp}sgd_update", sgd, plain_doc)
    moving.register(f"multi_{mp}sgd_mom_update", sgd_mom, moving_doc)
    plain_loaded.register(f"preloaded_multi_{mp}sgd_update", preloaded_sgd, plain_doc + loaded)
    moving_loaded.register(
        f"preloaded_multi_{mp}sgd_mom_update", preloaded_sgd_mom, moving_doc + loaded
    )


def _register_adamw(mp: str) -> None:
    groups = Groups(("mean", "var"), bool(mp), shared=("rescale_grad",))

    def adamw(
        *data: Tensor,
        lrs: Scalars,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        wds: Scalars,
        etas: Scalars,
        clip_gradient: Scalar = -1.0,
        num_weights: Count = 1,
    ) -> list[Tensor]:
        settings = locals() | {"rescale_grad": data[-1]}
        return groups.apply(rules.adamw, settings, lr=lrs, wd=wds, eta=etas)

    doc = "`adamw_update` for each group of (weight, grad, mean, var); `rescale_grad` comes last."
    groups.register(f"_multi_{mp}adamw_update", adamw, doc)


def _register_lamb(mp: str) -> None:
    groups = Groups(("mean", "var"), bool(mp), counted_by="num_tensors")

    def lamb(
        *data: Tensor,
        learning_rates: Scalars,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-6,
        wds: Scalars,
        rescale_grad: Scalar = 1.0,
        lower_bound: Scalar = -1.0,
        upper_bound: Scalar = -1.0,
        clip_gradient: Scalar = -1.0,
        bias_correction: bool = True,
        step_count: Scalars,
        num_tensors: Count = 1,
    ) -> list[Tensor]:
        return groups.apply(rules.lamb, locals(), lr=learning_rates, wd=wds, t=step_count)

    doc = "Both phases of LAMB for each group of (weight, grad, mean, var)."
    groups.register(f"_multi_{mp}lamb_update", lamb, doc)


for _mp in ("", "mp_"):
    _register_sgd(_mp)
    _register_adamw(_mp)
    _register_lamb(_mp)
