"""Routes for one kernel at a time."""

from types import MappingProxyType
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from app.api.bodies import body_of
from app.api.errors import REFUSALS, documented
from app.api.inputs import server_of, unless_abandoned
from app.api.openapi import BINARY_RUN, takes
from app.models.requests import CompileRequest, RunRequest, VerifyRequest
from cubekiln.wire import binary
from cubekiln.wire.capabilities import Capabilities, Versions
from cubekiln.wire.compiles import FILE_NAMES, CompileAnswer, Output, VerifyAnswer
from cubekiln.wire.runs import RunAnswer

JSON = "application/json"
TEXT = "text/plain"
BINARY = "application/octet-stream"
_MEDIA_TYPES = MappingProxyType({"cubin": BINARY, "ir": JSON, "map": JSON})

router = APIRouter(prefix="/v1", tags=["kernels"])


@router.post(
    "/compile", response_model=CompileAnswer, responses=documented(*REFUSALS), openapi_extra=takes(CompileRequest)
)
async def compile_kernel(request: Request) -> Response:
    """Verify a kernel and compile it, or answer from the cache.

    JSON has each text as one escaped line. **The answer's `links` lead to every output under `/v1/artifacts`**, which
    gives it as plain text.
    """
    return Response(await compile_answer(request), media_type=JSON)


async def compile_answer(request: Request) -> bytes:
    kernels, body = server_of(request).kernels, await body_of(request)
    return kernels.repeated_answer(body) or await unless_abandoned(request.receive, kernels.compile_to_json(body))


@router.get("/compile/{hash}", response_model=CompileAnswer, responses=documented(404, 413, 422, 429, 503))
async def recall_compile(request: Request, hash: str) -> Response:
    """The answer to a compile that the cache still has, with no kernel sent. After a 404, post the body.

    `hash` is the BLAKE3 hash of that request's whole body, uncompressed, as 64 hexadecimal digits.
    """
    await body_of(request)
    answer = await unless_abandoned(request.receive, server_of(request).kernels.answer_by_hash(hash))
    return Response(answer, headers={"Cache-Control": "no-store"}, media_type=JSON)


@router.post(
    "/run",
    response_model=RunAnswer,
    responses={200: {"content": BINARY_RUN}, **documented(404, *REFUSALS)},
    openapi_extra=takes(RunRequest, BINARY_RUN),
)
async def run_kernel(request: Request) -> Response:
    """Compile a kernel and run it, on a GPU or on the simulator. **A run with the status `ok` can have findings.**

    Large buffers go in a binary body, which gets a binary answer.
    """
    answer = await run_answer(request)
    return Response(answer, media_type=media_type_of(answer))


async def run_answer(request: Request) -> bytes:
    body, client = await body_of(request, is_a_run=True), request.scope["state"].get("client", "")
    return await unless_abandoned(request.receive, server_of(request).run(body, client))


def media_type_of(answer: bytes) -> str:
    return binary.MEDIA_TYPE if binary.is_binary(answer) else JSON


@router.post(
    "/verify", response_model=VerifyAnswer, responses=documented(*REFUSALS), openapi_extra=takes(VerifyRequest)
)
async def verify_kernel(request: Request) -> Response:
    """Check a kernel for a target without making machine code. Inline asm is checked only against its operands.

    A `ptx` or `cuda` kernel is compiled, since only NVIDIA's tools can check it.
    """
    answer = server_of(request).kernels.verify(await body_of(request))
    return Response(await unless_abandoned(request.receive, answer), media_type=JSON)


@router.get(
    "/artifacts/{key}/{output}",
    response_class=Response,
    responses={
        200: {"description": "The output.", "content": {TEXT: {}, BINARY: {}, JSON: {}}},
        304: {"description": "It has the ETag in `If-None-Match`."},
        **documented(404, 413, 422, 429, 503),
    },
)
async def get_artifact(
    request: Request, key: str, output: Output, if_none_match: Annotated[str, Header()] = ""
) -> Response:
    """One output of a compiled kernel, raw. What a key names never changes."""
    await body_of(request)
    key = key.strip()
    data = await unless_abandoned(request.receive, server_of(request).kernels.output(key, output))
    headers = {
        "ETag": f'"{key}-{output}"',
        "Cache-Control": "private, max-age=31536000, immutable",
        "Content-Disposition": f'inline; filename="{FILE_NAMES[output]}"',
    }
    if headers["ETag"] in if_none_match or if_none_match == "*":
        return Response(status_code=304, headers=headers)
    return Response(data, headers=headers, media_type=_MEDIA_TYPES.get(output, TEXT))


@router.get("/versions")
async def get_versions(request: Request) -> Versions:
    """The `versions` of `/v1/capabilities` alone, at once. Stored code is outdated when `compiler` changes."""
    return server_of(request).versions


@router.get("/capabilities")
async def get_capabilities(request: Request) -> Capabilities:
    """Versions, formats, targets, ops, devices and limits."""
    return await server_of(request).capabilities()
