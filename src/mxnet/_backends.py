"""The names of MXNet's subgraph backends that only fuse operators, as the compiler does anyway."""

from remx.errors import MXNetError

_FUSING = (None, "default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE")


def check_backend(backend: str | None) -> None:
    if backend not in _FUSING:
        raise MXNetError(f"There is no backend {backend!r}; leave it out to use the compiler")
