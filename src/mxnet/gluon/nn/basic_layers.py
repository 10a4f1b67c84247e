"""Dense, dropout, embedding and flattening layers, with the containers and normalizations."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.activations import Activation
from mxnet.gluon.nn.containers import HybridLambda, HybridSequential, Lambda, Sequential
from mxnet.gluon.nn.normalization import (
    BatchNorm,
    BatchNormReLU,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
)

__all__ = [
    "BatchNorm", "BatchNormReLU", "Dense", "Dropout", "Embedding", "Flatten", "GroupNorm",
    "HybridLambda", "HybridSequential", "InstanceNorm", "Lambda", "LayerNorm", "Sequential",
]  # fmt: skip


class _Affine(HybridBlock):
    """A layer with a weight, and perhaps a bias and an activation."""

    def _add_parts(
        self,
        weight_shape: Sequence[int],
        weight_initializer: Any,
        bias_size: int | None,
        bias_initializer: Any,
        activation: str | None,
        **options: Any,
    ) -> None:
        options["allow_deferred_init"] = True
        self.weight = self.params.get(
            "weight", shape=weight_shape, init=weight_initializer, **options
        )
        self.bias = None
        if bias_size is not None:
            self.bias = self.params.get(
                "bias", shape=(bias_size,), init=bias_initializer, **options
            )
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None


class Dense(_Affine):
    """`activation(x @ weight.T + bias)`, with `units` outputs.

    With `flatten`, each whole sample is one vector; without, only the last axis is transformed.
    `in_units` is found from the first input if it is left out.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        shape, bias_size = (units, in_units), units if use_bias else None
        self._add_parts(
            shape, weight_initializer, bias_size, bias_initializer, activation, dtype=dtype
        )

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten,
            name="fwd",
        )  # fmt: skip
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        units, in_units = self.weight.shape
        return f"{type(self).__name__}({in_units or None} -> {units}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes a fraction `rate` of the input, with one mask shared along `axes`."""

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._rate == 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, cudnn_off=False, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Turns each index below `input_dim` into a learned vector of `output_dim` numbers."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim}
        self._kwargs |= {"dtype": dtype, "sparse_grad": sparse_grad}
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            dtype=dtype,
            init=weight_initializer,
            grad_stype="row_sparse" if sparse_grad else "default",
            allow_deferred_init=True,
        )

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = dtype
        super().cast(dtype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        return type(self).__name__ + "({input_dim} -> {output_dim}, {dtype})".format(**self._kwargs)


class Flatten(HybridBlock):
    """Makes each sample one vector."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__
