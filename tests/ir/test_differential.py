from dataclasses import replace

import pytest

from cubekiln.core.targets import TARGETS
from ir.compilation import Compilation
from ir.cuda.ptx.program import TABLE
from ir.dialects import OPS, bitwise, cmp, math
from ir.listing import listing
from ir.options import Options
from ir.pipeline import STEPS, run
from tests.ir import differential
from tests.ir.random_kernels import Generator

SEEDS = range(60)
OPTIMISATIONS = ["count-loops", "sink", "merge", "unroll-partly", "conditions", "induction", "forward", "convert-ifs"]
OPTIMISATIONS += ["trigonometry", "hoist", "widen"]
OUT_OF_REACH = {"cube.tensor_map_data", "matrix.mma_manual_scaled"}
"""They need CubeCL 0.10's launch ABI, and sm_120. Other ops of their families are reached."""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_gives_the_same_results_by_each_back_end_and_with_no_optimiser(seed):
    differential.check(seed)


def test_the_generator_reaches_every_other_op():
    missing = OPS.keys() - OUT_OF_REACH
    for seed in range(1000):
        missing -= Generator(seed).k.used
        if not missing:
            break
    assert missing == set()


def machine_form(seed, without=None):
    steps = [
        replace(step, passes={name: make for name, make in step.passes.items() if name != without})
        for step in STEPS["ptx"]
        if step.name != without
    ]
    return listing(run(steps, Compilation(Generator(seed).k.kernel, TARGETS["sm_90"], Options())).kernel)


@pytest.mark.parametrize("name", OPTIMISATIONS)
def test_the_generator_reaches_each_optimisation(name):
    assert any(machine_form(seed) != machine_form(seed, without=name) for seed in SEEDS)


@pytest.mark.parametrize(
    ("definition", "wrong"),
    [(math.I_SUB, "add.{signed}"), (bitwise.XOR, "or.{bits}"), (cmp.U_LESS_THAN, "setp.le.{type}")],
    ids=lambda given: getattr(given, "name", None),
)
def test_a_wrong_line_in_the_ptx_table_is_caught(definition, wrong, monkeypatch):
    monkeypatch.setitem(TABLE, definition, wrong)
    assert any(differential.failure(["NVRTC"], False, seed) for seed in SEEDS)
