"""What the routes and the demo share: the model, the threads that work, and the limits."""

import asyncio
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streetveil.errors import UsageError
from streetveil.jobs.settings import Settings
from streetveil.jobs.singles import redact_bytes
from streetveil.protos.records_pb2 import Plan
from streetveil.web.admission import Lane
from streetveil.web.metrics import Metrics
from streetveil.web.videos import Videos


@dataclass(frozen=True)
class Limits:
    image_mb: int = 100
    video_mb: int = 2000
    queue: int = 32
    """Images that may wait, beside those being worked on."""
    videos: int = 16
    keep_minutes: float = 30

    def __post_init__(self) -> None:
        if min(self.image_mb, self.video_mb, self.videos, self.keep_minutes) <= 0 or self.queue < 0:
            raise UsageError("every limit must be above 0, and the queue 0 or more")


class Service:
    def __init__(self, settings: Settings, limits: Limits, folder: Path) -> None:
        """`folder` is private to this server. The model is loaded here, so that a wrong one stops the start."""
        self.settings, self.limits, self.folder, self.metrics = settings, limits, folder, Metrics()
        self.model = settings.model_choice().load().describe()
        self.images = Lane(limits.image_mb * 10**6, settings.worker_count + limits.queue)
        self.video_uploads = Lane(limits.video_mb * 10**6, limits.videos)
        self.videos = Videos(folder / "videos", limits.videos, 60 * limits.keep_minutes)
        self.workers = ThreadPoolExecutor(settings.worker_count)
        self.metrics.queued.labels("image").set_function(lambda: self.images.taken)
        self.metrics.queued.labels("video").set_function(self.videos.unfinished)

    def settings_with(self, **options: Any) -> Settings:
        """The server's own, but for those that are not None. Raises for a wrong one."""
        settings = self.settings.override(**options)
        _ = settings.model_choice(), settings.video
        return settings

    async def work[Result](self, task: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self.workers, task)

    def redact(self, data: bytes, settings: Settings) -> tuple[bytes, Plan]:
        output, plan = redact_bytes(data, settings)
        for region in plan.regions:
            self.metrics.regions.labels(region.kind or "fixed").inc()
        return output, plan

    def close(self) -> None:
        self.videos.close()
        self.workers.shutdown(cancel_futures=True)


def download_name(given: str | None, suffix: str) -> str:
    """Safe in a header and as a file name."""
    stem = os.path.splitext((given or "").replace("\\", "/").rpartition("/")[2])[0][:60]
    return (re.sub(r"[^\w .-]", "_", stem).strip(" .") or "redacted") + suffix
