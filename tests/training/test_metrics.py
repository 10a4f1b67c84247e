import json

import numpy as np
import pytest
import sklearn.metrics as reference

import mxnet as mx

rng = np.random.default_rng(0)
LABELS, CHANCES = rng.integers(0, 4, 60), rng.dirichlet(np.ones(4), 60)
BITS, PAIRS = LABELS % 2, CHANCES[:, :2]
TARGETS, GUESSES = rng.normal(size=(2, 60))
LOG_LOSS, MICRO = reference.log_loss(LABELS, CHANCES), {"average": "micro"}
KEPT = LABELS != 0
CASES = [
    ("acc", {}, LABELS, CHANCES, reference.accuracy_score(LABELS, CHANCES.argmax(1))),
    ("top_k_acc", {"top_k": 2}, LABELS, CHANCES, reference.top_k_accuracy_score(LABELS, CHANCES)),
    ("f1", MICRO, BITS, PAIRS, reference.f1_score(BITS, PAIRS.argmax(1))),
    ("mcc", MICRO, BITS, PAIRS, reference.matthews_corrcoef(BITS, PAIRS.argmax(1))),
    ("pcc", {}, LABELS, CHANCES, reference.matthews_corrcoef(LABELS, CHANCES.argmax(1))),
    ("ce", {}, LABELS, CHANCES, LOG_LOSS),
    ("nll_loss", {}, LABELS, CHANCES, LOG_LOSS),
    (
        "perplexity",
        {"ignore_label": 0},
        LABELS,
        CHANCES,
        np.exp(-np.log(CHANCES[KEPT, LABELS[KEPT]]).mean()),
    ),
    ("mae", {}, TARGETS, GUESSES[:, None], reference.mean_absolute_error(TARGETS, GUESSES)),
    ("mse", {}, TARGETS, GUESSES, reference.mean_squared_error(TARGETS, GUESSES)),
    ("rmse", {}, TARGETS, TARGETS + 3, 3),
    ("pearsonr", MICRO, TARGETS, GUESSES, np.corrcoef(TARGETS, GUESSES)[0, 1]),
    ("loss", {}, TARGETS, GUESSES, GUESSES.mean()),
]


@pytest.mark.parametrize(("name", "options", "labels", "preds", "expected"), CASES)
def test_values_over_batches(name, options, labels, preds, expected):
    original = mx.metric.create(name, **options)
    metric = mx.metric.create(json.dumps(original.get_config()))
    assert metric.name == original.name and np.isnan(metric.get()[1])
    for label, pred in zip(np.split(labels, 3), np.split(preds, 3)):
        metric.reset_local()
        for each in metric, original:
            each.update(mx.nd.array(label), mx.nd.array(pred))
    for _, value in original.get(), metric.get_global():
        assert type(value) is float and value == pytest.approx(expected, rel=1e-5)
    original.reset()
    original.update([mx.nd.array(label)], [mx.nd.array(pred)])
    assert metric.get() == original.get()


def test_small_dtypes_neither_wrap_nor_overflow():
    error, loss = mx.metric.MAE(), mx.metric.Loss()
    error.update(mx.nd.array([1], dtype="uint8"), mx.nd.array([3], dtype="uint8"))
    loss.update(None, mx.nd.full(1000, 100, dtype="float16"))
    assert (error.get()[1], loss.get()[1]) == (2, 100)


def test_top_k_gives_no_credit_for_ties_or_nan():
    metric = mx.metric.TopKAccuracy(2)
    metric.update(mx.nd.array([1, 3, 0]), mx.nd.array([[0] * 4, [0] * 4, [np.nan] * 4]))
    assert metric.get() == ("top_k_accuracy_2", 1 / 3)


def test_composites_select_arrays_by_name():
    def worst(label, pred):
        return abs(label - pred).max()

    metric = mx.metric.create(
        [mx.metric.MAE(output_names=["b"]), mx.metric.CustomMetric(worst, allow_extra_outputs=True)]
    )
    metric.update_dict({"y": mx.nd.zeros(2)}, {"a": mx.nd.array([1, 2]), "b": mx.nd.array([3, 5])})
    assert metric.get_name_value() == [("mae", 4), ("worst", 2)]


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [("acc", [0, 1, 0], "do not match"), ("f1", [0, 2], "classes"), ("ce", [0, -1], "2 classes")],
)
def test_bad_labels_are_named(name, labels, message):
    with pytest.raises(ValueError, match=message):
        mx.metric.create(name).update([mx.nd.array(labels)], [mx.nd.ones((2, 2))])
