"""The operators behind the core of `mx.np`."""

import numpy as np
from operators.table import Row
from scipy import special

WHOLE = {"dtypes": ("int32", "int64"), "order": 0, "empty": False}


def matrix(d):
    return [d.normal(d.n, d.m)]


def positive(d):
    return [d.positive(d.n, d.m)]


def fraction(d):
    return [d.uniform(d.n, d.m, low=-0.8, high=0.8)]


def pair(d):
    return [d.positive(d.n, d.m), d.positive(d.m)]


def alike(d):
    return [d.normal(d.n, d.m), d.normal(d.n, d.m)]


def with_gaps(d):
    x = d.normal(d.n, d.m)
    x[:, 0], x[:, 1], x[:, 2] = np.nan, np.inf, -np.inf
    return [x]


def masked(d):
    return [d.normal(d.n, d.m) > 0, d.normal(d.m)]


def npi(name, inputs, reference=None, attributes=None, **options):
    reference = reference or getattr(np, name)
    return Row(f"_npi_{name}", inputs, reference, attributes or {}, **options)


def like_numpy(operator, inputs=matrix, empty=True, **attributes):
    function = getattr(np, operator.split("_", 2)[2])
    return Row(operator, inputs, lambda x: function(x, **attributes), attributes, empty=empty)


ROWS = [
    *(
        npi(name, matrix)
        for name in (
            "absolute", "arcsinh", "arctan", "ceil", "cos", "cosh", "degrees", "exp", "expm1",
            "floor", "i0", "logical_not", "negative", "radians", "rint", "sign", "signbit", "sin",
            "sinh", "square", "tanh", "trunc",
        )
    ),
    *(npi(name, positive) for name in ("cbrt", "log", "log10", "log1p", "log2", "reciprocal")),
    *(npi(name, fraction) for name in ("arccos", "arcsin", "arctanh", "tan")),
    *(npi(name, with_gaps, order=0) for name in ("isfinite", "isinf", "isnan", "isneginf")),
    npi("isposinf", with_gaps, order=0),
    npi("sqrt", positive),
    npi("fix", matrix, np.trunc),
    npi("arccosh", lambda d: [d.positive(d.n, d.m) + 1]),
    npi("spacing", matrix, dtypes=("float64",), order=0),
    npi("binary_exponent", matrix, lambda x: np.frexp(x)[1], order=0),
    npi("bitwise_not", matrix, **WHOLE),
    npi("around", matrix, lambda x: x.round(1), {"decimals": 1}),
    npi("nan_to_num", with_gaps, lambda x: np.nan_to_num(x, posinf=2, neginf=3),
        {"posinf": 2, "neginf": 3}, order=0),
    npi("isclose", lambda d: alike(d)[:1] * 2, order=0),
    Row("_npx_relu", matrix, lambda x: np.maximum(x, 0)),
    Row("_npx_sigmoid", matrix, special.expit),
    Row("_npx_constraint_check", positive, None,
        check=lambda y, x: np.testing.assert_(y[0]), order=0),
    npi("where", lambda d: [*masked(d), d.normal(d.n, 1)]),
    npi("where_lscalar", masked, lambda c, x: np.where(c, 2, x), {"scalar": 2}),
    npi("where_rscalar", masked, lambda c, x: np.where(c, x, 2), {"scalar": 2}),
    npi("where_scalar2", lambda d: masked(d)[:1], lambda c: np.where(c, 1, 2), {"x": 1, "y": 2}),
]  # fmt: skip


def _binary(name, reflected=False, number=1.25, function=None, **options):
    function = function or getattr(np, name)
    scalar = {"scalar": number, "is_int": isinstance(number, int)}
    ROWS.append(npi(name, pair, function, **options))
    ROWS.append(npi(f"{name}_scalar", positive, lambda x: function(x, number), scalar, **options))
    if reflected:
        swapped = npi(f"r{name}_scalar", positive, lambda x: function(number, x), scalar, **options)
        ROWS.append(swapped)


for _name in ("subtract", "true_divide", "floor_divide", "mod", "fmod", "power", "arctan2"):
    _binary(_name, reflected=True)
for _name in ("add", "multiply", "hypot", "logaddexp", "maximum", "minimum", "fmax", "fmin"):
    _binary(_name)
for _name in ("gcd", "lcm", "bitwise_and", "bitwise_or", "bitwise_xor"):
    _binary(_name, number=6, **WHOLE)
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    _binary(_name, order=0)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _binary(_name, order=0)
_binary("copysign", reflected=True)
_binary("heaviside", reflected=True)
_binary("ldexp", reflected=True, function=lambda a, b: a * 2.0**b)


def _made(name, reference, **attributes):
    return npi(name, lambda d: [], reference, attributes, dtypes=("float32",))


def _joined(name, **attributes):
    def reference(*arrays):
        return getattr(np, name)(arrays, **attributes)

    return npi(name, alike, reference, {"num_args": 2, **attributes})


def _cut(name, function):
    attributes = {"indices": (0, 1), "axis": 2 if name == "dsplit" else 1}
    return npi(name, lambda d: [d.normal(d.n, d.m, 3)], function, attributes)


