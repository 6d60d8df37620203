"""Between numbers and the bytes of each element type. Every scalar and every array is rounded here."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cubekiln.core.diagnostics import Invalid, quote
from cubekiln.core.elements import Element, Kind
from cubekiln.core.record import LARGEST_EXACT_IN_JSON, integer_for_json
from cubekiln.launch import base64_text, floats
from cubekiln.wire.binary import Bytes
from cubekiln.wire.launches import Number

_DECIMAL = re.compile(r"-?[0-9]{1,40}")


def encode(values: Sequence[Number], element: Element) -> bytes:
    """A value that the type cannot hold raises `Invalid`, with its position."""
    if element.format is None:
        return _encode_integers(values, element)
    reals = np.array([_real(value, position) for position, value in enumerate(values)], np.float64)
    return encode_reals(reals, element)


def decode(data: Bytes, element: Element) -> list[Number]:
    if element.kind is Kind.BOOL:
        return [byte != 0 for byte in data]
    if element.format is None:
        return list(map(integer_for_json, np.frombuffer(data, element.dtype).tolist()))
    return [x if math.isfinite(x) else real_for_json(x) for x in decode_reals(data, element).tolist()]


def encode_reals(reals: NDArray[np.float64], element: Element) -> bytes:
    """Each is rounded once: to nearest, or up for `ue8m0`, as a cast does. Any other change raises `Invalid`."""
    stored = _store(reals, element)
    if (lost := np.flatnonzero(~_is_held(reals, stored, element))).size:
        raise _out_of_range(real_for_json(reals[lost[0]].item()), element, "Use a value that it can hold", int(lost[0]))
    return (stored[0::2] | stored[1::2] << 4 if element.is_pair else stored).tobytes()


def decode_reals(data: Bytes, element: Element) -> NDArray[np.float64]:
    return _load(stored_values(data, element), element)


def stored_values(data: Bytes, element: Element) -> NDArray[Any]:
    """One for each value: a float of NumPy's own, or else the bits of one."""
    stored = np.frombuffer(data, _storage(element))
    return np.stack([stored & 15, stored >> 4], axis=1).ravel() if element.is_pair else stored


def is_numpys_own(element: Element) -> bool:
    return element.kind is not Kind.MINIFLOAT and element.dtype != "bfloat16"


def integer_range(element: Element) -> tuple[int, int]:
    if element.kind is Kind.BOOL:
        return 0, 1
    limits = np.iinfo(element.dtype)
    return limits.min, limits.max


def real_for_json(real: float) -> float | str:
    if math.isfinite(real):
        return real
    return "NaN" if math.isnan(real) else str(real)


def from_base64(text: str, field: str) -> bytes:
    try:
        return base64_text.decode(text)
    except ValueError as error:
        raise Invalid("launch-base64", f"`{field}` must be standard base64 with padding: {error}.", field) from None


def _encode_integers(values: Sequence[Number], element: Element) -> bytes:
    low, high = integer_range(element)
    integers = []
    for position, value in enumerate(values):
        if isinstance(value, float):
            # A larger float may already have lost the digits that its author wrote.
            is_integer = value.is_integer() and abs(value) <= LARGEST_EXACT_IN_JSON
        else:
            is_integer = isinstance(value, int) or _is_decimal(value)
        if not is_integer or not low <= int(value) <= high:
            raise _out_of_range(value, element, f"Use an integer from {low} to {high}", position)
        integers.append(int(value))
    return np.array(integers, element.dtype).tobytes()


def _real(value: Number, position: int) -> float:
    is_text = isinstance(value, str) and value not in ("NaN", "inf", "-inf") and not _is_decimal(value)
    try:
        if not is_text and not isinstance(value, bool):
            return float(value)
    except OverflowError:
        raise Invalid("launch-value", "This integer is too large for any float. Use a smaller one.", position) from None
    except TypeError:
        pass
    message = f'Write a number here, not {quote(value)}. Only "NaN", "inf", "-inf" and integers may have quotes.'
    raise Invalid("launch-value", message, position)


def _is_decimal(value: object) -> bool:
    return isinstance(value, str) and _DECIMAL.fullmatch(value) is not None


def _storage(element: Element) -> str:
    return f"<{'f' if is_numpys_own(element) else 'u'}{math.ceil(element.value_bits / 8)}"


def _store(reals: NDArray[np.float64], element: Element) -> NDArray[Any]:
    codes: NDArray[Any] = reals
    if element.name == "ue8m0":
        codes = floats.encode_ue8m0(reals, round_up=True)
    elif not is_numpys_own(element):
        codes = floats.FloatCoding.of(element.name).encode(reals)
    with np.errstate(over="ignore"):
        return codes.astype(_storage(element))


def _load(stored: NDArray[Any], element: Element) -> NDArray[np.float64]:
    if element.name == "ue8m0":
        return floats.decode_ue8m0(stored)
    if not is_numpys_own(element):
        return floats.FloatCoding.of(element.name).decode(stored)
    with np.errstate(invalid="ignore"):
        return stored.astype(np.float64)


def _is_held(reals: NDArray[np.float64], stored: NDArray[Any], element: Element) -> NDArray[np.bool_]:
    """Whether storing each value did no more than round it."""
    assert element.format
    loaded = _load(stored, element)
    held: NDArray[np.bool_] = (np.isnan(loaded) == np.isnan(reals)) & (np.isinf(loaded) == np.isinf(reals))
    if element.name == "ue8m0":
        return held & ~(reals < 0)
    if not element.format.has_nan:  # It would take any larger value for its largest.
        return held & (np.abs(reals) <= element.format.largest)
    return held


def _out_of_range(value: Number, element: Element, remedy: str, position: int) -> Invalid:
    return Invalid("launch-value", f"{quote(value)} does not fit `{element.name}`. {remedy}.", position)
