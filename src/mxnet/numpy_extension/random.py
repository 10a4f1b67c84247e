"""Samplers that NumPy lacks."""

from typing import Any

from mxnet.numpy.random import draw, seed
from remx.errors import MXNetValueError

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """Draw 1 with the chance `prob`, or `sigmoid(logit)`, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise MXNetValueError("bernoulli takes either prob or logit")
    parameter = {"logit": logit} if prob is None else {"prob": prob}
    options = {"size": size, "dtype": dtype, "ctx": ctx, "out": out, "device": device}
    return draw("bernoulli", parameter, is_logit=prob is None, **options)


def uniform_n(
    low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """`np.random.uniform`, with `batch_shape` put before the shape of the parameters."""
    parameters = {"low": low, "high": high}
    return draw("uniform_n", parameters, size=batch_shape, dtype=dtype, ctx=ctx, device=device)


def normal_n(
    loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """`np.random.normal`, with `batch_shape` put before the shape of the parameters."""
    parameters = {"loc": loc, "scale": scale}
    return draw("normal_n", parameters, size=batch_shape, dtype=dtype, ctx=ctx, device=device)
