"""What a user does on the explorer's page. Every step waits for a state of the page, never for a time."""

import json
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.web.pages import WINDOW, Console, open_page

TEXTS = ["listing", "cuda", "ptx", "sass"]
MAY_WITHHOLD_SASS = """{
    const send = fetch;
    const isHeld = (request) => window.withholdsSass && request.body?.includes('"outputs":["sass"');
    window.fetch = (path, request) => (isHeld(request) ? new Promise(() => {}) : send(path, request));
}"""
SAVED = 'import("./web/explorer/page/saved.js").then(({ saved }) => saved())'
RESTORE = """async ([values, withholdsSass]) => {
    window.withholdsSass = withholdsSass;
    for (const part of document.querySelectorAll("details[open], dialog[open]")) part.close?.() ?? (part.open = false);
    document.getElementById("notice").replaceChildren();
    (await import("./web/explorer/page/saved.js")).restore(values);
}"""


def written(kernel):
    """As a person writes it, with each op of the body on a line of its own. The first op is on line 2."""
    head = json.dumps({name: value for name, value in kernel.items() if name != "body"})
    ops = ",\n".join(json.dumps(op) for op in kernel["body"])
    return f'{head[:-1]}, "body": [\n{ops}]}}'


class Explorer:
    def __init__(self, page, console=None):
        self.page = page
        self.console = console
        self.gets_sass = True
        self.editor = page.locator("#source [role=textbox][aria-label=Kernel]")
        self.envelope = page.locator("#envelope [role=textbox]")
        self.results = page.locator("#results")
        self.status = page.locator("#status")
        self.problems = page.locator("#problems li")
        self.notice = page.locator("#notice")
        self.target = page.locator("#settings").get_by_label("Target")

    def built(self, entry=""):
        if self.gets_sass:
            expect(self.page.locator("#status[data-state=done]")).to_contain_text(entry)
        else:
            expect(self.status).to_have_attribute("data-state", "mapping")
        return self

    def expect_refusals(self, *statuses):
        self.console.refusals = statuses

    def want_sass(self):
        self.page.evaluate("window.withholdsSass = false")
        self.gets_sass = True

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def choose(self, title):
        """Gives the page once the example has taken the place of the work."""
        self.page.locator("#show-gallery").click()
        opened = self.page.evaluate_handle("""async () => {
            const { opening } = await import("./web/explorer/state.js");
            return { done: new Promise((resume) => opening.onChange(() => resume())) };
        }""")
        self.page.locator("#gallery").get_by_text(title, exact=True).click()
        opened.evaluate("({ done }) => done")
        return self

    def paste(self, document, into=None):
        """By default outside the editor, where it opens as a document."""
        text = document if isinstance(document, str) else json.dumps(document)
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        (into or self.page.locator("#open")).press("Control+V")

    def load(self, kernel, launch=None):
        self.paste(written(kernel) if "body" in kernel else kernel)
        self.built(kernel.get("name", ""))
        if launch:
            self.paste(launch)
            expect(self.notice).to_have_text("Opened the pasted launch.")

    def drop(self, files):
        """`files` has the bytes of each, by name."""
        script = """(editor, files) => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            editor.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }"""
        self.editor.evaluate(script, [[name, list(data)] for name, data in files.items()])

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def resize(self, width):
        self.page.set_viewport_size(WINDOW | {"width": width})

    def set_option(self, menu, name, value):
        """`menu` selects the part of the page that has the menu."""
        self.page.locator(f"{menu} summary").click()
        control = self.page.locator(f"{menu} [name={name}]")
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(value)
        self.page.keyboard.press("Escape")

    def line(self, pane, text):
        return self.page.locator(f"#{pane} .cm-line", has_text=text)

    def lit(self, pane):
        return self.page.locator(f"#{pane} .cm-line.lit")

    def run(self, button="Run", panel="results"):
        """Gives the request, once its outcome is shown."""
        with self.page.expect_response("**/v1/run") as exchange:
            self.button(button).click()
        expect(self.page.locator(f"#{panel}")).not_to_have_attribute("data-state", "waiting")
        return exchange.value.request.post_data_json

    def refused(self):
        """Presses Run, and gives the list of why it did not."""
        self.page.locator("#start-run").click()
        expect(self.results).to_have_attribute("data-state", "refusal")
        return self.results.locator(".problems li")

    def values(self, buffer):
        return self.page.get_by_role("table", name=f"{buffer} after the run", exact=True).locator(
            "tbody td:not(:empty)"
        )

    def download(self, label):
        self.page.locator("#downloads summary").click()
        with self.page.expect_download() as started:
            self.page.locator("#downloads").get_by_role("button", name=label).click()
        return started.value.suggested_filename, Path(started.value.path()).read_bytes()

    def link(self):
        self.button("Copy link").click()
        expect(self.notice).to_contain_text("Copied a link")
        return "/#" + self.page.evaluate("navigator.clipboard.readText()").partition("#")[2]


class Reused:
    """One page for many tests. It is put back before each, and replaced after one that it complained in."""

    def __init__(self, context, origin):
        self._context = context
        self._origin = origin
        self._page = None

    @contextmanager
    def started(self, has_example):
        if not self._page:
            self._open()
        explorer = Explorer(self._page, self._console)
        explorer.gets_sass = has_example
        values = self._first if has_example else self._first | self._nothing
        self._page.bring_to_front()
        self._page.mouse.move(0, 0)
        self._page.evaluate(RESTORE, [values, not has_example])
        self._console.refusals = ()
        yield explorer
        self._page.unroute_all()
        if self._page.viewport_size != WINDOW:
            self._page.set_viewport_size(WINDOW)
        self._page.evaluate(RESTORE, [self._first | self._nothing, True])  # Or it would go on with this test's work.
        complaints = self._console.complaints
        if complaints:
            self._page.close()
            self._page = None
        assert complaints == []

    def _open(self):
        self._console = Console(self._origin)
        self._page = Explorer(open_page(self._context, self._console, script=MAY_WITHHOLD_SASS)).built().page
        self._first = self._page.evaluate(SAVED)
        self._nothing = {"kernel": {"text": ""}, "launch": self._first["launch"] | {"buffers": {}}}
