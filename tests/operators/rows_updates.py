"""Rows for the optimizer steps. A reference gives the new weight, then the new states."""

import numpy as np
from operators.table import Row

LR, WD, SCALE, CLIP, MOMENTUM, T = 0.1, 0.05, 0.7, 0.6, 0.8, 3
B1, B2, EPS, ETA = 0.85, 0.95, 1e-3, 0.9
PREPARE = {"rescale_grad": SCALE, "clip_gradient": CLIP}
COMMON = {"lr": LR, "wd": WD, **PREPARE}
MOMENTS = {"beta1": B1, "beta2": B2, "epsilon": EPS}
BOUNDS = {"lower_bound": 0.5, "upper_bound": 1.5}
LRS, WDS = (0.1, 0.3), (0.05, 0.0)


def clip(g):
    return np.clip(g, -CLIP, CLIP)


def sgd(w, g, lr=LR, wd=WD):
    return [w - lr * (clip(g * SCALE) + wd * w)]


def sgd_mom(w, g, mom, lr=LR, wd=WD):
    mom = MOMENTUM * mom - lr * (clip(g * SCALE) + wd * w)
    return [w + mom, mom]


def nag(w, g, mom):
    new = sgd_mom(w, g, mom)[1]
    return [w - MOMENTUM * mom + (1 + MOMENTUM) * new, new]


def signum(w, g, mom):
    mom = MOMENTUM * mom - (1 - MOMENTUM) * (clip(g * SCALE) + WD * w)
    return [(1 - LR * 0.2) * w + LR * np.sign(mom), mom]


def moments(g, mean, var):
    return B1 * mean + (1 - B1) * g, B2 * var + (1 - B2) * g**2


def adam(w, g, mean, var):
    mean, var = moments(clip(g * SCALE + WD * w), mean, var)
    return [w - LR * mean / (var**0.5 + EPS), mean, var]


def adamw(w, g, mean, var, lr=LR, wd=WD):
    mean, var = moments(clip(g * 0.5), mean, var)
    return [w - ETA * (lr * mean / (var**0.5 + EPS) + wd * w), mean, var]


def lamb_direction(w, g, mean, var, wd=WD):
    mean, var = moments(clip(g * SCALE), mean, var)
    return [mean / (1 - B1**T) / ((var / (1 - B2**T)) ** 0.5 + EPS) + wd * w, mean, var]


def lamb_move(w, g, r1=2.0, r2=0.5, lr=LR):
    return [w - lr * (np.clip(r1, 0.5, 1.5) / r2 if r2 else 1) * g]


def lamb(w, g, mean, var, lr, wd):
    g, mean, var = lamb_direction(w, g, mean, var, wd)
    return [*lamb_move(w, g, np.linalg.norm(w), np.linalg.norm(g), lr), mean, var]


def ftml(w, g, d, v, z):
    g = clip(g * SCALE + WD * w)
    z, v = moments(g, z, v)
    new_d = (1 - B1**T) / LR * ((v / (1 - B2**T)) ** 0.5 + EPS)
    z = z - (new_d - B1 * d) * w
    return [-z / new_d, new_d, v, z]


def ftrl(w, g, z, n):
    g = clip(g * SCALE)
    z, n = z + g - ((n + g**2) ** 0.5 - n**0.5) * w / LR, n + g**2
    return [(np.sign(z) * 0.9 - z) / ((1 + n**0.5) / LR + WD) * (abs(z) > 0.9), z, n]


def rmsprop(w, g, n):
    g = clip(g * SCALE + WD * w)
    n = 0.95 * n + 0.05 * g**2
    return [np.clip(w - LR * g / (n + 1e-8) ** 0.5, -1, 1), n]


def centered_rmsprop(w, g, n, mean, delta):
    g = clip(g * SCALE + WD * w)
    n, mean = 0.95 * n + 0.05 * g**2, 0.95 * mean + 0.05 * g
    delta = 0.9 * delta - LR * g / (n - mean**2 + 1e-8) ** 0.5
    return [w + delta, n, mean, delta]


def adagrad(w, g, history):
    g = clip(g * SCALE)
    return [w - LR * (g / (history + g**2 + 1e-7) ** 0.5 + WD * w), history + g**2]


def group_adagrad(w, g, history):
    g = clip(g * SCALE)
    history = history + (g**2).mean(1, keepdims=True)
    return [w - LR * g / (history + 1e-5) ** 0.5, history]


def group(d, states, mixed, shape):
    pair = [d.normal(*shape), d.normal(*shape)]
    kept = [d.positive(*shape) for _ in range(states + mixed)]
    if not mixed:
        return pair + kept
    return [x.astype("f4") if x.itemsize > 4 else x for x in pair] + [x.astype("f4") for x in kept]


def through_master(rule):
    def reference(weight, grad, *rest, **settings):
        results = rule(rest[-1], grad, *rest[:-1], **settings)
        return [*results, results[0]]

    return reference


def row(name, inputs, reference, attributes, updated=()):
    dtypes = ("float32", "float16") if "mp_" in name else ("float64", "float32", "float16")
    return Row(name, inputs, reference, attributes, dtypes, order=0, updated=tuple(updated))


def single(name, rule, states, attributes, shared=lambda d: []):
    mixed = "mp_" in name
    width, rule = 2 + states + mixed, through_master(rule) if mixed else rule
    return row(
        name,
        lambda d: group(d, states, mixed, (d.n, d.m)) + shared(d),
        lambda *arrays: rule(*arrays[:width]),
        attributes,
        range(2, width),
    )


