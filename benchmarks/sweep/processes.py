"""A contestant's process, kept from one operator to the next and replaced when it dies."""

from __future__ import annotations

import json
import select
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.contestants import OURS, ROOT, Contestant, MeasurementError

PATIENCE_S = 15


class Worker:
    def __init__(self, contestant: Contestant, folder: Path) -> None:
        self.contestant, self.folder = contestant, folder
        self._start()

    def measure(self, job: dict[str, Any]) -> dict[str, Any]:
        """The worker's answer. A crash or a hang is an answer with "error", like any failure."""
        used, self._used = self._used, True
        try:
            with suppress(BrokenPipeError):  # The missing answer tells of it.
                self._process.stdin.write(json.dumps(job).encode() + b"\n")
            return self._answer(PATIENCE_S + 2 * (job["seconds"] or 0))
        except MeasurementError as error:
            self._start()
            # An earlier operator may have damaged the process, so only a fresh one's crash counts.
            return self.measure(job) if used else {"error": str(error)}

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _start(self) -> None:
        self._used = False
        name, log = self.contestant.name, self.folder / f"{self.contestant.name}.log"
        with log.open("w") as errors:
            self._process: Any = subprocess.Popen(
                [
                    self.contestant.python,
                    "-m",
                    "benchmarks.sweep.worker",
                    self.contestant.framework,
                ],
                bufsize=0,
                cwd=ROOT,
                env=self.contestant.variables(self.folder / "cache"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        try:
            self.version = self._answer(PATIENCE_S)["version"]
        except MeasurementError as error:
            raise MeasurementError(f"{name}: {error}\n{log.read_text()[-2000:]}") from None
        if self.version.startswith(OURS) != (name == OURS):
            self.stop()
            raise MeasurementError(f"{self.contestant.python} gave {self.version}, not {name}")

    def _answer(self, seconds: float) -> dict[str, Any]:
        ready = select.select([self._process.stdout], [], [], seconds)[0]
        if ready and (line := self._process.stdout.readline()):
            return json.loads(line)
        self.stop()
        if ready:
            raise MeasurementError(f"the process died with status {self._process.returncode}")
        raise MeasurementError(f"no answer in {seconds:.0f} s")
