"""Convolution layers, with the pooling and padding ones."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.basic_layers import _Affine
from mxnet.gluon.nn.pooling import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from mxnet.gluon.nn.windows import Sizes, Windowed
from remx.errors import MXNetValueError

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "Conv1D", "Conv1DTranspose", "Conv2D",
    "Conv2DTranspose", "Conv3D", "Conv3DTranspose", "GlobalAvgPool1D", "GlobalAvgPool2D",
    "GlobalAvgPool3D", "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D", "MaxPool1D",
    "MaxPool2D", "MaxPool3D", "ReflectionPad2D",
]  # fmt: skip


class _Conv(Windowed, _Affine):
    """A convolution with `channels` filters. A number given for a size holds on every axis.

    With `groups`, the channels are split and each part is convolved by itself. `in_channels` is
    found from the first input if it is left out.
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        op_name: str = "Convolution",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if groups < 1 or channels % groups or in_channels % groups:
            raise MXNetValueError(
                f"{groups} groups do not divide {in_channels} input and {channels} output channels"
            )
        self._channels, self._in_channels, self._op_name = channels, in_channels, op_name
        self._kwargs: dict[str, Any] = {
            "kernel": self._per_axis(kernel_size, "kernel_size"),
            "stride": self._per_axis(strides, "strides"),
            "dilate": self._per_axis(dilation, "dilation"),
            "pad": self._per_axis(padding, "padding"),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": self._checked_layout(layout),
        }
        whole, split = channels, in_channels
        if op_name == "Deconvolution":
            whole, split = split, whole
        shape = [whole, *self._kwargs["kernel"]]
        shape.insert(self._kwargs["layout"].index("C"), split // groups)
        bias_size = channels if use_bias else None
        self._add_parts(shape, weight_initializer, bias_size, bias_initializer, activation)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, **self._kwargs, name="fwd")
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        options, shape = self._kwargs, self.weight.shape
        inputs = shape[options["layout"].index("C")] * options["num_group"]
        inputs = shape[0] if self._op_name == "Deconvolution" else inputs
        parts = {
            f"{inputs or None} -> {options['num_filter']}": True,
            f"kernel_size={options['kernel']}, stride={options['stride']}": True,
            f"padding={options['pad']}": any(options["pad"]),
            f"dilation={options['dilate']}": set(options["dilate"]) != {1},
            f"output_padding={options.get('adj')}": any(options.get("adj", ())),
            f"groups={options['num_group']}": options["num_group"] != 1,
            "bias=False": self.bias is None,
            repr(self.act): self.act is not None,
        }
        return f"{type(self).__name__}({', '.join(text for text in parts if parts[text])})"


class _ConvTranspose(_Conv):
    """The transpose of a convolution. `output_padding` adds to the far end of each axis."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            channels, kernel_size, strides, padding, dilation, groups, layout, activation,
            use_bias, weight_initializer, bias_initializer, in_channels, "Deconvolution", **kwargs,
        )  # fmt: skip
        self.outpad = self._kwargs["adj"] = self._per_axis(output_padding, "output_padding")


class Conv1D(_Conv):
    """A convolution over sequences, laid out as 'NCW' by default."""

    _axes = "W"


class Conv2D(_Conv):
    """A convolution over images, laid out as 'NCHW' by default."""

    _axes = "HW"


class Conv3D(_Conv):
    """A convolution over volumes, laid out as 'NCDHW' by default."""

    _axes = "DHW"


class Conv1DTranspose(_ConvTranspose):
    """A transposed convolution over sequences, laid out as 'NCW' by default."""

    _axes = "W"


class Conv2DTranspose(_ConvTranspose):
    """A transposed convolution over images, laid out as 'NCHW' by default."""

    _axes = "HW"


class Conv3DTranspose(_ConvTranspose):
    """A transposed convolution over volumes, laid out as 'NCDHW' by default."""

    _axes = "DHW"


class ReflectionPad2D(HybridBlock):
    """Pads images with their mirror image: by one number, or by a pair for each of four axes."""

    def __init__(self, padding: int | Sequence[int] = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = padding if isinstance(padding, Sequence) else (0,) * 4 + (padding,) * 4
        if len(self._padding) != 8:
            raise AssertionError(f"padding must be a number or 8 numbers, got {padding}")

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
