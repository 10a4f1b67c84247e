"""The exceptions that operators raise. Each is an MXNetError, and most are a built-in too."""

from remx.errors import MXNetError, MXNetIndexError, MXNetTypeError, MXNetValueError, ShapeError

__all__ = [
    "InternalError", "MXNetError", "MXNetIndexError", "MXNetTypeError", "MXNetValueError",
    "ShapeError",
]  # fmt: skip


class InternalError(MXNetError):
    """A fault of the library rather than of its caller."""
