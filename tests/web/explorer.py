"""What a user does on the explorer's page. Every step waits for a state of the page, never for a time."""

import json
from pathlib import Path

from playwright.sync_api import expect

TEXTS = ["listing", "cuda", "ptx", "sass"]


def written(kernel):
    """As a person writes it, with each op of the body on a line of its own. The first op is on line 2."""
    head = json.dumps({name: value for name, value in kernel.items() if name != "body"})
    ops = ",\n".join(json.dumps(op) for op in kernel["body"])
    return f'{head[:-1]}, "body": [\n{ops}]}}'


class Explorer:
    def __init__(self, page):
        self.page = page
        self.editor = page.get_by_role("textbox", name="Kernel", exact=True)
        self.status = page.locator("#status")
        self.problems = page.locator("#problems li")
        self.notice = page.locator("#notice")
        self.target = page.locator("#settings").get_by_label("Target")

    def built(self, entry=""):
        expect(self.page.locator("#status[data-state=done]")).to_contain_text(entry)
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def choose(self, title):
        self.button("Examples").click()
        self.page.locator("#gallery").get_by_text(title, exact=True).click()

    def paste(self, document):
        text = document if isinstance(document, str) else json.dumps(document)
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.editor.press("Control+V")

    def load(self, kernel, launch=None):
        self.paste(written(kernel))
        self.built(kernel["name"])
        if launch:
            self.paste(launch)
            expect(self.notice).to_have_text("Opened the pasted launch.")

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
