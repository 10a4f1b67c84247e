"""Time what comes before the steady state: the import, a first result, and new sizes."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import contestants, report
from benchmarks.contestants import OURS, Contestant, MeasurementError, positive

IMPORTS = 5
TIMED_IMPORT = "from time import perf_counter as now; t = now(); import mxnet; print(now() - t)"
LABELS = {
    "import_s": "import mxnet, s",
    "import_process_s": "the same as a whole process, s",
    "cold_first_result_s": "ResNet-50's first result, empty kernel cache, s",
    "warm_first_result_s": "ResNet-50's first result, warm kernel cache, s",
    "cold_first_step_s": "ResNet-18's first step, empty kernel cache, s",
    "warm_first_step_s": "ResNet-18's first step, warm kernel cache, s",
    "images_total_s": "one call on each image size, empty kernel cache, s",
    "images_median_ms": "the median of those calls, ms",
    "sequences_total_s": "one call on each sequence length, empty kernel cache, s",
    "sequences_median_ms": "the median of those calls, ms",
}


def time_import(entrant: Contestant, cache: str) -> dict[str, float]:
    entrant.execute(["-c", TIMED_IMPORT], cache)  # Writes the bytecode and warms the disk cache.
    imports, processes = [], []
    for _ in range(IMPORTS):
        start = time.perf_counter()
        imports.append(float(entrant.execute(["-c", TIMED_IMPORT], cache).split()[-1]))
        processes.append(time.perf_counter() - start)
    return {
        "import_s": statistics.median(imports),
        "import_process_s": statistics.median(processes),
    }


def measure(
    entrant: Contestant, options: argparse.Namespace
) -> tuple[dict[str, Any], list[np.ndarray]]:
    # Static shapes and ahead-of-time optimisation buy a steady state at the cost of these figures.
    entrant = replace(entrant, settings={})
    outputs = []
    with tempfile.TemporaryDirectory() as cache:
        figures = time_import(entrant, cache)
        for state in ("cold", "warm"):
            result, values = entrant.measure(
                "workload", cache, name="resnet50", sizes={"image": options.image}, seconds=0
            )
            figures[f"{state}_first_result_s"] = result["first_call_s"]
            outputs += values
            result, _ = entrant.measure(
                "workload", cache, name="resnet18-step", sizes={}, seconds=0
            )
            figures[f"{state}_first_step_s"] = result["first_call_s"]
    for kind, count, checkpoint in (
        ("images", options.sizes, options.detector),
        ("sequences", options.lengths, None),
    ):
        result, values = entrant.measure("new_sizes", kind=kind, count=count, checkpoint=checkpoint)
        figures |= {f"{kind}_{key}": result[key] for key in ("total_s", "median_ms")}
        outputs += values
    return figures, outputs


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--image", type=positive, metavar="N", help="ResNet-50's (default 224)")
    parser.add_argument("--sizes", type=positive, default=200, metavar="N", help="default: 200")
    parser.add_argument("--lengths", type=positive, default=50, metavar="N", help="default: 50")
    parser.add_argument(
        "--detector", type=os.path.abspath, metavar="PREFIX",
        help="a checkpoint of epoch 0 for the image sizes; default: a small network of our own",
    )  # fmt: skip
    contestants.add_options(parser, ["mxnet"])
    options = parser.parse_args()

    results: report.Results = {}
    outputs = {}
    for entrant in contestants.chosen(parser, options, ["mxnet"]):
        try:
            results[entrant.name], outputs[entrant.name] = measure(entrant, options)
        except MeasurementError as error:
            print(f"{entrant.name} failed: {error}", file=sys.stderr)
            results[entrant.name] = {"error": str(error)}
    report.check(results, outputs)
    rows = [["start-up", *results]]
    for key, label in LABELS.items():
        rows.append([label, *(report.number(result.get(key)) for result in results.values())])
    print(report.table([*rows, ["result", *map(report.verdict, results.values())]]))
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if report.is_sound(results[OURS]) else 1


if __name__ == "__main__":
    sys.exit(main())
