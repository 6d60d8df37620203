"""A field that is unknown where it stands may belong in another part of the request."""

from collections.abc import Iterable
from dataclasses import fields, replace

from app.models.requests import CompileOptions, CompileRequest, RunRequest
from cubekiln.core.diagnostics import Diagnostic
from cubekiln.wire.launches import Launch

_KERNEL_FIELDS = (
    "format",
    "name",
    "cube_dim",
    "cluster_dim",
    "mode",
    "address_type",
    "params",
    "body",
    "text",
    "entry",
    "headers",
)
_HOMES = {
    **{field.name: "/launch" for field in fields(Launch)},
    **dict.fromkeys(_KERNEL_FIELDS, "/kernel"),
    **dict.fromkeys(CompileOptions.model_fields, "/options"),
    **dict.fromkeys([*CompileRequest.model_fields, *RunRequest.model_fields], ""),
}
_PARTS = {
    "": "at the top of the request, beside `kernel`",
    "/kernel": "inside `kernel`",
    "/launch": "inside the `launch` of a run",
    "/options": "inside `options`",
}


def with_homes(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [_with_home(diagnostic) if diagnostic.code == "unknown-field" else diagnostic for diagnostic in diagnostics]


def _with_home(diagnostic: Diagnostic) -> Diagnostic:
    part, _, field = diagnostic.pointer.rpartition("/")
    home = _HOMES.get(field, part)
    if part not in _PARTS or home == part:
        return diagnostic
    return replace(diagnostic, message=f"`{field}` is not a field here. Move it: it belongs {_PARTS[home]}.")
