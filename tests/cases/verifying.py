"""Takes cases through each step of both back ends, and verifies what every step leaves. Nothing is assembled."""

from collections import Counter

from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from ir import compiler
from ir.compilation import Compilation
from ir.formats.foreign import read as foreign
from ir.options import Options
from ir.pipeline import STEPS, run
from ir.types import Array, Pointer, Vector

_WAYS = (Options(), Options(optimize=False), Options(backend="nvrtc"))


def is_compiled(case: dict) -> bool:
    return case["kernel"]["format"] not in foreign.FORMATS and not (case["expect"] or {}).get("refused")


def needless_variables(kernel):
    """Locals that are no array, and that are only loaded and stored, whole or at a constant lane."""
    locals_, escapes = {}, Counter()
    for op in kernel.body.walk():
        name = op.definition.name
        if name == "memory.declare_variable" and op.attrs["addr_space"] == "Local":
            locals_[op.result] = op.attrs["value_ty"]
        for position, value in enumerate(op.operands):
            if isinstance(value.type, Pointer):
                is_lane = (
                    name == "memory.index"
                    and isinstance(value.type.pointee, Vector)
                    and hasattr(op.operands[1], "value")
                )
                escapes[value] += not (is_lane or (position == 0 and name in ("memory.load", "memory.store")))
    return [variable.name for variable, ty in locals_.items() if not isinstance(ty, Array) and not escapes[variable]]


@compiler.paused_gc()
def problem(case: dict) -> str | None:
    kernel, target = compiler.read(case["kernel"]), TARGETS[case.get("target", DEFAULT_TARGET)]
    for options in _WAYS:
        try:
            run(STEPS[options.backend], Compilation(kernel, target, options), verify=True)
        except AssertionError as error:
            return f"{error} ({options})"
    left = needless_variables(compiler.build(kernel, target, Options()).legal)
    return f"keeps {left} in memory" if left else None
