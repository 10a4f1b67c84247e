"""Parallel branches, sparse embeddings, synchronized normalization and pixel shuffles."""

from math import prod
from typing import Any

from mxnet import ndarray
from mxnet.context import num_gpus
from mxnet.gluon.block import Block, HybridBlock, ParameterDict
from mxnet.gluon.nn import BatchNorm, HybridSequential, Sequential
from mxnet.gluon.nn.windows import Sizes, Windowed

__all__ = [
    "Concurrent", "HybridConcurrent", "Identity", "PixelShuffle1D", "PixelShuffle2D",
    "PixelShuffle3D", "SparseEmbedding", "SyncBatchNorm",
]  # fmt: skip


class _Branches(Block):
    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def __getitem__(self, key: int | slice) -> Any:
        part = super().__getitem__(key)  # type: ignore[misc]
        if isinstance(key, slice):
            part.axis = self.axis
        return part

    def _joined(self, F: Any, x: Any) -> Any:
        return F.concat(*[branch(x) for branch in self._children.values()], dim=self.axis)


class Concurrent(_Branches, Sequential):
    """Gives the same input to each of its blocks, and joins their outputs along `axis`."""

    def forward(self, x: Any) -> Any:
        return self._joined(ndarray, x)


class HybridConcurrent(_Branches, HybridSequential):
    """Gives the same input to each of its hybrid blocks, and joins their outputs along `axis`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self._joined(F, x)


class Identity(HybridBlock):
    """Passes its input on, as the shortcut among concurrent branches."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An embedding whose weight and gradient are row-sparse: a batch touches only its own rows."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype}
        storage = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        self.weight = self.params.get(
            "weight", shape=(input_dim, output_dim), dtype=dtype, init=weight_initializer, **storage
        )

    def forward(self, x: Any) -> Any:
        rows = self.weight.row_sparse_data(x)
        return ndarray.Embedding(x, rows, sparse_grad=True, **self._kwargs)

    def __repr__(self) -> str:
        return type(self).__name__ + "({input_dim} -> {output_dim}, {dtype})".format(**self._kwargs)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` over the parts of a batch on `num_devices` devices, by default all GPUs.

    The devices are those of one process: the workers of a distributed job share no statistics.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(1, momentum, epsilon, *args, in_channels=in_channels, **kwargs)  # type: ignore[misc]
        del self._kwargs["axis"]
        self._kwargs |= {"ndev": num_devices or max(num_gpus(), 1), "key": self.prefix}

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        statistics = running_mean, running_var
        return F.contrib.SyncBatchNorm(x, gamma, beta, *statistics, **self._kwargs, name="fwd")


class _PixelShuffle(Windowed, HybridBlock):
    """Moves groups of channels into space, making each spatial axis `factor` times as long."""

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._factors = tuple(map(int, self._per_axis(factor, "factor")))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # One axis at a time keeps the rank low enough for MXNet to run an exported graph.
        rank = len(self._factors)
        x = F.reshape(x, (0, -4, -1, prod(self._factors), -2))
        for done, factor in enumerate(self._factors):
            x = F.reshape(x, (0, 0, -4, factor, -1, -2))
            space = list(range(4, 4 + rank))
            x = F.transpose(x, (0, 1, 3, *space[: done + 1], 2, *space[done + 1 :]))
            x = F.reshape(x, (0,) * (3 + done) + (-3, -2))
        return F.reshape(x, (0, -3, -2))

    def __repr__(self) -> str:
        factors = self._factors if len(self._factors) > 1 else self._factors[0]
        return f"{type(self).__name__}({factors})"


class PixelShuffle1D(_PixelShuffle):
    """Turns (N, C * f, W) into (N, C, W * f)."""

    _axes = "W"


class PixelShuffle2D(_PixelShuffle):
    """Turns (N, C * f1 * f2, H, W) into (N, C, H * f1, W * f2)."""

    _axes = "HW"


class PixelShuffle3D(_PixelShuffle):
    """Turns (N, C * f1 * f2 * f3, D, H, W) into (N, C, D * f1, H * f2, W * f3)."""

    _axes = "DHW"
