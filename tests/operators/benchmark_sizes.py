"""The rows at the two sizes of the operator sweep.

A row grows with `n` and `m`. Where the work lies in an attribute or a fixed axis instead, `LARGE`
says what to change in the operator's first row. `USUAL` replaces, at both sizes, the corner cases
that a row tests and MXNet refuses or crashes on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

SIDE = 1024
SQUARE = (SIDE, SIDE)
FEATURES = (8, 32, 64, 64)


@dataclass
class Large:
    """Other `inputs`, drawn once at `n` = `m` = `SIDE`, and attributes that replace the row's."""

    inputs: Callable | None = None
    attributes: dict = field(default_factory=dict)


def normal(*shapes, **attributes):
    return Large(lambda d: [d.normal(*shape) for shape in shapes], attributes)


def changed(**attributes):
    return Large(None, attributes)


def batch_norm(d):
    return [d.normal(*FEATURES), d.normal(32), d.normal(32), d.normal(32), d.positive(32)]


def triangular(d):
    return [d.normal(8, 256, 256) / 256 + 2 * np.eye(256, dtype=d.dtype), d.normal(8, 256, 256)]


def positions(d):
    """Of distinct rows of a (32, 32, ...) array."""
    return np.stack(np.divmod(d.rng.permutation(SIDE), 32)).astype(d.dtype)


def scattered(d):
    return [d.normal(*SQUARE), positions(d)]


