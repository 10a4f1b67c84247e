"""Show the fused kernels of a model, with their time, share of the peak and memory."""

import argparse
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remx.cli import models
from remx.cli.kernel_chart import chart, label
from remx.errors import MXNetError, MXNetValueError
from remx.files import atomic_write

if TYPE_CHECKING:
    from mxnet._prediction import Predictor

_MOST_RUNS = 10_000
_LABEL_WIDTH = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models.add_model_arguments(parser)
    models.add_input_option(parser, "to run the model on")
    parser.add_argument("--picture", type=Path, metavar="FILE.svg", help="also draw the kernels")
    parser.add_argument("--runs", type=int, default=20, help="to take medians of (default 20)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _inputs(model: Predictor, options: argparse.Namespace) -> dict[str, Any]:
    """Values between 0 and 1, which also serve as indices."""
    import numpy as np

    from remx.operators.attributes import parse_dtype

    given = [(option.name, option) for option in map(models.parse_input, options.input)]
    dtypes, generator, values = model.input_dtypes(), np.random.default_rng(0), {}
    for name, option in models.by_input(model, given, "--input data=1,3,224,224").items():
        try:
            dtype = parse_dtype(option.dtype or dtypes[name])
            values[name] = generator.random(option.shape, np.float32).astype(dtype)
        except ValueError as error:
            raise MXNetValueError(
                f"no input can be {option.dtype or option.shape}: {error}"
            ) from None
    return values


def measure(model: Predictor, inputs: dict[str, Any], runs: int) -> dict[str, Any]:
    """Compile the model, however small, and time each kernel within whole runs."""
    import numpy as np

    from remx.cpu import compile_program
    from remx.cpu.timing import TimedPlan
    from remx.graph import SizeScope, Spec
    from remx.runtime import MODE
    from remx.runtime.seeds import next_key
    from remx.runtime.tracing import Setting, trace
    from remx.threads import thread_count

    function = model._function
    if function.is_dynamic:
        raise MXNetError("the model's shapes depend on its values; use mx.profiler on real inputs")
    arrays = [np.array((model.parameters | inputs)[x.name], order="C") for x in model.variables]
    specs = [Spec(x.shape, x.dtype) for x in arrays]
    setting = Setting(False, False, MODE.numpy_shape, None, 0)
    traced = trace(function.body, setting, specs, function.stable)
    plan, binding = compile_program(traced.program), SizeScope().bind([])
    if plan is None or binding is None:
        raise MXNetError("this processor is too old for the compiler; see remx doctor")
    timed = TimedPlan(plan.bind(binding))
    arrays += [next_key("cpu")] * traced.random
    prepared = timed.prepare(arrays)
    frame = timed.forward(arrays, None, prepared)[1]
    rows, threads = [], thread_count()
    for turns in zip(*[list(timed.steps(1, frame)) for _ in range(runs)]):
        kernel = turns[0][0]
        seconds = statistics.median(end - start for _, start, end in turns) / 1e9
        at_peak = kernel.seconds_at_peak(plan.target) / threads
        rows.append({
            "operators": [origin._asdict() for origin in kernel.origins],
            "milliseconds": seconds * 1e3,
            "multiply_adds": sum(count for _, count in kernel.products),
            "share_of_peak": at_peak / seconds if kernel.products else None,
            "bytes": kernel.bytes,
            "code": kernel.summary,
        })  # fmt: skip
    return {
        "kernels": rows,
        "milliseconds": sum(row["milliseconds"] for row in rows),
        "threads": threads,
        "isa": plan.target.isa,
        "parameter_bytes": sum(x.nbytes for x in model.parameters.values()),
        "prepared_bytes": timed.sizes[0][0],
        "working_bytes": timed.sizes[3][0],
    }


def _headline(report: dict[str, Any]) -> str:
    sizes = (report[f"{what}_bytes"] / 1e6 for what in ("parameter", "prepared", "working"))
    return (
        f"{len(report['kernels'])} kernels, {report['milliseconds']:.3g} ms "
        f"({report['isa']}, threads: {report['threads']}). "
        "Memory: {:.3g} MB of parameters, {:.3g} MB packed, {:.3g} MB to work in.".format(*sizes)
    )


def run(options: argparse.Namespace) -> None:
    if not 1 <= options.runs <= _MOST_RUNS:
        raise MXNetValueError(f"--runs is {options.runs}; it must be from 1 to {_MOST_RUNS}")
    if options.picture and options.picture.suffix.lower() != ".svg":
        raise MXNetValueError(f"--picture is {options.picture}; its name must end in .svg")
    model = models.load_model(options)[0]
    report = measure(model, _inputs(model, options), options.runs)
    if options.picture:
        with atomic_write(options.picture) as file:
            file.write(chart(options.model.name, _headline(report), report["kernels"]))
    if options.json:
        models.print_json(report)
        return
    rows: list[Any] = [("#", "ms", "time", "of peak", "MB", "operators")]
    for number, kernel in enumerate(report["kernels"], 1):
        time, peak = kernel["milliseconds"], kernel["share_of_peak"]
        shares = f"{time / report['milliseconds']:.1%}", "-" if peak is None else f"{peak:.0%}"
        size = f"{kernel['bytes'] / 1e6:.2f}"
        rows.append((number, f"{time:.3f}", *shares, size, label(kernel, _LABEL_WIDTH)))
    models.print_table(rows)
    print(_headline(report))
