"""Layers that normalize their input, then scale it by `gamma` and shift it by `beta`."""

from typing import Any

import numpy as np

from mxnet.gluon.block import HybridBlock, Parameter


class _Normalization(HybridBlock):
    _kwargs: dict[str, Any]

    def _vector(
        self, name: str, size: int, init: Any, learned: bool, differentiable: bool = True
    ) -> Parameter:
        return self.params.get(
            name,
            grad_req="write" if learned else "null",
            shape=(size,),
            init=init,
            allow_deferred_init=True,
            differentiable=differentiable,
        )

    def _describe(self, **more: Any) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in (self._kwargs | more).items())
        return f"{type(self).__name__}({options})"


class _BatchNorm(_Normalization):
    fuse_relu = False

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"axis": axis, "eps": epsilon, "momentum": momentum}
        self._kwargs |= {"fix_gamma": not scale, "use_global_stats": use_global_stats}
        if in_channels:
            self.in_channels = in_channels
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center, center)
        self.running_mean = self._vector(
            "running_mean", in_channels, running_mean_initializer, False, False
        )
        self.running_var = self._vector(
            "running_var", in_channels, running_variance_initializer, False, False
        )

    def cast(self, dtype: Any) -> None:
        """Convert the parameters. For float16 data they stay in float32."""
        super().cast("float32" if np.dtype(dtype) == np.float16 else dtype)

    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        normalize = F.contrib.BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        return self._describe(in_channels=self.gamma.shape[0] or None)


class BatchNorm(_BatchNorm):
    """Normalizes each channel along `axis` over the batch.

    Training uses the batch's statistics, unless `use_global_stats`, and moves the running ones by
    `1 - momentum` towards them. Inference uses the running ones. `center` and `scale` say whether
    `beta` and `gamma` are learned.
    """


class BatchNormReLU(_BatchNorm):
    """`BatchNorm` followed by a ReLU."""

    fuse_relu = True


class InstanceNorm(_Normalization):
    """Normalizes each channel along `axis` of each sample by itself."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(data: Any) -> Any:
            return data if self._axis == 1 else F.swapaxes(data, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))

    def __repr__(self) -> str:
        return self._describe(in_channels=self.gamma.shape[0])


class LayerNorm(_Normalization):
    """Normalizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._axis, self._epsilon, self._center, self._scale = axis, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)

    def __repr__(self) -> str:
        return self._describe(in_channels=self.gamma.shape[0])


class GroupNorm(_Normalization):
    """Normalizes each of `num_groups` groups of channels of each sample by itself."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._num_groups, self._epsilon = num_groups, epsilon
        self._center, self._scale = center, scale
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return self._describe()
