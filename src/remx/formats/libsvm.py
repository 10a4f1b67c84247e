"""LibSVM files: a label on each line, and then `column:value` pairs."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from remx.errors import MXNetError, MXNetValueError
from remx.files import local_path
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64
from remx.kernel.expr import Expr, maximum, minimum, select
from remx.kernel.routines import Code, Memory, Variable
from remx.runtime.routines import routine

_CHUNK_BYTES = 1 << 18
_LARGEST_POWER = 308
_FULL = 10**17  # One more digit still fits an int64.
_MALFORMED, _OUTSIDE = 1, 2
_LINE_END = re.compile(rb"[\r\n]")
_WORD = re.compile(rb"[^\s#]{0,40}")


class Table(NamedTuple):
    """A label for each row, and the rows in compressed form. Columns are in the file's order."""

    labels: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def _is_any(byte: Expr, characters: bytes) -> Expr:
    first, *others = (byte.equals(character) for character in characters)
    for other in others:
        first = first | other
    return first


def _is_digit(byte: Expr) -> Expr:
    return (byte >= ord("0")) & (byte <= ord("9"))


class _Scanner:
    """Records the reading of a text that ends in a line break."""

    def __init__(self, code: Code, text: Memory, powers: Memory, start: Expr) -> None:
        self.code, self.text, self.powers = code, text, powers
        self.at, self.fault = code.variable(start), code.variable(0)

    def peek(self) -> Expr:
        return self.text[self.at.value].cast(INT64)

    def accept(self, characters: bytes) -> Expr:
        found = _is_any(self.peek(), characters)
        self.at.value += found.cast(INT64)
        return found

    def skip(self, test: Callable[[Expr], Expr]) -> None:
        with self.code.forever() as leave_if:
            leave_if(~test(self.peek()))
            self.at.value += 1

    def require(self, condition: Expr, fault: int = _MALFORMED) -> None:
        self.fault.value = select(condition | (self.fault.value > 0), self.fault.value, fault)

    def digits(self, number: Variable) -> tuple[Expr, Expr]:
        """Append digits to `number`. Gives how many there were, and how many had no room."""
        start, dropped = self.at.value, self.code.variable(0)
        with self.code.forever() as leave_if:
            byte = self.peek()
            leave_if(~_is_digit(byte))
            has_room = number.value < _FULL
            number.value = select(has_room, number.value * 10 + (byte - ord("0")), number.value)
            dropped.value += (~has_room).cast(INT64)
            self.at.value += 1
        return self.at.value - start, dropped.value

    def whole_number(self) -> Expr:
        negative, number = self.peek().equals(ord("-")), self.code.variable(0)
        self.accept(b"+-")
        self.require(self.digits(number)[0] > 0)
        return select(negative, -number.value, number.value)

    def number(self) -> Expr:
        code, negative = self.code, self.peek().equals(ord("-"))
        self.accept(b"+-")
        mantissa = code.variable(0)
        count, power = map(code.variable, self.digits(mantissa))
        with code.when(self.accept(b".")):
            decimals, dropped = self.digits(mantissa)
            count.value += decimals
            power.value += dropped - decimals
        with code.when(self.accept(b"eE")):
            power.value += self.whole_number()
        self.require((count.value > 0) & _is_any(self.peek(), b" \t\r\n#"))
        scale = self.powers[minimum(maximum(power.value + _LARGEST_POWER, 0), 2 * _LARGEST_POWER)]
        size = mantissa.value.cast(FLOAT64) * scale
        return select(negative, -size, size)


@routine
def _count(code: Code, text: Memory, bounds: Memory, counts: Memory) -> None:
    """The line breaks and the colons of each chunk bound its rows and its values."""
    lanes, stop = code.lanes(np.dtype(np.int32)), bounds[code.task + 1]
    rest = stop - ((stop - bounds[code.task]) & (lanes - 1))
    for number, characters in enumerate((b"\r\n", b":")):
        sums = code.variable(0, np.dtype(np.int32), lanes)
        with code.loop(bounds[code.task], rest, lanes) as at:
            sums.value += _is_any(text.load(at, lanes), characters).cast(np.dtype(np.int32))
        total = code.variable(code.sum_lanes(sums.value).cast(INT64))
        with code.loop(rest, stop) as at:
            total.value += _is_any(text[at], characters).cast(INT64)
        counts[2 * code.task + 2 + number] = total.value


