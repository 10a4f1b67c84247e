"""The precision of each operator under float16."""

from mxnet.contrib.amp.lists import _common

FP16_FUNCS = [*_common.PRODUCTS, "RNN"]
FP32_FUNCS = list(_common.DELICATE)
CONDITIONAL_FP32_FUNCS = list(_common.CONDITIONAL)
WIDEST_TYPE_CASTS, FP16_FP32_FUNCS = _common.the_rest(FP16_FUNCS)
LOSS_OUTPUT_FUNCTIONS = list(_common.LOSSES)
