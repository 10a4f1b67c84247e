"""The lists that both 16-bit types share."""

from remx.operators import OPERATORS, Operator

PRODUCTS = """
    Convolution Deconvolution FullyConnected dot batch_dot _npi_matmul _np_dot
    _contrib_interleaved_matmul_selfatt_qk _contrib_interleaved_matmul_selfatt_valatt
    _contrib_interleaved_matmul_encdec_qk _contrib_interleaved_matmul_encdec_valatt
""".split()  # noqa: SIM905

LOSSES = """
    SoftmaxOutput LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput SVMOutput
""".split()  # noqa: SIM905

# Their results overflow, or lose what follows them needs, in 16 bits.
_DELICATE = """
    exp expm1 log log2 log10 log1p sinh cosh tan arccos arcsin arctanh erfinv gamma gammaln square
    reciprocal rsqrt rcbrt _power _power_scalar _rpower_scalar broadcast_power _rdiv_scalar
    _hypot _hypot_scalar broadcast_hypot sum nansum prod nanprod mean norm moments cumsum
    softmax log_softmax softmin SoftmaxActivation softmax_cross_entropy CTCLoss smooth_l1
    MakeLoss make_loss LayerNorm GroupNorm InstanceNorm L2Normalization LRN argsort argmax argmin
    topk _contrib_box_nms _contrib_box_iou _contrib_box_encode _contrib_box_decode
    _contrib_MultiBoxDetection _contrib_MultiBoxPrior _contrib_MultiBoxTarget _contrib_Proposal
    _contrib_MultiProposal _npi_exp _npi_expm1 _npi_log _npi_log2 _npi_log10 _npi_log1p _npi_sinh
    _npi_cosh _npi_square _npi_reciprocal _npi_power _npi_power_scalar _npi_rpower_scalar _np_sum
    _np_prod _npi_mean _npi_std _npi_var _npi_norm
""".split()  # noqa: SIM905

CONDITIONAL = [("Activation", "act_type", ["softrelu"]), ("LeakyReLU", "act_type", ["elu", "selu"])]
DELICATE = [*_DELICATE, *LOSSES, *(name for name in OPERATORS if name.startswith("_linalg_"))]


def _combines(operator: Operator) -> bool:
    """Whether several of its inputs share a dtype, and it updates none of them."""
    schema = operator.schema
    if any(slot.mutable for slot in schema.inputs) or "_subgraphs" in schema.attributes:
        return False
    if schema.open or any(word in operator.name for word in ("update", "quantize", "intgemm")):
        return False
    if schema.variadic:
        return not schema.variadic.own_dtype
    return sum(not slot.own_dtype for slot in schema.inputs) > 1


def the_rest(narrow: list[str]) -> tuple[list[str], list[str]]:
    """The operators that cast to their widest input, and those that take what comes."""
    listed = {OPERATORS[name] for name in (*narrow, *DELICATE)}
    rest = [x for x in dict.fromkeys(OPERATORS.values()) if x not in listed]
    return [x.name for x in rest if _combines(x)], [x.name for x in rest if not _combines(x)]
