"""The panes, what ties them together, the settings and the comparison."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.kernels import example, scale
from tests.web.explorer import TEXTS, written

SUM = {"source": "math.f_add", "listing": "math.f_add", "cuda": "a + b", "ptx": "add.f32", "sass": "FADD"}
NEVER_ABORT = "() => { window.abort = AbortController.prototype.abort; AbortController.prototype.abort = () => {}; }"


def expect_lit(explorer, words):
    for pane, word in words.items():
        expect(explorer.lit(pane).filter(has_text=word).first).to_be_in_viewport()
        expect(explorer.lit(pane).filter(has_not_text=word)).to_have_count(0)


def figures(explorer):
    names = explorer.page.locator("#resources dt").all_inner_texts()
    return dict(zip(names, explorer.page.locator("#resources dd").all_inner_texts(), strict=True))


def test_pointing_at_an_op_lights_its_lines_everywhere_and_the_other_way_round(explorer):
    for pane in ["source", *TEXTS]:
        explorer.line("source", '"format"').hover()
        expect(explorer.page.locator(".lit")).to_have_count(0)
        explorer.line(pane, SUM[pane]).first.hover()
        expect_lit(explorer, SUM)


def test_a_click_pins_an_op_so_that_its_lines_can_be_scrolled_to(explorer):
    explorer.line("source", "math.f_add").click()
    explorer.line("ptx", "ld.shared").first.hover()
    explorer.page.mouse.wheel(0, 20)
    expect_lit(explorer, SUM)
    explorer.button("Unpin line 21").click()
    explorer.line("ptx", "ld.shared").first.hover()
    expect(explorer.lit("source")).to_contain_text("memory.load")
    explorer.line("sass", "FADD").first.click()
    explorer.press("Escape")
    expect(explorer.page.locator(".lit")).to_have_count(0)


def test_an_op_stays_lit_through_a_change_of_target(explorer):
    explorer.line("source", "math.f_add").hover()
    explorer.target.select_option("sm_80")
    explorer.built("for sm_80")
    expect_lit(explorer, SUM)


def test_a_warpgroups_product_and_its_instructions_light_each_other(explorer):
    explorer.choose("Hopper matmul").built("wgmma_matmul")
    explorer.editor.press("Control+F")
    explorer.page.keyboard.type('"matrix.wgmma"')
    explorer.press("Enter", "Escape")
    expect_lit(explorer, {"ptx": "wgmma.mma_async", "sass": "HGMMA"})
    explorer.line("source", "matrix.wgmma_fence").first.hover()
    expect(explorer.lit("sass").filter(has_text="HGMMA")).to_have_count(0)
    explorer.line("sass", "HGMMA").first.hover()
    expect(explorer.lit("source").first).to_contain_text('"matrix.wgmma"')


def test_the_cursor_points_too(explorer):
    explorer.editor.press("Control+Home")
    for _ in range(20):
        explorer.page.keyboard.press("End")
        explorer.page.keyboard.press("End")  # The first one stops where a long line wraps.
        explorer.page.keyboard.press("ArrowRight")
    expect_lit(explorer, SUM)


@pytest.mark.parametrize(("name", "word"), [("saxpy_cubecl_0_10", '"Mul"'), ("saxpy_cubecl_0_11", "math.f_mul")])
def test_cubecls_forms_are_tied_to_the_panes(explorer, name, word):
    explorer.set_option("#settings", "fma", False)
    explorer.paste(example(name))
    explorer.built("saxpy")
    explorer.line("ptx", re.compile(r"mul(\.rn)?\.f32")).hover()
    expect_lit(explorer, {"source": word})
    expect(explorer.lit("sass").filter(has_text="FMUL")).to_be_in_viewport()


def test_an_op_shows_its_line_of_rust(explorer, server):
    kernel = example("race_cubecl_0_12")
    answer = server.ok("compile", kernel=kernel, outputs=["ptx", "map"])
    pairs = zip(answer["ptx"].splitlines(), answer["map"]["ptx"], strict=True)
    (source,) = [answer["places"][op]["source"] for line, op in pairs if "ld.shared" in line]
    explorer.paste(kernel)
    explorer.built(answer["manifest"]["entry"])
    explorer.line("ptx", "ld.shared").hover()
    expect(explorer.lit("source")).to_have_attribute("data-mark", "{file}:{line}:{column}".format(**source))


def test_each_pane_is_highlighted_and_can_be_put_away(explorer):
    explorer.line("source", "math.f_add").hover()
    for pane, keyword in {"listing": "math.f_add", "cuda": "const", "ptx": "add", "sass": "FADD"}.items():
        expect(explorer.lit(pane).first.locator(".keyword")).to_have_text(keyword)
    explorer.page.locator("#pane-choice").get_by_text("CUDA").click()
    expect(explorer.page.locator("#panes h2:visible")).to_have_text(["Listing", "PTX", "SASS"])


def test_the_target_and_options_reach_the_compiler_and_its_resources_are_shown(explorer, server):
    explorer.target.select_option("sm_75")
    explorer.set_option("#settings", "backend", "nvrtc")
    explorer.built("for sm_75")
    expect(explorer.page.locator("#settings summary")).to_have_text("nvrtc")
    answer = server.ok("compile", kernel=example("reduce_shared"), target="sm_75", options={"backend": "nvrtc"})
    assert explorer.download("PTX")[1].decode() == answer["ptx"]
    assert figures(explorer)["Registers"] == str(answer["resources"]["registers"])
    assert figures(explorer)["Shared"] == "256 B"
    expect(explorer.page.locator(".occupancy")).to_contain_text("An SM holds 16 cubes")


def test_low_occupancy_comes_with_what_would_raise_it(blank):
    kernel = example("race")
    kernel["body"][0]["value_ty"] = "array<f32, 10240>"
    blank.load(kernel)
    assert figures(blank)["Occupancy"] == "16%"  # 228 KiB hold 5 cubes of 41 KiB, which have 10 of 64 warps.
    expect(blank.page.locator(".occupancy")).to_have_text(
        "An SM holds 5 cubes, then runs out of shared memory. With 3,072 bytes of shared memory less, one more fits."
    )


def test_two_option_sets_and_two_targets_are_compared(explorer):
    explorer.expect_refusals(422)
    explorer.paste(example("saxpy_cubecl_0_11"))
    explorer.page.get_by_role("tab", name="Compare").click()
    first, second = (explorer.page.get_by_role("region", name=f"Side {letter}") for letter in "AB")
    opcodes = explorer.page.locator(".differences:not(.outdated) .opcodes")
    expect(second.locator(".cm-line.only-b", has_text="sm_80")).to_have_count(1)

    second.get_by_label("Target").select_option("sm_90")
    expect(opcodes).to_have_text("Both have the same SASS opcodes, as often.")
    expect(explorer.page.locator("#compare :is(.only-a, .only-b)")).to_have_count(0)

    explorer.set_option("[aria-label='Side B']", "fma", False)
    expect(opcodes.locator("code")).to_have_text(["FFMA \N{MINUS SIGN}1", "FMUL +1", "FADD +1"])
    changes = explorer.page.get_by_role("row", name="Change").get_by_role("cell")
    expect(changes.nth(4)).to_have_text("+1")
    first.locator(".only-a", has_text="FFMA").hover()
    expect(second.locator(".only-b.lit")).to_contain_text(re.compile("FMUL|FADD"))

    explorer.choose("TMA load")
    explorer.built("tma_load")
    explorer.page.get_by_role("tab", name="Compare").click()
    second.get_by_label("Target").select_option("sm_80")
    expect(second.locator(".problems")).to_contain_text("sm_90")
    expect(explorer.page.locator(".differences")).to_have_text("The figures come once both sides compile.")


def test_downloads_are_what_the_service_made(explorer, server):
    answer = server.ok("compile", kernel=example("reduce_shared"))
    labels = {"cuda": "CUDA", "cubin": "Cubin", "sass": "SASS", "listing": "Listing", "ir": "cubekiln-1", "map": "Map"}
    for output, label in labels.items():
        name, data = explorer.download(label)
        assert name.startswith("reduce_shared_kernel.")
        assert data == server.http.get(answer["links"][output]).content
    assert json.loads(explorer.download("Manifest")[1]) == answer["manifest"]


@pytest.mark.parametrize("route", ["compile", "run"])
def test_a_slow_answer_never_overwrites_a_newer_one(explorer, route):
    page = explorer.page
    page.evaluate(NEVER_ABORT)  # Or the page would cut the old request off before it can do harm.
    shown = page.locator("#results [role=status]") if route == "run" else explorer.status
    held = []

    def ask_for(target):
        explorer.target.select_option(target)
        if route == "run":
            explorer.button("Run").click()

    page.route(f"**/v1/{route}", lambda request: held.append(request), times=1)
    with page.expect_request(f"**/v1/{route}"):
        ask_for("sm_80")
    ask_for("sm_120")
    explorer.built("for sm_120")
    expect(shown).to_contain_text("for sm_120")

    page.evaluate("""() => {
        const read = Response.prototype.json;
        window.lateAnswer = new Promise((arrived) => {
            Response.prototype.json = function () {
                Response.prototype.json = read;
                AbortController.prototype.abort = window.abort;
                return read.call(this).finally(() => setTimeout(arrived));
            };
        });
    }""")
    held[0].continue_()
    page.evaluate("lateAnswer")
    assert "for sm_120" in shown.inner_text()


def test_a_kernel_of_13000_ops_is_drawn_a_screen_at_a_time(explorer):
    kernel = scale("large")
    chain = [{"result": f"n{n}", "op": "math.i_add", "lhs": f"n{n - 1}" if n else "i", "rhs": 1} for n in range(13_000)]
    kernel["body"][1]["index"] = chain[-1]["result"]
    kernel["body"][1:1] = chain
    explorer.paste(written(kernel))
    explorer.built("large")
    explorer.line("sass", "FMUL").hover()
    expect_lit(explorer, {"source": "math.f_mul", "ptx": "mul.f32"})
    expect(explorer.page.locator("#source .cm-gutterElement", has_text="13005")).to_be_visible()
    assert explorer.page.locator("*").count() < 5_000
