"""The form sends what the user meant, or says at the field why it cannot."""

import pytest
from playwright.sync_api import expect

from tests.support.kernels import example, launch, launch_of


def expect_marked(explorer, label, message):
    (problem,) = explorer.refused().all()
    expect(problem).to_contain_text(message)
    expect(problem.get_by_role("button")).to_have_text(label)
    field = explorer.page.locator("[aria-invalid=true]")
    expect(field).to_have_attribute("aria-label", label)
    expect(field).to_be_focused()
    expect(explorer.page.locator(".complaint")).to_contain_text(message)


def test_inputs_follow_their_names_when_a_buffer_is_added_before_them(blank):
    blank.choose("Reduction").built()
    blank.editor.press("Control+F")
    blank.page.keyboard.type('"params": [')
    blank.press("Enter", "Escape", "ArrowRight")
    blank.page.keyboard.insert_text('{"name": "first", "buffer": "f32"}, ')
    assert blank.run()["launch"]["buffers"][1:] == launch_of("reduce_shared")["buffers"]
    expect(blank.values("sums")).to_have_text(["55"])
    blank.press("Control+Z")
    assert blank.run()["launch"]["buffers"] == launch_of("reduce_shared")["buffers"]


def test_a_launch_with_a_mistake_gets_the_error_that_its_file_does(blank, server):
    blank.expect_refusals(422)
    blank.load(example("scale"))
    sound = launch()
    mistakes = [
        sound | {"scalars": {"fatcor": 2}},
        sound | {"sacalars": {}},
        {"cube_cuont": [1, 1, 1], "buffers": sound["buffers"], "scalars": sound["scalars"]},
        sound | {"cube_count": [1, 1, 1, 1]},
        sound | {"buffers": []},
        sound | {"buffers": [{"vaules": [1]}]},
        sound | {"buffers": [{"values": [[1, 2]]}]},
        sound | {"buffers": [{"values": [1], "length": 1}]},
        sound | {"buffers": [*sound["buffers"], {"length": 4}]},
    ]
    for mistaken in mistakes:
        diagnostics = server.post("run", kernel=example("scale"), launch=mistaken).json()["diagnostics"]
        blank.paste(mistaken)
        expect(blank.refused().locator("span")).to_have_text([each["message"].replace("`", "") for each in diagnostics])
    expect(blank.field("Other fields of the launch")).to_have_value('{"buffers":[{"length":4}]}')
    blank.field("Other fields of the launch").fill("")
    assert blank.run()["launch"] == sound


def test_a_size_is_what_was_meant_or_is_refused_at_its_field(blank):
    blank.load(example("scale"))
    blank.field("Contents of x").select_option("values")
    blank.field("Values of x").fill("1, 2, 3")
    assert blank.run()["launch"]["buffers"] == [{"values": [1, 2, 3]}]
    blank.field("Size of x").fill("64")
    expect_marked(blank, "Size of x", "x has 3 values, but its size takes 64.")
    blank.field("Size of x").fill("1,024")
    expect(blank.page.locator("[aria-invalid], .complaint")).to_have_count(0)
    expect_marked(blank, "Size of x", "with no comma or space inside a number")
    blank.field("Size of x").fill("")
    blank.field("Values of x").fill("1,024")
    expect_marked(blank, "Values of x", "A comma ends a value")


def test_a_tensor_map_that_is_resized_never_keeps_its_old_strides(blank):
    blank.load(example("tma_load"), launch_of("tma_load"))
    blank.field("Contents of matrix").select_option("ramp")
    blank.field("Size of matrix").fill("4 x 16")
    blank.run()
    expect(blank.values("out")).to_have_text([str(16 * row + column) for row in (1, 2) for column in range(4, 8)])

    padded = '{"tensor_map": {"type": "f32", "tile_size": [2, 4], "strides": [%d, 1]}}'
    blank.field("Other fields of matrix").fill(padded % 8)
    blank.field("Size of matrix").fill("4 x 32")
    expect_marked(blank, "Other fields of matrix", "The strides of matrix were for the size 4 x 16.")
    blank.field("Other fields of matrix").fill(padded % 32)
    assert blank.run()["launch"]["buffers"][0]["tensor_map"]["strides"] == [32, 1]


def test_a_refusal_names_and_marks_its_field_and_opens_its_menu(blank):
    blank.expect_refusals(422)
    blank.load(example("scale"))
    blank.field("Value of factor").fill("")
    expect_marked(blank, "Value of factor", "Give factor a value.")
    blank.field("Value of factor").fill("2")
    blank.field("Cubes in y").fill("-1")
    expect_marked(blank, "Cubes in y", "The cube count in y must be")
    blank.field("Cubes in y").fill("1")

    blank.button("More for x").click()
    blank.field("Other fields of x").fill('{"offest": 0}')
    blank.button("More for x").click()
    expect_marked(blank, "Other fields of x", "Did you mean offset?")
    blank.field("Other fields of x").fill("")

    blank.set_option("#run-options", "schedules", "100")
    expect_marked(blank, "schedules", "64")
    expect(blank.field("schedules")).to_be_visible()


def test_each_field_takes_its_own_placeholder(blank):
    blank.load(example("scale"))
    blank.page.locator("#run-options summary").click()
    for field in blank.page.locator("#run-options input[placeholder]:not([placeholder=''])").all():
        field.fill(field.get_attribute("placeholder"))
    blank.button("More for x").click()
    for field in (blank.field("Size of x"), blank.field("Other fields of x")):
        field.fill(field.get_attribute("placeholder"))
    for button, panel in (("Run", "results"), ("Profile", "profile")):
        assert not {"seed", "sample", "schedules"} & blank.run(button, panel).keys()
        expect(blank.page.locator(f"#{panel}")).to_have_attribute("data-state", "answer")


def test_a_verdict_is_marked_stale_by_any_change_and_is_current_again_after_undo(blank):
    blank.choose("Race")
    note = blank.results.get_by_text("have changed since this run")
    marks = blank.page.locator("#source .at-fault")
    changes = [
        lambda: blank.target.select_option("sm_80"),
        lambda: blank.set_option("#run-options", "validate", True),
        lambda: blank.set_option("#run-options", "schedules", "4"),
    ]
    for change in changes:
        expect(marks).to_have_count(1)
        expect(note).to_be_hidden()
        change()
        expect(note).to_be_visible()
        expect(marks).to_have_count(0)
        blank.press("Control+Z")


@pytest.mark.parametrize(("name", "value", "shown"), [("fmaa", False, "fmaa: false"), ("fma", None, "fma: null")])
def test_an_option_that_the_service_refuses_can_be_seen_and_removed(blank, name, value, shown):
    blank.expect_refusals(422)
    blank.paste({"kernel": example("scale"), "options": {name: value}})
    expect(blank.page.locator("#settings summary")).to_have_text(f"{name}?")
    blank.problems.get_by_role("button", name=f"Option {name}").click()
    row = blank.page.locator("#settings .misfit")
    expect(row.locator("code")).to_have_text(shown)
    row.get_by_role("button", name="Remove").click()
    blank.built()
    expect(blank.page.locator("#settings summary")).to_have_text("Options")
