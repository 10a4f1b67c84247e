"""The data-parallel executors of `FeedForward`'s time, as fronts for those of `Module`."""

import logging
from collections.abc import Sequence
from typing import Any

from mxnet.context import Context
from mxnet.module import executor_group
from mxnet.module.executor_group import _split_input_slice
from mxnet.symbol import Symbol


class DataParallelExecutorGroup(executor_group.DataParallelExecutorGroup):
    """An executor for each context, which takes its slice of every batch like `train_data`."""

    def __init__(
        self,
        sym: Symbol,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: Sequence[Context],
        slices: Sequence[slice],
        train_data: Any,
        shared_group: DataParallelExecutorGroup | None = None,
    ) -> None:
        shares = [part.stop - part.start for part in slices]
        shapes = train_data.provide_data, train_data.provide_label
        names = [name for name in arg_names if name in param_names]
        super().__init__(sym, ctx, shares, *shapes, names, True, False, shared_group)
        self.train_execs = self.execs

    def forward(self, is_train: bool = False) -> None:  # type: ignore[override]
        """Run on the batch that `load_data_batch` copied in."""
        for executor in self.execs:
            executor.forward(is_train)


class DataParallelExecutorManager:
    """A group of executors, or one for each bucket if `sym_gen` makes a symbol from a key."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Sequence[Context],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Any = None,
        sym_gen: Any = None,
    ) -> None:
        (logger or logging).info("Start training with %s", ctx)
        self.symbol, self.sym_gen, self.ctx = symbol, sym_gen, ctx
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, work_load_list or [1] * len(ctx))
        self.execgrp = self.curr_execgrp = self._group(symbol, train_data, None)
        self.execgrp_bucket = {train_data.default_bucket_key: self.execgrp} if sym_gen else {}
        self.param_arrays, self.grad_arrays = self.execgrp.param_arrays, self.execgrp.grad_arrays
        self.aux_arrays = self.execgrp.aux_arrays

    def _group(self, symbol: Symbol, data: Any, shared: Any) -> DataParallelExecutorGroup:
        names = self.arg_names, self.param_names
        return DataParallelExecutorGroup(symbol, *names, self.ctx, self.slices, data, shared)

    def install_monitor(self, monitor: Any) -> None:
        if self.sym_gen is not None:
            raise NotImplementedError("use a BucketingModule to monitor buckets")
        self.execgrp.install_monitor(monitor)

    def set_params(self, arg_params: Any, aux_params: Any) -> None:
        self.execgrp.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: Any, aux_params: Any) -> None:
        """Write the mean over the contexts into these dicts' arrays."""
        self.execgrp.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        if self.sym_gen is not None:
            key = data_batch.bucket_key
            if key not in self.execgrp_bucket:
                self.execgrp_bucket[key] = self._group(self.sym_gen(key), data_batch, self.execgrp)
            self.curr_execgrp = self.execgrp_bucket[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        self.curr_execgrp.forward(is_train)

    def backward(self) -> None:
        self.curr_execgrp.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
