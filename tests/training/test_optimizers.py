import pickle

import numpy as np
import pytest

import mxnet as mx
from remx.runtime import Function, function

opt = mx.optimizer
NAMES = sorted(set(opt.Optimizer.opt_registry) - {"test", "_svrgoptimizer"})
CASES = [(name, {}) for name in NAMES] + [
    *((name, {"momentum": 0.9}) for name in ("sgd", "nag", "lars", "dcasgd")),
    ("rmsprop", {"centered": True}),
    ("lbsgd", {"batch_scale": 2, "momentum": 0.5}),
]
CERTAIN = [case for case in CASES if case[0] != "sgld"]


def draw(seed, dtype="float32"):
    rng = np.random.default_rng(seed)
    shapes = (3, 4), (2, 5), (1, 1)
    return [mx.nd.array(rng.normal(size=s).astype("float16"), dtype=dtype) for s in shapes]


def train(updater, weights, steps):
    for step in steps:
        updater([0, 1, 2], draw(step, weights[0].dtype), weights)
    return weights


def assert_same(left, right, tolerance=1e-6):
    for a, b in zip(left, right, strict=True):
        np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=tolerance, atol=tolerance)


def make(name, options, **more):
    schedule = mx.lr_scheduler.FactorScheduler(1, 0.9)
    return opt.get_updater(
        opt.create(name, learning_rate=0.1, lr_scheduler=schedule, **options, **more)
    )


@pytest.mark.parametrize(("name", "options"), CERTAIN)
def test_a_fused_step_equals_one_weight_at_a_time(name, options):
    updater, weights = make(name, options), draw(0)
    for step in range(1, 5):
        for index, pair in enumerate(zip(draw(step), weights)):
            updater(index, *pair)
    assert_same(train(make(name, options), draw(0), range(1, 5)), weights)
    assert (weights[0] != draw(0)[0]).asnumpy().any()


@pytest.mark.parametrize(("name", "options"), CERTAIN)
def test_mixed_precision_follows_float32(name, options):
    halves = train(make(name, options, multi_precision=True), draw(0, "float16"), range(1, 5))
    singles = train(make(name, options), draw(0), range(1, 5))
    assert_same(halves, [x.astype("float16") for x in singles], 1e-3)


@pytest.mark.parametrize(("name", "options"), CERTAIN)
def test_training_resumes_from_saved_states(name, options):
    first, second = make(name, options), opt.get_updater(opt.SGD())
    weights = train(first, draw(0), range(1, 4))
    second.set_states(first.get_states(dump_optimizer=True))
    assert_same(
        train(second, weights, range(4, 7)), train(make(name, options), draw(0), range(1, 7))
    )