def _written(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def _columns(d):
    return [d.normal(d.n, d.m), np.array([2, -1, 0])]


def _second_column(d):
    return np.arange(d.m) == 1


ROWS += [
    like_numpy("_np_sum", axis=1),
    like_numpy("_np_prod", axis=1),
    like_numpy("_np_max", axis=1),
    like_numpy("_np_min", axis=-1, keepdims=True),
    like_numpy("_np_cumsum", axis=1),
    like_numpy("_npi_cumprod", axis=1),
    like_numpy("_npi_mean", axis=1),
    like_numpy("_npi_var", axis=1, ddof=1),
    like_numpy("_npi_std", axis=1),
    like_numpy("_npi_diff", n=2),
    like_numpy("_npi_ediff1d"),
    like_numpy("_np_trace", lambda d: [d.normal(d.n, d.m, 2)], offset=1),
    Row("_np_any", matrix, lambda x: x.any(1), {"axis": 1}, order=0),
    Row("_np_all", matrix, lambda x: x.all(1), {"axis": 1}, order=0),
    npi("argmax", matrix, lambda x: x.argmax(1), {"axis": 1}, order=0),
    npi("argmin", matrix, lambda x: x.argmin(1), {"axis": 1}, order=0),
    _made("zeros", lambda: np.zeros((2, 0)), shape=(2, 0)),
    _made("ones", lambda: np.ones((2, 3)), shape=(2, 3)),
    _made("constant", lambda: np.array([[1, 2.5]]), values=(1, 2.5), sizes=(1, 2)),
    _made("arange", lambda: np.arange(1, 3, 0.5), start=1, stop=3, step=0.5),
    _made("logspace", lambda: np.logspace(0, 2, 5), start=0, stop=2, num=5),
    _made("eye", lambda: np.eye(2, 4, 1), N=2, M=4, k=1),
    _made("identity", lambda: np.eye(3), shape=(3, 3)),
    _made("indices", lambda: np.indices((2, 3)), dimensions=(2, 3)),
    npi("full_like", matrix, lambda x: np.full_like(x, 3), {"fill_value": 3}),
    npi("diag_indices_from", lambda d: [d.normal(d.n, d.n)],
        lambda x: np.stack(np.diag_indices_from(x)), order=0),
    like_numpy("_np_copy"),
    like_numpy("_np_squeeze", lambda d: [d.normal(d.n, 1, d.m)], axis=1),
    like_numpy("_np_transpose"),
    like_numpy("_np_moveaxis", source=0, destination=-1),
    like_numpy("_np_roll", shift=(1, -2), axis=(0, 1)),
    like_numpy("_np_diagonal", offset=1),
    like_numpy("_np_diagflat", lambda d: [d.normal(d.n)], k=-1),
    like_numpy("_np_diag", k=1),
    like_numpy("_npi_flip"),
    like_numpy("_npi_rot90", k=3),
    like_numpy("_npi_tril", k=1),
    like_numpy("_npi_triu", k=-1),
    like_numpy("_npi_resize", new_shape=(2, 9)),
    like_numpy("_npi_pad", pad_width=((0, 0), (2, 9)), mode="symmetric"),
    Row("_np_reshape", matrix, np.ravel, {"newshape": -1}),
    Row("_npx_reshape", matrix, lambda x: x.reshape(x.size), {"newshape": -5}),
    *(
        Row(f"_np_atleast_{rank}d", lambda d: [d.normal(d.n)], getattr(np, f"atleast_{rank}d"),
            {"num_args": 1})
        for rank in (1, 2, 3)
    ),
    npi("broadcast_to", matrix, lambda x: np.stack([x, x]), {"shape": (2, -2, -2)}),
    npi("broadcast_arrays", pair, attributes={"num_args": 2}, wrt=(0, 1)),
    _joined("concatenate", axis=1),
    _joined("stack", axis=-1),
    *map(_joined, ("vstack", "hstack", "dstack", "column_stack")),
    _cut("split", lambda x: np.split(x, [1], 1)),
    _cut("hsplit", lambda x: np.hsplit(x, [1])),
    _cut("dsplit", lambda x: np.dsplit(x, [1])),
    npi("take", _columns, lambda x, i: x[:, i], {"axis": 1, "mode": "raise"}),
    npi("take_along_axis", lambda d: [*matrix(d), np.array([[1, -1]])], lambda x, i: x[:, i[0]]),
    npi("getitem", _columns, lambda x, i: x[None, ..., i], {"key": '[null, "...", "array"]'}),
    npi("setitem", lambda d: [*matrix(d), d.normal(3), np.array([2, -1, 0])],
        lambda x, v, i: _written(x, (..., i), v), {"key": '["...", "array"]'}, wrt=(0, 1)),
    Row("_npx_nonzero", lambda d: masked(d)[:1], np.argwhere),
    npi("unravel_index", lambda d: [d.integers(d.n, high=6)],
        lambda i: np.stack(np.unravel_index(i, (2, 3))), {"shape": (2, 3)}, **WHOLE),
    npi("boolean_mask_assign_scalar", lambda d: [*matrix(d), _second_column(d)],
        lambda x, mask: _written(x, (..., mask), 5), {"value": 5, "start_axis": 1}),
    npi("boolean_mask_assign_tensor", lambda d: [*matrix(d), np.arange(d.m) < 2, d.normal(d.n, 2)],
        lambda x, mask, v: _written(x, (..., mask), v), {"start_axis": 1}, wrt=(0, 2)),
]  # fmt: skip
