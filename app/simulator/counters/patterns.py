"""Costs each distinct pattern of addresses once. Most planes have the same one, and most batches those of the last."""

import numpy as np

from app.simulator.counters.costs import IDLE, SECTOR_BYTES, Costs, Shape, costs
from app.simulator.machine.threads import WARP
from app.simulator.numerics.arrays import Array

_MIXERS = np.random.default_rng(0).integers(2**62, size=WARP) | 1


class CostsByPattern:
    def __init__(self) -> None:
        self._latest: dict[Shape, tuple[bytes, Costs]] = {}

    def of(self, shape: Shape, rows: Array) -> Costs:
        hashes, firsts, which = np.unique(_hashes(rows), return_index=True, return_inverse=True)
        patterns = hashes.tobytes()
        if shape not in self._latest or self._latest[shape][0] != patterns:
            self._latest[shape] = patterns, costs(shape, rows[firsts])
        actual, ideal = self._latest[shape][1]
        return Costs(actual[which], ideal[which])


def _hashes(rows: Array) -> Array:
    """Two rows with one hash are taken to be the same pattern, moved by whole sectors. The odds against are 2^60."""
    anchors = rows[:, -1] if rows[:, -1].min() != IDLE else rows.max(axis=1)
    hashes: Array = rows @ _MIXERS
    shifts = anchors // SECTOR_BYTES * SECTOR_BYTES
    if rows.min() == IDLE:
        hashes -= shifts * ((rows != IDLE) @ _MIXERS) + (rows == IDLE) @ _MIXERS[::-1]
    else:
        hashes -= shifts * _MIXERS.sum()
    return hashes
