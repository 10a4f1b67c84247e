import pickle

import pytest

import mxnet as mx


def saved_by_version_2(optimizer):
    optimizer.use_fused_step = True
    module = f"mxnet.optimizer.{type(optimizer).__name__.lower()}"
    return pickle.dumps(({}, optimizer), 2).replace(b"mxnet.optimizer.optimizer", module.encode())


def test_optimizer_is_found_in_a_module_of_its_own():
    updater = mx.optimizer.get_updater(mx.optimizer.SGD())
    updater.set_states(saved_by_version_2(mx.optimizer.Adam(beta1=0.5)))
    assert type(updater.optimizer) is mx.optimizer.Adam and updater.optimizer.beta1 == 0.5
    with pytest.raises(ValueError, match="multi-precision"):
        updater.set_states(saved_by_version_2(mx.optimizer.SGD(multi_precision=True)))
