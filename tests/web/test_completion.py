"""Completion, and typing in and around what it leaves."""

import pytest
from playwright.sync_api import expect

from tests.support.kernels import example, scale


class Typist:
    def __init__(self, explorer):
        explorer.expect_refusals(422)
        self.explorer = explorer
        self.type = explorer.page.keyboard.type
        self.offers = explorer.page.locator(".cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled) li")

    def start_op(self, after):
        self.explorer.line("source", after).click()
        self.explorer.press("End")
        self.explorer.page.keyboard.insert_text("\n{},")
        self.explorer.press("ArrowLeft", "ArrowLeft")

    def take(self, typed, offer, key="Enter"):
        self.type(typed)
        expect(self.offers.first).to_have_text(offer)
        self.explorer.press(key)

    def go_after(self, text):
        self.explorer.editor.press("Control+F")
        self.type(text)
        self.explorer.press("Enter", "Escape", "ArrowRight")


def test_completion_writes_an_op_with_its_fields_and_the_names_in_scope(blank):
    typist = Typist(blank)
    blank.load(example("scale"))
    typist.start_op("memory.load")
    typist.take('"o', "op")
    typist.type("math.f_ad")
    expect(typist.offers.first).to_have_text("math.f_add")
    expect(blank.page.locator(".cm-completionInfo")).not_to_be_empty()
    blank.press("Enter")
    expect(typist.offers).to_have_text(["factor", "i", "p", "v", "x"])  # `w` comes later.
    typist.take("fa", "factor")
    blank.press("Tab")
    typist.take("v", "v")
    expect(blank.line("source", "f_add")).to_have_text('{"op": "math.f_add", "lhs": "factor", "rhs": "v"},')
    blank.built()


def test_a_gap_takes_a_bare_number_and_tab_in_the_last_one_stays_in_the_editor(blank):
    typist = Typist(blank)
    blank.load(example("scale"))
    typist.start_op("memory.load")
    typist.take('"o', "op")
    typist.take("math.f_ad", "math.f_add")
    typist.take("fa", "factor", key="Tab")
    typist.type("1.5")
    blank.press("Tab")
    expect(blank.editor).to_be_focused()
    typist.type(", ")
    typist.take('"resu', "result")
    typist.type('sum"}')
    written = '{"op": "math.f_add", "lhs": "factor", "rhs": 1.5, "result": "sum"},'
    expect(blank.line("source", "f_add")).to_have_text(written)
    blank.built()


def test_the_cursor_ends_after_a_word_and_what_is_there_is_not_typed_twice(blank):
    typist = Typist(blank)
    blank.load(example("scale"))
    typist.start_op("memory.load")
    typist.take('"o', "op")
    typist.take("cube.read_b", "cube.read_builtin")
    typist.take('"UnitPosX', "UnitPosX")
    typist.type('", "result": "u"}')
    written = '{"op": "cube.read_builtin", "builtin": "UnitPosX", "result": "u"},'
    expect(blank.line("source", "UnitPosX")).to_have_text(written)

    typist.start_op("memory.load")
    typist.take('"o', "op")
    typist.take("branch.loop", "branch.loop")
    typist.type("[]}")
    expect(blank.line("source", "branch.loop")).to_have_text('{"op": "branch.loop", "body": []},')


def test_a_vectors_type_is_completed_whole_or_by_its_element(blank):
    typist = Typist(blank)
    kernel = scale("vectors") | {"params": [{"name": "x", "buffer": "vec<f32, 4>"}], "body": []}
    blank.load(kernel)
    typist.go_after("vec<f")
    blank.press("Delete", "Delete")
    typist.take("16", "f16")
    expect(blank.editor).to_contain_text('"buffer": "vec<f16, 4>"}]')
    typist.go_after('"buffer": "')
    typist.take("bf1", "bf16")
    expect(blank.editor).to_contain_text('"buffer": "bf16"}]')


@pytest.mark.parametrize(("after", "offer"), [("AbsolutePos", "AbsolutePosX"), ('"buffer": "f', "f16")])
def test_completion_offers_listed_values_and_types(blank, after, offer):
    blank.load(example("scale"))
    Typist(blank).go_after(after)
    blank.press("Control+Space")
    expect(blank.page.get_by_role("option", name=offer, exact=True)).to_be_visible()


def test_an_empty_editor_takes_any_letter_and_says_what_a_kernel_is(blank):
    blank.editor.press_sequentially("a")
    expect(blank.problems).to_contain_text("This is not yet a kernel")
    blank.editor.press_sequentially('b "c')
    blank.press("Control+Space")
    expect(blank.editor).to_contain_text('ab "c')
