"""Rows for the operators that work element by element."""

import numpy as np
import scipy.special
from operators.table import FLOATS, NUMBERS, Row


def normal(d):
    return [d.normal(d.n, d.m)]


def positive(d):
    return [d.positive(d.n, d.m)]


def within_one(d):
    return [d.uniform(d.n, d.m, low=-0.9, high=0.9)]


def halves(d):
    return [d.integers(d.n, d.m, low=-9, high=9) / 2]


def few_values(d):
    return [d.integers(d.n, d.m, high=3)]


UNARY = {
    "sigmoid": (normal, scipy.special.expit),
    "softsign": (normal, lambda x: x / (1 + abs(x))),
    "reciprocal": (positive, np.reciprocal),
    "rsqrt": (positive, lambda x: x**-0.5),
    "rcbrt": (positive, lambda x: 1 / np.cbrt(x)),
    "arccosh": (lambda d: [d.positive(d.n, d.m) + 1], np.arccosh),
    "erf": (normal, scipy.special.erf),
    "erfinv": (within_one, scipy.special.erfinv),
    "gamma": (positive, scipy.special.gamma),
    "gammaln": (positive, scipy.special.gammaln),
    "_contrib_div_sqrt_dim": (normal, lambda x: x / np.sqrt(x.shape[-1])),
}
for inputs, names in (
    (normal, "exp expm1 sin cos sinh cosh tanh arctan arcsinh degrees radians"),
    (positive, "sqrt cbrt log log2 log10 log1p"),
    (within_one, "tan arcsin arccos arctanh"),
):
    UNARY |= {name: (inputs, getattr(np, name)) for name in names.split()}

EXACT = {
    "abs": np.abs,
    "negative": np.negative,
    "sign": np.sign,
    "square": np.square,
    "relu": lambda x: np.maximum(x, 0),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "fix": np.trunc,
    "_copy": np.copy,
    "_copyto": np.copy,
}


def rounded(x):
    return np.sign(x) * np.floor(abs(x) + 0.5)


def constant_gradient(value):
    return lambda heads, x: [np.full(x.shape, value)]


ROWS = [
    *(Row(name, *pair, dtypes=FLOATS) for name, pair in UNARY.items()),
    *(Row(name, normal, function, dtypes=NUMBERS) for name, function in EXACT.items()),
    Row("round", halves, rounded, gradient=constant_gradient(0)),
    Row("rint", halves, lambda x: np.ceil(x - 0.5), gradient=constant_gradient(0)),
    Row("logical_not", few_values, lambda x: x == 0, dtypes=NUMBERS, order=0),
    Row("clip", normal, lambda x: x.clip(-1, 2), {"a_min": -1, "a_max": 2}, NUMBERS[:-1]),
    Row("clip", normal, lambda x: x.clip(0, 255), {"a_min": -1, "a_max": 258}, ("uint8",), order=0),
    Row("hard_sigmoid", normal, lambda x: (0.6 * x + 0.5).clip(0, 1), {"alpha": 0.6}, FLOATS),
    Row(
        "smooth_l1",
        normal,
        lambda x: np.where(abs(x) < 0.25, 2 * x * x, abs(x) - 0.125),
        {"scalar": 2},
        FLOATS,
    ),
    Row("_contrib_quadratic", normal, lambda x: 2 * x * x - x + 3, {"a": 2, "b": -1, "c": 3}),
    Row("cast_storage", normal, np.copy, {"stype": "default"}),
    Row("_identity_with_attr_like_rhs", lambda d: normal(d) + normal(d), lambda a, b: a),
    Row("BlockGrad", normal, np.copy, gradient=constant_gradient(0)),
    Row("make_loss", normal, np.copy, gradient=constant_gradient(1)),
    Row(
        "_contrib_gradientmultiplier",
        normal,
        np.copy,
        {"scalar": -2.5},
        gradient=lambda heads, x: [heads[0] * -2.5],
    ),
    Row("_contrib_round_ste", halves, rounded, gradient=lambda heads, x: heads),
    Row("_contrib_sign_ste", normal, np.sign, gradient=lambda heads, x: heads),
    Row("Cast", normal, np.copy, {"dtype": "float64"}, NUMBERS),
    Row("Cast", normal, np.trunc, {"dtype": "int32"}, FLOATS, order=0),
    Row("amp_cast", normal, np.copy, {"dtype": "float16"}, order=0),
    Row(
        "amp_multicast",
        lambda d: [d.normal(d.n, d.m), d.normal(d.m).astype("float16")],
        lambda a, b: [a, b],
        {"num_outputs": 2},
        wrt=(0,),
    ),
    Row("add_n", lambda d: list(d.normal(3, d.n, d.m)), lambda *x: sum(x), {"num_args": 3}),
    Row("_grad_add", lambda d: normal(d) + normal(d), np.add),
    Row("where", lambda d: few_values(d) + normal(d) + normal(d), np.where, dtypes=NUMBERS),
    Row(
        "where",
        lambda d: [d.integers(d.n, high=2), *normal(d), *normal(d)],
        lambda rows, x, y: np.where(rows[:, None], x, y),
    ),
    Row("_power_scalar", normal, np.square, {"scalar": 2}, NUMBERS),
    Row("_mul_scalar", normal, lambda x: x / 2, {"scalar": 0.5, "is_int": False}, NUMBERS),
    Row("_lesser_scalar", few_values, lambda x: x < 1.5, {"scalar": 1.5}, NUMBERS, order=0),
    Row("_greater_scalar", few_values, lambda x: x >= 0, {"scalar": -1}, NUMBERS, order=0),
]


