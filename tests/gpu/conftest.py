"""These tests run on the machine's GPU, or on two emulated ones if it has none."""

import pytest
from gpu.emulated import EmulatedGpu, Kernels

import mxnet as mx
from remx.cuda import devices


@pytest.fixture(scope="session", autouse=True)
def gpu(tmp_path_factory):
    if not devices.count():
        kernels = Kernels(tmp_path_factory.mktemp("kernels"))
        devices.opened.update({number: EmulatedGpu(number, kernels) for number in (0, 1)})
    devices.gpu(0)
    return mx.gpu(0)
