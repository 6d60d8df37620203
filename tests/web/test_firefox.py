"""A sample of the other tests in Firefox: the parts that lean most on what a browser does."""

import shutil

import pytest

from tests.web.firefox import Firefox, Tab

FIREFOX_NAMES = ("firefox-esr", "firefox")
EDITOR = "#source [role=textbox]"
OFFER = ".cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled) [aria-selected]"


@pytest.fixture
def tab(start, tmp_path):
    program = next(filter(None, map(shutil.which, FIREFOX_NAMES)), None)
    if not program:
        pytest.skip("Firefox is not installed")
    with start(Firefox(program, tmp_path)).connect() as socket:
        yield Tab(socket)


def choose(tab, title):
    tab.click("#show-gallery")
    tab.click("#gallery button", title)


def test_a_user_runs_edits_goes_back_and_reloads(tab, server):
    tab.open(server.url)
    tab.expect("#status[data-state=done]", "reduce_shared")
    tab.focus("[aria-label='Values of x']")
    tab.press("End", *", 45", "Enter")
    tab.expect("#results td", "100")

    choose(tab, "Race in CUDA C++")
    tab.expect("#source .at-fault", "+= partial")
    tab.expect("#status[data-state=done]", "block_sum")
    tab.focus(EDITOR)
    tab.press("Control+a", "Control+x")
    tab.expect("#problems", "Write a kernel here")
    tab.press("Control+v", "Control+Enter")
    tab.expect("#results:not(.stale) .finding", "race")
    tab.evaluate("history.back()")
    tab.expect("#results td", "100")

    choose(tab, "Blank kernel")
    tab.expect(EDITOR, '"name": "mine"')
    tab.focus(EDITOR)
    tab.press("Control+z")
    tab.expect(EDITOR, "reduce_shared")
    tab.press("Control+y")
    tab.expect(EDITOR, '"name": "mine"')

    tab.press("Control+End", *["Left"] * 3, *',{"o')
    tab.expect(OFFER, "op")
    tab.press("Enter", *"math.i_ad")
    tab.expect(OFFER, "math.i_add")
    tab.press("Enter", "i")
    tab.expect(OFFER, "i")
    tab.press("Tab", "2", "Tab", "}")
    tab.reload()
    tab.expect(EDITOR, ',{"op": "math.i_add", "lhs": "i", "rhs": 2}]}')
    tab.expect("#status[data-state=done]", "mine")
    assert tab.errors == []
