"""A `ptx` or `cuda` kernel leaves its cube, its shared memory and its buffers to each launch.

`launched` writes them into the manifest. From there on, nothing need know which form a kernel had.
"""

import math
import re
from dataclasses import replace

from cubekiln.core.diagnostics import Invalid, Place, Report, quote, suggest
from cubekiln.core.elements import ELEMENTS, Element, Kind
from cubekiln.core.manifest import Binding, LaunchBounds, Manifest, Parameter
from cubekiln.core.targets import MAX_CUBE_DIM, TARGETS, FirstSm
from cubekiln.wire.launches import Buffer, Launch

Dim3 = tuple[int, int, int]

_FOR_FOREIGN = ("args", "cube_dim", "shared_bytes", "cluster_dim", "cooperative")
_FOR_OUR_FORMS = ("scalars", "info")
_NAME = re.compile(r"[\w.\[\]]{1,64}")


def launched(manifest: Manifest, launch: Launch, root: str = "") -> Manifest:
    """Raises `KernelError`, with pointers below `root`. The manifest of any other form stays as it is."""
    report, place, bounds = Report(), Place(root), manifest.launch_bounds
    for field in _FOR_OUR_FORMS if bounds else _FOR_FOREIGN:
        if getattr(launch, field) is not None:
            why = "takes its numbers in `args`" if bounds else "settles that itself, inside `kernel`"
            report.error(Invalid("launch-field", f"Remove `{field}`: this kernel {why}.", field), place)
    if bounds:
        with report.checking(place):
            manifest = replace(manifest, cube_dim=_cube_dim(bounds, launch.cube_dim))
        with report.checking(place):
            manifest = replace(manifest, cluster_dim=_cluster_dim(manifest, bounds, launch.cluster_dim))
        with report.checking(place):
            manifest = replace(manifest, shared_bytes=_shared_bytes(manifest, bounds, launch.shared_bytes or 0))
        manifest = replace(manifest, cooperative=bool(launch.cooperative))
        manifest = replace(manifest, bindings=_bindings(manifest, launch, report, place))
    report.raise_errors()
    return manifest


def _cube_dim(bounds: LaunchBounds, given: Dim3 | None) -> Dim3:
    cube_dim = given or bounds.cube_dim
    if cube_dim is None:
        raise Invalid("missing-field", "Add `cube_dim`: the units (threads) of a cube (block) in x, y and z.")
    if bounds.cube_dim not in (None, cube_dim):
        message = f"The kernel's `.reqntid` requires the `cube_dim` {list(bounds.cube_dim or ())}. Give that, or none."
        raise Invalid("launch-cube-dim", message, "cube_dim")
    for axis, (size, most) in enumerate(zip(cube_dim, MAX_CUBE_DIM, strict=True)):
        if not 1 <= size <= most:
            message = f"A cube has from 1 to {most} units in {'xyz'[axis]}, not {quote(size)}."
            raise Invalid("launch-cube-dim", message, "cube_dim", axis)
    if math.prod(cube_dim) > bounds.most_units:
        limit = "By its launch bounds (`.maxntid`), its registers and the chip, this kernel's cube has at most"
        message = f"{limit} {bounds.most_units} units, not {math.prod(cube_dim)}. Use a smaller one."
        raise Invalid("launch-cube-dim", message, "cube_dim")
    return cube_dim


def _cluster_dim(manifest: Manifest, bounds: LaunchBounds, given: Dim3 | None) -> Dim3:
    cluster_dim = given or bounds.cluster_dim
    if cluster_dim is None:
        if bounds.needs_cluster:
            raise Invalid("missing-field", "Add `cluster_dim`: the kernel has `.explicitcluster`.")
        return 1, 1, 1
    if bounds.cluster_dim not in (None, cluster_dim):
        required = f"`.reqnctapercluster` requires the `cluster_dim` {list(bounds.cluster_dim or ())}"
        raise Invalid("launch-cluster-dim", f"The kernel's {required}. Give that, or none.", "cluster_dim")
    if min(cluster_dim) < 1 or math.prod(cluster_dim) > bounds.most_cluster_cubes:
        message = f"This kernel's cluster has from 1 to {bounds.most_cluster_cubes} cubes. Use such a size."
        raise Invalid("launch-cluster-dim", message, "cluster_dim")
    if cluster_dim != (1, 1, 1) and TARGETS[manifest.target].sm < FirstSm.CLUSTERS:
        message = f"A cluster needs sm_{FirstSm.CLUSTERS} or later, and the target is {manifest.target}."
        raise Invalid("needs-architecture", f"{message} Raise `target`.", "cluster_dim")
    return cluster_dim


def _shared_bytes(manifest: Manifest, bounds: LaunchBounds, given: int) -> int:
    most = TARGETS[manifest.target].max_shared_bytes - bounds.static_shared_bytes
    if not 0 <= given <= most:
        beside = f"Beside the kernel's {bounds.static_shared_bytes:,} static bytes, {manifest.target} has room for"
        raise Invalid(
            "launch-shared-bytes", f"{beside} 0 to {most:,} dynamic ones, not {quote(given)}.", "shared_bytes"
        )
    return given


def _bindings(manifest: Manifest, launch: Launch, report: Report, root: Place) -> tuple[Binding, ...]:
    """A buffer takes its name and type from its entry, or else from the first parameter that leads to it."""
    owners: dict[int | None, Parameter] = {}
    for parameter, arg in zip(manifest.parameters, launch.args or (), strict=False):
        owners.setdefault(arg.tensor_map if arg.buffer is None else arg.buffer, parameter)
    bindings: dict[str, Binding] = {}
    for position, given in enumerate(launch.buffers):
        owner = owners.get(position, Parameter("arg"))
        name = next(filter(_NAME.fullmatch, (given.name or "", owner.name or "", f"buffer{position}")))
        while name in bindings:
            name += f"_{position}"
        with report.checking(root.at("buffers", position)):
            bindings[name] = _binding(name, given, owner)
    return tuple(bindings.values())


def _binding(name: str, given: Buffer, owner: Parameter) -> Binding:
    """Nothing says which buffers the kernel writes, so it may write all."""
    if given.tensor_map:
        return Binding(name, "tensor_map", None, lanes=1, item_bytes=1, written=True, buffer_len_at=0)
    stated = given.type or owner.element
    if stated is None and (given.values, given.length) != (None, None):
        raise Invalid("launch-buffer", f"The kernel does not say what {quote(name)} holds. Add `type`, such as `f32`.")
    if stated is not None and stated not in ELEMENTS:
        raise Invalid("launch-buffer", f"There is no type {quote(stated)}. {suggest(stated, ELEMENTS)}", "type")
    element = ELEMENTS[stated or "u8"]
    if owner.element and owner.lanes == 1 and _is_mistaken(element, ELEMENTS[owner.element]):
        message = f"{quote(owner.name)} points to `{owner.element}`, and its buffer holds `{element.name}`."
        raise Invalid("launch-buffer", f"{message} Convert it, or give its bytes as `u8`.", "type")
    lanes = (owner.lanes or 1) if element.name == owner.element else 1
    return Binding(name, "buffer", element.name, lanes, element.size * lanes, written=True, buffer_len_at=0)


def _is_mistaken(given: Element, pointee: Element) -> bool:
    """As NumPy's default types are, for `float` and `int`. Bytes may be anything, and integers may be any bits."""
    if 1 in (given.size, pointee.size) or given.kind is Kind.COMPLEX:
        return False
    if given.format:
        return pointee.format not in (None, given.format) or given.size > pointee.size
    return given.size > pointee.size or (pointee.format is not None and pointee.size > 2)
