"""An array of values has one entry for each lane, or just one entry when all lanes share it."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BYTE = np.dtype(np.uint8)
LOW_32_BITS = 0xFFFF_FFFF

P = ParamSpec("P")
R = TypeVar("R")


def replaceable(function: Callable[P, R]) -> Callable[P, R]:
    """For what the native engine cannot trace, and so has a twin of. A traced argument says which."""

    @wraps(function)
    def dispatch(*arguments: P.args, **named: P.kwargs) -> R:
        for argument in arguments:
            if twin_of := getattr(argument, "twin_of", None):
                return cast(R, twin_of(dispatch)(*arguments, **named))
        return function(*arguments, **named)

    return dispatch


def contiguous(values: Array) -> Array:
    """Ready for a view of another size. A traced array stays one."""
    return np.ascontiguousarray(values, like=values)


def unchanged(values: Array) -> Array:
    return values


def spread(values: Array, count: int) -> Array:
    """One entry for each lane."""
    return values if len(values) == count else values.repeat(count, axis=0)


def subset(values: Array, chosen: Array) -> Array:
    """The chosen lanes' values; a shared value stays shared."""
    return values if len(values) == 1 else values[chosen]


def partition(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, with the positions at which it occurs."""
    if len(keys) and (keys == keys[0]).all():
        yield int(keys[0]), np.arange(len(keys))
    elif len(keys):
        order = np.argsort(keys, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield int(keys[positions[0]]), positions


def run_starts(keys: Array) -> Array:
    """Which entries differ from the one before."""
    starts = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def as_bytes(rows: Array) -> Array:
    return np.ascontiguousarray(rows).view(np.uint8)
