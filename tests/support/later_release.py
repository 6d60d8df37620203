"""A real server behind a proxy that answers as a later release might: with more fields, and more names."""

import io
import json
import zipfile
from http.server import BaseHTTPRequestHandler

from cubekiln.wire import binary
from tests.support.threaded_http import ThreadedHttp

NEW = "novel"
LISTS = ("outputs", "devices", "formats", "targets", "checks", "limited_by")
MAPS = ("counts", "totals", "limits", "links", "elements")
DESCRIPTIVE = ("cache", "device", "limited_by", "space", "severity", "code", "action", "counter", "abi", "state")
"""The enums whose value changes nothing that a client must do."""


def grown(value, name=""):
    """Each object gets a field, each list and map of names an entry, and each descriptive enum a new value."""
    if isinstance(value, list):
        return [*value, NEW] if name in LISTS else [grown(item) for item in value]
    if not isinstance(value, dict):
        return NEW if name in DESCRIPTIVE and value is not None else value
    if name in MAPS:
        return value | {NEW: next(iter(value.values()), 1)}
    fields = {field: grown(each, field) for field, each in value.items()}
    if "count" in fields and "kind" in fields:  # A finding or a warning.
        fields["kind"] = NEW
    if fields.get("diagnostics") == []:
        fields["diagnostics"] = [{"code": NEW, "severity": NEW, "message": "A remark.", "pointer": ""}]
    return fields | {NEW: {"list": [None]}}


def grown_archive(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            if name.endswith("/manifest.json"):
                new.writestr(name, json.dumps(grown(json.loads(old.read(name)))))
                new.writestr(name.replace("manifest.json", f"{NEW}/file"), "")
            else:
                new.writestr(name, old.read(name))
    return packed.getvalue()


class LaterRelease(ThreadedHttp):
    def __init__(self, server):
        self.edit = lambda answer: None
        """Changes each JSON answer further, in place."""
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = server.http.request(self.command, self.path, content=body)
                content = proxy._changed(self.path, answer)
                self.send_response(answer.status_code)
                self.send_header("Content-Type", answer.headers.get("Content-Type", "text/plain"))
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = relay  # noqa: N815 - the library's names

            def log_message(self, *_):
                pass

        super().__init__(Handler)
        self.url = f"http://127.0.0.1:{self.listener.server_port}"

    def _changed(self, path, answer):
        if path.endswith("/archive"):
            return grown_archive(answer.content)
        if binary.is_binary(answer.content):
            parts, attachment = binary.split(answer.content), binary.Attachment()
            attachment.add(parts.attachment)
            return attachment.body(self._changed_json(bytes(parts.json)))
        if not path.startswith("/v1/") or "json" not in answer.headers["Content-Type"]:
            return answer.content
        return self._changed_json(answer.content)

    def _changed_json(self, text):
        document = grown(json.loads(text))
        self.edit(document)
        return json.dumps(document).encode()