@pytest.mark.parametrize(("name", "options"), CASES[:-1])
def test_a_step_is_one_call_and_changed_numbers_trace_nothing(name, options, monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")
    updater = make(name, options, clip_gradient=1.0)
    weights, grads = train(updater, draw(0), [1]), draw(2)
    calls, run = [], Function.run
    monkeypatch.setattr(Function, "run", lambda *args: calls.append(run(*args)))
    monkeypatch.setattr(function.Family, "variant", None)
    updater.optimizer.rescale_grad, updater.optimizer.clip_gradient = 0.5, 2
    updater([0, 1, 2], grads, weights)
    assert len(calls) == 1


def one_step(optimizer, weight=(3.0, 4.0), grad=(1.0, -2.0), steps=1):
    updater, weight = opt.get_updater(optimizer), mx.nd.array(weight)
    for _ in range(steps):
        updater(0, mx.nd.array(grad), weight)
    return weight.asnumpy().tolist()


@pytest.mark.parametrize(
    ("optimizer", "steps", "expected"),
    [
        (opt.Adam(0.5), 2, [2, 5]),
        (opt.Adamax(0.5), 2, [2, 5]),
        (opt.Nadam(0.5), 1, [2.471774, 4.528226]),
        (opt.AdaDelta(rho=0.5, epsilon=0.5), 1, [3 - 0.5**0.5, 4 + 2 * 0.2**0.5]),
        (opt.DCASGD(learning_rate=1, wd=0.1), 3, [-0.43148, 7.91616]),
        (opt.LARS(learning_rate=1, eta=0.1, wd=0.5, rescale_grad=0.5), 1, [2.723607, 3.861803]),
        (opt.LARS(learning_rate=1, param_idx2name={0: "fc_bias"}), 1, [2, 6]),
        (
            opt.LBSGD(batch_scale=2, warmup_epochs=1, updates_per_epoch=5, learning_rate=0.1),
            6,
            [2.48, 5.04],
        ),
        (
            opt.LBSGD(batch_scale=2, warmup_strategy="lars", learning_rate=0.1),
            3,
            [2.776393, 4.447214],
        ),
        (opt.Signum(0.5, momentum=0, wd_lh=1), 1, [1, 2.5]),
        (opt.SGD(learning_rate=1, clip_gradient=0), 1, [2, 6]),
    ],
)
def test_known_values(optimizer, steps, expected):
    assert one_step(optimizer, steps=steps) == pytest.approx(expected, abs=1e-5)


def test_zero_gradients_leave_adamax_finite():
    assert one_step(opt.Adamax(), grad=(0, 0)) == [3, 4]


def test_steady_gradients_leave_centered_rmsprop_finite():
    optimizer = opt.RMSProp(centered=True, gamma1=0.3)
    assert np.isfinite(one_step(optimizer, np.ones(50), np.linspace(1, 9, 50), steps=30)).all()


def test_sgld_adds_noise_of_variance_lr():
    mx.random.seed(0)
    weights = one_step(opt.SGLD(learning_rate=0.25), np.zeros(10_000), np.full(10_000, 8))
    assert (np.mean(weights), np.std(weights)) == pytest.approx((-1, 0.5), abs=0.02)


def test_multipliers_come_from_symbols_names_and_indices():
    net = (
        mx.sym.var("a_weight", lr_mult=2) + mx.sym.var("b_bias") + mx.sym.var("c_gamma", wd_mult=3)
    )
    names = dict(enumerate(net.list_arguments()))
    optimizer = opt.SGD(learning_rate=1, wd=1, sym=net, param_idx2name=names)
    optimizer.set_lr_mult({"b_bias": 5, 2: 7})
    assert optimizer._get_lrs([0, 1, 2, 3]) == [2, 5, 7, 1]
    assert optimizer._get_wds([0, 1, 2, 3]) == [1, 0, 3, 1]


class FixedRate(opt.SGD):
    def _get_lr(self, index):
        return 1.0


class Doubling(opt.SGD):
    def update(self, index, weight, grad, state):
        assert index == 0 and weight.dtype == np.float32
        super().update(index, weight, 2 * grad, state)


def test_subclasses_are_obeyed():
    assert one_step(FixedRate()) == [2, 6]
    assert one_step(Doubling(learning_rate=1)) == [1, 8]
    half = mx.nd.ones(1, dtype="float16")
    opt.get_updater(Doubling(learning_rate=1, momentum=0.5, multi_precision=True))(
        [0], [half * 2], [half]
    )
    assert half.asscalar() == -3


def test_an_optimizer_that_aggregates_gets_lists():
    class Aggregating(opt.Optimizer):
        def update(self, index, weight, grad, state):
            seen.append(index)

    optimizer, seen = Aggregating(), []
    optimizer.aggregate_num = 2
    train(opt.get_updater(optimizer), draw(0), [1])
    assert seen == [[0, 1], [2]]


def test_a_weight_listed_twice_is_updated_twice():
    weight, grad = mx.nd.zeros(1), mx.nd.ones(1)
    opt.get_updater(opt.SGD(learning_rate=1))([0, 1], [grad, grad], [weight, weight])
    assert weight.asscalar() == -2


@pytest.mark.parametrize("optimizer", [opt.SGD, Doubling])
def test_updates_stay_off_the_tape(optimizer):
    weight = mx.nd.ones(2)
    weight.attach_grad()
    with mx.autograd.record():
        opt.get_updater(optimizer(momentum=0.9))(0, mx.nd.ones(2), weight)
        loss = 3 * weight
    loss.backward()
    assert weight.grad.asnumpy().tolist() == [3, 3]


def test_a_wrong_shape_is_named_and_changes_nothing():
    weights, grads = draw(0), draw(1)
    with pytest.raises(mx.MXNetError, match=r"gradient has shape \(1, 1\)"):
        opt.get_updater(opt.Adam())([0, 1], [grads[0], grads[2]], weights[:2])
    assert_same(weights, draw(0), 0)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_loading_states_runs_no_code_and_a_failure_keeps_the_old_ones(tmp_path):
    updater = make("adam", {})
    train(updater, draw(0), [1])
    before = updater.get_states()
    for data in pickle.dumps({0: Touch(tmp_path / "made")}), before[:-9], pickle.dumps([1]), b"":
        with pytest.raises(mx.MXNetError, match="optimizer states"):
            updater.set_states(data)
    assert not (tmp_path / "made").exists()
    assert updater.get_states() == before


@pytest.mark.parametrize("protocol", range(5))
def test_states_may_hold_numpy_values_and_subclasses(protocol):
    optimizer = FixedRate(wd=np.float32(0.5))
    optimizer.table = np.arange(3.0)
    updater = opt.get_updater(opt.SGD())
    updater.set_states(pickle.dumps(({0: mx.nd.ones(2)}, optimizer), protocol))
    updater.set_states(updater.get_states(dump_optimizer=True))
    assert type(updater.optimizer) is FixedRate and updater.optimizer.wd == 0.5
    assert updater.optimizer.table.tolist() == [0, 1, 2]
    assert updater.states[0].asnumpy().tolist() == [1, 1]


@pytest.mark.parametrize("scale", [0, float("inf"), float("nan")])
def test_adamw_skips_an_overflowed_step(scale):
    weight, grad, mean, var = arrays = [mx.nd.ones(2) for _ in range(4)]
    mx.nd.contrib.adamw_update(weight, grad, mean, var, scale, lr=1, eta=1, wd=1, out=weight)
    assert all((x.asnumpy() == 1).all() for x in arrays)


def test_lists_of_rates_arrive_at_run_time(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")
    weight, grad = mx.nd.zeros(1), mx.nd.ones(1)
    mx.nd.multi_sgd_update(weight, grad, lrs=[1], wds=[0], out=weight)
    monkeypatch.setattr(function.Family, "variant", None)
    mx.nd.multi_sgd_update(weight, grad, lrs=[np.float32(2)], wds=[0], out=weight)
    assert weight.asscalar() == -3


def test_all_finite_can_continue_an_earlier_answer():
    flag = mx.nd.all_finite(mx.nd.array([np.inf]))
    mx.nd.multi_all_finite(mx.nd.ones(2), mx.nd.ones(3), num_arrays=2, init_output=False, out=flag)
    assert flag.asscalar() == 0


def test_nesterov_momentum_decays_the_weight_from_before_the_step():
    weight, grad, velocity = (mx.nd.array([x]) for x in (2, 1, 1))
    opt.NAG(learning_rate=0.1, momentum=0.5, wd=0.1).update(0, weight, grad, velocity)
    assert (weight.asscalar(), velocity.asscalar()) == pytest.approx((2.07, 0.38))
