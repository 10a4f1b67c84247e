"""A symbol as a Graphviz picture."""

import json
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

from mxnet.symbol import Symbol
from mxnet.symbol._inference import given_dtype
from mxnet.visualization.layers import (
    by_variable,
    nodes_of,
    sample_shape,
    shapes_of,
    weights_of,
)
from remx.graph.dtypes import FLOAT32
from remx.operators.graph import OperatorNode, infer_dtypes
from remx.text import printable

# From ColorBrewer's Set3.
_INPUT_COLOR, _OTHER_COLOR = "#8dd3c7", "#fccde5"
_COLORS = {
    "#fb8072": ("Convolution", "Deconvolution", "FullyConnected", "RNN", "Embedding"),
    "#bebada": ("BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm"),
    "#ffffb3": ("Activation", "LeakyReLU", "relu", "sigmoid", "tanh"),
    "#80b1d3": ("Pooling",),
    "#fdb462": ("Concat", "Flatten", "Reshape", "transpose"),
    "#b3de69": ("SoftmaxOutput", "SoftmaxActivation", "softmax"),
}


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `graphviz.Digraph` of the symbol, with its inputs at the bottom.

    Args:
        shape: The inputs' shapes by name, to write on each edge the shape of one sample.
        dtype: The inputs' dtypes by name, to write on each edge its dtype.
        node_attrs: Graphviz attributes for every node, such as `{"shape": "oval"}`.
        hide_weights: Leave out the variables that are weights or running statistics.
    """
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("plot_network needs graphviz: pip install 'remx[viz]'") from error

    def text(*lines: str) -> str:
        """Graphviz reads backslashes, entities and an outer <...> as markup."""
        escaped = (graphviz.escape(printable(line)).replace("&", "&amp;") for line in lines)
        return graphviz.nohtml("\\n".join(escaped))

    nodes = nodes_of(symbol)
    shapes = {} if shape is None else shapes_of(symbol, shape)
    given = {x: given_dtype(x.name, d) for x, d in by_variable(symbol, dtype or {}).items()}
    dtypes = {} if dtype is None else infer_dtypes(symbol.handle, given, FLOAT32)
    hidden = weights_of(symbol, shape or ()) if hide_weights else set()
    shown = [node for node in nodes if node not in hidden]
    counts = Counter(node.name for node in shown)
    if repeated := ", ".join(name for name, count in counts.items() if count > 1):
        message = f"There are multiple variables with the same name in your graph: {repeated}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    # Names are labels only: as identifiers they would merge nodes, and a colon would mean a port.
    ids = {node: f"n{number}" for number, node in enumerate(shown)}
    style = {"shape": "box", "style": "filled", "width": "1.3", "height": "0.6"}
    picture = graphviz.Digraph(text(title), filename=f"{title}.gv", format=save_format)
    for node in shown:
        own = {"label": text(*_caption(node)), "tooltip": text(node.name)}
        own |= {"fillcolor": _color(node)} | ({} if node.operator else {"shape": "oval"})
        picture.node(ids[node], **(style | own | dict(node_attrs or {})))
        for source, number in node.inputs:
            if source in ids:
                label = sample_shape(shapes[source][number]) if shapes else ""
                label += f"({dtypes[source][number]})" if dtypes else ""
                picture.edge(ids[node], ids[source], label and f" {label}", dir="back")
    return picture


def _color(node: OperatorNode) -> str:
    if node.operator is None:
        return _INPUT_COLOR
    return next((c for c, names in _COLORS.items() if node.operator.name in names), _OTHER_COLOR)


def _caption(node: OperatorNode) -> list[str]:
    if node.operator is None:
        return [node.name]
    kind, given = node.operator.name, node.attributes
    if "kernel" in given:
        kernel, stride = ("x".join(map(str, given.get(key, ()))) for key in ("kernel", "stride"))
        window = "global" if given.get("global_pool") else f"{kernel}/{stride or 1}"
        parts = given.get("pool_type"), window, given.get("num_filter")
        return [node.name, kind, ", ".join(str(part) for part in parts if part)]
    if kind == "_onnx":
        return [node.name, f"ONNX {json.loads(given['steps'])[-1][0]}"]
    details = [str(given[key]) for key in ("num_hidden", "act_type", "op_type") if key in given]
    return [node.name, kind, *details]
