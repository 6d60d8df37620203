"""The packer: numbers, the info block, and every way in which a launch can miss its kernel."""

import base64
import math
import struct
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from app.runtime.packing import MAX_VALUES, LaunchError, pack, unpack
from cubekiln.core.diagnostics import Invalid
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.manifest import Binding, Manifest, ScalarSlot
from cubekiln.launch import values
from cubekiln.wire.launches import Buffer, Im2col, Launch, TensorMap

# CubeCL 0.10's layout for a tensor, an array, an f32 and a u32.
MANIFEST = Manifest(
    entry="k",
    target="sm_90",
    abi="cubecl-0.10",
    address_type="u32",
    cube_dim=(1, 1, 1),
    cluster_dim=(2, 1, 1),
    parameters=(),
    bindings=(
        Binding("t", "tensor", "f32", 1, 4, True, 16, len_at=24, rank_at=32, shape_at=36, strides_at=40),
        Binding("a", "buffer", "u8", 2, 2, True, 20, len_at=28),
    ),
    scalars=(ScalarSlot("f32_0", "f32", 0), ScalarSlot("u32_0", "u32", 8)),
    info_bytes=48,
    shared_bytes=0,
    shared_arrays=(),
    overlapping_buffers=False,
)
TENSOR, ARRAY = Buffer(length=6, shape=[2, 3]), Buffer(values=[1, 2, 3, 4])
LAUNCH = Launch((2, 1, 1), [TENSOR, ARRAY], {"f32_0": 2.5, "u32_0": "7"})
INFO = struct.pack("<f11I", 2.5, 0, 7, 0, 6, 2, 6, 2, 2, 0, 2, 0)
METADATA = struct.pack("<4I", 2, 3, 3, 1)
MAP_MANIFEST = replace(MANIFEST, scalars=(), bindings=(replace(MANIFEST.bindings[0], kind="tensor_map"),))
TILED = TensorMap("f16", [4, 32], tile_size=[2, 16])
IM2COL = TensorMap("f16", [1, 2, 8, 8], im2col=Im2col([-1, -2], [0, -3], 8, 16), elem_stride=[1, 1, 2, 1])


def encode(numbers, name):
    return values.encode(numbers, ELEMENTS[name])


def decode(data, name):
    return values.decode(data, ELEMENTS[name])


def text(data):
    return base64.b64encode(data).decode()


def pointers(manifest, launch, **limits):
    with pytest.raises(LaunchError) as refusal:
        pack(manifest, launch, **limits)
    return [diagnostic.pointer for diagnostic in refusal.value.diagnostics]


def test_named_arguments_and_a_packed_block_give_the_same_bytes():
    packed = pack(MANIFEST, LAUNCH)
    assert (packed.info, packed.metadata, packed.buffers) == (INFO, METADATA, (bytes(24), b"\1\2\3\4"))
    assert pack(MANIFEST, Launch((2, 1, 1), [Buffer(length=6), ARRAY], info=text(INFO + METADATA))) == packed


def test_buffers_come_back_in_the_form_in_which_they_came():
    launch = replace(LAUNCH, buffers=[TENSOR, Buffer(data="AAA=")])
    tensor, array = unpack(MANIFEST, launch, [np.arange(6, dtype=np.float32).tobytes(), b"\1\2"], (), lambda *_: 1)
    assert tensor == Buffer(values=[0, 1, 2, 3, 4, 5], shape=[2, 3], type="f32", name="t")
    assert array == Buffer(size=2, at=1, type="u8", name=MANIFEST.bindings[1].name)
    assert pack(MANIFEST, replace(LAUNCH, buffers=[tensor, array]), attachment=b"\0\1\2").buffers[1] == b"\1\2"


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"cube_count": (3, 1, 1)}, "/cube_count/0"),
        ({"cube_count": (2, 65_536, 1)}, "/cube_count/1"),
        ({"cube_count": (2, 1, -1)}, "/cube_count/2"),
        ({"buffers": [TENSOR]}, "/buffers"),
        ({"buffers": [TENSOR, Buffer()]}, "/buffers/1"),
        ({"buffers": [TENSOR, Buffer(length=MAX_VALUES)]}, "/buffers/1/length"),
        ({"buffers": [TENSOR, Buffer(values=[], length=0)]}, "/buffers/1"),
        ({"buffers": [TENSOR, Buffer(values=[1, 256])]}, "/buffers/1/values/1"),
        ({"buffers": [TENSOR, Buffer(values=[1, 2, 3])]}, "/buffers/1/values"),
        ({"buffers": [TENSOR, Buffer(length=-2)]}, "/buffers/1/length"),
        ({"buffers": [TENSOR, Buffer(length=10**30)]}, "/buffers/1/length"),
        ({"buffers": [TENSOR, Buffer(data="AQ==")]}, "/buffers/1/data"),
        ({"buffers": [TENSOR, Buffer(data="AQI=", type="i8")]}, "/buffers/1/type"),
        ({"buffers": [TENSOR, Buffer(data="é!")]}, "/buffers/1/data"),
        ({"buffers": [TENSOR, Buffer(length=2, shape=[2])]}, "/buffers/1/shape"),
        ({"buffers": [TENSOR, Buffer(length=2, tensor_map=TILED)]}, "/buffers/1/tensor_map"),
        ({"buffers": [replace(TENSOR, strides=[4, 1]), ARRAY]}, "/buffers/0/shape"),
        ({"buffers": [replace(TENSOR, strides=[1]), ARRAY]}, "/buffers/0/strides"),
        ({"buffers": [replace(TENSOR, shape=[2, -3]), ARRAY]}, "/buffers/0/shape/1"),
        ({"buffers": [replace(TENSOR, shape=[2**16] * 2, strides=[0, 0]), ARRAY]}, "/buffers/0"),
        ({"scalars": {"f32_0": 1}}, "/scalars"),
        ({"scalars": {"f32_0": 1, "u32_0": 1, "f32_1": 1}}, "/scalars/f32_1"),
        ({"scalars": {"f32_0": [1, 2], "u32_0": 1}}, "/scalars/f32_0"),
        ({"scalars": {"f32_0": 1, "u32_0": -1}}, "/scalars/u32_0"),
        ({"buffers": [ARRAY, ARRAY], "info": text(INFO)}, "/scalars"),
        ({"buffers": [ARRAY, ARRAY], "scalars": None, "info": text(INFO[:40])}, "/info"),
    ],
)
def test_a_misfit_points_at_its_field(change, pointer):
    assert pointers(MANIFEST, replace(LAUNCH, **change)) == [pointer]


