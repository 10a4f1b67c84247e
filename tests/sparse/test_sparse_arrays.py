import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import mxnet as mx
from mxnet import nd

HUGE = 2**36


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_copies_and_files_keep_the_storage(stype, tmp_path):
    values = [[0, 0, 0], [1, 0, 2]]
    x = nd.array(values).tostype(stype)
    nd.save(tmp_path / "x", [x])
    twins = [*nd.load(tmp_path / "x"), pickle.loads(pickle.dumps(x)), copy.deepcopy(x), x.copy()]
    twins += [x.astype("int32"), nd.array(x), x.as_in_context(mx.cpu(1))]
    x *= 2
    for twin in twins:
        assert type(twin) is type(x) and twin.asnumpy().tolist() == values
    assert x.asnumpy()[1].tolist() == [2, 0, 4]


def test_unsorted_and_repeated_entries_add_up_but_fail_the_check():
    x = nd.sparse.csr_matrix(([1, 2, 3], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert x.asnumpy().tolist() == [[2, 0, 4]]
    assert nd.square(x).data.asnumpy().tolist() == [4, 16]
    with pytest.raises(mx.MXNetError, match="ascend"):
        x.check_format()


@pytest.mark.parametrize(
    ("indices", "indptr"), [([3], [0, 1, 1]), ([-1], [0, 1, 1]), ([0], [0, 9, 1]), ([0], [0, 1])]
)
def test_invalid_indices_are_refused_at_every_use(indices, indptr):
    x = nd.sparse.csr_matrix(([1], indices, indptr), shape=(2, 3))
    for use in x.check_format, x.asnumpy, x.asscipy, x.copy, lambda: nd.dot(x, nd.ones((3, 1))):
        with pytest.raises(mx.MXNetError, match=r"outside|indptr"):
            use()


def test_scipy_matrices_go_both_ways():
    matrix = scipy.sparse.random(6, 5, 0.4, "coo", random_state=0)
    x = nd.array(matrix)
    assert x.dtype == np.float64 and (x.asscipy() != matrix).nnz == 0
    parts = matrix.data, (matrix.row, matrix.col)
    np.testing.assert_array_equal(nd.sparse.csr_matrix(parts, (6, 5))[1:4], matrix.toarray()[1:4])


def test_work_follows_what_is_stored_rather_than_the_shape(tmp_path):
    x = nd.sparse.csr_matrix(([1, 2, 3], [5, HUGE - 1, 5], [0, 2, 3]), shape=(2, HUGE))
    w = nd.sparse.row_sparse_array(([[1, 10], [7, 7]], [5, 6]), shape=(HUGE, 2))
    w.attach_grad()
    with mx.autograd.record():
        y = nd.dot(x * 2 + x, w)
    y.backward()
    assert x.size == 2 * HUGE and y.asnumpy().tolist() == [[3, 30], [9, 90]]
    mx.optimizer.get_updater(mx.optimizer.SGD(0.9, learning_rate=1))(0, w.grad, w)
    nd.save(tmp_path / "w", [w])
    (w,) = nd.load(tmp_path / "w")
    assert w.indices.asnumpy().tolist() == [5, 6, HUGE - 1]
    assert w.data.asnumpy().tolist() == [[-11, -2], [7, 7], [-6, -6]]
    assert x.sum().asscalar() == 6 and x[1].shape == (1, HUGE)


def test_adding_to_a_dense_array_in_place():
    total = nd.ones((3, 2))
    view = total[1:]
    total -= nd.sparse.row_sparse_array(([[1, 2]], [2]), shape=(3, 2))
    assert view.asnumpy().tolist() == [[1, 1], [0, -1]]


def test_products_in_bfloat16():
    x, w = (nd.array(values).astype("bfloat16") for values in ([[0, 2], [1, 3]], [[1], [4]]))
    assert nd.dot(x.tostype("csr"), w).astype("float32").asnumpy().tolist() == [[8], [13]]
