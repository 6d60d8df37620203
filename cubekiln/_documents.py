"""The caller's kernels and launches, as JSON."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from cubekiln._errors import refusal

Document = Mapping[str, Any] | str | os.PathLike[str]
"""A JSON object, or the path of a file that holds one."""

_NON_FINITE = {"NaN": "NaN", "Infinity": "inf", "-Infinity": "-inf"}


def read(document: Document, pointer: str) -> Any:
    """Its plain JSON value. Python's infinities and NaN become the strings that the service takes."""
    if not isinstance(document, Mapping | str | os.PathLike):
        raise TypeError(f"`{pointer.lstrip('/')}` is a dict or a file's path. It is a {type(document).__name__}.")
    if isinstance(document, str) and document.lstrip().startswith("{"):
        raise TypeError("Give a dict or a file's path. For JSON text, call `json.loads` first.")
    text = json.dumps(document, default=_plain) if isinstance(document, Mapping) else Path(document).read_bytes()
    try:
        value = json.loads(text, parse_int=_integer, parse_constant=_NON_FINITE.__getitem__)
    except (ValueError, RecursionError) as fault:
        raise refusal("not-json", f"{document} is not valid JSON. {fault}.", pointer) from None
    if not isinstance(value, dict):
        raise refusal("invalid-value", f"{document} must hold a JSON object.", pointer)
    return value


def path_of(document: Document) -> Path | None:
    return None if isinstance(document, Mapping) else Path(document)


def frozen(document: Document, pointer: str) -> msgspec.Raw:
    """Its JSON as it is now, whatever the caller does to a dict later."""
    return msgspec.Raw(json.dumps(read(document, pointer)).encode())


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "tolist"):  # NumPy's arrays and scalars have it.
        raise TypeError(f"JSON cannot hold a {type(value).__name__}.")
    return value.tolist()


def _integer(text: str) -> int | float:
    return -0.0 if text == "-0" else int(text)
