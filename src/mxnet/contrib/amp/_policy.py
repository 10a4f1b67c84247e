"""Where casts go: the same rules for arrays and for graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16
from remx.errors import MXNetValueError
from remx.graph.dtypes import FLOAT32, DType, is_float
from remx.operators import Operator, find
from remx.operators.attributes import parse_dtype, to_text
from remx.operators.graph import Entry, OperatorNode
from remx.operators.schema import Attributes, InputSlot
from remx.operators.tensor.identities import amp_multicast
from remx.primitives import Tensor

_SPARSE = {"1", "2"}
Names = Iterable[str] | None
Conditions = Iterable[tuple[str, str, Sequence[Any]]] | None


def narrow_dtype(target_dtype: Any) -> DType:
    try:
        dtype = parse_dtype(target_dtype)
    except ValueError:
        dtype = FLOAT32
    if not is_float(dtype) or dtype.itemsize != 2:
        raise MXNetValueError(f"target_dtype is {target_dtype!r}; use 'float16' or 'bfloat16'")
    return dtype


def list_of(name: str, target_dtype: Any) -> Any:
    """One of the lists, in whose name LP16 stands for the 16-bit type."""
    is_half = narrow_dtype(target_dtype).name == "float16"
    module, short = (symbol_fp16, "FP16") if is_half else (symbol_bf16, "BF16")
    return getattr(module, name.replace("LP16", short), None)


class Policy:
    """The user's lists go before the usual ones, which they replace unless they `extend` them."""

    def __init__(
        self, target_dtype: Any, narrow: Names, wide: Names, conditions: Conditions, extend: bool
    ) -> None:
        self.dtype = narrow_dtype(target_dtype)

        def usual(name: str, given: Any) -> list[Any]:
            return list_of(name, target_dtype) if extend or given is None else []

        own = [set(map(find, names or ())) for names in (narrow, wide)]
        if both := sorted(x.name for x in own[0] & own[1]):
            raise MXNetValueError(f"{both} are listed both for {self.dtype} and for float32")
        self._dtypes: dict[Operator, DType | None] = {}  # None: that of the widest input.
        for names in ("WIDEST_TYPE_CASTS", "LP16_FUNCS", "FP32_FUNCS"):
            self._dtypes |= dict.fromkeys(map(find, list_of(names, target_dtype)))
        self._dtypes |= dict.fromkeys(map(find, usual("LP16_FUNCS", narrow)), self.dtype)
        self._dtypes |= dict.fromkeys(map(find, usual("FP32_FUNCS", wide)), FLOAT32)
        self._dtypes |= dict.fromkeys(own[0], self.dtype) | dict.fromkeys(own[1], FLOAT32)
        listed = [*usual("CONDITIONAL_FP32_FUNCS", conditions), *(conditions or ())]
        self._conditions = [(find(name), key, [*map(str, values)]) for name, key, values in listed]

    def _decide(
        self, operator: Operator, attributes: Attributes, slots: Sequence[InputSlot]
    ) -> tuple[DType | None, list[int]]:
        """The dtype, or None for the widest, and the inputs that are cast to it."""
        cast = [number for number, x in enumerate(slots) if not (x.own_dtype or x.mutable)]
        for listed, key, values in self._conditions:
            if listed is operator and str(attributes.get(key)) in values:
                return FLOAT32, cast
        dtype = self._dtypes.get(operator)
        return dtype, cast if operator in self._dtypes and (dtype or len(cast) > 1) else []

    def cast_tensors(
        self, operator: Operator, attributes: Attributes, inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """The inputs of an eager call. Integers and float64 are left alone."""
        tensors = list(inputs)
        slots = operator.input_slots(attributes, len(inputs))[: len(inputs)]
        dtype, cast = self._decide(operator, attributes, slots)
        cast = [n for n in cast if is_float(inputs[n].dtype) and inputs[n].dtype.itemsize <= 4]
        chosen = [inputs[number] for number in cast]
        if dtype is None and chosen:
            dtype = amp_multicast(*chosen, num_outputs=len(chosen))[0].dtype
        for number in cast:
            tensors[number] = inputs[number].astype(dtype)
        return tensors

    def cast_entries(self, node: OperatorNode, excluded: bool = False) -> None:
        """Put casts before a node. One that is `excluded` stays in float32."""
        stypes = {source.attrs.get("__storage_type__", "0") for source, _ in node.inputs}
        if node.operator is None or stypes & _SPARSE:  # A cast would make it dense.
            return
        dtype, cast = self._decide(node.operator, node.attributes, node.input_slots())
        if excluded and (cast or len(node.inputs) == 1):
            dtype, cast = FLOAT32, cast or [0]
        if dtype is not None:
            for number in cast:
                name = f"{node.name}_amp_cast{number}"
                node.inputs[number] = cast_entry(node.inputs[number], dtype, name)
        elif cast:
            attrs, inputs = {"num_outputs": str(len(cast))}, [node.inputs[n] for n in cast]
            widest = OperatorNode(amp_multicast, f"{node.name}_amp_multicast", attrs, inputs)
            for number, entry in zip(cast, widest.outputs()):
                node.inputs[number] = entry


def cast_entry(entry: Entry, dtype: DType, name: str) -> Entry:
    return OperatorNode(find("amp_cast"), name, {"dtype": to_text(dtype)}, [entry]), 0
