"""`Built.load` against the mock of CuPy. Its device memory is the host's, so NumPy makes the DLPack capsules."""

import ctypes
import gc
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cubekiln
from app.runtime.packing import pack
from cubekiln.gpu import descriptors
from cubekiln.launch import tensor_maps
from cubekiln.wire.launches import Buffer, Launch, TensorMap
from tests.gpu.test_without_a_gpu import RECORDING_DRIVER
from tests.support.kernels import example, row_for_each_cube, scale
from tests.support.mocking import fresh_mock
from tests.support.packing import ROUNDED_ONCE
from tests.support.sketch import build, read


class ByDlpack:
    def __init__(self, array, device=0):
        self.array = array
        self.device = device
        self.streams = []

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()


class ByInterface:
    def __init__(self, array, **more):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | more


@pytest.fixture
def gpu(monkeypatch):
    """`gpu.array` is in the device's memory. A kernel named `record` keeps its arguments in `gpu.calls`."""
    modules = fresh_mock()
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    calls = []
    kernels = modules["cupy._kernels"]
    kernels.record = kernels.scale = lambda *call: calls.append(call)

    def array(values, dtype=np.float32):
        host = np.array(values, dtype)
        block = modules["cupy._device"].allocate(host.nbytes + 1)
        placed = np.frombuffer((ctypes.c_char * host.nbytes).from_address(block), dtype).reshape(host.shape)
        placed[...] = host
        return placed

    return SimpleNamespace(
        state=modules["cupy._device"].STATE, cuda=modules["cupy.cuda"], kernels=kernels, calls=calls, array=array
    )


def recorder(*params, **more):
    copy_nothing = [
        {"result": "i", "op": "cube.read_builtin", "builtin": "AbsolutePos"},
        {"result": "p", "op": "memory.index", "base": params[0]["name"], "index": "i"},
        {"result": "v", "op": "memory.load", "ptr": "p"},
        {"op": "memory.store", "ptr": "p", "value": "v"},
    ]
    return scale("record") | {"params": list(params), "body": copy_nothing, **more}


@pytest.mark.parametrize("lend", [ByDlpack, ByInterface])
def test_the_kernel_writes_the_callers_own_memory(client, gpu, lend):
    built = client.compile(example("scale"))

    def scale(grid, cube, arguments, shared_bytes):
        address, info = arguments
        (factor,) = struct.unpack_from("f", info.tobytes(), built.manifest.scalars[0].offset)
        (length,) = struct.unpack_from("I", info.tobytes(), built.manifest.bindings[0].buffer_len_at)
        gpu.kernels.floats(address, length)[:] *= factor

    gpu.kernels.scale = scale
    x = gpu.array([0, 1, 2, 3, 4])
    built.load().launch([lend(x[1:4])], {"factor": 10})
    assert (x.tolist(), len(gpu.state.blocks)) == ([0, 10, 20, 30, 4], 1)


@pytest.mark.parametrize("lend", [ByDlpack, ByInterface])
@pytest.mark.parametrize("abi", ["cubekiln-1", "cubecl-0.10", "cubecl-0.11"])
def test_the_arguments_are_those_that_the_service_packs(client, gpu, abi, lend):
    params = [{"name": "a", "tensor": "f32"}, {"name": "b", "buffer": "vec<bf16, 2>"}, {"name": "n", "scalar": "i64"}]
    document = recorder(*params, abi=abi)
    a = gpu.array(np.zeros((10, 30)))
    b = gpu.array(np.zeros(6), np.uint16)
    kernel = client.compile(document).load()
    for _ in range(2):
        kernel({"b": lend(b), "a": lend(a.T[:20])}, {"n": -5})
    strided = Buffer(length=290, shape=[20, 10], strides=[1, 30])
    packed = pack(build(read(document))[0].manifest, Launch((1, 1, 1), [strided, Buffer(length=6)], {"n": -5}))
    grid, cube, (a_at, b_at, metadata_at, info), _ = gpu.calls[1]
    assert (grid, cube, a_at, b_at) == ((4, 1, 1), (64, 1, 1), a.ctypes.data, b.ctypes.data)
    assert (info.tobytes(), ctypes.string_at(int(metadata_at), len(packed.metadata))) == (packed.info, packed.metadata)
    assert len(gpu.state.blocks) == 3
    del kernel
    gc.collect()
    assert len(gpu.state.blocks) == 2


