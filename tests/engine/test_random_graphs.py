"""Compiling preserves results. REMX_TEST_GRAPHS sets how many graphs each test draws."""

import os

import pytest
from engine.harness import assert_tiers_agree, borrow_lanes, tier
from engine.random_graphs import random_body, random_inputs

from remx.compiler import recomputing
from remx.cpu.compiling import object_codes
from remx.cpu.scheduler import Runner, Worker
from remx.cpu.steps import launches, lower
from remx.cpu.target import host_target, portable_target
from remx.graph import Spec
from remx.runtime.tracing import Setting, trace

COUNT = int(os.environ.get("REMX_TEST_GRAPHS", "30"))


def seeds(kind, share=1):
    return pytest.mark.parametrize("seed", range(kind * 10**6, kind * 10**6 + COUNT // share))


@seeds(0)
def test_values_and_gradients(seed):
    inputs = random_inputs(seed, "float64")
    assert_tiers_agree(random_body(seed), inputs, gradients=True, accumulate=seed % 2, slack=100)


@seeds(7, 3)
def test_gradients_from_recomputed_values(seed, monkeypatch):
    monkeypatch.setattr(recomputing, "_LEAST_BYTES", 0)
    assert_tiers_agree(random_body(seed), random_inputs(seed, "float64"), gradients=True, slack=100)


@seeds(1)
def test_nan_and_infinities(seed):
    assert_tiers_agree(random_body(seed), random_inputs(seed, "float32", special=True), slack=20)


@seeds(2)
def test_other_dtypes(seed):
    dtype = ["float16", "int32", "int8", "int64", "uint8"][seed % 5]
    assert_tiers_agree(
        random_body(seed, 9 if dtype != "float16" else 4), random_inputs(seed, dtype)
    )


@seeds(3, 2)
def test_changing_sizes(seed):
    calls = [random_inputs(seed, "float64", grow=grow) for grow in (0, 2, 4, 20)]
    assert_tiers_agree(random_body(seed, 6), *calls, gradients=seed % 2, stable=[1], slack=100)


@seeds(4, 3)
def test_without_fusion(seed):
    with tier("compile", MXNET_USE_FUSION="0"):
        assert_tiers_agree(
            random_body(seed), random_inputs(seed, "float64"), gradients=True, slack=100
        )


@pytest.mark.skipif(not host_target().is_x86, reason="needs an x86 processor")
@seeds(5, 3)
def test_with_avx2_forced(seed):
    with tier("compile", REMX_ISA="avx2"):
        assert_tiers_agree(
            random_body(seed), random_inputs(seed, "float32", special=True), slack=20
        )


@pytest.mark.parametrize("isa", ["avx512", "neon"])
@seeds(6, 4)
def test_the_lanes_and_tiles_of_another_processor(seed, isa, monkeypatch):
    borrow_lanes(isa, monkeypatch)

    def body(*inputs):
        first, second = random_body(seed)(*inputs)
        return [first, second @ second.transpose() if second.ndim == 2 else second]

    assert_tiers_agree(body, random_inputs(seed, "float32", grow=30 * (seed % 2)), slack=20)


@pytest.mark.parametrize("isa", ["avx512", "avx2", "neon"])
@seeds(7, 6)
def test_kernels_compile_for_every_instruction_set(seed, isa):
    def body(a, b, c, matrix):
        return [*random_body(seed)(a, b, c), matrix @ matrix]

    target, dtype = portable_target(isa), ["float32", "float16", "float64"][seed % 3]
    specs = [Spec(x.shape, x.dtype) for x in random_inputs(seed, dtype)]
    specs.append(Spec((70, 70), specs[0].dtype))
    program = trace(body, Setting(False, False, False, (True,) * 4, 0), specs, frozenset()).program
    recipes = {launch.recipe for stage in lower(program, target)[1] for launch in launches(stage)}
    images = object_codes([*recipes, Runner(target.is_x86), Worker(target.is_x86)], target)
    assert {image[18] for image in images} == {183 if isa == "neon" else 62}  # ELF's e_machine.
    assert images[:-2] == [object_codes([recipe], target)[0] for recipe in recipes]
