"""CUDA C++ and PTX: pasted, mended, linked to their code, launched, checked and profiled."""

import json

from playwright.sync_api import expect

from tests.support.kernels import EXAMPLES

BLOCK_SUM = (EXAMPLES / "foreign/block_sum.cu").read_text()
SAXPY = (EXAMPLES / "foreign/saxpy.ptx").read_text()
VIEWS = """#include "view.h"
__global__ void gather(View from, float4* to, const float* tail) {
  to[threadIdx.x].x = from.items[from.step * threadIdx.x] + tail[0];
}"""
VIEW_HEADER = "struct View { const float* items; int step; };"


def test_pasted_cuda_is_highlighted_linked_and_gets_a_form_from_its_parameters(blank):
    blank.want_sass()
    blank.paste(BLOCK_SUM, into=blank.editor)
    blank.built("block_sum")
    expect(blank.line("source", "for (int half").locator(".keyword").first).to_have_text("for")
    expect(blank.page.locator("#panes h2:visible")).to_have_text(["PTX", "SASS"])
    expect(blank.page.locator(".occupancy")).to_contain_text("for a typical cube")
    blank.line("source", "  __syncthreads();").hover()
    expect(blank.lit("ptx")).to_contain_text("bar.sync")
    expect(blank.lit("sass").filter(has_text="BAR.SYNC")).to_be_in_viewport()
    blank.line("source", "+= partial").hover()
    blank.line("sass", "FADD").first.hover()
    expect(blank.lit("source")).to_contain_text("+= partial")

    names = ["cubesgridDim", "unitsblockDim", "xf32 *", "sumsf32 *", "ni32", "otherfields"]
    expect(blank.page.locator("#launch .name")).to_have_text(names)
    blank.field("Units in x").fill("128")
    expect(blank.field("Size of x")).to_have_value("128")
    blank.field("Value of n").fill("100")
    sent = blank.run()
    assert sent["kernel"] == {"format": "cuda", "text": BLOCK_SUM}
    assert sent["launch"]["args"] == [{"buffer": 0}, {"buffer": 1}, {"i32": 100}]
    expect(blank.results.locator(".finding h3").first).to_have_text("race")


def test_a_race_in_cuda_is_marked_at_its_line_and_goes_when_mended(blank):
    blank.expect_refusals(422)
    blank.choose("Race in CUDA C++")
    expect(blank.page.locator("#source .at-fault").first).to_contain_text("+= partial")
    expect(blank.results.locator(".picture").first).to_contain_text("partial[")

    blank.results.get_by_role("button", name="line 11").first.click()
    blank.press("ArrowDown", "End")
    blank.page.keyboard.insert_text(" __synchthreads();")
    expect(blank.page.locator("#source .cm-lintRange-error")).to_contain_text("__synchthreads")
    expect(blank.problems).to_contain_text("line 12")
    blank.press("Control+Z", "End")
    blank.page.keyboard.insert_text(" __syncthreads();")
    blank.run()
    expect(blank.results.locator(".banner.good")).to_contain_text("No findings.")
    expect(blank.values("sums")).to_have_text(["55"])


def test_pasted_ptx_is_linked_to_its_sass_and_runs_and_is_profiled(blank):
    blank.expect_refusals(422)
    blank.want_sass()
    blank.paste(SAXPY.replace("fma.rn", "fmaa.rn"))
    expect(blank.page.locator("#source .cm-lintRange-error")).to_contain_text("fmaa.rn")
    blank.paste(SAXPY)
    blank.built("saxpy")
    expect(blank.page.locator("#panes h2:visible")).to_have_text(["SASS"])
    blank.line("sass", "FFMA").hover()
    expect(blank.lit("source").locator(".keyword")).to_have_text("fma")

    blank.field("Value of n").fill("3")
    blank.field("Value of a").fill("0.5")
    blank.field("Size of y").fill("3")
    blank.run()
    expect(blank.values("y")).to_have_text(["0", "1.5", "3"])
    blank.field("Elements of y").select_option("u32")
    blank.field("Contents of y").select_option("zeros")
    blank.run()
    expect(blank.values("y").last).to_have_text(str(0x3F800000))

    blank.run("Profile", "profile")
    expect(blank.page.locator("#profile .ops")).to_contain_text("st.global.f32")
    expect(blank.page.locator("#source .cost").first).to_be_visible()
    blank.field("Type of y").select_option("u64")
    blank.field("Value of y").fill("0")
    assert blank.run()["launch"]["args"][3] == {"u64": 0}
    expect(blank.results.locator(".finding h3")).to_have_text("out-of-bounds")


def test_files_with_a_header_a_struct_and_an_offset_launch_as_they_say(blank, server):
    blank.expect_refusals(422)
    launch = {
        "cube_count": [1, 1, 1],
        "cube_dim": [2, 1, 1],
        "buffers": [{"type": "f32", "values": [1, 2, 3, 40]}, {"length": 8}],
        "args": [
            {"data": "AAAAAAAAAAACAAAAAAAAAA==", "holds": [{"at": 0, "buffer": 0}]},
            {"buffer": 1},
            {"buffer": 0, "offset": 12},
        ],
    }
    files = {"gather.cu": VIEWS, "view.h": VIEW_HEADER, "gather.launch": json.dumps(launch)}
    blank.drop({name: text.encode() for name, text in files.items()})
    expect(blank.field("Value of tail")).to_have_value('{"buffer":"buffer0","offset":12}')
    kernel = blank.run()["kernel"]
    assert kernel == {"format": "cuda", "headers": {"view.h": VIEW_HEADER}, "text": VIEWS}
    expect(blank.values("to")).to_have_text(["41", "0", "0", "0", "43", "0", "0", "0"])

    for args in (launch["args"][:2], [*launch["args"], {"i32": 1}], [{"i32": 1}, *launch["args"][1:]]):
        (diagnostic,) = server.post("run", kernel=kernel, launch=launch | {"args": args}).json()["diagnostics"]
        blank.paste(launch | {"args": args})
        expect(blank.refused()).to_contain_text(diagnostic["message"].replace("`", ""))
    expect(blank.page.locator("[aria-invalid=true]")).to_have_attribute("aria-label", "Value of from")
