"""The profile: its totals, its place beside the ops, and its pictures. The counts follow from the addresses."""

import json

from playwright.sync_api import expect

from tests.support.kernels import scale


def strided(name, global_step=1, shared_step=1):
    """One plane copies `x[unit * global_step]` to `tile[unit * shared_step]`."""
    return scale(name) | {
        "cube_dim": [32, 1, 1],
        "params": [{"name": "x", "buffer": "f32"}],
        "body": [
            {"result": "tile", "op": "memory.declare_variable", "value_ty": "array<f32, 1024>", "addr_space": "Shared"},
            {"result": "unit", "op": "cube.read_builtin", "builtin": "UnitPos"},
            {"result": "far", "op": "math.i_mul", "lhs": "unit", "rhs": global_step},
            {"result": "near", "op": "math.i_mul", "lhs": "unit", "rhs": shared_step},
            {"result": "from", "op": "memory.index", "base": "x", "index": "far"},
            {"result": "to", "op": "memory.index", "base": "tile", "index": "near"},
            {"result": "item", "op": "memory.load", "ptr": "from"},
            {"op": "memory.store", "ptr": "to", "value": "item"},
        ],
    }


def profile(explorer, kernel, items=1024):
    explorer.load(kernel)
    explorer.field("Size of x").fill(str(items))
    explorer.run("Profile", "profile")
    return explorer.page.locator("#profile")


def test_a_bank_conflict_is_counted_beside_its_op_and_drawn(blank):
    blank.want_sass()
    report = profile(blank, strided("banked", shared_step=8))
    expect(report.locator(".figures div", has_text="Bank conflicts").locator("b")).to_have_text("7")
    card = report.locator(".waste")
    expect(card.get_by_role("heading")).to_have_text("8 shared store wavefronts")
    expect(card).to_contain_text("32 bytes apart in tile")
    expect(card.locator(".target text")).to_have_text(["0", "8", "16", "24"])
    expect(card.locator(".wasteful .note")).to_have_text(["\N{MULTIPLICATION SIGN}8"] * 4)
    expect(card.locator(".wire")).to_have_count(32)

    badge = blank.page.locator("#source .cost b")
    expect(badge).to_have_text("8\N{MULTIPLICATION SIGN}")
    card.locator(".op").hover()
    expect(blank.lit("source")).to_contain_text("memory.store")
    assert abs(badge.bounding_box()["y"] - blank.lit("source").bounding_box()["y"]) < 5
    assert json.loads(blank.download("Profile")[1])["totals"]["shared_store_conflicts"] == 7
    blank.field("Size of x").fill("2048")
    expect(badge).to_have_count(0)


def test_wasted_sectors_are_drawn_with_the_idle_lanes(blank):
    report = profile(blank, strided("sparse", global_step=4), items=80)  # The guard stops lanes 20 to 31.
    card = report.locator(".waste")
    expect(card.get_by_role("heading")).to_have_text("10 global load sectors")
    expect(card.locator(".note")).to_have_text(["8"] * 10)
    expect(card.locator(".missing text")).to_have_text([str(lane) for lane in range(20, 32)])
    expect(card.locator("figcaption")).to_have_text("One request moves 10 sectors of 32 bytes, to use 80 bytes.")
    expect(report.locator(".ops tbody tr").first).to_contain_text("memory.load from")


def test_ops_with_the_same_advice_share_a_card(blank):
    kernel = strided("unrolled", shared_step=8)
    for turn in range(1, 6):
        kernel["body"] += [
            {"result": f"near{turn}", "op": "math.i_add", "lhs": "near", "rhs": 128 * turn},
            {"result": f"to{turn}", "op": "memory.index", "base": "tile", "index": f"near{turn}"},
            {"op": "sync.sync", "scope": "Cube"},
            {"op": "memory.store", "ptr": f"to{turn}", "value": "item"},
        ]
    card = profile(blank, kernel).locator(".waste")
    expect(card.get_by_role("heading")).to_have_text("48 shared store wavefronts")
    expect(card.locator(".op")).to_have_count(4)
    expect(card).to_contain_text("and 2 more ops")


def test_a_sample_of_a_large_launch_is_called_an_estimate(blank):
    blank.load(strided("sampled"))
    blank.field("Cubes in x").fill("1000")
    blank.field("Contents of x").select_option("zeros")
    blank.field("Size of x").fill("2048 x 2048")
    blank.set_option("#run-options", "sample", "4")
    blank.run("Profile", "profile")
    report = blank.page.locator("#profile")
    expect(report).to_contain_text("An estimate, from 4 of 1,000 cubes.")
    expect(report.locator(".figures div", has_text="Sectors").locator("b")).to_have_text("4,000")
    expect(report).to_contain_text("No access wastes a sector or has a bank conflict.")


def test_a_sampled_run_that_is_stopped_has_no_profile_and_shows_its_finding(blank):
    blank.load(strided("stopped", shared_step=64))
    blank.field("Cubes in x").fill("1000")
    blank.field("Contents of x").select_option("zeros")
    blank.field("Size of x").fill("2048 x 2048")  # More than Run takes.
    blank.set_option("#run-options", "sample", "4")
    blank.run("Profile", "profile")
    report = blank.page.locator("#profile")
    expect(report.locator(".banner:visible")).to_have_text("The run was stopped by 1 finding.")
    expect(report.locator(".finding h3")).to_have_text("out-of-bounds")
    expect(report.locator(".finding .picture")).to_contain_text("tile[1024], of 1,024 items")
    expect(blank.page.locator("#source .at-fault")).to_contain_text("memory.store")
