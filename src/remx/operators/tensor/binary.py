"""Functions of two arrays, or of an array and a number, element by element."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph.dtypes import BOOL, FLOAT64, INT64, DType, is_float
from remx.operators.attributes import Count, Scalar
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, Shapes, Solver, same_shape
from remx.operators.tensor.classic import DTypes, link_dtypes, with_sparse
from remx.operators.tensor.unary import representable
from remx.primitives import Tensor, Value

Binary = Callable[[Any, Any], Tensor]


def broadcasts(solver: Solver, shapes: Shapes) -> None:
    """The constraint of an operator whose inputs are broadcast together."""
    sizes = []
    for column in zip_longest(*(shape[::-1] for shape in shapes.inputs), fillvalue=1):
        stretched = [size for size in column if size is not UNKNOWN and size != 1]
        sizes.append(stretched[0] if stretched else UNKNOWN if UNKNOWN in column else 1)
    solver.equal(shapes.output, sizes[::-1])


def _of_arrays(names: Sequence[str], function: Binary, rule: Callable[..., None], doc: str) -> None:
    def body(lhs: Tensor, rhs: Tensor) -> Tensor:
        return function(lhs, rhs).astype(lhs.dtype)

    operator(*names, constraints=rule, doc=doc)(body)


def _promotion(dtype: DType, is_int: bool) -> DType:
    """The dtype in which an array meets a number."""
    if is_int or is_float(dtype):
        return INT64 if dtype == BOOL else dtype
    return FLOAT64


def _scalar_dtypes(inputs: DTypes, outputs: DTypes, *, is_int: bool) -> None:
    if inputs[0] is not None and _promotion(inputs[0], is_int) != inputs[0]:
        outputs[0] = _promotion(inputs[0], is_int)
    else:
        link_dtypes((inputs, 0), (outputs, 0))


def _with_scalar(names: Sequence[str], function: Binary, formula: str) -> None:
    def body(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
        x = data.astype(_promotion(data.dtype, is_int))
        return function(x, scalar).astype(x.dtype)

    doc = f"Give {formula} for each element. Integers become float64 if `is_int` is false."
    operator(*names, constraints=same_shape, doc=doc)(body).dtypes(_scalar_dtypes)


def truth(x: Value) -> Tensor:
    return P.not_equal(x, 0)


def exactly(compare: Binary) -> Binary:
    """Compare an array with a number, which is not rounded to fit an array of integers."""

    def compared(x: Tensor, number: Value) -> Tensor:
        if is_float(x.dtype) or (type(number) is int and representable(number, x) == number):
            return compare(x, number)
        return compare(x.astype(FLOAT64), number)

    return compared


def modulo(a: Value, b: Value) -> Tensor:
    rest = P.remainder(a, b)
    return rest if is_float(rest.dtype) else P.stop_gradient(rest)


def _flipped(function: Binary) -> Binary:
    return lambda a, b: function(b, a)


def _family(
    function: Binary,
    formula: str,
    alike: Sequence[str],
    broadcast: Sequence[str],
    scalar: Sequence[str] = (),
    reflected: Sequence[str] = (),
    of_scalar: Binary | None = None,
) -> None:
    """Register one function for equal shapes, for broadcasting, and with a number on each side."""
    of_arrays = formula.format("lhs", "rhs")
    _of_arrays(alike, function, same_shape, f"Give {of_arrays} for two arrays of one shape.")
    _of_arrays(broadcast, function, broadcasts, f"Give {of_arrays}, stretching axes of size 1.")
    if scalar:
        _with_scalar(scalar, of_scalar or function, formula.format("data", "scalar"))
    if reflected:
        _with_scalar(reflected, _flipped(function), formula.format("scalar", "data"))


_family(
    P.add,
    "`{} + {}`",
    (*with_sparse("elemwise_add"), "_Plus", "_add", "_plus"),
    with_sparse("broadcast_add", "broadcast_plus"),
    ("_plus_scalar", "_PlusScalar"),
)
_family(
    P.subtract,
    "`{} - {}`",
    (*with_sparse("elemwise_sub"), "_Minus", "_minus", "_sub"),
    with_sparse("broadcast_sub", "broadcast_minus"),
    ("_minus_scalar", "_MinusScalar"),
    ("_rminus_scalar", "_RMinusScalar"),
)
_family(
    P.multiply,
    "`{} * {}`",
    (*with_sparse("elemwise_mul"), "_Mul", "_mul"),
    with_sparse("broadcast_mul"),
    ("_mul_scalar", "_MulScalar"),
)
_family(
    P.divide,
    "`{} / {}`",
    (*with_sparse("elemwise_div"), "_Div", "_div"),
    with_sparse("broadcast_div"),
    ("_div_scalar", "_DivScalar"),
    ("_rdiv_scalar", "_RDivScalar"),
)
_family(
    modulo,
    "`{} % {}`, which has the sign of the divisor,",
    ("_mod", "_Mod"),
    ("broadcast_mod",),
    ("_mod_scalar", "_ModScalar"),
    ("_rmod_scalar", "_RModScalar"),
)
_family(
    P.power,
    "`{} ** {}`",
    ("_power", "_Power"),
    ("broadcast_power",),
    reflected=("_rpower_scalar", "_RPowerScalar"),
)
_family(
    P.hypot,
    "`sqrt({}**2 + {}**2)`",
    ("_hypot", "_Hypot"),
    ("broadcast_hypot",),
    ("_hypot_scalar", "_HypotScalar"),
)
_of_arrays(("_grad_add",), P.add, same_shape, "Add two gradients of one shape.")


def _extreme(name: str, function: Binary, word: str) -> None:
    _family(
        function,
        f"the {word} of `{{}}` and `{{}}`, or NaN if either is,",
        (f"_{name}", f"_{name.title()}"),
        (f"broadcast_{name}",),
        (f"_{name}_scalar", f"_{name.title()}Scalar"),
        of_scalar=lambda x, number: function(x, representable(number, x)),
    )


def _predicate(name: str, function: Binary, condition: str) -> None:
    _family(
        function,
        f"1 where {condition} and 0 elsewhere, in the dtype of the input,",
        (f"_{name}", f"_{name.title()}"),
        (f"broadcast_{name}",),
        (f"_{name}_scalar", f"_{name.title().replace('_', '')}Scalar"),
        of_scalar=exactly(function),
    )


_extreme("maximum", P.maximum, "greater")
_extreme("minimum", P.minimum, "lesser")
_predicate("equal", P.equal, "`{} == {}`")
_predicate("not_equal", P.not_equal, "`{} != {}`")
_predicate("lesser", P.less, "`{} < {}`")
_predicate("lesser_equal", P.less_equal, "`{} <= {}`")
_predicate("greater", _flipped(P.less), "`{} > {}`")
_predicate("greater_equal", _flipped(P.less_equal), "`{} >= {}`")
_predicate("logical_and", lambda a, b: truth(a) & truth(b), "neither `{}` nor `{}` is zero")
_predicate("logical_or", lambda a, b: truth(a) | truth(b), "`{}` or `{}` is not zero")
_predicate("logical_xor", lambda a, b: truth(a) ^ truth(b), "just one of `{}` and `{}` is zero")


@operator("_power_scalar", "_PowerScalar", constraints=same_shape)
def power_scalar(data: Tensor, *, scalar: float = 1.0, is_int: bool = True) -> Tensor:
    """Give `data ** scalar` for each element. Integers become float64 if `is_int` is false."""
    # The exponent is part of the graph, so that squares and roots need no general power.
    return P.power(data.astype(_promotion(data.dtype, is_int)), scalar)


power_scalar.dtypes(_scalar_dtypes)


@operator(*with_sparse("add_n", "ElementWiseSum"), counted_by="num_args", constraints=same_shape)
def add_n(*args: Tensor, num_args: Count) -> Tensor:
    """Add any number of arrays of one shape."""
    wide = [P.widen(x) if is_float(x.dtype) else x for x in args]
    return reduce(P.add, wide).astype(args[0].dtype)


@operator(*with_sparse("where"))
def where(condition: Indices, x: Tensor, y: Tensor) -> Tensor:
    """Take from `x` where `condition` is not zero, else from `y`. A vector chooses whole rows."""
    return P.where(P.along(condition, 0, x.ndim) if condition.ndim == 1 else condition, x, y)


@where.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    if shapes.condition.sizes is not None and not shapes.condition.is_known:
        return  # As in MXNet, a partly known condition settles nothing.
    for other in (shapes.y, shapes.output, shapes.y):
        solver.equal(other, shapes.x)
    condition = shapes.condition
    if len(condition) != 1:
        for other in (shapes.x, shapes.y, shapes.output):
            solver.equal(condition, other)
    elif not len(shapes.x):
        raise ShapeError(f"condition has shape {condition.sizes}, but x has no rows")
    else:
        solver.equal(condition, shapes.x[:1], "the shape of x, or its number of rows")
