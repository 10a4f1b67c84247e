"""Conventions of the classic operators, which the functions beneath them do not assume."""

from collections.abc import Callable, Sequence
from typing import Any

from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Shape
from remx.graph.dtypes import DType
from remx.primitives import Tensor
from remx.runtime import MODE

DTypes = list[DType | None]


def classic_shape(shape: Sequence[Any]) -> Shape:
    """Without NumPy's shape rules there are no arrays of zero axes: one number has shape (1,)."""
    return tuple(shape) if len(shape) or MODE.numpy_shape else (1,)


def classic(x: Tensor) -> Tensor:
    return x.reshape(classic_shape(x.shape))


def reduced_shape(shape: Sequence[Any]) -> Shape:
    """Operators that take axes away leave shape (1,) for one number, even under NumPy's rules."""
    return tuple(shape) or (1,)


def reduced(x: Tensor) -> Tensor:
    return x.reshape(reduced_shape(x.shape))


def refuse_empty(x: Tensor, what: str) -> Tensor:
    """Without NumPy's shape rules a size of 0 means unknown, which some operators reject."""
    if not MODE.numpy_shape and x.size == 0:
        raise ShapeError(f"{what} is empty, with shape {x.shape}")
    return x


def with_sparse(*names: str) -> tuple[str, ...]:
    """The names, and those under which the `sparse` namespace lists them too."""
    return (*names, *(f"_sparse_{name}" for name in names))


def refuse_sparse(stype: str | None) -> None:
    if stype not in (None, "default"):
        raise MXNetValueError(f"the storage type {stype!r} is not supported; use 'default'")


def link_dtypes(*places: tuple[DTypes, int]) -> None:
    """Give one dtype to several places, each a list of dtypes and a position in it."""
    known = list(dict.fromkeys(side[i] for side, i in places if side[i] is not None))
    if len(known) > 1:
        raise MXNetTypeError(f"the dtypes {known[0]} and {known[1]} must be the same")
    for side, i in places if known else ():
        side[i] = known[0]


def gives(dtype: DType) -> Callable[[DTypes, DTypes], None]:
    """The dtype rule of an operator whose results have one dtype, whatever its inputs."""

    def rule(inputs: DTypes, outputs: DTypes) -> None:
        outputs[:] = [dtype] * len(outputs)

    return rule


def numbered(count: int) -> tuple[str, ...]:
    """The names of several results."""
    return ("output",) if count == 1 else tuple(f"output{number}" for number in range(count))
