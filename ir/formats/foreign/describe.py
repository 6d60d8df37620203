"""Which of a foreign module's kernels is meant, whether a target can run it, and its manifest."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from cubekiln.core.diagnostics import Diagnostic, KernelError, quote, refusal
from cubekiln.core.manifest import LaunchBounds, Manifest, Parameter
from cubekiln.core.targets import TARGETS, Target
from ir.cuda.ptx.table import LocalArray
from ir.formats.foreign import declarations
from ir.formats.foreign.cpp_names import function_name, variable_name
from ir.formats.foreign.declarations import Declared
from ir.formats.foreign.ptx_text import Entry, Item, Outline, Variable
from ir.formats.foreign.read import TEXT, ForeignKernel
from ir.limits import MAX_CLUSTER_CUBES, MAX_NAME_CHARS, MAX_UNITS

_TARGET = re.compile(r"\b(?:sm|compute)_(\d{1,4})([af]?)\b")
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})")
_NUMBERED = re.compile(r".*_param_\d+")
_MOST_LISTED = 8


def check_header(outline: Outline, target: Target, newest_isa: tuple[int, int]) -> None:
    """The assembler checks these too, but names no remedy."""
    item = outline.first("version")
    if not item or not (version := _VERSION.search(item.text)):
        raise refusal("not-ptx", "PTX starts with a `.version`, and this has none. Send a whole module.", TEXT.pointer)
    if (int(version[1]), int(version[2])) > newest_isa:
        newest = ".".join(map(str, newest_isa))
        message = f"This is PTX {version[0]}, and the assembler reads up to {newest}."
        remedy = f"Have its compiler print {newest} or older, or upgrade `nvidia-nvjitlink` on the server."
        raise _refused("ptx-version", f"{message} {remedy}", item)
    if (item := outline.first("target")) and (stated := _TARGET.search(item.text)):
        fitting = [name for name, each in TARGETS.items() if _runs(each, int(stated[1]), stated[2])]
        if target.name not in fitting:
            remedy = f"Set `target` to {fitting[0]}, or compile" if fitting else "Compile"
            message = f"This PTX is for {stated[0]}, which {target.name} cannot run. {remedy} it for {target.name}."
            raise _refused("needs-architecture", message, item)
    if (item := outline.first("address_size")) and item.text.split()[-1] != "64":
        raise _refused("ptx-address-size", "Addresses have 64 bits. Write `.address_size 64`.", item)


def _runs(target: Target, sm: int, suffix: str) -> bool:
    """`a` is for one chip, and `f` for the later ones of its family too."""
    if suffix == "a":
        return target.sm == sm
    return target.sm >= sm and (suffix != "f" or target.sm // 10 == sm // 10)


def _refused(code: str, message: str, item: Item) -> KernelError:
    return KernelError([Diagnostic(code, "error", message, TEXT.pointer, item.line)])


def choose_entry(entries: Sequence[Entry], wanted: str | None) -> Entry:
    """By its symbol, or by its C++ name, with as much of its namespace and parameters as tells it apart."""
    if not entries:
        remedy = "Add a `__global__` function. For a template, give `entry` with its arguments, as in `scale<float>`."
        raise refusal("no-entry", f"This text has no kernel. {remedy}", TEXT.pointer)
    found = [each for each in entries if each.name == wanted] or [each for each in entries if _is_called(each, wanted)]
    if len(found) == 1:
        return found[0]
    names = ", ".join(
        f"`{str(function_name(each.name))[:MAX_NAME_CHARS]}`" for each in (found or entries)[:_MOST_LISTED]
    )
    if found:
        message = f"This text has {len(found)} kernels{' of that name' if wanted else ''}. Set `entry` to one: {names}."
        raise refusal("ambiguous-entry", message, "/entry" if wanted else "")
    raise refusal("no-entry", f"There is no kernel {quote(wanted)}. Set `entry` to one of: {names}.", "/entry")


def _is_called(entry: Entry, wanted: str | None) -> bool:
    if wanted is None:
        return True
    name = function_name(entry.name)
    spellings = (f"::{spelling}".replace(" ", "") for spelling in (name, name.qualified, name.bare))
    return any(spelling.endswith("::" + wanted.replace(" ", "").removeprefix("::")) for spelling in spellings)


def manifest_of(
    kernel: ForeignKernel, entry: Entry, target: Target, static_shared_bytes: int, fitting_units: int
) -> Manifest:
    """`fitting_units` is the largest cube that the kernel's registers allow."""
    cube_dim, cluster_dim = _dimensions(entry, "reqntid"), _dimensions(entry, "reqnctapercluster")
    bounds = LaunchBounds(
        cube_dim=cube_dim,
        most_units=min(math.prod(entry.directives.get("maxntid") or [MAX_UNITS]), fitting_units),
        cluster_dim=cluster_dim,
        most_cluster_cubes=min([*entry.directives.get("maxclusterrank", []), MAX_CLUSTER_CUBES]),
        needs_cluster="explicitcluster" in entry.directives,
        static_shared_bytes=static_shared_bytes,
    )
    return Manifest(
        entry=entry.name,
        target=target.name,
        abi=kernel.format,
        address_type="u64",
        cube_dim=cube_dim or (0, 0, 0),
        cluster_dim=cluster_dim or (1, 1, 1),
        parameters=_parameters(kernel, entry),
        bindings=(),
        scalars=(),
        info_bytes=0,
        shared_bytes=0,
        shared_arrays=(),
        overlapping_buffers=True,
        indexing="other",
        launch_bounds=bounds,
    )


