"""Saving during training, and resuming."""

import os
import re
from pathlib import Path
from typing import Any

from mxnet.gluon.contrib.estimator.handlers import Counting, Watching, is_due

_SUFFIXES = ".params", ".states"


class CheckpointHandler(Watching, Counting):
    """Saves the parameters and the trainer's states every so many epochs or batches.

    The files are `{model_prefix}-epoch{E}batch{B}.params` and `.states`, of which the newest
    `max_checkpoints` are kept, and `{model_prefix}-symbol.json` for a hybridized network. With
    `save_best`, `{model_prefix}-best` is the checkpoint at which `monitor` was best by `mode`.
    With `resume_from_checkpoint`, training goes on from the epoch after the newest checkpoint.
    """

    def __init__(
        self,
        model_dir: str | os.PathLike[str],
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self.monitor = monitor
        if save_best:
            self._watch(monitor, mode)
        if max_checkpoints < 1:
            raise ValueError(f"max_checkpoints must be at least 1, not {max_checkpoints}")
        os.makedirs(model_dir, exist_ok=True)
        self.model_dir, self.model_prefix = model_dir, model_prefix
        self.verbose, self.save_best = verbose, save_best
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self._earlier_epochs = self._earlier_batches = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        if self.save_best:
            self._start_from(None)
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        super().batch_end(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        super().epoch_end(estimator)

    def _path(self, tag: str, suffix: str) -> str:
        return os.path.join(self.model_dir, f"{self.model_prefix}-{tag}{suffix}")

    def _save(self, estimator: Any, tag: str) -> None:
        estimator.net.save_parameters(self._path(tag, ".params"))
        estimator.trainer.save_states(self._path(tag, ".states"))
        if self.verbose:
            estimator.logger.info("Saved %s", self._path(tag, ".params"))

    def _checkpoint(self, estimator: Any) -> None:
        epoch = self._earlier_epochs + self.current_epoch
        tag = f"epoch{epoch}batch{self._earlier_batches + self.current_batch}"
        self._save(estimator, tag)
        if graph := getattr(estimator.net, "_cached_graph", None):
            graph[1].save(self._path("symbol", ".json"))
        if self.save_best and self._has_improved():
            self._save(estimator, "best")
        self.saved_checkpoints = [old for old in self.saved_checkpoints if old != tag] + [tag]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self.saved_checkpoints.pop(0)
            for suffix in _SUFFIXES:
                Path(self._path(oldest, suffix)).unlink(missing_ok=True)

    def _resume(self, estimator: Any) -> None:
        # The states are written last, so a checkpoint that has them is whole.
        pattern = re.compile(rf"{re.escape(self.model_prefix)}-epoch(\d+)batch(\d+)\.states")
        matches = filter(None, map(pattern.fullmatch, os.listdir(self.model_dir)))
        if not (found := [(int(match[1]), int(match[2])) for match in matches]):
            estimator.logger.info("No checkpoint in %s: training from the start", self.model_dir)
            return
        epoch, batch = max(found)
        tag = f"epoch{epoch}batch{batch}"
        limit = "max_epoch" if estimator.max_epoch else "max_batch"
        remaining = getattr(estimator, limit) - (epoch + 1 if estimator.max_epoch else batch)
        if remaining <= 0:
            raise ValueError(f"{self._path(tag, '.params')} has been trained that long already")
        estimator.net.load_parameters(self._path(tag, ".params"), ctx=estimator.context)
        estimator.trainer.load_states(self._path(tag, ".states"))
        setattr(estimator, limit, remaining)
        self._earlier_epochs, self._earlier_batches = epoch + 1, batch
        estimator.logger.info("Resuming from %s", self._path(tag, ".params"))
