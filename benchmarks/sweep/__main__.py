"""Time each operator at a small and a large size, forward and with its backward pass.

remx compiles light work only after many calls, so with few seconds the small size times its
interpreter. The exit status is 1 if remx fails on a case or gives other shapes than MXNet.
"""

from __future__ import annotations

import argparse
import json
import platform
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import contestants
from benchmarks.contestants import OURS, Contestant, MeasurementError
from benchmarks.report import Results
from benchmarks.sweep import cases, summary
from benchmarks.sweep.processes import Worker
from remx.errors import MXNetError
from remx.operators import find

NUMPY = "numpy"


def time_operator(
    row: Any, sizes: Sequence[str], workers: dict[str, Worker], inputs: Path, seconds: float
) -> dict[str, Results]:
    results, numpy = {}, cases.is_numpy(row.operator.name)
    for size in sizes:
        try:
            call, arrays = cases.describe(row, size)
        except (MXNetError, ValueError, MemoryError) as error:
            results[f"{size} forward"] = {OURS: {"error": f"its row has no {size} form: {error}"}}
            continue
        np.savez(inputs, *arrays)
        job = call | {"inputs": str(inputs), "numpy": numpy, "seconds": seconds}
        if numpy:  # Some operators have no function that takes the same arguments.
            trial = job | {"public": True, "backward": False, "seconds": None}
            job["public"] = "error" not in workers[OURS].measure(trial)
        for backward in (False, True) if call["differentiated"] else (False,):
            results[f"{size} forward{'+backward' * backward}"] = {
                name: worker.measure(job | {"backward": backward})
                for name, worker in workers.items()
                if name != NUMPY or (job.get("public") and not backward)
            }
    return results


def is_sound(results: Results) -> bool:
    ours = results[OURS]
    return "error" not in ours and results.get("mxnet", {}).get("shapes") in (None, ours["shapes"])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument(
        "name", nargs="*", help="operators, or patterns like '_npi_*'; default: all"
    )
    parser.add_argument("--size", choices=cases.SIZES, help="default: both")
    parser.add_argument("--seconds", type=float, default=0.006, help="time to spend on each median")
    contestants.add_options(parser, ["mxnet"])
    options = parser.parse_args()
    if not options.seconds >= 0:
        parser.error("--seconds must be at least 0")
    every_row, rows = cases.first_rows(), {}
    for pattern in options.name or ["*"]:
        names = [n for n in every_row if any(fnmatchcase(a, pattern) for a in find(n).names)]
        if not names:
            parser.error(f"no operator is named {pattern!r}")
        rows |= {name: every_row[name] for name in names}
    entrants = contestants.chosen(parser, options, ["mxnet"])
    if any(map(cases.is_numpy, rows)):
        entrants.append(Contestant(NUMPY, "on_numpy", threads=entrants[0].threads))
    sizes = [options.size] if options.size else list(cases.SIZES)

    sweep: summary.Sweep = {}
    skipped, workers = {}, {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        for entrant in entrants:
            workers[entrant.name] = Worker(entrant, Path(folder))
            running.callback(workers[entrant.name].stop)
        for count, (name, row) in enumerate(rows.items(), 1):
            if sys.stderr.isatty():
                print(f"{count}/{len(rows)} {name:60}", end="\r", file=sys.stderr)
            if reason := cases.obstacle(row):
                skipped[name] = {reason: sizes}
            else:
                inputs = Path(folder, "inputs.npz")
                sweep[name] = time_operator(row, sizes, workers, inputs, options.seconds)

    record = summary.summarize(sweep, [name for name in workers if name != OURS])
    record["untimed"] |= skipped
    versions = [worker.version for worker in workers.values()]
    print(summary.text(sweep, record), end="\n\n")
    print(f"threads: {entrants[0].threads}; {', '.join(versions)}")
    if options.json:
        record |= {"platform": platform.platform(), "threads": entrants[0].threads}
        record |= {"versions": versions, "seconds": options.seconds, "operators": sweep}
        options.json.write_text(json.dumps(record, indent=2) + "\n")
    return 0 if all(is_sound(r) for each in sweep.values() for r in each.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except MeasurementError as error:
        sys.exit(str(error))
