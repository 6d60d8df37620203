"""Reads our JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from cubekiln.core.diagnostics import Invalid, KernelError, Place, Report, quote, suggest
from ir.core import BoundParam, Kernel, Region, ScalarParam, Value
from ir.declare import SPLIT, Attribute, Given, OpDef
from ir.dialects import OPS, branch, memory, vector
from ir.dialects.classes import is_data
from ir.formats.native.literals import is_number_text, read_literal
from ir.formats.native.models import KERNEL, KernelParam, op_adapter
from ir.formats.native.op_names import suggest_op
from ir.formats.native.type_syntax import parse_type
from ir.formats.reader import Reader, Reported, follows_mode
from ir.formats.validation import validate
from ir.scopes import Scopes
from ir.types import (
    SCALARS,
    UNKNOWN,
    Array,
    Matrix,
    Pointer,
    Scalar,
    TensorMapHandle,
    Type,
    item_of,
    member_of,
    members_of,
    scalar_of,
)

Fields = dict[str, Any]
_ROOT = Place("")
_MOST_NAMES_COMPARED = 2000


def read(document: object) -> Kernel:
    report = Report()
    header = validate(KERNEL, document, _ROOT, report)
    if header is None:
        raise KernelError(report.errors)
    kernel = Kernel(
        header.name,
        header.cube_dim,
        header.cluster_dim or (1, 1, 1),
        header.mode,
        SCALARS[header.address_type],
        header.abi,
    )
    reader = _NativeReader(kernel, report)
    for index, param in enumerate(header.params):
        reader.parameter(param, _ROOT.at("params", index))
    reader.check_header(_ROOT.at("cube_dim"), _ROOT.at("cluster_dim"), _ROOT.at("params"))
    reader.place = _ROOT.at("body")
    return reader.finish(reader.block(header.body, reader.place))


class _NativeReader(Reader):
    def __init__(self, kernel: Kernel, report: Report) -> None:
        super().__init__(kernel, report)
        self.names: Scopes[str, Value] = Scopes()
        self.ever_named: set[str] = set()
        self.types: dict[str, Type] = {}
        self.yields: Sequence[Type] = ()
        self.breaks: Sequence[Type] = ()

    def parameter(self, param: KernelParam, place: Place) -> None:
        kinds: tuple[Literal["buffer", "tensor", "tensor_map", "scalar"], ...] = (
            "buffer",
            "tensor",
            "tensor_map",
            "scalar",
        )
        kind = next(kind for kind in kinds if getattr(param, kind) is not None)
        self.place, self.fields = place, (kind, "name")
        spelling, number = getattr(param, kind), len(self.kernel.bindings)
        item = None if spelling is True else self.type(spelling, kind)
        if item not in (None, UNKNOWN) and not (isinstance(item, Scalar) or (kind != "scalar" and is_data(item))):
            self.error(
                Invalid("bad-param", f"A {kind} cannot hold `{item}`. Give the type of one item, such as `f32`.", kind)
            )
            item = UNKNOWN
        if kind == "scalar":
            value = Value(item or UNKNOWN, param.name)
            self.kernel.scalars.append(ScalarParam(value, "".join(spelling.split())))
        else:
            ty = (
                TensorMapHandle(number)
                if item is None or kind == "tensor_map"
                else Pointer(Array(item, None), "Global", number)
            )
            value = Value(UNKNOWN if item is UNKNOWN else ty, param.name)
            self.kernel.bindings.append(BoundParam(value, kind, item))
        self.define(param.name, value, "name")

    def define(self, name: str, value: Value, *steps: str | int) -> None:
        if is_number_text(name):
            self.error(Invalid("bad-name", f"{quote(name)} reads as a number. Choose another name.", *steps))
        elif name in self.names.visible:
            message = (
                f"{quote(name)} is already defined, and a value never changes. Choose another name, or use a variable."
            )
            self.error(Invalid("duplicate-name", message, *steps))
        else:
            value.name = name
            self.names.bind(name, value)
            self.ever_named.add(name)

    def type(self, spelling: str, *steps: str | int) -> Type:
        if spelling not in self.types:
            try:
                self.types[spelling] = parse_type(spelling, self.kernel.address_type)
            except Invalid as fault:
                self.error(Invalid(fault.code, fault.message, *steps))
                return UNKNOWN
        return self.types[spelling]

    def block(self, ops: list[Any], place: Place, args: Sequence[Value] = ()) -> Region:
        self.expect_ops(len(ops))

        def fill(*_: Value) -> None:
            for index, raw in enumerate(ops):
                self.place, self.fields = Place(f"{place.pointer}/{index}"), raw if isinstance(raw, dict) else ()
                if self.ended:
                    self.error(Invalid("unreachable-op", "This op follows its region's terminator. Remove or move it."))
                    return
                self.op(raw)

        with self.names.nested():
            for index, arg in enumerate(args):
                if arg.name is not None:
                    self.define(arg.name, arg, "args", index)
            return self.region(fill, args)

    def op(self, raw: Any) -> None:
        if not isinstance(raw, dict):
            self.error(Invalid("bad-value", 'An op is a JSON object, such as {"op": "sync.sync"}.'))
            return
        names = raw["results"] if isinstance(raw.get("results"), list) and raw["results"] else [raw.get("result")]
        results: Sequence[Value]
        try:
            definition = _definition(raw, self.names.visible)
            model = validate(op_adapter(definition), raw, self.place, self.report)
            if model is None:
                raise Reported
            fields = vars(model)
            if fields["location"]:
                self.place = self.place._replace(source=fields["location"].for_compiler())
            self.name = names[0]
            results = self.build(definition, fields)
            if names != [None] and (len(names) != len(results) or (raw.get("results") and raw.get("result"))):
                raise Invalid("result-count", f"This op has {len(results)} results. Give as many names, in one field.")
        except (Invalid, Reported) as fault:
            if isinstance(fault, Invalid):
                self.error(fault)
            results = [Value(UNKNOWN) for _ in names]
        for index, (name, value) in enumerate(zip(names, results, strict=False)):
            if isinstance(name, str):
                self.define(name, value, *(("results", index) if raw.get("results") else ("result",)))

    def build(self, definition: OpDef, fields: Fields) -> Sequence[Value]:
        types: Sequence[Type] | None = None
        if fields.get("type") is not None:
            types = [self.type(fields["type"], "type")]
        elif fields.get("types") is not None:
            types = [self.type(spelling, "types", index) for index, spelling in enumerate(fields["types"])]
        operands = self.operands(definition, fields, types)
        attrs: Fields = {}
        for attribute in definition.attributes:
            attrs[attribute.name] = self.attribute(attribute, fields, attrs.get("value_ty") or (types or [UNKNOWN])[0])
        lists = [operand for operand in definition.operands if operand.many]
        if len(lists) > 1:
            attrs[SPLIT] = len(fields[lists[0].name])
        if definition is memory.INDEX and "checked" not in self.fields:
            attrs["checked"] = follows_mode(operands[0].type, self.kernel)
        regions: list[Region] = []
        if definition.regions:
            regions, types = self.regions(definition, fields, operands, types)
        if UNKNOWN in (*(types or ()), *attrs.values()):
            raise Reported
        return self.add(definition, operands, attrs, types, regions)

    def operands(self, definition: OpDef, fields: Fields, types: Sequence[Type] | None) -> list[Value]:
        entries = [
            (operand, raw, (operand.name, index) if operand.many else (operand.name,))
            for operand in definition.operands
            for index, raw in enumerate(fields[operand.name] if operand.many else [fields[operand.name]])
        ]
        values = [self.typed_operand(raw, steps) for _, raw, steps in entries]
        if all(values):
            return [value for value in values if value]
        known = {operand.name: value.type for (operand, _, _), value in zip(entries, values, strict=True) if value}
        if types and not isinstance(definition.result, Given):
            known["result"] = types[0]
        return [
            value or self.literal(raw, self.literal_type(definition, steps, known, types), *steps)
            for (_, raw, steps), value in zip(entries, values, strict=True)
        ]

    def typed_operand(self, raw: Any, steps: tuple[str | int, ...]) -> Value | None:
        """None for a bare number, whose type depends on the other operands."""
        if isinstance(raw, dict):
            return self.literal(raw, None, *steps)
        if not isinstance(raw, str):
            return None
        if raw in self.names.visible:
            return self.names.visible[raw]
        if is_number_text(raw):
            return None
        if raw in self.ever_named:
            remedy = "It ended with its region. Yield it from there, or use a variable."
        else:
            nearby = list(self.names.visible)[-_MOST_NAMES_COMPARED:]
            remedy = suggest(raw, nearby, "Define it first, as a parameter or an op's `result`.")
        self.error(Invalid("undefined-name", f"{quote(raw)} is not defined here. {remedy}", *steps))
        return Value(UNKNOWN, raw)

    def literal_type(
        self, definition: OpDef, steps: tuple[str | int, ...], known: dict[str, Type], types: Sequence[Type] | None
    ) -> Type | None:
        operand = definition.operands[definition.positions[str(steps[0])]]
        if UNKNOWN in (*known.values(), *(types or ())):
            return UNKNOWN
        if definition is vector.CONSTRUCT and types and members_of(types[0]):
            return member_of(types[0])
        if definition is vector.BROADCAST and types and is_data(types[0]):
            return scalar_of(types[0])
        if operand.name == "initial" or definition in (branch.YIELD, branch.BREAK):
            expected = {branch.YIELD: self.yields, branch.BREAK: self.breaks}.get(definition, types or ())
            return expected[index] if (index := int(steps[1])) < len(expected) else None
        return definition.literal_type(operand, known, self.kernel)

    def literal(self, raw: Any, ty: Type | None, *steps: str | int) -> Value:
        try:
            if isinstance(raw, dict):
                if "op" in raw:
                    remedy = "Give it a name first: put it before this op with a `result`, and write that name here."
                    raise Invalid("nested-op", f"An op cannot stand inside another. {remedy}")
                if len(raw) != 1:
                    raise Invalid("bad-constant", 'Write a typed constant with its type as the one key: {"f32": 1.5}.')
                ((spelling, raw),) = raw.items()
                ty = self.type(spelling, *steps)
            if ty is None:
                raise Invalid(
                    "untyped-constant", 'Nothing here settles this number\'s type. Write it like {"f32": 1.5}.'
                )
            return Value(UNKNOWN) if ty is UNKNOWN else read_literal(raw, ty)
        except Invalid as fault:
            self.error(Invalid(fault.code, fault.message, *steps))
            return Value(UNKNOWN)

    def attribute(self, attribute: Attribute, fields: Fields, holder: Type) -> Any:
        """`holder` is the type that a constant is for."""
        raw = fields[attribute.name]
        if raw is None and attribute.default is None:
            return None
        if attribute.kind == "type":
            return self.type(raw, attribute.name)
        if attribute.kind == "cases":
            return tuple(case.value for case in raw)
        if attribute.kind == "binding":
            return self.binding_number(raw, attribute.name)
        if attribute.kind != "constant":
            return raw
        if attribute.name == "initializer" and not isinstance(raw, list):
            holder = scalar_of(item_of(holder)) if is_data(item_of(holder)) or isinstance(holder, Matrix) else holder
        value = self.literal(raw, holder, attribute.name)
        return UNKNOWN if value.type is UNKNOWN else value

    def binding_number(self, raw: Any, field: str) -> int:
        if isinstance(raw, int) and not isinstance(raw, bool):
            return raw
        value = self.names.visible.get(raw) if isinstance(raw, str) else None
        for number, binding in enumerate(self.kernel.bindings):
            if binding.value is value:
                return number
        names = [binding.value.name or "" for binding in self.kernel.bindings]
        remedy = suggest(raw, names, "Name a buffer, tensor or tensor map among `params`.")
        raise Invalid("unknown-binding", f"{quote(raw)} is not a binding. {remedy}", field)

    def regions(
        self, definition: OpDef, fields: Fields, operands: list[Value], types: Sequence[Type] | None
    ) -> tuple[list[Region], Sequence[Type]]:
        outer, args = (self.yields, self.breaks), []
        if definition in branch.LOOPS:
            state = operands[definition.positions.get("initial", 0) :]
            counter = operands[:1] if definition is branch.RANGE_LOOP else []
            names = fields.get("args") or [None] * (len(counter) + len(state))
            if len(names) != len(counter) + len(state):
                self.error(
                    Invalid("result-count", f"The body has {len(counter) + len(state)} arguments. Name each.", "args")
                )
            args = [
                Value(value.type, name)
                for value, name in zip([*counter, *state], [*names, *[None] * len(operands)], strict=False)
            ]
            self.breaks = [value.type for value in state]
            types = self.breaks if types is None else types
        regions = []
        for declared in definition.regions:
            place, body = self.place.at(declared.name), fields[declared.name]
            bodies = (
                [(case.body, place.at(i, "body")) for i, case in enumerate(body)] if declared.many else [(body, place)]
            )
            for ops, where in bodies:
                self.yields = types or ()
                regions.append(self.block(ops, where, args))
                if types is None and (last := regions[-1].ops[-1]).definition is branch.YIELD:
                    types = [value.type for value in last.operands] or None
        self.yields, self.breaks = outer
        return regions, types or ()


def _definition(raw: Fields, visible: Mapping[str, Value]) -> OpDef:
    if "op" not in raw:
        raise Invalid("missing-field", "The field `op` is missing. Add the op's name.")
    name = raw["op"]
    if isinstance(name, str) and name in OPS:
        return OPS[name]
    raise Invalid("unknown-op", f"{quote(name)} is not an op. {suggest_op(name, raw, visible)}", "op")
