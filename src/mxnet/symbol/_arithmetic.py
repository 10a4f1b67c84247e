"""Python's operators on symbols."""

from collections.abc import Callable
from typing import Any, NoReturn

from mxnet.base import NotImplementedForSymbol, numeric_types
from mxnet.symbol._compose import apply_operator
from remx.operators import find


def _apply(alias: str, *operands: Any, **attributes: Any) -> Any:
    inputs = [x._only_entry() for x in operands]
    node = apply_operator(find(alias), alias.lower(), inputs, {}, attributes)
    return type(operands[0])(node.outputs())


def _binary(of_symbols: str, with_scalar: str, reflected: bool = False) -> Callable[..., Any]:
    """The aliases matter: the automatic name of the result comes from them."""

    def method(self: Any, other: Any) -> Any:
        if isinstance(other, Arithmetic):
            return _apply(of_symbols, *((other, self) if reflected else (self, other)))
        if isinstance(other, numeric_types):
            return _apply(with_scalar, self, scalar=int(other) if type(other) is bool else other)
        raise TypeError(f"a Symbol combines with a Symbol or a number, not {type(other)}")

    return method


class Arithmetic:
    """Between two symbols the shapes must be equal: `broadcast_add` and its kin broadcast."""

    __array_priority__ = 1000.0  # NumPy scalars then leave `2.0 * symbol` to the symbol.

    __add__ = __radd__ = _binary("_Plus", "_PlusScalar")
    __sub__ = _binary("_Minus", "_MinusScalar")
    __rsub__ = _binary("_Minus", "_RMinusScalar", reflected=True)
    __mul__ = __rmul__ = _binary("_Mul", "_MulScalar")
    __truediv__ = __div__ = _binary("_Div", "_DivScalar")
    __rtruediv__ = __rdiv__ = _binary("_Div", "_RDivScalar", reflected=True)
    __mod__ = _binary("_Mod", "_ModScalar")
    __rmod__ = _binary("_Mod", "_RModScalar", reflected=True)
    __pow__ = _binary("_Power", "_PowerScalar")
    __rpow__ = _binary("_Power", "_rpower_scalar", reflected=True)
    __eq__ = _binary("_equal", "_equal_scalar")
    __ne__ = _binary("_not_equal", "_not_equal_scalar")
    __gt__ = _binary("_greater", "_greater_scalar")
    __ge__ = _binary("_greater_equal", "_greater_equal_scalar")
    __lt__ = _binary("_lesser", "_lesser_scalar")
    __le__ = _binary("_lesser_equal", "_lesser_equal_scalar")

    def __neg__(self) -> Any:
        return self * -1.0

    def __abs__(self) -> Any:
        return _apply("abs", self)

    def __bool__(self) -> NoReturn:
        raise NotImplementedForSymbol(self.__bool__, "bool")
