"""The page as a whole: links, tokens, the keyboard, themes, widths, users' text, and the wheel."""

import base64
import json
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import daemons
from tests.support.kernels import example, launch_of
from tests.web.explorer import Explorer

MARKUP = "<img src=x><b id=bold>&amp;"


def link_to(state):
    return "/#v1=" + base64.urlsafe_b64encode(zlib.compress(json.dumps(state).encode())).decode().rstrip("=")


def test_a_link_restores_the_whole_state(explorer, explore):
    explorer.paste(example("saxpy_cubecl_0_11"))
    explorer.target.select_option("sm_89")
    explorer.set_option("#settings", "fast_math", True)
    explorer.built("for sm_89")
    explorer.page.locator("#pane-choice").get_by_text("Listing").click()
    explorer.page.get_by_role("tab", name="Compare").click()
    explorer.page.get_by_role("region", name="Side B").get_by_label("Target").select_option("sm_100")
    explorer.page.locator("#compare .chips").get_by_text("PTX").click()
    explorer.page.locator("#launch-fields select").first.select_option("random")
    explorer.field("Value of f32_0").fill("0.25")
    explorer.set_option("#run-options", "device", "simulator")
    request = explorer.run()

    restored = explore(explorer.link())
    expect(restored.page.locator("#results table")).to_have_text(
        explorer.page.locator("#results table").all_text_contents()
    )
    assert restored.run() == request
    restored.page.get_by_role("tab", name="Compare").click()
    expect(restored.page.get_by_role("region", name="Side B").get_by_label("Target")).to_have_value("sm_100")
    expect(restored.page.locator("#compare [aria-pressed=true]")).to_have_text("PTX")
    expect(restored.page.locator("#pane-choice [aria-pressed=false]")).to_have_text("Listing")


def test_a_link_of_version_1_still_opens(explorer):
    def follow(kernel, buffers, **changes):
        launch = {"cubeCount": ["1"] * 3, "buffers": buffers, "scalars": {"factor": "3", "old": "2"}, "info": ""}
        state = {
            "kernel": kernel,
            "settings": {"target": "sm_80", "options": {}},
            "otherSettings": {"target": "sm_90", "options": {"fma": False}},
            "launch": launch,
            "runOptions": {"device": "auto", "schedules": "", "seed": "", "sample": "", "validate": False},
            "panes": ["ptx"],
            "compared": "sass",
            "tab": "results",
        }
        with explorer.page.expect_request("**/v1/run") as sent:
            explorer.page.evaluate("link => location.assign(link)", link_to(state | changes))
        return sent.value.post_data_json

    written = {"text": json.dumps(example("scale")), "envelope": "{}"}
    follow(written, [{"fill": "ones", "shape": "2"}])
    expect(explorer.values("x")).to_have_text(["3", "3"])
    follow(written, [{"fill": "ramp", "shape": "2,2", "more": '{"length":9}'}, {"fill": "ones"}])
    expect(explorer.field("Size of x")).to_have_value("2 x 2")
    expect(explorer.values("x")).to_have_text(["0", "3", "6", "9"])

    kernel = example("saxpy_cubecl_0_11") | {"mode": "unchecked"}
    fields = {name: value for name, value in kernel.items() if name != "text"}
    sent = follow({"text": kernel["text"], "envelope": json.dumps(fields)}, [{}, {"fill": "zeros", "length": "70"}])
    assert sent["kernel"] == kernel
    assert (sent["launch"]["buffers"][1], sent["launch"]["scalars"]) == ({"length": 70}, {"f32_0": 1})


def test_a_damaged_link_says_so_and_the_page_still_works(explore):
    explorer = explore(link_to({"kernel": "x" * 99})[:-9])
    for link in [link_to({"kernel": 5}), "/#v3=abc", link_to({"kernel": 5}).replace("v1", "v2")]:
        expect(explorer.notice).to_contain_text("This link is cut short, damaged, or from a newer release")
        explorer.button("Dismiss").click()
        expect(explorer.notice).to_be_empty()
        explorer.page.evaluate("link => location.assign(link)", link)
    expect(explorer.notice).to_contain_text("This link is cut short")
    explorer.built()


def test_it_asks_for_a_token_until_one_is_right_and_keeps_it_out_of_links(visit, serve):
    page = visit(origin=serve("--token", "let-me-in").url, refusals=[401])
    dialog = page.get_by_role("dialog", name="This service wants a token")
    dialog.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_have_text("The service refused that token.")
    dialog.get_by_label("Token").fill("let-me-in ")
    page.keyboard.press("Enter")
    explorer = Explorer(page).built()
    assert explorer.download("Cubin")[1].startswith(b"\x7fELF")
    assert b"let-me-in" not in zlib.decompress(base64.urlsafe_b64decode(explorer.link().removeprefix("/#v2=") + "=="))
    page.reload()
    explorer.built()


