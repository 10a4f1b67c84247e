"""What the commands that take a saved model share: its files, its inputs, and running it.

The engine is imported inside the functions, so that `remx --help` need not wait for it.
"""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from remx.errors import MXNetValueError
from remx.files import atomic_write
from remx.text import printable

if TYPE_CHECKING:
    from mxnet._prediction import Predictor

_INPUT = re.compile(
    r"(?:(?P<name>.+)=)?\s*[(\[]?(?P<sizes>[\d\s,x]+)[)\]]?(?::(?P<dtype>\w+))?", re.IGNORECASE
)


class InputOption(NamedTuple):
    name: str | None
    shape: tuple[int, ...]
    dtype: str | None


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a PREFIX-symbol.json, or an .onnx file")
    parser.add_argument(
        "--params", type=Path, help="by default the last PREFIX-NNNN.params beside the symbol"
    )


def add_input_option(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=SHAPE[:DTYPE]",
        help=f"an input such as data=1,3,224,224, {purpose}; repeat it for each input",
    )


def parse_input(text: str) -> InputOption:
    found = _INPUT.fullmatch(text.strip())
    sizes = tuple(map(int, re.findall(r"\d+", found["sizes"]))) if found else ()
    if not found or not sizes or 0 in sizes:
        raise MXNetValueError(f"--input {text!r} is not of the form data=1,3,224,224")
    return InputOption(found["name"] and found["name"].strip(), sizes, found["dtype"])


def find_parameters(symbol: Path) -> Path | None:
    """The parameter file of the last epoch, or the one without an epoch."""
    prefix = re.sub(r"[-_.]symbol$", "", symbol.stem, flags=re.IGNORECASE)
    pattern = re.compile(re.escape(prefix) + r"(?:-(\d+))?\.params", re.IGNORECASE)
    found = [(m, path) for path in symbol.parent.iterdir() if (m := pattern.fullmatch(path.name))]
    return max(found, key=lambda each: int(each[0][1] or -1))[1] if found else None


def load_model(options: argparse.Namespace) -> tuple[Predictor, Path | None]:
    """The model, and the parameter file that it came with."""
    import mxnet as mx
    from mxnet._prediction import Predictor

    if options.model.suffix.lower() == ".onnx":
        if options.params:
            raise MXNetValueError("--params does not go with an ONNX file, which holds its own")
        sym, *params = mx.onnx.import_model(options.model)
        return Predictor(sym, params), None
    sym = mx.sym.load(options.model)
    path = options.params or find_parameters(options.model)
    model = Predictor(sym, path or {})
    if lacking := model.lacking_weights():
        if path is None:
            raise MXNetValueError(f"no .params file is beside {options.model}; give --params")
        raise MXNetValueError(f"{path} lacks {len(lacking)} of the weights, such as {lacking[0]!r}")
    return model, path


def by_input(model: Predictor, given: Sequence[tuple[str | None, Any]], how: str) -> dict[str, Any]:
    """A value for each input. A name may be left out if there is one input. Labels are dropped."""
    values: dict[str, Any] = {}
    for name, value in given:
        if name is None and len(model.inputs) != 1:
            raise MXNetValueError(f"name each input, as in {how}; {model.explain_inputs()}")
        name = name or model.inputs[0]
        if name in values:
            raise MXNetValueError(f"the input {name!r} is given twice")
        if name not in model.inputs + model.labels:
            raise MXNetValueError(f"there is no input {name!r}; {model.explain_inputs()}")
        values[name] = value
    if missing := [name for name in model.inputs if name not in values]:
        raise MXNetValueError(f"give {missing[0]!r}, as in {how}; {model.explain_inputs()}")
    return {name: values[name] for name in model.inputs}


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def print_json(report: Mapping[str, Any]) -> None:
    """NaN and the infinities become null, as JSON has no such numbers."""
    import json

    print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None)))


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Not `np.savez`, for which 'file' and 'allow_pickle' cannot be names."""
    import zipfile

    import numpy as np

    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays.items():
            if values.dtype.kind == "V":
                raise MXNetValueError(f"{name} is {values.dtype}, which .npz cannot hold")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
