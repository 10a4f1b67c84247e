import pytest

import mxnet as mx
from mxnet.lr_scheduler import CosineScheduler, FactorScheduler, MultiFactorScheduler, PolyScheduler

WARM = {"base_lr": 1, "warmup_steps": 2}
CASES = [
    (lambda: FactorScheduler(2, 0.5, 0.2, **WARM), [0, 0.5, 1, 0.5, 0.5, 0.25, 0.25, 0.2]),
    (
        lambda: MultiFactorScheduler([3, 5], 0.5, warmup_mode="constant", **WARM),
        [0, 0, 1, 1, 0.5, 0.5, 0.25, 0.25],
    ),
    (lambda: PolyScheduler(6, **WARM), [0, 0.5, 1, 0.5625, 0.25, 0.0625, 0, 0]),
    (lambda: CosineScheduler(5, final_lr=0.2, **WARM), [0, 0.5, 1, 0.8, 0.4, 0.2, 0.2, 0.2]),
]


@pytest.mark.parametrize(("make", "rates"), CASES)
def test_rates_are_the_same_in_order_and_after_a_jump(make, rates):
    assert list(map(make(), range(8))) == pytest.approx(rates)
    assert [make()(step) for step in range(8)] == pytest.approx(rates)


@pytest.mark.parametrize(("make", "rates"), CASES)
def test_the_optimizers_rate_replaces_the_base_rate(make, rates):
    schedule = mx.optimizer.SGD(learning_rate=4, lr_scheduler=make()).lr_scheduler
    assert [schedule(1), schedule(2)] == pytest.approx([4 * rates[1], 4])


def test_a_default_rate_leaves_a_curve_alone():
    assert mx.optimizer.Adam(lr_scheduler=CosineScheduler(9, base_lr=0.5)).learning_rate == 0.5


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: FactorScheduler(0), "step"),
        (lambda: FactorScheduler(1, 2), "factor"),
        (lambda: MultiFactorScheduler([2, 2]), "increasing"),
        (lambda: PolyScheduler(0), "max_update"),
        (lambda: CosineScheduler(1, warmup_mode="cubic"), "warmup_mode"),
    ],
)
def test_bad_arguments_are_named(make, named):
    with pytest.raises(ValueError, match=named):
        make()
