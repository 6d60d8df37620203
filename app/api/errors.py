"""Every failure as `application/problem+json`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.models.answers import to_json
from app.problems import Problem, ProblemError, error, refuse, store_failure
from app.store.records import StoreError
from cubekiln.wire.problems import ProblemAnswer

PROBLEM_JSON = "application/problem+json"
REFUSALS = (400, 408, 413, 415, 422, 429, 503)
"""What any route that takes kernels may answer."""

_HEADERS = MappingProxyType(
    {
        401: {"WWW-Authenticate": "Bearer"},
        408: {"Connection": "close"},
        429: {"Retry-After": "1"},
        503: {"Retry-After": "5"},
    }
)
_MEANINGS = MappingProxyType(
    {
        400: "The body is not JSON, or not the gzip or the binary form that it says it is.",
        401: "The server wants a token, and got no valid one.",
        403: "The request comes from another site's page, or names a host that is not this server.",
        404: "There is no such key, hash or batch, or it has expired.",
        408: "The body stopped arriving.",
        409: "The batch is still running.",
        413: "The request, or what it would give, is past a size limit.",
        415: "The body has a `Content-Encoding` other than `gzip`.",
        422: "The request, kernel or launch is invalid, the target cannot run it, or it is too costly to compile.",
        429: "The server is busy. Try again after `Retry-After` seconds.",
        500: "A bug in cubekiln.",
        503: "No worker or store can take this now. Try again after `Retry-After` seconds.",
    }
)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {PROBLEM_JSON: {"schema": {"$ref": f"#/components/schemas/{ProblemAnswer.__name__}"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(problem.answer()), problem.status, headers or _HEADERS.get(problem.status), PROBLEM_JSON)


def install(app: FastAPI) -> None:
    @app.exception_handler(ProblemError)
    async def refused(_: Request, fault: ProblemError) -> Response:
        return respond(fault.problem)

    @app.exception_handler(StoreError)
    async def store_failed(_: Request, fault: StoreError) -> Response:
        return respond(store_failure(fault.code, str(fault)))

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, fault: RequestValidationError) -> Response:
        messages = [f"The {e['loc'][0]} parameter `{e['loc'][-1]}` is wrong. {e['msg']}." for e in fault.errors()]
        status = 404 if fault.errors()[0]["loc"][0] == "path" else 422
        return respond(Problem(status, [error("invalid-parameter", message) for message in messages]))

    @app.exception_handler(HTTPException)
    async def no_route(_: Request, fault: HTTPException) -> Response:
        return respond(
            refuse(fault.status_code, "no-such-route", f"{fault.detail}. /docs lists the routes.").problem,
            fault.headers,
        )
