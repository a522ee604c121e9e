"""Gradio's routes take server paths and URLs. This lets through only what the demo page needs, and only its files."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NEEDED = re.compile(
    r"/(|config|theme\.css|favicon\.ico|(assets|static|svelte)/[\w./@-]+"
    r"|gradio_api/(upload|upload_progress|queue/join|queue/data|heartbeat/\w+|info|app_id|reset|cancel))"
)
_FILE_ROUTE = "/gradio_api/file="


@dataclass(frozen=True)
class Fence:
    app: ASGIApp
    folder: Path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path = scope["path"]
        is_allowed = (
            self._is_own(path.removeprefix(_FILE_ROUTE))
            if path.startswith(_FILE_ROUTE)
            else bool(_NEEDED.fullmatch(path))
        )
        if path == "/gradio_api/queue/join":
            body = await Request(scope, receive).body()
            try:
                is_allowed = all(map(self._is_own, _paths_in(json.loads(body))))
            except ValueError, RecursionError:
                is_allowed = False
            receive = _replaying(body, receive)
        await (self.app if is_allowed else JSONResponse({"detail": "Not Found"}, 404))(scope, receive, send)

    def _is_own(self, path: object) -> bool:
        is_absolute = isinstance(path, str) and os.path.isabs(path) and "\0" not in path
        return (
            is_absolute and os.path.isfile(str(path)) and Path(os.path.realpath(str(path))).is_relative_to(self.folder)
        )


def _paths_in(value: Any) -> Iterator[object]:
    if isinstance(value, dict) and "path" in value:
        yield value["path"]
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _paths_in(part)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
