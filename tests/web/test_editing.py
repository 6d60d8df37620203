"""The editor: examples, errors in place, and the ways to bring a kernel in."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.kernels import EXAMPLES, example, launch_of, scale


def kernel_in(path):
    return json.loads(path.read_text()) if path.suffix == ".json" else {"format": "ptx", "text": path.read_text()}


def test_every_example_of_the_gallery_compiles_and_runs(blank, server):
    blank.expect_refusals(422)
    for entry in (entry for shelf in server.http.get("/web/gallery.json").json().values() for entry in shelf):
        blank.choose(entry["title"])
        if entry["files"][0].startswith("invalid/"):
            expect(blank.status).to_have_text("3 problems")
            continue
        blank.built()
        if panel := entry.get("shows"):
            expect(blank.page.locator(f"#{panel}[data-state=answer] .card svg").first).to_be_visible()
        else:
            assert blank.run()["kernel"] == kernel_in(EXAMPLES / entry["files"][0])
            expect(blank.page.locator("#results .banner.good")).to_contain_text("No findings.")


def test_errors_are_marked_in_place_and_go_when_mended(blank):
    blank.expect_refusals(422)
    blank.load(example("scale"))
    blank.choose("Mistakes")
    underlined = blank.page.locator("#source .cm-lintRange-error")
    expect(underlined).to_have_text(['"op": "memory.laod"', '"rhs": "i"', '"vaule": "w"'])
    expect(blank.problems.first).to_have_text("line 6memory.laod is not an op. Did you mean memory.load?")

    expect(blank.page.locator("#ptx .cm-content")).to_be_empty()  # It had another kernel's.

    blank.button("line 8").click()
    expect(blank.editor).to_be_focused()
    for _ in '"vaule"':
        blank.page.keyboard.press("Delete")
    blank.page.keyboard.insert_text('"value"')
    expect(underlined).to_have_text(['"op": "memory.laod"', '"rhs": "i"'])


def test_a_typo_in_the_json_is_marked_and_the_last_code_stays(blank):
    blank.load(scale("typo"))
    blank.line("source", "math.f_mul").click()
    blank.page.keyboard.press("End")
    blank.page.keyboard.press("Backspace")
    expect(blank.problems).to_have_text(["line 6Put a comma before this."])
    expect(blank.page.locator("#ptx.outdated")).to_contain_text("mul.f32")
    blank.page.keyboard.press("Control+Z")
    blank.built("typo")
    expect(blank.problems).to_have_count(0)


def test_an_error_in_cubecls_text_is_marked_at_its_line(blank):
    blank.expect_refusals(422)
    kernel = example("saxpy_cubecl_0_11")
    blank.paste(kernel | {"text": kernel["text"].replace("cube.read_builtin", "cube.read_biltin", 1)})
    expect(blank.page.locator("#source .cm-lintRange-error")).to_have_text(re.compile(r"^v10 = cube\.read_biltin"))


def test_an_error_names_its_line_of_rust_and_the_calls_that_lead_there(blank):
    blank.expect_refusals(422)
    kernel = scale("inlined")
    chain = [{"file": f"{name}.rs", "line": 7, "column": 2} for name in ("library", "inner", "outer")]
    kernel["body"][3] |= {"rhs": "absent", "location": chain[1] | {"chain": chain}}
    blank.paste(kernel)
    expect(blank.page.locator("#problems .origin")).to_have_text("inner.rs:7:2, called at outer.rs:7:2")


def test_a_pasted_kernel_of_each_form_compiles_as_its_file_does(blank, server):
    for name in ("scale", "saxpy_cubecl_0_10", "saxpy_cubecl_0_11", "race_cubecl_0_12"):
        expected = server.ok("compile", kernel=example(name))
        blank.paste(example(name))
        blank.built(expected["manifest"]["entry"])
        assert blank.download("PTX")[1].decode() == expected["ptx"]
        assert json.loads(blank.download("Kernel .json")[1]) == example(name)


def test_cubecls_bare_text_gets_an_envelope_to_fill_in(blank):
    blank.expect_refusals(422)
    kernel = example("saxpy_cubecl_0_11")
    blank.paste(kernel.pop("text"))
    expect(blank.problems.first).to_contain_text("scalars")
    blank.field("The fields around the text").fill(json.dumps(kernel))
    blank.built("saxpy")


def test_a_pasted_request_brings_its_target_options_and_launch(blank):
    request = {"kernel": scale("asked"), "target": "sm_86", "options": {"fma": False}, "launch": launch_of("scale")}
    request |= {"validate": True, "seed": 7, "check_overlap": True}
    blank.paste(request)
    blank.built()
    expect(blank.target).to_have_value("sm_86")
    assert blank.run() == request | {"device": "auto"}
    blank.load(scale("next"))
    assert not {"seed", "check_overlap"} & blank.run().keys()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kernel_and_its_launch_are_dropped_together_as_windows_saves_them(blank, encoding):
    paths = {"scale.launch": "launches/scale.json", "scale.json": "kernels/scale.json"}
    files = {name: (EXAMPLES / path).read_text().replace("\n", "\r\n").encode(encoding) for name, path in paths.items()}
    blank.drop(files)
    expect(blank.notice).to_have_text("Opened scale.launch and scale.json.")
    blank.built("scale_kernel")
    blank.run()
    expect(blank.values("x")).to_have_text(["2.5", "5", "7.5"])


def test_the_file_chooser_opens_a_kernel_and_says_why_it_takes_no_other_files(blank):
    def choose(*files):
        with blank.page.expect_file_chooser() as chooser:
            blank.button("Open…").click()
        chooser.value.set_files(list(files))

    choose({"name": "kernel.cubin", "mimeType": "", "buffer": b"\x7fELF\x80\x81"})
    expect(blank.notice).to_contain_text("kernel.cubin cannot be read as text")
    choose(EXAMPLES / "kernels/race.json", EXAMPLES / "kernels/scale.json")
    expect(blank.notice).to_contain_text("one kernel and one launch at a time")
    choose(EXAMPLES / "kernels/scale.json")
    blank.built("scale_kernel")
    expect(blank.notice).to_have_text("Opened scale.json.")


def test_a_long_integer_keeps_its_digits_when_one_line_is_laid_out(blank):
    kernel = scale("long") | {"params": [{"name": "x", "buffer": "u64"}, {"name": "factor", "scalar": "u64"}]}
    kernel["body"][3] = {"result": "w", "op": "math.i_add", "lhs": "v", "rhs": 2**63 + 1}
    blank.paste(json.dumps(kernel))
    blank.built("long")
    expect(blank.line("source", "math.i_add")).to_have_text(json.dumps(kernel["body"][3]) + ",")
    blank.paste({"cube_count": [1, 1, 1], "buffers": [{"values": [2**53 + 1]}], "scalars": {"factor": 0}})
    blank.run()
    expect(blank.values("x")).to_have_text([str(2**63 + 2**53 + 2)])
