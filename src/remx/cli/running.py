"""Predict with a saved model, from images or .npy files."""

import argparse
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remx.cli.models import (
    add_model_arguments,
    by_input,
    load_model,
    print_json,
    print_table,
    write_npz,
)
from remx.errors import MXNetError, MXNetValueError

if TYPE_CHECKING:
    import numpy as np

    from mxnet._prediction import Predictor

_MOST_ROWS = 10  # Of a batch's best classes, in text.
_IMAGENET = {"mean": "123.675,116.28,103.53", "std": "58.395,57.12,57.375"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="images or .npy files, each predicted alone; for several inputs, NAME=FILE for each",
    )
    add = parser.add_argument_group("images, which become RGB values from 0 to 255").add_argument
    add("--size", help="resize and crop the centre to SIDE or HEIGHT,WIDTH")
    add("--mean", help="subtract this: one number, or one for each channel")
    add("--std", help="then divide by this")
    add("--imagenet", action="store_true", help="the model zoo's mean and std")
    add("--color", choices=["rgb", "bgr", "gray"], default="rgb", help="default: rgb")
    add("--layout", choices=["NCHW", "NHWC"], default="NCHW", type=str.upper, help="default: NCHW")
    add = parser.add_argument_group("results").add_argument
    add("--top", type=int, default=5, help="how many of the best classes to list (default: 5)")
    add("--labels", type=Path, help="a text file with the name of a class on each line")
    add("--output", type=Path, help="save the outputs to this .npz file")
    add("--json", action="store_true", help="print JSON, with all values")


def run(options: argparse.Namespace) -> None:

    if options.top < 1:
        raise MXNetValueError("--top must be at least 1")
    if options.output and options.output.suffix.lower() != ".npz":
        raise MXNetValueError("--output must name an .npz file")
    labels = _labels(options.labels) if options.labels else None
    model, params = load_model(options)
    results, feeds = [], list(_feeds(model, options.inputs))
    saved: dict[str, np.ndarray] = {}
    for number, files in enumerate(feeds):
        arrays = {name: _read(path, options) for name, path in files.items()}
        try:
            outputs = model.predict(arrays)
        except MXNetError as error:
            shapes = ", ".join(f"{files[name]} of shape {x.shape}" for name, x in arrays.items())
            raise MXNetError(f"the model failed on {shapes}: {error}") from None
        described = [_described(*each, labels, options) for each in outputs.items()]
        results.append({"inputs": {n: str(p) for n, p in files.items()}, "outputs": described})
        if options.output:
            saved |= {f"{number}/{n}" if len(feeds) > 1 else n: y for n, y in outputs.items()}
    if labels and not any("top" in y for y in results[0]["outputs"]):
        raise MXNetValueError("--labels is given, but no output has the shape (batch, classes)")
    if options.output:
        write_npz(options.output, saved)
    if options.json:
        print_json({"params": params and str(params), "results": results})
    else:
        for result in results:
            _print(result)


def _feeds(model: Predictor, arguments: list[str]) -> Iterator[dict[str, Path]]:
    given: list[tuple[str | None, Path]] = []
    for text in arguments:
        name, named, path = text.partition("=")
        is_named = named and not Path(text).exists()
        given.append((name, Path(path)) if is_named else (None, Path(text)))
    alone = all(name is None for name, _ in given)
    for group in [[each] for each in given] if alone else [given]:
        yield by_input(model, group, "NAME=FILE")


def _labels(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise MXNetValueError(f"{path} is not UTF-8 text") from None


def _numbers(options: argparse.Namespace, name: str, default: str, counts: set[int]) -> list[float]:
    text = getattr(options, name) or (options.imagenet and _IMAGENET.get(name)) or default
    try:
        numbers = [float(part) for part in re.split(r"[,x\s]+", text.strip("()[] "))]
    except ValueError:
        numbers = []
    if len(numbers) not in counts:
        wanted = " or ".join(map(str, sorted(counts)))
        raise MXNetValueError(f"--{name} is {text!r}, but it takes {wanted} numbers")
    return numbers[::-1] if text in _IMAGENET.values() and options.color == "bgr" else numbers


def _read(path: Path, options: argparse.Namespace) -> np.ndarray:
    from remx import images
    from remx.formats import arrays

    content = path.read_bytes()
    if content.startswith(b"\x93NUMPY"):
        if options.size or options.mean or options.std or options.imagenet:
            raise MXNetValueError(
                f"--size, --mean, --std and --imagenet are for images, not {path}"
            )
        (stored,) = arrays.load(path)
        return stored.values  # type: ignore[union-attr,return-value]
    try:
        pixels = images.decode(content, int(options.color != "gray"), options.color == "rgb")
    except MXNetError:
        raise MXNetValueError(f"{path} is neither an image nor an .npy file") from None
    if options.size:
        height, width = (2 * _numbers(options, "size", "", {1, 2}))[:2]
        if not all(1 <= side <= 1 << 14 and side.is_integer() for side in (height, width)):
            raise MXNetValueError("--size takes whole numbers from 1 to 16384")
        rows, columns = pixels.shape[:2]
        scale = min(rows / height, columns / width)
        kept = max(round(height * scale), 1), max(round(width * scale), 1)
        top, left = (rows - kept[0]) // 2, (columns - kept[1]) // 2
        centre = pixels[top : top + kept[0], left : left + kept[1]]
        pixels = images.resize(centre, int(width), int(height), 9)
    counts = {1, pixels.shape[2]}
    mean, std = _numbers(options, "mean", "0", counts), _numbers(options, "std", "1", counts)
    if 0 in std:
        raise MXNetValueError("--std cannot be 0")
    batch = ((pixels - mean) / std)[None]
    return batch if options.layout == "NHWC" else batch.transpose(0, 3, 1, 2)


def _described(
    name: str, values: np.ndarray, labels: list[str] | None, options: argparse.Namespace
) -> dict[str, Any]:
    found: dict[str, Any] = {"name": name, "shape": values.shape, "dtype": values.dtype.name}
    wide = values.astype("float64")
    if values.size:
        found |= {"min": float(wide.min()), "mean": float(wide.mean()), "max": float(wide.max())}
    if values.ndim >= 2 and values.shape[1] > 1 and set(values.shape[2:]) <= {1}:
        if labels and len(labels) != values.shape[1]:
            raise MXNetValueError(
                f"{options.labels} has {len(labels)} labels, but {name} has {values.shape[1]}"
            )
        found["top"] = [
            [
                {"class": int(k), "score": float(row[k])} | ({"label": labels[k]} if labels else {})
                for k in (-row).argsort(kind="stable")[: options.top]
            ]
            for row in wide.reshape(values.shape[:2])
        ]
    if options.json:
        found["values"] = (wide if values.dtype.kind == "V" else values).tolist()
    return found


def _print(result: Mapping[str, Any]) -> None:
    print_table([[", ".join(result["inputs"].values())]])
    for output in result["outputs"]:
        summary = [f"{key} {output[key]:.5g}" for key in ("min", "mean", "max") if key in output]
        print_table([["", output["name"], output["shape"], output["dtype"], *summary]])
        rows = output.get("top", [])
        print_table(
            [
                [
                    "  ",
                    *([f"[{number}]"] * (len(rows) > 1)),
                    x["class"],
                    f"{x['score']:.5g}",
                    x.get("label", ""),
                ]
                for number, row in enumerate(rows[:_MOST_ROWS])
                for x in row
            ]
        )
        if len(rows) > _MOST_ROWS:
            print(f"    and {len(rows) - _MOST_ROWS} more rows, which --json lists")
