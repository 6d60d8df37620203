"""The page passes over what a later server adds to its answers, and shows none of it as a success."""

import json

from playwright.sync_api import expect

from tests.support.kernels import EXAMPLES, example, launch, launch_of
from tests.support.later_release import NEW


def test_new_fields_and_names(explore, later):
    explorer = explore(origin=later.url)
    banner = explorer.page.locator("#results [role=status]")
    explorer.load(example("race"), launch_of("race"))
    expect(explorer.problems).to_have_class(["warning"])
    explorer.run()
    expect(explorer.page.locator("#results .finding.error h3")).to_have_text(NEW)
    expect(banner).to_contain_text(f"1 finding. It ran to its end on {NEW}")

    one_cube = json.loads((EXAMPLES / "transposes/tiled.launch").read_text()) | {"cube_count": [1, 1, 1]}
    explorer.load(example("tiled", "transposes"), one_cube)
    explorer.run("Profile", "profile")
    expect(explorer.page.locator("#profile .waste").first).to_contain_text("pad each row")
    expect(explorer.page.locator("#profile .waste svg")).to_have_count(0)

    later.edit = lambda answer: answer.update(status="skipped")
    explorer.load(example("scale"), launch())
    explorer.run()
    expect(banner).to_contain_text("No verdict. It ended as skipped")
    expect(banner).to_have_class("banner warning")
