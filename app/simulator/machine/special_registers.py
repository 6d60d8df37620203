"""The read-only registers that say where a thread is, and what its launch is like."""

import math
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np

from app.simulator.machine.layout import VariableLayout, round_up
from app.simulator.machine.order import Triple, position
from app.simulator.machine.threads import WARP, Threads
from app.simulator.numerics.arrays import LOW_32_BITS, Array
from cubekiln.core.chips import CHIPS


def _cube(threads: Threads) -> tuple[Any, ...]:
    cubes = position(
        threads.grid.order.cubes_at(np.arange(threads.cubes) + threads.first_cube), threads.grid.cube_count
    )
    return tuple(axis[:1] if (axis == axis[0]).all() else axis.repeat(threads.units) for axis in cubes)


def _unit(threads: Threads) -> tuple[Any, ...]:
    units = position(np.arange(threads.units), threads.grid.cube_dim)
    return tuple(np.tile(axis, threads.cubes) if axis.any() else 0 for axis in units)


def _by_cluster(threads: Threads, cubes: tuple[Any, ...] | Triple, part: int) -> tuple[Any, ...]:
    """The quotients (0) or remainders (1) by the cluster's size."""
    return tuple(divmod(axis, size)[part] for axis, size in zip(cubes, threads.grid.cluster_dim, strict=True))


def _rank_in_cluster(threads: Threads) -> Any:
    (x, y, z), (width, height, _) = _by_cluster(threads, _cube(threads), 1), threads.grid.cluster_dim
    return x + width * (y + height * z)


_VECTORS: MappingProxyType[str, Callable[[Threads], tuple[Any, ...]]] = MappingProxyType(
    {
        "%tid": _unit,
        "%ntid": lambda threads: threads.grid.cube_dim,
        "%ctaid": _cube,
        "%nctaid": lambda threads: threads.grid.cube_count,
        "%clusterid": lambda threads: _by_cluster(threads, _cube(threads), 0),
        "%nclusterid": lambda threads: _by_cluster(threads, threads.grid.cube_count, 0),
        "%cluster_ctaid": lambda threads: _by_cluster(threads, _cube(threads), 1),
        "%cluster_nctaid": lambda threads: threads.grid.cluster_dim,
    }
)
_SCALARS: MappingProxyType[str, Callable[[Threads], Any]] = MappingProxyType(
    {
        "%laneid": lambda threads: threads.lane,
        "%warpid": lambda threads: threads.unit // WARP,
        "%smid": lambda threads: (threads.first_cube + threads.cube) % threads.grid.sms,
        "%cluster_ctarank": _rank_in_cluster,
        "%cluster_nctarank": lambda threads: math.prod(threads.grid.cluster_dim),
        "%lanemask_eq": lambda threads: threads.lane_bit,
        "%lanemask_lt": lambda threads: threads.lane_bit - 1,
        "%lanemask_le": lambda threads: threads.lane_bit * 2 - 1,
        "%lanemask_ge": lambda threads: ~(threads.lane_bit - 1),
        "%lanemask_gt": lambda threads: ~(threads.lane_bit * 2 - 1),
    }
)
NAMES = frozenset([*_SCALARS, *(f"{name}.{axis}" for name in _VECTORS for axis in "xyz")])


def _total_shared_bytes(layout: VariableLayout) -> int:
    manifest = layout.manifest
    static = manifest.launch_bounds.static_shared_bytes if manifest.launch_bounds else 0
    return round_up(static + manifest.shared_bytes, CHIPS[manifest.target].sm.shared_step)


OF_THE_LAUNCH: MappingProxyType[str, Callable[[VariableLayout], int]] = MappingProxyType(
    {
        **{f"%envreg{number}": lambda _: 0 for number in range(32)},
        **{f"%pm{number}{width}": lambda _: 0 for number in range(8) for width in ("", "_64")},
        "%envreg1": lambda layout: layout.grid_workspace() >> 32,
        "%envreg2": lambda layout: layout.grid_workspace() & LOW_32_BITS,
        "%current_graph_exec": lambda _: 0,
        "%gridid": lambda _: 1,
        "%is_explicit_cluster": lambda layout: layout.cluster_size > 1,
        "%nsmid": lambda layout: CHIPS[layout.manifest.target].sms,
        "%nwarpid": lambda layout: CHIPS[layout.manifest.target].sm.warps,
        "%dynamic_smem_size": lambda layout: layout.manifest.shared_bytes,
        "%total_smem_size": _total_shared_bytes,
    }
)
"""Those that are the same in all threads."""


def value_of(name: str, threads: Threads) -> Array:
    vector, _, axis = name.partition(".")
    value = _VECTORS[vector](threads)["xyz".index(axis)] if axis else _SCALARS[name](threads)
    return np.atleast_1d(value).astype(np.uint32)
