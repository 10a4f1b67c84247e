"""Text files with an entry on each line: CSV tables, image lists and record indices."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from remx.errors import MXNetValueError
from remx.files import local_path
from remx.formats.recordio import UnreadableFileError

type Path = str | os.PathLike[str]
_CELLS_AT_ONCE = 1 << 18
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}


def files_at(path: Path) -> list[str]:
    """The file itself, the visible files of a directory, or several paths joined by ';'."""
    path = local_path(path)
    if os.path.isdir(path):
        paths = (os.path.join(path, name) for name in sorted(os.listdir(path)) if name[0] != ".")
        return list(filter(os.path.isfile, paths))
    return [path] if os.path.exists(path) else path.split(";")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    try:
        with open(local_path(path), encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip(",; \t\n"):  # Spreadsheets save an empty row as its separators.
                    yield number, line.strip()
    except UnicodeDecodeError as error:
        raise MXNetValueError(f"{path} is not UTF-8 text ({error}): save it as UTF-8") from None
    except OSError as error:
        raise UnreadableFileError(error.errno, error.strerror, os.fspath(path)) from None


def _bad_line(path: Path, number: int, problem: object) -> MXNetValueError:
    return MXNetValueError(f"{path}, line {number}: {problem}")


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def _hint(line: str, wanted: str) -> str:
    """A likely reason why a line whose separator should be `wanted` cannot be read."""
    if not any(
        cell.lstrip('"-+. ')[:1].isdigit() for cell in line.replace(";", wanted).split(wanted)
    ):
        return "; if this line is a header, remove it"
    for separator, name in _SEPARATORS.items():
        if separator in line and separator != wanted and (wanted not in line or separator == ";"):
            return f"; it has {name}, but values must be separated by {_SEPARATORS[wanted]}"
    return ""


def _numbers(lines: Sequence[str], dtype: np.dtype[Any], separator: str) -> np.ndarray:
    return np.loadtxt(lines, dtype, comments=None, delimiter=separator, quotechar='"', ndmin=2)


def _separator_of(line: str) -> str:
    """No number holds a semicolon, and a comma in a file that has them is never a separator."""
    return ";" if ";" in line else "\t" if "\t" in line and "," not in line else ","


def read_csv(path: Path, columns: int, dtype: np.dtype[Any]) -> Iterator[np.ndarray]:
    """The rows of a table of numbers, some at a time."""
    lines, separator = _lines(path), ""
    while chunk := list(islice(lines, _CELLS_AT_ONCE // columns + 1)):
        separator = separator or _separator_of(chunk[0][1])
        texts = [line.removesuffix(separator) for _, line in chunk]
        try:
            rows = _numbers(texts, dtype, separator)
        except ValueError, OverflowError:
            rows = np.empty(0)
        if rows.shape != (len(chunk), columns):  # Go slowly, to find the line.
            rows = np.array(
                [_csv_row(path, n, x, separator, columns, dtype) for (n, _), x in zip(chunk, texts)]
            )
        yield rows


def _csv_row(
    path: Path, number: int, line: str, separator: str, columns: int, dtype: np.dtype[Any]
) -> np.ndarray:
    cells, hint = _cells(line, separator), _hint(line, separator)
    if len(cells) != columns:
        problem = f"expected {columns} values, found {len(cells)} in {line!r:.60}{hint}"
        raise _bad_line(path, number, problem)
    row = np.empty(columns, dtype)
    for column, cell in enumerate(cells):
        try:
            row[column] = _numbers([cell or '""'], dtype, separator).item()
        except ValueError, OverflowError:
            hint = "; write numbers with a decimal point and no commas" if "," in cell else hint
            problem = f"{cell!r:.40} in column {column + 1} is no {dtype} number{hint}"
            raise _bad_line(path, number, problem) from None
    return row


class ListedImage(NamedTuple):
    id: int
    labels: np.ndarray
    path: str


def read_image_list(path: Path) -> Iterator[ListedImage]:
    """The lines of a `.lst` file: an id, one or more labels and a path, between tabs."""
    seen: dict[int, int] = {}
    for number, line in _lines(path):
        cells = [cell.strip() for cell in _cells(line, "\t")]
        try:
            if len(cells) < 3:
                raise ValueError(f"expected an id, labels and a path, found {line!r:.80}")
            entry = ListedImage(int(cells[0]), np.array(cells[1:-1], np.float32), cells[-1])
        except ValueError as error:
            raise _bad_line(path, number, str(error) + _hint(line, "\t")) from None
        if seen.setdefault(entry.id, number) != number:
            raise _bad_line(path, number, f"the id {entry.id} is on line {seen[entry.id]} too")
        yield entry


def read_index(path: Path, key_type: Callable[[str], Any] = int) -> Iterator[tuple[Any, int]]:
    """The keys and offsets of an `.idx` file."""
    for number, line in _lines(path):
        try:
            text, offset = line.rsplit(None, 1)
            key = key_type(text)
        except ValueError:
            offset = ""
        if not offset.isdecimal() or len(offset) > 18:
            raise _bad_line(path, number, f"expected a key, a tab and an offset, not {line!r:.60}")
        yield key, int(offset)


def index_line(key: Any, offset: int) -> bytes:
    return f"{key}\t{offset}\n".encode()
