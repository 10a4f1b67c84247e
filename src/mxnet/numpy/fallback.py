"""Functions with no derivative and no operator, which NumPy computes on copies."""

from typing import Any

import numpy as onp

from mxnet.numpy._dispatch import Function, labelled
from mxnet.numpy._protocols import through_numpy

__all__ = [
    "min_scalar_type", "packbits", "promote_types", "result_type", "tril_indices",
    "tril_indices_from", "triu_indices", "triu_indices_from", "unpackbits",
]  # fmt: skip


def by_numpy(name: str, home: Any = onp) -> Function:
    """The function `name`, as NumPy computes it."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return through_numpy(getattr(home, name), name, args, kwargs)

    return labelled(function, name, f"`{home.__name__}.{name}`, on arrays and with no gradient.")


min_scalar_type, promote_types = by_numpy("min_scalar_type"), by_numpy("promote_types")
packbits, unpackbits = by_numpy("packbits"), by_numpy("unpackbits")
tril_indices, tril_indices_from = by_numpy("tril_indices"), by_numpy("tril_indices_from")
triu_indices, triu_indices_from = by_numpy("triu_indices"), by_numpy("triu_indices_from")
result_type = by_numpy("result_type")
