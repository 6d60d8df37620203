"""CUDA kernels of common kinds, as people write them, against NumPy. Some also get their usual bug."""

import ctypes
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

KERNELS = Path(__file__).parent / "kernels"


@pytest.fixture
def run(client):
    """The arrays, by name, after a run with no finding and no warning."""

    def clean(file, *args, cube_count=1, **launch):
        return client.run(KERNELS / file, args=args, cube_count=cube_count, **launch).check(pedantic=True).named

    return clean


@pytest.fixture
def run_without(client, tmp_path):
    """The result of a run of the file, less one piece of its text."""

    def broken(piece, file, *args, cube_count=1, **launch):
        before, after = (KERNELS / file).read_text().split(piece)
        (tmp_path / file).write_text(before + after)
        return client.run(tmp_path / file, args=args, cube_count=cube_count, **launch)

    return broken


def csr(present):
    """Where each row starts, and the columns."""
    return np.append(0, present.sum(1).cumsum()).astype(np.int32), present.nonzero()[1].astype(np.int32)


def test_bitonic_sort(run, run_without, rng):
    keys = rng.standard_normal((2, 128), np.float32)
    args = "bitonic_sort.cu", keys, np.zeros(keys.shape, np.uint16)
    launch = {"cube_count": 2, "cube_dim": 128, "shared_bytes": 128 * 6}
    after = run(*args, **launch)
    assert_array_equal(after["keys"], np.sort(keys))
    assert_array_equal(after["order"], np.argsort(keys))

    broken = run_without("__syncthreads();  // After each exchange.", *args, **launch)
    assert {finding.kind for finding in broken.findings} == {"race"}
    assert all(words in str(broken) for words in ("`tile`[", "`__syncthreads()`", "bitonic_sort.cu:19"))


def test_sparse_matrix_times_vector(run, run_without, rng):
    matrix, x = rng.random((10, 90)) * (rng.random((10, 90)) < np.linspace(0, 0.9, 10)[:, None]), rng.random(90)
    args = "spmv.cu", 10, *csr(matrix != 0), matrix[matrix != 0], x, np.zeros(10)
    assert_allclose(run(*args, cube_count=3, cube_dim=128)["y"], matrix @ x, rtol=1e-14)

    broken = run_without("if (row >= rows) return;", *args, cube_count=3, cube_dim=128)
    assert [finding.kind for finding in broken.findings] == ["out-of-bounds"]
    assert all(words in str(broken) for words in ("`starts`[11]", "spmv.cu:7"))


def test_n_body(run, run_without, rng):
    class Physics(ctypes.Structure):
        _fields_ = (("softening", ctypes.c_float), ("bodies", ctypes.c_int), ("gravity", ctypes.c_double))

    bodies = rng.random((40, 4), np.float32)
    args = "nbody.cu", bodies, np.zeros((40, 3), np.float32), Physics(0.01, 40, 2)
    towards = bodies[None, :, :3] - bodies[:, None, :3]
    pulls = towards * (bodies[:, 3] * ((towards**2).sum(2) + 0.01) ** -1.5)[..., None]
    assert_allclose(run(*args, cube_count=2, cube_dim=32)["accelerations"], 2 * pulls.sum(1), atol=1e-3)

    broken = run_without("__syncthreads();  // Before the next tile.", *args, cube_count=2, cube_dim=32)
    assert {finding.kind for finding in broken.findings} == {"race"}
    assert all(words in str(broken) for words in ("`tile`[", "nbody.cu:21", "nbody.cu:23"))


def test_fourier_transform(run, rng):
    signal = rng.random((2, 128)) + 1j * rng.random((2, 128))
    after = run("fft.cu", signal, entry="fft<7>", cube_count=2, cube_dim=64)
    assert_allclose(after["data"], np.fft.fft(signal), atol=1e-13)


def test_hash_table(client, rng):
    table = np.zeros(61, np.dtype([("key", np.uint64), ("count", np.uint32)], align=True))
    keys = rng.choice(rng.integers(1, 2**64, 40, np.uint64), 150)

    def count_keys():
        return client.run(KERNELS / "hash_table.cu", args=[table, 61, keys, 150], cube_count=2, cube_dim=64)

    result = count_keys().check(pedantic=True)
    filled = np.sort(result.named["table"][result.named["table"]["key"] != 0])
    assert_array_equal([filled["key"], filled["count"]], np.array(np.unique(keys, return_counts=True), np.uint64))
    assert result.stdout == "150 keys in 61 slots, 245.9% full\n"

    keys[70] = 0
    failed = count_keys()
    assert [finding.kind for finding in failed.findings] == ["trap"]
    assert all(words in str(failed) for words in ("key != 0", "hash_table.cu:19"))


