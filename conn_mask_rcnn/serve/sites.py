"""Keeping other sites' pages from using the server through a visitor's browser."""

from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from conn_mask_rcnn.errors import printable

# For every response: the page loads nothing from elsewhere, and no other page may frame it.
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class OwnSiteOnly:
    """Middleware that answers 403 to a request that another site's page may have sent."""

    def __init__(self, app: ASGIApp, host_names: Collection[str]) -> None:
        self._app = app
        self._host_names = {"localhost", *(name.lower() for name in host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = self._objection(Headers(scope=scope)) if scope["type"] == "http" else None
        app = self._app if objection is None else PlainTextResponse(printable(objection), 403)
        await app(scope, receive, send)

    def _objection(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own(host):
            return f"{host} is no name of this server: start it with --allow-host to add one"
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return f"the request comes from a page of {origin}, which is another site"
        return None

    def _is_own(self, host: str) -> bool:
        """Another site can point its own name here, but it cannot pose as a bare address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._host_names:
                ip_address(name)
        except ValueError:
            return False
        return True
