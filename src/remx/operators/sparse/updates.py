"""Lazy updates: a dense update rule runs on the rows that a row_sparse gradient holds."""

from collections.abc import Callable, Sequence
from typing import Any

from remx.errors import ShapeError
from remx.operators.schema import Attributes
from remx.operators.sparse.arrays import dense, duplicate, storage_of, writable_rows
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.operators.sparse.pattern import CSR, ROW_SPARSE
from remx.operators.sparse.rows import gather, scatter


def can_be_lazy(grad: Any, arrays: Sequence[Any]) -> bool:
    return storage_of(grad) == ROW_SPARSE and CSR not in map(storage_of, arrays)


def update_rows(grad: Any, arrays: Sequence[Any], step: Callable[..., object]) -> None:
    """Have `step(gradient's rows, *rows of arrays)` change those rows in place."""
    pattern, values = grad._parts()
    for x in arrays:
        if x._spec.shape[:1] != pattern.shape[:1]:
            raise ShapeError(f"the gradient has shape {pattern.shape}, not {x._spec.shape}")
    if pattern.count:
        places = [writable_rows(x, pattern.indices) for x in arrays]
        rows = [dense(gather(*place)) for place in places]
        step(dense(values), *rows)
        for place, changed in zip(places, [x._read() for x in rows]):
            scatter(*place, changed)


def _lazily(work: Work, weight: Any, grad: Any, *states: Any) -> Any:
    if not can_be_lazy(grad, (weight, *states)):
        return NotImplemented

    def step(grad: Any, weight: Any, *states: Any) -> None:
        work.function.run((weight, grad, *states), work.scalars, (weight,))

    result = weight if work.into and work.into[0] is weight else duplicate(weight)
    update_rows(grad, (result, *states), step)
    return result


@rule(
    "sgd_update",
    "sgd_mom_update",
    "adam_update",
    "ftrl_update",
    "_sparse_adagrad_update",
    "_contrib_group_adagrad_update",
)
def _update(stypes: Types, attributes: Attributes) -> Method:
    is_lazy = stypes[1] == ROW_SPARSE and attributes.get("lazy_update", True)
    return Method(stypes[:1], _lazily if is_lazy else None)
