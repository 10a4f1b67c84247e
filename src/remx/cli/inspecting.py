"""Show what a symbol, parameter, record or ONNX file holds."""

import argparse
import math
from collections import Counter
from pathlib import Path
from typing import Any

from remx.cli.models import add_input_option, parse_input, print_json, print_table
from remx.errors import MXNetError, MXNetValueError

_RECORD_START = bytes.fromhex("0a23d7ce")
_ARRAY_STARTS = (b"\x12\x01", b"\x93N", b"PK")
_MOST_LABELS = 20

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a .json, .params, .npy, .npz, .rec or .onnx file")
    add_input_option(parser, "to work out a symbol's other shapes")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    path = options.file
    with path.open("rb") as file:
        start = file.read(256)
    is_symbol = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    if options.input and not is_symbol:
        raise MXNetValueError("--input goes only with a symbol file")
    if is_symbol:
        report = _symbol(path, options.input)
    elif start.startswith(_RECORD_START):
        report = _records(path)
    elif start.startswith(_ARRAY_STARTS):
        report = _arrays(path)
    elif path.suffix.lower() == ".onnx":
        report = _onnx(path)
    else:
        problem = "not a symbol, parameter, record or ONNX file" if start else "empty"
        raise MXNetValueError(f"{path} is {problem}")
    (print_json if options.json else _print)(report)


def _print(report: Report) -> None:
    print_table([(f"{k}:", v) for k, v in report.items() if not isinstance(v, list | dict)])
    for title, part in report.items():
        if isinstance(part, list | dict) and part:
            print(f"\n{title}:")
            rows = part.items() if isinstance(part, dict) else [x.values() for x in part]
            heading = [] if isinstance(part, dict) else [part[0]]
            print_table([["", *map(_cell, row)] for row in (*heading, *rows)])


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " x ".join(map(_cell, value)) or "scalar"
    return "?" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _symbol(path: Path, inputs: list[str]) -> Report:
    import mxnet as mx
    from mxnet.visualization.layers import by_variable, weights_of
    from remx.operators.graph import infer_shapes, topological_order

    sym = mx.sym.load(path)
    nodes, weights = topological_order(sym.handle), weights_of(sym)
    free = [x for x in nodes if x.operator is None and x not in weights]
    given = {each.name or free[0].name: each.shape for each in map(parse_input, inputs) if free}
    shapes = infer_shapes(sym.handle, by_variable(sym, given))
    stored = [{"name": x.name, "shape": shapes[x][0]} for x in nodes if x in weights]
    sizes = [shapes[x][0] for x in weights]
    known = [math.prod(s) for s in sizes if s is not None and None not in s]  # type: ignore[arg-type]
    return {
        "kind": "symbol",
        **({"values": sum(known)} if len(known) == len(sizes) else {}),
        "inputs": [{"name": x.name, "shape": shapes[x][0]} for x in free],
        "outputs": [
            {"name": name, "shape": shapes[node][number]}
            for name, (node, number) in zip(sym.list_outputs(), sym.handle)
        ],
        "operators": dict(Counter(x.operator.name for x in nodes if x.operator).most_common()),
        "parameters": stored,
    }


def _arrays(path: Path) -> Report:
    import numpy as np

    from remx.formats import arrays

    loaded, rows, count, size = arrays.load(path), [], 0, 0
    for name, array in loaded.items() if isinstance(loaded, dict) else enumerate(loaded):
        values = np.empty(0, "float32") if array.values is None else array.values
        finite = values[np.isfinite(values)]
        rows.append(
            {
                "name": name,
                "shape": None if array.values is None else array.shape,
                "dtype": values.dtype.name,
                "storage": array.stype,
                "min": float(finite.min()) if finite.size else None,
                "max": float(finite.max()) if finite.size else None,
                "not_finite": values.size - finite.size,
            }
        )
        count, size = count + values.size, size + values.nbytes
    return {"kind": "arrays", "count": len(rows), "values": count, "bytes": size, "arrays": rows}


def _records(path: Path) -> Report:
    from remx import images
    from remx.formats.recordio import RecordFile, split

    file = RecordFile(path)
    report: Report = {"kind": "records", "count": sum(1 for _ in file.offsets())}
    report["bytes"] = path.stat().st_size
    labels: Counter[str] = Counter()
    try:
        first = images.decode(split(file.read(0)[0])[1], -1)
    except MXNetError:
        return report  # Records may hold any bytes.
    for offset in file.offsets():
        header = split(file.read(offset)[0])[0]
        labels[f"{header.flag} numbers" if header.flag else f"{header.label:.9g}"] += 1
    return report | {
        "kind": "image records",
        "distinct_labels": len(labels),
        "first_image": dict(zip(("height", "width", "channels"), first.shape)),
        "commonest_labels": dict(labels.most_common(_MOST_LABELS)),
    }


def _onnx(path: Path) -> Report:
    from remx.onnx import reading

    def described(values: Any) -> list[Report]:
        found = {x.name: reading.declared(x) for x in values}
        return [{"name": n, "shape": x.shape, "dtype": str(x.dtype)} for n, x in found.items()]

    with reading.explained(path):
        model = reading.parse(path)
        return {
            "kind": "onnx",
            "producer": f"{model.producer_name} {model.producer_version}".strip(),
            "opset": reading.opset_of(model),
            "values": sum(math.prod(x.dims) for x in model.graph.initializer),
            "inputs": described(reading.inputs_of(model)),
            "outputs": described(model.graph.output),
            "operators": dict(Counter(x.op_type for x in model.graph.node).most_common()),
        }
