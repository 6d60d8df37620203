"""Writes a kernel as our JSON. Equal kernels give equal bytes, whatever form they came in."""

import json
from dataclasses import asdict
from typing import Any

from ir.core import Const, Kernel, Op, Region, Value
from ir.declare import Attribute, Given, Operand
from ir.dialects import branch, memory
from ir.formats.native.literals import write_literal
from ir.formats.reader import follows_mode
from ir.types import Type

Json = dict[str, Any]


def write(kernel: Kernel, keep_locations: bool = False) -> bytes:
    params = [{"name": b.value.name, b.kind: True if b.item is None else str(b.item)} for b in kernel.bindings]
    params += [{"name": scalar.value.name, "scalar": scalar.group} for scalar in kernel.scalars]
    document: Json = {
        "format": "cubekiln-1",
        "name": kernel.name,
        "cube_dim": kernel.cube_dim,
        "cluster_dim": kernel.cluster_dim,
        "mode": kernel.mode,
        "address_type": kernel.address_type.name,
        "abi": kernel.abi,
        "params": params,
        "body": _region(kernel.body, kernel, keep_locations),
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False, check_circular=False).encode()


def _region(region: Region, kernel: Kernel, keep_locations: bool) -> list[Json]:
    return [_op(op, kernel, keep_locations) for op in region.ops if op.operands or op.definition is not branch.YIELD]


def _op(op: Op, kernel: Kernel, keep_locations: bool) -> Json:
    definition, fields = op.definition, Json()
    if len(op.results) == 1:
        fields["result"] = op.result.name
    elif op.results:
        fields["results"] = [result.name for result in op.results]
    fields["op"] = definition.name
    if op.results and isinstance(definition.result, Given):
        types = [str(result.type) for result in op.results]
        fields |= {"types": types} if definition.result.many else {"type": types[0]}
    for position, operand in enumerate(definition.operands):
        if operand.many:
            fields[operand.name] = [_operand(value, operand, op, kernel) for value in op.group(operand.name)]
        else:
            value = op.operands[position]
            fields[operand.name] = _operand(value, operand, op, kernel) if type(value) is Const else value.name
    for attribute in definition.attributes:
        implied = follows_mode(op.operands[0].type, kernel) if definition is memory.INDEX else attribute.default
        if (given := op.attrs[attribute.name]) != implied and attribute.kind != "cases":
            fields[attribute.name] = _attribute(attribute, given, kernel)
    if keep_locations and (location := kernel.sources[op.origin][1].source):
        fields["location"] = {name: given for name, given in asdict(location).items() if given not in (None, ())}
    if op.regions:
        fields |= _regions(op, kernel, keep_locations)
    return fields


def _regions(op: Op, kernel: Kernel, keep_locations: bool) -> Json:
    fields = Json()
    if op.regions[0].args:
        fields["args"] = [arg.name for arg in op.regions[0].args]
    for position, declared in enumerate(op.definition.regions):
        if declared.many:
            cases = zip(op.attrs["cases"], op.regions[position:], strict=True)
            ty = op.operands[0].type
            fields[declared.name] = [
                {"value": write_literal(v, ty), "body": _region(r, kernel, keep_locations)} for v, r in cases
            ]
        elif (ops := _region(op.regions[position], kernel, keep_locations)) or not declared.optional:
            fields[declared.name] = ops
    return fields


def _operand(value: Value, operand: Operand, op: Op, kernel: Kernel) -> Any:
    if not isinstance(value, Const):
        return value.name
    named = zip(op.definition.operands, op.operands, strict=False)
    known = {other.name: given.type for other, given in named if not other.many and not isinstance(given, Const)}
    return _constant(value, op.definition.literal_type(operand, known, kernel))


def _constant(value: Const, implied: Type | None) -> Any:
    literal = write_literal(value.value, value.type)
    return literal if value.type == implied else {str(value.type): literal}


def _attribute(attribute: Attribute, value: Any, kernel: Kernel) -> Any:
    if attribute.kind == "binding":
        return kernel.bindings[value].value.name
    if attribute.kind == "constant":
        return _constant(value, None)
    return str(value) if attribute.kind == "type" else value
