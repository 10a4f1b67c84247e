"""Adding up the gradients that reach one value."""

from collections.abc import Sequence
from functools import reduce

import remx.primitives as P
from remx.graph import hint, same
from remx.primitives import Tensor
from remx.primitives.movement import Pad


def _padded_axis(term: Tensor) -> int | None:
    """The one axis along which this is a slice's gradient: its operand among zeros."""
    pad = term.primitive
    if (
        type(pad) is not Pad
        or set(pad.steps) != {1}
        or str(P.constant_value(term.inputs[1])) not in ("0", "0.0")
    ):
        return None
    axes = [
        axis for axis, size in enumerate(term.inputs[0].shape) if not same(size, term.shape[axis])
    ]
    return axes[0] if len(axes) == 1 else None


def total_of(terms: Sequence[Tensor]) -> Tensor:
    """The gradients of slices that do not overlap are joined, which touches each element once."""
    by_axis: dict[int | None, list[Tensor]] = {}
    for term in terms:
        by_axis.setdefault(_padded_axis(term) if len(terms) > 1 else None, []).append(term)
    whole = by_axis.pop(None, [])
    for axis, slices in by_axis.items():
        assert axis is not None
        whole += _joined(slices, axis) if len(slices) > 1 else slices
    return reduce(P.add, whole)


def _joined(slices: list[Tensor], axis: int) -> list[Tensor]:
    shape, dtype = slices[0].spec
    parts, overlapping, end = [], [], 0

    def zeros_until(stop: int) -> list[Tensor]:
        gap = (*shape[:axis], stop - end, *shape[axis + 1 :])
        return [] if same(stop, end) else [P.full(gap, 0, dtype)]

    starts = [term.primitive.starts[axis] for term in slices]  # type: ignore[attr-defined]
    for start, term in sorted(zip(starts, slices), key=lambda pair: hint(pair[0])):
        if start < end:
            overlapping.append(term)
        else:
            parts += [*zeros_until(start), term.inputs[0]]
            end = start + term.inputs[0].shape[axis]
    if len(overlapping) == len(slices) - 1:
        return slices
    return [P.concatenate([*parts, *zeros_until(shape[axis])], axis), *overlapping]