def test_it_works_by_keyboard_alone(explorer):
    page = explorer.page
    page.locator("h1").click()

    def tab_to(locator):
        for _ in range(60):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {locator}")

    tab_to(explorer.button("Examples"))
    page.keyboard.press("Enter")
    tab_to(page.locator("#gallery button", has_text="The smallest"))
    page.keyboard.press("Enter")
    explorer.built("scale_kernel")
    tab_to(explorer.editor)
    tab_to(explorer.field("Value of factor"))
    page.keyboard.type("4")
    page.keyboard.press("Enter")
    expect(explorer.values("x")).to_have_text(["4", "8", "12"])

    width = explorer.editor.bounding_box()["width"]
    tab_to(page.get_by_role("separator"))
    page.keyboard.press("ArrowRight")
    assert explorer.editor.bounding_box()["width"] > width
    page.keyboard.press("ArrowLeft")
    tab_to(page.get_by_role("tab", name="Results"))
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    tab_to(page.get_by_role("textbox", name="Listing", exact=True))
    page.keyboard.press("ArrowDown")
    expect(explorer.lit("source")).to_contain_text("AbsolutePos")


def test_the_theme_follows_the_system_until_it_is_chosen(explore):
    explorer = explore()

    def is_dark():
        style = explorer.page.locator("#kernel").evaluate("pane => ({ ...getComputedStyle(pane) })")
        paper, ink = (sum(map(int, re.findall(r"\d+", style[part]))) for part in ("backgroundColor", "color"))
        assert abs(paper - ink) > 500
        return paper < ink

    for scheme in ("light", "dark"):
        explorer.page.emulate_media(color_scheme=scheme)
        expect(explorer.button("Dark theme")).to_have_attribute("aria-pressed", json.dumps(scheme == "dark"))
        assert is_dark() == (scheme == "dark")
    for scheme in ("dark", "light"):
        explorer.page.emulate_media(color_scheme=scheme)
        explorer.button("Dark theme").click()
        explorer.page.reload()
        explorer.built()
        assert is_dark() == (scheme == "light")
    explorer.page.evaluate("localStorage.clear()")


def test_nothing_sticks_out_of_a_narrow_window(explorer):
    explorer.resize(360)
    page = explorer.page
    explorer.choose("Race")
    expect(page.locator(".finding")).to_be_in_viewport()
    for name, last in {"Code": "#sass", "Compare": ".opcodes", "Results": ".buffer"}.items():
        page.get_by_role("tab", name=name).click()
        expect(page.locator(last)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for menu in ("#settings details", "#downloads", "#run-options"):
        page.locator(f"{menu} summary").click()
        expect(page.locator(f"{menu} > div")).to_be_in_viewport(ratio=0.99)
        page.keyboard.press("Escape")


def test_a_users_text_stays_text(blank):
    blank.expect_refusals(422)
    page = blank.page
    text = json.dumps(example("race")).replace('"x"', f'"{MARKUP}"').replace('"staged"', f'"{MARKUP}2"')
    kernel = json.loads(text)
    kernel["body"].append({"op": "cube.printf", "format_string": MARKUP})
    blank.load(kernel, launch_of("race"))
    blank.run()
    for part in ("#source", "#launch", ".finding p", ".picture", "#results pre", ".buffer h3"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    blank.paste(kernel | {"body": [{"op": MARKUP}]})
    expect(blank.problems).to_contain_text(MARKUP)
    expect(page.locator("main img, #bold")).to_have_count(0)


def test_the_policy_allows_only_the_services_own_files(server):
    policies = [server.http.get("/").headers["Content-Security-Policy"] for _ in range(2)]
    rules = dict(rule.split(" ", 1) for rule in policies[0].split("; "))
    assert (rules["default-src"], rules["script-src"], rules["connect-src"]) == ("'none'", "'self'", "'self'")
    assert rules["require-trusted-types-for"] == "'script'"
    assert "unsafe" not in policies[0]
    assert policies[0] != policies[1]  # A nonce serves once.


def test_both_pages_work_from_an_installed_wheel(visit, start, tmp_path):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    installed = tmp_path / "installed"
    install = ["uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", installed]
    subprocess.run([*install, Path(__file__).parents[2]], check=True, capture_output=True)
    (installed / "cubekiln.parts/app/web/installed.txt").touch()
    server = start(daemons.Server(tmp_path, "--workers", 1, env={"PYTHONPATH": str(installed)}))
    assert server.http.get("/web/installed.txt").is_success
    assert "CodeMirror" in server.http.get("/web/vendor/editor.js").text.partition("\n")[0]
    assert "@codemirror/view" in server.http.get("/web/vendor/LICENSES.txt").text

    explorer = Explorer(visit(origin=server.url)).built()
    explorer.run()
    expect(explorer.values("sums")).to_have_text(["55"])
    explorer.page.get_by_role("link", name="API docs").click()
    expect(explorer.page.locator(".opblock[id$='-compile_kernel']", has_text="/v1/compile")).to_be_visible()
