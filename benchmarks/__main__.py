"""Time remx beside its peers, one process at a time, and check its results against theirs."""

from __future__ import annotations

import argparse
import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from benchmarks import contestants, report
from benchmarks.contestants import INTERFACES, OURS, PEERS, Contestant, MeasurementError, positive
from benchmarks.sparse import SPARSE_WORKLOADS
from benchmarks.workloads import GPU_WORKLOADS, WORKLOADS, Sizes

NAMES = [*WORKLOADS, *SPARSE_WORKLOADS]


def compare(entrants: Sequence[Contestant], task: str = "workload", **job: Any) -> report.Results:
    """The entrants take turns, and only one runs at a time."""
    results: report.Results = {entrant.name: {} for entrant in entrants}
    running, outputs = {x.name: x.turns(task, **job) for x in entrants}, {}
    while running:
        for name, turns in list(running.items()):
            try:
                measurement = next(turns)
            except MeasurementError as error:
                print(f"{name} failed on {job['name']}: {error}", file=sys.stderr)
                measurement = {"error": str(error)}, None
            if measurement is not None:
                running.pop(name).close()
                results[name], values = measurement
                if results[name] and values is not None:
                    outputs[name] = values
    results = {name: result for name, result in results.items() if result}
    report.check(results, outputs, tf32=entrants[0].settings.get("gpu", False))
    return results


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workload", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    for size in fields(Sizes):
        parser.add_argument(
            f"--{size.name}", type=positive, metavar="N", help="for the workloads that have one"
        )
    parser.add_argument("--seconds", type=float, default=2, help="time to spend on each median")
    parser.add_argument(
        "--interface",
        choices=INTERFACES,
        default="gluon",
        help="how remx and MXNet run: hybridized (default), unhybridized, bound, or as a Module",
    )
    parser.add_argument("--gpu", action="store_true", help=f"adds {', '.join(GPU_WORKLOADS)}")
    contestants.add_options(parser, list(PEERS))
    options = parser.parse_args()
    if unknown := set(options.workload).difference(NAMES, GPU_WORKLOADS):
        parser.error(f"no workload {min(unknown)!r}; there are {', '.join(NAMES)}")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    entrants = [
        replace(entrant, settings=entrant.settings | {"interface": options.interface})
        if entrant.framework == "on_mxnet"
        else entrant
        for entrant in contestants.chosen(
            parser,
            options,
            options.peers
            or (contestants.GPU_PEERS if options.gpu else INTERFACES[options.interface]),
        )
    ]
    if options.gpu:
        entrants = [contestants.on_gpu(entrant) for entrant in entrants]
    sizes = {size.name: getattr(options, size.name) for size in fields(Sizes)}

    workloads = {}
    for name in options.workload or ([*WORKLOADS, *GPU_WORKLOADS] if options.gpu else NAMES):
        workloads[name] = compare(entrants, name=name, sizes=sizes, seconds=options.seconds)
        print(report.workload_table(name, workloads[name]), end="\n\n", flush=True)
    if peers := [entrant.name for entrant in entrants if entrant.name != OURS]:
        print(report.summary_table(workloads, peers), end="\n\n")
    versions = {r["version"] for rs in workloads.values() for r in rs.values() if "version" in r}
    print(f"threads: {entrants[0].threads}; {', '.join(sorted(versions))}")
    if options.json:
        record = {
            "platform": platform.platform(),
            "threads": entrants[0].threads,
            "sizes": sizes,
            "settings": {entrant.name: entrant.settings for entrant in entrants},
            "workloads": workloads,
            "speedups": {name: report.speedups(results) for name, results in workloads.items()},
            "geometric_means": report.geometric_means(workloads),
        }
        options.json.write_text(json.dumps(record, indent=2) + "\n")
    return 0 if all(report.is_sound(results[OURS]) for results in workloads.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
