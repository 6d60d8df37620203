"""Our reduction of a large angle must leave the bits that CUDA's own functions give, and no stack."""

import numpy as np
import pytest

from ir.cuda.machine.trigonometry import LARGE_ANGLE
from tests.support.oracle import differences
from tests.support.sketch import Sketch, build

UNITS = 256
FUNCTIONS = {"math.sin": np.sin, "math.cos": np.cos}


def angles():
    limit = np.float32(LARGE_ANGLE)
    edges = [0, np.inf, np.nan, np.finfo("f4").max, 1e-45, limit, np.nextafter(limit, np.float32(0))]
    near_a_quarter_turn = [16367173 * 2.0**72, 10741887 * 2.0**11, *(np.pi / 2 * 2.0 ** np.arange(100))]
    near_a_tie = np.array([0x6CEA124E, 0x6E6A124E], "u4").view("f4")
    special = np.array([*edges, *near_a_quarter_turn, *near_a_tie], "f4")
    any_bits = np.random.default_rng(0).integers(0, 2**32, 64 * UNITS - 2 * len(special), "u4")
    return np.concatenate([special, -special, any_bits.view("f4")])


@pytest.mark.parametrize("ops", [["math.sin"], ["math.cos"], list(FUNCTIONS)], ids=" and ".join)
def test_any_angle_gives_the_bits_of_cuda_s_functions(ops):
    k, given = Sketch(UNITS, mode="unchecked"), angles()
    position = k.builtin("AbsolutePos")
    angle = k.load(k.buffer("angles", "f32", given), position)
    for op in ops:
        k.store(k.buffer(op[-3:], "f32", len(given)), position, k(op, angle))
    ours, by_nvrtc = (k.run(cubes=len(given) // UNITS, backend=backend).clean for backend in ("ptx", "nvrtc"))
    for op in ops:
        with np.errstate(invalid="ignore"):
            exact = FUNCTIONS[op](given.astype("f8")).astype("f4")
        assert not differences(ours[op[-3:]], by_nvrtc[op[-3:]]).any()
        assert not differences(ours[op[-3:]], exact, 2).any()
    code = build(k.kernel)[1]
    assert (code.resources.stack_bytes, code.ptx.count("cvt.rn.f64.s64")) == (0, 1)


@pytest.mark.parametrize(("factor", "may_be_large"), [(1.5, False), (-1.7, True), (np.inf, True)])
def test_an_angle_that_cannot_be_large_has_no_slow_path(factor, may_be_large):
    k = Sketch(mode="unchecked")
    steps = k("cube.cast", k("bitwise.shr", k.scalar("n", "u32", 2**32 - 1), 16), type="f32")
    angle = k("math.f_mul", steps, "inf" if np.isinf(factor) else factor)
    k.store(k.buffer("out", "f32"), 0, k("math.sin", angle))
    assert ("cvt.rn.f64.s64" in build(k.kernel)[1].ptx) == may_be_large
    assert not differences(k.run().clean["out"], k.run(backend="nvrtc").clean["out"]).any()
