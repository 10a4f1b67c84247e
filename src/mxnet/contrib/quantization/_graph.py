"""Rewriting a float32 graph so that its heavy layers multiply bytes.

A layer becomes `quantize_v2`, its quantized twin and `dequantize`. What lies between two layers
stays as it was, in float32: the compiler runs it in the first one's registers and stores bytes.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from remx.errors import MXNetTypeError, MXNetValueError
from remx.operators import find
from remx.operators.attributes import to_text
from remx.operators.graph import Entry, OperatorNode, topological_order, variables
from remx.operators.graph.node import output_name
from remx.operators.layers.windows import is_channels_last

Params = Mapping[str, NDArray]
Ranges = Mapping[str, tuple[float, float]]
_SOURCE = "__calibrated_on__"  # The name, in the float32 graph, of what a node quantizes.
_PARTS = ("_quantize", "_quantize_min", "_quantize_max")
_LAYERS = {"Convolution": "quantized_conv", "FullyConnected": "quantized_fully_connected"}
_SUMS = ("elemwise_add", "broadcast_add", "_npi_add")


def _node(operator: str, name: str, inputs: Sequence[Entry], **attrs: Any) -> OperatorNode:
    texts = {key: to_text(value) for key, value in attrs.items()}
    return OperatorNode(find(operator), name, texts, inputs)


def _kind(node: OperatorNode) -> str:
    return node.operator.name if node.operator else ""


class Quantizer:
    """One rewriting. `out_type` is that of the activations; `tables` includes embeddings."""

    def __init__(
        self,
        params: Params,
        is_excluded: Callable[[OperatorNode], bool],
        out_type: str,
        by_channel: bool,
        tables: bool,
    ) -> None:
        self._params, self._is_excluded = params, is_excluded
        self._out_type, self._by_channel, self._tables = out_type, by_channel, tables
        self._floats: dict[OperatorNode, Sequence[Entry]] = {}
        self._bytes: dict[Entry, Sequence[Entry]] = {}
        self._weights: dict[str, Sequence[Entry]] = {}
        self._uses = Counter[Entry]()

    def __call__(self, sym: Symbol) -> Symbol:
        order = topological_order(sym.handle)
        self._uses.update([*sym.handle, *(entry for node in order for entry in node.inputs)])
        layers = {x for x in order if _kind(x) in _LAYERS and not self._is_excluded(x)}
        narrowed = {node.inputs[0] for node in layers if _kind(node) == "Convolution"}
        sums = {find(name) for name in _SUMS}
        for node in order:
            inputs = [self._float(entry) for entry in node.inputs]
            if node in layers:
                self._floats[node] = self._layer(node)
            elif _kind(node) == "Embedding" and self._tables and not self._is_excluded(node):
                self._floats[node] = self._embedding(node)
            else:
                if node.operator in sums and not self._is_excluded(node):
                    # A shortcut reads the bytes that its block does, so no floats are stored.
                    inputs = [
                        self._restored(entry, node) if entry in narrowed else value
                        for entry, value in zip(node.inputs, inputs)
                    ]
                self._floats[node] = node.with_inputs(inputs).outputs()
        return type(sym)([self._float(entry) for entry in sym.handle])

    def _float(self, entry: Entry) -> Entry:
        return self._floats[entry[0]][entry[1]]

    def _restored(self, entry: Entry, user: OperatorNode) -> Entry:
        name = f"{user.name}_{output_name(entry)}_dequantize"
        return _node("_contrib_dequantize", name, self._quantized(entry)), 0

    def _quantized(self, entry: Entry, source: str | None = None) -> Sequence[Entry]:
        """An activation as bytes and their range, which is measured on `source`."""
        if entry not in self._bytes:
            node, source = entry[0], source or output_name(entry)
            if self._selects(node) and self._uses[node.inputs[0]] == 1:
                inner = self._quantized(node.inputs[0], source)
                operator = f"_contrib_quantized_{_kind(node).lower()}"
                made = _node(operator, f"quantized_{node.name}", inner, **node.attrs)
            else:
                name, attrs = f"{output_name(entry)}_quantize", {_SOURCE: source}
                inputs = [self._float(entry)]
                made = _node("_contrib_quantize_v2", name, inputs, out_type=self._out_type, **attrs)
            self._bytes[entry] = made.outputs()
        return self._bytes[entry]

    def _selects(self, node: OperatorNode) -> bool:
        """Whether a node only picks values, which it may as well do among bytes."""
        picks = _kind(node) == "Pooling" and node.attributes["pool_type"] == "max"
        return (picks or _kind(node) == "Flatten") and not self._is_excluded(node)

    def _weight(self, entry: Entry, by_channel: bool) -> Sequence[Entry]:
        """A parameter gives way to three; any other weight is quantized when the graph runs."""
        node = entry[0]
        if node.operator is not None or node.name not in self._params:
            name = f"{output_name(entry)}_quantize"
            return _node("_contrib_quantize_v2", name, [self._float(entry)]).outputs()
        values = self._params[node.name]
        if values.dtype != np.float32:
            raise MXNetTypeError(
                f"{node.name!r} is {np.dtype(values.dtype)}; quantize from float32"
            )
        if node.name not in self._weights:
            ends = {"__shape__": to_text(values.shape[:1] if by_channel else (1,))}
            self._weights[node.name] = [
                (OperatorNode(None, node.name + part, attrs), 0)
                for part, attrs in zip(_PARTS, [{"__shape__": to_text(values.shape)}, ends, ends])
            ]
        return self._weights[node.name]

    def _layer(self, node: OperatorNode) -> Sequence[Entry]:
        data, *of_data = self._quantized(node.inputs[0])
        weight, *of_weight = self._weight(node.inputs[1], self._by_channel)
        total = _node(
            f"_contrib_{_LAYERS[_kind(node)]}",
            f"quantized_{node.name}",
            [data, weight, *of_data, *of_weight],
            **node.attrs | {"no_bias": True},
        )
        if node.attributes["no_bias"]:
            return _node("_contrib_dequantize", node.name, total.outputs()).outputs()
        real = _node("_contrib_dequantize", f"{node.name}_dequantize", total.outputs())
        # The bias stays in float32, where it costs the same and loses nothing.
        bias, rank = self._float(node.inputs[2]), len(node.attributes.get("kernel", ()))
        if bias[0].operator is None:
            channels = node.attributes["num_filter" if rank else "num_hidden"]
            known = self._params.get(bias[0].name)
            shape = (channels,) if known is None else known.shape
            bias[0].set_attrs({"__shape__": to_text(shape)})
        after = 0 if is_channels_last(node.attributes.get("layout"), rank) else rank
        shaped = _node("Reshape", f"{node.name}_bias_reshape", [bias], shape=(-1, *[1] * after))
        return _node("broadcast_add", node.name, [(real, 0), (shaped, 0)]).outputs()

    def _embedding(self, node: OperatorNode) -> Sequence[Entry]:
        if node.inputs[1][0].name in self._weights:  # A layer shares it, maybe channel by channel.
            return node.with_inputs(map(self._float, node.inputs)).outputs()
        inputs = [self._float(node.inputs[0]), *self._weight(node.inputs[1], by_channel=False)]
        rows = _node("_contrib_quantized_embedding", f"quantized_{node.name}", inputs, **node.attrs)
        return _node("_contrib_dequantize", node.name, rows.outputs()).outputs()


def calibration_points(qsym: Symbol) -> list[str]:
    """The values of the float32 graph whose ranges a quantized one needs."""
    nodes = topological_order(qsym.handle)
    return list(dict.fromkeys(node.attrs[_SOURCE] for node in nodes if _SOURCE in node.attrs))


def with_ranges(qsym: Symbol, ranges: Ranges) -> Symbol:
    """A copy that has these ranges built in. The others are found on each batch."""
    copy = qsym.__copy__()
    for node in topological_order(copy.handle):
        if node.attrs.get(_SOURCE) in ranges:
            low, high = (repr(float(end)) for end in ranges[node.attrs[_SOURCE]])
            node.set_attrs({"min_calib_range": low, "max_calib_range": high})
    return copy


def quantized_params(qsym: Symbol, params: Params) -> dict[str, NDArray]:
    """The arguments of a quantized graph, from those of the float32 one."""
    nodes = {node.name: node for node in variables(qsym.handle)}
    found = {name: params[name] for name in nodes if name in params}
    for name, values in params.items():
        names = [name + part for part in _PARTS]
        if names[0] in nodes and names[0] not in found:
            weight = values.asnumpy()
            if not np.isfinite(weight).all():
                raise MXNetValueError(f"{name!r} holds NaN or infinity, so it has no range")
            is_whole = nodes[names[1]].attrs["__shape__"] == to_text((1,))
            rows = weight.reshape(1 if is_whole else len(weight), -1)
            limits = np.abs(rows).max(1)
            steps = np.rint(rows / np.where(limits > 0, limits, 1)[:, None] * 127)
            parts = steps.astype("int8").reshape(weight.shape), -limits, limits
            for key, part in zip(names, parts):
                found[key] = ndarray.array(part, values.context, part.dtype)
    return found
