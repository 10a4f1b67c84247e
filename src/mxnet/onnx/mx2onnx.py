"""Exporting to ONNX."""

import logging
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet._prediction import Predictor
from remx.errors import MXNetValueError

__all__ = ["export_model"]


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: str | os.PathLike[str] = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | str | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> Any:
    """Write a model for inference to `onnx_file_path`, and return that path.

    Args:
        sym: A symbol, or the path of its file.
        params: A dict of arrays, `[arg_params, aux_params]`, or the path of a parameter file.
        in_shapes: A shape for each input, in the order of `sym.list_inputs()`. The labels of loss
            layers may be left out, and are then no inputs. `input_shape` is its older name.
        in_types: One dtype for all inputs, or one for each. `input_type` is its older name.
        verbose: Log which ONNX operators were written.
        dynamic: Let the sizes of inputs vary: by default, all that the graph does not fix.
        dynamic_input_shapes: `in_shapes` with None, or a name, for each axis that may vary. Axes
            with the same name have the same size.
        run_shape_inference: Also store the shapes of intermediate values.
    """
    from remx.onnx import exporting

    model = Predictor(sym, params)
    shapes = list((in_shapes if input_shape is None else input_shape) or ())
    if len(shapes) == len(model.inputs_and_labels):
        model.inputs = model.inputs_and_labels
    shapes = _for_each_input(model, "in_shapes", shapes)
    dtypes = in_types if input_type is None else input_type
    if not isinstance(dtypes, list | tuple):
        dtypes = [dtypes] * len(shapes)
    if dynamic_input_shapes is None:
        patterns = [[None] * len(shape) if dynamic else shape for shape in map(_sizes, shapes)]
    elif dynamic:
        patterns = _for_each_input(model, "dynamic_input_shapes", dynamic_input_shapes)
    else:
        raise MXNetValueError("dynamic_input_shapes needs dynamic=True")
    inputs = {
        name: exporting.Input(shape, np.dtype(dtype), _dynamic_axes(name, shape, pattern))
        for name, shape, dtype, pattern in zip(
            model.inputs, map(_sizes, shapes), _for_each_input(model, "in_types", dtypes), patterns
        )
    }
    exported = exporting.export(model.entries, inputs, model.parameters)
    if exported.fixed and dynamic_input_shapes is not None:
        fixed = ", ".join(sorted(exported.fixed))
        warnings.warn(f"The graph fixes the size of these axes: {fixed}", stacklevel=2)
    exporting.save(exported, onnx_file_path, run_shape_inference)
    if verbose:
        counts = Counter(node.op_type for node in exported.model.graph.node)
        logging.info("Wrote %s with the operators %s", onnx_file_path, dict(counts))
    return onnx_file_path


def _for_each_input(model: Predictor, what: str, given: Any) -> list[Any]:
    listed = list(given or ())
    if len(listed) != len(model.inputs):
        raise MXNetValueError(f"{what} has {len(listed)} entries, but {model.explain_inputs()}")
    return listed


def _sizes(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple) or not all(
        isinstance(size, int | np.integer) and size >= 0 for size in shape
    ):
        raise MXNetValueError(f"in_shapes must hold shapes such as (1, 3, 224, 224), not {shape!r}")
    return tuple(map(int, shape))


def _dynamic_axes(name: str, shape: Sequence[int], pattern: Sequence[Any]) -> dict[int, str]:
    varies = [size is None or isinstance(size, str) for size in pattern]
    if len(shape) != len(pattern) or any(
        a != b and not v for a, b, v in zip(shape, pattern, varies)
    ):
        raise MXNetValueError(f"the dynamic shape {pattern} of {name!r} does not match {shape}")
    return {axis: size or f"{name}_{axis}" for axis, size in enumerate(pattern) if varies[axis]}
