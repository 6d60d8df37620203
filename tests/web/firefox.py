"""The system's Firefox, driven by WebDriver BiDi. Playwright needs its own build, or commands that an ESR lacks."""

import json
from itertools import count

from websockets.sync.client import connect

from tests.support.daemons import LONG_PAUSE_SECONDS, PATIENCE_SECONDS, Daemon, eventually, free_port

KEYS = {"Control": "\ue009", "Enter": "\ue006", "Tab": "\ue004", "End": "\ue010", "Home": "\ue011", "Left": "\ue012"}


class Firefox(Daemon):
    def __init__(self, program, folder):
        self.port = free_port()
        (folder / "profile").mkdir()
        flags = ["--headless", "--no-remote", "--profile", folder / "profile", "--remote-debugging-port", self.port]
        super().__init__([program, *flags, "--window-size", "1440,900"], folder, {"HOME": str(folder)})

    def is_ready(self):
        return "WebDriver BiDi listening" in self.log

    def connect(self):
        return connect(f"ws://127.0.0.1:{self.port}/session", proxy=None, open_timeout=PATIENCE_SECONDS)


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._numbers = count(1)
        self.errors = []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def open(self, address):
        self._send("browsingContext.navigate", context=self._context, url=address, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", context=self._context, wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        answer = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    def click(self, selector, text=""):
        self.evaluate(f"{_first(selector, text)}.click()")

    def focus(self, selector):
        self.evaluate(f"{_first(selector)}.focus()")

    def expect(self, selector, text=""):
        eventually(lambda: self.evaluate(f"Boolean({_first(selector, text)})"), (selector, text), LONG_PAUSE_SECONDS)

    def press(self, *chords):
        """Each is a key's name or a character, perhaps after `Control+`."""
        actions = []
        for chord in chords:
            keys = [KEYS.get(name, name) for name in chord.split("+")]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        self._send("input.performActions", context=self._context, actions=[keyboard])

    def _send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_SECONDS))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


def _first(selector, text=""):
    parts = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return f"{parts}.find((part) => part.textContent.includes({json.dumps(text)}))"
