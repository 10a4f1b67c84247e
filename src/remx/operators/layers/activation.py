"""Activation functions."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.operators.registry import operator
from remx.operators.schema import Init, When
from remx.operators.solver import Shapes, Solver, same_shape
from remx.primitives import Tensor

# The fixed point of Klambauer et al., "Self-normalizing neural networks" (2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": P.relu,
    "sigmoid": P.sigmoid,
    "softrelu": P.softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "tanh": P.tanh,
}


@operator("Activation", "_npx_activation", constraints=same_shape)
def activation(
    data: Tensor, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]
) -> Tensor:
    """Apply the function `act_type` to each element; 'softrelu' is `log(1 + exp(x))`."""
    return ACTIVATIONS[act_type](data).astype(data.dtype)


def _elu(x: Tensor, slope: float) -> Tensor:
    return P.where(x > 0, x, slope * P.expm1(P.minimum(x, 0)))


@operator(
    "LeakyReLU",
    "_npx_leaky_relu",
    outputs=lambda attributes: ("output", "mask")[: 1 + (attributes["act_type"] == "rrelu")],
)
def leaky_relu(
    data: Tensor,
    gamma: Annotated[
        Tensor | None,
        When(lambda attributes: attributes["act_type"] == "prelu"),
        Init('["Constant", {"value": 0.25}]'),
    ] = None,
    *,
    act_type: Literal["leaky", "elu", "gelu", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Tensor | tuple[Tensor, Tensor]:
    """A rectifier that lets something through below zero.

    There 'leaky' has the given `slope`, 'prelu' the learned slopes `gamma`, and 'rrelu' random
    ones between the bounds while training and their mean otherwise; it returns them too. 'elu'
    is `slope * (exp(x) - 1)`, 'selu' its self-normalizing form, and 'gelu' `x * Phi(x)`.
    """
    if gamma is not None:
        if gamma.ndim == 1 and data.ndim > 1:
            gamma = P.along(gamma, 1, data.ndim)
        # Slopes with several axes line up with the leading axes of the data.
        gamma = gamma.reshape((*gamma.shape, *[1] * (data.ndim - gamma.ndim)))
        if P.broadcast_shapes(data.shape, gamma.shape) != data.shape:
            raise ShapeError(f"gamma {gamma.shape} cannot be broadcast to data {data.shape}")
        return P.where(data > 0, data, data * gamma)
    x = P.widen(data)
    if act_type == "rrelu":
        if lower_bound > upper_bound:
            raise MXNetValueError(f"lower_bound {lower_bound} is above upper_bound {upper_bound}")
        training = P.current_trace().training
        share = P.random_uniform(x.shape, x.dtype) if training else P.full(x.shape, 0.5, x.dtype)
        slopes = (lower_bound + (upper_bound - lower_bound) * share).astype(data.dtype)
        return P.where(data > 0, data, data * slopes), slopes
    if act_type == "gelu":
        result = 0.5 * x * (1 + P.erf(x * math.sqrt(0.5)))
    elif act_type == "leaky":
        result = P.where(x > 0, x, x * slope)
    else:
        result = _elu(x, slope) if act_type == "elu" else _SELU_SCALE * _elu(x, _SELU_ALPHA)
    return result.astype(data.dtype)


@leaky_relu.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    for output in shapes.outputs:
        solver.equal(output, shapes.data)
    if shapes.gamma is not None and not shapes.gamma.is_known:
        solver.equal(shapes.gamma, (shapes.data[1],) if len(shapes.data) > 1 else (1,))
