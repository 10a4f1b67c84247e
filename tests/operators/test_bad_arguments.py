"""Whatever an operator is given, it computes something or raises an MXNetError."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from operators.test_table import ROWS, assert_close, evaluate

from remx.errors import MXNetError
from remx.operators.attributes import type_name

FIRST_ROWS = {row.operator.name: row for row in reversed(ROWS)}
each_operator = pytest.mark.parametrize("row", FIRST_ROWS.values(), ids=FIRST_ROWS)
NEVER_ZERO = {"stride", "stride1", "stride2", "dilate", "num_group", "num_groups", "step"}
# `diag` reads no axes for a vector, and a step of 0 makes `arange_like` a constant.
HARMLESS = {("diag", "axis1"), ("diag", "axis2"), ("_contrib_arange_like", "step")}


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")


def run(row, **attributes):
    changed = replace(row, attributes=row.attributes | attributes)
    return evaluate(changed, row.arrays(dtype=row.dtypes[0]))


def attributes_of(row):
    """The name, the possible types and the present value of each public attribute."""
    values = row.operator.parse(row.attributes)
    for name, slot in row.operator.schema.attributes.items():
        if not name.startswith("_"):
            yield name, set(type_name(slot.annotation).split(" or ")), values[name]


def odd_values(types, present):
    if "int" in types:
        yield from (0, -1, -99, 99)
    if types & {"float", "number"}:
        yield from (0, -1, np.nan, np.inf)
    if any("tuple" in name for name in types):
        length = len(present) if isinstance(present, tuple) and present else 2
        yield from ((), (1,) * (length - 1), (1,) * (length + 1), (1,) * 9)
        yield from ((number,) * length for number in (0, -1, -99))


def is_meaningless(name, value):
    if "axis" in name or name in ("axes", "dim", "dim1", "dim2", "source", "destination"):
        return bool(np.isin(value, (99, -99)).any())
    return name in NEVER_ZERO and np.size(value) > 0 and not np.any(value)


@each_operator
def test_unknown_and_ill_typed_arguments_are_named(row):
    if not row.operator.schema.open:
        with pytest.raises(MXNetError, match=f"{row.operator.name}: .*'flavour'"):
            run(row, flavour=1)
    for name, types, _ in attributes_of(row):
        if not types & {"string", "object"}:
            with pytest.raises(MXNetError, match=f"{row.operator.name}: .*'{name}'"):
                run(row, **{name: "vanilla"})


@each_operator
def test_odd_arguments(row):
    for name, types, present in attributes_of(row):
        for value in odd_values(types, present):
            if is_meaningless(name, value) and (row.operator.name, name) not in HARMLESS:
                with pytest.raises(MXNetError, match=row.operator.name):
                    run(row, **{name: value})
            else:
                with suppress(MXNetError):
                    run(row, **{name: value})


def odd_forms(x):
    yield from (x[..., None], x.ravel(), np.ones((), x.dtype))
    yield from (x.astype(dtype) for dtype in ("float32", "int32", "bool"))
    yield from (np.full(x.shape, number).astype(x.dtype) for number in (0, 100, -100))
    if x.dtype.kind == "f":
        yield np.full_like(x, np.nan)
    if x.ndim:
        yield from (np.concatenate([x, x[..., :1]], -1), np.concatenate([x, x[:1]]), x[..., :0])


@each_operator
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_odd_inputs(row):
    values = row.arrays(dtype=row.dtypes[0])
    for number, x in enumerate(values):
        for odd in odd_forms(x):
            with suppress(MXNetError):
                evaluate(row, [*values[:number], odd, *values[number + 1 :]])


def outcome(row, values):
    try:
        return evaluate(row, values)
    except MXNetError as error:
        return str(error)


def assert_tiers_agree(row, cases, monkeypatch):
    expected = [outcome(row, values) for values in cases]
    monkeypatch.setenv("REMX_TIER", "compile")
    monkeypatch.setattr("remx.operators.eager._functions", {})
    for values, wanted in zip(cases, expected):
        if isinstance(wanted, str):
            assert outcome(row, values) == wanted
        else:
            assert_close(evaluate(row, values), wanted, row, "float32")


def index_inputs(row):
    slots = row.operator.input_slots(row.operator.parse(row.attributes), len(row.arrays()))
    words = ("ind", "idx", "label", "length")
    return [n for n, slot in enumerate(slots) if any(word in slot.name for word in words)]


@pytest.mark.parametrize("name", [name for name, row in FIRST_ROWS.items() if index_inputs(row)])
def test_indices_out_of_range_mean_the_same_in_both_tiers(name, monkeypatch):
    row = FIRST_ROWS[name]
    values = row.arrays(dtype=row.dtypes[0])
    cases = [
        [*values[:n], np.full(values[n].shape, index).astype(values[n].dtype), *values[n + 1 :]]
        for n in index_inputs(row)
        for index in (-1, 10**6, -(10**6))
    ]
    assert_tiers_agree(row, cases, monkeypatch)


@pytest.mark.parametrize(
    "name", [name for name in FIRST_ROWS if any(word in name for word in ("div", "_mod", "rmod"))]
)
def test_integer_division_by_zero_means_the_same_in_both_tiers(name, monkeypatch):
    row = FIRST_ROWS[name]
    row = replace(row, attributes=row.attributes | dict.fromkeys({"scalar"} & {*row.attributes}, 0))
    first, *others = (np.zeros(x.shape, "int32") for x in row.arrays())
    lowest = first + np.iinfo("int32").min
    cases = [[first, *others], [first + 7, *others], [lowest, *(x - 1 for x in others)]]
    assert_tiers_agree(row, cases, monkeypatch)


def test_an_error_found_in_the_values_names_the_operator():
    row = FIRST_ROWS["scatter_nd"]
    data, indices = row.arrays()
    assert outcome(row, [data, indices + 99]) == "scatter_nd: an index is out of range"
