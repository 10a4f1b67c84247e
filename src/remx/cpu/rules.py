"""Rewriting primitives into what this back end has kernels for."""

from remx.compiler.folding import Stability
from remx.compiler.rewriting import Rules
from remx.compiler.simplify import SIMPLIFY
from remx.compiler.sweeps import sweep_rule
from remx.cpu import convolution, irregular, products
from remx.cpu.accumulation import accumulation_for, sum_dtype
from remx.cpu.target import Target
from remx.graph.dtypes import FLOAT32, DType
from remx.primitives import Tensor
from remx.primitives.contraction import Contract
from remx.primitives.convolution import Convolve, ConvolveBack, Correlate
from remx.primitives.indexing import Scatter
from remx.primitives.reductions import CumulativeSum
from remx.primitives.tensor import Item


def _convolving_dtype(node: Tensor, target: Target) -> DType:
    """Widening the image costs less than widening its windows, which overlap."""
    dtype = node.dtype
    in_words = dtype.kind == "V" and type(node.primitive) is not Correlate
    if in_words and accumulation_for(dtype, target.lanes(FLOAT32), target):
        return dtype
    return sum_dtype(dtype)


def target_rules(target: Target, stability: Stability) -> Rules:
    rules = Rules(SIMPLIFY)
    rules(Item)(sweep_rule())
    rules(Scatter)(irregular.scatter_rows)
    rules(CumulativeSum)(irregular.running_sum)

    @rules(Contract, Convolve, ConvolveBack, Correlate)
    def to_tiles(node: Tensor) -> Tensor:
        a, b = node.inputs
        if isinstance(node.primitive, Contract):
            return products.contract(node, [stability.is_prepared(x) for x in (a, b)], target)
        if type(node.primitive) is Convolve and (narrow := products.as_bytes(a, b)):
            a, b = narrow
        elif (wide := _convolving_dtype(node, target)) != node.dtype:
            return Tensor(node.primitive, (a.astype(wide), b.astype(wide))).astype(node.dtype)
        match node.primitive:
            case Convolve(geometry):
                return convolution.convolve(a, b, geometry, stability.is_prepared(b), target)
            case ConvolveBack(geometry, shape):
                return convolution.convolve_back(a, b, geometry, shape, target)
            case Correlate(geometry, shape):
                return convolution.correlate(a, b, geometry, shape, target)
        raise AssertionError(node)

    return rules
