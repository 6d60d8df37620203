"""Judges cases by a server's answers. Each check yields all that is wrong with one."""

import base64
import re
from collections.abc import Iterator

import httpx

from app.runtime.gpu.cases import expected_buffers, first_difference

_TIMEOUT_SECONDS = 600


class Judge:
    def __init__(self, url: str, options: dict) -> None:
        self._http = httpx.Client(base_url=url, timeout=_TIMEOUT_SECONDS)
        self._options = options

    def problems(self, case: dict) -> Iterator[str]:
        expect = case["expect"] or {}
        try:
            yield from self._of_code(case, expect)
            if expect.keys() & {"buffers", "finding", "warning"}:
                yield from self._of_run(case, expect)
        except httpx.HTTPStatusError as refusal:
            yield f"gets HTTP {refusal.response.status_code}: {refusal.response.text[:300]}"

    def _ask(self, route: str, case: dict, **fields) -> dict:
        given = {name: case[name] for name in ("kernel", "target") if name in case}
        return self._http.post(route, json={**given, "options": self._options, **fields}).raise_for_status().json()

    def _of_code(self, case: dict, expect: dict) -> Iterator[str]:
        outputs = ["ptx", "sass"] if "sass_lacks" in expect else ["ptx"]
        code = self._ask("/v1/compile", case, outputs=outputs)
        for output in outputs:
            if (pattern := expect.get(f"{output}_lacks")) and (found := re.search(pattern, code[output])):
                yield f"has {found[0]} in its {output}"
        if "most_ptx_lines" in expect and (lines := code["ptx"].count("\n")) > expect["most_ptx_lines"]:
            yield f"has {lines} lines of PTX"

    def _of_run(self, case: dict, expect: dict) -> Iterator[str]:
        asked = {name: case[name] for name in ("launch", "schedules") if name in case}
        run = self._ask("/v1/run", case, device="simulator", counters="counters" in expect, **asked)
        if "finding" in expect:
            yield from _unless_reported(expect["finding"], expect.get("line"), run["findings"])
        elif "warning" in expect:
            yield from _unless_reported(expect["warning"], expect.get("line"), run["warnings"])
        elif run["status"] != "ok" or run["findings"]:
            yield f"is {run['status']}, with the findings {_kinds(run['findings'])}"
        else:
            yield from _of_clean_run(run, case["launch"], expect)


def _unless_reported(kind: str, line: int | None, reports: list[dict]) -> Iterator[str]:
    accesses = [access for report in reports if report["kind"] == kind for access in report["accesses"]]
    if kind not in _kinds(reports):
        yield f"has no {kind}, only {_kinds(reports)}"
    elif line and not any(access.get("source") and access["source"]["line"] == line for access in accesses):
        yield f"does not blame line {line}"


def _of_clean_run(run: dict, launch: dict, expect: dict) -> Iterator[str]:
    before, after = ([base64.b64decode(each["data"]) for each in side["buffers"]] for side in (launch, run))
    for scratch in expect.get("ignore", ()):
        before[scratch] = after[scratch]
    if run["stdout"] != expect.get("stdout", run["stdout"]):
        yield f"prints {run['stdout']!r}"
    if difference := first_difference(after, expected_buffers(before, expect["buffers"])):
        yield difference
    if "warnings" in expect and _kinds(run["warnings"]) != expect["warnings"]:
        yield f"warns of {_kinds(run['warnings'])}, not {expect['warnings']}"
    for counter, wanted in expect.get("counters", {}).items():
        if (counted := run["counters"]["totals"][counter]) != wanted:
            yield f"counts {counted} {counter}, not {wanted}"


def _kinds(reports: list[dict]) -> list[str]:
    return sorted({report["kind"] for report in reports})
