import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib import estimator as E


def batches(count=16):
    x = np.random.default_rng(0).normal(size=(count, 3)).astype("float32")
    return gluon.data.DataLoader(gluon.data.ArrayDataset(x, (x[:, 0] > 0).astype("float32")), 4)


def new_estimator(rate=0.1):
    net = gluon.nn.Dense(2, in_units=3, prefix="net_")
    net.initialize(mx.init.Zero())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": rate})
    return E.Estimator(net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer)


def test_fit_learns_validates_and_logs(capsys):
    estimator = new_estimator()
    estimator.fit(batches(), batches(), epochs=4)
    accuracy, loss = (metric.get() for metric in estimator.val_metrics)
    assert accuracy[0] == "validation accuracy" and accuracy[1] > 0.8 and loss[1] < 0.4
    assert capsys.readouterr().out.count("validation accuracy") == 4
    assert estimator.trainer.optimizer.num_update == 16


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"batches": 6}, 6), ({"epochs": 9, "event_handlers": E.StoppingHandler(max_batch=5)}, 5)],
)
def test_limits_on_batches(options, steps):
    estimator = new_estimator()
    estimator.fit(batches(), **options)
    assert estimator.trainer.optimizer.num_update == steps


def test_resumed_training_equals_unbroken_training(tmp_path):
    whole, broken, resumed = (new_estimator() for _ in range(3))
    whole.fit(batches(), epochs=4)
    for estimator, epochs in (broken, 2), (resumed, 4):
        saver = E.CheckpointHandler(tmp_path, max_checkpoints=1, resume_from_checkpoint=True)
        estimator.fit(batches(), epochs=epochs, event_handlers=saver)
    weights = [each.net.weight.data().asnumpy() for each in (whole, resumed)]
    np.testing.assert_allclose(*weights, rtol=1e-5)
    saved = sorted(path.stem for path in tmp_path.glob("*.params"))
    assert saved == ["model-epoch1batch8", "model-epoch3batch16"]


def test_stops_early_and_keeps_the_best(tmp_path):
    estimator = new_estimator(rate=0.0)
    loss = estimator.val_metrics[1]
    stopper = E.EarlyStoppingHandler(loss, patience=2)
    saver = E.CheckpointHandler(tmp_path, monitor=loss, save_best=True)
    estimator.fit(batches(), batches(), epochs=9, event_handlers=[stopper, saver])
    assert stopper.stopped_epoch == 2 and saver.best == pytest.approx(np.log(2))
    assert (tmp_path / "model-best.params").exists()


def test_bad_input_is_refused():
    estimator = new_estimator()
    with pytest.raises(ValueError, match="either"):
        estimator.fit(batches())
    with pytest.raises(ValueError, match="no batch"):
        estimator.fit(batches(0), batches=3)
    with pytest.raises(ValueError, match="nothing updates"):
        stopper = E.EarlyStoppingHandler(mx.metric.MAE())
        estimator.fit(batches(), epochs=1, event_handlers=stopper)
