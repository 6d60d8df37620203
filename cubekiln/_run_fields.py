"""How a run is checked."""

from collections.abc import Callable
from typing import Literal

Device = Literal["auto", "gpu", "simulator"]
Schedules = int | Literal["auto"]
OnProgress = Callable[[int, int], None]
"""Takes how many cubes have finished, and how many there are."""


def run_fields(
    device: Device, validate: bool, schedules: Schedules | None, seed: int | None, quick_sums: bool, wants_checks: bool
) -> dict[str, object]:
    """Defaults are left out, since an older server would refuse them. A GPU would pass a run that `wants_checks`."""
    given = {"validate": validate or None, "schedules": schedules, "seed": seed, "quick_sums": quick_sums or None}
    fields: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    return fields | {"device": "simulator" if device == "auto" and wants_checks else device}


def profile_fields(sample: int | None) -> dict[str, object]:
    return {"device": "simulator", "counters": True, "sample": sample}
