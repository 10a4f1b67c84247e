"""Rows for the operators that take positions from an array."""

import numpy as np
from operators.table import NUMBERS, Row


def whole(x):
    return x.astype(int)


def table_and_indices(d):
    return [d.normal(2, d.m, 3), d.integers(d.n, 2, low=-d.m, high=d.m + 3)]


def rows_and_columns(d):
    return [d.normal(d.n, d.m), d.integers(d.n, low=-1, high=d.m + 2)]


def picked(x, index):
    return x[range(len(x)), whole(index).clip(0, x.shape[1] - 1)]


def coordinates(d):
    return np.stack([d.integers(d.n, low=-2, high=2), d.integers(d.n, high=2)])


def written(x, indices, values):
    x = x.copy()
    x[tuple(whole(indices))] = values
    return x


def added(values, indices):
    x = np.zeros((2, 2, 3))
    np.add.at(x, tuple(whole(indices)), values)
    return x


def sequences(d):
    return [d.normal(d.m, d.n, 2), d.integers(d.n, low=1, high=d.m + 1)]


def batch_major(d):
    x, lengths = sequences(d)
    return [x.swapaxes(0, 1), lengths]


def masked(x, lengths):
    return np.where(np.arange(len(x))[:, None, None] < lengths[:, None], x, -1)


def reversed_within(x, lengths):
    x = x.copy()
    for number, length in enumerate(whole(lengths)):
        x[:length, number] = x[:length, number][::-1].copy()
    return x


LENGTHS = {"use_sequence_length": True}

ROWS = [
    *(
        Row(
            "take",
            table_and_indices,
            lambda x, i, mode=mode: x.take(whole(i), 1, mode=mode),
            {"axis": -2, "mode": mode},
            NUMBERS,
        )
        for mode in ("clip", "wrap")
    ),
    Row(
        "take",
        lambda d: [d.normal(2, d.m, 3), d.integers(d.n, high=d.m)],
        lambda x, i: x.take(whole(i), 1),
        {"axis": 1, "mode": "raise"},
    ),
    Row(
        "Embedding",
        lambda d: [d.integers(d.n, d.m, low=-1, high=7), d.normal(5, 8)],
        lambda i, weight: weight[whole(i).clip(0, 4)],
        {"input_dim": 5, "output_dim": 8},
    ),
    Row("pick", rows_and_columns, picked, dtypes=NUMBERS),
    Row(
        "pick",
        lambda d: [d.normal(d.m, d.n), d.integers(d.n, low=-9, high=9)],
        lambda x, i: picked(x.T, i % len(x))[None],
        {"axis": 0, "mode": "wrap", "keepdims": True},
    ),
    Row("batch_take", rows_and_columns, picked),
    Row(
        "fill_element_0index",
        lambda d: [d.normal(d.n, d.m), d.normal(d.n), d.integers(d.n, high=d.m)],
        lambda x, values, i: written(x, np.stack([np.arange(len(x)), i]), values),
    ),
    Row(
        "one_hot",
        lambda d: [d.integers(d.n, d.m, low=-1, high=6)],
        lambda i: np.where(i[..., None] == np.arange(4), 3, -1),
        {"depth": 4, "on_value": 3, "off_value": -1, "dtype": "int32"},
    ),
    Row(
        "_onehot_encode",
        lambda d: [d.integers(d.n, high=d.m), d.normal(d.n, d.m)],
        lambda i, like: np.eye(like.shape[1])[whole(i)],
        order=0,
    ),
    Row("gather_nd", lambda d: [d.normal(2, 2, d.m), coordinates(d)], lambda x, i: x[*whole(i)]),
    Row(
        "scatter_nd",
        lambda d: [d.normal(d.n, 3), coordinates(d)],
        lambda values, i: written(np.zeros((2, 2, 3)), i, values),
        {"shape": (2, 2, 3)},
    ),
    Row(
        "_backward_gather_nd",
        lambda d: [d.normal(d.n, 3), coordinates(d)],
        added,
        {"shape": (2, 2, 3)},
    ),
    Row(
        "_scatter_set_nd",
        lambda d: [d.normal(2, 2, 3), d.normal(d.n, 3), coordinates(d)],
        lambda x, values, i: written(x, i, values),
        {"shape": (2, 2, 3)},
    ),
    Row(
        "_contrib_index_copy",
        lambda d: [d.normal(5, d.m), d.integers(d.n, high=5), d.normal(d.n, d.m)],
        lambda x, i, values: written(x, i[None], values),
    ),
    Row(
        "_contrib_boolean_mask",
        lambda d: [d.normal(d.n, d.m), np.arange(d.n) % 3],
        lambda x, flags: x[flags != 0],
    ),
    Row(
        "_ravel_multi_index",
        lambda d: [d.integers(2, d.n, high=4)],
        lambda i: np.ravel_multi_index(whole(i), (4, 5)),
        {"shape": (-1, 5)},
        order=0,
    ),
    Row(
        "_unravel_index",
        lambda d: [d.integers(d.n, d.m, high=24)],
        lambda i: np.stack(np.unravel_index(whole(i), (2, 3, 4))),
        {"shape": (2, 3, 4)},
        order=0,
    ),
    Row("SequenceMask", sequences, masked, LENGTHS | {"value": -1}),
    Row(
        "SequenceMask",
        batch_major,
        lambda x, lengths: masked(x.swapaxes(0, 1), lengths).swapaxes(0, 1),
        LENGTHS | {"value": -1, "axis": 1},
    ),
    Row("SequenceLast", sequences, lambda x, n: x[whole(n) - 1, range(len(n))], LENGTHS),
    Row(
        "SequenceLast",
        batch_major,
        lambda x, n: x[range(len(n)), whole(n) - 1],
        LENGTHS | {"axis": 1},
    ),
    Row("SequenceLast", lambda d: sequences(d)[:1], lambda x: x[-1]),
    Row("SequenceReverse", sequences, reversed_within, LENGTHS),
    Row("SequenceReverse", lambda d: sequences(d)[:1], lambda x: x[::-1]),
]
