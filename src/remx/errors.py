"""The exceptions that users see."""


class MXNetError(RuntimeError):
    """Any failure of an operator, a graph or a file."""


class MXNetValueError(MXNetError, ValueError):
    """An argument has a value that the operation cannot take."""


class MXNetIndexError(MXNetError, IndexError):
    """An index or an axis is out of range."""


class MXNetTypeError(MXNetError, TypeError):
    """An argument has the wrong type or dtype."""


class ShapeError(MXNetValueError):
    """Shapes do not fit together."""
