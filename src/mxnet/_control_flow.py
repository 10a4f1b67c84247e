"""What the loops of `mx.nd` and `mx.sym` share: their arguments come as nested lists."""

from collections.abc import Iterable, Iterator
from typing import Any

from mxnet._namespaces import NotAnInputError
from remx.errors import MXNetValueError


def flatten(nested: Any, kind: type, what: str) -> list[Any]:
    """The arrays or symbols in nested lists and tuples. None stands for an empty list."""
    if isinstance(nested, kind):
        return [nested]
    if not isinstance(nested, list | tuple | None):
        raise NotAnInputError(
            f"{what} must be a {kind.__name__} or nested lists of them, not {type(nested).__name__}"
        )
    return [leaf for item in nested or () for leaf in flatten(item, kind, what)]


def nest_like(model: Any, leaves: Iterable[Any]) -> Any:
    """The leaves in lists that are nested as `model` is."""

    def fill(part: Any, remaining: Iterator[Any]) -> Any:
        if isinstance(part, list | tuple | None):
            return [fill(item, remaining) for item in part or ()]
        return next(remaining)

    return fill(model, iter(leaves))


def as_arguments(model: Any, leaves: Iterable[Any]) -> list[Any]:
    """The loop variables as the arguments of a function."""
    nested = nest_like(model, leaves)
    return nested if isinstance(nested, list) else [nested]


def check_iterations(max_iterations: Any) -> int:
    if max_iterations is None or int(max_iterations) < 0:
        raise MXNetValueError(f"max_iterations must be given as a count, not {max_iterations}")
    return int(max_iterations)


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise MXNetValueError(f"expected {expected} {what}, got {found}")
