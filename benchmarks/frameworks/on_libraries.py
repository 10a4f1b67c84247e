"""Jobs done through GluonTS and GluonCV, with the same code on remx and on MXNet.

Each job gives a function that does the work once, and one that gives values to compare.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.frameworks.on_mxnet import VERSION as VERSION
from benchmarks.workloads import SEED

Job = tuple[Callable[[], object], Callable[[], list[np.ndarray]]]


def fill(net: Any, gain: float) -> None:
    """Draw the weights from NumPy, so that all contestants have the same ones."""
    rng = np.random.default_rng(SEED)
    for param in net.collect_params(".*weight").values():
        spread = gain / np.sqrt(np.prod(param.shape[1:]))
        param.set_data(mx.nd.array(rng.normal(0, spread, param.shape)))
    # A SymbolBlock draws these at random too, and a negative variance gives NaN.
    for pattern, value in (".*(gamma|moving_var)", 1), (".*(beta|moving_mean|bias)", 0):
        for param in net.collect_params(pattern).values():
            param.set_data(mx.nd.full(param.shape, value))


def deepar_step(batch: int | None, image: int | None) -> Job:
    """A training step of the default DeepAR on hourly series, as GluonTS's trainer takes it."""
    from gluonts.dataset.common import ListDataset
    from gluonts.mx import DeepAREstimator

    rng, hours = np.random.default_rng(SEED), np.arange(1000)
    series = 5 + np.sin(hours * np.pi / 12) + rng.normal(0, 0.3, (20, hours.size))
    data = ListDataset([{"start": "2024-01-01", "target": row} for row in series], freq="h")
    estimator = DeepAREstimator(freq="h", prediction_length=24, batch_size=batch or 32)
    np.random.seed(SEED)  # GluonTS picks its windows with it.
    loader = estimator.create_training_data_loader(estimator.create_transformation().apply(data))
    batches = [list(fields.values()) for fields in itertools.islice(loader, 8)]
    net = estimator.create_training_network()
    net.initialize()
    net(*batches[0])
    fill(net, gain=1)
    net.hybridize(static_alloc=True, static_shape=True)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"wd": 1e-8, "clip_gradient": 10})
    turns = itertools.cycle(batches)

    def step(train_mode: bool = True) -> np.ndarray:
        with mx.autograd.record(train_mode=train_mode):
            loss = net(*next(turns))[0]
        loss.backward(train_mode=train_mode)
        trainer.step(len(loss))
        mx.nd.waitall()
        return loss.asnumpy()

    # Dropout is random, so the steps that are compared go without it.
    return step, lambda: [step(train_mode=False) for _ in range(3)]


def ssd_detection(batch: int | None, image: int | None) -> Job:
    """SSD on MobileNet, from images of 512 x 512 pixels to boxes after suppression."""
    from gluoncv import model_zoo

    shape = (batch or 1, 3, image or 512, image or 512)
    images = mx.nd.array(np.random.default_rng(SEED).normal(size=shape))
    net = model_zoo.get_model("ssd_512_mobilenet1.0_voc", pretrained_base=False)
    net.initialize()
    net(images)
    fill(net, gain=1.35)
    net.hybridize(static_alloc=True, static_shape=True)

    def detect() -> list[np.ndarray]:
        return [part.asnumpy() for part in net(images)]

    # Rounding may swap boxes of nearly equal score, so only the best scores are compared.
    return detect, lambda: [detect()[1][:, :10]]


JOBS = {"deepar-step": deepar_step, "ssd-detection": ssd_detection}
