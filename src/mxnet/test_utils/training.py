"""Checks of optimizers and Gluon blocks, and an iterator for timing them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.test_utils.comparison import as_numpy, assert_almost_equal, compare_ndarray_tuple
from mxnet.test_utils.sparse_data import rand_ndarray

__all__ = ["DummyIter", "check_gluon_hybridize_consistency", "compare_optimizer"]


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Fail unless one step of each optimizer gives the same weights and states.

    `opt1` is the reference: it gets dense arrays, one at a time. If `shape` is a list of `ntensors`
    shapes, `opt2` gets all the arrays in one call.
    """
    several = isinstance(shape, list) and isinstance(shape[0], list | tuple)
    shapes = shape if several else [shape]
    if ntensors not in (1, len(shapes)):
        raise ValueError(f"ntensors is {ntensors}, but there are {len(shapes)} shapes")

    def draw(sizes: Any, stype: str, density: float | None) -> Any:
        if stype == "default":
            return mx.nd.array(np.random.random(sizes), dtype=dtype)
        return rand_ndarray(sizes, stype, density, dtype)

    weights = [draw(each, w_stype, 1) for each in shapes]
    grads = [draw(each, g_stype, None) for each in shapes]
    dense_weights, dense_grads = (
        [mx.nd.array(as_numpy(x), dtype=dtype) for x in arrays] for arrays in (weights, grads)
    )
    numbers = list(range(len(shapes)))
    reference = list(map(opt1.create_state_multi_precision, numbers, dense_weights))
    states = list(map(opt2.create_state_multi_precision, numbers, weights))
    if compare_states:
        compare_ndarray_tuple(reference, states)
    for arguments in zip(numbers, dense_weights, dense_grads, reference):
        opt1.update_multi_precision(*arguments)
    together = numbers, weights, grads, states
    opt2.update_multi_precision(*(each if several else each[0] for each in together))
    if compare_states:
        compare_ndarray_tuple(reference, states, rtol, atol)
    compare_ndarray_tuple(dense_weights, weights, rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Fail unless hybridizing a block keeps its output, and the gradients of its inputs.

    The output must also be that of `numpy_func`, if there is one.
    """
    plain, hybrid = net_builder(), net_builder()
    plain.initialize()
    hybrid.initialize()

    def run(net: Any) -> list[np.ndarray]:
        inputs = [x.copy() for x in data_l]
        if not test_grad:
            return [as_numpy(net(*inputs))]
        for x in inputs:
            x.attach_grad()
        with mx.autograd.record():
            output = net(*inputs)
        output.backward()
        return [as_numpy(output), *(as_numpy(x.grad) for x in inputs)]

    for net in (plain, hybrid):
        net(*[x.copy() for x in data_l])  # Parameters of deferred shape exist only after a call.
    for source, target in zip(plain.collect_params().values(), hybrid.collect_params().values()):
        target.set_data(source.data())
    hybrid.hybridize()
    expected = run(plain)
    compare_ndarray_tuple(expected, run(hybrid), rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(expected[0], numpy_func(*map(as_numpy, data_l)), rtol, atol)


class DummyIter:
    """A data iterator that gives the first batch of `real_iter` for ever."""

    def __init__(self, real_iter: Any) -> None:
        self.real_iter, self.batch_size = real_iter, real_iter.batch_size
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.the_batch = next(real_iter)

    def __iter__(self) -> DummyIter:
        return self

    def __next__(self) -> Any:
        return self.next()

    def next(self) -> Any:
        """The one batch."""
        return self.the_batch

    def reset(self) -> None:
        """There is no position to go back from."""