def test_breadth_first_search(run, rng):
    linked = rng.random((200, 200)) < 0.03
    depths = np.where(np.arange(200) < 50, 0, -1).astype(np.int32)
    frontier, following, size = np.arange(50, dtype=np.int32), np.zeros(200, np.int32), np.zeros(1, np.int32)
    after = run("bfs.cu", *csr(linked), depths, frontier, 50, following, size, 1, cube_dim=64)
    reached = linked[:50].any(0) & (depths < 0)
    assert_array_equal(after["depths"], np.where(reached, 1, depths))
    assert_array_equal(np.sort(after["next"][: after["next_size"][0]]), np.flatnonzero(reached))


def test_stream_compaction(run, rng):
    items, totals = rng.integers(-99, 99, 450, np.int16), np.array([0, -1, -1, -1, -1], np.int32)
    after = run("compact.cu", items, items * 0, 450, totals, np.zeros(1, np.uint32), cube_count=4, cube_dim=128)
    assert_array_equal(after["out"][: after["totals"][-1]], items[items > 0])


def test_layer_norm_by_welford(run, rng):
    x = rng.normal(3, 2, (2, 150)).astype(ml_dtypes.bfloat16)
    out = run("layer_norm.cu", x, np.zeros_like(x), 150, 1e-5, cube_count=2, cube_dim=96)["out"]
    wide = x.astype(float)
    assert_allclose(out.astype(float), (wide - wide.mean(1)[:, None]) / wide.std(1)[:, None], rtol=2**-8, atol=1e-5)


def test_pipeline(run, rng):
    tiles = rng.integers(0, 99, (5, 64), np.int32)
    assert_array_equal(run("pipeline.cu", tiles, tiles[0] * 0, 5, cube_dim=64)["out"], tiles.sum(0)[::-1])


def test_swiglu_in_halves(run, rng):
    gate, up = rng.standard_normal((2, 400)).astype(np.float16)
    after = run("swiglu.cu", gate, up, up * 0, np.zeros(400, ml_dtypes.float8_e4m3fn), 400, cube_dim=64)
    assert_allclose(after["out"], gate / (1 + np.exp(-gate.astype(float))) * up, rtol=2e-3, atol=1e-7)
    assert_array_equal(after["narrow"], after["out"].astype(ml_dtypes.float8_e4m3fn))


def test_blur_and_median(run, rng):
    image = rng.integers(0, 256, (11, 13), np.uint8)
    size = np.array([13, 11], np.int32).tobytes()
    after = run("filters.cu", image, image * 0, image * 0, size, cube_count=(2, 2), cube_dim=(8, 8))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    assert_array_equal(after["blurred"], (windows * np.outer([1, 2, 1], [1, 2, 1])).sum((2, 3)) // 16)
    assert_array_equal(after["medians"], np.median(windows, (2, 3)))


def test_option_prices_in_double_precision(run, rng):
    spot, years, kinds = *rng.uniform(0.5, 2, (2, 32)), rng.integers(0, 3, 32, np.int8)
    out = run("black_scholes.cu", spot, years, kinds, spot * 0, 0.03, 0.4, True, entry="price<double>", cube_dim=32)
    normal = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    spread, discount = 0.4 * np.sqrt(years), np.exp(-0.03 * years)
    d1 = np.log(spot / discount) / spread + spread / 2
    call = spot * normal(d1) - discount * normal(d1 - spread)
    assert_allclose(np.expm1(out["out"]), np.choose(kinds, [call, call - spot + discount, abs(spot - discount)]), 1e-11)


def test_k_means(run, rng):
    points, centres = rng.random((100, 2), np.float32), rng.random((5, 2), np.float32)
    outputs = np.zeros((5, 2)), np.zeros(5, np.int32), np.zeros(1, np.float32)
    after = run("k_means.cu", points, 100, centres, 5, *outputs, cube_count=2, cube_dim=64, shared_bytes=40)
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    belongs = distances.argmin(1) == np.arange(5)[:, None]
    assert_allclose(after["sums"], belongs @ points, rtol=1e-6)
    assert_array_equal(after["counts"], belongs.sum(1))
    assert_allclose(after["worst"], distances.min(1).max(), rtol=1e-6)


@pytest.mark.parametrize("target", ["sm_75", "sm_90"])
def test_scan_over_tiles_of_two_warps(run, rng, target):
    tiles = rng.integers(1, 99, (2, 64), np.int32)
    out = run("wide_tiles.cu", tiles, np.zeros((2, 64), np.float32), cube_dim=128, target=target)["out"]
    assert_allclose(out, (tiles.cumsum(1) - tiles[:, :1]) / tiles.sum(1)[:, None], rtol=1e-6)
