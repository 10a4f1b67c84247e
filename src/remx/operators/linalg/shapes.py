"""What the matrix operators ask of their shapes."""

from remx.operators.solver import Shapes, Solver, like_first


def square(solver: Solver, shapes: Shapes) -> None:
    """The first input is a batch of square matrices."""
    a = shapes.inputs[0]
    solver.equal(a, (*a[:-2], a[-1], a[-2]), "a batch of square matrices")


def square_to_square(solver: Solver, shapes: Shapes) -> None:
    like_first(solver, shapes)
    square(solver, shapes)
