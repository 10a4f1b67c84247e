"""The table that `Block.summary` prints."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from mxnet.gluon._nesting import leaves
from mxnet.gluon._parameter import Parameter
from mxnet.ndarray import NDArray


def _shapes(values: Any) -> str:
    return ", ".join(str(x.shape) for x in leaves(values) if isinstance(x, NDArray))


def _count(params: Any) -> int:
    return sum(param._data[0].size for param in params if param._data is not None)


def summarize(network: Any, inputs: Sequence[Any]) -> str:
    from mxnet.gluon.nn import HybridSequential, Sequential

    rows: list[tuple[str, str, Any]] = [("Input", _shapes(inputs), 0)]
    used: list[Parameter] = []

    def add_row(block: Any, _: Any, output: Any) -> None:
        if shapes := _shapes(output):  # There are none when symbols pass through to find shapes.
            params = block.params.values()
            rows.append((f"{type(block).__name__}-{len(rows)}", shapes, _count(params)))
            used.extend(params)

    with ExitStack() as hooks:
        for block in dict.fromkeys(network._walk()):
            if getattr(block, "_active", False) and block._children:
                raise AssertionError(
                    f"'{block.name}' is hybridized, which hides its layers: call summary first"
                )
            if not isinstance(block, Sequential | HybridSequential):
                hooks.enter_context(block.register_forward_hook(add_row))
        network(*inputs)

    total, unique = _count(used), _count(set(used))
    trainable = _count(param for param in used if param.grad_req != "null")
    line = "{:>20}  {:>42} {:>15}".format
    return "\n".join(
        [
            "-" * 80,
            line("Layer (type)", "Output Shape", "Param #"),
            "=" * 80,
            *(line(*row) for row in rows),
            "=" * 80,
            "Parameters in forward computation graph, duplicate included",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params in forward computation graph: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * 80,
        ]
    )
