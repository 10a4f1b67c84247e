"""A Gluon network run as a symbol: through an Executor, or through a Module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mxnet as mx
from mxnet import nd

Arrays = dict[str, nd.NDArray]
Compute = Callable[[], list[nd.NDArray]]


@dataclass
class Model:
    symbol: Any
    data: Arrays
    parameters: Arrays
    states: Arrays
    optimizer: Any = None
    """With one, the output is each sample's loss, and a call is a training step."""
    data_gradients: bool = False


def traced(net: Any, inputs: list[nd.NDArray], numpy: bool = False, **options: Any) -> Model:
    data = {f"data{number}": x for number, x in enumerate(inputs)}
    variables = [mx.sym.var(name, dtype=x.dtype) for name, x in data.items()]
    symbol = net(*(x.as_np_ndarray() if numpy else x for x in variables)).as_nd_ndarray()
    if options.get("optimizer") or options.get("data_gradients"):
        symbol = mx.sym.make_loss(symbol)
    parameters = {name: parameter.data() for name, parameter in net.collect_params().items()}
    states = {name: parameters.pop(name) for name in symbol.list_auxiliary_states()}
    return Model(symbol, data, parameters, states, **options)


def through_executor(model: Model) -> Compute:
    wanted = model.parameters if model.optimizer else model.data if model.data_gradients else {}
    gradients = {name: nd.zeros_like(x) for name, x in wanted.items()}
    arguments = model.data | model.parameters
    executor = model.symbol.bind(mx.cpu(), arguments, gradients or None, aux_states=model.states)
    if not gradients:
        return executor.forward
    update = model.optimizer and mx.optimizer.get_updater(model.optimizer)

    def compute() -> list[nd.NDArray]:
        (output,) = executor.forward(is_train=True)
        executor.backward()
        if not update:
            return [output, *gradients.values()]
        for number, (name, gradient) in enumerate(gradients.items()):
            update(number, gradient, arguments[name])
        return [output.mean()]

    return compute


def through_module(model: Model) -> Compute:
    training = bool(model.optimizer) or model.data_gradients
    module = mx.mod.Module(model.symbol, list(model.data), label_names=None)
    shapes = [
        mx.io.DataDesc(name, x.shape, x.dtype, _layout(x, model)) for name, x in model.data.items()
    ]
    module.bind(shapes, for_training=training, inputs_need_grad=model.data_gradients)
    module.set_params(model.parameters, model.states)
    if model.optimizer:
        module.init_optimizer(optimizer=model.optimizer)
    batch = mx.io.DataBatch(list(model.data.values()))

    def compute() -> list[nd.NDArray]:
        if not training:
            module.forward(batch)
            return module.get_outputs()
        module.forward_backward(batch)
        if model.data_gradients:
            return module.get_outputs() + module.get_input_grads()
        module.update()
        return [module.get_outputs()[0].mean()]

    return compute


def _layout(x: nd.NDArray, model: Model) -> str:
    """Only the inputs that are as long as the first one have a batch axis."""
    return "N" if len(x) == len(next(iter(model.data.values()))) else "C"


INTERFACES = {"symbol": through_executor, "module": through_module}
