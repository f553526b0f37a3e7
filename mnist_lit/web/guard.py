"""Keep other sites' pages out, and uploads within the limit."""

import re

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnist_lit.core.limits import MAX_UPLOAD_BYTES

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_TOO_LARGE = f"the upload is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := _refusal(Headers(scope=scope)):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:  # A chunked upload states no length.
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self.app(scope, counted, with_headers)


def _refusal(headers: Headers) -> tuple[int, str] | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):  # A site can point its own name at this machine.
        return 403, "this server answers only to localhost and 127.0.0.1."
    # A link to the pad is fine.
    is_fetched = headers.get("sec-fetch-mode", "navigate") != "navigate"
    is_foreign = is_fetched and headers.get("sec-fetch-site") not in (None, "same-origin", "none")
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "this server does not answer other sites' pages."
    return (413, _TOO_LARGE) if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES else None
