"""Rules for elementwise operators: the dense operator runs on the stored values."""

import operator as python
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from remx.errors import MXNetError
from remx.operators.attributes import Scalar
from remx.operators.registry import find, operator
from remx.operators.schema import Attributes
from remx.operators.solver import same_shape
from remx.operators.sparse.arrays import (
    converted,
    duplicate,
    sparse,
    sparse_zeros,
    storage_of,
    values_at,
)
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.operators.sparse.keys import locate
from remx.operators.sparse.pattern import CSR, DENSE, ROW_SPARSE, Pattern
from remx.operators.sparse.rows import scatter
from remx.primitives import Tensor

_KEEP_ZERO = (
    "abs", "sign", "negative", "square", "relu", "round", "rint", "ceil", "floor", "trunc", "fix",
    "sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "expm1", "log1p",
    "degrees", "radians", "_contrib_round_ste", "_contrib_sign_ste", "_copy", "BlockGrad",
    "_mul_scalar", "_div_scalar", "_scatter_plus_scalar", "_scatter_minus_scalar",
)  # fmt: skip
_AT_ZERO: dict[str, Callable[[Any, Any], Any]] = {
    "_plus_scalar": python.add,
    "_minus_scalar": python.sub,
    "_equal_scalar": python.eq,
    "_not_equal_scalar": python.ne,
    "_greater_scalar": python.gt,
    "_greater_equal_scalar": python.ge,
    "_lesser_scalar": python.lt,
    "_lesser_equal_scalar": python.le,
}


def _on(pattern: Pattern, work: Work, *inputs: Any) -> Any:
    if not pattern.count:
        return sparse_zeros(pattern.stype, work.specs[0])
    return sparse(pattern, work.apply(*[values_at(x, pattern) for x in inputs]))


def _patterns(inputs: tuple[Any, ...]) -> list[Pattern]:
    return [x._parts()[0] for x in inputs if x._pattern is not None]


def _on_union(work: Work, *inputs: Any) -> Any:
    return _on(reduce(Pattern.joined, _patterns(inputs)), work, *inputs)


def _on_first(work: Work, *inputs: Any) -> Any:
    return _on(_patterns(inputs)[0], work, *inputs)


def _on_intersection(work: Work, *inputs: Any) -> Any:
    pattern, *others = _patterns(inputs)
    for other in others:
        if not pattern.equals(other):
            shared = pattern.keys[locate(other.keys, pattern.keys) >= 0]
            pattern = Pattern.of_keys(pattern.stype, pattern.shape, shared)
    return _on(pattern, work, *inputs)


def _backward(work: Work, wanted: tuple[bool, ...], head: Any, *inputs: Any) -> Any:
    """A sparse head gives gradients with its pattern. A dense one is of full size already."""
    if head._pattern is None or any(x._spec.shape != head._spec.shape for x in inputs):
        return None
    pattern, values = head._parts()
    if not pattern.count:
        return [sparse_zeros(pattern.stype, x._spec) for x, wants in zip(inputs, wanted) if wants]
    gradients = work.pull_back(values, [values_at(x, pattern) for x in inputs], wanted)
    return [sparse(pattern, gradient) for gradient in gradients]


def _elementwise(stype: str, forward: Callable[..., Any] | None, inputs: int = 1) -> Method:
    return Method((stype,), forward, _backward, lambda head: (head,) * inputs)


@rule(*_KEEP_ZERO)
def _keeps_zero(stypes: Types, attributes: Attributes) -> Method:
    return _elementwise(stypes[0], _on_first)


@rule("sqrt", "cbrt", "make_loss")
def _has_dense_gradient(stypes: Types, attributes: Attributes) -> Method:
    """Their gradient is not zero where both the input and the head are."""
    return Method(stypes, _on_first)


def _with_scalar(
    at_zero: Callable[[Any, Any], Any], stypes: Types, attributes: Attributes
) -> Method | None:
    return None if at_zero(0, attributes["scalar"]) else _keeps_zero(stypes, attributes)


for _name, _function in _AT_ZERO.items():
    rule(_name)(partial(_with_scalar, _function))


@rule("clip")
def _clip(stypes: Types, attributes: Attributes) -> Method | None:
    low, high = attributes["a_min"], attributes["a_max"]
    return _keeps_zero(stypes, attributes) if (low or 0) <= 0 <= (high or 0) else None


@rule("_contrib_quadratic")
def _quadratic(stypes: Types, attributes: Attributes) -> Method | None:
    return _keeps_zero(stypes, attributes) if stypes == (CSR,) and not attributes["c"] else None


