"""Compare remx with Apache MXNet 1.9.1 on random operators, arguments and graphs.

    PYTHONPATH=tests python -m tools.differential --mxnet-python .peers/mxnet/bin/python

Each disagreement is printed with its seed, and `--start SEED --cases 1 --show` prints its numbers.
Gradients that differ are settled by finite differences of the outputs. The rest is for a reader to
settle: MXNet is often the one that is wrong. The exit status is 1 if remx is shown to be at fault.
"""

import argparse
import os
import pickle
import random
import select
import subprocess
import sys
from collections import Counter

import numpy as np

from tools.differential import cases, worker

_PATIENCE_SECONDS = 20


class Oracle:
    """MXNet in a process of its own, started again whenever it crashes or hangs."""

    def __init__(self, python):
        self.command, self.process = [python, "-I", worker.__file__], None

    def answer(self, case):
        self.process = self.process or subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"MXNET_SUBGRAPH_BACKEND": "NONE"},
        )
        try:
            pickle.dump(case, self.process.stdin, protocol=4)
            self.process.stdin.flush()
            if select.select([self.process.stdout], [], [], _PATIENCE_SECONDS)[0]:
                return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            pass
        self.process.kill()
        self.process.wait()
        self.process = None
        return False, "crashed"


def _difference(ours, theirs):
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return f"is {ours.dtype}{list(ours.shape)}, and {theirs.dtype}{list(theirs.shape)} in MXNet"
    if not np.allclose(ours, theirs, rtol=1e-3, atol=1e-3, equal_nan=True):
        return f"differs by {np.abs(ours.astype(float) - theirs).max():.3g}"
    return None


def _nearer_to_the_slope(case, name, ours, theirs):
    """Whose gradient finite differences support, at the element where the two differ most."""
    x = worker.unpack(case["inputs"][name])
    at = np.nan_to_num(np.abs(ours - theirs), nan=np.inf).argmax()
    step, totals = 1e-6 if x.dtype == "float64" else 3e-3, []
    for change in (step, -step):
        moved = x.copy()
        moved.flat[at] += change
        results = worker.run(**case | {"inputs": case["inputs"] | {name: worker.pack(moved)}})
        outputs = [worker.unpack(y) for key, y in results.items() if key.startswith("output")]
        totals.append(sum(np.vdot(y, worker.head(y)) for y in outputs))
    slope = (totals[0] - totals[1]) / (2 * step)
    for verdict, gradient in (("MXNet is wrong", ours), ("remx is wrong", theirs)):
        if np.isclose(gradient.flat[at], slope, rtol=1e-2, atol=1e-3):
            return verdict
    return "disagree"


def compare(case, ours, theirs):
    """A verdict and its detail."""
    if isinstance(ours, tuple) and not ours[0]:
        return "remx is wrong", ours[1]
    if isinstance(theirs, tuple):
        return "MXNet fails" if isinstance(ours, dict) else "both refuse", None
    if isinstance(ours, tuple):
        return "remx refuses", ours[1]
    for key in theirs:
        pair = worker.unpack(ours[key]), worker.unpack(theirs[key])
        if difference := _difference(*pair):
            kind, name = key.split()
            settled = _nearer_to_the_slope(case, name, *pair) if kind == "gradient" else "disagree"
            return settled, f"{key} {difference}"
    return "agree", None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mxnet-python", required=True, help="an interpreter with MXNet 1.9.1")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--operators", default="", help="a pattern for their names")
    parser.add_argument("--show", action="store_true", help="print inputs and results")
    options = parser.parse_args()
    rows, verdicts = cases.comparable_rows(options.operators), Counter()
    oracle = Oracle(options.mxnet_python)
    for seed in range(options.start, options.start + options.cases):
        rng = random.Random(seed)
        if seed % 20 == 19 and not options.operators:
            description, case = cases.graph_case(rng)
        else:
            description, case = cases.operator_case(rng, rng.choice(rows))
        ours, theirs = worker.answer(case), oracle.answer(case)
        verdict, detail = compare(case, ours, theirs)
        verdicts[verdict] += 1
        if detail:
            print(f"{seed} {verdict}: {description}: {detail.splitlines()[0]}", flush=True)
        for side, arrays in (("input", case["inputs"]), ("remx", ours), ("MXNet", theirs)):
            for key, x in arrays.items() if options.show and isinstance(arrays, dict) else ():
                print(side, key, worker.unpack(x), sep="\n")
    print(", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common()))
    sys.exit(bool(verdicts["remx is wrong"]))


if __name__ == "__main__":
    np.seterr(all="ignore")
    main()
