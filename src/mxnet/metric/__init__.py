"""Measures of a model's quality, accumulated over batches."""

from mxnet import ndarray  # GluonTS imports it from here.
from mxnet.metric.base import (
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    alias,
    check_label_shapes,
    create,
    np,
    register,
)
from mxnet.metric.classification import F1, MCC, PCC, Accuracy, TopKAccuracy
from mxnet.metric.likelihood import CrossEntropy, NegativeLogLikelihood, Perplexity
from mxnet.metric.regression import MAE, MSE, RMSE, Caffe, Loss, PearsonCorrelation, Torch
