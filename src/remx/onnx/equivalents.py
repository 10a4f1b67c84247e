"""The ONNX nodes on floats that are one MXNet operator, and so stay a familiar layer.

A rule is `rule(shape of each input or None, **attributes)`. It gives the operator's name and
attributes, or None if this use does not fit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from remx.onnx.reading import Node

type Equivalent = tuple[str, dict[str, Any]] | None
type _Shapes = Sequence[Any]

_UNARY = {
    "Abs": "abs", "Ceil": "ceil", "Cos": "cos", "Erf": "erf", "Exp": "exp", "Floor": "floor",
    "Log": "log", "Neg": "negative", "Reciprocal": "reciprocal", "Relu": "relu", "Sin": "sin",
    "Sigmoid": "sigmoid", "Softsign": "softsign", "Sqrt": "sqrt", "Tanh": "tanh",
    "Identity": "identity",
}  # fmt: skip
_BINARY = {
    "Add": "broadcast_add", "Sub": "broadcast_sub", "Mul": "broadcast_mul", "Div": "broadcast_div",
}  # fmt: skip


def equivalent(node: Node, shapes: _Shapes, opset: int) -> Equivalent:
    if node.op_type in _UNARY:
        return _UNARY[node.op_type], {}
    if node.op_type in _BINARY:
        return _BINARY[node.op_type], {}
    rule = _RULES.get(node.op_type)
    return rule(shapes, {"opset": opset} | node.attributes) if rule else None


def _is_fixed(shape: Any) -> bool:
    return shape is not None and all(isinstance(size, int) for size in shape)


def _window(given: dict[str, Any], kernel: Sequence[int]) -> dict[str, Any] | None:
    rank = len(kernel)
    pads = given.get("pads", [0] * 2 * rank)
    if given.get("auto_pad", "NOTSET").startswith("SAME") or pads[:rank] != pads[rank:]:
        return None
    strides = given.get("strides", [1] * rank)
    window = {"kernel": tuple(kernel), "stride": tuple(strides), "pad": tuple(pads[:rank])}
    return window if 1 <= rank <= 3 else None


def _convolution(transposed: bool, shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    weight, groups = shapes[1], given.get("group", 1)
    window = _window(given, weight[2:]) if _is_fixed(weight) else None
    if window is None or "output_shape" in given:
        return None
    window |= {"dilate": tuple(given.get("dilations", [1] * len(weight[2:])))}
    window |= {"num_group": groups, "no_bias": len(shapes) < 3}
    if not transposed:
        return "Convolution", window | {"num_filter": weight[0]}
    extra = tuple(given.get("output_padding", [0] * len(weight[2:])))
    return "Deconvolution", window | {"num_filter": weight[1] * groups, "adj": extra}


def _pooling(pool_type: str, shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    window = _window(given, given.get("kernel_shape", ()))
    if window is None or given.get("ceil_mode") or set(given.get("dilations", ())) - {1}:
        return None
    if pool_type == "avg":
        window["count_include_pad"] = bool(given.get("count_include_pad"))
    return "Pooling", window | {"pool_type": pool_type}


def _global_pooling(pool_type: str, shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    if shapes[0] is None or not 3 <= len(shapes[0]) <= 5:
        return None
    kernel = (1,) * (len(shapes[0]) - 2)
    return "Pooling", {"global_pool": True, "kernel": kernel, "pool_type": pool_type}


def _gemm(shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    plain = (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0)) == (1, 1, 0)
    if not (plain and given.get("transB") and _is_fixed(shapes[1])):
        return None
    units = shapes[1][0]
    if len(shapes) == 3 and shapes[2] != (units,):
        return None
    return "FullyConnected", {"num_hidden": units, "no_bias": len(shapes) < 3, "flatten": False}


def _batch_norm(shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    if given.get("training_mode") or not given.get("spatial", 1):
        return None
    settings = {"eps": given.get("epsilon", 1e-5), "momentum": given.get("momentum", 0.9)}
    return "BatchNorm", settings | {"fix_gamma": False, "use_global_stats": True}


def _layer_norm(shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    if given.get("axis", -1) != -1 or len(shapes) < 3 or not shapes[0]:
        return None
    fits = shapes[1] == shapes[2] == shapes[0][-1:]
    return ("LayerNorm", {"eps": given.get("epsilon", 1e-5)}) if fits else None


def _softmax(name: str, shapes: _Shapes, given: dict[str, Any]) -> Equivalent:
    if given["opset"] >= 13:
        return name, {"axis": given.get("axis", -1)}
    is_last = given.get("axis", 1) in (-1, len(shapes[0] or ()) - 1)
    return (name, {"axis": -1}) if is_last else None


def _rectifier(act_type: str, default: float, _: _Shapes, given: dict[str, Any]) -> Equivalent:
    return "LeakyReLU", {"act_type": act_type, "slope": given.get("alpha", default)}


_RULES: dict[str, Callable[[_Shapes, dict[str, Any]], Equivalent]] = {
    "Conv": partial(_convolution, False),
    "ConvTranspose": partial(_convolution, True),
    "MaxPool": partial(_pooling, "max"),
    "AveragePool": partial(_pooling, "avg"),
    "GlobalMaxPool": partial(_global_pooling, "max"),
    "GlobalAveragePool": partial(_global_pooling, "avg"),
    "Gemm": _gemm,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "LeakyRelu": partial(_rectifier, "leaky", 0.01),
    "Elu": partial(_rectifier, "elu", 1.0),
    "Flatten": lambda _, given: ("Flatten", {}) if given.get("axis", 1) == 1 else None,
    "Concat": lambda shapes, given: ("Concat", {"dim": given["axis"], "num_args": len(shapes)}),
    "Transpose": lambda _, given: ("transpose", {"axes": tuple(given.get("perm", ()))}),
    "Dropout": lambda shapes, given: (
        ("Dropout", {"p": given.get("ratio", 0.5)}) if len(shapes) == 1 else None
    ),
}
