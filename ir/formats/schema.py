"""JSON Schemas of every form, as OpenAPI components."""

from typing import Any

from pydantic.json_schema import models_json_schema

from ir.dialects import OPS
from ir.formats.cubecl_serde import models as serde
from ir.formats.cubecl_serde.read import CATEGORIES, payload_type
from ir.formats.cubecl_text.read import KernelCubecl11, KernelCubecl12
from ir.formats.foreign.read import KernelCuda, KernelPtx
from ir.formats.native.models import KernelCubekiln1, op_model
from ir.formats.native.type_syntax import SPELLINGS
from ir.types import SCALARS

Schema = dict[str, Any]
_PREFIX = "#/components/schemas/"
_FORMS = {
    "cubekiln-1": KernelCubekiln1,
    "cubecl-0.12": KernelCubecl12,
    "cubecl-0.11": KernelCubecl11,
    "cubecl-0.10": serde.KernelCubecl10,
    "ptx": KernelPtx,
    "cuda": KernelCuda,
}


def kernel_schemas() -> dict[str, Schema]:
    """The root is `Kernel`."""
    ops = {name: op_model(definition) for name, definition in OPS.items()}
    payloads = dict.fromkeys(payload_type(handler) for handlers in CATEGORIES.values() for handler in handlers.values())
    models: list[Any] = [*_FORMS.values(), *ops.values(), serde.Cubecl10Scope, serde.Cubecl10Instruction]
    models += filter(None, payloads)
    _, generated = models_json_schema([(model, "validation") for model in models], ref_template=_PREFIX + "{model}")
    categories = {f"Cubecl10{category}Op": _variants(category) for category in CATEGORIES}
    operations = [_only(category, _ref(f"Cubecl10{category}Op")) for category in CATEGORIES]
    return {
        "Kernel": _tagged("format", _FORMS),
        "Op": _tagged("op", ops),
        "Cubecl10Operation": {"oneOf": [*operations, _only("Copy", _ref(serde.Var.__name__))]},
        **_literals(),
        **categories,
        **_with_references(generated["$defs"]),
    }


def _ref(name: str) -> Schema:
    return {"$ref": _PREFIX + name}


def _tagged(field: str, models: dict[str, Any]) -> Schema:
    mapping = {tag: _PREFIX + model.__name__ for tag, model in models.items()}
    return {
        "oneOf": [{"$ref": ref} for ref in mapping.values()],
        "discriminator": {"propertyName": field, "mapping": mapping},
    }


def _only(field: str, schema: Schema) -> Schema:
    return {
        "title": field,
        "type": "object",
        "properties": {field: schema},
        "required": [field],
        "additionalProperties": False,
    }


def _variants(category: str) -> Schema:
    payloads = {name: payload_type(handler) for name, handler in CATEGORIES[category].items()}
    return {
        "oneOf": [_only(name, _ref(model.__name__)) if model else {"const": name} for name, model in payloads.items()]
    }


def _literals() -> dict[str, Schema]:
    number = {"type": ["number", "boolean", "string"]}
    bare = {"anyOf": [number, {"type": "array", "items": {"type": ["number", "boolean", "string", "array"]}}]}
    typed = {"type": "object", "minProperties": 1, "maxProperties": 1, "additionalProperties": bare}
    types = ", ".join(f"`{name}`" for name in (*SCALARS, "index", *SPELLINGS.values()))
    return {
        "IrType": {"type": "string", "description": f"A type: {types}.", "examples": ["f32"]},
        "IrConstant": {
            "description": 'A number, `"NaN"`, `"inf"`, `"-inf"`, an integer as a string, or a list of lanes. '
            'Where the op does not settle its type, give that as a key: `{"f32": 1.5}`.',
            "anyOf": [*bare["anyOf"], typed],
        },
        "IrOperand": {
            "description": "The name of a parameter or of an earlier result, or a constant.",
            "anyOf": [{"type": "string"}, _ref("IrConstant")],
        },
    }


def _with_references(node: Any) -> Any:
    """Pydantic refuses a `$ref` to a schema that it did not make, so the models mark those with `x-component`."""
    if isinstance(node, list):
        return [_with_references(entry) for entry in node]
    if not isinstance(node, dict):
        return node
    rest = {key: _with_references(value) for key, value in node.items() if key != "x-component"}
    return {**_ref(node["x-component"]), **rest} if "x-component" in node else rest
