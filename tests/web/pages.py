"""Opens pages, and listens to what they log and fetch."""

import re

from tests.support.daemons import PATIENCE_SECONDS

WINDOW = {"width": 1440, "height": 900}
OFFLINE = "net::ERR_"
FAILURE_LOG = re.compile(rf"Failed to load resource: (?:the server responded with a status of (\d+)|({OFFLINE}))")


class Console:
    """A browser logs each failed request as an error, so a test lists the `refusals` that it brings about."""

    def __init__(self, origin, refusals=()):
        self.origin = origin
        self.refusals = refusals
        self.complaints = []

    def listen(self, page):
        page.on("console", self._on_message)
        page.on("request", self._on_request)
        page.on("pageerror", lambda fault: self._complain(f"{fault.message} {fault.stack}"))

    def _complain(self, complaint):
        print(complaint)  # A test that fails of its effects never gets to the list.
        self.complaints.append(complaint)

    def _on_message(self, message):
        failure = FAILURE_LOG.match(message.text)
        is_listed = failure and (failure[2] or int(failure[1])) in self.refusals
        is_due = is_listed and message.location["url"].startswith(f"{self.origin}/v1/")
        if message.type in ("error", "warning") and not is_due:
            self._complain(f"{message.text} at {message.location}")

    def _on_request(self, request):
        if not request.url.startswith((f"{self.origin}/", f"blob:{self.origin}/", "data:")):
            self._complain(f"a request to {request.url}")


def open_page(context, console, path="/", script=None):
    page = context.new_page()
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.set_viewport_size(WINDOW)
    console.listen(page)
    if script:
        page.add_init_script(script)
    page.goto(console.origin + path)
    return page
