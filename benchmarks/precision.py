"""Time inference in int8 and bfloat16 against our float32, and in int8 against the peers."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import replace

from benchmarks import contestants, report
from benchmarks.contestants import OURS, MeasurementError, positive

JOBS = {"resnet50": "int8", "mobilenetv2": "int8", "bert": "bfloat16"}
PEERS = ["mxnet", "onnxruntime"]
TOLERANCE = 0.1  # Of the largest float32 output.


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.precision", description=__doc__)
    parser.add_argument("job", nargs="*", help=f"default: all of {', '.join(JOBS)}")
    for size in ("batch", "image", "length"):
        parser.add_argument(f"--{size}", type=positive, metavar="N")
    parser.add_argument("--seconds", type=float, default=2, help="time to spend on each median")
    contestants.add_options(parser, PEERS)
    options = parser.parse_args()
    if unknown := set(options.job) - set(JOBS):
        parser.error(f"no job {min(unknown)!r}; there are {', '.join(JOBS)}")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    entrants = contestants.chosen(parser, options, PEERS)
    sizes = {size: getattr(options, size) for size in ("batch", "image", "length")}

    jobs, is_sound = {}, True
    for name in options.job or JOBS:
        task = {"name": name, "sizes": sizes, "seconds": options.seconds}
        precision, (baseline, expected) = JOBS[name], entrants[0].measure("workload", **task)
        results = jobs[name] = {f"{OURS} float32": baseline | {"difference": 0.0}}
        for entrant in entrants if precision == "int8" else entrants[:1]:
            framework = entrant.framework.replace("on_mxnet", "mxnet_precision")
            narrow = replace(entrant, framework=framework, settings={"precision": precision})
            try:
                result, outputs = narrow.measure("workload", **task)
            except MeasurementError as error:
                print(f"{entrant.name} failed on {name}: {error}", file=sys.stderr)
                is_sound &= entrant.name != OURS
                continue
            result["difference"] = report.difference(outputs, expected)
            results[f"{entrant.name} {precision}"] = result
            is_sound &= entrant.name != OURS or result["difference"] <= TOLERANCE
        rows = [[name, "median ms", "times our float32", "difference from it"]]
        for label, result in results.items():
            time = result["median_ms"]
            figures = time, baseline["median_ms"] / time, result["difference"]
            rows.append([label, *map(report.number, figures)])
        print(report.table(rows), end="\n\n", flush=True)
    if options.json:
        options.json.write_text(json.dumps(jobs, indent=2) + "\n")
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
