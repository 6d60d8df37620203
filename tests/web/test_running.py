"""The launch form, and what a run shows."""

import base64
import json
import re

import ml_dtypes
import numpy as np
import pytest
from playwright.sync_api import expect

from cubekiln.launch.editing import EditedLaunch
from tests.support.kernels import example, launch_of, scale, unrolled_race
from tests.support.packing import exported, kernel_of, manifest_of, packed
from tests.support.sketch import build, read

DARKEST = [24, 15, 62, 255]
LIGHTEST = [252, 245, 185, 255]


def idle(name, **types):
    """It leaves its buffers as they are, so a run shows what went in."""
    return scale(name) | {"params": [{"name": name, "buffer": kind} for name, kind in types.items()], "body": []}


def test_the_form_follows_the_manifest_and_generates_inputs(blank):
    blank.load(scale("formed"))
    expect(blank.page.locator("#launch .name")).to_have_text(["cubesgridDim", "xf32 buffer", "factorf32"])
    blank.field("Value of factor").fill("-0.5")
    blank.field("Size of x").fill("2 x 3")
    expected = {"ramp": "-0 -0.5 -1 -1.5 -2 -2.5", "ones": "-0.5 " * 6, "identity": "-0.5 -0 -0 -0 -0.5 -0"}
    for fill, values in expected.items():
        blank.field("Contents of x").select_option(fill)
        blank.run()
        expect(blank.values("x")).to_have_text(values.split())

    blank.field("Contents of x").select_option("random")
    first, second = (blank.run()["launch"]["buffers"][0]["values"] for _ in range(2))
    assert first == second
    assert len(set(first)) == 6

    blank.field("Contents of x").select_option("values")
    blank.field("Size of x").fill("")
    blank.field("Values of x").fill("[0.2, NaN inf, -0]")
    blank.run()
    expect(blank.values("x")).to_have_text(["-0.1", "NaN", "-inf", "0"])


@pytest.mark.parametrize("fill", ["ramp", "random"])
def test_generated_inputs_fit_every_type(blank, fill):
    scalars = ["bool", "i8", "u8", "i64", "f16", "bf16", "e4m3", "e5m2", "ue8m0", "e2m1", "e2m1x2", "e2m3", "c32"]
    blank.load(idle("typed", **{f"of_{kind}": kind for kind in scalars}))
    for kind in scalars:
        blank.field(f"Contents of of_{kind}").select_option(fill)
        blank.field(f"Size of of_{kind}").fill("512")
    blank.run()
    expect(blank.page.locator("#results .buffer")).to_have_count(len(scalars))


def test_a_tensor_map_gets_a_launch_that_runs(blank):
    kernel = example("tma_load")
    blank.load(kernel)
    blank.field("Other fields of matrix").fill('{"tensor_map": {"type": "f32", "tile_size": [2, 4]}}')
    blank.run()
    expect(blank.values("out")).to_have_text([str(32 * row + column) for row in (1, 2) for column in range(4, 8)])


def test_a_launch_file_is_sent_and_saved_as_it_was(blank):
    blank.load(example("tma_load"), launch_of("tma_load"))
    expected = launch_of("tma_load") | {"scalars": {}}
    assert blank.run()["launch"] == json.loads(blank.download("Launch")[1]) == expected
    assert json.loads(blank.download("Results")[1])["buffers"][1]["values"] == [14, 15, 16, 17, 24, 25, 26, 27]


@pytest.mark.parametrize(("abi", "address_type"), [("cubecl-0.10", "u32"), ("cubecl-0.11", "u64")])
def test_an_exported_launch_shows_its_matrix_and_unpacks_to_the_same_launch(blank, abi, address_type):
    kernel = kernel_of(abi, address_type)
    manifest = manifest_of(abi, address_type)
    buffers = [np.arange(6, dtype=np.float32).reshape(2, 3), np.ones(4, np.uint8), np.ones((3, 1, 2), np.float16)]
    file = exported(manifest, buffers, {"count": -(2**60) - 1, "factor": 0.1})
    whole_allocation = {"data": base64.b64encode(bytes([1] * 9)).decode()}
    blank.load(kernel, file | {"buffers": [file["buffers"][0], whole_allocation, file["buffers"][2]]})
    expect(blank.field("Contents of b")).to_be_disabled()
    blank.run()
    expect(blank.page.get_by_role("img", name="Heat map of a")).to_be_visible()

    blank.button("Unpack to edit").click()
    expect(blank.field("Size of c")).to_have_value("3 x 1 x 2")
    expect(blank.field("Contents of b")).to_be_enabled()
    sent = blank.run()["launch"]
    assert "info" not in sent
    assert packed(manifest, EditedLaunch(manifest, sent)) == packed(manifest, EditedLaunch(manifest, file))