def divide(a, b):
    return a / b if np.result_type(a, b).kind == "f" else np.trunc(a / b)


def family(function, names, draw, scalar, **options):
    """Rows for equal shapes, broadcasting, a number on the right and a number on the left."""
    forms = [
        (lambda d: [draw(d, d.n, d.m), draw(d, d.n, d.m)], function, {}),
        (lambda d: [draw(d, d.n, 1, d.m), draw(d, 2, 1)], function, {}),
        (lambda d: [draw(d, d.n, d.m)], lambda x: function(x, scalar), {"scalar": scalar}),
        (lambda d: [draw(d, d.n, d.m)], lambda x: function(scalar, x), {"scalar": scalar}),
    ]
    return [Row(name, *form, **options) for name, form in zip(names.split(), forms)]


def usual(name, reflected=False):
    return f"_{name} broadcast_{name} _{name}_scalar" + f" _r{name}_scalar" * reflected


def any_sign(d, *shape):
    return d.normal(*shape)


def above_zero(d, *shape):
    return d.positive(*shape)


def often_equal(d, *shape):
    return d.integers(*shape, high=3)


for function, names, draw, scalar, dtypes in (
    (np.add, usual("plus"), any_sign, 3, NUMBERS),
    (np.subtract, usual("minus", True), any_sign, 3, NUMBERS),
    (np.multiply, usual("mul"), any_sign, 3, NUMBERS),
    (divide, usual("div", True), above_zero, 3, NUMBERS),
    (np.mod, usual("mod", True), above_zero, -3, NUMBERS[:-1]),
    (np.power, usual("power", True), above_zero, 1.5, FLOATS),
    (np.hypot, usual("hypot"), any_sign, 3, FLOATS),
    (np.maximum, usual("maximum"), any_sign, 1, NUMBERS),
    (np.minimum, usual("minimum"), any_sign, 1, NUMBERS),
):
    ROWS += family(function, names, draw, scalar, dtypes=dtypes)

for name in (
    *("equal", "not_equal", "lesser", "lesser_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor"),
):
    function = getattr(np, name.replace("lesser", "less"))
    ROWS += family(function, usual(name), often_equal, 1, dtypes=NUMBERS, order=0)
