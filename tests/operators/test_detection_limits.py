"""Detection operators on regions and lists that make no sense."""

import numpy as np
import pytest

from mxnet import MXNetError, nd

POOL = {"pooled_size": (2, 2), "spatial_scale": 1}


@pytest.mark.parametrize(
    "region, cause",
    [([1, 0, 0, 2, 2], "batch"), ([0, 0, 0, 1e12, 2], "bins"), ([0, 0, 0, np.nan, 2], "finite")],
)
def test_a_wild_region_is_refused(region, cause):
    with pytest.raises(MXNetError, match=cause):
        nd.contrib.ROIAlign(nd.ones((1, 1, 4, 4)), nd.array([region]), **POOL).asnumpy()


@pytest.mark.parametrize("pool", [nd.ROIPooling, nd.contrib.ROIAlign])
def test_a_negative_image_gives_zeros(pool):
    pooled = pool(nd.ones((1, 1, 4, 4)), nd.array([[-1, 0, 0, 2, 2], [0, 0, 0, 2, 2]]), **POOL)
    assert pooled.asnumpy().reshape(2, 4).tolist() == [[0] * 4, [1] * 4]


def test_suppression_drops_nan_scores_and_takes_empty_lists():
    rows = nd.array([[0, np.nan, 0, 0, 1, 1], [0, 0.5, 0, 0, 1, 1]], dtype="float16")
    assert nd.contrib.box_nms(rows).asnumpy()[:, 1].tolist() == [0.5, -1]
    assert nd.contrib.box_nms(nd.array(np.zeros((2, 0, 6)))).shape == (2, 0, 6)
    with pytest.raises(MXNetError, match="coord_start"):
        nd.contrib.box_nms(rows, coord_start=3)
