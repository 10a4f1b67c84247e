"""Draw the speed-ups that `python -m benchmarks --json` wrote. Needs Matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

MARKS = {
    "mxnet": ("MXNet", "o"),
    "torch": ("PyTorch", "s"),
    "torch-compile": ("torch.compile", "D"),
    "jax": ("JAX", "^"),
    "onnxruntime": ("ONNX Runtime", "P"),
    "scipy": ("SciPy", "X"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path, help="such as chart.svg")
    options = parser.parse_args()
    speedups = json.loads(options.results.read_text())["speedups"]

    figure = Figure((8, 1.3 + 0.26 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    for peer, (label, marker) in MARKS.items():
        points = [(row[peer], at) for at, row in enumerate(speedups.values()) if peer in row]
        if points:
            axes.scatter(*zip(*points), marker=marker, label=label, alpha=0.8, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The peer's time divided by remx's. Left of the line, remx is slower.")
    axes.set_yticks(range(len(speedups)), list(speedups))
    axes.set_ylim(len(speedups) - 0.5, -0.5)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=len(MARKS), frameon=False, handletextpad=0)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "remx"}):
        figure.savefig(options.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
