"""Rows for the recurrent layers, CTC, attention and the Hawkes likelihood."""

import itertools
from functools import partial

import numpy as np
from operators.table import FLOATS, Row
from scipy.special import expit, softmax

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
HIDDEN = 3


def cell(mode, x, h, c, wx, wh, wr, bx, bh, clip):
    ax, ah = wx @ x + bx, wh @ h + bh
    if mode == "gru":
        (xr, xz, xn), (hr, hz, hn) = np.split(ax, 3), np.split(ah, 3)
        z = expit(xz + hz)
        return z * h + (1 - z) * np.tanh(xn + expit(xr + hr) * hn), c
    if mode != "lstm":
        return (np.tanh(ax + ah) if mode == "rnn_tanh" else np.maximum(ax + ah, 0)), c
    i, f, g, o = np.split(ax + ah, 4)
    c = np.clip(expit(f) * c + expit(i) * np.tanh(g), *clip)
    return wr @ (expit(o) * np.tanh(c)), c


def recurrent(mode, layers=1, ways=1, projection=None, lengths=False, clip=(-np.inf, np.inf)):
    rows, width, cells = GATES[mode] * HIDDEN, projection or HIDDEN, layers * ways

    def shapes(features):
        for number in range(cells):
            yield rows, features if number < ways else ways * width
            yield rows, width
            yield projection or 0, HIDDEN
        yield from [(rows,)] * (2 * cells)

    def inputs(d):
        size = sum(np.prod(shape) for shape in shapes(2))
        arrays = [d.normal(d.m, d.n, 2), d.normal(size) / 2, d.normal(cells, d.n, width)]
        arrays += [d.normal(cells, d.n, HIDDEN)] * (mode == "lstm")
        return arrays + [d.integers(d.n, high=d.m + 1)] * lengths

    def reference(x, vector, h, *others):
        (time, batch, features), h = x.shape, h.copy()
        c = others[0].copy() if mode == "lstm" else np.zeros_like(h)
        ends = others[-1].astype(int) if lengths else [time] * batch
        cuts = np.cumsum([np.prod(shape) for shape in shapes(features)])
        parts = [p.reshape(shape) for p, shape in zip(np.split(vector, cuts), shapes(features))]
        for layer in range(layers):
            y = np.zeros((time, batch, ways, width))
            for way, n in itertools.product(range(ways), range(batch)):
                k = layer * ways + way
                wx, wh, wr = parts[3 * k : 3 * k + 3]
                weights = wx, wh, wr if projection else np.eye(HIDDEN)
                biases = parts[3 * cells + 2 * k :][:2]
                for t in range(ends[n])[:: -1 if way else 1]:
                    h[k, n], c[k, n] = cell(
                        mode, x[t, n], h[k, n], c[k, n], *weights, *biases, clip
                    )
                    y[t, n, way] = h[k, n]
            x = y.reshape(time, batch, ways * width)
        return [x, h, c] if mode == "lstm" else [x, h]

    attributes = {
        "mode": mode,
        "state_size": HIDDEN,
        "num_layers": layers,
        "bidirectional": ways == 2,
        "state_outputs": True,
        "projection_size": projection,
        "use_sequence_length": lengths,
    }
    if np.isfinite(clip[0]):
        attributes |= {"lstm_state_clip_min": clip[0], "lstm_state_clip_max": clip[1]}
    return Row("RNN", inputs, reference, attributes, FLOATS, large=(64, 256))


def ctc(data, label, data_lengths=None, label_lengths=None, *, blank):
    """By a transition matrix over the label with its blanks, in plain probabilities."""
    losses, chances = [], softmax(data, axis=2) if data.size else data
    for n, symbols in enumerate(label.astype(int)):
        if label_lengths is None:
            symbols = list(itertools.takewhile(lambda s: s != blank, symbols))
        else:
            symbols = symbols[: int(label_lengths[n])]
        states = [blank, *(s for symbol in symbols for s in (symbol, blank))]
        moves = np.eye(len(states)) + np.eye(len(states), k=1)
        for s in range(1, len(states) - 2, 2):
            moves[s, s + 2] = states[s] != states[s + 2]
        reached = np.eye(len(states))[0]
        for t in range(len(data) if data_lengths is None else int(data_lengths[n])):
            reached = reached @ moves * chances[t, n, states]
        losses.append(-np.log(reached[-2:].sum()))
    return np.array(losses)


