"""Turning a trained float32 model into one that multiplies 8-bit integers."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from mxnet import ndarray
from mxnet.context import Context, cpu
from mxnet.contrib._blocks import block_from, graph_of
from mxnet.contrib.quantization._calibration import (
    EntropyCollector,
    MinMaxCollector,
    batches_of,
    observe,
)
from mxnet.contrib.quantization._graph import (
    Params,
    Quantizer,
    calibration_points,
    quantized_params,
    with_ranges,
)
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.symbol import Symbol
from remx.errors import MXNetValueError
from remx.operators import find
from remx.operators.graph import topological_order

__all__ = [
    "calib_graph",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]

_Names = Iterable[str] | None
_Logger = logging.Logger | Any
_CHOICES = {
    "calib_mode": ("none", "naive", "entropy", "customize"),
    "quantized_dtype": ("auto", "int8", "uint8"),
    "quantize_mode": ("smart", "full"),
    "quantize_granularity": ("tensor-wise", "channel-wise"),
}


def _check(**given: str) -> None:
    for name, value in given.items():
        if value not in _CHOICES[name]:
            raise MXNetValueError(f"{name} is {value!r}; it must be one of {_CHOICES[name]}")


def _listed(names: _Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def quantize_graph(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    ctx: Context | None = None,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: _Logger = None,
) -> tuple[Symbol, Params, Params, Any]:
    """The first half of `quantize_model`: the graph, its parameters, and a collector.

    Run the float32 model with `collector.collect` as its monitor callback (with `monitor_all`),
    and then call `calib_graph`. The graph is the same for every `ctx`.
    """
    _check(
        calib_mode=calib_mode,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
    )
    if (calib_mode == "customize") != (LayerOutputCollector is not None):
        raise MXNetValueError("calib_mode 'customize' and a LayerOutputCollector go together")
    names, operators = set(_listed(excluded_sym_names)), set(map(find, _listed(excluded_op_names)))
    qsym = Quantizer(
        arg_params,
        is_excluded=lambda node: node.name in names or node.operator in operators,
        out_type="int8" if quantized_dtype == "int8" else "auto",
        by_channel=quantize_granularity == "channel-wise",
        tables=quantize_mode == "full",
    )(sym)
    points, collector = calibration_points(qsym), LayerOutputCollector
    if calib_mode == "customize":
        collector.include_layer_names = getattr(collector, "include_layer_names", None) or points
    elif calib_mode != "none":
        collector = (EntropyCollector if calib_mode == "entropy" else MinMaxCollector)(sym, points)
    if logger:
        logger.info("Quantized the graph; %d of its values need a range", len(points))
    return qsym, quantized_params(qsym, arg_params), aux_params, collector


def calib_graph(
    qsym: Symbol,
    arg_params: Params,
    aux_params: Params,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: _Logger = logging,
) -> tuple[Symbol, Params, Params]:
    """Build the ranges that a collector has seen into the graph from `quantize_graph`."""
    _check(calib_mode=calib_mode, quantized_dtype=quantized_dtype)
    if calib_mode == "entropy" and not isinstance(collector, EntropyCollector):
        raise MXNetValueError("calib_mode is 'entropy', but the collector was made for another")
    if calib_mode != "none":
        unsigned = quantized_dtype != "int8"
        ranges = collector.ranges(unsigned) if calib_mode == "entropy" else collector.min_max_dict
        if calibration_points(qsym) and not ranges:
            raise MXNetValueError("the collector has seen no data; run the float32 model first")
        qsym = with_ranges(qsym, ranges)
        if logger:
            logger.info("Calibrated %d values", len(ranges))
    return qsym, quantized_params(qsym, arg_params), aux_params


def quantize_model(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Context | None = None,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: _Logger = None,
    *,
    LayerOutputCollector: Any = None,
) -> tuple[Symbol, Params, Params]:
    """Give a symbol and parameters whose convolutions and dense layers run on bytes.

    Args:
        data_names: The inputs that `calib_data` feeds, in order. Calibration needs no labels.
        calib_mode: 'naive' keeps the extremes seen on `calib_data`, and 'entropy' clips rare large
            values. With 'none' the model finds the ranges on each batch, which is slower.
        quantized_dtype: With 'auto' or 'uint8', values that are never negative get one more bit.
        quantize_mode: 'full' also quantizes the tables of embeddings.
        quantize_granularity: 'channel-wise' gives each filter of a weight its own range.
    """
    qsym, qarg_params, _, collector = quantize_graph(
        sym,
        arg_params,
        aux_params,
        ctx,
        excluded_sym_names,
        excluded_op_names,
        calib_mode,
        quantized_dtype,
        quantize_mode,
        quantize_granularity,
        LayerOutputCollector,
        logger,
    )
    if collector is not None:
        names = _listed(data_names)
        batches = batches_of(calib_data, len(names), num_calib_examples)
        observe(sym, {**arg_params, **aux_params}, names, batches, collector, ctx or cpu())
    return calib_graph(
        qsym, qarg_params, aux_params, collector, calib_mode, quantized_dtype, logger
    )


quantize_model_mkldnn = quantize_model


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: _Names = None,
    exclude_layers_match: _Names = None,
    exclude_operators: _Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    LayerOutputCollector: Any = None,
    logger: _Logger = None,
) -> SymbolBlock:
    """`quantize_model` for a block, which stays as it is.

    A block that has not yet run as a graph is traced on `data_shapes`, a `DataDesc` for each
    input, or else on the first batch. `exclude_layers_match` holds parts of names.
    """
    ctx = ctx or cpu()
    examples: Sequence[Any] = ()
    if data_shapes is not None:
        examples = [ndarray.zeros(x[1], ctx, getattr(x, "dtype", None)) for x in data_shapes]
    elif not network._cached_graph:
        if calib_data is None:
            raise MXNetValueError("give data_shapes or calib_data, to trace the network with")
        count = len(getattr(calib_data, "provide_data", [None]))
        if iter(calib_data) is calib_data and not hasattr(calib_data, "reset"):
            calib_data = list(batches_of(calib_data, count, num_calib_examples))
        examples = [x.as_in_context(ctx) for x in next(batches_of(calib_data, count, 1))]
    names, sym, arg_params, aux_params = graph_of(network, examples)
    parts = _listed(exclude_layers_match)
    nodes = topological_order(sym.handle)
    matching = [node.name for node in nodes if any(part in node.name for part in parts)]
    qsym, arg_params, aux_params = quantize_model(
        sym,
        arg_params,
        aux_params,
        names,
        None,
        ctx,
        [*_listed(exclude_layers), *matching],
        exclude_operators,
        calib_mode,
        calib_data,
        num_calib_examples,
        quantized_dtype,
        quantize_mode,
        quantize_granularity,
        logger,
        LayerOutputCollector=LayerOutputCollector,
    )
    block = block_from(network, qsym, {**arg_params, **aux_params}, ctx)
    block.params.setattr("grad_req", "null")
    return block


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: _Names = None,
    exclude_layers_match: _Names = None,
    exclude_operators: _Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    logger: _Logger = None,
) -> SymbolBlock:
    """`quantize_net_v2` with one range for each weight."""
    return quantize_net_v2(
        network,
        quantized_dtype,
        quantize_mode,
        "tensor-wise",
        exclude_layers,
        exclude_layers_match,
        exclude_operators,
        calib_data,
        data_shapes,
        calib_mode,
        num_calib_examples,
        ctx,
        logger=logger,
    )
