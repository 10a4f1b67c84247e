"""Rows for NumPy's products and linear algebra."""

import numpy as np
from operators.rows_linalg import symmetric, symmetric_slope
from operators.table import NUMBERS, Row

linalg = np.linalg


def normal(*shapes):
    """Inputs whose shapes are spelled with the letters n and m, and digits."""

    def size(d, letter):
        return int(letter) if letter.isdigit() else getattr(d, letter)

    return lambda d: [d.normal(*(size(d, letter) for letter in shape)) for shape in shapes]


def regular(*others):
    def inputs(d):
        spread = np.diag(np.arange(2, d.m + 2, dtype=d.dtype))
        return [d.normal(d.n, d.m, d.m) / (2 * d.m) + spread, *normal(*others)(d)]

    return inputs


def einsum(subscripts, *shapes, **options):
    attributes = {"subscripts": subscripts, "num_args": len(shapes)}
    reference = lambda *arrays: np.einsum(subscripts, *arrays)  # noqa: E731
    return Row("_npi_einsum", normal(*shapes), reference, attributes, tolerance=10, **options)


def norm(shape, order, axis, **attributes):
    def reference(x):
        return linalg.norm(x, order, axis)

    given = {"ord": order, "axis": axis, **attributes}
    return Row("_npi_norm", normal(shape), reference, given, tolerance=10)


def svd(a):
    return list(linalg.svd(a, full_matrices=False))


def same_up_to_rounding(function):
    """LAPACK may choose other signs in another dtype, so it is called in the results' own."""

    def check(results, a):
        for found, wanted in zip(results, function(a.astype(results[0].dtype)), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4)

    return check


def check_eigenvectors(results, a):
    values, vectors = results
    full = np.tril(a) + np.tril(a, -1).swapaxes(-1, -2)
    np.testing.assert_allclose(values, linalg.eigvalsh(a), atol=1e-4)
    np.testing.assert_allclose(full @ vectors, vectors * values[..., None, :], atol=1e-4)


def check_least_squares(results, a, b):
    for found, wanted in zip(results, linalg.lstsq(a, b, None), strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def tensor_system(d):
    return [(d.normal(6, 6) + 5 * np.eye(6, dtype=d.dtype)).reshape(2, 3, 3, 2), d.normal(2, 3)]


LOOSE = {"tolerance": 50}
ROWS = [
    Row("_np_dot", normal("nm", "2m3"), np.dot, dtypes=(*NUMBERS, "bool")),
    Row("_npi_inner", normal("nm", "m"), np.inner),
    Row("_npi_matmul", normal("21nm", "3m2"), np.matmul, dtypes=NUMBERS),
    Row(
        "_npi_tensordot",
        normal("nm2", "23n"),
        lambda a, b: np.tensordot(a, b, ((-1, 0), (0, 2))),
        {"a_axes_summed": (-1, 0), "b_axes_summed": (0, 2)},
    ),
    Row("_npi_tensordot_int_axes", normal("2nm", "nm"), np.tensordot, {"axes": 2}),
    Row("_npi_multi_dot", normal("m", "mn", "n2"), lambda *x: linalg.multi_dot(x), {"num_args": 3}),
    Row("_npi_kron", normal("2m", "n"), np.kron),
    Row("_npi_cross", normal("n3", "3"), np.cross),
    Row("_npi_correlate", normal("m", "2"), np.convolve, {"mode": "full", "flip": True}),
    Row("_npi_polyval", normal("3", "nm"), np.polyval),
    Row("_npi_vander", normal("n"), lambda x: np.vander(x, 3), {"N": 3}),
    einsum("bij,bjk,k->bi", "nm2", "n23", "3", dtypes=NUMBERS),
    einsum("...ii,...j", "nmm", "12"),
    Row(
        "_npi_cholesky",
        symmetric,
        linalg.cholesky,
        gradient=symmetric_slope(lambda a: [linalg.cholesky(a)]),
        tolerance=10,
    ),
    Row("_npi_svd", normal("n2m"), None, check=same_up_to_rounding(svd), **LOOSE),
    Row("_npi_svd", normal("nm2"), None, check=same_up_to_rounding(svd), **LOOSE),
    Row("_npi_svdvals", normal("n3m"), lambda a: svd(a)[1], **LOOSE),
    Row("_npi_eig", regular(), None, check=same_up_to_rounding(linalg.eig), **LOOSE),
    Row("_npi_eigvals", regular(), lambda a: linalg.eigvals(a).real, dtypes=("float64",)),
    Row("_npi_eigh", regular(), None, check=check_eigenvectors, **LOOSE),
    Row("_npi_eigvalsh", regular(), lambda a: linalg.eigvalsh(a, "U"), {"UPLO": "U"}),
    Row("_npi_qr", normal("n2m"), lambda a: list(linalg.qr(a)), **LOOSE),
    Row("_npi_solve", regular("nm2"), linalg.solve),
    Row("_npi_tensorinv", lambda d: tensor_system(d)[:1], linalg.tensorinv),
    Row("_npi_tensorsolve", tensor_system, linalg.tensorsolve),
    Row(
        "_npi_pinv", lambda d: [d.normal(d.n, 2, d.m), d.uniform(d.n) / 1e6], linalg.pinv, wrt=(0,)
    ),
    Row("_npi_pinv_scalar_rcond", normal("nm2"), linalg.pinv, **LOOSE),
    Row("_npi_pinv_scalar_rcond", lambda d: [np.eye(2, 3, dtype=d.dtype)], linalg.pinv),
    Row("_npi_lstsq", normal("m2", "m"), None, check=check_least_squares, **LOOSE),
    Row("_npi_matrix_rank", normal("n2m"), linalg.matrix_rank, order=0),
    Row("_npi_matrix_power", regular(), lambda a: linalg.matrix_power(a, -3), {"n": -3}),
    Row("_npi_cond", regular(), linalg.cond),
    norm("nm", 2, 1),
    norm("nm", -2.5, 1),
    norm("3nm", 2, (2, 0), flag=0),
]
