"""Between NumPy's arrays and the elements of a kernel's buffers. An array has a pair's two values in two items."""

import numbers
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from cubekiln.core.diagnostics import Invalid
from cubekiln.core.elements import ELEMENTS, Element, Kind
from cubekiln.launch import values
from cubekiln.wire.binary import Bytes

Array = NDArray[Any]


class MisfitError(ValueError):
    """The message goes on from the name of a buffer."""


def dtype_of(element: Element) -> np.dtype[Any]:
    return np.dtype(element.dtype if values.is_numpys_own(element) else getattr(ml_dtypes, element.dtype))


def element_of(dtype: np.dtype[Any]) -> Element:
    for element in ELEMENTS.values():
        if element.dtype == dtype.name:
            return element
    raise MisfitError(f"holds numbers, and its array holds {dtype}.")


def is_small_float(dtype: np.dtype[Any]) -> bool:
    return any(element.dtype == dtype.name and not values.is_numpys_own(element) for element in ELEMENTS.values())


def bytes_of(array: Array, element: Element) -> bytes:
    """An array of another type is converted. Floats round, and any other change of a value raises `MisfitError`."""
    if array.dtype == dtype_of(element) and not element.is_pair:
        return array.tobytes()
    given = (array.astype(np.float64) if is_small_float(array.dtype) else array).ravel()
    if given.dtype.kind not in "biufc":
        raise MisfitError(f"holds {element.name}, and its array holds {array.dtype}.")
    if given.dtype.kind == "c" and element.kind is not Kind.COMPLEX:
        raise MisfitError(f"holds {element.name}, and its array holds complex numbers.")
    with np.errstate(all="ignore"):
        return _float_bytes(given, element) if element.format else _integer_bytes(given, element)


def view_of(array: Array, element: Element) -> Bytes:
    """As `bytes_of`, but with no copy of an array that has those bytes already."""
    if array.dtype == dtype_of(element) and not element.is_pair:
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return bytes_of(array, element)


def array_of(contents: list[Any] | Bytes, element: Element) -> Array:
    """From an answer's values or bytes. It is flat, and may be written to."""
    dtype = dtype_of(element)
    if isinstance(contents, list):
        listed = np.array(contents, dtype=object)
        if element.format is None:
            return listed.astype(dtype)
        reals = listed.astype(np.float64)
        return (reals.view(np.complex128) if element.kind is Kind.COMPLEX else reals).astype(dtype)
    if element.is_pair:
        return values.stored_values(contents, element).view(dtype)
    return np.frombuffer(contents, dtype, len(contents) // dtype.itemsize).copy()


def plain_number(value: Any) -> Any:
    """One of Python's or NumPy's, as a launch has it: JSON lacks complex numbers, and floats that are not finite."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        value = [value.real, value.imag]
    if isinstance(value, list | tuple):
        return [plain_number(part) for part in value]
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        return values.real_for_json(float(value))  # `tolist` leaves a long double as it is.
    return value


def _integer_bytes(given: Array, element: Element) -> bytes:
    if (lost := given[~_fits(given, *values.integer_range(element))]).size:
        raise _cannot_hold(element, lost[0])
    return given.astype(element.dtype).tobytes()


def _float_bytes(given: Array, element: Element) -> bytes:
    is_complex = element.kind is Kind.COMPLEX
    parts = 2 if is_complex else 1
    wide = given.astype(np.complex128 if is_complex else np.float64)
    if (lost := given[np.isinf(wide) != np.isinf(given)]).size:  # A long double may pass the largest f64.
        raise _cannot_hold(element, lost[0])
    try:
        data = values.encode_reals(wide.view(np.float64), element)
    except Invalid as fault:
        raise _cannot_hold(element, given[int(fault.steps[0]) // parts]) from None
    if given.dtype.kind in "iu":  # A float is expected to round. An integer that does was saved with the wrong type.
        stored = values.decode_reals(data, element)[::parts]
        limits = np.iinfo(given.dtype)
        is_changed = ~_fits(stored, limits.min, limits.max) | (stored.astype(given.dtype) != given)
        if is_changed.any():
            change = f"the integer {given[is_changed][0]} to {stored[is_changed][0]:.0f}"
            raise MisfitError(f"holds {element.name}, which would round {change}. Give floats if that is meant.")
    return data


def _fits(given: Array, low: int, high: int) -> Array:
    """Whether each is an integer of that range. A float holds `high + 1` exactly, and may not hold `high`."""
    if given.dtype.kind == "b":
        return np.ones(given.shape, bool)
    if given.dtype.kind in "iu":
        return np.asarray((low <= given) & (given <= high))
    reals = given.astype(np.promote_types(given.dtype, np.float64))
    return np.asarray((float(low) <= reals) & (reals < float(high + 1)) & (reals == np.trunc(reals)))


def _cannot_hold(element: Element, value: object) -> MisfitError:
    return MisfitError(f"holds {element.name}, which cannot hold {value}.")
