"""One browser for all of these tests. Each test gets a profile of its own, and fails on a console error or a request to
another host."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.daemons import PATIENCE_SECONDS
from tests.web.explorer import Explorer

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
REFUSAL_LOG = re.compile(r"Failed to load resource: the server responded with a status of (\d+)")


@pytest.fixture(scope="package")
def browser():
    chromium = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    if not chromium:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, server):
    """Opens a page. A browser logs each 4xx answer as an error, so a test lists the `refusals` that it brings about."""
    contexts = []
    complaints = []

    def open_page(path="/", origin=server.url, refusals=(), script=None, **options):
        def on_console(message):
            refusal = REFUSAL_LOG.match(message.text)
            is_due = refusal and int(refusal[1]) in refusals and message.location["url"].startswith(f"{origin}/v1/")
            if message.type in ("error", "warning") and not is_due:
                complaints.append(f"{message.text} at {message.location}")

        def on_request(request):
            if not request.url.startswith((f"{origin}/", f"blob:{origin}/", "data:")):
                complaints.append(f"a request to {request.url}")

        options = {"viewport": {"width": 1440, "height": 900}} | options
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        context.on("console", on_console)
        context.on("request", on_request)
        context.on("weberror", lambda fault: complaints.append(fault.error.stack))
        if script:
            context.add_init_script(script)
        page = context.new_page()
        page.goto(origin + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def explore(visit):
    return lambda *path, **options: Explorer(visit(*path, **options)).built()


@pytest.fixture
def explorer(explore):
    return explore()