def test_another_kernels_info_is_not_unpacked(blank):
    blank.expect_refusals(422)
    blank.load(scale("misfit"), {"cube_count": [1, 1, 1], "buffers": [{"length": 1}], "info": "AAAA"})
    blank.button("Unpack to edit").click()
    expect(blank.notice).to_contain_text("but info has 3")


def test_buffers_given_as_bytes_are_shown_as_numbers(blank):
    dtypes = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64, "i8": np.int8, "i64": np.int64}
    buffers = [{"data": base64.b64encode(np.array([-3, 96], kind).tobytes()).decode()} for kind in dtypes.values()]
    blank.load(idle("packed", **{f"of_{kind}": kind for kind in dtypes}), {"cube_count": [1] * 3, "buffers": buffers})
    blank.run()
    for kind in dtypes:
        expect(blank.values(f"of_{kind}")).to_have_text(["-3", "96"])


def test_a_matrix_has_a_heat_map_that_moves_its_table(blank):
    blank.load(scale("matrix"))
    blank.field("Size of x").fill("40 x 20")
    blank.field("Value of factor").fill("-1")
    blank.field("Cubes in x").fill("13")
    blank.run()
    heat_map = blank.page.get_by_role("img", name="Heat map of x")
    pixels = heat_map.evaluate("canvas => [...canvas.getContext('2d').getImageData(0, 0, 20, 40).data]")
    assert (pixels[:4], pixels[-4:]) == (LIGHTEST, DARKEST)
    size = heat_map.bounding_box()
    heat_map.click(position={"x": size["width"] - 2, "y": size["height"] - 2})
    expect(blank.values("x").last).to_have_text("-799")
    blank.page.get_by_label("From row").fill("1")
    expect(blank.values("x").first).to_have_text("-32")


def test_a_tensor_is_shown_by_its_strides_with_the_changed_values_marked(blank):
    kernel = scale("strided") | {"cube_dim": [2, 1, 1]}
    kernel["params"][0] = {"name": "x", "tensor": "f32"}
    buffer = {"values": [1, 2, 0.1, 4, 5, 6], "shape": [2, 3], "strides": [1, 2]}
    blank.load(kernel, {"cube_count": [1, 1, 1], "buffers": [buffer], "scalars": {"factor": 10}})
    blank.run()
    expect(blank.values("x")).to_have_text(["10", "0.1", "5", "20", "4", "6"])
    expect(blank.page.locator("td.changed")).to_have_text(["10", "20"])


def test_a_launch_that_cannot_run_says_why(blank):
    blank.expect_refusals(422)
    results = blank.page.locator("#results")
    blank.load(scale("refused"))
    for size, message in {"many": "Give x a size", "4096 x 4096": "The page takes 2,097,152 values"}.items():
        blank.field("Size of x").fill(size)
        blank.button("Run").click()
        expect(results).to_contain_text(message)
    blank.field("Size of x").fill("4")
    blank.field("Value of factor").fill("two")
    blank.run()
    expect(results).to_contain_text("Write a number here, not two")