FILTERS = (8, 64, 32, 32), (64, 64, 3, 3), (64,)
LARGE = {
    "FullyConnected": normal((256, SIDE), SQUARE, (SIDE,), num_hidden=SIDE),
    "Convolution": normal(*FILTERS, num_filter=64),
    "Convolution_v1": normal(FEATURES, (64, 32, 1, 1), (64,), num_filter=64),
    "Deconvolution": normal(FILTERS[0], (64, 32, 3, 3), num_filter=32),
    "RNN": normal(
        (32, 32, 128), (4 * 128 * 258,), (1, 32, 128), (1, 32, 128), mode="lstm", state_size=128
    ),
    "CTCLoss": Large(lambda d: [d.normal(128, 32, 64), d.integers(32, 24, low=1, high=64)]),
    "Embedding": Large(
        lambda d: [d.integers(64, 64, high=4096), d.normal(4096, 256)],
        {"input_dim": 4096, "output_dim": 256},
    ),
    "take": Large(lambda d: [d.normal(*SQUARE), d.integers(SIDE, high=SIDE)]),
    "one_hot": Large(lambda d: [d.integers(SIDE, high=SIDE)], {"depth": SIDE}),
    "gather_nd": Large(lambda d: [d.normal(32, 32, SIDE), positions(d)]),
    "scatter_nd": Large(scattered, {"shape": (32, 32, SIDE)}),
    "_backward_gather_nd": Large(scattered, {"shape": (32, 32, SIDE)}),
    "_scatter_set_nd": Large(
        lambda d: [d.normal(32, 32, SIDE), *scattered(d)], {"shape": (32, 32, SIDE)}
    ),
    "_contrib_index_copy": Large(
        lambda d: [d.normal(*SQUARE), np.arange(0, SIDE, 2, d.dtype), d.normal(SIDE // 2, SIDE)]
    ),
    "dot": normal((512, 512), (512, 512)),
    "batch_dot": normal((32, 128, 128), (32, 128, 128)),
    "_linalg_gemm": normal(*[(8, 256, 256)] * 3),
    "_linalg_gemm2": normal((8, 256, 256), (8, 256, 256), axis=-2),
    "_linalg_syrk": normal((8, 256, 256)),
    "_linalg_trmm": Large(triangular),
    "_linalg_trsm": Large(triangular),
    "_linalg_gelqf": normal((16, 64, 128)),
    "_linalg_maketrian": normal((8, 512 * 513 // 2)),
    "_contrib_interleaved_matmul_selfatt_qk": normal((128, 16, 1536), heads=8),
    "_contrib_interleaved_matmul_selfatt_valatt": normal((128, 8, 1536), (64, 128, 128), heads=8),
    "_contrib_interleaved_matmul_encdec_qk": normal((128, 8, 512), (128, 8, 1024), heads=8),
    "_contrib_interleaved_matmul_encdec_valatt": normal((128, 8, 1024), (64, 128, 128), heads=8),
    "_image_crop": normal((640, 640, 3), width=576, height=576),
    "_image_resize": changed(size=(448, 448), interp=1),
    "_image_normalize": normal((8, 3, 224, 224)),
    "Crop": normal(FEATURES, h_w=(56, 56)),
    "Pad": normal(FEATURES),
    "UpSampling": normal((8, 32, 32, 32), num_args=1),
    "depth_to_space": normal(FEATURES),
    "space_to_depth": normal(FEATURES),
    "_contrib_BilinearResize2D": normal((8, 32, 40, 40), height=64, width=64),
    "_contrib_AdaptiveAvgPooling2D": normal(FEATURES, output_size=(7, 7)),
    "GridGenerator": normal((32, 6), target_shape=(128, 128)),
    "SpatialTransformer": normal(FEATURES, (8, 6), target_shape=(64, 64)),
    "BilinearSampler": Large(lambda d: [d.normal(*FEATURES), d.uniform(8, 2, 64, 64, low=-1)]),
    "Correlation": normal((4, 32, 32, 32), (4, 32, 32, 32)),
    "col2im": normal((8, 128, 33 * 62), output_size=(64, 64)),
    "reshape_like": normal((SIDE, 6, 170), (5, 2, 3)),
    "slice_like": normal((512, 6, 512), (1, 5, 500)),
    "_arange": changed(start=SIDE**2),
    "_linspace": changed(num=SIDE**2),
    "_npi_arange": changed(stop=SIDE**2 // 2),
    "_npi_eye": changed(N=SIDE, M=SIDE),
    "_npi_indices": changed(dimensions=SQUARE),
    "_npi_logspace": changed(num=SIDE**2),
    "_npi_choice": Large(
        lambda d: [np.full(SIDE * 64, 1 / SIDE / 64, d.dtype)], {"a": SIDE * 64, "size": SIDE}
    ),
    **dict.fromkeys(("_npi_blackman", "_npi_hamming", "_npi_hanning"), changed(M=SIDE**2)),
    "_npi_multivariate_normal": changed(size=SIDE**2 // 2),
    "_npi_tensorinv": normal((16, 16, 16, 16)),
    "_npi_tensorsolve": normal((16, 16, 16, 16), (16, 16)),
    "_eye": changed(N=SIDE, M=SIDE),
    "_sample_multinomial": Large(lambda d: [d.positive(SIDE, 64) / 80], {"shape": 256}),
    "_sample_unique_zipfian": changed(range_max=SIDE**2, shape=(8, 4096)),
    **dict.fromkeys(("Pooling", "Pooling_v1"), normal(FEATURES, kernel=(3, 3), stride=(2, 2))),
    **dict.fromkeys(
        ("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU"),
        Large(batch_norm),
    ),
}
# Work that grows faster than the elements do, or is heavy for each, as `n` and `m`.
STEEP = {
    **{
        f"_linalg_{name}": (8, 128)
        for name in ("potrf", "potri", "syevd", "inverse", "det", "slogdet")
    },
    **{
        f"_npi_{name}": (8, 64)
        for name in (
            *("cholesky", "cond", "eig", "eigh", "eigvals", "eigvalsh", "matrix_power"),
            "solve",
        )
    },
    "_contrib_hawkesll": (256, 256),
}

USUAL = {
    "broadcast_axis": {"axis": 1},
    "reverse": {"axis": (0, 2)},
    "sort": {"axis": -1},
    "_npi_average": {"returned": False},
    "_npi_bernoulli": {"is_logit": False, "prob": None, "logit": None},
    "_npi_take": {"mode": "wrap"},
    "_image_random_hue": {"min_factor": 0.3, "max_factor": 0.3},
}
USUAL_INPUTS = {
    "batch_take": lambda x, index: [x, index.astype("int32")],
    "amp_multicast": lambda *arrays: [x.astype("float32") for x in arrays],
    "mp_lamb_update_phase1": lambda w, g, *rest: [w.astype("float16"), g.astype("float16"), *rest],
    "_contrib_index_copy": lambda x, index, new: [x, index[: len(x)], new[: len(x)]],
    "_unravel_index": lambda x: [x.ravel()],
    **dict.fromkeys(
        ("gather_nd", "scatter_nd", "_backward_gather_nd", "_scatter_set_nd"),
        lambda *arrays: [*arrays[:-1], np.maximum(arrays[-1], 0)],
    ),
}


def _usual(row, arrays, attributes):
    name = row.operator.name
    if name in USUAL_INPUTS:
        arrays = USUAL_INPUTS[name](*arrays)
    if name == "_contrib_SyncBatchNorm":  # MXNet keeps a buffer of one size for each key.
        attributes = attributes | {"key": str(arrays[0].size)}
    if _with_draws(row, 1):
        attributes = {name: value for name, value in attributes.items() if name != "dtype"}
    if _dtype(row) == "float32":
        arrays = [x.astype("float32") if x.dtype == "float64" else x for x in arrays]
    return arrays, attributes | USUAL.get(name, {})


def _is_sampler(row):
    return row.name.startswith(("_random_", "_sample_")) and "_pdf_" not in row.name


def _with_draws(row, count):
    """For a NumPy sampler, a `size` with this many draws of each set of parameters."""
    size = row.attributes.get("size")
    many = row.name.startswith("_npi_") and isinstance(size, tuple) and size and size[0] >= 1000
    return {"size": (count, *size[1:])} if many else {}


def _dtype(row):
    return "float32" if "float32" in row.dtypes else row.dtypes[0]


def small_case(row):
    """The row's inputs, of about a hundred elements each, and its attributes."""
    arrays, attributes = row.arrays(7, 18, _dtype(row)), row.attributes | _with_draws(row, 18)
    if _is_sampler(row) and isinstance(attributes.get("shape"), int):
        attributes = attributes | {"shape": 18}
    elif _is_sampler(row) and row.name.endswith("_like"):
        arrays = [arrays[0][:128]]
    return _usual(row, arrays, attributes)


def large_case(row):
    """The row's inputs, of about a million elements or milliseconds of work, and attributes."""
    name = row.operator.name
    large = LARGE.get(name) or _by_rule(row)
    row = replace(row, attributes=row.attributes | large.attributes)
    if large.inputs:
        row = replace(row, inputs=large.inputs, large=SQUARE)
    elif name in STEEP:
        row = replace(row, large=STEEP[name])
    return _usual(row, row.large_arrays(dtype=_dtype(row)), row.attributes)


def _by_rule(row):
    if draws := _with_draws(row, SIDE**2 // 2):
        return changed(**draws)
    if not row.arrays():
        return changed(**{name: SQUARE for name in ("shape", "size") if name in row.attributes})
    if _is_sampler(row):
        return normal(SQUARE) if row.name.endswith("_like") else changed(shape=SIDE)
    return Large()
