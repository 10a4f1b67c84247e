"""Operators on bytes. Ranges are chosen so that 1 stands for a power of two, and NumPy is exact."""

import numpy as np
from operators.table import Row
from scipy.special import expit

_TOP = 2.0**31


def _row(name, inputs, reference, attributes=None, **options):
    options = {"dtypes": ("float32",), "order": 0} | options
    return Row(f"_contrib_{name}", inputs, reference, attributes or {}, **options)


def _bytes(d, *shape, dtype="int8"):
    low, high = (-127, 128) if dtype == "int8" else (0, 256)
    return d.integers(*shape, low=low, high=high, dtype=dtype)


def _range(limit):
    return [np.array(np.atleast_1d(end), "float32") for end in (-limit, limit)]


def _round(x, low=-127, high=127):
    return np.clip(np.rint(x), low, high)


def _with(limit, x):
    return [x, *_range(limit)]


def _reals(d):
    return [d.normal(d.n, d.m).astype("float32") * 40]


def _convolved(x, weight, bias, *_):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(int), 2, axis=2)
    total = np.einsum("ncpk,fck->nfp", windows, weight.astype(int))
    return _with(_TOP * 2, total + 2 * bias.astype(int)[:, None])


def _lstm_step(x, parameters, state, cell, scale, shift):
    real, width = (x[0] - shift) / scale, x.shape[2]
    into, across, first, second = np.split(parameters, np.cumsum([8 * width, 16, 8]))
    gates = real @ into.reshape(8, width).T + state[0] @ across.reshape(8, 2).T + first + second
    admit, keep, candidate, emit = np.split(gates, 4, 1)
    return (expit(emit) * np.tanh(expit(keep) * cell[0] + expit(admit) * np.tanh(candidate)))[None]


