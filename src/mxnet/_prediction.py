"""A trained model as something to predict with: no labels, and its inputs told from its weights."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet.symbol._inference import listing
from remx.errors import MXNetTypeError, MXNetValueError
from remx.graph.dtypes import FLOAT32, DType
from remx.operators import find
from remx.operators.graph import Entry, GraphFunction, OperatorNode, infer_dtypes, variables
from remx.operators.graph.node import output_name, rebuild
from remx.operators.graph.runner import weight_like

# Only their gradients read the label.
_LOSS_LAYERS = (
    "SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
    "SVMOutput",
)  # fmt: skip


class Predictor:
    """`sym` and `params` are objects or paths; `params` may be a pair of arguments and states."""

    def __init__(self, sym: Any, params: Any) -> None:
        if isinstance(sym, str | os.PathLike):
            sym = symbol.load(sym)
        if not isinstance(sym, symbol.Symbol):
            raise MXNetTypeError(f"sym must be a Symbol or a path, not {type(sym).__name__}")
        self.entries = without_labels(sym.handle)
        self.variables = variables(self.entries)
        names, saved = dict.fromkeys(x.name for x in self.variables), _by_name(params)
        self.parameters = {name: saved[name] for name in names if name in saved}
        self.inputs = [name for name in names if name not in saved]
        everything = [name for name in dict.fromkeys(sym.list_inputs()) if name not in saved]
        self.labels = [name for name in everything if name not in names]
        self.inputs_and_labels = everything

    def lacking_weights(self) -> list[str]:
        """The inputs that are used as weights, which points to the wrong parameter file."""
        weights = {self.variables[n].name for n in weight_like(self.entries, self.variables)}
        return [name for name in self.inputs if name in weights]

    def explain_inputs(self) -> str:
        text = f"the model's inputs are: {listing(self.inputs) or 'none'}"
        if lacking := self.lacking_weights():
            text += f"; {lacking[0]} looks like a weight that the parameters lack"
        return text

    def input_dtypes(self) -> dict[str, DType]:
        """What the graph and its parameters ask for, or else float32."""
        known = {
            x: self.parameters[x.name].dtype for x in self.variables if x.name in self.parameters
        }
        found = infer_dtypes(self.entries, known, FLOAT32)
        return {x.name: found[x][0] or FLOAT32 for x in self.variables if x not in known}

    @cached_property
    def _function(self) -> GraphFunction:
        stable = [n for n, x in enumerate(self.variables) if x.name in self.parameters]
        return GraphFunction(self.entries, self.variables, stable)

    @cached_property
    def _arrays(self) -> dict[str, nd.NDArray]:
        return {name: nd.array(x, dtype=x.dtype) for name, x in self.parameters.items()}

    def predict(self, inputs: Mapping[str, np.ndarray], cast: bool = True) -> dict[str, np.ndarray]:
        """The outputs by name. With `cast`, the inputs first get their `input_dtypes`."""
        dtypes = self.input_dtypes() if cast else {name: x.dtype for name, x in inputs.items()}
        arrays = self._arrays | {n: nd.array(x, dtype=dtypes[n]) for n, x in inputs.items()}
        results = self._function([arrays[x.name] for x in self.variables])
        names = [output_name(entry) for entry in self.entries]
        return {
            name if names.count(name) == 1 else f"{name}{number}": y.asnumpy()
            for number, (name, y) in enumerate(zip(names, results))
        }


def without_labels(entries: Sequence[Entry]) -> list[Entry]:
    """A copy of the graph in which loss layers read zeros, whose shape is left to inference."""

    def replace(node: OperatorNode) -> None:
        if node.operator and node.operator.name in _LOSS_LAYERS:
            node.inputs[1] = OperatorNode(find("_zeros_without_dtype"), f"{node.name}_label"), 0

    return rebuild(entries, replace)


def _by_name(params: Any) -> dict[str, np.ndarray]:
    if isinstance(params, str | os.PathLike):
        path, params = params, nd.load(params)
        if isinstance(params, list) and params:
            raise MXNetValueError(f"the arrays in {os.fspath(path)} have no names")
    groups = params if isinstance(params, list | tuple) else [params]
    if not all(isinstance(group, Mapping) for group in groups):
        raise MXNetTypeError("params must be a path, a dict, or [arg_params, aux_params]")
    found = {}
    for group in groups:
        for key, value in group.items():
            if not isinstance(value, nd.NDArray | np.ndarray):
                raise MXNetTypeError(f"parameter {key!r} is a {type(value).__name__}, not an array")
            name = key[4:] if key.startswith(("arg:", "aux:")) else key
            found[name] = value.asnumpy() if isinstance(value, nd.NDArray) else value
    return found
