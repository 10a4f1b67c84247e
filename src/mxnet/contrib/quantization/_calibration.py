"""Measuring the ranges of a float32 graph's values on sample data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.context import Context
from mxnet.io import DataBatch, DataIter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from remx.errors import MXNetValueError
from remx.operators.graph import GraphFunction, topological_order, variables
from remx.operators.graph.node import monitored_inputs, output_name
from remx.operators.quantized.entropy import best_threshold

_BINS = 4096


class MinMaxCollector:
    """Keeps the extremes of the values named in `include_layer_names`. It is a monitor callback."""

    def __init__(self, sym: Symbol, include_layer_names: Iterable[str]) -> None:
        self._variables = {  # A monitor knows them only as the inputs of operators.
            name: source.name
            for node in topological_order(sym.handle)
            for name, (source, _) in monitored_inputs(node)
            if source.operator is None
        }
        self.include_layer_names = list(include_layer_names)
        self.min_max_dict: dict[str, tuple[float, float]] = {}

    def collect(self, name: str | bytes, arr: NDArray) -> None:
        """Take in one batch of one value."""
        name = name.decode() if isinstance(name, bytes) else name
        name = self._variables.get(name, name)
        if name in self.include_layer_names and arr.size:
            values = arr.asnumpy()
            low, high = float(values.min()), float(values.max())
            if not np.isfinite([low, high]).all():
                raise MXNetValueError(f"{name!r} holds NaN or infinity on the calibration data")
            before = self.min_max_dict.get(name, (low, high))
            self.min_max_dict[name] = min(low, before[0]), max(high, before[1])
            self._count(name, values)

    def _count(self, name: str, values: np.ndarray) -> None:
        """The extremes need no more."""

    def ranges(self, unsigned: bool) -> dict[str, tuple[float, float]]:
        """`unsigned` says that values which are never negative will get 255 levels, not 127."""
        return self.min_max_dict


class EntropyCollector(MinMaxCollector):
    """Also keeps a histogram of each value's sizes, to clip it where that loses least."""

    def __init__(self, sym: Symbol, include_layer_names: Iterable[str]) -> None:
        super().__init__(sym, include_layer_names)
        self._histograms: dict[str, tuple[np.ndarray, float]] = {}

    def _count(self, name: str, values: np.ndarray) -> None:
        sizes = np.abs(values[values != 0])  # Zero is exact in any range.
        if not sizes.size:
            return
        largest = float(sizes.max())
        counts, top = self._histograms.get(name, (np.zeros(_BINS), largest))
        while top < largest:  # Bins merge in pairs, so the earlier counts stay exact.
            counts, top = np.pad(counts.reshape(-1, 2).sum(1), (0, _BINS // 2)), 2 * top
        found = np.minimum((sizes / top * _BINS).astype(np.intp), _BINS - 1)
        self._histograms[name] = counts + np.bincount(found, minlength=_BINS), top

    def ranges(self, unsigned: bool) -> dict[str, tuple[float, float]]:
        found = dict(self.min_max_dict)
        for name, (counts, top) in self._histograms.items():
            low, high = found[name]
            # A constant background gives one tall bin, which would outweigh the whole shape.
            padded = np.pad(counts, 1, mode="reflect")
            neighbours = np.maximum(padded[:-2], padded[2:])
            counts = np.minimum(counts, 2 * neighbours + 1)
            edges, levels = np.linspace(-top, top, 2 * _BINS + 1), 255 << (unsigned and low >= 0)
            limit = best_threshold(np.concatenate([counts[::-1], counts]), edges, levels)[0]
            found[name] = float(np.clip(low, -limit, limit)), float(np.clip(high, -limit, limit))
        return found


def batches_of(calib_data: Any, count: int, limit: int | None) -> Iterator[Sequence[NDArray]]:
    """The first `count` arrays of each batch, until `limit` examples have gone by."""
    if calib_data is None or isinstance(calib_data, NDArray | np.ndarray):
        raise MXNetValueError(
            "calibration needs calib_data: a DataIter, DataLoader or list of batches"
        )
    if isinstance(calib_data, DataIter):
        calib_data.reset()
    seen = 0
    for batch in calib_data:
        given = batch.data if isinstance(batch, DataBatch) else batch
        arrays = list(given[:count]) if isinstance(given, list | tuple) else [given]
        if len(arrays) < count:
            raise MXNetValueError(f"a batch has {len(arrays)} arrays, for {count} inputs")
        yield [x if isinstance(x, NDArray) else ndarray.array(x) for x in arrays]
        seen += len(arrays[0])
        if limit is not None and seen >= limit:
            return
    if not seen:
        raise MXNetValueError("calib_data holds no examples")


def observe(
    sym: Symbol,
    params: Mapping[str, NDArray],
    data_names: Sequence[str],
    batches: Iterable[Sequence[NDArray]],
    collector: Any,
    ctx: Context,
) -> None:
    """Show the collector its values on each batch. What comes after the last is not computed."""
    wanted = set(collector.include_layer_names)
    nodes = topological_order(sym.handle)
    entries = [entry for node in nodes for entry in node.outputs() if output_name(entry) in wanted]
    inputs = variables(entries)
    if missing := [x.name for x in inputs if x.name not in params and x.name not in data_names]:
        raise MXNetValueError(f"{missing} are neither parameters nor in the inputs {data_names}")
    stable = [number for number, x in enumerate(inputs) if x.name not in data_names]
    function = GraphFunction(entries, inputs, stable)
    values = {name: array.as_in_context(ctx) for name, array in params.items()}
    for batch in batches if entries else ():
        values |= {name: array.as_in_context(ctx) for name, array in zip(data_names, batch)}
        results = function.run([values[x.name] for x in inputs], kind=NDArray)[0]
        for entry, result in zip(entries, results):
            collector.collect(output_name(entry), result)
