import pytest

from ir.cuda.ptx.program import TABLE
from ir.dialects import OPS, bitwise, cmp, math
from tests.ir import differential
from tests.ir.random_kernels import Generator

SEEDS = range(60)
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


@pytest.mark.parametrize(
    ("definition", "wrong"),
    [(math.I_SUB, "add.{signed}"), (bitwise.XOR, "or.{bits}"), (cmp.U_LESS_THAN, "setp.le.{type}")],
    ids=lambda given: getattr(given, "name", None),
)
def test_a_wrong_line_in_the_ptx_table_is_caught(definition, wrong, monkeypatch):
    monkeypatch.setitem(TABLE, definition, wrong)
    assert any(differential.failure(["NVRTC"], False, seed) for seed in SEEDS)
