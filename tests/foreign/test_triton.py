"""`cubekiln.triton` with the real Triton."""

# ruff: noqa: N803
import ctypes
import inspect
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import cubekiln
import cubekiln.triton
from cubekiln.launch import dlpack


@pytest.fixture
def launch(client):
    return partial(cubekiln.triton.launch, service=client)


@triton.jit
def axpy(x, y, a, n, stride, bias=None, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = a * tl.load(x + i * stride, mask=i < n) + tl.load(y + i, mask=i < n)
    if bias is not None:
        value += bias
    tl.store(y + i, value, mask=i < n)


@triton.jit
def store_past(out, i):
    tl.store(out + i + 1, i)


@triton.jit
def overrun(out):
    store_past(out, tl.arange(0, 128))


@triton.jit
def reverse(x):
    i = tl.arange(0, 128)
    tl.store(x + 127 - i, tl.load(x + i))


@triton.jit
def double_tile(source, target, ROWS: tl.constexpr):
    target.store([tl.program_id(0) * ROWS, 0], source.load([tl.program_id(0) * ROWS, 0]) * 2)


@triton.jit
def copy_by_own_map(x, out):
    tile = tl.make_tensor_descriptor(x, [8, 32], [32, 1], [8, 32]).load([0, 0])
    tl.store(out + tl.arange(0, 8)[:, None] * 32 + tl.arange(0, 32), tile)


@triton.autotune([triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, num_warps=2)], key=[])
@triton.heuristics({"SIZE": lambda args: args["outs"][0].size})
@triton.jit
def report(outs, seed, flag, BLOCK: tl.constexpr, SIZE: tl.constexpr):
    tl.store(outs[0], BLOCK + SIZE)
    tl.store(outs[1], seed + flag)


class Bf16ByDlpack:
    """NumPy exports no bf16, so this changes the type in a capsule of integers."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self):
        capsule = self.array.view(np.uint16).__dlpack__()
        dlpack._tensor_in(capsule, b"dltensor").contents.code = ctypes.c_uint8(4)
        return capsule


def line_of(kernel, words):
    lines, first = inspect.getsourcelines(kernel.fn)
    return next((number, line.rstrip()) for number, line in enumerate(lines, first) if words in line)


@pytest.mark.parametrize(
    ("start", "step", "n", "bias", "bytes_in_a_load"),
    [(0, 1, 512, None, 16), (1, 1, 512, None, 4), (0, 2, 300, 0.5, 4)],
)
def test_arguments_are_specialised_and_written_in_place(client, start, step, n, bias, bytes_in_a_load):
    """A stride of 1, an aligned pointer and a multiple of 16 together let Triton load four floats at once."""
    x, y = np.arange(1100, dtype=np.float32)[start::step][:n], np.ones(n + 4, np.float32)
    result = cubekiln.triton.profile(
        axpy,
        lambda meta: (triton.cdiv(meta["x"].numel(), meta["BLOCK"]),),
        x,
        y,
        2.0,
        np.int64(n),
        step,
        bias,
        BLOCK=512,
        service=client,
    ).check()
    assert y.tolist() == [*(2 * x + 1 + (bias or 0)), 1, 1, 1, 1]
    column = line_of(axpy, "tl.load(x")[1].index("tl.load(x") + 1
    (load,) = [op for op in result.counters.ops if op.op.count("ld.global") and op.source.column == column]
    assert (16 if ".v4" in load.op else 4) == bytes_in_a_load


def test_an_array_may_come_by_dlpack(launch):
    x, y = np.arange(4).astype(ml_dtypes.bfloat16), np.ones(4, ml_dtypes.bfloat16)
    launch(axpy, 1, Bf16ByDlpack(x), Bf16ByDlpack(y), 2.0, 4, 1).check()
    assert y.tolist() == [1, 3, 5, 7]


def test_a_read_only_array_is_read_but_never_written(launch):
    fixed, y = np.broadcast_to(np.float32(3), 4), np.zeros(4, np.float32)
    launch(axpy, 1, fixed, y, 2.0, 4, 0).check()
    assert y.tolist() == [6] * 4
    y.flags.writeable = False
    with pytest.raises(cubekiln.KernelError, match="`y`, whose array is read-only"):
        launch(axpy, 1, fixed, y, 2.0, 4, 0)


def test_a_finding_quotes_the_python_line_and_its_caller(launch):
    result = launch(overrun, (1,), np.zeros(128, np.int32))
    number, line = line_of(store_past, "tl.store")
    assert (result.status, result.findings[0].source.line) == ("fault", number)
    for words in ("`out`[128]", f"{number} | {line}", f"{__file__}:{line_of(overrun, 'store_past')[0]}"):
        assert words in str(result)


def test_a_race_names_tritons_barrier(launch):
    with pytest.raises(cubekiln.RunError, match=r"`tl.debug_barrier\(\)`"):
        launch(reverse, (1,), np.arange(128, dtype=np.int32)).check()


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_tensor_descriptors(launch, target):
    x, out = np.arange(24 * 64).astype(np.float16).reshape(24, 64), np.zeros((24, 80), np.float16)
    source, into = (TensorDescriptor.from_tensor(cubekiln.triton.tensor(each), [16, 64]) for each in (x, out[:, :64]))
    launch(double_tile, (2,), source, into, ROWS=16, target=target).check()
    assert (out[:, :64] == 2 * x).all()
    assert not out[:, 64:].any()


def test_a_descriptor_made_on_the_device_gets_its_scratch_memory(launch):
    x = np.arange(256, dtype=np.float32)
    out = np.zeros_like(x)
    launch(copy_by_own_map, (1,), x, out).check()
    assert (out == x).all()


@pytest.mark.parametrize(("keywords", "block"), [({}, 32), ({"BLOCK": 64}, 64)])
def test_an_autotuner_a_tuple_and_a_parameter_that_is_named_as_a_setting(launch, keywords, block):
    outs = np.zeros(3, np.int64), np.zeros(1, np.int64)
    launch(report, (1,), outs, seed=-(2**40), flag=True, **keywords).check()
    assert (outs[0][0], outs[1][0]) == (block + 3, 1 - 2**40)


def test_triton_is_left_with_no_driver(launch):
    launch(reverse, (0,), np.arange(128, dtype=np.int32)).check()
    assert triton.runtime.driver._active is None
