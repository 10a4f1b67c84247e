"""Laws of samplers, losses and factorisations that a row of the table cannot state."""

import numpy as np
import pytest

from mxnet import autograd, nd


def test_rounding_never_gives_the_upper_bound():
    assert nd.random_uniform(1, 2, 50000, dtype="float16").asnumpy().max() < 2


def test_a_class_of_no_weight_is_never_drawn():
    drawn = nd.sample_multinomial(nd.array([0, 0.1, 0, 0.1, 0]), shape=1000)
    assert set(drawn.asnumpy().tolist()) == {1, 3}


def test_softmax_output_takes_probabilities_as_labels():
    scores = nd.zeros((1, 2))
    scores.attach_grad()
    with autograd.record():
        output = nd.SoftmaxOutput(scores, nd.array([[0.25, 0.75]]))
    output.backward()
    assert scores.grad.asnumpy().tolist() == [[0.25, -0.25]]


@pytest.mark.parametrize("factorise", [nd.linalg.potrf, lambda a: nd.linalg.syevd(a)[0]])
def test_second_order_gradients_of_symmetric_factorisations(factorise):
    point, direction, weights = np.random.default_rng(0).normal(size=(3, 3, 4))

    def slope(values):
        """The slope along `direction`, and its gradient."""
        x = nd.array(values, dtype="float64")
        x.attach_grad()
        with autograd.record():
            score = factorise(nd.linalg.syrk(x)) * nd.array(weights[:, :3], dtype="float64")
            (gradient,) = autograd.grad(score, [x], create_graph=True)
            along = (gradient * nd.array(direction, dtype="float64")).sum()
        along.backward()
        return along.asscalar(), x.grad.asnumpy()

    expected = (slope(point + 1e-6 * weights)[0] - slope(point - 1e-6 * weights)[0]) / 2e-6
    assert np.vdot(slope(point)[1], weights) == pytest.approx(expected, rel=1e-6)


def test_batch_norm_centres_values_far_from_zero():
    x = nd.array(np.random.default_rng(0).normal(100, 0.1, (4096, 8)))
    gamma, beta, mean, variance = (nd.ones(8) for _ in range(4))
    x.attach_grad()
    with autograd.record():
        y = nd.BatchNorm(x, gamma, beta, mean, variance, fix_gamma=False)
    y.backward()
    assert abs(y.asnumpy().mean(0, "float64") - 1).max() < 1e-6
    assert abs(x.grad.asnumpy()).max() < 1e-5  # The rounding of the mean alone would give 1e-3.
