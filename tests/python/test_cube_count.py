"""A launch with no cube count gets one only where no work can be left undone."""

import pickle
from itertools import takewhile

import msgspec
import numpy as np
import pytest

from cubekiln import KernelError
from cubekiln.core.manifest import Manifest
from cubekiln.launch.editing import EditedLaunch
from tests.support.kernels import example, row_for_each_cube
from tests.support.packing import exported
from tests.support.sketch import Sketch, build, read


def storing(*builtins, units=64):
    """It writes 1 at the sum of the builtins."""
    k = Sketch(units)
    out = k.buffer("out", "u32")
    index, *others = (k("cube.cast", k.builtin(name), type="u32") for name in builtins)
    for other in others:
        index = k("math.i_add", index, other)
    k.store(out, index, 1)
    return k


def with_an_unused_position():
    k = storing("AbsolutePos")
    k.builtin("CubePos")
    return k


def by_plane():
    k = Sketch(64)
    k.store(k.buffer("out", "u32"), k("math.u_div", k.builtin("AbsolutePos"), k.builtin("PlaneDim")), 1)
    return k


def by_assembly():
    k = storing("AbsolutePos")
    (cube,) = k("cube.asm", asm="mov.u32 $0, %ctaid.x;", types=["u32"])
    k.store("out", cube, 2)
    return k


def by_ticket():
    k = Sketch(64)
    ticket = k("atomic.i_add", k.at(k.buffer("next", "u32")), 1)
    k.store(k.buffer("out", "u32"), ticket, k.builtin("UnitPos"))
    return k


@pytest.mark.parametrize(
    ("sketch", "indexing"),
    [
        (storing("AbsolutePos", units=[8, 8, 1]), "absolute_pos"),
        (storing("AbsolutePos", "CubeCount", "CubeDimX"), "absolute_pos"),
        (storing("AbsolutePosX"), "absolute_pos"),
        (with_an_unused_position(), "absolute_pos"),
        (storing("UnitPosX", "PlanePos"), "unit_pos"),
        (storing("AbsolutePosX", units=[8, 8, 1]), "other"),
        (storing("AbsolutePosX", "AbsolutePosY"), "other"),
        (storing("AbsolutePos", "UnitPos"), "other"),
        (storing("CubePosX"), "other"),
        (by_plane(), "other"),
        (by_assembly(), "other"),
        (by_ticket(), "other"),
    ],
)
def test_the_manifest_says_how_a_unit_finds_its_work(sketch, indexing):
    assert build(read(sketch.document))[0].manifest.indexing == indexing


@pytest.mark.parametrize("version", ["0_10", "0_11", "0_12"])
@pytest.mark.parametrize("optimize", [True, False])
def test_cubecls_absolute_pos_gets_a_unit_for_each_item(client, version, optimize):
    x = np.arange(3000, dtype=np.float32)
    scalars = {"f32_0": 2} | ({"u32_0": len(x)} if version == "0_10" else {})
    result = client.run(example(f"saxpy_cubecl_{version}"), [x, x], scalars, options={"optimize": optimize})
    np.testing.assert_array_equal(result.check().buffers[1], 3 * x)


def test_a_kernel_with_a_row_for_each_cube_needs_its_count(service):
    rows = np.zeros((40, 10), np.float32)
    for ask in service.run, service.profile:
        with pytest.raises(KernelError, match="Give a `cube_count`") as refusal:
            ask(row_for_each_cube(), [rows])
        assert refusal.value.diagnostics[0].pointer == "/launch/cube_count"
    assert service.run(row_for_each_cube(), [rows], cube_count=40).check().buffers[0].all()


def test_a_kernel_for_one_cube_gets_one_if_its_buffers_fit(client):
    kernel = storing("UnitPos").document
    assert client.run(kernel, [np.zeros(64, np.uint32)]).check().buffers[0].all()
    with pytest.raises(KernelError, match="Give a `cube_count`"):
        client.run(kernel, [np.zeros(65, np.uint32)])


def test_an_exported_count_is_not_grown_by_a_guess():
    manifest = build(read(row_for_each_cube()))[0].manifest
    file = exported(manifest, [np.zeros((1, 10), np.float32)], {}, 1)
    with pytest.raises(KernelError, match="Give a `cube_count`"):
        EditedLaunch(manifest, file, [np.zeros((40, 10), np.float32)])


def test_a_manifest_that_was_stored_without_its_indexing_opens():
    manifest = build(read(example("scale")))[0].manifest
    stored = dict(takewhile(lambda field: field[0] != "indexing", msgspec.to_builtins(manifest).items()))
    old = msgspec.convert(stored, Manifest)

    class AsPickledThen:
        def __reduce__(self):
            return object.__new__, (Manifest,), [getattr(manifest, name) for name in stored]

    assert pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(AsPickledThen())))) == old
    with pytest.raises(KernelError, match="Give a `cube_count`"):
        EditedLaunch(old, None, [[1.0]], {"factor": 2})
