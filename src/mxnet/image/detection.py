"""Everything for images with objects, under the module name that other libraries import."""

from mxnet.image.detection_augmenters import *  # noqa: F403
from mxnet.image.detection_iterator import ImageDetIter  # noqa: F401
