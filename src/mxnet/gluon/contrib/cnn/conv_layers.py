"""Convolutions whose taps are moved by offsets that a second, ordinary convolution predicts."""

from math import prod
from typing import Any

from mxnet.gluon.block import HybridBlock, ParameterDict
from mxnet.gluon.nn import Activation
from mxnet.gluon.nn.windows import Sizes, Windowed

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(Windowed, HybridBlock):
    """The arguments are those of `Conv2D`, and those of the convolution that gives the offsets.

    The input channels fall into `num_deformable_group` groups, each with offsets of its own.
    """

    _axes = "HW"
    _operator: str
    _numbers_per_tap: int

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        if layout != "NCHW" or adj is not None:
            raise AssertionError("A deformable convolution takes the layout 'NCHW', and no `adj`")
        self._channels, self._in_channels = channels, in_channels
        self._op_name = op_name or self._operator
        kernel = self._per_axis(kernel_size, "kernel_size")
        self._taps = prod(kernel) * num_deformable_group
        window = {
            "kernel": kernel,
            "stride": self._per_axis(strides, "strides"),
            "dilate": self._per_axis(dilation, "dilation"),
            "pad": self._per_axis(padding, "padding"),
            "num_group": groups,
            "layout": layout,
        }

        def add(name: str, filters: int, biased: bool, weight_init: Any, bias_init: Any) -> Any:
            def part(kind: str, init: Any, *shape: int) -> Any:
                return self.params.get(
                    f"{name}_{kind}", shape=shape, init=init, allow_deferred_init=True
                )

            weight = part("weight", weight_init, filters, in_channels // groups, *kernel)
            setattr(self, f"{name}_weight", weight)
            setattr(self, f"{name}_bias", part("bias", bias_init, filters) if biased else None)
            return window | {"num_filter": filters, "no_bias": not biased}

        self._kwargs_offset = add(
            "offset", self._numbers_per_tap * self._taps, offset_use_bias,
            offset_weight_initializer, offset_bias_initializer,
        )  # fmt: skip
        self._kwargs_deformable_conv = add(
            "deformable_conv", channels, use_bias, weight_initializer, bias_initializer
        ) | {"num_deformable_group": num_deformable_group}
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        predicted = F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset)
        inputs = [x, *self._deformation(F, predicted), deformable_conv_weight, deformable_conv_bias]
        y = getattr(F.contrib, self._op_name)(*inputs, **self._kwargs_deformable_conv, name="fwd")
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        sizes = "kernel_size={kernel}, stride={stride}".format(**self._kwargs_offset)
        parts = [f"{self._in_channels or None} -> {self._channels}", sizes, self.act]
        return f"{type(self).__name__}({', '.join(str(part) for part in parts if part)})"


class DeformableConvolution(_Deformable):
    """The deformable convolution of Dai and others (2017)."""

    _operator, _numbers_per_tap = "DeformableConvolution", 2

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """Also scales each tap by a predicted factor between 0 and 2, as in Zhu and others (2018)."""

    _operator, _numbers_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        scores = F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)
        return [offsets, 2 * F.sigmoid(scores)]