def multiple(name, rule, states, attributes, shared=lambda d: []):
    mixed = "mp_" in name
    width, rule = 2 + states + mixed, through_master(rule) if mixed else rule

    def inputs(d):
        return group(d, states, mixed, (d.n, d.m)) + group(d, states, mixed, (d.m,)) + shared(d)

    def reference(*arrays):
        a, b = (rule(*arrays[i * width :][:width], lr=LRS[i], wd=WDS[i]) for i in (0, 1))
        return [a[0], b[0], *a[1:], *b[1:]]

    return row(name, inputs, reference, attributes, [i for i in range(2 * width) if i % width > 1])


def half_scale(d):
    return [np.float32([0.5])]


def loaded(d):
    return [np.array(LRS), np.array(WDS)]


def norms(d):
    return [np.array([2.0], d.dtype), np.array([0.5], d.dtype)]


def arrays(d):
    return [d.normal(d.n, d.m), d.normal(d.m)]


def lars(lrs, weights, grads, wds):
    factor = ETA * weights**0.5 / (grads**0.5 * SCALE + wds * weights**0.5 + EPS)
    return lrs * np.where(weights * grads > 0, factor, 1)


MOVING = {"momentum": MOMENTUM}
LISTS, TWO = {"lrs": LRS, "wds": WDS}, {"num_weights": 2}
ADAMW = {"clip_gradient": CLIP, **MOMENTS}
PHASE1 = {"t": T, "wd": WD, **MOMENTS, **PREPARE}
LAMB = {"learning_rates": LRS, "wds": WDS, "step_count": (T, T), "num_tensors": 2}

ROWS = [
    single("signsgd_update", lambda w, g: (1 - LR * WD) * w - LR * np.sign(g), 0, COMMON),
    single("signum_update", signum, 1, COMMON | MOVING | {"wd_lh": 0.2}),
    single("adam_update", adam, 2, COMMON | MOMENTS),
    single(
        "ftml_update",
        ftml,
        3,
        {"lr": LR, "wd": WD, "t": T, "rescale_grad": SCALE, "clip_grad": CLIP, **MOMENTS},
    ),
    single("ftrl_update", ftrl, 2, COMMON | {"lamda1": 0.9}),
    single("rmsprop_update", rmsprop, 1, COMMON | {"clip_weights": 1.0}),
    row(
        "rmspropalex_update",
        lambda d: [x + 5 * (i == 2) for i, x in enumerate(group(d, 3, False, (d.n, d.m)))],
        centered_rmsprop,
        COMMON,
        (2, 3, 4),
    ),
    single("_sparse_adagrad_update", adagrad, 1, COMMON),
    row(
        "_contrib_group_adagrad_update",
        lambda d: [*group(d, 0, False, (d.n, d.m)), d.positive(d.n, 1)],
        group_adagrad,
        {"lr": LR, **PREPARE},
        (2,),
    ),
    single("lamb_update_phase1", lamb_direction, 2, PHASE1),
    row(
        "mp_lamb_update_phase1",
        lambda d: group(d, 2, True, (d.n, d.m)),
        lambda w, g, mean, var, master: lamb_direction(master, g, mean, var),
        PHASE1,
        (2, 3),
    ),
    single("lamb_update_phase2", lamb_move, 0, {"lr": LR, **BOUNDS}, norms),
    row(
        "mp_lamb_update_phase2",
        lambda d: [*group(d, 0, False, (d.n,)), *norms(d), d.normal(d.n).astype("f4")],
        lambda w, g, r1, r2, master: lamb_move(master, g) * 2,
        {"lr": LR, **BOUNDS},
        (4,),
    ),
    Row(
        "multi_sum_sq",
        arrays,
        lambda *xs: np.array([(x**2).sum() for x in xs]),
        {"num_arrays": 2},
        order=0,
    ),
    Row(
        "multi_lars",
        lambda d: [
            d.positive(d.n),
            d.integers(d.n, high=3),
            d.integers(d.n, high=3),
            d.positive(d.n),
        ],
        lars,
        {"eta": ETA, "eps": EPS, "rescale_grad": SCALE},
        order=0,
    ),
    row("reset_arrays", arrays, lambda *xs: [0 * x for x in xs], {"num_arrays": 2}, (0, 1)),
]
for mp in ("", "mp_"):
    ROWS += [
        single(f"{mp}sgd_update", sgd, 0, COMMON),
        single(f"{mp}sgd_mom_update", sgd_mom, 1, COMMON | MOVING),
        single(f"{mp}nag_mom_update", nag, 1, COMMON | MOVING),
        single(
            f"_{mp}adamw_update", adamw, 2, ADAMW | {"lr": LR, "wd": WD, "eta": ETA}, half_scale
        ),
        multiple(f"multi_{mp}sgd_update", sgd, 0, PREPARE | LISTS | TWO),
        multiple(f"multi_{mp}sgd_mom_update", sgd_mom, 1, PREPARE | LISTS | TWO | MOVING),
        multiple(f"preloaded_multi_{mp}sgd_update", sgd, 0, PREPARE | TWO, loaded),
        multiple(f"preloaded_multi_{mp}sgd_mom_update", sgd_mom, 1, PREPARE | TWO | MOVING, loaded),
        multiple(
            f"_multi_{mp}adamw_update",
            adamw,
            2,
            ADAMW | LISTS | TWO | {"etas": (ETA, ETA)},
            half_scale,
        ),
        multiple(f"_multi_{mp}lamb_update", lamb, 2, LAMB | MOMENTS | PREPARE | BOUNDS),
    ]
