"""The sparse workloads in plain MXNet code."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.sparse import BATCHES, EmbeddingStep, FactorisationStep, Parsing, Product, Sparse
from mxnet import autograd, gluon, nd, sym

Computation = Callable[[], list[Any]]
_ADAM = {"learning_rate": 0.001}


def computation(workload: Sparse) -> Computation:
    match workload:
        case Product():
            return _product(workload)
        case FactorisationStep():
            return _factorisation_step(workload)
        case EmbeddingStep():
            return _embedding_step(*workload.inputs)
        case Parsing():
            return _parsing(workload)
    raise TypeError(f"no MXNet code for {type(workload).__name__}")


def _product(workload: Product) -> Computation:
    matrix = nd.sparse.csr_matrix(tuple(workload.inputs[:3]), shape=workload.shape)
    dense, rows = nd.array(workload.inputs[3]), workload.shape[0]
    if not workload.transposed:
        return lambda: [nd.sparse.dot(matrix, dense)]
    # remx keeps an array's order by column. Training meets each batch once, so take a new slice.
    return lambda: [nd.sparse.dot(matrix[0:rows], dense, transpose_a=True)]


def _factorisation_step(workload: FactorisationStep) -> Computation:
    labels, linear, factors = workload.inputs[3:]
    (values, columns, ends), size = workload.inputs[:3], workload.shape[0] // BATCHES

    def batch_from(row: int) -> tuple[Any, Any]:
        """MXNet refuses the whole matrix, which has more than 2**31 elements."""
        own, starts = slice(ends[row], ends[row + size]), ends[row : row + size + 1] - ends[row]
        parts = values[own], columns[own], starts
        return nd.sparse.csr_matrix(parts, (size, workload.shape[1])), nd.array(
            labels[row : row + size]
        )

    x = sym.var("data", stype="csr")
    w = sym.var("w", shape=linear.shape, stype="row_sparse")
    v = sym.var("v", shape=factors.shape, stype="row_sparse")
    pairs = sym.sum(sym.square(sym.dot(x, v)), axis=1, keepdims=True)
    diagonal = sym.dot(sym.square(x), sym._internal._square_sum(v, axis=1, keepdims=True))
    score = sym.dot(x, w) + 0.5 * (pairs - diagonal)
    module = mx.mod.Module(sym.LogisticRegressionOutput(score, sym.var("softmax_label")))
    module.bind([("data", (size, workload.shape[1]))], [("softmax_label", (size,))])
    weights = {"w": nd.array(linear), "v": nd.array(factors)}
    module.init_params(arg_params={name: x.tostype("row_sparse") for name, x in weights.items()})
    module.init_optimizer(mx.kv.create("local"), "adam", _ADAM)
    batches = itertools.cycle([batch_from(row) for row in range(0, BATCHES * size, size)])

    def step() -> list[Any]:
        matrix, targets = next(batches)
        batch = mx.io.DataBatch([matrix[0:size]], [targets])  # A new slice, as in `_product`.
        rows = batch.data[0].indices
        module.prepare(batch, sparse_row_id_fn=lambda _: {"w": rows, "v": rows})
        module.forward_backward(batch)
        module.update()
        return [module.get_outputs()[0].mean()]

    return step


def _embedding_step(ids: np.ndarray, table: np.ndarray) -> Computation:
    net = gluon.nn.Embedding(*table.shape, sparse_grad=True)
    net.initialize(mx.init.Zero())
    net.weight.set_data(nd.array(table))
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", _ADAM)
    batches = itertools.cycle([nd.array(batch, dtype=batch.dtype) for batch in ids])

    def step() -> list[Any]:
        with autograd.record():
            loss = net(next(batches)).square().mean()
        loss.backward()
        trainer.step(1)
        return [loss]

    return step


def _parsing(workload: Parsing) -> Computation:
    folder, (rows, columns) = tempfile.TemporaryDirectory(), workload.shape
    Path(folder.name, "rows.libsvm").write_text(workload.text)

    def read() -> list[Any]:
        path = str(Path(folder.name, "rows.libsvm"))
        size = min(rows, 1024)
        for batch in mx.io.LibSVMIter(data_libsvm=path, data_shape=(columns,), batch_size=size):
            last = batch.data[0]
        return [last.data]

    return read
