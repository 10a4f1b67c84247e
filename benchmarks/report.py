"""Checks results against a peer's, and lays the measurements out as tables."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.contestants import OURS

Results = dict[str, dict[str, Any]]
"""One workload's result for each contestant that runs it. A failure has only "error"."""

TOLERANCE = 1e-4
# Each step feeds rounding differences into the next, and a ReLU near zero amplifies them.
TRAINING_TOLERANCE = 2e-3
TF32_TOLERANCE = 1e-2  # Its operands have 10 bits.
BEST = "best peer"


def difference(outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The greatest error in any output, relative to the largest value expected in that output."""
    if len(outputs) != len(expected):
        return math.inf
    worst = 0.0
    for ours, theirs in zip(map(np.atleast_1d, outputs), map(np.atleast_1d, expected)):
        if ours.shape != theirs.shape or not (np.isfinite(ours) & np.isfinite(theirs)).all():
            return math.inf
        worst = max(worst, float(np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1)))
    return worst


def check(results: Results, outputs: dict[str, list[np.ndarray]], tf32: bool = False) -> None:
    """Record in `results` how far each contestant is from the first peer that gave outputs."""
    reference = next((name for name in outputs if name != OURS), None)
    for name in outputs:
        if name == reference:
            results[name]["is_reference"] = True
        elif reference is not None:
            error = difference(outputs[name], outputs[reference])
            tolerance = TRAINING_TOLERANCE if results[name].get("training") else TOLERANCE
            results[name] |= {
                "reference": reference,
                "difference": error if math.isfinite(error) else None,
                "agrees": error <= (TF32_TOLERANCE if tf32 else tolerance),
            }


def is_sound(result: dict[str, Any]) -> bool:
    return "error" not in result and result.get("agrees", True)


def verdict(result: dict[str, Any]) -> str:
    if "error" in result:
        return "FAILED"
    if "reference" not in result:
        return "the reference" if result.get("is_reference") else "not compared"
    error = "shapes or NaN" if result["difference"] is None else f"{result['difference']:.0e}"
    return (
        f"{'agrees with' if result['agrees'] else 'DIFFERS from'} {result['reference']} ({error})"
    )


def speedups(results: Results) -> dict[str, float]:
    """Each peer's time divided by ours. A wrong result of ours earns no ratio."""
    if OURS not in results or not is_sound(results[OURS]):
        return {}
    ratios = {
        name: result["median_ms"] / results[OURS]["median_ms"]
        for name, result in results.items()
        if name != OURS and "error" not in result
    }
    return ratios | ({BEST: min(ratios.values())} if ratios else {})


def geometric_means(workloads: dict[str, Results]) -> dict[str, dict[str, float]]:
    """The mean speed-up over each peer, and the number of workloads that it covers."""
    ratios: dict[str, list[float]] = {}
    for results in workloads.values():
        for name, ratio in speedups(results).items():
            ratios.setdefault(name, []).append(ratio)
    return {
        name: {"speedup": statistics.geometric_mean(values), "workloads": len(values)}
        for name, values in ratios.items()
    }


def workload_table(workload: str, results: Results) -> str:
    rows = [[workload, "median ms", "GFLOP/s", "first call s", "peak RSS MB", "result"]]
    for name, result in results.items():
        figures = [result.get(key) for key in ("median_ms", "first_call_s", "peak_rss_mb")]
        figures.insert(1, result["flops"] / figures[0] / 1e6 if result.get("flops") else None)
        rows.append([name, *map(number, figures), verdict(result)])
    return table(rows)


def summary_table(workloads: dict[str, Results], peers: Sequence[str]) -> str:
    names, means = [*peers, BEST], geometric_means(workloads)
    rows = [["peer's time / ours", *names]]
    for workload, results in workloads.items():
        rows.append([workload, *(number(speedups(results).get(name)) for name in names)])
    rows.append(["geometric mean", *(number(means.get(n, {}).get("speedup")) for n in names)])
    rows.append(["workloads in it", *(str(means.get(n, {}).get("workloads", 0)) for n in names)])
    return table(rows)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Markdown that is also aligned as plain text."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
