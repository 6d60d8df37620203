"""Triton kernels of common kinds, as people write them, against NumPy. Some also get their usual bug."""

# ruff: noqa: N803
import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal
from triton.language.extra import libdevice

import cubekiln.triton


@pytest.fixture
def launch(client):
    return lambda *args, **keywords: cubekiln.triton.launch(*args, service=client, **keywords)


@pytest.fixture
def run(launch):
    """A launch with no finding and no warning."""
    return lambda *args, **keywords: launch(*args, **keywords).check(pedantic=True)


@triton.jit
def rms_norm_backward(dx, dw, dy, x, w, rows, columns, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    mask = cols < columns
    weight = tl.load(w + cols, mask=mask, other=0.0)
    weight_grad = tl.zeros([BLOCK], tl.float32)
    first = tl.program_id(0) * ROWS
    for row in range(first, min(first + ROWS, rows)):
        own = tl.load(x + row * columns + cols, mask=mask, other=0.0).to(tl.float32)
        grad = tl.load(dy + row * columns + cols, mask=mask, other=0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(own * own) / columns + eps)
        normed, weighted = own * scale, grad * weight
        tl.store(dx + row * columns + cols, (weighted - normed * tl.sum(normed * weighted) / columns) * scale, mask)
        weight_grad += grad * normed
    tl.atomic_add(dw + cols, weight_grad, mask=mask, sem="relaxed")


def test_rms_norm_backward(run, rng):
    x, dy = rng.standard_normal((2, 5, 200)).astype(ml_dtypes.bfloat16)
    w, dx, dw = rng.random(200, np.float32), np.empty_like(x), np.zeros(200, np.float32)
    run(rms_norm_backward, (2,), dx, dw, dy, x, w, 5, 200, 1e-9, ROWS=3, BLOCK=256)
    x, dy = x.astype(float), dy.astype(float)
    scale = (x * x).mean(1, keepdims=True) ** -0.5
    expected = (dy * w - x * scale**2 * (x * dy * w).mean(1, keepdims=True)) * scale
    assert_allclose(dx.astype(float), expected, rtol=2**-8, atol=1e-5)
    assert_allclose(dw, (dy * x * scale).sum(0), atol=1e-5)


@triton.jit
def rotate_in_place(q, stride, base, heads, HEADS: tl.constexpr, DIM: tl.constexpr):
    position = tl.program_id(0).to(tl.int64)
    angles = position * libdevice.pow(base, tl.arange(0, DIM // 2) * (-2.0 / DIM))
    cos, sin = tl.cos(angles)[None, :], tl.sin(angles)[None, :]
    head = tl.arange(0, HEADS)[:, None]
    at = q + position * stride + head * DIM + tl.arange(0, DIM)[None, :]
    even, odd = tl.split(tl.load(at, mask=head < heads).to(tl.float32).reshape(HEADS, DIM // 2, 2))
    tl.store(at, tl.interleave(even * cos - odd * sin, even * sin + odd * cos), mask=head < heads)


def test_rotary_embedding(run, rng):
    q = rng.standard_normal((4, 3, 32)).astype(np.float16)
    turns = np.exp(1j * np.arange(4)[:, None, None] * 1e4 ** -(np.arange(16) / 16))
    expected = (q.astype(float).view(complex) * turns).view(float)
    run(rotate_in_place, (4,), q, 3 * 32, 1e4, 3, HEADS=4, DIM=32)
    assert_allclose(q, expected, rtol=1e-3, atol=1e-5)


@triton.jit
def cross_entropy(logits, labels, losses, classes, BLOCK: tl.constexpr, BARRIER: tl.constexpr):
    """Leaves the gradient in place of the logits."""
    row = tl.program_id(0)
    logits += row * classes
    label = tl.load(labels + row)
    if label == -100:
        for first in range(0, classes, BLOCK):
            tl.store(logits + first + tl.arange(0, BLOCK), 0.0, mask=first + tl.arange(0, BLOCK) < classes)
        return
    chosen = tl.load(logits + label)
    most, total = float("-inf"), 0.0
    for first in range(0, classes, BLOCK):
        at = first + tl.arange(0, BLOCK)
        block = tl.load(logits + at, mask=at < classes, other=float("-inf"))
        new_most = tl.maximum(most, tl.max(block))
        total = total * tl.exp(most - new_most) + tl.sum(tl.exp(block - new_most))
        most = new_most
    for first in range(0, classes, BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(logits + at, tl.exp(tl.load(logits + at, mask=at < classes) - most) / total, mask=at < classes)
    if BARRIER:
        tl.debug_barrier()
    tl.store(logits + label, tl.exp(chosen - most) / total - 1)
    tl.store(losses + row, most + tl.log(total) - chosen)


def test_cross_entropy(run, launch, rng):
    logits, labels = rng.standard_normal((3, 300), np.float32), np.array([70, -100, 299])
    losses, counted = np.zeros(3, np.float32), labels >= 0
    shares = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    run(cross_entropy, (3,), logits, labels, losses, 300, BLOCK=128, BARRIER=True)
    assert_allclose(losses, -np.log(shares[range(3), labels]) * counted, rtol=1e-5)
    assert_allclose(logits, (shares - (np.arange(300) == labels[:, None])) * counted[:, None], atol=1e-6)

    broken = launch(cross_entropy, (3,), logits, labels, losses, 300, BLOCK=128, BARRIER=False)
    assert {finding.kind for finding in broken.findings} == {"race"}
    assert all(words in str(broken) for words in ("`logits`[70]", "`tl.debug_barrier()`", "tl.store(logits + label,"))


@triton.jit
def top_k(scores, best, experts, EXPERTS: tl.constexpr, K: tl.constexpr):
    """Sorts the bits of positive scores, with each one's index below them."""
    rows, columns = tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, EXPERTS)[None, :]
    bits = tl.load(scores + rows * EXPERTS + columns).to(tl.uint32, bitcast=True)
    ranked = tl.sort(bits.to(tl.uint64) << 32 | columns.to(tl.uint64), descending=True)
    tl.store(best + rows * K + columns, (ranked >> 32).to(tl.uint32).to(tl.float32, bitcast=True), mask=columns < K)
    tl.store(experts + rows * K + columns, ranked.to(tl.int16), mask=columns < K)


def test_top_k(run, rng):
    scores, best, experts = rng.random((8, 16), np.float32), np.empty((8, 3), np.float32), np.empty((8, 3), np.int16)
    run(top_k, (2,), scores, best, experts, EXPERTS=16, K=3)
    assert_array_equal(experts, np.argsort(-scores)[:, :3])
    assert_array_equal(best, -np.sort(-scores)[:, :3])


@triton.jit
def split_k_matmul(a, b, c, M, N, K, BLOCK: tl.constexpr):
    m = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    n = tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(tl.program_id(1), tl.cdiv(K, BLOCK), tl.num_programs(1)):
        k = step * BLOCK + tl.arange(0, BLOCK)
        left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.atomic_add(c + m * N + n, total.to(c.dtype.element_ty), mask=(m < M) & (n < N))


def test_split_k_in_tf32_with_sums_in_halves(run, rng):
    a, b = rng.integers(-3, 4, (40, 150)).astype(np.float32), rng.integers(-3, 4, (150, 16)).astype(np.float32)
    c = np.zeros((40, 16), np.float16)
    run(split_k_matmul, (2, 2), a, b, c, 40, 16, 150, BLOCK=32)
    assert_array_equal(c, a @ b)


@triton.jit
def quantised_matmul(a, packed, scales, out, K, M: tl.constexpr, N: tl.constexpr, BLOCK: tl.constexpr):
    """Int8 times int4, of which a word has eight."""
    tiles = a + tl.arange(0, M)[:, None] * K + tl.arange(0, BLOCK)[None, :]
    n, k = tl.arange(0, N)[None, :], tl.arange(0, BLOCK)[:, None]
    total = tl.zeros((M, N), tl.int32)
    for first in range(0, K, BLOCK):
        weights = (tl.load(packed + (first + k) // 8 * N + n) >> k % 8 * 4 & 15) - 8
        total += tl.dot(tl.load(tiles), weights.to(tl.int8))
        tiles += BLOCK
    tl.store(out + tl.arange(0, M)[:, None] * N + n, total * tl.load(scales + n))


def test_quantised_matmul(run, rng):
    a, weights = rng.integers(-128, 128, (64, 128), np.int8), rng.integers(-8, 8, (128, 16))
    packed = ((weights + 8).reshape(16, 8, 16) << 4 * np.arange(8)[:, None]).sum(1).astype(np.int32)
    scales, out = rng.random(16, np.float32), np.empty((64, 16), np.float32)
    run(quantised_matmul, (1,), a, packed, scales, out, 128, M=64, N=16, BLOCK=32)
    assert_array_equal(out, (a @ weights).astype(np.float32) * scales)


@triton.jit
def compose(gain, offset, next_gain, next_offset):
    return gain * next_gain, offset * next_gain + next_offset


@triton.jit
def discounted_returns(rewards, discounts, out, steps, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * steps + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < steps
    pairs = tl.load(discounts + at, inside, 1.0), tl.load(rewards + at, inside, 0.0)
    _, returns = tl.associative_scan(pairs, 0, compose, reverse=True)
    tl.store(out + at, returns, inside)


def test_a_recurrence_by_a_reversed_scan_in_double_precision(run, rng):
    rewards, discounts, out = rng.random((3, 2, 200))
    run(discounted_returns, (2,), rewards, discounts, out, 200, BLOCK=256)
    assert_allclose(out, rewards + discounts * np.pad(out[:, 1:], [(0, 0), (0, 1)]), rtol=1e-14)


@triton.jit
def argmax(x, out, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr, MASKED: tl.constexpr):
    row, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, BLOCK)[None, :]
    tile = tl.load(x + (row % rows)[:, None] * columns + column, mask=column < columns, other=-float("inf"))
    tl.store(out + row, tl.argmax(tile, 1), mask=row < rows if MASKED else None)


def test_argmax(run, launch, rng):
    x, out = rng.integers(0, 50, (6, 100)).astype(np.float16), np.empty(6, np.int64)
    run(argmax, (2,), x, out, 6, 100, ROWS=4, BLOCK=128, MASKED=True)
    assert_array_equal(out, x.argmax(1))

    broken = launch(argmax, (2,), x, out, 6, 100, ROWS=4, BLOCK=128, MASKED=False)
    assert [finding.kind for finding in broken.findings] == ["out-of-bounds"]
    assert all(words in str(broken) for words in ("`out`[6]", "Give it a `mask`", "tl.store(out + row,"))


@triton.jit
def embedding_backward(table, grads, tokens, n, padding, BLOCK: tl.constexpr, DIM: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, DIM)[None, :]
    token = tl.load(tokens + row, mask=row < n, other=padding)
    tl.device_assert(token >= 0, "a token is negative")
    grad = tl.load(grads + row * DIM + column, mask=token != padding, eviction_policy="evict_first")
    tl.atomic_add(table + token * DIM + column, grad, mask=token != padding)


def test_embedding_backward(run, launch, rng):
    tokens, grads = rng.integers(0, 7, 20), rng.integers(-9, 9, (20, 32)).astype(ml_dtypes.bfloat16)
    table = np.zeros((7, 32), ml_dtypes.bfloat16)
    run(embedding_backward, (3,), table, grads, tokens, 20, 0, BLOCK=8, DIM=32, debug=True)
    assert_array_equal(table.astype(int), ((tokens == np.arange(7)[:, None]) & (tokens != 0)) @ grads.astype(int))

    tokens[11] = -1
    failed = launch(embedding_backward, (3,), table, grads, tokens, 20, 0, BLOCK=8, DIM=32, debug=True)
    assert [finding.kind for finding in failed.findings] == ["trap"]
    assert 'tl.device_assert(token >= 0, "a token is negative")' in str(failed)


@triton.jit
def quantise_columns(x, out, scales, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """To fp8, transposed."""
    row, column = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    tile = tl.load(x + row[:, None] * COLUMNS + column[None, :]).to(tl.float32)
    scale = tl.exp2(tl.ceil(tl.log2(tl.max(tl.abs(tile), 0) / 448)))
    tl.store(scales + column, scale)
    narrow = tl.clamp(tile / scale[None, :], -448, 448).to(out.dtype.element_ty)
    tl.store(out + column[:, None] * ROWS + row[None, :], tl.trans(narrow))


def test_quantising_to_fp8(run, rng):
    x = (rng.standard_normal((64, 32)) * np.arange(1, 33)).astype(np.float16)
    out, scales = np.empty((32, 64), ml_dtypes.float8_e4m3fn), np.empty(32, np.float32)
    run(quantise_columns, (1,), x, out, scales, ROWS=64, COLUMNS=32)
    assert_array_equal(scales, 2 ** np.ceil(np.log2(abs(x.astype(float)).max(0) / 448)))
    assert_array_equal(out, (x / scales).T.astype(out.dtype))


@triton.jit
def paged_attention(q, keys, values, pages, lengths, out, PAGE: tl.constexpr, DIM: tl.constexpr):
    """One step of decoding, over a cache of which only the filled slots are read."""
    sequence, d, slot = tl.program_id(0), tl.arange(0, DIM), tl.arange(0, PAGE)
    query, length = tl.load(q + sequence * DIM + d), tl.load(lengths + sequence)
    most, total, weighted = -1e30, 0.0, tl.zeros([DIM], tl.float32)
    for page in tl.range(tl.cdiv(length, PAGE), num_stages=3):
        at = (tl.load(pages + sequence * 3 + page) * PAGE + slot)[:, None] * DIM + d
        filled = page * PAGE + slot < length
        scores = tl.where(filled, tl.sum(tl.load(keys + at, filled[:, None]) * query, 1), -1e30)
        new_most = tl.maximum(most, tl.max(scores))
        powers, decay = tl.exp(scores - new_most), tl.exp(most - new_most)
        weighted = weighted * decay + tl.sum(powers[:, None] * tl.load(values + at, filled[:, None], 0.0), 0)
        most, total = new_most, total * decay + tl.sum(powers)
    tl.store(out + sequence * DIM + d, weighted / total)


def test_paged_attention(run, rng):
    keys, values = rng.standard_normal((2, 6, 16, 32), np.float32)
    q, out = rng.standard_normal((2, 2, 32), np.float32)
    pages, lengths = rng.permutation(6).astype(np.int32).reshape(2, 3), np.array([41, 7], np.int32)
    run(paged_attention, (2,), q, keys, values, pages, lengths, out, PAGE=16, DIM=32)
    for query, own, length, got in zip(q, pages, lengths, out, strict=True):
        powers = np.exp(np.concatenate(keys[own])[:length] @ query)
        assert_allclose(got, powers @ np.concatenate(values[own])[:length] / powers.sum(), atol=1e-5)


@triton.jit
def add_product(y, a, x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, column = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    sums = tl.sum(tl.load(a + row[:, None] * COLUMNS + column) * tl.load(x + column), 1)
    tl.store(y + row, sums + tl.load(y + row))


def test_matrix_times_vector_in_place(run, rng):
    y, a, x = rng.random(2, np.float32), rng.random((2, 512), np.float32), rng.random(512, np.float32)
    expected = y + a @ x
    run(add_product, (1,), y, a, x, ROWS=2, COLUMNS=512)
    assert_allclose(y, expected, rtol=1e-6)


@triton.jit
def reverse_and_sum(x, total):
    at = tl.arange(0, 128)
    items = tl.load(x + at)
    tl.store(x + 127 - at, items)
    tl.store(total, tl.sum(items))


def test_a_load_that_feeds_a_sum_still_races_with_other_planes(launch):
    x = np.arange(128, dtype=np.float32)
    assert {finding.kind for finding in launch(reverse_and_sum, (1,), x, x[:1].copy()).findings} == {"race"}


@triton.jit
def bucketise(x, edges, buckets, is_top, n, count, BLOCK: tl.constexpr):
    """A binary search, in a loop that ends when all have."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    own = tl.load(x + at, at < n)
    low, high = tl.zeros([BLOCK], tl.int32), tl.where(at < n, count, 0)
    while tl.max(high - low) > 0:
        middle, searching = (low + high) // 2, low < high
        is_above = tl.load(edges + middle, searching) < own
        low, high = tl.where(searching & is_above, middle + 1, low), tl.where(searching & ~is_above, middle, high)
    tl.store(buckets + at, low, at < n)
    tl.store(is_top + at, low == count, at < n)
    if tl.program_id(0) == 0:
        tl.device_print("edges", count)


def test_binary_search(run, rng):
    x, edges = rng.random(100, np.float32), np.sort(rng.random(9, np.float32))
    buckets, is_top = np.empty(100, np.uint8), np.empty(100, bool)
    result = run(bucketise, (2,), x, edges, buckets, is_top, 100, 9, BLOCK=64, num_warps=2)
    assert_array_equal(buckets, np.searchsorted(edges, x))
    assert_array_equal(is_top, x > edges[-1])
    assert set(result.stdout.splitlines()) == {"pid (0, 0, 0) idx () edges: 9"}
