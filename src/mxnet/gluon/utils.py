"""Splitting batches over contexts, clipping gradients, and fetching files."""

import math
import os
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import remx.primitives as P
from mxnet import ndarray
from mxnet.context import Context
from mxnet.gluon._block import _indent
from mxnet.gluon._download import _get_repo_file_url, _get_repo_url, check_sha1, download
from mxnet.gluon._hooks import HookHandle
from mxnet.gluon._parameter import shape_is_known
from mxnet.ndarray import NDArray
from mxnet.util import in_current_kind
from remx.graph.dtypes import FLOAT32, FLOAT64
from remx.primitives import Tensor
from remx.runtime import Function

__all__ = [
    "HookHandle", "_get_repo_file_url", "_get_repo_url", "_indent", "check_sha1",
    "clip_global_norm", "download", "replace_file", "shape_is_known", "split_and_load",
    "split_data",
]  # fmt: skip

replace_file = os.replace


def split_data(
    data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut `data` into `num_slice` parts along `batch_axis`. They may be views of it.

    Without `even_split` the parts may differ in size by one.
    """
    size = data.shape[batch_axis]
    if num_slice < 1 or (even_split and size % num_slice):
        raise ValueError(
            f"data with shape {data.shape} cannot be evenly split into {num_slice} slices along "
            f"axis {batch_axis}: use a batch size that is a multiple, or pass even_split=False"
        )
    share, extra = divmod(size, num_slice)
    edges = [part * share + min(part, extra) for part in range(num_slice + 1)]
    before = (slice(None),) * (batch_axis % data.ndim)
    parts = [slice(begin, end) for begin, end in pairwise(edges)]
    return [data[(*before, part) if before else part] for part in parts]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Split `data` as `split_data` does, and put one part on each context."""
    is_array = isinstance(data, NDArray)
    array = data if is_array else in_current_kind(ndarray.array(data, ctx=ctx_list[0]))
    parts = [array]
    if len(ctx_list) != 1:
        parts = split_data(array, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def _clip(*tensors: Tensor) -> list[Tensor]:
    *arrays, max_norm = tensors
    dtype = FLOAT64 if any(x.dtype == FLOAT64 for x in arrays) else FLOAT32
    wide = [x.astype(dtype) for x in arrays]
    first, *others = (P.reduce_sum(x * x) for x in wide)
    norm = P.sqrt(sum(others, first))
    scale = P.minimum(max_norm / (norm + 1e-8), 1)
    return [norm.reshape(1), *[(w * scale).astype(x.dtype) for w, x in zip(wide, arrays)]]


_CLIP = Function(_clip)


def clip_global_norm(
    arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True
) -> Any:
    """Scale `arrays` in place so that their joint 2-norm is at most `max_norm`.

    Gives the norm they had: with `check_isfinite` as a number, after a warning if it is not finite,
    and otherwise as an array of one element.
    """
    arrays = list({id(x): x for x in arrays}.values())
    if not arrays:
        raise AssertionError("clip_global_norm needs at least one array")
    norm = _CLIP.run(arrays, (max_norm,), into=(None, *arrays))[0][0]
    if not check_isfinite:
        return norm
    if not math.isfinite(value := norm.asscalar()):
        warnings.warn("The norm is nan or inf, so the clipped values are undefined", stacklevel=2)
    return value
