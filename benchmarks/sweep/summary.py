"""The sweep's ratios, their means, and the lists of what is slower or went untimed."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchmarks.contestants import OURS
from benchmarks.report import Results, number, table

Sweep = dict[str, dict[str, Results]]
"""By operator and case, such as "large forward", the result of each contestant."""


def problem(results: Results, peer: str) -> str | None:
    """Why this case gives no ratio to `peer`."""
    for name in OURS, peer:
        if "error" in results[name]:
            return f"{name}: {results[name]['error']}"
    ours, theirs = results[OURS]["shapes"], results[peer]["shapes"]
    return None if ours == theirs else f"the shapes differ: {OURS} {ours}, {peer} {theirs}"


def ratios(sweep: Sweep, peer: str) -> dict[str, dict[str, float]]:
    """By case and operator, the peer's time divided by ours."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for operator, cases in sweep.items():
        for case, results in cases.items():
            if peer in results and not problem(results, peer):
                found[case][operator] = results[peer]["median_ms"] / results[OURS]["median_ms"]
    return dict(sorted(found.items(), key=lambda item: (item[0].startswith("large"), item[0])))


def untimed(sweep: Sweep, peers: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """By operator and reason, the cases that gave no ratio."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for operator, cases in sweep.items():
        for case, results in cases.items():
            reasons = {problem(results, name) for name in (OURS, *peers) if name in results}
            for reason in sorted(filter(None, reasons)):
                found[operator][reason].append(case)
    return found


def summarize(sweep: Sweep, peers: Sequence[str]) -> dict[str, Any]:
    speedups = {peer: ratios(sweep, peer) for peer in peers}
    means = {
        peer: {
            case: {"speedup": statistics.geometric_mean(each.values()), "operators": len(each)}
            for case, each in cases.items()
        }
        for peer, cases in speedups.items()
    }
    return {"speedups": speedups, "geometric_means": means, "untimed": untimed(sweep, peers)}


def text(sweep: Sweep, summary: dict[str, Any]) -> str:
    parts = []
    for peer, cases in summary["speedups"].items():
        if not cases:
            continue
        rows = [[f"{peer}'s time / ours", *cases]]
        for operator in sweep:
            if any(operator in each for each in cases.values()):
                rows.append([operator, *(number(each.get(operator)) for each in cases.values())])
        means = summary["geometric_means"][peer].values()
        rows.append(["geometric mean", *(number(mean["speedup"]) for mean in means)])
        rows.append(["operators in it", *(str(mean["operators"]) for mean in means)])
        parts.append(table(rows))
        for case, each in cases.items():
            slower = sorted((ratio, name) for name, ratio in each.items() if ratio < 1)
            listing = ", ".join(f"{name} {number(ratio)}" for ratio, name in slower)
            parts.append(f"Slower than {peer}, {case} ({len(slower)}): {listing or 'none'}")
    lines = [
        f"- {operator} ({', '.join(cases)}): {reason}"
        for operator, reasons in summary["untimed"].items()
        for reason, cases in reasons.items()
    ]
    return "\n\n".join([*parts, "\n".join(["Not compared:", *(lines or ["nothing"])])])
