"""A kernel with each kind of parameter, and launches for it with and without `info`."""

import base64

import msgspec
from pydantic import TypeAdapter

from app.runtime.packing import pack
from cubekiln.launch.editing import EditedLaunch
from cubekiln.wire import launches as launches
from tests.support.kernels import scale
from tests.support.sketch import build, read

JUST_PAST_A_TIE = 1 + 2**-8 + 2**-40
"""For bf16. Rounding it to f32 first would make it a tie, which then goes down to 1."""
ROUNDED_ONCE = [
    ("ue8m0", 1.25, bytes([128])),
    ("bf16", JUST_PAST_A_TIE, bytes([0x81, 0x3F])),
    ("e4m3", 1 + 2**-4 + 2**-40, bytes([0x39])),
    ("e2m1x2", [0.25 + 2**-40, -6], bytes([0xF1])),
]
"""An element type, a value, and its bytes. A `ue8m0` rounds up, as a cast does."""


def kernel_of(abi, address_type, *more):
    params = [
        {"name": "a", "tensor": "f32"},
        {"name": "b", "buffer": "vec<u8, 2>"},
        {"name": "c", "tensor": "f16"},
        {"name": "count", "scalar": "i64"},
        {"name": "factor", "scalar": "f16"},
        *more,
    ]
    finds_its_place = [
        {"result": "i", "op": "cube.read_builtin", "builtin": "AbsolutePos"},
        {"result": "p", "op": "memory.index", "base": "a", "index": "i"},
    ]
    return scale("k") | {"abi": abi, "address_type": address_type, "params": params, "body": finds_its_place}


def manifest_of(*arguments):
    return build(read(kernel_of(*arguments)))[0].manifest


def packed(manifest, launch):
    return pack(manifest, TypeAdapter(launches.Launch).validate_json(msgspec.json.encode(launch.document)))


def exported(manifest, *arguments):
    """As the Rust client writes a launch."""
    made = packed(manifest, EditedLaunch(manifest, None, *arguments))
    return {
        "cube_count": list(made.cube_count),
        "buffers": [{"data": base64.b64encode(data).decode()} for data in made.buffers],
        "info": base64.b64encode(made.info + made.metadata).decode(),
    }
