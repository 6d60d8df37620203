"""From a body, a file or a caller's text to JSON values. What is not JSON raises `KernelError`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NoReturn

from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, Diagnostic, KernelError, Place, quote, refusal

MAX_DEPTH = 100
"""Of a kernel's regions."""

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_MINUS_ZERO = re.compile(r"-0(?![.\d])")
_LONGEST_MATCH = 4


class _RepeatedFieldError(Exception):
    """The parser does not say where it is, so a second reading finds the place."""


def _bare_constant(text: str) -> NoReturn:
    raise ValueError(f'A bare {text} is not a number: write "NaN", "inf" or "-inf", with the quotes')


def parse(
    body: bytes | str, pointer: str = "", subject: str = "This", constant: Callable[[str], object] = _bare_constant
) -> object:
    """Unlike the faster parsers, this one keeps the sign of `-0` and goes as deep as a kernel may."""
    with reading_json(pointer, subject):
        text = body if isinstance(body, str) else decode(body)
        integer = _integer if _occurs(_MINUS_ZERO, "-", text) else None
        read = partial(json.loads, text, parse_int=integer, parse_constant=constant)
        try:
            value = read(object_pairs_hook=_object)
        except _RepeatedFieldError:
            repeats = _repeated_fields(read(object_pairs_hook=tuple), Place(pointer))
            first = list(islice(repeats, MAX_DIAGNOSTICS + 1))
            raise KernelError(first[:MAX_DIAGNOSTICS], len(first) > MAX_DIAGNOSTICS) from None
        if _occurs(_SURROGATE_ESCAPE, "\\", text):
            json.dumps(value, ensure_ascii=False).encode()  # Half a pair is not text: nothing could print it later.
        return value


def repeated_field(name: str, owner: Place) -> Diagnostic:
    """JSON libraries keep one of the values and say nothing, though the author may have meant the other."""
    message = f"The field {quote(name)} is given more than once. Keep one."
    return Diagnostic("duplicate-field", "error", message, owner.at(name).pointer)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _RepeatedFieldError
    return fields


def _repeated_fields(value: object, place: Place) -> Iterator[Diagnostic]:
    """Each object of `value` is a tuple of its pairs."""
    if isinstance(value, tuple):
        counts = Counter(name for name, _ in value)
        yield from (repeated_field(name, place) for name, count in counts.items() if count > 1)
    members = value if isinstance(value, tuple) else enumerate(value) if isinstance(value, list) else ()
    for step, member in members:
        if isinstance(member, tuple | list):
            yield from _repeated_fields(member, place.at(step))


def _occurs(pattern: re.Pattern[str], first: str, text: str) -> bool:
    """For a short pattern that starts with the character `first`. Finding that skips megabytes of base64 at once."""
    start = text.find(first)
    return start >= 0 and pattern.search(text, start, text.rfind(first) + _LONGEST_MATCH) is not None


def decode(body: bytes) -> str:
    return body.decode(json.detect_encoding(body))


@contextmanager
def reading_json(pointer: str = "", subject: str = "This") -> Iterator[None]:
    """Turn a JSON library's complaint into the user's."""
    try:
        yield
    except RecursionError:
        message = f"The JSON is nested too deeply. A kernel may nest {MAX_DEPTH} regions."
        raise refusal("too-deep", message, pointer) from None
    except UnicodeError as fault:
        raise refusal("not-json", f"{subject} is not Unicode text ({fault}). Save it as UTF-8.", pointer) from None
    except json.JSONDecodeError as fault:
        raise refusal("not-json", f"{subject} is not valid JSON. {_syntax_error(fault)}.", pointer) from None
    except ValueError as fault:
        cause = "An integer has thousands of digits" if "int_max_str_digits" in str(fault) else fault
        raise refusal("not-json", f"{subject} is not valid JSON. {cause}.", pointer) from None


def _syntax_error(fault: json.JSONDecodeError) -> str:
    """The parser says what it expected, which does not name the usual causes."""
    before, rest = fault.doc[: fault.pos].rstrip(), fault.doc[fault.pos :]
    place = f"line {fault.lineno}, column {fault.colno}"
    if not before and not rest:
        return "It is empty"
    if rest.startswith(("//", "/*", "#")):
        return f"Remove the comment at {place}"
    if rest.startswith("```"):
        return f"Remove the Markdown fence at {place}"
    if (before.endswith(",") and rest.startswith(("]", "}"))) or "trailing comma" in fault.msg:
        return f"Remove the comma after the last item, near {place}"
    return f"{fault.msg.removesuffix(' at')} at {place}"


def _integer(text: str) -> int | float:
    return -0.0 if text == "-0" else int(text)
