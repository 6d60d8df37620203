"""Since sm_70, the threads of a warp may meet at different instructions of one kind that name the same members."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from app.simulator.machine.batch import CubeBatch
from app.simulator.machine.blocks import Gate
from app.simulator.machine.group import Group, Partners
from app.simulator.machine.threads import WARP
from app.simulator.numerics.arrays import Array, partition

WARP_BARRIER = "bar.warp.sync"
"""The one kind that also orders memory."""


def pair_up(batch: CubeBatch, waiting: Iterable[tuple[Gate | None, Array]]) -> tuple[Array, Partners]:
    """From the lanes at each gate: for each thread whether it may go on, and whom those that may have met."""
    threads = batch.threads
    wanted = np.zeros(threads.count, np.uint32)
    offers = np.zeros((threads.warps, WARP), np.uint64)
    by_kind: defaultdict[str, list[Array]] = defaultdict(list)
    for gate, lanes in waiting:
        if gate and gate.pairing and gate.members:
            group = Group(batch, lanes)
            by_kind[gate.pairing.kind].append(lanes)
            wanted[lanes] = gate.members(group) & threads.alive_in_warp[group.warp]
            if gate.pairing.offer:
                values = gate.pairing.offer(group)
                offers[group.warp, threads.lane[lanes]] = values.view(f"u{values.itemsize}")
    released = np.zeros(threads.count, bool)
    for kind, parts in by_kind.items():
        lanes = np.sort(np.concatenate(parts))
        for _, positions in partition(threads.warp[lanes] << 32 | wanted[lanes]):
            members = lanes[positions]
            if threads.lane_bit[members].sum() == wanted[members[0]]:
                released[members] = True
                if kind == WARP_BARRIER:
                    batch.events.lanes_synced(members)
    return released, Partners(threads.warp_masks(np.flatnonzero(released)), offers)
