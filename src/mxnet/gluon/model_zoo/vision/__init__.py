"""Image classifiers. They take batches of RGB images, channels first.

Every constructor function takes `pretrained`, `ctx`, `root` and the arguments of its class. The
published weights are for ImageNet: 224 x 224 pixels (299 x 299 for Inception), scaled to [0, 1] and
normalized by the mean (0.485, 0.456, 0.406) and the deviation (0.229, 0.224, 0.225).
"""

from typing import Any as _Any

from mxnet.gluon.model_zoo.vision.alexnet import *
from mxnet.gluon.model_zoo.vision.densenet import *
from mxnet.gluon.model_zoo.vision.inception import *
from mxnet.gluon.model_zoo.vision.mobilenet import *
from mxnet.gluon.model_zoo.vision.parts import MODELS as _MODELS
from mxnet.gluon.model_zoo.vision.resnet import *
from mxnet.gluon.model_zoo.vision.squeezenet import *
from mxnet.gluon.model_zoo.vision.vgg import *


def get_model(name: str, **kwargs: _Any) -> _Any:
    """Build the model of this name, such as 'resnet50_v2' or 'mobilenet0.25'."""
    if name.lower() not in _MODELS:
        raise ValueError(f"There is no model {name!r}. There are: {', '.join(sorted(_MODELS))}")
    return _MODELS[name.lower()](**kwargs)