def _best_threshold(counts, edges):
    """Every candidate, spelled out bin by bin."""
    found = []
    for first in range((len(counts) - 3) // 2 + 1):
        kept = counts[first : len(counts) - first]
        p, q = kept.copy(), np.zeros(len(kept))
        p[0] += counts[:first].sum()
        p[-1] += counts[len(counts) - first :].sum()
        for level in range(3):
            part = slice(len(kept) * level // 3, len(kept) * (level + 1) // 3)
            q[part] = kept[part].mean()
        found.append(((p * np.log(p / q)).sum() / counts.sum(), edges[len(counts) - first]))
    return min(found)[::-1]


def _histogram(d):
    edges = np.linspace(-4, 4, 4 * d.m + 2)
    counts = 1000 * np.exp(-np.abs(edges[1:] + edges[:-1]) * 2) + d.uniform(4 * d.m + 1) + 1
    return [counts.astype(d.dtype), edges.astype(d.dtype)]


def _pair(d):
    return [_bytes(d, d.n, d.m), _bytes(d, d.n, d.m), *_range(127), *_range(254)]


_CALIBRATED = {"min_calib_range": -254, "max_calib_range": 100}

ROWS = [
    _row("quantize", lambda d: [*_reals(d), *_range(63.5)],
         lambda x, *_: _with(63.5, _round(2 * x)), {"out_type": "int8"}),
    _row("quantize", lambda d: [*_reals(d), *_range(63.75)],
         lambda x, *_: _with(63.75, _round(2 * x + 127.5, 0, 255))),
    _row("quantize_v2", _reals, lambda x: _with(254, _round(x / 2)), _CALIBRATED),
    _row("quantize_v2", _reals, lambda x: [_round(x, 0, 255), 0, 255],
         {"min_calib_range": 3, "max_calib_range": 255, "out_type": "auto"}),
    _row("quantize_v2", _reals,
         lambda x: _with(top := abs(x).max(initial=0), _round(x * 127 / top))),
    _row("quantize_asym", _reals, lambda x: [_round(2 * x + 55, 0, 255), 2, 55],
         {"min_calib_range": -27.5, "max_calib_range": 100}),
    _row("dequantize", lambda d: _with(254, _bytes(d, d.n, d.m)), lambda x, *_: x * 2.0),
    _row("dequantize", lambda d: _with(255, _bytes(d, d.n, d.m, dtype="uint8")),
         lambda x, *_: x * 2.0 - 255),
    _row("requantize", lambda d: _with(_TOP, _bytes(d, d.n, d.m).astype("int32") * 3),
         lambda x, *_: _with(254, _round(x / 2)), _CALIBRATED),
    _row("quantized_conv",
         lambda d: [_bytes(d, d.n, 5, d.m, dtype="uint8"), _bytes(d, 6, 5, 2), _bytes(d, 6),
                    *_range(255), *_range(254), *_range(508)],
         _convolved, {"kernel": (2,), "num_filter": 6}),
    _row("quantized_fully_connected",
         lambda d: [_bytes(d, d.n, d.m), _bytes(d, 2, d.m), *_range(127),
                    *_range(254)],
         lambda x, w, *_: _with(_TOP * 2, x.astype(int) @ w.T.astype(int)),
         {"num_hidden": 2, "no_bias": True}),
    _row("quantized_pooling", lambda d: _with(9, _bytes(d, d.n, d.m, 4)),
         lambda x, *_: _with(9, _round(x.mean(2, keepdims=True))),
         {"kernel": (4,), "pool_type": "avg"}),
    _row("quantized_pooling", lambda d: _with(9, _bytes(d, d.n, d.m, 4)),
         lambda x, *_: _with(9, x.max(2, keepdims=True)), {"kernel": (4,)}),
    _row("quantized_act", lambda d: _with(9, _bytes(d, d.n, d.m)),
         lambda x, *_: _with(9, np.maximum(x, 0)), {"act_type": "relu"}),
    _row("quantized_flatten", lambda d: _with(9, _bytes(d, d.n, d.m, 2)),
         lambda x, *_: _with(9, x.reshape(len(x), 2 * x.shape[1]))),
    _row("quantized_batch_norm",
         lambda d: [_bytes(d, d.n, d.m), *(d.integers(d.m, high=4) for _ in range(3)),
                    np.full(d.m, 4, d.dtype), *_range(127)],
         lambda x, gamma, beta, mean, *_: _with(254, _round(((x - mean) * gamma / 2 + beta) / 2)),
         {"eps": 0, "fix_gamma": False, **_CALIBRATED}),
    _row("quantized_embedding", lambda d: [d.integers(d.n, high=5), *_with(9, _bytes(d, 5, 3))],
         lambda at, table, *_: _with(9, table[at.astype(int)]), {"input_dim": 5, "output_dim": 3}),
    _row("quantized_elemwise_add", _pair, lambda a, b, *_: _with(254, _round(a / 2 + b)),
         _CALIBRATED),
    _row("quantized_elemwise_add", lambda d: [*_pair(d)[:2], *_range(127), *_range(127)], None,
         check=lambda results, a, b, *_: np.testing.assert_allclose(
             results[0] * (float(results[2][0]) / _TOP), a + b.astype(int), atol=1e-4)),
    _row("quantized_elemwise_mul", _pair, lambda a, b, *_: _with(2 * _TOP, a * b.astype(int))),
    _row("quantized_elemwise_mul", _pair, lambda a, b, *_: 2.0 * a * b,
         {"enable_float_output": True}),
    _row("quantized_concat", _pair,
         lambda a, b, *_: _with(254, np.concatenate([_round(a / 2), b], 1)), {"num_args": 2}),
    _row("quantized_rnn",
         lambda d: [_bytes(d, 1, d.n, d.m, dtype="uint8"), d.normal(8 * d.m + 32),
                    d.normal(1, d.n, 2), d.normal(1, d.n, 2), _range(64)[1], _range(100)[1]],
         _lstm_step, {"mode": "lstm", "state_size": 2, "num_layers": 1}, empty=False),
    _row("calibrate_entropy", _histogram, _best_threshold, {"num_quantized_bins": 3}),
    _row("intgemm_maxabsolute", _reals, lambda x: abs(x).max(initial=0)),
    _row("intgemm_prepare_data", lambda d: [*_reals(d), _range(63.5)[1]],
         lambda x, _: _round(2 * x)),
    _row("intgemm_prepare_weight", lambda d: [*_reals(d), _range(63.5)[1]],
         lambda x, _: _round(2 * x)),
    _row("intgemm_take_weight",
         lambda d: [_bytes(d, 5, d.m), d.integers(d.n, high=5, dtype="int32")],
         lambda weight, rows: weight[rows]),
    _row("intgemm_fully_connected",
         lambda d: [_bytes(d, d.n, d.m), _bytes(d, 6, d.m), _range(0.5)[1],
                    d.normal(6).astype("float32")],
         lambda x, w, scale, bias: x.astype(int) @ w.T.astype(int) * scale + bias,
         {"num_hidden": 6}),
]  # fmt: skip
