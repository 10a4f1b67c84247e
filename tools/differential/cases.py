"""Random cases: rows of the operator table with their arguments varied, and random graphs."""

import json
import re
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

import numpy as np
from operators.table import all_rows

import mxnet as mx
from remx.operators.attributes import to_text
from tools.differential.worker import pack

# Their results are random, or defined only up to signs and order, or they take subgraphs.
_INCOMPARABLE = re.compile(
    r"(?i)random|sample_|shuffle|dropout|custom|foreach|while|_cond|reset_arrays|svd|eig|syevd|gelqf|_qr|dgl"
    r"|_npi_(uniform|normal|bernoulli|choice|multinomial|gamma|exponential|gumbel|logistic"
    r"|pareto|powerd|rayleigh|weibull)"
)
_COUNTS_OF_INPUTS = ("num_args", "num_arrays", "num_weights", "num_tensors")


def comparable_rows(pattern):
    rows = [row for row in all_rows() if not _INCOMPARABLE.search(row.name)]
    rows = [row for row in rows if not row.operator.is_dynamic]  # MXNet cannot bind them.
    return [row for row in rows if re.search(pattern, row.name)]


def _varied(rng, annotation, value):
    """Another value of the same type, near `value`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return rng.choice(arguments)
    if origin is tuple:
        items = list(value) if isinstance(value, tuple) and value else [1] * rng.randint(1, 2)
        position = rng.randrange(len(items))
        items[position] = _varied(rng, arguments[0], items[position])
        return tuple(items)
    if arguments:
        return _varied(rng, arguments[0] if origin is Annotated else rng.choice(arguments), value)
    if annotation is bool:
        return not value
    if annotation is int:
        return rng.choice([-2, -1, 0, 1, 2, 3, (value if isinstance(value, int) else 0) + 1])
    if annotation is NoneType:
        return None
    if (origin or annotation) is np.dtype:
        return rng.choice(["float32", "float64", "int32"])
    return value if annotation in (str, object) else rng.choice([-1.0, 0.0, 0.3, 1.0, 2.5])


def _case(graph, arrays, differentiated, training=False, numpy_shape=False):
    return {
        "graph": graph,
        "inputs": {name: pack(x) for name, x in arrays.items()},
        "differentiated": differentiated,
        "training": training or bool(differentiated),
        "numpy_shape": numpy_shape,
    }


def operator_case(rng, row):
    """A description and a case."""
    operator, attributes = row.operator, dict(row.attributes)
    parsed = operator.parse(attributes)
    slots = [x for x in operator.schema.attributes.values() if x.name not in _COUNTS_OF_INPUTS]
    for slot in rng.sample(slots, min(len(slots), rng.randint(0, 2))):
        attributes[slot.name] = _varied(rng, slot.annotation, parsed.get(slot.name))
    dtype = rng.choice([name for name in row.dtypes if name != "float16"] or row.dtypes)
    arrays = row.arrays(rng.randint(1, 5), rng.randint(3, 6), dtype)
    wanted = row.differentiated(arrays) if row.order and rng.random() < 0.6 else []
    if not wanted and rng.random() < 0.3:  # Ties and zeros, where gradients are a convention.
        arrays = [(np.round(x * 2) / 2).astype(x.dtype) for x in arrays]
    if operator.schema.variadic:
        attributes.setdefault("num_args", len(arrays))
    texts = {key: to_text(value) for key, value in attributes.items()}
    nodes = [{"op": "null", "name": f"x{i}", "inputs": []} for i in range(len(arrays))]
    links = [[i, 0, 0] for i in range(len(arrays))]
    nodes.append({"op": row.name, "name": "y", "attrs": texts, "inputs": links})
    is_numpy = row.name.startswith("_np")
    graph = {
        "nodes": nodes,
        "arg_nodes": list(range(len(arrays))),
        "heads": [[len(arrays), i, 0] for i in range(len(operator.output_names(parsed)))],
        "attrs": {"mxnet_version": ["int", 10901], "is_np_shape": ["int", int(is_numpy)]},
    }
    named = {f"x{i}": x for i, x in enumerate(arrays)}
    case = _case(json.dumps(graph), named, [f"x{i}" for i in wanted], row.training, is_numpy)
    return f"{row.name} {texts} on {dtype} {[x.shape for x in arrays]}", case


_S = mx.sym
_STEPS = [
    lambda x, y, axis: _S.tanh(x),
    lambda x, y, axis: _S.sigmoid(x) * 2 - 1,
    lambda x, y, axis: _S.LeakyReLU(x, act_type="elu"),
    lambda x, y, axis: x + y,
    lambda x, y, axis: x * _S.sin(y),
    lambda x, y, axis: x / (_S.square(y) + 1),
    lambda x, y, axis: _S.broadcast_sub(x, _S.mean(y, axis=axis, keepdims=True)),
    lambda x, y, axis: _S.softmax(x, axis=axis),
    lambda x, y, axis: _S.log_softmax(x, axis=axis),
    lambda x, y, axis: _S.swapaxes(x, 0, axis),
    lambda x, y, axis: _S.reverse(x, axis=axis),
    lambda x, y, axis: _S.cumsum(x, axis=axis) / 4,
    lambda x, y, axis: _S.batch_dot(x, y, transpose_b=bool(axis)) / 4,
    lambda x, y, axis: _S.Pooling(x, kernel=(3,), pad=(1,), pool_type="avg"),
    lambda x, y, axis: _S.slice_like(_S.concat(_S.slice_axis(x, axis, 1, None), y, dim=axis), x),
    lambda x, y, axis: _S.slice_like(
        _S.Pooling(_S.tile(x, (1, 1, 3)), kernel=(2,), stride=(2,), pool_type="sum"), y
    ),
]


def graph_case(rng):
    """Steps on cubes of one size, with values that are used more than once."""
    values = [_S.var("a"), _S.var("b")]
    for _ in range(rng.randint(3, 14)):
        operands = rng.choice(values[-2:]), rng.choice(values)
        values.append(rng.choice(_STEPS)(*operands, rng.randrange(3)))
    symbol, size = _S.Group([values[-1], values[-2] * 2]), rng.choice([2, 5, 8, 17])
    numbers = np.random.default_rng(rng.getrandbits(32))
    arrays = {
        name: numbers.standard_normal((size,) * 3, "float32") for name in symbol.list_arguments()
    }
    return f"graph of size {size}", _case(symbol.tojson(), arrays, list(arrays))
