"""What every request must pass before any route sees it."""

import base64
import binascii
import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Gatekeeper:
    """Checks the token, and keeps out other sites' pages, also those whose name was pointed at this machine."""

    app: ASGIApp
    token: str | None
    takes_any_host: bool
    policy: str
    """The Content-Security-Policy."""
    open_paths: tuple[str, ...] = ()
    token_may_be_in_query_of: str | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send) if scope["type"] == "lifespan" else None

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS | {"Content-Security-Policy": self.policy})
                if not scope["path"].startswith(("/assets/", "/static/")):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        await (self._refusal(scope) or self.app)(scope, receive, send_marked)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        try:
            name, origin = urlsplit(f"//{host}").hostname or "", urlsplit(headers.get("origin", f"//{host}")).netloc
        except ValueError:
            return JSONResponse({"detail": "the Host or Origin is malformed"}, 400)
        if not (self.takes_any_host or is_loopback(name)):
            return JSONResponse({"detail": "this server answers only as localhost"}, 403)
        if origin != host:
            return JSONResponse({"detail": "requests from other sites' pages are refused"}, 403)
        if self.token and scope["path"] not in self.open_paths:
            given = _token_in(headers.get("authorization", ""))
            if scope["path"] == self.token_may_be_in_query_of:
                given = QueryParams(scope["query_string"]).get("token", "").encode()
            if not secrets.compare_digest(given, self.token.encode()):
                challenge = {} if self.token_may_be_in_query_of else {"WWW-Authenticate": 'Basic realm="streetveil"'}
                return JSONResponse({"detail": "the token is missing or wrong"}, 401, challenge)
        return None


def _token_in(authorization: str) -> bytes:
    """As a bearer, or as the password: browsers and Panoramax can send only that."""
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""