def _dimensions(entry: Entry, directive: str) -> tuple[int, int, int] | None:
    if not (numbers := entry.directives.get(directive)):
        return None
    x, y, z, *_ = *numbers, 1, 1
    return x, y, z


def _parameters(kernel: ForeignKernel, entry: Entry) -> tuple[Parameter, ...]:
    """A mangled name has the exact types, and the source has the names."""
    count, name = len(entry.parameters), function_name(entry.name)
    unknown = [Declared(None, None, 1, False)] * count
    written = declarations.parameters_of(name.bare, count, kernel.files.values()) or unknown
    mangled = name.parameters or []
    typed = list(map(declarations.declared, mangled)) if len(mangled) == count else written
    return tuple(
        replace(_parameter(variable, kind), name=source.name or _own_name(variable) or f"arg{position}")
        for position, (variable, source, kind) in enumerate(zip(entry.parameters, written, typed, strict=True))
    )


def _own_name(variable: Variable) -> str | None:
    return None if _NUMBERED.fullmatch(variable.name) else variable.name[:MAX_NAME_CHARS]


def _parameter(variable: Variable, declared: Declared) -> Parameter:
    plain = Parameter("arg", bytes=variable.bytes)
    if variable.bytes == 8 and not variable.is_array and (variable.is_pointer or declared.is_pointer):
        return replace(
            plain, type="pointer", element=declared.element, lanes=declared.lanes if declared.element else None
        )
    if declared.lanes == 1 and declared.item_bytes == variable.bytes:
        return replace(plain, type=declared.element)
    if variable.is_array or variable.type.endswith("x2"):
        return replace(plain, type="struct")
    return replace(plain, type=None if variable.type[:1] in ("b", "") else variable.type.replace("s", "i"))


def arrays_of(kernel: ForeignKernel, outline: Outline) -> dict[str, LocalArray]:
    """By symbol: what the author calls each variable, and the size of its items. That is 1 where it is not known."""
    sizes = declarations.item_sizes(kernel.files.values())
    scratch = declarations.tile_memories(kernel.files.values())
    names = {variable: variable_name(variable.name) for variable in outline.variables}
    names |= {variable: declarations.TILE_SCRATCH for variable, name in names.items() if name in scratch}
    return {
        variable.name: LocalArray(name[:MAX_NAME_CHARS], sizes.get(name) or _type_bytes(variable))
        for variable, name in names.items()
    }


def _type_bytes(variable: Variable) -> int:
    return int(variable.type[1:].removesuffix("x2") or 8) // 8
