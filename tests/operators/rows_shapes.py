"""Rows for the operators that make, reshape, cut, join and repeat arrays."""

from functools import partial

import numpy as np
from operators.table import NUMBERS, Row


def nothing(d):
    return []


def matrix(d):
    return [d.normal(d.n, d.m)]


def cube(d):
    return [d.normal(d.n, 6, d.m)]


def column(d):
    return [d.normal(d.n, 1, d.m)]


def image(d):
    return [d.normal(d.n, 2, 3, d.m)]


def made(name, expected, **attributes):
    return Row(name, nothing, lambda: expected, attributes)


def reshape(sizes, **attributes):
    return Row("Reshape", cube, lambda x: x.reshape(sizes(*x.shape)), attributes, empty=False)


def assigned(x, values):
    x = x.copy()
    x[1:, ::-2] = values
    return x


def padded(mode, **attributes):
    widths = (0, 0), (0, 0), (1, 2), (2, 0)
    constant = {"constant_values": 1.5} if attributes else {}
    attributes |= {"mode": mode, "pad_width": sum(widths, ())}
    return Row("Pad", image, lambda x: np.pad(x, widths, mode, **constant), attributes)


def to_depth(x):
    return np.concatenate([x[..., i::2, j::2] for i in range(2) for j in range(2)], 1)


