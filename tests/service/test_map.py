"""The `map` output ties each line of every text to the op that it comes from."""

import io
import re
import zipfile

import pytest

from app.toolchain.sass_origins import origins
from tests.support.kernels import example, launch, scale

TEXTS = ["listing", "cuda", "ptx", "sass"]
OPTIONS = [{}, {"backend": "nvrtc"}, {"line_info": True}, {"backend": "nvrtc", "line_info": True}, {"optimize": False}]


def lines_by_op(answer, text):
    found = {}
    for line, number in zip(answer[text].splitlines(), answer["map"][text], strict=True):
        if number is not None:
            found.setdefault(answer["places"][number]["pointer"], []).append(line)
    return {pointer: "\n".join(lines) for pointer, lines in found.items()}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_an_instruction_belongs_to_the_op_that_needs_it(server, options):
    answer = server.ok("compile", kernel=example("reduce_shared"), outputs=[*TEXTS, "map"], options=options)
    sync, add = "/kernel/body/8/body/0", "/kernel/body/8/body/3/then/4"
    expected = {
        "listing": {"math.f_add": add},
        "cuda": {"a + b": add},
        "ptx": {"add.f32": add, "bar": sync, "st.global": "/kernel/body/10/then/3"},
        "sass": {"FADD": add, "BAR.SYNC": sync, "STG": "/kernel/body/10/then/3"},
    }
    for text, owners in expected.items():
        by_op = lines_by_op(answer, text)
        for word, pointer in owners.items():
            assert [owner for owner, lines in by_op.items() if word in lines] == [pointer], (text, word)


OWNERS = {
    r"HGMMA": "matrix.wgmma",
    r"UTMALDG": "tma.load",
    r"UTMASTG": "tma.store",
    r"LDGSTS": "copy",
    r"SYNCS": "barrier.|tma.",
    r"BAR\.": "sync.",
    r"STG": "store",
}


@pytest.mark.parametrize(
    ("kernel", "settings", "families"),
    [
        (example("wgmma_matmul", "hopper"), {}, 5),
        (example("wgmma_matmul", "hopper"), {"options": {"backend": "nvrtc"}}, 5),
        (example("pipelined_tma"), {}, 4),
        (example("pipelined_copy_async"), {"target": "sm_80"}, 2),
    ],
)
def test_each_family_of_instructions_has_an_op_of_its_kind(server, kernel, settings, families):
    answer = server.ok("compile", kernel=kernel, outputs=["sass", "map"], **settings)
    seen = set()
    for line, number in zip(answer["sass"].splitlines(), answer["map"]["sass"], strict=True):
        op = "none" if number is None else answer["map"]["ops"][number]
        for family in (family for family in OWNERS if re.search(rf" {family}", line)):
            assert re.search(OWNERS[family], op), (line, op)
            seen.add(family)
    assert len(seen) >= families


def origins_of(ptx, *sass):
    """A number in `sass` is a mark of that line of the PTX."""
    mark = '//## File ".nv_debug_ptx_txt", line {}'
    lines = [mark.format(each) if isinstance(each, int) else f"  /*0010*/ {each} R0 ;" for each in sass]
    return [at and ptx[at] for at, each in zip(origins(lines, ptx), sass, strict=True) if isinstance(each, str)]


def test_an_instruction_under_a_mark_that_cannot_be_its_own_has_no_op():
    ptx = ["{", "st.global.f32 [a], b;", "@p div.rn.f32 a, b, c;"]
    found = origins_of(ptx, 2, "IMAD", "@P0 STG.E", "ISETP.GE", "MOV", 3, "MUFU.RCP", "BSSY", "FFMA", "LDS")
    assert found == [ptx[1], ptx[1], None, None, ptx[2], None, ptx[2], None]


def test_products_follow_their_fence_in_order_as_far_as_the_code_is_straight():
    first, second, third = (f"wgmma.mma_async.sync.aligned {name};" for name in "abc")
    ptx = ["{", "wgmma.fence.sync.aligned;", first, "add.s64 a, b, 2;", second, "$loop:", third]
    unrolled = [2, "WARPGROUP.ARRIVE", 4, "HGMMA.F32", "HGMMA.F32"] * 2
    assert origins_of(ptx, *unrolled, "HGMMA.F32") == [*[ptx[1], first, second] * 2, None]


def test_the_loads_of_the_parameters_are_not_the_first_ops(server):
    kernel = scale()
    kernel["body"].insert(0, {"op": "cube.comment", "comment": "It costs nothing."})
    answer = server.ok("compile", kernel=kernel, outputs=["ptx", "map"])
    assert "ld.param" not in lines_by_op(answer, "ptx").get("/kernel/body/0", "")
    counted = server.ok("run", kernel=kernel, launch=launch(), counters=True)["counters"]["ops"]
    assert min(op["pointer"] for op in counted) == "/kernel/body/1"


def test_a_map_serves_every_form_and_places_are_those_of_the_request(server):
    printed = server.ok("compile", kernel=example("saxpy_cubecl_0_11"), outputs=["map", "ir"])
    converted = server.ok("compile", kernel=printed["ir"], outputs=["map"])
    assert printed["map"] == converted["map"] == server.http.get(printed["links"]["map"]).json()
    (number,) = [number for number, op in enumerate(printed["map"]["ops"]) if "math.f_mul" in op]
    line = printed["places"][number]["line"]
    assert "math.f_mul" in example("saxpy_cubecl_0_11")["text"].splitlines()[line - 1]
    op = {"kernel": printed["ir"]}
    for step in converted["places"][number]["pointer"].split("/")[1:]:
        op = op[int(step) if step.isdigit() else step]
    assert op["op"] == "math.f_mul"


def test_odd_line_ends_in_a_users_text_shift_no_line(server):
    kernel = scale()
    kernel["body"][:0] = [
        {"op": "cube.comment", "comment": "one\u2028two\fthree\nfour"},
        {"op": "cube.asm", "asm": "membar.gl;\n\nmembar.cta;"},
    ]
    for backend in ("ptx", "nvrtc"):
        answer = server.ok("compile", kernel=kernel, outputs=[*TEXTS, "map"], options={"backend": backend})
        for text, word in zip(TEXTS, ["f_mul", "* info.factor", "mul.f32", "FMUL"], strict=True):
            pairs = zip(answer[text].split("\n")[:-1], answer["map"][text], strict=True)
            (number,) = [number for line, number in pairs if word in line]
            assert answer["places"][number]["pointer"] == "/kernel/body/5", (backend, text)


def test_a_batch_keeps_the_map_of_an_item_that_asks_for_it(server):
    batch = server.finished(server.ok("batches", items=[{"kernel": scale(), "outputs": ["map"]}])["id"])
    key = batch["items"][0]["key"]
    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"/v1/batches/{batch['id']}/archive").content))
    assert archive.read(f"{key}/map.json") == server.http.get(f"/v1/artifacts/{key}/map").content
