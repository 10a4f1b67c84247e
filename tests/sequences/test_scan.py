"""Scan against the same loop unrolled."""

import numpy as np
import pytest

import remx.primitives as P
from remx.autodiff import gradients
from remx.autodiff.scan import Scan, scan, trim_scans
from remx.errors import MXNetError
from remx.graph import Program, Spec, topological_order
from remx.primitives.contraction import Contract
from remx.runtime.interpreter import Interpreter

RNG = np.random.default_rng(0)
ARRAYS = [RNG.normal(size=shape) / 2 for shape in [(2, 3), (4, 2, 3), (3, 3)]]


def unrolled(step, carries, sequences, reverse=False):
    order = range(sequences[0].shape[0])[:: -1 if reverse else 1]
    values = {}
    for t in order:
        carries, values[t] = step(carries, [x[t] for x in sequences])
    return carries, [P.stack(parts) for parts in zip(*(values[t] for t in sorted(values)))]


def traced(function):
    inputs = [P.placeholder(Spec(x.shape, x.dtype)) for x in ARRAYS]
    with P.Trace(training=True) as trace:
        outputs = function(*inputs)
    return inputs + ([] if trace.key is None else [trace.key]), outputs


def run(function):
    inputs, outputs = traced(function)
    values = [*ARRAYS, np.array([1, 2], np.uint64)][: len(inputs)]
    return Interpreter(Program(inputs, outputs)).forward(values)[0]


def elman(loop, h, x, w):
    def step(old, slices):
        new = P.tanh(old[0] @ w.transpose() + slices[0] + w[0])
        return [new], [new @ w, old[0]]

    return loop(step, [h], [x])


def backwards_with_a_counter(loop, h, x, w):
    def step(old, slices):
        return [old[1], old[0] * slices[0], old[2] + 1], [old[0] * old[2].astype(h.dtype), w]

    (a, b, _), values = loop(step, [h, h * h, P.constant(1, "int32")], [x], True)
    return [a, b], values


def nested(loop, h, x, w):
    def outer(old, slices):
        def inner(rows, items):
            new = P.sin(rows[0] @ w + items[0][None] * old[0])
            return [new], [P.reduce_sum(new)]

        return loop(inner, old, slices)

    return loop(outer, [h], [x])


def custom_rule(loop, h, x, w):
    def step(old, slices):
        factor = P.cos(slices[0]) * w[1]  # Only the rule reads it.
        return [P.custom_gradient(old[0] + slices[0], old, lambda g, y: [g * factor * y])], []

    return loop(step, [h], [x])


def batched_weight(loop, h, x, w):
    weights = P.stack([w, w * w])

    def step(old, slices):
        return [P.tanh(P.contract(old[0] + slices[0], weights, batch=1))], []

    return loop(step, [h], [x])


def with_derivatives(model, loop, order=3):
    def function(*inputs):
        carries, values = model(loop, *inputs)
        found = latest = [*carries, *values]
        for _ in range(order):
            latest = gradients(latest, [P.sin(y) for y in latest], inputs)
            found = found + latest
        return found

    return function


@pytest.mark.parametrize("trim", [list, trim_scans])
@pytest.mark.parametrize(
    "model", [elman, backwards_with_a_counter, nested, custom_rule, batched_weight]
)
def test_values_and_three_derivatives_match_the_unrolled_loop(model, trim):
    actual = run(lambda *inputs: trim(with_derivatives(model, scan)(*inputs)))
    for found, expected in zip(actual, run(with_derivatives(model, unrolled)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def simple(h, x, w):
    return scan(lambda old, item: ([P.tanh(old[0] @ w.transpose() + item[0])], []), [h], [x])[0]


def loops(function):
    order = topological_order(trim_scans(traced(function)[1]))
    return [node.primitive for node in order if isinstance(node.primitive, Scan)]


def test_each_pass_has_one_product_a_step():
    def function(*inputs):
        return gradients(simple(*inputs), inputs[:1], inputs)

    bodies = [topological_order(loop.body.outputs) for loop in loops(function)]
    assert [sum(isinstance(x.primitive, Contract) for x in body) for body in bodies] == [1, 1]


def test_trimming_leaves_nothing_saved_without_a_gradient():
    (loop,) = loops(simple)
    assert len(loop.body.outputs) == 1


def test_randomness_differs_by_step_and_repeats_in_the_gradient():
    def function(h, x, w):
        _, (y,) = scan(lambda _, item: ([], [item[0] * P.random_uniform((2, 3), x.dtype)]), [], [x])
        return [y / x, *gradients([y], [P.ones_like(y)], [x])]

    drawn, gradient = run(function)
    assert len(np.unique(drawn.round(9))) == drawn.size
    np.testing.assert_allclose(gradient, drawn)


def test_a_guard_skips_steps_in_the_gradient_too():
    def guarded(h, x, w):
        taken = P.constant(np.array([1, 0, 1, 0]), bool)
        _, (y,) = scan(lambda _, item: ([], [item[1] @ w]), [], [taken, x], guard=0)
        return [y, *gradients([y], [x], [w])]

    (y, gradient), (_, x, w) = run(guarded), ARRAYS
    np.testing.assert_allclose(y[::2], x[::2] @ w)
    assert not y[1::2].any()
    np.testing.assert_allclose(gradient, np.einsum("tni,tnj->ij", x[::2], x[::2]))


def test_a_carry_must_keep_its_shape():
    with pytest.raises(MXNetError, match="turns state 0"):
        traced(lambda h, x, w: scan(lambda *_: ([w], []), [h], [x]))
