import numpy as np

from remx.kernel.expr import fma
from remx.runtime.routines import routine


@routine
def row_products(code, matrix, vector, scale, result):
    lanes, columns = code.lanes(matrix.dtype), vector.size
    start, whole = code.task * columns, columns & -lanes
    sums = code.variable(0, matrix.dtype, lanes)
    with code.loop(0, whole, lanes) as at:
        sums.value = fma(matrix.load(start + at, lanes), vector.load(at, lanes), sums.value)
    total = code.variable(code.sum_lanes(sums.value))
    with code.loop(whole, columns) as at:
        total.value += matrix[start + at] * vector[at]
    result[code.task] = total.value * scale.cast(matrix.dtype)


@routine
def collatz(code, numbers, steps):
    with code.loop(0, numbers.size) as at:
        n, count = code.variable(numbers[at]), code.variable(0)
        with code.forever() as leave_if:
            leave_if(n.value <= 1)
            odd = (n.value & 1).equals(1)
            with code.when(odd):
                n.value = 3 * n.value + 1
            with code.when(~odd):
                n.value = n.value >> 1
            count.value += 1
        steps[at] = count.value


@routine
def fill_from(code, target, start, *, lanes):
    target.store(start, 7, lanes)


def test_vectors_variables_and_tasks():
    generator = np.random.default_rng(0)
    matrix, vector, result = generator.random((50, 21)), generator.random(21), np.empty(50)
    row_products(matrix, vector, 0.5, result, tasks=50)
    np.testing.assert_allclose(result, matrix @ vector / 2)


def test_branches_and_open_loops():
    steps = np.empty(3, "int32")
    collatz(np.array([1, 6, 27]), steps)
    assert steps.tolist() == [0, 8, 111]


def test_nothing_outside_an_array_is_written():
    memory = np.zeros(12, "float32")
    for start in (-1, 1, 4, 10**12):
        fill_from(memory[4:8], start, lanes=4)
    fill_from(memory[4:6], 0, lanes=4)
    assert not memory.any()
    fill_from(memory[4:8], 0, lanes=4)
    assert memory.tolist() == [0] * 4 + [7] * 4 + [0] * 4
