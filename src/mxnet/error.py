"""The exceptions that operators raise. Each is an MXNetError, and most are a built-in too."""

from typing import Any

from remx.errors import MXNetError, MXNetIndexError, MXNetTypeError, MXNetValueError, ShapeError

__all__ = [
    "InternalError", "MXNetError", "MXNetIndexError", "MXNetTypeError", "MXNetValueError",
    "ShapeError", "register", "register_error",
]  # fmt: skip


class InternalError(MXNetError):
    """A fault of the library rather than of its caller."""


def register_error(func_name: Any = None, cls: Any = None) -> Any:
    """Give back an exception class, directly or as a decorator.

    MXNet needs this to rebuild exceptions that cross from C++. Here they keep their classes.
    """
    return cls or (func_name if isinstance(func_name, type) else lambda decorated: decorated)


register = register_error
