"""Routes for many kernels at a time."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from app.api.bodies import body_of
from app.api.errors import REFUSALS, documented
from app.api.inputs import server_of
from app.api.openapi import takes
from app.models.requests import MAX_BATCH_ITEMS, BatchRequest
from app.problems import refuse
from app.service import archive
from cubekiln.wire.batches import BatchPage, BatchReceipt

PAGE_ITEMS = 1000
ZIP = "application/zip"

router = APIRouter(prefix="/v1/batches", tags=["batches"])


@router.post("", status_code=202, responses=documented(*REFUSALS), openapi_extra=takes(BatchRequest))
async def create_batch(
    request: Request, response: Response, idempotency_key: Annotated[str | None, Header(max_length=256)] = None
) -> BatchReceipt:
    """Queue up to 10,000 compiles. A bad item fails alone. A retry with the same key gets the same batch."""
    client = getattr(request.state, "client", "")
    receipt = await server_of(request).batches.accept(await body_of(request), idempotency_key, client)
    response.headers["Location"] = f"batches/{receipt.id}"
    return receipt


@router.get("/{id}", responses=documented(404, 422, 503))
async def get_batch(
    request: Request,
    id: str,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_BATCH_ITEMS)] = PAGE_ITEMS,
) -> BatchPage:
    """A batch's progress, and a page of its items in the request's order."""
    return await server_of(request).batches.page(id.strip(), offset, limit)


@router.post("/{id}/cancel", responses=documented(404, 422, 503))
async def cancel_batch(request: Request, id: str) -> BatchPage:
    """Drop the items that have no result yet. The others stay until the batch expires."""
    batches = server_of(request).batches
    await batches.cancel(id.strip())
    return await batches.page(id.strip(), 0, PAGE_ITEMS)


@router.get(
    "/{id}/archive",
    response_class=StreamingResponse,
    responses={200: {"description": "A ZIP file.", "content": {ZIP: {}}}, **documented(404, 409, 422, 503)},
)
async def get_archive(request: Request, id: str) -> Response:
    """`batch.json`, which lists the items, and a folder for each key with its manifest and outputs.

    `by-name/ENTRY/TARGET` has the same files.
    """
    await body_of(request)
    batches = server_of(request).batches
    page = await batches.page(id.strip(), 0, MAX_BATCH_ITEMS)
    if page.state == "running":
        raise refuse(409, "batch-running", "The batch is still running. Wait until it is done, or cancel it.")
    headers = {"Content-Disposition": f'attachment; filename="{page.id}.zip"'}
    return StreamingResponse(archive.stream(page, batches), headers=headers, media_type=ZIP)
