"""An edited `info` block is the one that the service's packer makes of the same arguments."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubekiln import KernelError
from cubekiln.launch.editing import EditedLaunch
from tests.support.packing import exported, manifest_of, packed

SHAPES = st.lists(st.integers(1, 5), min_size=1, max_size=4)


def arrays(a, b, c):
    return [np.zeros(a, np.float32), np.zeros(2 * b, np.uint8), np.zeros(c, np.float16)]


@pytest.mark.parametrize("address_type", ["u32", "u64"])
@pytest.mark.parametrize("abi", ["cubekiln-1", "cubecl-0.10", "cubecl-0.11"])
def test_an_edit_equals_a_fresh_launch(abi, address_type):
    manifest = manifest_of(abi, address_type)

    @settings(derandomize=True, database=None, deadline=None, max_examples=30)
    @given(*[st.tuples(SHAPES, st.integers(0, 200), SHAPES)] * 2, st.sets(st.sampled_from("abc")), st.floats(-99, 99))
    def check(before, after, changed, factor):
        old = dict(zip("abc", arrays(*before), strict=True))
        new = {name: array for name, array in zip("abc", arrays(*after), strict=True) if name in changed}
        file = exported(manifest, old, {"count": -7, "factor": 1})
        fresh = EditedLaunch(manifest, None, old | new, {"count": -7, "factor": factor})
        assert packed(manifest, EditedLaunch(manifest, file, new, {"factor": factor})) == packed(manifest, fresh)

    check()


def test_the_scalars_that_cubecl_gives_a_tensor_follow_it():
    manifest = manifest_of("cubecl-0.11", "u32", *({"name": f"usize_{n}", "scalar": "index"} for n in range(5)))

    def scalars(*usizes):
        return {"count": 0, "factor": 0} | {f"usize_{n}": value for n, value in enumerate(usizes)}

    file = exported(manifest, arrays([2, 3], 1, [4]), scalars(6, 2, 6, 4, 1))
    edit = EditedLaunch(manifest, file, {"a": np.zeros((2, 2, 5), np.float32)})
    fresh = EditedLaunch(manifest, None, arrays([2, 2, 5], 1, [4]), scalars(20, 3, 6, 4, 1))
    assert packed(manifest, edit) == packed(manifest, fresh)
    assert [note.partition(", which")[0] for note in edit.notes] == [
        "`a` had the shape (2, 3), and now has (2, 2, 5). The kernel may have been built for 2 dimensions.",
        "The scalar `usize_2` is still 6",
    ]


@pytest.mark.parametrize("has_info", [False, True])
def test_a_float_that_equals_an_old_length_is_not_taken_for_it(has_info):
    manifest = manifest_of("cubekiln-1", "u32")
    arguments = arrays([6], 1, [1]), {"count": 6, "factor": 6}
    plain = msgspec.to_builtins(EditedLaunch(manifest, None, *arguments).document)
    file = exported(manifest, *arguments) if has_info else plain
    edit = EditedLaunch(manifest, file, {"a": np.zeros(8, np.float32)})
    assert [note.partition(", which")[0] for note in edit.notes] == ["The scalar `count` is still 6"]


def test_a_grid_that_was_not_a_unit_an_item_is_kept_with_a_note():
    manifest = manifest_of("cubecl-0.11", "u32")
    file = exported(manifest, arrays([1000], 1, [1]), {"count": 0, "factor": 0}, 2)
    edit = EditedLaunch(manifest, file, {"a": np.zeros(5000, np.float32)})
    assert (edit.document["cube_count"], edit.notes[0].startswith("The cube count is still")) == ([2, 1, 1], True)
    assert EditedLaunch(manifest, file, {"a": np.zeros(5000, np.float32)}, {}, 9).notes == []


@pytest.mark.parametrize(
    ("change", "scalars", "cause"),
    [
        ({}, {"facter": 1}, "no scalar `facter`. Did you mean `factor`"),
        ({}, {"factor": 1e9}, "does not fit"),
        ({}, {"count": 0.5}, "does not fit"),
        ({}, {"count": str(2**63)}, "does not fit"),
        ({}, {"count": 10**30}, "does not fit"),
        ({}, {"count": "many"}, "does not fit"),
        ({}, {"factor": None}, "Write a number here"),
        ({"info": "AAAA"}, {"count": 1}, "but `info` has 3"),
        ({"buffers": 3}, {"count": 1}, "not a launch"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(change, scalars, cause):
    manifest = manifest_of("cubecl-0.11", "u32")
    file = exported(manifest, arrays([1], 1, [1]), {"count": 0, "factor": 0})
    with pytest.raises(KernelError, match=cause):
        EditedLaunch(manifest, file | change, (), scalars)
