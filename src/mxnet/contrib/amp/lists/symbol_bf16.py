"""The precision of each operator under bfloat16."""

from mxnet.contrib.amp.lists import _common

BF16_FUNCS = list(_common.PRODUCTS)
FP32_FUNCS = list(_common.DELICATE)
CONDITIONAL_FP32_FUNCS = list(_common.CONDITIONAL)
WIDEST_TYPE_CASTS, BF16_FP32_FUNCS = _common.the_rest(BF16_FUNCS)
LOSS_OUTPUT_FUNCTIONS = list(_common.LOSSES)
BF16_USE_FP32_PARAMS = {"BatchNorm": ["", "gamma", "beta", "moving_mean", "moving_var"]}