def test_a_kernel_with_a_row_for_each_cube_needs_its_count(client, gpu):
    kernel = client.compile(row_for_each_cube() | {"name": "record"}).load()
    rows = [ByDlpack(gpu.array(np.zeros((40, 10))))]
    with pytest.raises(cubekiln.KernelError, match="Give a `cube_count`"):
        kernel.launch(rows)
    kernel.launch(rows, cube_count=40)
    assert [grid for grid, *_ in gpu.calls] == [(40, 1, 1)]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A driver whose encoders write down their arguments."""
    library = tmp_path / "recorder.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=RECORDING_DRIVER, text=True, check=True)
    monkeypatch.setattr("cubekiln.gpu.function._DRIVER", str(library))
    return library


def test_a_tensor_map_is_encoded_as_the_services_is(client, gpu, library):
    kernel = client.compile(example("tma_load") | {"name": "record"}).load()
    matrix = gpu.array(np.zeros((3, 16)))[:, :8]
    out = ByDlpack(gpu.array(np.zeros(8)))
    kernel.launch([cubekiln.TensorMap(ByDlpack(matrix), [2, 4], swizzle="b32"), out], cube_count=1)
    layout = tensor_maps.layout_of(TensorMap("f32", [3, 8], [16, 1], [2, 4], swizzle="b32"))
    expected = descriptors.encode(ctypes.CDLL(str(library)), layout, matrix.ctypes.data, 90)
    assert gpu.calls[0][2][0].tobytes() == expected.tobytes()
    for array, settings, cause in [
        (matrix.T, {"tile_size": [2, 4]}, "innermost stride must be 1"),
        (matrix, {"tile_size": [4]}, "must have 2 entries"),
        (matrix, {"tile_size": [2, 3]}, "multiple of 16 bytes, not 12"),
        (matrix[:, 1:], {"tile_size": [2, 4]}, "start at a multiple of 16 bytes"),
        (matrix, {}, "exactly one"),
        (matrix, {"im2col": {}}, "pixel_box_lower_corner"),
        (matrix, {"tile_size": [2, 4], "swizzle": "128"}, "b128"),
        (matrix, {"tile_size": [2, 4], "type": "f64"}, "its array holds f32"),
    ]:
        with pytest.raises(cubekiln.KernelError, match=cause):
            kernel.launch([cubekiln.TensorMap(ByDlpack(array), **settings), out])


@pytest.mark.parametrize(
    ("shape", "strides", "for_the_driver"),
    [((1, 8), (1, 1), "8 1 32"), ((2, 1, 6), (8, 1, 1), "6 1 2 32 32"), ((2, 1), (4, 7), "1 2 16")],
)
def test_the_stride_of_a_dimension_of_size_1_never_spoils_a_map(client, gpu, library, shape, strides, for_the_driver):
    kernel = client.compile(example("tma_load") | {"name": "record"}).load()
    memory = gpu.array(np.zeros(16))
    array = ByInterface(memory, shape=shape, strides=[4 * stride for stride in strides])
    tile = [*[1] * (len(shape) - 1), 4]
    kernel.launch([cubekiln.TensorMap(array, tile), ByDlpack(gpu.array(np.zeros(8)))], cube_count=1)
    assert gpu.calls[0][2][0].tobytes().decode().startswith(f"7 {memory.ctypes.data:x} {for_the_driver} ")


@pytest.mark.parametrize(("element", "value", "stored"), ROUNDED_ONCE)
def test_a_scalar_is_rounded_as_the_service_rounds_it(client, gpu, element, value, stored):
    built = client.compile(recorder({"name": "x", "buffer": "f32"}, {"name": "s", "scalar": element}))
    built.load().launch([ByDlpack(gpu.array([0]))], {"s": value})
    assert gpu.calls[0][2][-1].tobytes()[built.manifest.scalars[0].offset :].startswith(stored)


def test_the_stream_is_the_callers(client, gpu, monkeypatch):
    class Tensor(ByDlpack):
        pass

    current = {1: SimpleNamespace(cuda_stream=70)}
    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(current_stream=current.__getitem__))
    monkeypatch.setitem(sys.modules, "torch", torch)
    kernel = client.compile(example("scale")).load(device=1)
    gpu.state.current_stream = 50
    for lend, stream, handle in [
        (ByDlpack, None, 50),
        (Tensor, None, 70),
        (Tensor, SimpleNamespace(__cuda_stream__=lambda: (0, 80)), 80),
        (ByDlpack, 0, 0),
    ]:
        x = lend(gpu.array([1]), device=1)
        kernel.launch([x], {"factor": 2}, stream=stream)
        assert (gpu.state.launched_on, x.streams, gpu.state.device) == ((1, handle), [handle or 1], 0)


def test_a_launch_waits_for_the_stream_that_an_array_names(client, gpu):
    kernel = client.compile(example("scale")).load()
    for busy, stream in (None, 5), (5, 5), (1, 0), (6, 5):
        kernel.launch([ByInterface(gpu.array([1]), stream=busy)], {"factor": 2}, stream=stream)
    assert gpu.state.waits == [(5, 6)]


def test_what_does_not_fit_is_never_launched(client, gpu):
    params = [{"name": "x", "buffer": "vec<f32, 2>"}, {"name": "y", "tensor": "f32"}, {"name": "n", "scalar": "u8"}]
    kernel = client.compile(recorder(*params)).load()
    x = gpu.array(np.zeros(8))
    y = gpu.array(np.zeros(8))
    for change, cause in [
        ({"x": x}, "an array on the GPU"),
        ({"x": ByDlpack(x, device=1)}, "not on GPU 0"),
        ({"x": ByInterface(np.zeros(8, np.float32))}, "not on GPU 0"),
        ({"x": ByDlpack(x.view(np.int32))}, "holds f32, and its array holds i32"),
        ({"x": ByDlpack(x[::2])}, "contiguous"),
        ({"x": ByDlpack(x[:3])}, "vectors of 2"),
        ({"x": ByDlpack(x[1:3])}, "multiple of 8 bytes"),
        ({"x": ByDlpack(np.broadcast_to(x, 8))}, "cannot borrow"),
        ({"x": ByInterface(np.broadcast_to(x, 8))}, "read-only"),
        ({"x": ByInterface(x.view(">f4"))}, "big-endian"),
        ({"y": ByDlpack(y[::-1])}, "negative stride"),
        ({"y": ByDlpack(x[7:])}, "overlapping_buffers"),
    ]:
        with pytest.raises(cubekiln.KernelError, match=cause):
            kernel.launch({"x": ByDlpack(x), "y": ByDlpack(y)} | change, {"n": 1})
    buffers = [ByDlpack(x), ByDlpack(y)]
    for scalars, cube_count, cause in [
        ({}, 1, "Add to `scalars`: `n`"),
        ({"n": 256}, 1, "`256` does not fit `u8`"),
        ({"n": 1}, (1, 65_536), "cube count"),
        ({"n": 1}, 1.5, "cube count"),
    ]:
        with pytest.raises(cubekiln.KernelError, match=cause):
            kernel.launch(buffers, scalars, cube_count)
    kernel.launch(buffers, {"n": 1}, (2, 0))
    assert gpu.calls == []
    client.compile(recorder(*params), options={"overlapping_buffers": True}).load()([ByDlpack(x)] * 2, {"n": 1})
    assert len(gpu.calls) == 1


def test_another_chip_or_no_cupy_is_named(client, gpu, monkeypatch):
    def refuse(module, cubin):
        raise gpu.cuda.driver.CUDADriverError(209)

    built = client.compile(example("scale"), "sm_120")
    monkeypatch.setattr(gpu.cuda.function.Module, "load", refuse)
    with pytest.raises(cubekiln.GpuError, match="cannot run a kernel for sm_120"):
        built.load()
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(cubekiln.GpuError, match=r"cubekiln\[gpu\]"):
        built.load()


def test_a_cuda_kernel_is_launched_on_args(gpu, local):
    text = 'struct S { int n; float* p; };\nextern "C" __global__ void record(float* x, S s, short n) {}'
    kernel = local.compile({"format": "cuda", "text": text}).load()
    x, y = gpu.array([1, 2]), gpu.array([3])
    args = [ByDlpack(x), cubekiln.Struct(struct.pack("<i12x", 5), {8: ByDlpack(y)}), -2]
    kernel.launch(args=args, cube_count=4, cube_dim=(8, 2), shared_bytes=60_000, cluster_dim=2, cooperative=True)
    ((grid, cube, passed, shared_bytes),) = gpu.calls
    assert (grid, cube, shared_bytes) == ((4, 1, 1), (8, 2, 1), 60_000)
    assert b"".join(each.tobytes() for each in passed) == struct.pack("<Qi4xQh", x.ctypes.data, 5, y.ctypes.data, -2)
    assert (list(gpu.state.cluster_dims.values()), gpu.state.was_cooperative) == ([[2, 1, 1]], True)
    kernel.launch(args=args, cube_count=3, cube_dim=1)
    assert (list(gpu.state.cluster_dims.values()), gpu.state.was_cooperative) == ([[1, 1, 1]], False)
    with pytest.raises(cubekiln.KernelError, match="its buffer holds `f64`"):
        kernel.launch(args=[ByDlpack(gpu.array([1], np.float64)), *args[1:]], cube_count=1, cube_dim=1)
