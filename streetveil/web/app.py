"""Puts the service together, and runs an app on one address."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from streetveil.errors import MediaError, UsageError, cause_of
from streetveil.web.admission import BUSY, RETRY_AFTER, Admission
from streetveil.web.guards import Gatekeeper
from streetveil.web.metrics import Counting
from streetveil.web.panoramax import panoramax_routes
from streetveil.web.rest import image_routes, operation_routes, video_routes
from streetveil.web.service import Service
from streetveil.web.videos import BusyError

_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
_SWEEP_S, _SHUTDOWN_S = 20, 5


def service_app(service: Service, token: str | None = None, is_open: bool = False, has_demo: bool = True) -> FastAPI:
    sweeps = [service.videos.expire]

    @contextlib.asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with repeating(lambda: [sweep() for sweep in sweeps], _SWEEP_S):
            yield
        service.close()

    # FastAPI's own documentation pages would load their scripts from elsewhere.
    app = FastAPI(title="streetveil", version=version("streetveil"), docs_url=None, redoc_url=None, lifespan=lifespan)
    for routes in (image_routes, video_routes, panoramax_routes, operation_routes):
        app.include_router(routes(service))
    explain_errors(app)
    lanes = dict.fromkeys(("/v1/redact", "/v1/detect", "/blur/"), service.images)
    lanes |= dict.fromkeys(("/v1/videos", "/gradio_api/upload"), service.video_uploads)
    if has_demo:
        from streetveil.web.demo import mount_demo

        sweeps.append(mount_demo(app, service))
    app.add_middleware(Admission, lanes)
    app.add_middleware(Gatekeeper, token, is_open or bool(token), _POLICY, ("/health",))
    app.add_middleware(Counting, service.metrics)
    return app


def explain_errors(app: FastAPI) -> None:
    async def refused(_request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": cause_of(error)}, 400)

    async def busy(_request: Request, _error: Exception) -> JSONResponse:
        return JSONResponse({"detail": BUSY}, 503, RETRY_AFTER)

    for kind, handler in ((MediaError, refused), (UsageError, refused), (BusyError, busy), (MemoryError, busy)):
        app.add_exception_handler(kind, handler)


@contextlib.asynccontextmanager
async def repeating(task: Callable[[], object], every_s: float) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(every_s)
            with contextlib.suppress(OSError):
                await asyncio.to_thread(task)

    running = asyncio.create_task(repeat())
    try:
        yield
    finally:
        running.cancel()


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Also gives the address to open. Port 0 takes any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"cannot listen on {host} port {port}: {cause_of(error)}; choose another with --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def server_of(app: FastAPI) -> uvicorn.Server:
    """It logs no request: a path may hold a job's id or the token."""
    return uvicorn.Server(
        uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=_SHUTDOWN_S
        )
    )
