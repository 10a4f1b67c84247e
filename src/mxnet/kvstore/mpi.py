"""The transport on MPI. Importing this module initializes MPI."""

import atexit
import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mxnet.kvstore.transport import BUCKET_BYTES, Intent, Transport
from remx import ranks
from remx.errors import MXNetError
from remx.memory import allocate

T = TypeVar("T")
_SENT_AT_ONCE = 1 << 30  # Counts are 32-bit before MPI 4.
_SPIN_SECONDS, _LONGEST_SLEEP = 2e-4, 1e-3
_EXIT = Intent("has left the program")
_REQUEST, _REPLY = 1, 2


class DisagreementError(MXNetError):
    """The workers have made different collective calls. It is raised on all of them."""


def _wait_for[T](poll: Callable[[], T | None], spin: float = _SPIN_SECONDS) -> T:
    """MPI's own waiting would occupy a core, and not hear Ctrl-C."""
    start = time.perf_counter()
    while not (result := poll()):
        if (waited := time.perf_counter() - start) > spin:
            time.sleep(min(waited / 8, _LONGEST_SLEEP))
    return result


@lru_cache(maxsize=1024)
def _digest(value: Intent | str) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest())


def _disagreement(intents: list[Intent]) -> str:
    first = intents[0]
    rank, other = next(pair for pair in enumerate(intents) if repr(pair[1]) != repr(first))
    if first.action != other.action:
        return (
            f"worker 0 {first.action} while worker {rank} {other.action}. All workers must make "
            "the same calls in the same order, and so train on the same number of batches"
        )
    pairs = zip_longest(first.details, other.details)
    ours, theirs = (
        "nothing more" if detail is None else f"{detail[0]} {detail[1]}"
        for detail in next(pair for pair in pairs if repr(pair[0]) != repr(pair[1]))
    )
    return f"worker 0 {first.action} with {ours}, but worker {rank} with {theirs}"


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


class MPITransport(Transport):
    """All ranks of the job, on a communicator that the user's own MPI calls cannot disturb."""

    def __init__(self) -> None:
        self._world = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self.rank, self.size = self._world.rank, self._world.size
        if ranks.announced_size() not in (None, self.size):
            raise MXNetError(
                f"the launcher started {ranks.announced_size()} workers, but MPI connects "
                f"{self.size}. Use the launcher of {MPI.get_vendor()[0]}, which mpi4py has loaded: "
                "remx launch, or srun with --mpi=pmi2 for MPICH and --mpi=pmix for Open MPI"
            )
        host = self._world.Split_type(MPI.COMM_TYPE_SHARED, self.rank)
        self.local_rank = host.rank
        host.Free()
        self._process = os.getpid()
        self._services: list[Service] = []
        atexit.register(self._leave)

    def __deepcopy__(self, _: Any) -> MPITransport:
        """Copying a block copies its trainer and the store, which stays in the same job."""
        return self

    def _leave(self) -> None:
        """Stay until all have finished. One that still expects this worker gets an error."""
        if os.getpid() != self._process:
            return
        while not MPI.Is_finalized():
            with suppress(DisagreementError):
                self.agree(_EXIT)
                break
        for service in self._services:
            service.stop()

    def abort(self) -> None:
        if not MPI.Is_finalized():
            ranks.let_output_through()
            MPI.COMM_WORLD.Abort(1)

    def agree(self, intent: Intent, opinion: str = "", objection: bool = False) -> bool:
        if os.getpid() != self._process:
            raise MXNetError("a distributed kvstore cannot be used in a forked process")
        hard, soft = _digest(intent), _digest(opinion)
        extremes = np.array([hard, -hard, soft, -soft, objection], np.int64)
        _wait_for(self._world.Iallreduce(MPI.IN_PLACE, extremes, MPI.MAX).Test)
        if extremes[0] != -extremes[1]:
            raise DisagreementError(_disagreement(self.gathered(intent)))
        return extremes[2] == -extremes[3] and not extremes[4]

    def all_reduce(self, bucket: np.ndarray) -> None:
        step = BUCKET_BYTES // bucket.itemsize
        for start in range(0, bucket.size, step):
            self._world.Allreduce(MPI.IN_PLACE, bucket[start : start + step], MPI.SUM)

    def broadcast(self, bucket: np.ndarray) -> None:
        for start in range(0, bucket.nbytes, _SENT_AT_ONCE):
            self._world.Bcast(_bytes(bucket)[start : start + _SENT_AT_ONCE])

    def all_to_all(self, parts: np.ndarray) -> np.ndarray:
        received = allocate(parts.shape, parts.dtype)
        self._world.Alltoall(_bytes(parts), _bytes(received))
        return received

    def concatenate(self, rows: np.ndarray, counts: list[int]) -> np.ndarray:
        result = allocate((sum(counts), *rows.shape[1:]), rows.dtype)
        if result.size:
            row = math.prod(rows.shape[1:]) * rows.itemsize
            sizes = [count * row for count in counts]
            self._world.Allgatherv(_bytes(rows), [_bytes(result), sizes])
        return result

    def gathered(self, value: T) -> list[T]:
        return MPI.Comm.allgather(self._world, value)

    def from_first(self, value: Any) -> Any:
        return self._world.bcast(value)

    def serve(self, answer: Callable[[Any], Any]) -> Service:
        """Answer the other workers' requests from now on, in a thread."""
        if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            raise MXNetError("dist_async needs an MPI library with MPI_THREAD_MULTIPLE")
        self.agree(Intent("creates a dist_async store"))
        self._services.append(Service(pkl5.Intracomm(self._world.Dup()), answer))
        return self._services[-1]


class Service:
    """Requests that a worker answers whatever its main thread is doing, one at a time."""

    def __init__(self, world: pkl5.Intracomm, answer: Callable[[Any], Any]) -> None:
        self._world, self._answer, self._stopped = world, answer, False
        self._answering, self._asking = threading.Lock(), threading.Lock()
        self._thread = threading.Thread(target=self._listen, name="remx kvstore", daemon=True)
        self._thread.start()

    def __deepcopy__(self, _: Any) -> Service:
        return self

    def _reply_to(self, request: Any) -> Any:
        try:
            with self._answering:
                return self._answer(request)
        except Exception as error:  # It belongs to the worker that asked.
            return MXNetError(f"on worker {self._world.rank}: {type(error).__name__}: {error}")

    def _listen(self) -> None:
        status = MPI.Status()

        def poll() -> Any:
            return self._stopped or self._world.improbe(tag=_REQUEST, status=status)

        while (message := _wait_for(poll, spin=0)) is not True:
            self._world.send(self._reply_to(message.recv()), status.source, _REPLY)

    def ask(self, requests: Mapping[int, Any]) -> list[Any]:
        """Send each of some workers a request. The replies come in any order."""
        world = self._world
        with self._asking:
            others = [rank for rank in requests if rank != world.rank]
            sent = [world.isend(requests[rank], rank, _REQUEST) for rank in others]
            replies = [self._reply_to(requests[world.rank])] if world.rank in requests else []
            # From whoever is ready: a fixed order could leave workers waiting in a circle.
            replies += [_wait_for(lambda: world.improbe(tag=_REPLY)).recv() for _ in others]
            pkl5.Request.waitall(sent)
        for reply in replies:
            if isinstance(reply, MXNetError):
                raise reply
        return replies

    def stop(self) -> None:
        self._stopped = True
        self._thread.join()
