"""Time GluonTS and GluonCV on remx and on MXNet. Both interpreters need the two libraries."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import replace

from benchmarks import contestants, report
from benchmarks.__main__ import compare
from benchmarks.contestants import OURS, positive

JOBS = ["deepar-step", "ssd-detection"]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("job", nargs="*", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--batch", type=positive, metavar="N", help="default: 32 series, 1 image")
    parser.add_argument("--image", type=positive, metavar="N", help="SSD's (default 512)")
    parser.add_argument("--seconds", type=float, default=2, help="time to spend on each median")
    contestants.add_options(parser, ["mxnet"])
    options = parser.parse_args()
    if unknown := set(options.job) - set(JOBS):
        parser.error(f"no job {min(unknown)!r}; there are {', '.join(JOBS)}")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    entrants = [
        replace(entrant, framework="on_libraries", settings={})
        for entrant in contestants.chosen(parser, options, ["mxnet"])
    ]
    sizes = {"batch": options.batch, "image": options.image}

    jobs = {}
    for name in options.job or JOBS:
        jobs[name] = compare(entrants, "library", name=name, sizes=sizes, seconds=options.seconds)
        print(report.workload_table(name, jobs[name]), end="\n\n", flush=True)
    if len(entrants) > 1:
        print(report.summary_table(jobs, ["mxnet"]))
    if options.json:
        options.json.write_text(json.dumps(jobs, indent=2) + "\n")
    return 0 if all(report.is_sound(results[OURS]) for results in jobs.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
