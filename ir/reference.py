"""Writes the op reference from the declarations: `python -m ir.reference > docs/ops.md`."""

import json
import sys
from collections.abc import Iterator

from ir.declare import REQUIRED, Attribute, Effects, Needs, OpDef
from ir.dialects import DIALECTS
from ir.types import Type

_INTRODUCTION = """# Op reference

Generated from the declarations in `ir/dialects` by `python -m ir.reference`. Each operand, attribute and region is a
field of the op in [our JSON](kernels.md). An op runs on every target unless it says otherwise.
"""
_KINDS = {
    "flag": "true or false",
    "count": "a whole number",
    "text": "a string",
    "type": "a type",
    "binding": "a buffer, tensor or tensor map",
    "constant": "a constant",
    "shape": "three whole numbers",
}
_MOST_CHOICES_LISTED = 31


def op_reference() -> str:
    parts = [_INTRODUCTION]
    for module, ops in DIALECTS.items():
        parts.append(f"## {module.__name__.rpartition('.')[2].capitalize()}\n\n{(module.__doc__ or '').strip()}\n")
        for op in ops:
            parts.append("\n".join([f"### `{op.name}`", "", op.doc, "", *(f"- {fact}" for fact in _facts(op))]))
    return "\n".join(part.rstrip() + "\n" for part in parts)


def _facts(op: OpDef) -> Iterator[str]:
    for operand in op.operands:
        what = f"a list, each {operand.type.description}" if operand.many else operand.type.description
        default = "" if operand.default is None else f" Default {operand.default}."
        yield f"`{operand.name}`: {what}.{default} {operand.doc}".strip()
    yield from (_attribute(attribute) for attribute in op.attributes if attribute.kind != "cases")
    for region in op.regions:
        what = "regions" if region.many else "an optional region" if region.optional else "a region"
        yield f"`{region.name}`: {what}. {region.doc}"
    if op.result is not None:
        yield f"Result: {f'`{op.result}`' if isinstance(op.result, Type) else op.result.description}."
    if isinstance(op.effects, Effects) and (effects := _effects(op.effects)):
        yield f"Effects: {'; '.join(effects)}."
    if isinstance(op.needs, Needs):
        yield f"Runs on sm_{op.needs.sm} alone." if op.needs.only else f"Needs sm_{op.needs.sm}."
    elif op.needs:
        yield "The target that it needs depends on its form."


def _attribute(attribute: Attribute) -> str:
    if not attribute.choices:
        what = _KINDS[attribute.kind]
    elif len(attribute.choices) > _MOST_CHOICES_LISTED:
        what = f"{attribute.choices[0]} to {attribute.choices[-1]}"
    else:
        what = "one of " + ", ".join(f"`{choice}`" for choice in attribute.choices)
    if attribute.default is REQUIRED:
        default = ""
    else:
        default = " Optional." if attribute.default is None else f" Default `{json.dumps(attribute.default)}`."
    return f"`{attribute.name}`: {what}.{default} {attribute.doc}".strip()


def _effects(effects: Effects) -> list[str]:
    touched = {"reads": effects.reads, "writes": effects.writes}
    flags = {
        "goes on until a wait": effects.asynchronous,
        "no access moves across it": effects.orders,
        "works with other units": effects.convergent,
    }
    accesses = [f"{verb} {', '.join(f'`{name}`' for name in names)}" for verb, names in touched.items() if names]
    return accesses + [phrase for phrase, holds in flags.items() if holds]


if __name__ == "__main__":
    sys.stdout.write(op_reference())
