import json
from pathlib import Path

import numpy as np
import pytest
from data.pipelines import CASES, results

EXPECTED = json.loads(Path(__file__).with_name("from_mxnet.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_values_are_those_of_mxnet(name):
    for ours, theirs in zip(results(name), EXPECTED[name], strict=True):
        assert ours[:2] == theirs[:2]
        np.testing.assert_allclose(ours[2], theirs[2], rtol=0, atol=CASES[name][0])
