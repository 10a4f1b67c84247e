"""Nested inputs and outputs as flat lists.

A format mirrors the nesting: 0 is one tensor, -1 is None, and n is a symbol with n outputs.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Any]:
    """The tensors and Nones in `args`, and its format. `inout_str` names it in messages."""
    flat: list[Any] = []

    def describe(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [describe(part) for part in item]
        flat.append(item)
        if isinstance(item, NDArray):
            return 0
        if isinstance(item, Symbol):
            count = len(item.list_outputs())
            return count if count > 1 else 0
        if item is None:
            return -1
        raise ValueError(
            f"The {inout_str} of a hybridized block must be NDArrays, Symbols, None or lists of "
            f"them, not {type(item).__name__}. Pass other values to the constructor"
        )

    return flat, describe(args)


def _regroup(args: Sequence[Any], fmt: Any) -> Any:
    """Nest a flat list as `fmt` says. The list holds no Nones."""
    items = iter(args)

    def build(part: Any) -> Any:
        if not isinstance(part, int):
            return [build(inner) for inner in part]
        if part > 0:
            return [next(items) for _ in range(part)]
        return next(items) if part == 0 else None

    return build(fmt)


def leaves(args: Any) -> Iterator[Any]:
    """Whatever is in nested lists and tuples, from left to right."""
    pending = [args]
    while pending:
        item = pending.pop()
        if isinstance(item, list | tuple):
            pending += reversed(item)
        else:
            yield item


def first_tensor(args: Sequence[Any]) -> NDArray | Symbol:
    """The first tensor in `args`, where arrays and symbols are not mixed."""
    tensors = [item for item in leaves(args) if isinstance(item, (NDArray, Symbol))]
    if not tensors:
        raise ValueError(
            "A HybridBlock needs an NDArray or a Symbol among its inputs, but got "
            f"{', '.join(type(arg).__name__ for arg in args)}"
        )
    if len({isinstance(tensor, Symbol) for tensor in tensors}) > 1:
        raise ValueError("The inputs of a HybridBlock cannot mix NDArrays and Symbols")
    return tensors[0]


def same_inputs(known: Any, given: list[Any]) -> bool:
    """Whether two formats of arguments differ at most by trailing Nones."""
    shared = min(len(known), len(given))
    rest = [*known[shared:], *given[shared:]]
    return list(known[:shared]) == given[:shared] and all(part == -1 for part in rest)
