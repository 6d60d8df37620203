"""The caller's kernels and launches, as JSON."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cubekiln.client import source_files
from cubekiln.core.diagnostics import KernelError, refusal
from cubekiln.core.documents import parse
from cubekiln.core.record import plain

Document = Mapping[str, Any] | str | bytes | os.PathLike[str]
"""A JSON object, its text, or the path of a file that holds one."""

_NON_FINITE = {"NaN": "NaN", "Infinity": "inf", "-Infinity": "-inf"}
_MOST_NAME_CHARS = 255
_MOST_PATH_CHARS = 4095
_BYTE_ORDER_MARK = "\ufeff"


def read(document: Document, pointer: str) -> Any:
    """Its plain JSON value. Python's infinities and NaN become the strings that the service takes."""
    argument = f"`{pointer.lstrip('/')}`"
    if not isinstance(document, Mapping | str | bytes | os.PathLike):
        raise TypeError(f"{argument} is a dict, JSON text or a file's path. It is a {type(document).__name__}.")
    subject = path_of(document) or f"The text given as {argument}"
    text = _text_of(document)
    try:
        value = parse(text, pointer, str(subject), _NON_FINITE.__getitem__)
    except KernelError as fault:
        if fault.diagnostics[0].code == "duplicate-field":
            raise
        is_cubecls = isinstance(text, str) and "builtin.func" in text
        is_foreign = isinstance(text, str) and ("__global__" in text or ".entry" in text)
        language = "CubeCL's text" if is_cubecls else "CUDA or PTX"
        remedy = f" {language} goes in the `text` of an object that has a `format`." if is_cubecls or is_foreign else ""
        raise refusal("not-json", fault.diagnostics[0].message + remedy, pointer) from None
    if not isinstance(value, dict):
        raise refusal("invalid-value", f"{subject} must hold a JSON object.", pointer)
    return value


def path_of(document: Document) -> Path | None:
    """None for a dict or a text."""
    if isinstance(document, Mapping | bytes) or (isinstance(document, str) and _is_text(document)):
        return None
    return Path(document)


def _is_text(string: str) -> bool:
    """It starts as JSON does, or has lines, or is too long for a name. And no file is called that."""
    is_too_long = len(string) > _MOST_PATH_CHARS or any(len(name) > _MOST_NAME_CHARS for name in string.split("/"))
    looks_like_text = string.lstrip(f"{_BYTE_ORDER_MARK} \t").startswith(("{", "[")) or "\n" in string or is_too_long
    return looks_like_text and not os.path.lexists(string)


def _text_of(document: Document) -> str | bytes:
    if isinstance(document, Mapping):
        return json.dumps(document, default=plain)
    if isinstance(document, bytes):
        return document
    if isinstance(document, str) and _is_text(document):
        return document.removeprefix(_BYTE_ORDER_MARK)
    return Path(document).read_bytes()


def frozen_kernel(kernel: Document, entry: str | None) -> bytes:
    """Its JSON as it is now, whatever the caller does to a dict later. A `.cu` or `.ptx` file is taken as it is."""
    path = path_of(kernel) if isinstance(kernel, str | os.PathLike) else None
    value = source_files.kernel_in(path) if path and source_files.is_source(path) else read(kernel, "/kernel")
    return json.dumps(value if entry is None else value | {"entry": entry}).encode()
