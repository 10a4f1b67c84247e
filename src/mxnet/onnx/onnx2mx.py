"""Importing from ONNX."""

import os
from typing import Any

from mxnet import ndarray as nd
from mxnet.context import cpu
from mxnet.gluon import SymbolBlock
from mxnet.symbol import Symbol

__all__ = ["get_model_metadata", "import_model", "import_to_gluon"]

Params = dict[str, nd.NDArray]


def _load(model_file: str | os.PathLike[str]) -> tuple[Symbol, list[Symbol], Params]:
    from remx.onnx import importing

    entries, inputs, parameters = importing.load(model_file)
    arrays = {name: nd.array(x, cpu(), x.dtype) for name, x in parameters.items()}
    return Symbol(entries), [Symbol([(x, 0)]) for x in inputs], arrays


def import_model(model_file: str | os.PathLike[str]) -> tuple[Symbol, Params, Params]:
    """The symbol, the arguments and the auxiliary states of an ONNX file."""
    sym, _, arrays = _load(model_file)
    groups = sym.list_arguments(), sym.list_auxiliary_states()
    arguments, states = (
        {name: arrays[name] for name in names if name in arrays} for names in groups
    )
    return sym, arguments, states


def import_to_gluon(model_file: str | os.PathLike[str], ctx: Any = None) -> SymbolBlock:
    """An ONNX file as a block on `ctx`, which takes the inputs in the file's order."""
    sym, inputs, arrays = _load(model_file)
    block = SymbolBlock(sym, inputs)
    block.params.load_dict(arrays, ctx, ignore_extra=True, cast_dtype=True, dtype_source="saved")
    return block


def get_model_metadata(model_file: str | os.PathLike[str]) -> dict[str, list[tuple[str, Any]]]:
    """The (name, shape) pairs of 'input_tensor_data' and 'output_tensor_data'.

    A size that varies is 0.
    """
    from remx.onnx import reading

    def described(values: Any) -> list[tuple[str, Any]]:
        return [(x.name, tuple(n.dim_value for n in x.type.tensor_type.shape.dim)) for x in values]

    with reading.explained(model_file):
        model = reading.parse(model_file)
    return {
        "input_tensor_data": described(reading.inputs_of(model)),
        "output_tensor_data": described(model.graph.output),
    }
