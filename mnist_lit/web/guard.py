"""Keep other sites' pages out, and uploads within the limit."""

import re
from collections.abc import Iterable

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnist_lit.core.limits import MAX_UPLOAD_BYTES

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TOO_LARGE = f"the upload is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        """`hosts` are the names that it answers to beside loopback."""
        self.app, self.hosts = app, set(map(_without_scheme, hosts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A container's probes ask by an address that nobody knows beforehand.
        if scope["path"] != "/health" and (refusal := _refusal(Headers(scope=scope), self.hosts)):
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


def _without_scheme(origin: str) -> str:
    return re.sub(r"^https?://|/$", "", origin.lower())


def _host_name(host: str) -> str:
    """Without a port or brackets."""
    return (
        host if host.count(":") > 1 and "[" not in host else re.sub(r":\d+$", "", host).strip("[]")
    )


def _refusal(headers: Headers, hosts: set[str]) -> tuple[int, str] | None:
    host = headers.get("host", "").lower()
    # A site can point its own name at this machine.
    if _host_name(host) not in {*_LOOPBACK, *map(_host_name, hosts)}:
        return 403, "this server answers only to localhost, and to names given by --allow-host."
    # A link to the pad is fine.
    is_fetched = headers.get("sec-fetch-mode", "navigate") != "navigate"
    is_foreign = is_fetched and headers.get("sec-fetch-site") not in (None, "same-origin", "none")
    # A proxy may have changed the scheme, or the Host header itself.
    is_own = _without_scheme(headers.get("origin", host)) in {host, *hosts}
    if is_foreign or not is_own:
        return 403, "this server does not answer other sites' pages."
    return (413, _TOO_LARGE) if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES else None
