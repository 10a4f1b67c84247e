"""The row for operators that users write in Python."""

import numpy as np
from operators.table import Row

import mxnet as mx


class Square(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * in_data[0] * out_grad[0])


@mx.operator.register("table_square")
class SquareProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Square()


ROWS = [
    Row("Custom", lambda d: [d.normal(d.n, d.m)], np.square, {"op_type": "table_square"}, order=1)
]
