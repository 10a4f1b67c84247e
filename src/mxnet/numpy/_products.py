"""Products of vectors, matrices and tensors."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as onp

from mxnet.numpy._arguments import operands
from mxnet.numpy._dispatch import call, deliver, generated, is_number, is_tensor, operand
from mxnet.numpy._shapes import ravel
from remx.errors import MXNetTypeError, MXNetValueError

__all__ = [
    "convolve", "correlate", "cross", "dot", "einsum", "inner", "kron", "matmul", "outer",
    "tensordot", "vdot",
]  # fmt: skip

inner = generated("inner", "_npi_inner")
kron = generated("kron", "_npi_kron")
matmul = generated("matmul", "_npi_matmul")


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """Sum products over the last axis of `a` and the last but one of `b`, or its only one."""
    if is_tensor(a) and is_tensor(b):
        return call("_np_dot", a, b, out=out)
    if is_number(a) or is_number(b):
        return deliver(operand(b) * a if is_number(a) else operand(a) * b, out)
    return call("_np_dot", *operands(a, b), out=out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sum products over the last `axes` of `a` and the first of `b`, or over two lists of axes."""
    if is_number(axes):
        return call("_npi_tensordot_int_axes", *operands(a, b), axes=axes)
    if len(axes) != 2:
        raise MXNetValueError(f"axes is {axes}; it must be a count, or the axes of a and of b")
    return call("_npi_tensordot", *operands(a, b), a_axes_summed=axes[0], b_axes_summed=axes[1])


def outer(a: Any, b: Any, out: Any = None) -> Any:
    """The matrix of the products of each element of `a` with each of `b`."""
    return call("_npi_tensordot_int_axes", *map(ravel, operands(a, b)), axes=0, out=out)


def vdot(a: Any, b: Any) -> Any:
    """The sum of the products of corresponding elements, whatever the two shapes."""
    return call("_np_dot", *map(ravel, operands(a, b)))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    """The cross product of vectors of 2 or 3 elements. `axis` stands for all three axes."""
    if axis is not None:
        axisa = axisb = axisc = axis
    return call("_npi_cross", *operands(a, b), axisa=axisa, axisb=axisb, axisc=axisc)


def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    """Slide `v` along `a` and sum the products, over the 'full', 'same' or 'valid' range."""
    return call("_npi_correlate", *operands(a, v), mode=mode)


def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    """As `correlate`, with `v` reversed."""
    return call("_npi_correlate", *operands(a, v), mode=mode, flip=True)


def _spelled(axes: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if not all(axis is ... or 0 <= axis < len(letters) for axis in axes):
        raise MXNetValueError(f"the subscripts {axes} must be from 0 to {len(letters) - 1}")
    return "".join("..." if axis is ... else letters[axis] for axis in axes)


def einsum(
    *arguments: Any, out: Any = None, dtype: Any = None, casting: str = "safe",
    optimize: Any = False,
) -> Any:  # fmt: skip
    """Einstein summation: `einsum('ij,jk->ik', a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    A good order of multiplication is always sought, whatever `optimize` says.
    """
    if len(arguments) < 2:
        raise MXNetValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        subscripts, arrays = arguments[0], operands(*arguments[1:])
    else:
        subscripts, arrays = ",".join(map(_spelled, arguments[1::2])), operands(*arguments[:-1:2])
        subscripts += f"->{_spelled(arguments[-1])}" if len(arguments) % 2 else ""
    if dtype is not None:
        rule: Any = casting
        if casting != "unsafe" and not all(onp.can_cast(x.dtype, dtype, rule) for x in arrays):
            raise MXNetTypeError(f"an operand cannot be cast to {dtype} with casting={casting!r}")
        arrays = [x.astype(dtype) for x in arrays]
    return call(
        "_npi_einsum", *arrays, subscripts=subscripts, optimize=int(bool(optimize)), out=out
    )
