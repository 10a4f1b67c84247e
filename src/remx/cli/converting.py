"""Convert a saved model to ONNX, or its parameters to .safetensors or .npz."""

import argparse
import os
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remx.cli.models import (
    add_input_option,
    add_model_arguments,
    by_input,
    load_model,
    parse_input,
    print_json,
    print_table,
    write_npz,
)
from remx.errors import MXNetError, MXNetValueError
from remx.files import atomic_write

if TYPE_CHECKING:
    import numpy as np

    from mxnet._prediction import Predictor

# Of an output's greatest magnitude, by the size of its floats.
_TOLERANCES = {2: 2e-2, 4: 1e-3, 8: 1e-3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("out", type=Path, help="an .onnx, .safetensors or .npz file")
    add_input_option(parser, "needed for ONNX")
    parser.add_argument(
        "--dynamic",
        action="append",
        default=[],
        metavar="[NAME=]AXES",
        help="axes whose sizes may vary: 0 for axis 0 of every input, or data=0,2,3",
    )
    parser.add_argument(
        "--no-check", action="store_true", help="do not compare the result in ONNX Runtime"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    kind = options.out.suffix.lower()
    if kind not in (".onnx", ".safetensors", ".npz"):
        raise MXNetValueError(f"{options.out} must end in .onnx, .safetensors or .npz")
    if kind != ".onnx" and (options.input or options.dynamic):
        raise MXNetValueError("--input and --dynamic go only with ONNX")
    if not options.out.parent.is_dir():
        raise MXNetValueError(f"there is no folder {options.out.parent}")
    if any(x and x.resolve() == options.out.resolve() for x in (options.model, options.params)):
        raise MXNetValueError(f"{options.out} is the file to convert")
    model, params = load_model(options)
    report: dict[str, Any] = {"written": str(options.out), "params": params and str(params)}
    if kind == ".onnx":
        report |= _write_onnx(model, options)
    else:
        (write_npz if kind == ".npz" else _write_safetensors)(options.out, model.parameters)
        report["arrays"] = len(model.parameters)
    report["bytes"] = options.out.stat().st_size
    if options.json:
        print_json(report)
    else:
        print_table([(f"{key}:", value) for key, value in report.items() if value is not None])


def _write_safetensors(path: Path, arrays: dict[str, np.ndarray]) -> None:
    try:
        from safetensors.numpy import save
    except ImportError:
        raise MXNetError("this needs safetensors: pip install 'remx[safetensors]'") from None
    with atomic_write(path) as file:
        file.write(save(arrays))


def _write_onnx(model: Predictor, options: argparse.Namespace) -> dict[str, Any]:
    import mxnet as mx
    from mxnet.symbol._inference import given_dtype

    parsed = [(each.name, each) for each in map(parse_input, options.input)]
    inputs = by_input(model, parsed, "--input NAME=1,3,224,224")
    shapes, usual = {name: each.shape for name, each in inputs.items()}, model.input_dtypes()
    dtypes = {n: given_dtype(n, x.dtype) if x.dtype else usual[n] for n, x in inputs.items()}
    patterns = _dynamic_shapes(shapes, options.dynamic)
    # The result takes its place only once it has passed the check.
    with tempfile.TemporaryDirectory(prefix=".", dir=options.out.parent) as folder:
        draft = Path(folder, options.out.name)
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            mx.onnx.export_model(
                mx.sym.Symbol(model.entries),
                model.parameters,
                list(shapes.values()),
                list(dtypes.values()),
                draft,
                dynamic=True,
                dynamic_input_shapes=patterns,
            )
        report = {"check": "skipped"} if options.no_check else _check(model, draft, shapes, dtypes)
        for path in sorted(Path(folder).iterdir(), reverse=True):  # Any weights come first.
            os.replace(path, options.out.with_name(path.name))
    return report | ({"note": "; ".join(str(x.message) for x in notes)} if notes else {})


def _dynamic_shapes(shapes: dict[str, tuple[int, ...]], given: list[str]) -> list[list[Any]]:
    patterns: dict[str, list[Any]] = {name: list(shape) for name, shape in shapes.items()}
    for text in given:
        name, _, axes = text.rpartition("=")
        if name and name not in shapes:
            raise MXNetValueError(f"--dynamic {text}: there is no input {name!r}")
        for each in [name] if name else shapes:
            for axis in map(str.strip, axes.split(",")):
                if not axis.isdecimal() or int(axis) >= len(shapes[each]):
                    raise MXNetValueError(f"--dynamic {text}: {each} has no axis {axis!r}")
                patterns[each][int(axis)] = None
    return list(patterns.values())


def _check(
    model: Predictor, path: Path, shapes: dict[str, tuple[int, ...]], dtypes: dict[str, Any]
) -> dict[str, Any]:
    """Compare on seeded inputs from 0 to 2, which also serve as indices and lengths."""
    import numpy as np
    import onnx

    try:
        import onnxruntime
    except ImportError:
        return {"check": "skipped, as onnxruntime is not installed"}
    rng = np.random.default_rng(0)
    feed = {name: rng.uniform(0, 2, shape).astype(dtypes[name]) for name, shape in shapes.items()}
    if any("Random" in x.op_type for x in onnx.load(path, load_external_data=False).graph.node):
        return {"check": "skipped, as the model draws random numbers"}
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    try:
        expected = model.predict(feed, cast=False)
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        found = session.run(None, feed)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise MXNetError(f"the check cannot run (--no-check skips it): {error}") from None
    worst = 0.0
    for (name, ours), theirs in zip(expected.items(), found):
        a, b = ours.astype("float64"), theirs.astype("float64")
        scale = np.abs(a[np.isfinite(a)]).max(initial=0) or 1.0
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        gap = float(np.abs(a[differs] - b[differs]).max(initial=0) / scale)
        if not gap <= (_TOLERANCES[ours.itemsize] if ours.dtype.kind in "fV" else 0):
            raise MXNetError(
                f"in ONNX Runtime, {name} is off by {gap:.2g} of its greatest value, so nothing "
                "was written; --no-check writes it anyway"
            )
        worst = max(worst, gap)
    return {"check": "agrees in ONNX Runtime", "difference": float(f"{worst:.2g}")}