@routine
def _parse(
    code: Code,
    text: Memory,
    bounds: Memory,
    offsets: Memory,
    powers: Memory,
    width: Expr,
    labels: Memory,
    lengths: Memory,
    columns: Memory,
    values: Memory,
    reports: Memory,
) -> None:
    """Each task reports where its values end, its fault if any, and where the last word began."""
    scan = _Scanner(code, text, powers, bounds[code.task])
    row, place = (code.variable(offsets[2 * code.task + number]) for number in (0, 1))
    word = code.variable(0)
    with code.forever() as leave_chunk:
        leave_chunk((scan.at.value >= bounds[code.task + 1]) | (scan.fault.value > 0))
        scan.skip(lambda byte: _is_any(byte, b" \t"))
        with code.when(~_is_any(scan.peek(), b"\r\n#")):
            word.value, first = scan.at.value, place.value
            labels[row.value] = scan.number()
            with code.forever() as leave_line:
                scan.skip(lambda byte: _is_any(byte, b" \t"))
                byte = scan.peek()
                leave_line(_is_any(byte, b"\r\n#") | (scan.fault.value > 0))
                word.value = scan.at.value
                with code.when(byte.equals(ord("q"))):  # Rankings have a query id.
                    for character in b"qid:":
                        scan.require(scan.accept(bytes([character])))
                    scan.number()
                with code.when(~byte.equals(ord("q"))):
                    column = scan.whole_number()
                    scan.require(scan.accept(b":"))
                    value = scan.number()
                    scan.require((column >= 0) & (column < width), _OUTSIDE)
                    with code.when(scan.fault.value.equals(0)):
                        columns[place.value], values[place.value] = column, value
                        place.value += 1
            lengths[row.value] = place.value - first
            row.value += 1
        scan.skip(lambda byte: ~_is_any(byte, b"\r\n"))
        scan.at.value += 1
    for number, reported in enumerate((place, scan.fault, word)):
        reports[3 * code.task + number] = reported.value


def _after_line(content: bytes, position: int) -> int:
    found = _LINE_END.search(content, position)
    return found.end() if found else len(content)


def parse(content: bytes, width: int, part: int = 0, parts: int = 1) -> Table:
    """The rows of one of `parts` stretches of about equal size. Columns count from 0."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MXNetValueError("it is UTF-16 text; save it as UTF-8")
    content = content.removeprefix(codecs.BOM_UTF8)
    content = content if content.endswith(b"\n") else content + b"\n"
    start, stop = (n and _after_line(content, len(content) * n // parts) for n in (part, part + 1))
    inner = (_after_line(content, at) for at in range(start + _CHUNK_BYTES, stop, _CHUNK_BYTES))
    bounds = np.array([start, *inner, stop], INT64)
    text, tasks = np.frombuffer(content, np.uint8), bounds.size - 1
    offsets = np.zeros((tasks + 1, 2), INT64)
    _count(text, bounds, offsets, tasks=tasks)
    most_rows, most_values = np.cumsum(offsets, 0, out=offsets)[-1]
    labels, lengths = np.empty(most_rows, FLOAT32), np.full(most_rows, -1, INT64)
    columns, values = np.empty(most_values, INT64), np.empty(most_values, FLOAT32)
    powers = 10.0 ** np.arange(-_LARGEST_POWER, _LARGEST_POWER + 1)
    reports = np.empty((tasks, 3), INT64)
    _parse(
        text, bounds, offsets, powers, width, labels, lengths, columns, values, reports, tasks=tasks
    )
    for _, fault, position in reports[reports[:, 1] > 0][:1]:
        raise MXNetValueError(_complaint(content, fault, position, width))
    if not np.array_equal(reports[:, 0], offsets[1:, 1]):  # Some colons were not in pairs.
        used = [slice(*span) for span in zip(offsets[:, 1], reports[:, 0])]
        columns, values = (np.concatenate([x[span] for span in used]) for x in (columns, values))
    rows = lengths >= 0
    return Table(labels[rows], np.append(0, np.cumsum(lengths[rows])), columns, values)


def _complaint(content: bytes, fault: int, position: int, width: int) -> str:
    line = len((content[:position] + b".").splitlines())
    word = _WORD.findall(content, position, position + 40)[0].decode(errors="replace")
    if fault == _MALFORMED:
        return f"line {line}: cannot read {word!r}; a line is a label, then column:value pairs"
    column = word.partition(":")[0]
    cause = "columns count from 0 here"
    if int(column) == width:
        cause += f", so a file that counts from 1 needs the shape ({width + 1},)"
    elif int(column) > width:
        cause += ", and the shape must exceed the largest"
    return f"line {line}: column {column} is outside the shape ({width},); {cause}"


def load(path: str | os.PathLike[str], width: int, part: int = 0, parts: int = 1) -> Table:
    """`parse` a file, or the files of a folder in the order of their names."""
    source, tables = Path(local_path(path)), []
    try:
        files = sorted(source.glob("[!.]*")) if source.is_dir() else [source]
        for source in files:
            tables.append(parse(source.read_bytes(), width, part, parts))
    except (OSError, MXNetError) as error:
        raise MXNetValueError(f"cannot read the LibSVM file {str(source)!r}: {error}") from None
    if len(tables) <= 1:
        return tables[0] if tables else parse(b"", width)
    labels, indptrs, columns, values = zip(*tables)
    indptr = np.append(0, np.cumsum(np.concatenate([np.diff(starts) for starts in indptrs])))
    return Table(np.concatenate(labels), indptr, np.concatenate(columns), np.concatenate(values))
