"""Elementwise functions, reductions, shapes and indexing."""

import numpy
from numpy_api.cases import EVERY, FLOATS, INTEGERS, NUMBERS, Case

WIDE = ("float32", "float64")


def unary(name, *args, dtypes=NUMBERS, numpy_name=None, **keywords):
    flags = ("least_rank", "most_rank", "empty", "nan", "smooth", "traced")
    options = {flag: keywords.pop(flag) for flag in flags if flag in keywords}

    def function(np, x):
        return getattr(np, numpy_name if numpy_name and np is numpy else name)(x, *args, **keywords)

    return Case(name, function, dtypes, **options)


def binary(name, dtypes=NUMBERS, number=3):
    def function(np, a, b):
        f = getattr(np, name)
        return f(a, b), f(a, number), f(number, b)

    return Case(name, function, dtypes)


def joining(name, **options):
    return Case(name, lambda np, a, b: getattr(np, name)([a, b]), EVERY, **options)


def assigned(key):
    def function(np, x, y):
        result = x * 1
        result[key(x)] = y[key(x)] * 2
        return result

    return function


CASES = [
    *(
        unary(name, dtypes=(*FLOATS, "int32", "int64"))
        for name in (
            "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt", "cos", "cosh",
            "deg2rad", "degrees", "exp", "expm1", "log", "log10", "log1p", "log2", "rad2deg",
            "radians", "sin", "sinh", "sqrt", "tan", "tanh",
        )
    ),
    *map(unary, ("abs", "absolute", "ceil", "fabs", "floor", "negative", "positive", "real")),
    *map(unary, ("rint", "sign", "square", "trunc", "signbit", "around", "round")),
    *(unary(name, dtypes=EVERY) for name in ("isfinite", "isinf", "isnan", "isneginf", "isposinf")),
    *(unary(name, dtypes=EVERY) for name in ("logical_not", "copy", "ravel", "squeeze", "flip")),
    *(unary(name, dtypes=EVERY) for name in ("transpose", "zeros_like", "ones_like", "diagflat")),
    *(unary(f"atleast_{rank}d", dtypes=EVERY) for rank in (1, 2, 3)),
    *(unary(name, dtypes=FLOATS) for name in ("reciprocal", "modf", "frexp", "nan_to_num")),
    *(unary(name, dtypes=(*INTEGERS, "bool")) for name in ("invert", "bitwise_not")),
    unary("fix", numpy_name="trunc"),
    unary("i0", dtypes=WIDE, nan=False),
    unary("spacing", dtypes=WIDE, smooth=False),
    unary("around", 1, dtypes=("float64", "int32")),
    unary("around", -1),
    unary("clip", 1, 3),
    unary("clip", 0.5, 2.5),
    unary("clip", None, 2),
    unary("full_like", 7),
    *map(binary, ("add", "multiply", "subtract", "true_divide", "divide", "floor_divide", "mod")),
    *map(binary, ("remainder", "fmod", "maximum", "minimum", "fmax", "fmin", "heaviside")),
    *map(binary, ("hypot", "arctan2", "copysign", "logaddexp")),
    *(binary(name, FLOATS) for name in ("power", "float_power")),
    *(binary(name, INTEGERS) for name in ("gcd", "lcm")),
    *(binary(f"bitwise_{name}", INTEGERS) for name in ("and", "or", "xor")),
    *(binary(name, EVERY, 1.5) for name in ("equal", "not_equal", "less", "less_equal", "greater")),
    *(binary(f"logical_{name}", EVERY) for name in ("and", "or", "xor")),
    binary("greater_equal", EVERY),
    Case("power", lambda np, x: (x**2, x**3, 2 ** abs(x)), ("int32", "int64", "float32")),
    Case("ldexp", lambda np, x: np.ldexp(x, 3), FLOATS),
    Case("divmod", lambda np, a, b: np.divmod(a, b)),
    Case("isclose", lambda np, a, b: (np.isclose(a, b), np.isclose(a, a, equal_nan=True))),
    Case("clip", lambda np, a, b: np.clip(a, b, 2)),
    Case("where", lambda np, a, b: (np.where(a > b, a, b), np.where(a > b, 0.5, b))),
    Case("select", lambda np, a, b: np.select([a > 1, b > 1], [a, b], 4)),
    Case("choose", lambda np, a, b: np.choose(a > b, [a, b])),
    Case("piecewise", lambda np, x: np.piecewise(x, [x < 0], [lambda v: v * v, 1]), FLOATS, 1,
         traced=False),
    *(
        unary(name, dtypes=EVERY, **how)
        for name in ("sum", "prod", "mean", "var", "std", "all", "any", "nansum", "nanprod")
        for how in ({}, {"axis": -1, "keepdims": True, "least_rank": 1}, {"axis": ()})
    ),
    *(
        unary(name, empty=False, **how)
        for name in ("max", "min", "amax", "amin", "argmax", "argmin", "ptp", "nanmax", "nanmin")
        for how in ({}, {"axis": -2, "least_rank": 2})
    ),
    *(
        unary(name, **how)
        for name in ("cumsum", "cumprod", "nancumsum", "nancumprod", "nanmean")
        for how in ({}, {"axis": -1, "least_rank": 1})
    ),
    unary("max", initial=1),
    unary("var", axis=(0, -1), ddof=1, least_rank=2),
    unary("trace", 1, -1, 0, least_rank=2),
    unary("diff", 2, least_rank=1),
    unary("diff", prepend=1, least_rank=1, empty=False, dtypes=("float64",)),
    unary("ediff1d", 1, 2, dtypes=FLOATS),
    unary("trapezoid", dx=0.5, axis=0, dtypes=WIDE, least_rank=1,
          numpy_name="trapezoid" if hasattr(numpy, "trapezoid") else "trapz"),
    unary("unwrap", dtypes=WIDE, least_rank=1, nan=False),
    unary("reshape", (-1, 1), empty=False),
    unary("reshape", (4, -1), order="F", least_rank=2, empty=False),
    unary("expand_dims", -1),
    unary("expand_dims", (0, -1)),
    unary("swapaxes", 0, -1, least_rank=1),
    unary("moveaxis", (0, 1), (-1, 0), least_rank=2),
    unary("rollaxis", -1, 1, least_rank=2),
    unary("roll", -7),
    unary("roll", (1, 5), (0, -1), least_rank=1),
    unary("flipud", least_rank=1),
    unary("fliplr", least_rank=2),
    *(unary("rot90", k, (-1, 0), least_rank=2) for k in (1, 2, -1)),
    unary("resize", (3, 7)),
    unary("tile", (2, 0, 1)),
    unary("tile", 2),
    unary("repeat", 2),
    unary("repeat", [0, 2, 1, 1], -1, least_rank=2, empty=False),
    unary("diag", -1, least_rank=1, most_rank=2),
    unary("diagonal", 1, -1, 0, least_rank=2),
    unary("tril", 1, least_rank=1),
    unary("triu", -1, least_rank=1),
    unary("pad", (1, 2), constant_values=(3, 4), least_rank=1),
    *(
        unary("pad", (2, 7), mode, least_rank=1, empty=False)
        for mode in ("constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum")
    ),
    unary("pad", 1, "mean", dtypes=WIDE, least_rank=1, empty=False),
    unary("pad", 1, "reflect", reflect_type="odd", dtypes=WIDE, least_rank=1, empty=False),
    unary("split", [1, 9], -1, least_rank=1),
    unary("array_split", 3, -1, least_rank=1),
    unary("hsplit", [2], least_rank=1),
    unary("vsplit", [1], least_rank=2),
    unary("dsplit", [-1], least_rank=3),
    *map(joining, ("stack", "vstack", "hstack", "dstack", "column_stack")),
    joining("concatenate", least_rank=1),
    Case("append", lambda np, a, b: np.append(a, b)),
    Case("broadcast_to", lambda np, x: np.broadcast_to(x, (2, *x.shape))),
    Case("broadcast_arrays", lambda np, a, b: np.broadcast_arrays(a[..., None], b[None]),
         most_rank=1),
    Case("meshgrid", lambda np, a, b: np.meshgrid(a, b), most_rank=1),
    Case("apply_along_axis", lambda np, x: np.apply_along_axis(lambda v: v[:2] * v[0], 0, x),
         least_rank=1, empty=False),
    Case("apply_over_axes", lambda np, x: np.apply_over_axes(np.sum, x, [0, -1]), FLOATS, 2),
    unary("take", [[0, -1], [1, 1]], -1, least_rank=1, empty=False),
    *(unary("take", [-9, 40], mode=mode, empty=False) for mode in ("wrap", "clip")),
    Case("take_along_axis", lambda np, x: np.take_along_axis(x, (x > 0).astype("int64") - 1, -1),
         least_rank=1),
    unary("nonzero", dtypes=EVERY, least_rank=1),
    Case("ix_", lambda np, x: x[np.ix_([0, 1], [2, 0])], least_rank=2, empty=False),
    Case("basic_index", lambda np, x: (x[None, ..., ::-2], x[1:], x[()]), least_rank=1),
    Case("integer_index", lambda np, x: (x[-1], x[:, 1], x[1, None, -2:]),
         least_rank=2, empty=False),
    Case("array_index",
         lambda np, x: (x[[1, 1], :, [0, -1]], x[:, [[0], [2]], [1, 3]], x[0, ..., [1]]),
         least_rank=3, empty=False),
    Case("mask_index", lambda np, x: x[x > 0], least_rank=1),
    Case("assign_slice", assigned(lambda x: (..., slice(None, None, -2))), least_rank=1),
    Case("assign_array", assigned(lambda x: [0, -1]), least_rank=1, empty=False),
    Case("assign_mask", assigned(lambda x: x > 0), least_rank=1),
]  # fmt: skip
