"""Dropout."""

from typing import Annotated, Literal

import remx.primitives as P
from remx.operators.attributes import AtLeast, AtMost, Ints
from remx.operators.registry import operator
from remx.operators.solver import like_first
from remx.primitives import Tensor


@operator("Dropout", "_npx_dropout", hidden=2, constraints=like_first)
def dropout(
    data: Tensor,
    *,
    p: Annotated[float, AtLeast(0), AtMost(1)] = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Ints = (),
    cudnn_off: bool | None = False,
) -> Tensor:
    """Zero each element with probability `p`, and scale the others up by `1 / (1 - p)`.

    Elements along `axes` share one draw. Outside training nothing happens, unless `mode` is
    'always'.
    """
    shared = P.normalize_axes(axes, data.ndim)
    if p == 0 or not (mode == "always" or P.current_trace().training):
        return data
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(data.shape))
    kept = P.random_uniform(shape) >= p
    return P.where(kept, P.widen(data) * (1 / (1 - p) if p < 1 else 0), 0).astype(data.dtype)
