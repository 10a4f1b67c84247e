"""Workers that load batches ahead of their use: forked processes, or threads."""

import itertools
import multiprocessing
import pickle
import random
import signal
import sys
import traceback
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from mxnet.gluon.data.shelf import Shelf
from mxnet.util import is_np_array, is_np_shape, set_np
from remx import images, runtime
from remx.errors import MXNetError
from remx.runtime import MODE
from remx.runtime.seeds import next_key

type Fetch = Callable[[Sequence[int]], Any]
CAN_FORK = "fork" in multiprocessing.get_all_start_methods()


class Pending:
    """A batch that is being loaded."""

    def __init__(self, future: Future[Any]) -> None:
        self._future = future

    def get(self, timeout: float | None = None) -> Any:
        try:
            error = self._future.exception(timeout)
        except TimeoutError:
            raise _timed_out(timeout) from None
        if error is not None:
            raise error
        return self._future.result()


def _timed_out(timeout: float | None) -> Exception:
    return multiprocessing.TimeoutError(
        f"A DataLoader worker gave no batch for {timeout} seconds. If loading is that slow, pass "
        "a larger timeout"
    )


class Workers:
    """Hands batches to `count` workers in turn, so that a seeded run repeats exactly."""

    def __init__(self, fetch: Fetch, count: int, threads: bool, timeout: float) -> None:
        processes = [_Process(fetch, timeout) for _ in range(count * (CAN_FORK and not threads))]
        # A thread either loads batches itself, or waits for one process and unpacks its answers.
        jobs: list[Fetch] = [process.fetch for process in processes]
        lanes = [
            (ThreadPoolExecutor(1, "DataLoader", _adopt_mode, _numpy_mode()), work)
            for work in jobs or [fetch] * count
        ]
        self._turns = itertools.cycle(lanes)
        self.close = weakref.finalize(self, _stop, [lane for lane, _ in lanes], processes)

    def submit(self, indices: Sequence[int]) -> Pending:
        lane, work = next(self._turns)
        return Pending(lane.submit(work, indices))


def _numpy_mode() -> tuple[bool, bool]:
    return is_np_shape() or is_np_array(), is_np_array()


def _adopt_mode(numpy_shape: bool, numpy_array: bool) -> None:
    set_np(numpy_shape, numpy_array)
    MODE.recording = MODE.training = False


def _stop(lanes: list[ThreadPoolExecutor], processes: list[_Process]) -> None:
    if any(process.owner is not multiprocessing.current_process() for process in processes):
        return  # A worker that was forked later has collected its copy of this object.
    for lane in lanes:
        lane.shutdown(wait=False, cancel_futures=True)
    for process in processes:
        process.process.kill()
    for process in processes:
        process.process.join()


class _Process:
    """A forked worker. It inherits the data set and its functions, so they need not pickle."""

    def __init__(self, fetch: Fetch, timeout: float) -> None:
        self.owner, self._timeout = multiprocessing.current_process(), timeout
        self._pipe, far_end = multiprocessing.Pipe()
        self._shelf = Shelf()
        seed = int(next_key("DataLoader workers")[0]) % 2**32
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(fetch, far_end, self._pipe, self._shelf, seed), daemon=True
        )
        self.process.start()
        far_end.close()  # Only the worker holds it now, so its death ends the pipe.

    def fetch(self, indices: Sequence[int]) -> Any:
        try:
            self._pipe.send(indices)
            if not self._pipe.poll(self._timeout):
                self.process.kill()
                raise _timed_out(self._timeout)
            answer = self._pipe.recv_bytes()
        except EOFError, OSError:
            self.process.join(1)
            raise MXNetError(
                f"A DataLoader worker died with exit code {self.process.exitcode}. It may have "
                "run out of memory; num_workers=0 loads in this process"
            ) from None
        batch, error = self._shelf.loads(answer)
        if error is not None:
            raise error
        return batch


def _serve(fetch: Fetch, pipe: Any, parent_end: Any, shelf: Shelf, seed: int) -> None:
    parent_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent is interrupted, and stops us.
    _adopt_mode(*_numpy_mode())
    for reseed in random.seed, np.random.seed, runtime.seed:
        reseed(seed)
    if "cv2" in sys.modules:
        images.stop_inner_threads()
    try:
        while True:
            pipe.send_bytes(_answer(fetch, pipe.recv(), shelf))
    except EOFError, OSError:
        return  # The parent is gone.


def _answer(fetch: Fetch, indices: Sequence[int], shelf: Shelf) -> bytes:
    try:
        return shelf.dumps((fetch(indices), None))
    except Exception as error:
        report = f"In a DataLoader worker:\n{traceback.format_exc()}"
        error.add_note(report)
        try:
            answer = pickle.dumps((None, error))
            pickle.loads(answer)
        except Exception:  # Not every exception can be rebuilt from its arguments.
            return pickle.dumps((None, MXNetError(report)))
        return answer