def to_space(x):
    n, channels, height, width = x.shape
    result = np.empty((n, channels // 4, 2 * height, 2 * width))
    for number, part in enumerate(np.split(x, 4, 1)):
        result[..., number // 2 :: 2, number % 2 :: 2] = part
    return result


REGION = {"begin": (1, None), "end": (None, None), "step": (1, -2)}

ROWS = [
    made("_zeros", np.zeros((2, 3)), shape=(2, 3)),
    made("_zeros_without_dtype", np.zeros(3), shape=3),
    made("_ones", np.ones((2, 3)), shape=(2, 3), dtype="int8"),
    made("_full", np.full(2, 2**53 + 1), shape=2, value=2**53 + 1, dtype="int64"),
    made("_arange", np.arange(5), start=5),
    made("_arange", np.arange(3, 1, -0.3).repeat(2), start=3, stop=1, step=-0.3, repeat=2),
    made("_linspace", np.linspace(1, -2, 7), start=1, stop=-2, num=7),
    made("_linspace", np.linspace(1, 2, 4, False), start=1, stop=2, num=4, endpoint=False),
    made("_linspace", np.ones(1), start=1, stop=2, num=1),
    made("_eye", np.eye(3, 4, -1), N=3, M=4, k=-1),
    Row("zeros_like", matrix, np.zeros_like, dtypes=NUMBERS),
    Row("ones_like", matrix, np.ones_like, dtypes=NUMBERS),
    Row("shape_array", cube, lambda x: np.array(x.shape), order=0),
    Row("size_array", cube, np.size, order=0),
    Row("_contrib_arange_like", matrix, lambda x: np.arange(x.size).reshape(x.shape)),
    Row(
        "_contrib_arange_like",
        matrix,
        lambda x: 1 + np.arange(len(x)) // 2 * 0.5,
        {"axis": -2, "start": 1, "step": 0.5, "repeat": 2},
    ),
    Row(
        "_contrib_index_array",
        cube,
        lambda x: np.stack(np.indices(x.shape)[[2, 0]], -1),
        {"axes": (-1, 0)},
        order=0,
    ),
    reshape(lambda n, c, m: (n, c * m), shape=(0, -1)),
    reshape(lambda n, c, m: (n * c, m, 1), shape=(-3, -2, 1)),
    reshape(lambda n, c, m: (n, 2, 3, m), shape=(0, -4, -1, 3, -2)),
    reshape(lambda n, c, m: (n * c, m), shape=(-1, 0), reverse=True),
    reshape(lambda n, c, m: (n, 3, 2 * m), target_shape=(9, 3, 0), keep_highest=True),
    Row(
        "reshape_like",
        lambda d: [*cube(d), d.normal(5, 2, 3)],
        lambda x, like: x.reshape(len(x), 2, 3, x.shape[2]),
        {"lhs_begin": 1, "lhs_end": -1, "rhs_begin": -2},
    ),
    Row("Flatten", cube, lambda x: x.reshape(len(x), 6 * x.shape[2])),
    Row("expand_dims", matrix, lambda x: x[:, None], {"axis": -2}),
    Row("squeeze", column, np.squeeze),
    Row("squeeze", column, np.squeeze, {"axis": -2}),
    Row("transpose", cube, np.transpose, dtypes=NUMBERS),
    Row("transpose", cube, lambda x: x.transpose(1, 2, 0), {"axes": (1, -1, 0)}),
    Row("SwapAxis", cube, lambda x: x.swapaxes(1, 2), {"dim1": 1, "dim2": -1}),
    Row(
        "depth_to_space",
        lambda d: [d.normal(d.n, 8, 2, d.m)],
        to_space,
        {"block_size": 2},
        empty=False,
    ),
    Row(
        "space_to_depth",
        lambda d: [d.normal(d.n, 2, 4, 2 * d.m)],
        to_depth,
        {"block_size": 2},
        empty=False,
    ),
    Row("slice", cube, lambda x: x[1:, ::-2], REGION, NUMBERS),
    Row("slice_axis", cube, lambda x: x[..., 1:-1], {"axis": -1, "begin": 1, "end": -1}),
    Row(
        "slice_like",
        lambda d: [*cube(d), d.normal(1, 2, d.m - 1)],
        lambda x, like: x[:, :2, :-1],
        {"axes": (1, -1)},
    ),
    Row("_slice_assign", lambda d: [*cube(d), d.normal(max(d.n - 1, 0), 3, d.m)], assigned, REGION),
    Row("_slice_assign_scalar", cube, partial(assigned, values=7), REGION | {"scalar": 7}, NUMBERS),
    Row("diag", lambda d: [d.normal(d.n)], partial(np.diag, k=1), {"k": 1}, large=(1024, 1)),
    Row("diag", lambda d: [d.normal(d.n)], partial(np.diag, k=-2), {"k": -2}, large=(1024, 1)),
    Row("diag", matrix, partial(np.diag, k=2), {"k": 2}, empty=False),
    Row(
        "diag",
        cube,
        lambda x: x.diagonal(-1, 2, 0),
        {"k": -1, "axis1": -1, "axis2": 0},
        empty=False,
    ),
    Row("Concat", lambda d: cube(d) + column(d), lambda *x: np.hstack(x), {"num_args": 2}, NUMBERS),
    Row(
        "_rnn_param_concat",
        lambda d: [d.normal(d.n), d.normal(d.m)],
        lambda *x: np.hstack(x),
        {"num_args": 2, "dim": 0},
    ),
    Row(
        "stack",
        lambda d: matrix(d) + matrix(d),
        lambda *x: np.dstack(x),
        {"num_args": 2, "axis": -1},
    ),
    Row("SliceChannel", cube, lambda x: np.split(x, 3, 1), {"num_outputs": 3}),
    Row(
        "SliceChannel",
        cube,
        lambda x: list(x.swapaxes(0, 1)),
        {"num_outputs": 6, "axis": -2, "squeeze_axis": True},
    ),
    Row("_split_v2", cube, lambda x: np.split(x, (1, 4), 1), {"indices": (0, 1, 4)}),
    Row("_split_v2", cube, lambda x: np.array_split(x, 4, 1), {"indices": (), "sections": 4}),
    Row("broadcast_to", column, lambda x: x.repeat(3, 1), {"shape": (0, 3, 0)}),
    Row("broadcast_axis", column, lambda x: x.repeat(3, 1), {"axis": -2, "size": 3}),
    Row("broadcast_like", lambda d: column(d) + cube(d), lambda x, like: x.repeat(6, 1)),
    Row(
        "broadcast_like",
        lambda d: [*column(d), d.normal(5)],
        lambda x, like: x.repeat(5, 1),
        {"lhs_axes": 1, "rhs_axes": -1},
    ),
    Row("tile", matrix, lambda x: np.tile(x, (2, 1, 3)), {"reps": (2, 1, 3)}),
    Row("tile", cube, lambda x: np.tile(x, 2), {"reps": 2}),
    Row("repeat", matrix, lambda x: x.repeat(2), {"repeats": 2}),
    Row("repeat", matrix, lambda x: x.repeat(3, 0), {"repeats": 3, "axis": -2}),
    Row("reverse", cube, lambda x: x[::-1, :, ::-1], {"axis": (0, -1)}),
    padded("constant", constant_value=1.5),
    padded("edge"),
    padded("reflect"),
]
