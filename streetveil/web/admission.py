"""Lets only so many uploads in at once, and none past its limit. Both are decided before the body is kept."""

import asyncio
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

RETRY_AFTER = {"Retry-After": "2"}
BUSY = "the queue is full; try again shortly"

_SILENCE_S, _DRAINING_S = 60, 10
_OTHER_BODY_BYTES = 2**20


@dataclass
class Lane:
    most_bytes: int
    places: int
    taken: int = 0
    """Changed on the event loop only."""

    def too_large(self) -> str:
        return f"the upload is too large: the limit is {self.most_bytes / 1e6:,.0f} MB"


@dataclass(frozen=True)
class Admission:
    app: ASGIApp
    lanes: dict[str, Lane]
    """By path."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        lane = self.lanes.get(scope["path"]) or Lane(_OTHER_BODY_BYTES, 1)
        stated = Headers(scope=scope).get("content-length", "")
        if stated.isdecimal() and int(stated) > lane.most_bytes:
            return await _refuse(JSONResponse({"detail": lane.too_large()}, 413), scope, receive, send)
        if lane.taken >= lane.places:
            return await _refuse(JSONResponse({"detail": BUSY}, 503, RETRY_AFTER), scope, receive, send)
        lane.taken += 1
        try:
            await self.app(scope, _limited(receive, lane), send)
        finally:
            lane.taken -= 1


def _limited(receive: Receive, lane: Lane) -> Receive:
    received, is_whole = 0, False

    async def counting() -> Message:
        nonlocal received, is_whole
        try:
            message = await asyncio.wait_for(receive(), None if is_whole else _SILENCE_S)
        except TimeoutError:
            raise HTTPException(408, "the upload stalled") from None
        received, is_whole = received + len(message.get("body", b"")), not message.get("more_body")
        if received > lane.most_bytes:
            raise HTTPException(413, lane.too_large())
        return message

    return counting


async def _refuse(response: JSONResponse, scope: Scope, receive: Receive, send: Send) -> None:
    """Most clients read no answer until they have sent everything, so the body is thrown away first."""
    if Headers(scope=scope).get("expect", "").lower() != "100-continue":
        try:
            async with asyncio.timeout(_DRAINING_S):
                while (await receive()).get("more_body"):
                    pass
        except TimeoutError:
            response.headers["Connection"] = "close"
    await response(scope, receive, send)
