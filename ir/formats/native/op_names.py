"""What to suggest for the name of an op that does not exist."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from cubekiln.core.diagnostics import MAX_QUOTED_CHARS, quote, suggest
from ir.core import Value
from ir.declare import Like, OpDef
from ir.dialects import OPS
from ir.types import UNKNOWN, Type

_TYPE_LETTER = re.compile(r"(?<![a-z0-9])(?:[isufc]|bool)_")
_NEAR = 0.6


def suggest_op(wrong: object, fields: Mapping[str, Any], visible: Mapping[str, Value]) -> str:
    """Ops such as `i_add` and `f_add` differ only in the types that they take, so the operands decide among them."""
    written = str(wrong)[:MAX_QUOTED_CHARS].lower()
    nearness = {name: _nearness(written, name) for name in OPS}
    nearest = max(nearness, key=nearness.__getitem__)
    if nearness[nearest] < 1 and (namesake := _in_another_dialect(written, fields)):
        nearest, written = namesake, f"{namesake.partition('.')[0]}.{written.partition('.')[2]}"
    elif nearness[nearest] < _NEAR:
        return "/v1/capabilities lists them."
    types = {field: visible[name].type for field, name in fields.items() if isinstance(name, str) and name in visible}
    family = [name for name in OPS if _untyped(name) == _untyped(nearest)]
    fitting = [name for name in family if _takes(OPS[name], types)] or family
    return _one_of(fitting) if written == _untyped(written) else suggest(written, fitting, _one_of(fitting))


def _in_another_dialect(written: str, fields: Mapping[str, Any]) -> str | None:
    """An op of this name after the dot, if it has the operands that were written."""
    given = {operand.name for definition in OPS.values() for operand in definition.operands} & fields.keys()
    own_name = _untyped(written.partition(".")[2])
    namesakes = [name for name in OPS if _untyped(name.partition(".")[2]) == own_name]
    fitting = [name for name in namesakes if given <= {operand.name for operand in OPS[name].operands}]
    return max(fitting, key=lambda name: _nearness(written, name), default=None)


def _untyped(name: str) -> str:
    return _TYPE_LETTER.sub("", name, count=1)


def _nearness(written: str, name: str) -> float:
    """A name with no dot is compared with what follows the dialect."""
    shown = name if "." in written else name.partition(".")[2]
    return SequenceMatcher(None, _untyped(written), _untyped(shown)).ratio()


def _takes(definition: OpDef, types: Mapping[str, Type]) -> bool:
    for operand in definition.operands:
        ty = types.get(operand.name, UNKNOWN)
        rule = operand.type
        deciding = rule.operand if isinstance(rule, Like) and rule.is_same else operand.name
        if ty is not UNKNOWN and not definition.accepts(deciding, ty):
            return False
    return True


def _one_of(names: Sequence[str]) -> str:
    return f"Did you mean {' or '.join(map(quote, names))}?"
