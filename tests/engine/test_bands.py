"""Chains of kernels that run band by band."""

import itertools

import pytest
from engine.harness import assert_tiers_agree, normal
from engine.random_graphs import random_body, random_inputs
from engine.test_random_graphs import seeds

import remx.primitives as P
from remx.cpu import bands
from remx.operators.layers.softmax import softmax_of


@pytest.fixture
def banded(monkeypatch):
    """Makes small arrays worth banding, and collects the chains."""
    chains, original = [], bands._banded
    monkeypatch.setattr(bands, "_WORTH_BANDING", 0)
    monkeypatch.setattr(bands, "_BAND_BYTES", 1 << 10)
    monkeypatch.setattr(
        bands, "_banded", lambda chain, *rest: chains.append(chain) or original(chain, *rest)
    )
    return chains


def test_attention_is_one_chain(banded):
    def attention(queries, keys, values):
        return [softmax_of(queries @ P.swap_axes(keys, 1, 2), -1) @ values]

    calls = [
        [normal(heads, length, 16, stream=n) for n in range(3)]
        for heads, length in [(24, 32), (41, 19), (37, 50)]
    ]
    assert_tiers_agree(attention, *calls, gradients=True)
    assert max(map(len, banded)) >= 5


def test_convolutions_by_image(banded):
    geometry = P.Geometry((1, 1), (1, 1), ((1, 1), (1, 1)))

    def body(x, weight):
        return [P.convolve(P.relu(P.convolve(x, weight, geometry)), weight, geometry)]

    calls = [[normal(batch, 32, 15, 14), normal(32, 32, 3, 3) / 10] for batch in (32, 41)]
    assert_tiers_agree(body, *calls, stable=[1])
    assert banded


@seeds(8)
def test_random_graphs(seed, banded):
    calls = [random_inputs(seed, "float64", grow=grow) for grow in (30, 37)]
    assert_tiers_agree(random_body(seed), *calls, gradients=seed % 2, slack=100)


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_bands_cover_the_work_once_and_fit_their_memory(threads):
    for least, wanted, grain in itertools.product((1, 5, 48), (1, 7, 100), (1, 2, 12)):
        cut = bands.Cut(
            None, least, max(wanted, least), grain if 2 * grain <= least else 1, threads
        )
        for units in range(2 * threads * least, 2 * threads * least + 400):
            edges = cut.edges(units)
            assert (edges[0], edges[-1]) == (0, units)
            assert all(least <= b - a <= cut.most for a, b in itertools.pairwise(edges))


@pytest.mark.parametrize("shape", [(301, 259), (77, 1237)])
def test_ragged_rows_are_scaled_in_place_once(shape, banded):
    assert_tiers_agree(lambda x: [softmax_of(x, -1)], [normal(*shape)])
    assert banded
