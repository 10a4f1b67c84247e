"""Operators over all the gradients of a model: norms, layer-wise rates and clearing."""

from typing import Annotated, Any

import remx.primitives as P
from remx.graph.dtypes import FLOAT32
from remx.operators.attributes import Count, Scalar
from remx.operators.registry import operator
from remx.operators.schema import Mutable, OwnDType
from remx.operators.solver import same_shape
from remx.operators.updates import rules
from remx.primitives import Tensor


@operator("multi_sum_sq", counted_by="num_arrays")
def multi_sum_sq(*data: Tensor, num_arrays: Count) -> Tensor:
    """The sum of the squares in each array, as one float32 vector."""
    return P.stack([rules.sum_of_squares(x).astype(FLOAT32) for x in data])


@multi_sum_sq.dtypes
def _(inputs: list[Any], outputs: list[Any]) -> None:
    outputs[0] = FLOAT32


@operator("multi_lars", constraints=same_shape)
def multi_lars(
    lrs: Tensor,
    weights_sum_sq: Tensor,
    grads_sum_sq: Tensor,
    wds: Tensor,
    *,
    eta: Scalar,
    eps: Scalar,
    rescale_grad: Scalar = 1.0,
) -> Tensor:
    """Scale each learning rate as LARS does, given the squared norms of weights and gradients."""
    grad_norms = P.sqrt(grads_sum_sq) * abs(rescale_grad)
    return lrs * rules.lars_factor(P.sqrt(weights_sum_sq), grad_norms, wds, eta, eps)


@operator("reset_arrays", outputs=(), counted_by="num_arrays")
def reset_arrays(*data: Annotated[Tensor, Mutable, OwnDType], num_arrays: Count) -> list[Tensor]:
    """Fill every array with zeros, in place."""
    for x in data:
        P.update(x, P.zeros_like(x))
    return []
