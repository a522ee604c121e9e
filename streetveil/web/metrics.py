"""Prometheus metrics. No label holds anything that a client chose."""

import time
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_GROUPS = ("/v1/redact", "/v1/detect", "/v1/videos", "/blur", "/health", "/metrics")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("streetveil_requests", "Answers given", ["route", "status"], registry=registry)
        self.seconds = Histogram("streetveil_request_seconds", "Time to answer", ["route"], registry=registry)
        self.regions = Counter("streetveil_regions", "Regions destroyed in images", ["kind"], registry=registry)
        self.queued = Gauge(
            "streetveil_queued", "Images and videos waiting or being worked on", ["media"], registry=registry
        )


@dataclass(frozen=True)
class Counting:
    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = next((group for group in _GROUPS if scope.get("path", "").startswith(group)), "other")
        started = time.monotonic()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.monotonic() - started)
            await send(message)

        await self.app(scope, receive, send_counted)
