"""A Triton kernel's launch, on the simulator."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cubekiln.client.local import DEFAULT_SERVICE
from cubekiln.client.result import Profile, Result
from cubekiln.client.service import Service
from cubekiln.core.diagnostics import quote, refusal, suggest
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from cubekiln.launch.extents import grid as padded
from cubekiln.launch.host_args import InPlace
from cubekiln.launch.mapped_array import array_in
from cubekiln.triton.abi import values_of
from cubekiln.triton.compiling import jit_function, specialise

Grid = int | Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]
R = TypeVar("R", bound=Result)

_RUN_SETTINGS = ("device", "uninitialised", "schedules", "seed", "quick_sums", "progress")
_PROFILE_SETTINGS = ("sample", "progress")


def launch(kernel: Any, grid: Grid, /, *args: Any, **keywords: Any) -> Result:
    """Does what `kernel[grid](*args, **keywords)` does, on arrays in the host's memory, and writes them in place.

    `target`, `service` (a `Client` or a `Local`), and the settings of `cubekiln.run` are keywords too. A name that one
    of the kernel's parameters still needs goes to the kernel. The default `device` is the simulator.
    """
    settings = {"device": "simulator"} | _take(keywords, _RUN_SETTINGS, kernel, args)
    return _launched(Service.run, settings, kernel, grid, args, keywords)


def profile(kernel: Any, grid: Grid, /, *args: Any, **keywords: Any) -> Profile:
    """As `launch`, with the counters and the settings of `cubekiln.profile`."""
    return _launched(Service.profile, _take(keywords, _PROFILE_SETTINGS, kernel, args), kernel, grid, args, keywords)


def _take(keywords: dict[str, Any], names: Sequence[str], kernel: Any, args: Sequence[Any]) -> dict[str, Any]:
    needed = jit_function(kernel).arg_names[len(args) :]
    return {name: keywords.pop(name) for name in names if name in keywords and name not in needed}


def _launched(
    run: Callable[..., R],
    settings: dict[str, Any],
    kernel: Any,
    grid: Grid,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> R:
    where = _take(keywords, ("target", "service"), kernel, args)
    target, service = where.get("target") or DEFAULT_TARGET, where.get("service") or DEFAULT_SERVICE
    if target not in TARGETS:
        raise refusal("invalid-value", f"There is no target {quote(target)}. {suggest(target, TARGETS)}", "/target")
    specialised = specialise(kernel, args, keywords, TARGETS[target])
    metadata = specialised.compiled.metadata
    document = {"format": "ptx", "text": specialised.compiled.asm["ptx"], "entry": metadata.name}
    built = service.compile(document, target).made_from(Path(specialised.function.fn.__code__.co_filename))
    cluster_dim = getattr(metadata, "cluster_dims", None) or (metadata.num_ctas, 1, 1)
    programs = padded(grid(specialised.arguments) if callable(grid) else grid)
    if len(programs) > 3:
        raise refusal("launch-cube-count", "A grid has up to three numbers.", "/launch/cube_count")
    cube_count = [count * size for count, size in zip(programs, cluster_dim, strict=True)]
    values = values_of(specialised, len(built.manifest.parameters), math.prod(cube_count))
    result = run(
        service,
        built,
        args=values,
        cube_count=cube_count,
        shared_bytes=metadata.shared,
        cluster_dim=cluster_dim,
        cooperative=metadata.launch_cooperative_grid,
        **settings,
    )
    _write_back([each for each in map(array_in, values) if isinstance(each, InPlace)], result)
    return result


def _write_back(given: list[InPlace], result: Result) -> None:
    """All are compared before any is written, since they may overlap."""
    pairs = zip(given, result.buffers, strict=False)
    changed = [(before, after) for before, after in pairs if before.array.tobytes() != after.tobytes()]
    for before, _ in changed:
        if not before.array.flags.writeable:
            message = f"The kernel writes to {quote(before.name)}, whose array is read-only."
            raise refusal("launch-arg", message, "/launch/args")
    for before, after in changed:
        np.copyto(before.array, after)
