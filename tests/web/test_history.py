"""The text, the envelope, the launch and the options are one document. Nothing that a user does loses it."""

import json

from playwright.sync_api import expect

from tests.support.kernels import example, launch_of
from tests.web.explorer import written

UNCHECKED = example("saxpy_cubecl_0_11") | {"mode": "unchecked"}


def start_work(explorer):
    """Gives the request of its run."""
    explorer.load(UNCHECKED, launch_of("saxpy_cubecl_0_11"))
    explorer.target.select_option("sm_86")
    explorer.field("Value of f32_0").fill("7")
    explorer.set_option("#run-options", "seed", "5")
    return explorer.run()


def test_undo_brings_back_all_that_an_example_replaced(blank):
    request = start_work(blank)
    assert request["kernel"] == UNCHECKED
    blank.choose("Async copy pipeline").built()
    expect(blank.target).to_have_value("sm_80")
    blank.press("Control+Z")
    assert blank.run() == request
    blank.press("Control+Shift+Z")
    assert blank.run()["kernel"] == example("pipelined_copy_async")


def test_back_brings_it_back_too(blank):
    request = start_work(blank)
    entry = blank.page.evaluate("navigation.currentEntry.key")
    blank.choose("Async copy pipeline")
    blank.page.wait_for_function("first => navigation.currentEntry.key !== first", arg=entry)
    blank.page.go_back()
    expect(blank.envelope).to_contain_text("unchecked")
    expect(blank.results).to_have_attribute("data-state", "answer")
    assert blank.run() == request


def test_cutting_and_pasting_the_text_keeps_the_envelope_and_the_launch(blank):
    request = start_work(blank)
    blank.editor.press("Control+A")
    blank.press("Control+X")
    expect(blank.problems).to_contain_text("Write a kernel here")
    blank.press("Control+V")
    assert blank.run() == request


def test_the_envelope_the_form_and_the_text_are_undone_in_their_order(blank):
    blank.expect_refusals(422)
    blank.load(UNCHECKED)
    envelope = blank.envelope.inner_text()
    blank.field("Value of f32_0").fill("7")
    blank.envelope.fill(envelope.replace("unchecked", "validate"))
    blank.editor.press("Control+End")
    blank.page.keyboard.insert_text("typo")

    blank.press("Control+Z")
    expect(blank.editor).not_to_contain_text("typo")
    expect(blank.envelope).to_contain_text("validate")
    blank.press("Control+Z")
    expect(blank.envelope).to_have_text(envelope)
    expect(blank.field("Value of f32_0")).to_have_value("7")
    blank.field("Value of f32_0").press("Control+Z")
    expect(blank.field("Value of f32_0")).to_have_value("1")


def test_a_fresh_page_has_nothing_to_undo_and_a_reload_at_once_loses_nothing(explore):
    explorer = explore()
    explorer.editor.press("Control+Z")
    expect(explorer.editor).to_contain_text("reduce_shared")

    explorer.choose("Scale").built("scale_kernel")
    explorer.page.wait_for_function("location.hash")
    explorer.page.evaluate("window.setTimeout = () => {}")  # However slow the machine, the address lags behind.
    explorer.field("Value of factor").fill("12")
    explorer.editor.press("Control+End")
    explorer.page.keyboard.insert_text(" \t ")
    explorer.page.reload()
    explorer.built("scale_kernel")
    explorer.editor.press("Control+Z")
    assert explorer.download("Kernel .json")[1].endswith(b" \t ")
    expect(explorer.field("Value of factor")).to_have_value("12")


def test_a_file_that_is_neither_kernel_nor_launch_is_refused(blank):
    blank.load(example("scale"))
    refusals = {
        "notes.txt": ("Buy milk.", "notes.txt is neither a kernel nor a launch"),
        "package.json": ('{"name": "other"}', "package.json is neither a kernel nor a launch"),
        "cut.launch": ('{"cube_count": [1, 1, 1],\n "buffers": [,]}', "cut.launch has a mistake in line 2"),
        "twice.launch": ('{"buffers": [], "buffers": []}', "The field buffers is given more than once"),
    }
    for name, (text, message) in refusals.items():
        blank.drop({name: text.encode()})
        expect(blank.notice).to_contain_text(message)
    assert blank.run()["kernel"] == example("scale")
    blank.field("Value of factor").fill("2")
    expect(blank.notice).to_be_empty()


def test_a_field_that_is_given_twice_is_not_dropped_on_the_way(blank):
    blank.expect_refusals(422)
    blank.paste(written(example("scale")).replace('"rhs": "factor"', '"rhs": "factor", "rhs": "v"'))
    expect(blank.problems).to_have_text("line 5The field rhs is given more than once. Keep one.")
    blank.paste(json.dumps(UNCHECKED).replace('{"format"', '{"mode": "checked", "format"'))
    expect(blank.problems).to_contain_text("The field mode is given more than once")
    blank.load(UNCHECKED)
    blank.envelope.fill('{"format": "cubecl-0.11", "scalars": [], "scalars": []}')
    expect(blank.problems).to_contain_text("The field scalars is given more than once")
