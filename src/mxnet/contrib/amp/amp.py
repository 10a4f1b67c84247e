"""Turning mixed precision on, scaling losses, and converting trained models."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from mxnet import autograd, symbol
from mxnet.context import Context
from mxnet.contrib._blocks import Params, block_from, graph_of
from mxnet.contrib.amp._policy import Conditions, Names, Policy, cast_entry, list_of, narrow_dtype
from mxnet.contrib.amp.loss_scaler import LossScaler
from mxnet.gluon import HybridBlock, SymbolBlock, Trainer
from mxnet.module import BucketingModule
from mxnet.symbol import Symbol, _compose
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.graph.dtypes import FLOAT32
from remx.operators import eager
from remx.operators.graph import Entry, OperatorNode, topological_order, variables
from remx.operators.graph.inference import declared_dtype, infer_dtypes
from remx.operators.graph.node import rebuild

__all__ = [
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "scale_loss",
    "unscale",
]

_amp_initialized = False
_policy: Policy | None = None


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
) -> None:
    """From now on, cast the inputs of operators on arrays and of new symbols. Call it first.

    The operators named here are added to the usual lists. A condition is the name of an operator,
    of one of its attributes, and the values for which it needs float32.
    """
    global _amp_initialized, _policy
    policy = Policy(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops, True)
    if _policy is not None and _policy.dtype != policy.dtype:
        raise MXNetError(f"mixed precision is already on, with {_policy.dtype}")
    _amp_initialized, _policy = True, policy
    eager.adapt_inputs(policy.cast_tensors)
    _compose.ADAPTERS[:] = [policy.cast_entries]


def _check_trainer(trainer: Any, ready: bool) -> None:
    if not isinstance(trainer, Trainer):
        raise MXNetTypeError(f"loss scaling needs a gluon.Trainer, not a {type(trainer).__name__}")
    if ready and not hasattr(trainer, "_amp_loss_scaler"):
        raise AssertionError("Call amp.init_trainer(trainer) first")


def init_trainer(optimizer_or_trainer: Any) -> None:
    """Let a trainer undo `scale_loss`, and skip the steps whose gradients have overflowed."""
    trainer = optimizer_or_trainer
    if not _amp_initialized:
        raise AssertionError("Call amp.init() first")
    _check_trainer(trainer, ready=False)
    if hasattr(trainer, "_amp_loss_scaler"):
        return
    trainer._amp_loss_scaler, trainer._amp_original_scale = LossScaler(), trainer._scale
    update = trainer._update

    def update_if_finite(*args: Any, **kwargs: Any) -> None:
        if trainer._distributed and trainer._update_on_kvstore:
            raise MXNetError("loss scaling on several machines needs update_on_kvstore=False")
        if not trainer._amp_loss_scaler.has_overflow(trainer._params):
            update(*args, **kwargs)

    trainer._update = update_if_finite


@contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Any) -> Iterator[Any]:
    """Give the loss, or a list of them, scaled for `backward`. The next step undoes that."""
    trainer = optimizer_or_trainer
    _check_trainer(trainer, ready=True)
    scale = trainer._amp_loss_scaler.loss_scale
    trainer._scale = trainer._amp_original_scale / scale

    def scaled(x: Any) -> Any:
        return (x.astype("float32") if np.dtype(x.dtype).itemsize < 4 else x) * scale

    with autograd.record(autograd.is_training()):
        result = [scaled(x) for x in loss] if isinstance(loss, list | tuple) else scaled(loss)
    yield result


def unscale(optimizer_or_trainer: Any) -> None:
    """Take the scale out of the gradients now, so that they can be clipped or read."""
    trainer = optimizer_or_trainer
    _check_trainer(trainer, ready=True)
    factor, trainer._scale = (
        trainer._scale / trainer._amp_original_scale,
        trainer._amp_original_scale,
    )
    with autograd.pause():
        for param in trainer._params:
            for grad in param._grad or ():
                grad *= factor


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    data_names: Iterable[str] | None = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """A copy of a float32 graph with casts in it. Its inputs and outputs stay float32.

    A list that is given replaces the usual one. With `cast_optional_params`, variables that are
    only read in 16 bits are declared so, except `data_names`, which default to 'data'.
    """
    policy = Policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, False)
    excluded = set(excluded_sym_names or ())

    def with_casts(node: OperatorNode) -> None:
        policy.cast_entries(node, node.name in excluded)

    entries = rebuild(sym.handle, with_casts)
    free = [x for x in variables(entries) if declared_dtype(x) is None]
    before = infer_dtypes(sym.handle, {})
    originals = {x.name: before[x][0] or FLOAT32 for x in variables(sym.handle)}
    for node in free:  # Or a cast to the widest input would hand them its 16 bits.
        _declare(node, originals[node.name])
    if cast_optional_params:
        _narrow_variables(entries, policy.dtype, {"data"} if data_names is None else {*data_names})
    after = infer_dtypes(entries, {})
    for position, (node, number) in enumerate(entries):
        source, place = sym.handle[position]
        if after[node][number] == policy.dtype != (before[source][place] or FLOAT32):
            entries[position] = cast_entry((node, number), FLOAT32, source.name)
            node.name = f"{source.name}_amp"
    return type(sym)(entries)


def _declare(variable: OperatorNode, dtype: Any) -> None:
    variable.set_attrs({"__dtype__": str(symbol.var("x", dtype=dtype).attr("__dtype__"))})


def _narrow_variables(entries: list[Entry], dtype: Any, data_names: set[str]) -> None:
    wide = {node for node, _ in entries}
    for node in topological_order(entries):
        is_cast = node.operator is not None and node.operator.name == "amp_cast"
        if not (is_cast and node.attributes["dtype"] == dtype):
            wide.update(source for source, _ in node.inputs)
    for node in variables(entries):
        if node not in wide and node.name not in data_names and declared_dtype(node) == FLOAT32:
            _declare(node, dtype)


def convert_model(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, Params, Params]:
    """`convert_symbol`, and the parameters in the dtypes that the new graph takes."""
    data_names = {*sym.list_inputs()} - {*arg_params, *aux_params}
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    result = convert_symbol(sym, target_dtype, *lists, data_names, cast_optional_params)
    dtype = narrow_dtype(target_dtype)
    narrow = {x.name for x in variables(result.handle) if declared_dtype(x) == dtype}

    def converted(params: Mapping[str, Any]) -> Params:
        return {name: x.astype(dtype) if name in narrow else x for name, x in params.items()}

    return result, converted(arg_params), converted(aux_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    ctx: Context | None = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """`convert_model` for a hybridized block that has run. By default it stays on its context."""
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    _, original, arg_params, aux_params = graph_of(block)
    sym, arg_params, aux_params = convert_model(
        original, arg_params, aux_params, target_dtype, *lists, cast_optional_params
    )
    homes = [param.list_ctx()[0] for param in block.collect_params().values() if param._data]
    ctx = ctx or (homes[0] if homes else Context("cpu"))
    return block_from(block, sym, {**arg_params, **aux_params}, ctx)


def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> BucketingModule:
    """`convert_model` for every bucket of a module. The new module must be bound."""
    if not bucketing_mod.params_initialized:
        raise MXNetValueError("the module has no parameters yet: bind and initialize it first")
    lists = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    arguments, states = bucketing_mod.get_params()

    def converted(sym: Symbol) -> tuple[Symbol, Params, Params]:
        return convert_model(sym, arguments, states, target_dtype, *lists, cast_optional_params)

    def generate(key: Any) -> Any:
        sym, *names = bucketing_mod._sym_gen(key)
        return converted(sym)[0], *names

    key = bucketing_mod._default_bucket_key
    _, arg_params, aux_params = converted(bucketing_mod._buckets[key].symbol)
    return BucketingModule.load_dict(None, generate, key, dict(arg_params), dict(aux_params))


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators that run in the 16-bit type."""
    return list_of("LP16_FUNCS", target_dtype)


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that run in float32."""
    return list_of("FP32_FUNCS", target_dtype)


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that take their inputs as they come."""
    return list_of("LP16_FP32_FUNCS", target_dtype)


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """The operators that run in float32 for some values of an attribute."""
    return list_of("CONDITIONAL_FP32_FUNCS", target_dtype)


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators that run in the widest dtype among their inputs."""
    return list_of("WIDEST_TYPE_CASTS", target_dtype)


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The operators that are a loss and an output in one."""
    return list_of("LOSS_OUTPUT_FUNCTIONS", target_dtype)


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]] | None:
    """For bfloat16, the operators whose parameters stay in float32, and those inputs' names."""
    return list_of("LP16_USE_FP32_PARAMS", target_dtype)
