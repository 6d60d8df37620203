"""What a request costs, by the rules of NVIDIA's profiler. A row has an address for each lane, or `IDLE`."""

from typing import Literal, NamedTuple

import numpy as np

from app.simulator.numerics.arrays import Array
from ir.limits import PLANE_DIM

IDLE = -1
SECTOR_BYTES = 32
BANK_BYTES = 4
BANKS = 32
_LANES = np.arange(PLANE_DIM)


class Shape(NamedTuple):
    """All that a request's cost depends on, besides its addresses."""

    space: Literal["global", "shared"]
    action: Literal["load", "store", "atomic"]
    size: int
    is_of_tiles: bool = False


class Costs(NamedTuple):
    actual: Array
    ideal: Array


def costs(shape: Shape, rows: Array) -> Costs:
    """Sectors, wavefronts, or for an atomic the turns that lanes take."""
    if shape.action == "atomic":
        return Costs((rows != IDLE).sum(axis=1), _are_new(np.sort(rows, axis=1)).sum(axis=1))
    if shape.space == "global":
        ordered = np.sort(rows, axis=1)
        used_bytes = _are_new(ordered).sum(axis=1) * shape.size
        return Costs(_are_new(ordered // SECTOR_BYTES).sum(axis=1), -(-used_bytes // SECTOR_BYTES))
    width = max(shape.size, BANK_BYTES)
    group = BANKS * BANK_BYTES // width
    alone = _wavefronts(rows, width, group)
    if shape.action == "store" or shape.is_of_tiles or width == BANK_BYTES:
        return alone
    are_paired = _all_agree(rows, 1) | _all_agree(rows, 2)
    paired = _wavefronts(rows, width, 2 * group)
    return Costs(*(np.where(are_paired, *both) for both in zip(paired, alone, strict=True)))


def _are_new(ordered: Array) -> Array:
    """The first of each value in a sorted row, but for idle lanes."""
    return np.not_equal(np.diff(ordered, axis=1, prepend=IDLE), 0)


def _all_agree(rows: Array, distance: int) -> Array:
    partners = rows[:, _LANES ^ distance]
    return np.asarray(((rows == partners) | (rows == IDLE) | (partners == IDLE)).all(axis=1))


def _wavefronts(rows: Array, width: int, group: int) -> Costs:
    """Each run of `group` lanes takes as many as the distinct words that it needs from one bank."""
    words = np.sort((rows // width).reshape(-1, group), axis=1)
    banks = BANKS * BANK_BYTES // width
    places = np.arange(len(words))[:, None] * banks + words % banks
    busiest = np.bincount(places[_are_new(words)], minlength=len(words) * banks).reshape(-1, banks).max(axis=1)
    by_request = busiest.reshape(len(rows), -1)
    return Costs(by_request.sum(axis=1), (by_request > 0).sum(axis=1))