@rule("zeros_like")
def _zeros_like(stypes: Types, attributes: Attributes) -> Method:
    return _elementwise(stypes[0], lambda work, _: sparse_zeros(stypes[0], work.specs[0]))


@rule("cast_storage", source=lambda attributes: attributes["stype"] != DENSE)
def _cast_storage(stypes: Types, attributes: Attributes) -> Method:
    stype = attributes["stype"]
    return Method(
        (stype,),
        lambda _, x: duplicate(x) if storage_of(x) == stype else converted(x, stype),
        lambda work, wanted, head, x: [duplicate(head)],
        lambda head: (head,),
    )


def _into_dense(work: Work, lhs: Any, rhs: Any) -> Any:
    """`dense += sparse` touches only what the sparse array stores."""
    if not (work.into and work.into[0] is lhs and lhs._spec == rhs._spec == work.specs[0]):
        return None
    pattern, values = rhs._parts()
    if pattern.count:
        results = work.apply(values_at(lhs, pattern), values)
        scatter(pattern.flattened(lhs._write()), pattern.keys, results)
    return lhs


@rule("broadcast_add", "broadcast_sub")
def _dense_sum(stypes: Types, attributes: Attributes) -> Method | None:
    if DENSE not in stypes:
        return None
    return _elementwise(DENSE, _into_dense if stypes[0] == DENSE else None, 2)


@rule("elemwise_add", "elemwise_sub", "_grad_add")
def _sum(stypes: Types, attributes: Attributes) -> Method | None:
    if stypes[0] == stypes[1]:
        return _elementwise(stypes[0], _on_union, 2)
    return _dense_sum(stypes, attributes)


@rule("_maximum", "_minimum")
def _extreme(stypes: Types, attributes: Attributes) -> Method | None:
    return _elementwise(stypes[0], _on_union, 2) if stypes[0] == stypes[1] else None


@rule("_hypot")
def _hypot(stypes: Types, attributes: Attributes) -> Method | None:
    return Method(stypes[:1], _on_union) if stypes[0] == stypes[1] else None


@rule("add_n")
def _add_n(stypes: Types, attributes: Attributes) -> Method | None:
    if set(stypes) == {ROW_SPARSE}:
        return _elementwise(ROW_SPARSE, _on_union, len(stypes))
    return Method((DENSE,)) if DENSE in stypes else None


@rule("elemwise_mul")
def _product(stypes: Types, attributes: Attributes) -> Method | None:
    kinds = set(stypes) - {DENSE}
    return _elementwise(kinds.pop(), _on_intersection, 2) if len(kinds) == 1 else None


@operator("_scatter_plus_scalar", constraints=same_shape)
def stored_plus(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
    """Add a number to the stored values only."""
    return find("_plus_scalar")(data, scalar=scalar, is_int=is_int)


@operator("_scatter_minus_scalar", constraints=same_shape)
def stored_minus(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
    """Subtract a number from the stored values only."""
    return find("_minus_scalar")(data, scalar=scalar, is_int=is_int)


@operator("_scatter_elemwise_div", constraints=same_shape)
def stored_quotient(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Divide only the stored rows of a row_sparse `lhs`, and otherwise every element."""
    return find("elemwise_div")(lhs, rhs)


@rule("_scatter_elemwise_div")
def _stored_quotient(stypes: Types, attributes: Attributes) -> Method | None:
    return Method(stypes[:1], _on_first) if stypes[0] == ROW_SPARSE else None


def _scaled(work: Work, lhs: Any, rhs: Any) -> Any:
    if lhs._spec.shape != work.specs[0].shape:
        return NotImplemented
    pattern, values = lhs._parts()
    if not pattern.count:
        return sparse_zeros(CSR, work.specs[0])
    factors = np.broadcast_to(rhs._read(), pattern.shape)[pattern.rows, pattern.indices]
    return sparse(pattern, work.apply(values, factors))


@rule("broadcast_mul", "broadcast_div")
def _scaling(stypes: Types, attributes: Attributes) -> Method | None:
    return Method((CSR,), _scaled) if stypes == (CSR, DENSE) else None


@rule("where", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")
def _of_dense_size(stypes: Types, attributes: Attributes) -> Method | None:
    """A dense operand is as large as a copy of the sparse one: there is nothing to warn of."""
    return Method((DENSE,)) if DENSE in stypes else None


@rule("BatchNorm")
def _batch_norm(stypes: Types, attributes: Attributes) -> None:
    if attributes["fix_gamma"]:
        raise MXNetError("fix_gamma=True needs dense arrays; pass fix_gamma=False")
