"""Run every conformance suite, by default and with compilation forced, and print the counts."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

# A journey that starts with one of these names needs that library.
LIBRARIES = ("gluoncv", "gluonnlp", "gluonts", "tensorly")


def run(arguments: list[str], tier: str) -> tuple[bool, str]:
    """Show a suite's output as it comes. Return whether it passed, and its counts or last line."""
    environment = {name: value for name, value in os.environ.items() if name != "REMX_TIER"}
    environment |= {"PYTHONUNBUFFERED": "1"} | ({} if tier == "default" else {"REMX_TIER": tier})
    counts = last = ""
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, errors="replace"
    ) as suite:
        for line in suite.stdout or ():
            print(line, end="", flush=True)
            last = line.strip() or last
            if re.match(r"\d+ (passed|failed|error)", line):
                counts = last
    return suite.returncode == 0, counts or last or f"exit status {suite.returncode}"


def journeys(shared: Path) -> dict[Path, str | None]:
    """Each journey, with the library that it needs if that is not installed."""
    missing = {name for name in LIBRARIES if not importlib.util.find_spec(name)}
    scripts = sorted(path for path in shared.glob("journeys/*.py") if path.stem != "common")
    return {path: next(filter(path.stem.startswith, missing), None) for path in scripts}


def suites(options: argparse.Namespace, tier: str) -> dict[str, list[str]]:
    shared = options.shared
    # The empty configuration keeps this project's pytest settings away from the cases.
    pytest = ["-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", "-c", os.devnull]
    # Large cases take gigabytes each, so only the others run side by side.
    pytest += ["-o", "markers=large", *(["-m", "not large", "-n", "auto"] if options.quick else [])]
    found = {
        "cases": [*pytest, f"--rootdir={shared}", f"{shared}/cases"],
        "formats": [f"{shared}/formats/check.py"],
        "formats 2.0": [f"{shared}/formats/check.py", "--v2"],
        "checkpoints": [f"{shared}/checkpoints/check.py"],
    }
    if options.quick:
        return found if tier == "default" else {"checkpoints": found["checkpoints"]}
    if tier == "default":
        found |= {path.stem: [str(path)] for path, lacks in journeys(shared).items() if not lacks}
    if options.mxnet_tests:
        sample = [] if tier == "default" else ["--sample", str(options.sample)]
        runner = [f"{shared}/upstream/run_suite.py", "--tests", str(options.mxnet_tests)]
        found["MXNet's tests"] = runner + sample
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the conformance suites")
    parser.add_argument("--mxnet-tests", type=Path, help="MXNet 1.9.1's tests/python/unittest")
    parser.add_argument("--sample", type=int, default=200, help="how many of those to compile")
    parser.add_argument("--quick", action="store_true", help="skip what is slow or large")
    options = parser.parse_args()
    for folder in filter(None, (options.shared, options.mxnet_tests)):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    results = {}
    for tier in ("default", "compile"):
        for name, arguments in suites(options, tier).items():
            print(f"\n== {name}, {tier} tier", flush=True)
            results[name, tier] = run(arguments, tier)
    print()
    for (name, tier), (passed, counts) in results.items():
        print(f"{'ok' if passed else 'FAIL':6}{name:20}{tier:10}{counts}")
    if not options.quick:
        for path, lacks in journeys(options.shared).items():
            if lacks:
                print(f"{path.stem} needs {lacks}: install {path.with_name('requirements.txt')}")
        if not options.mxnet_tests:
            print("MXNet's tests were not run: name their folder with MXNET_TESTS=DIR.")
    return 0 if all(passed for passed, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
