"""Shared addresses in a launch whose clusters have several cubes.

As on a GPU, bits 24 to 27 say whose shared memory is meant, even in a cube's own addresses. Some compilers rely on that
in place of `mapa`. The layout knows nothing of ranks: its addresses are *plain*, with those four bits taken out.
"""

from typing import TypeVar

from app.simulator.numerics.arrays import Array

RANK_SHIFT = 24
RANK_BITS = 4
_MAX_RANK = (1 << RANK_BITS) - 1
_BELOW_THE_RANK = (1 << RANK_SHIFT) - 1

Addresses = TypeVar("Addresses", int, Array)


def in_first_cube(plain: Addresses) -> Addresses:
    return (plain >> RANK_SHIFT) << (RANK_SHIFT + RANK_BITS) | plain & _BELOW_THE_RANK


def plain_of(addresses: Array) -> Array:
    return addresses >> (RANK_SHIFT + RANK_BITS) << RANK_SHIFT | addresses & _BELOW_THE_RANK


def rank_of(addresses: Array) -> Array:
    """They may be generic."""
    return addresses >> RANK_SHIFT & _MAX_RANK


def with_rank(addresses: Array, ranks: Array) -> Array:
    """They may be generic."""
    moved: Array = addresses ^ (rank_of(addresses) ^ ranks.astype(addresses.dtype)) << RANK_SHIFT
    return moved
