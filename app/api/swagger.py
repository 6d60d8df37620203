"""The OpenAPI document as Swagger UI gets it: quick to draw, and with each op under its own name."""

from typing import Any

from app.api.openapi import REFERENCE

_LOOKED_UP = ("Op", "Cubecl10Scope", "Cubecl10Variable", "Cubecl10Operation")


def for_swagger(document: dict[str, Any]) -> dict[str, Any]:
    light: dict[str, Any] = _without_copies(document)
    schemas = light["components"]["schemas"]
    references = schemas.pop("Op")["discriminator"]["mapping"]
    ops = {name: schemas.pop(references[name].removeprefix(REFERENCE)) for name in sorted(references)}
    for schema in ops.values():
        schema.pop("title", None)  # Swagger UI would show it in place of the name, and with a capital.
    index = {
        "type": "object",
        "description": "One step of a kernel. Each op follows below, under its name: "
        + ", ".join(f"`{name}`" for name in ops),
    }
    light["components"]["schemas"] = {"Op": index, **ops, **dict(sorted(schemas.items()))}
    return light


def _without_copies(part: Any) -> Any:
    """The largest schemas are named where they are used, not included.

    Swagger UI copies a schema into each place that refers to it, which would freeze the page for most of a minute.
    """
    if isinstance(part, list):
        return [_without_copies(item) for item in part]
    if not isinstance(part, dict):
        return part
    name = part.get("$ref", "").removeprefix(REFERENCE)
    if name in _LOOKED_UP:
        return {"type": "object", "title": name, "description": f"See `{name}` under Schemas, at the end of the page."}
    return {key: _without_copies(value) for key, value in part.items()}
