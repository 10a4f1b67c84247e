"""Layers that take the maximum or the mean of each window, or of all positions."""

from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn.windows import Sizes, Windowed


class _Pooling(Windowed, HybridBlock):
    """`strides` defaults to `pool_size`. With `ceil_mode`, a last partial window counts."""

    _pool_type: str

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {
            "kernel": self._per_axis(pool_size, "pool_size"),
            "stride": self._per_axis(pool_size if strides is None else strides, "strides"),
            "pad": self._per_axis(padding, "padding"),
            "global_pool": isinstance(self, _GlobalPooling),
            "pool_type": self._pool_type,
            "layout": self._checked_layout(layout),
            "pooling_convention": "full" if ceil_mode else "valid",
        }

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        options = self._kwargs
        shown = {"size": options["kernel"], "stride": options["stride"], "padding": options["pad"]}
        shown["ceil_mode"] = options["pooling_convention"] == "full"
        shown |= {key: options[key] for key in ("global_pool", "pool_type", "layout")}
        return f"{type(self).__name__}({', '.join(f'{k}={v}' for k, v in shown.items())})"


class _GlobalPooling(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, layout=layout, ceil_mode=True, **kwargs)


class _AvgPooling(_Pooling):
    """`count_include_pad` says whether padding counts towards the size of a window."""

    _pool_type = "avg"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)
        self._kwargs["count_include_pad"] = count_include_pad


class MaxPool1D(_Pooling):
    """The maximum of each window of sequences."""

    _axes = "W"
    _pool_type = "max"


class MaxPool2D(_Pooling):
    """The maximum of each window of images."""

    _axes = "HW"
    _pool_type = "max"


class MaxPool3D(_Pooling):
    """The maximum of each window of volumes."""

    _axes = "DHW"
    _pool_type = "max"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_AvgPooling):
    """The mean of each window of sequences."""

    _axes = "W"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs
        )


class AvgPool2D(_AvgPooling):
    """The mean of each window of images."""

    _axes = "HW"


class AvgPool3D(_AvgPooling):
    """The mean of each window of volumes."""

    _axes = "DHW"


class GlobalMaxPool1D(_GlobalPooling):
    """The maximum of each channel of sequences."""

    _axes = "W"
    _pool_type = "max"


class GlobalMaxPool2D(_GlobalPooling):
    """The maximum of each channel of images."""

    _axes = "HW"
    _pool_type = "max"


class GlobalMaxPool3D(_GlobalPooling):
    """The maximum of each channel of volumes."""

    _axes = "DHW"
    _pool_type = "max"


class GlobalAvgPool1D(_GlobalPooling):
    """The mean of each channel of sequences."""

    _axes = "W"
    _pool_type = "avg"


class GlobalAvgPool2D(_GlobalPooling):
    """The mean of each channel of images."""

    _axes = "HW"
    _pool_type = "avg"


class GlobalAvgPool3D(_GlobalPooling):
    """The mean of each channel of volumes."""

    _axes = "DHW"
    _pool_type = "avg"
