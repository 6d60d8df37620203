"""One browser for all of these tests, and one open explorer for most.

A test fails on a console error, or a request to another host.
"""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.daemons import PATIENCE_SECONDS
from tests.web.explorer import Explorer, Reused
from tests.web.pages import Console, open_page

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = ["--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"]
"""An emulated GPU, and the hidden pages behind each window's address bar, would double the cost of opening a page."""


@pytest.fixture(scope="package")
def browser():
    chromium = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if not chromium:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield launched.new_context(permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True)


@pytest.fixture
def visit(browser, server):
    """Opens a page of the test's own. That costs as much as several tests on the shared one."""
    opened = []

    def open_one(path="/", origin=server.url, refusals=(), **options):
        console = Console(origin, refusals)
        opened.append((open_page(browser, console, path, **options), console))
        return opened[-1][0]

    yield open_one
    for page, _ in opened:
        page.close()
    assert [complaint for _, console in opened for complaint in console.complaints] == []


@pytest.fixture
def explore(visit):
    return lambda *path, **options: Explorer(visit(*path, **options)).built()


@pytest.fixture(scope="package")
def reused(browser, server):
    return Reused(browser, server.url)


@pytest.fixture
def explorer(reused):
    """With the first example, as a new user finds it."""
    with reused.started(has_example=True) as started:
        yield started.built()


@pytest.fixture
def blank(reused):
    """With no kernel. It never gets the SASS and the map, which cost the service far more than all the rest."""
    with reused.started(has_example=False) as started:
        yield started
