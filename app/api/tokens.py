"""The bearer tokens of a server that has any."""

import hmac

from fastapi import Request
from fastapi.security import HTTPBearer

from app.api.bodies import discard_body
from app.api.inputs import server_of
from app.problems import refuse

BEARER = HTTPBearer(scheme_name="token", description="One of the server's `--token` values.", auto_error=False)


async def require_token(request: Request) -> None:
    given = await BEARER(request)
    sent = given.credentials.encode("latin-1") if given else b""
    if not any(hmac.compare_digest(sent, token.encode()) for token in server_of(request).settings.token):
        await discard_body(request)
        raise refuse(401, "unauthorized", "Send a valid token, as the header `Authorization: Bearer TOKEN`.")
    request.state.client = sent.hex()