def test_all_misfits_come_at_once_and_the_size_limit_is_for_all_buffers():
    launch = Launch((1, 1, 1), [Buffer(), Buffer(values=["x", 1])])
    assert pointers(MANIFEST, launch) == ["/cube_count/0", "/buffers/0", "/buffers/1/values/0", ""]
    assert pointers(MANIFEST, LAUNCH, max_bytes=27) == ["/buffers/1/values"]


def test_special_numbers_survive():
    floats = decode(encode(["NaN", "inf", "-inf", -0.0, "-0", "3"], "bf16"), "bf16")
    assert floats == ["NaN", "inf", "-inf", 0, 0, 3]
    assert math.copysign(1, floats[3]) == math.copysign(1, floats[4]) == -1
    integers = [2**53, str(2**53 + 1), str(-(2**63))]
    assert decode(encode(integers, "i64"), "i64") == integers
    assert decode(encode([True, 0], "bool"), "bool") == [True, False]
    assert encode([0.5, -6], "e2m1x2") == b"\xf1"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bf16", ml_dtypes.bfloat16),
        ("e4m3", ml_dtypes.float8_e4m3fn),
        ("e5m2", ml_dtypes.float8_e5m2),
        ("e2m3", ml_dtypes.float6_e2m3fn),
        ("e3m2", ml_dtypes.float6_e3m2fn),
        ("e2m1", ml_dtypes.float4_e2m1fn),
    ],
)
def test_narrow_floats_round_as_ml_dtypes_does(name, dtype):
    numbers = np.arange(-384, 385, dtype=np.float32) / 64
    data = encode(numbers.tolist(), name)
    assert data == numbers.astype(dtype).tobytes()
    assert decode(data, name) == numbers.astype(dtype).astype(float).tolist()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (1.5, "i32"),
        ("NaN", "u8"),
        (2.0**60, "u64"),
        (2, "bool"),
        (7e4, "f16"),
        ("inf", "e4m3"),
        (7, "e2m1"),
        (10**400, "f64"),
    ],
)
def test_a_value_that_its_type_cannot_hold(value, name):
    with pytest.raises(Invalid) as refusal:
        encode([0, value], name)
    assert refusal.value.steps == (1,)


def test_a_tensor_map_is_turned_into_the_drivers_terms():
    layout = pack(MAP_MANIFEST, Launch((2, 1, 1), [Buffer(length=128, tensor_map=IM2COL)])).tensor_maps[0]
    assert (layout.data_type, layout.shape, layout.byte_strides) == ("FLOAT16", (8, 8, 2, 1), (16, 128, 256))
    assert (layout.lower_corner, layout.upper_corner, layout.elem_strides) == ((-2, -1), (-3, 0), (1, 2, 1, 1))


@pytest.mark.parametrize(
    ("tensor_map", "field"),
    [
        (replace(TILED, type="c32"), "/type"),
        (replace(TILED, tile_size=None), ""),
        (replace(TILED, shape=[1] * 6), "/shape"),
        (replace(TILED, shape=[0, 32]), "/shape/0"),
        (replace(TILED, shape=[5, 32]), "/shape"),
        (replace(TILED, interleave="b16"), "/shape"),
        (replace(TILED, strides=[36, 1]), "/strides/0"),
        (replace(TILED, strides=[32, 2]), "/strides/1"),
        (replace(TILED, tile_size=[16]), "/tile_size"),
        (replace(TILED, tile_size=[257, 16]), "/tile_size/0"),
        (replace(TILED, tile_size=[2, 12]), "/tile_size/1"),
        (replace(TILED, tile_size=[2, 32], swizzle="b32"), "/tile_size/1"),
        (replace(TILED, elem_stride=[9, 1]), "/elem_stride/0"),
        (replace(TILED, type="u16", oob_fill="nan"), "/oob_fill"),
        (TensorMap("f16", [1, 4, 32], tile_size=[1, 1, 16], interleave="b32"), "/swizzle"),
        (replace(IM2COL, im2col=Im2col([0], [0, 0], 8, 16)), "/im2col/pixel_box_lower_corner"),
        (replace(IM2COL, im2col=Im2col([0, -129], [0, 0], 8, 16)), "/im2col/pixel_box_lower_corner/1"),
        (replace(IM2COL, im2col=Im2col([0, 0], [-2, 0], 8, 16)), "/im2col/pixel_box_upper_corner/0"),
        (replace(IM2COL, im2col=Im2col([0, 0], [0, 0], 264, 16)), "/im2col/channels_per_pixel"),
        (replace(IM2COL, im2col=Im2col([0, 0], [0, 0], 8, 1025)), "/im2col/pixels_per_column"),
    ],
)
def test_each_rule_of_the_drivers_encoder(tensor_map, field):
    launch = Launch((2, 1, 1), [Buffer(length=128, tensor_map=tensor_map)])
    assert pointers(MAP_MANIFEST, launch) == [f"/buffers/0/tensor_map{field}"]
