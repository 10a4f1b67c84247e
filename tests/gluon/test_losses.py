import numpy as np
import pytest
from scipy import special

from mxnet import nd
from mxnet.gluon import loss as L

rng = np.random.default_rng(0)
X, Y, Z = rng.normal(size=(3, 5, 4))
P, W = rng.dirichlet(np.ones(4), 5), rng.random((5, 1))
SIGNS, CLASSES = np.sign(Y), rng.integers(0, 4, 5)
COUNTS = np.arange(20).reshape(5, 4) % 4
LOG_P, YES, ERROR = special.log_softmax(X, 1), special.expit(X), abs(X - Y)
COSINE = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
STIRLING = np.array([0, 0, *(n * np.log(n) - n + np.log(2 * np.pi * n) / 2 for n in (2, 3))])
SMOOTHED = np.where(np.eye(5), 0.7, 0.3 / 4)
NEARNESS = special.softmax(-((X[:, None] - Y) ** 2).sum(2), 1)
BINARY = -(P * np.log(YES) * 3 + (1 - P) * np.log(1 - YES)).mean(1)

CASES = [
    (lambda: L.L2Loss(3), (X, Y, W), (1.5 * W * ERROR**2).mean(1)),
    (lambda: L.L1Loss(batch_axis=1), (X, Y.ravel()), ERROR.mean(0)),
    (lambda: L.HuberLoss(0.5), (X, Y), special.huber(0.5, ERROR).mean(1) / 0.5),
    (lambda: L.HingeLoss(2), (X, SIGNS), np.maximum(0, 2 - X * SIGNS).mean(1)),
    (L.SquaredHingeLoss, (X, SIGNS), (np.maximum(0, 1 - X * SIGNS) ** 2).mean(1)),
    (L.LogisticLoss, (X * 200, SIGNS), np.logaddexp(0, -200 * X * SIGNS).mean(1)),
    (L.SigmoidBCELoss, (X, P, None, [[3]]), BINARY),
    (lambda: L.SigmoidBCELoss(True), (YES, P, None, [[3]]), BINARY),
    (L.SoftmaxCELoss, (X, CLASSES, W), -LOG_P[range(5), CLASSES] * W[:, 0]),
    (lambda: L.SoftmaxCELoss(sparse_label=False), (X, P), -(P * LOG_P).sum(1)),
    (lambda: L.KLDivLoss(False), (X, P), special.rel_entr(P, np.exp(LOG_P)).sum(1)),
    (L.TripletLoss, (X, Y, Z), np.maximum(0, 1 + (ERROR**2 - (X - Z) ** 2).sum(1))),
    (
        lambda: L.PoissonNLLLoss(compute_full=True),
        (X, COUNTS),
        [(np.exp(X) - COUNTS * X + STIRLING[COUNTS]).mean()],
    ),
    (
        lambda: L.CosineEmbeddingLoss(margin=0.1),
        (X, Y, SIGNS[:, 0]),
        np.where(SIGNS[:, 0] == 1, 1 - COSINE, np.maximum(0, COSINE - 0.1))[:, None],
    ),
    (lambda: L.SDMLLoss(weight=2), (X, Y), 2 * special.rel_entr(SMOOTHED, NEARNESS).sum(1)),
    # Of the 9 equally likely paths of two steps, 3 spell one given letter.
    (L.CTCLoss, (np.zeros((1, 2, 3)), [[0]]), [np.log(3)]),
]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("make", "inputs", "wanted"), CASES)
def test_losses_equal_their_formulas(make, inputs, wanted, hybrid):
    loss = make()
    loss.hybridize(hybrid)
    result = loss(*[None if x is None else nd.array(x) for x in inputs]).asnumpy()
    assert result.shape == np.shape(wanted)
    np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-6)
