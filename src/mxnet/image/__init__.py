"""Reading, changing and batching images of shape `(height, width, channels)`."""

from mxnet.image import detection, image
from mxnet.image import detection as det
from mxnet.image.detection import *
from mxnet.image.image import *
