"""The OpenAPI document. Routes take raw bytes, so their bodies are described here."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import ConfigDict, TypeAdapter

from app.api.examples import examples_of
from app.models.requests import BatchRequest, CompileRequest, RunRequest, VerifyRequest
from app.models.validation import RequestModel
from cubekiln.wire import binary
from cubekiln.wire.batches import BatchPage, BatchReceipt
from cubekiln.wire.capabilities import Capabilities, Health
from cubekiln.wire.compiles import CompileAnswer, VerifyAnswer
from cubekiln.wire.problems import ProblemAnswer
from cubekiln.wire.runs import RunAnswer

REFERENCE = "#/components/schemas/"
_JSON = "application/json"
_BODIES = (VerifyRequest, CompileRequest, RunRequest, BatchRequest)
_ANSWERS = tuple[VerifyAnswer, CompileAnswer, RunAnswer, BatchReceipt, BatchPage, Capabilities, Health, ProblemAnswer]


BINARY_RUN = {
    binary.MEDIA_TYPE: {
        "schema": {
            "type": "string",
            "format": "binary",
            "description": "The 8 bytes `cubekiln`, the JSON's length in 8 little-endian bytes, the usual JSON, and an "
            "attachment. A buffer has `size` and `at` in place of `data`: its bytes in the attachment. With no `at` it "
            "is zeros in a request, and unchanged in an answer.",
        }
    }
}


def takes(model: type[RequestModel], other_forms: dict[str, Any] | None = None) -> dict[str, Any]:
    content = {_JSON: {"schema": {"$ref": REFERENCE + model.__name__}}, **(other_forms or {})}
    description = "It may be compressed, with `Content-Encoding: gzip`."
    return {"requestBody": {"required": True, "description": description, "content": content}}


def describe(app: FastAPI) -> dict[str, Any]:
    from ir.formats.schema import kernel_schemas  # Late, because it brings in the whole compiler.

    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    # Only here do the records get their docs, since reading those from the source is slow.
    answers = TypeAdapter(_ANSWERS, config=ConfigDict(use_attribute_docstrings=True))
    inputs: list[Any] = [(model, "validation", TypeAdapter(model)) for model in _BODIES]
    inputs.append((None, "serialization", answers))
    _, ours = TypeAdapter.json_schemas(inputs, ref_template=REFERENCE + "{model}")
    for schema in ours["$defs"].values():
        if kernel := schema.get("properties", {}).get("kernel"):
            schema["properties"]["kernel"] = {"$ref": REFERENCE + "Kernel", "description": kernel["description"]}
    document["components"]["schemas"] |= ours["$defs"] | kernel_schemas()
    for schema in document["components"]["schemas"].values():
        for part in schema, *schema.get("properties", {}).values():
            _move_examples_to_text(part)
    models = {REFERENCE + model.__name__: model for model in _BODIES}
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        if body := operation.get("requestBody", {}).get("content", {}).get(_JSON):
            body["examples"] = examples_of(models[body["schema"]["$ref"]])
    return document


def _move_examples_to_text(schema: dict[str, Any]) -> None:
    """Schemathesis builds a whole kernel around each use of a schema that has examples, which takes many minutes."""
    for example in schema.pop("examples", ()):
        schema["description"] = f"{schema.get('description', '')} For example, `{json.dumps(example)}`.".lstrip()