def test_a_finding_comes_first_marks_both_ops_and_draws_units_and_item(blank):
    page = blank.page
    blank.choose("Race")
    expect(page.locator("#results > :visible").first).to_contain_text("1 finding.")
    expect(page.locator("#results .card").first.get_by_role("heading")).to_have_text("race")
    expect(page.locator("#source .at-fault[data-mark='race: read']")).to_contain_text('"ptr": "theirs"')
    expect(page.locator("#source .earlier[data-mark='race: write']")).to_contain_text('"ptr": "mine"')
    expect(page.locator(".picture .cell:is(.at-fault, .item, .earlier)")).to_have_text(["0", "63", "63"])
    expect(page.locator(".picture .arrow")).to_have_count(2)
    expect(page.locator(".picture")).to_contain_text("staged[63], of 64 items")

    page.locator("#results").get_by_role("button", name="line 9").click()
    page.keyboard.press("End")
    page.keyboard.insert_text('{"op": "sync.sync", "scope": "Cube"},')
    expect(page.locator("#source [data-mark]")).to_have_count(0)
    expect(page.get_by_text("have changed since this run")).to_be_visible()
    page.keyboard.press("Control+Enter")
    expect(page.locator("#results .banner.good")).to_contain_text("No findings.")


def test_a_narrow_window_has_all_of_a_findings_picture_in_sight(blank):
    blank.resize(380)
    blank.choose("Race")
    marked = blank.page.locator(".picture .cell:is(.at-fault, .item, .earlier)")
    expect(marked).to_have_text(["0", "63", "63"])
    blank.page.locator(".picture").scroll_into_view_if_needed()
    for part in [*marked.all(), *blank.page.locator(".picture .caption").all()]:
        expect(part).to_be_in_viewport(ratio=0.95)


def test_an_overrun_is_drawn_past_the_arrays_end(blank):
    kernel = scale("overrun")
    kernel["body"][1]["checked"] = False
    blank.load(kernel)
    blank.field("Size of x").fill("20")
    blank.run()
    expect(blank.page.locator("#results [role=status]")).to_contain_text("It was stopped")
    expect(blank.page.locator(".picture .missing").first).to_have_text("20")
    expect(blank.page.locator(".picture .missing.item")).to_have_count(1)


def test_a_finding_names_its_lines_of_rust(blank, server):
    (race,) = server.ok("run", kernel=example("race_cubecl_0_12"), launch=launch_of("race_cubecl_0_12"))["findings"]
    blank.choose("Race in Rust")
    places = ["{file}:{line}:{column}".format(**access["source"]) for access in race["accesses"]]
    expect(blank.page.locator(".finding .origin")).to_have_text(places)
    expect(blank.page.locator(".finding p")).to_contain_text("v9 is declared at src/kernels.rs:192:22.")
    blank.page.locator(".finding .place").first.click()
    expect(blank.page.locator("#source .at-fault")).to_have_text(re.compile(r"memory\.load"))


def test_validate_finds_what_a_checked_index_hides(blank):
    blank.load(scale("guarded"), launch_of("scale"))
    blank.run()
    expect(blank.page.locator(".finding")).to_have_count(0)
    blank.set_option("#run-options", "validate", True)
    blank.run()
    expect(blank.page.locator(".finding").first).to_contain_text("x[3], of 3 items")


def test_unwritten_values_are_shown_as_such_and_a_use_of_one_is_found(blank):
    blank.load(scale("undefined") | {"cube_dim": [2, 1, 1]})
    blank.field("Contents of x").select_option("unwritten")
    blank.field("Size of x").fill("5")
    blank.run()
    expect(blank.page.locator(".finding h3")).to_have_text("uninitialised")
    expect(blank.page.locator(".picture .arrow")).to_have_count(1)
    expect(blank.values("x").last).to_have_class("unwritten")


