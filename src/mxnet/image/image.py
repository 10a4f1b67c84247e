"""Everything for plain images, under the module name that other libraries import."""

from mxnet.image.augmenters import *  # noqa: F403
from mxnet.image.functions import *  # noqa: F403
from mxnet.image.iterator import ImageIter  # noqa: F401
from remx.images import interpolation as _get_interp_method  # noqa: F401
