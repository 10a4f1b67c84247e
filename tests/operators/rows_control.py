"""Rows for the loops and the branch, whose attributes come from symbols."""

import numpy as np
from operators.table import Row

import mxnet as mx

x, s, w, limit = map(mx.sym.var, ("x", "s", "w", "limit"))


def attributes(symbol):
    ((node, _),) = symbol.handle
    return {**node.attrs, "_subgraphs": node.subgraphs}


def foreach(sequence, state, weight):
    values = np.zeros_like(sequence)
    for step, item in enumerate(sequence):
        values[step], state = item * state, np.tanh(item + state @ weight)
    return values, state


def count_to(count, limit, state, weight):
    values = np.zeros((4, *state.shape))
    while count < limit:
        values[int(count[0])], state, count = state, np.tanh(state @ weight), count + 1
    return values, count, state


FOREACH, _ = mx.sym.contrib.foreach(lambda x, s: (x * s, mx.sym.tanh(x + mx.sym.dot(s, w))), x, s)
WHILE, _ = mx.sym.contrib.while_loop(
    lambda i, s: i < limit, lambda i, s: (s, [i + 1, mx.sym.tanh(mx.sym.dot(s, w))]), [x, s], 4
)
COND = mx.sym.contrib.cond(limit, lambda: mx.sym.log(x) * s, lambda: mx.sym.exp(s))

ROWS = [
    Row(
        "_foreach",
        lambda d: [d.normal(d.n, d.m, 2), d.normal(d.m, 2), d.normal(2, 2)],
        foreach,
        attributes(FOREACH),
    ),
    *(
        Row(
            "_while_loop",
            lambda d, steps=steps: [
                np.zeros(1, d.dtype),
                np.full(1, steps, d.dtype),
                d.normal(d.n, d.m),
                d.normal(d.m, d.m) / 2,
            ],
            count_to,
            attributes(WHILE),
            wrt=(2, 3),
        )
        for steps in (0, 3)
    ),
    Row(
        "_cond",
        lambda d: [np.ones(1, d.dtype), d.positive(d.n, d.m), d.normal(d.n, d.m)],
        lambda _, x, s: np.log(x) * s,
        attributes(COND),
        wrt=(1, 2),
    ),
    Row(  # The branch that is not taken would give NaN.
        "_cond",
        lambda d: [np.zeros(1, d.dtype), -d.positive(d.n, d.m), d.normal(d.n, d.m)],
        lambda _, x, s: np.exp(s),
        attributes(COND),
        wrt=(1, 2),
    ),
]
