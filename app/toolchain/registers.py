"""When a kernel's PTX must bound its registers, so that its cube can launch."""

from app.runtime.occupancy import cubes_by_limit
from cubekiln.core.chips import CHIPS, PARTITION_REGISTERS, PARTITIONS
from cubekiln.core.targets import Target
from ir.limits import MAX_UNITS, PLANE_DIM

_REGISTER_STEP = 8
_MOST_REGISTERS = 255


def most_registers(units: int) -> int:
    """What each unit may have, if a cube of them is to fit an SM. Its planes are dealt out among four partitions."""
    planes_together = -(-units // (PLANE_DIM * PARTITIONS))
    each = PARTITION_REGISTERS // (planes_together * PLANE_DIM)
    return min(each // _REGISTER_STEP * _REGISTER_STEP, _MOST_REGISTERS)


def most_units(registers: int) -> int:
    """Of a cube that fits an SM, if each unit has so many."""
    return max(units for units in range(PLANE_DIM, MAX_UNITS + 1, PLANE_DIM) if most_registers(units) >= registers)


def needs_bound(target: Target, units: int, used: int) -> bool:
    """`used` is what our assembler took with no bound. A driver's may take more for the same PTX.

    A bound makes an assembler spend all that it allows, which could cost the SM a second cube. So it is set once the
    registers leave no room for one. Short of that, a driver would have to take about twice what we did to fail.
    """
    if most_registers(units) == _MOST_REGISTERS:
        return False
    return cubes_by_limit(CHIPS[target.name].sm, units, used, shared_bytes=0)["registers"] < 2