def by_head(x, parts, part):
    time, batch, width = x.shape
    return x.reshape(time, batch, 2, parts, width // (2 * parts))[:, :, :, part]


def scores(queries, keys):
    result = np.einsum("qnhd,knhd->nhqk", queries, keys) / np.sqrt(queries.shape[-1])
    return result.reshape(2 * queries.shape[1], len(queries), len(keys))


def mix(values, attention):
    time, batch, _, size = values.shape
    weights = attention.reshape(batch, 2, attention.shape[1], time)
    return np.einsum("nhqk,knhd->qnhd", weights, values).reshape(weights.shape[2], batch, 2 * size)


def hawkes_inputs(d):
    rates = [d.positive(d.n, 2), d.uniform(2), d.positive(2), d.positive(d.n, 2)]
    events = [d.positive(d.n, d.m), d.integers(d.n, d.m, high=2, dtype="int32")]
    return [*rates, *events, d.integers(d.n, high=d.m + 1), d.positive(d.n) + 2 * d.m]


def hawkes(lda, alpha, beta, state, lags, marks, lengths, horizon):
    totals, final = np.zeros(len(lda)), np.zeros_like(state)
    for n, k in np.ndindex(lda.shape):
        count = int(lengths[n])
        times = np.cumsum(lags[n, :count])[marks[n, :count] == k]
        *memories, final[n, k] = (
            state[n, k] * np.exp(-beta[k] * t) + np.exp(-beta[k] * (t - times[times < t])).sum()
            for t in (*times, horizon[n])
        )
        totals[n] += np.log(lda[n, k] + alpha[k] * beta[k] * np.array(memories)).sum()
        totals[n] -= lda[n, k] * horizon[n] + alpha[k] * (state[n, k] + len(times) - final[n, k])
    return totals, final


ROWS = [
    recurrent("rnn_relu"),
    recurrent("rnn_tanh", ways=2),
    recurrent("gru", layers=2, lengths=True),
    recurrent("lstm", layers=2, ways=2, projection=2, lengths=True),
    recurrent("lstm", clip=(-0.4, 0.5)),
    Row(
        "CTCLoss",
        lambda d: [d.normal(d.m, d.n, 3), d.integers(d.n, 2, high=3)],
        partial(ctc, blank=0),
    ),
    Row(
        "CTCLoss",
        lambda d: [
            d.normal(d.m + 2, d.n, 3),
            d.integers(d.n, 3, high=2, dtype="int32"),
            d.integers(d.n, low=5, high=d.m + 3),
            d.integers(d.n, high=4),
        ],
        partial(ctc, blank=-1),
        {"use_data_lengths": True, "use_label_lengths": True, "blank_label": "last"},
    ),
    Row(
        "_contrib_interleaved_matmul_selfatt_qk",
        lambda d: [d.normal(d.m, d.n, 18)],
        lambda x: scores(by_head(x, 3, 0), by_head(x, 3, 1)),
        {"heads": 2},
    ),
    Row(
        "_contrib_interleaved_matmul_selfatt_valatt",
        lambda d: [d.normal(d.m, d.n, 18), d.uniform(2 * d.n, d.m, d.m)],
        lambda x, attention: mix(by_head(x, 3, 2), attention),
        {"heads": 2},
    ),
    Row(
        "_contrib_interleaved_matmul_encdec_qk",
        lambda d: [d.normal(5, d.n, 6), d.normal(d.m, d.n, 12)],
        lambda queries, x: scores(by_head(queries, 1, 0), by_head(x, 2, 0)),
        {"heads": 2},
    ),
    Row(
        "_contrib_interleaved_matmul_encdec_valatt",
        lambda d: [d.normal(d.m, d.n, 12), d.uniform(2 * d.n, 5, d.m)],
        lambda x, attention: mix(by_head(x, 2, 1), attention),
        {"heads": 2},
    ),
    Row("_contrib_hawkesll", hawkes_inputs, hawkes),
]