def test_other_schedules_give_a_warning_whose_seed_can_be_replayed(blank):
    kernel = scale("ordered") | {"cube_dim": [1, 1, 1], "params": [{"name": "x", "buffer": "u32"}]}
    kernel["body"] = [
        {"result": "cube", "op": "cube.read_builtin", "builtin": "CubePos"},
        {"result": "p", "op": "memory.index", "base": "x", "index": 0},
        {"op": "atomic.store", "ptr": "p", "value": "cube"},
    ]
    blank.load(kernel, {"cube_count": [16, 1, 1], "buffers": [{"length": 1}]})
    blank.set_option("#run-options", "schedules", "8")
    blank.run()
    expect(blank.page.locator("#results .banner.warning[role=status]")).to_contain_text("in 8 orders")
    expect(blank.page.locator(".finding.warning h3")).to_have_text("Warning: race")
    plain = blank.values("x").inner_text()
    replay = blank.page.get_by_role("button", name="Replay seed").inner_text()
    seed = int(replay.split()[-1])
    assert blank.run(replay)["seed"] == seed
    replayed = blank.values("x").inner_text()
    assert replayed != plain
    expect(blank.results.locator("[role=status].warning")).to_contain_text(f"in the order of seed {seed}")
    expect(blank.results.locator(".replay li")).to_have_text(
        f"x differs in 1 value: value 0 is {replayed}, not {plain}."
    )
    expect(blank.page.locator("[name=schedules]")).to_have_value("8")
    blank.button("Back to the whole run").click()
    expect(blank.page.locator(".finding.warning h3")).to_have_text("Warning: race")
    assert "seed" not in blank.run()


def test_a_change_to_a_buffer_of_bytes_is_marked_however_small_or_from_infinity(blank):
    data = base64.b64encode(np.array([-np.inf, 1, 7], np.float32).tobytes()).decode()
    kernel = scale("filled") | {"cube_dim": [2, 1, 1]}
    kernel["body"][-1]["value"] = "factor"
    blank.load(kernel, {"cube_count": [1, 1, 1], "buffers": [{"data": data}], "scalars": {"factor": 1 - 2**-24}})
    blank.run()
    expect(blank.values("x")).to_have_text(["0.99999994", "0.99999994", "7"])
    expect(blank.page.locator("td.changed")).to_have_count(2)


@pytest.mark.parametrize("element", ["c32", "e2m1x2"])
def test_a_tensor_of_pairs_is_generated_and_shown_whole(blank, element):
    blank.load(idle("paired") | {"params": [{"name": "x", "tensor": element}]})
    blank.field("Size of x").fill("2 x 1")
    assert blank.run()["launch"]["buffers"] == [{"values": [0, 1, 2, 3], "shape": [2, 1]}]
    expect(blank.values("x")).to_have_text(["0", "1", "2", "3"])


@pytest.mark.parametrize("element", ["c32", "e2m1x2"])
def test_a_files_tensor_of_pairs_keeps_its_size(blank, element):
    kernel = idle("sized") | {"params": [{"name": "x", "tensor": element}]}
    blank.load(kernel, {"cube_count": [1, 1, 1], "buffers": [{"length": 6}]})
    expect(blank.field("Size of x")).to_have_value("3")
    assert blank.run()["launch"]["buffers"] == [{"length": 6, "shape": [3]}]
    expect(blank.values("x")).to_have_text(["0"] * 6)


def test_scalars_of_small_floats_are_unpacked(blank):
    scalars = {"e4m3": -1.5, "ue8m0": 4, "e2m1x2": [0.5, -6]}
    kernel = idle("small") | {"params": [{"name": kind, "scalar": kind} for kind in scalars]}
    blank.load(kernel, exported(build(read(kernel))[0].manifest, [], scalars, 1))
    blank.button("Unpack to edit").click()
    expect(blank.field("Value of e4m3")).to_have_value("-1.5")
    assert blank.run()["launch"]["scalars"] == scalars


def test_an_unrolled_lines_findings_share_a_card(blank):
    blank.load(unrolled_race(), {"cube_count": [1, 1, 1], "buffers": [{"length": 4}]})
    blank.run()
    expect(blank.page.locator("#results .finding")).to_have_count(2)
    expect(blank.page.locator("#results .finding").first).to_contain_text("And 2 more of this kind")


def test_a_caught_index_is_not_drawn_among_the_items_of_a_larger_allocation(blank):
    kernel = scale("padded")
    file = exported(build(read(kernel))[0].manifest, [np.ones(3, np.float32)], {"factor": 1})
    blank.load(kernel, file | {"buffers": [{"length": 64}]})
    blank.set_option("#run-options", "validate", True)
    blank.run()
    finding = blank.page.locator(".finding").first
    expect(finding).to_contain_text("it has 3 items")
    expect(finding.locator(".picture .caption").last).to_have_text("x[3]")
