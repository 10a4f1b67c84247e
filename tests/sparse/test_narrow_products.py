"""`csr.T @ dense` on both sides of the limits for adding up without a sort."""

import numpy as np
import pytest
from scipy import sparse

from mxnet import nd


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("tail", [(), (1,), (1, 1), (2,)])
@pytest.mark.parametrize("density", [0.002, 0.05, 1])
def test_the_product_holds_the_used_columns_and_their_sums(dtype, tail, density):
    rng = np.random.default_rng(0)
    matrix = sparse.random(23, 61, density, "csr", dtype, rng=rng)
    table = rng.normal(size=(23, *tail)).astype(dtype)
    ours = nd.sparse.csr_matrix(matrix, dtype=dtype)
    product = nd.dot(ours, nd.array(table, dtype=dtype), transpose_a=True)
    assert product.indices.asnumpy().tolist() == sorted(set(matrix.indices))
    expected = np.tensordot(matrix.toarray().T, table, 1)
    np.testing.assert_allclose(product.asnumpy(), expected, atol=1e-5)
