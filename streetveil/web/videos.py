"""Videos as jobs: one runs at a time, and each is known only to whoever holds its id."""

import contextlib
import json
import secrets
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from streetveil.errors import MediaError, StreetveilError, cause_of
from streetveil.jobs.settings import Settings
from streetveil.media.formats import HEAD_BYTES, VIDEO, check_format
from streetveil.pipelines.redact import redact_files
from streetveil.storage.journal import Entry

QUEUED, RUNNING, DONE, FAILED = "queued", "running", "done", "failed"
MEDIA_TYPES = {
    "mp4": "video/mp4",
    "mov": "video/quicktime",
    "matroska": "video/x-matroska",
    "webm": "video/webm",
    "avi": "video/x-msvideo",
}
"""By container."""


class BusyError(StreetveilError):
    """Every place is taken."""


@dataclass
class Job:
    id: str
    folder: Path
    name: str
    """As the client gave it. It never becomes a path."""
    container: str = ""
    status: str = QUEUED
    progress: float = 0
    error: str | None = None
    summary: Entry = field(default_factory=dict)
    ended: float | None = None

    @property
    def file_name(self) -> str:
        return f"video.{self.container.replace('matroska', 'mkv')}"

    @property
    def result(self) -> Path:
        return self.folder / "out" / self.file_name

    def start(self, files: int, model: str) -> None:
        self.status = RUNNING

    def advance(self, files_done: float) -> None:
        self.progress = min(files_done, 0.99)


class Videos:
    def __init__(self, folder: Path, places: int, keep_s: float) -> None:
        """A finished job holds its place until it is deleted or expires, which bounds the disk in use."""
        self._folder, self._places, self._keep_s = folder, places, keep_s
        self._jobs: dict[str, Job] = {}
        self._lock, self._runner = threading.Lock(), ThreadPoolExecutor(1)

    def unfinished(self) -> int:
        return sum(job.ended is None for job in list(self._jobs.values()))

    def submit(self, upload: IO[bytes], name: str, settings: Settings) -> Job:
        from streetveil.video.containers import container_of

        if check_format(head := upload.read(HEAD_BYTES)) != VIDEO:
            raise MediaError("it is an image, not a video")
        job = Job(secrets.token_urlsafe(24), self._folder / secrets.token_hex(16), name)
        with self._lock:
            if len(self._jobs) >= self._places:
                raise BusyError
            self._jobs[job.id] = job
        try:
            (job.folder / "in").mkdir(parents=True)
            with (unnamed := job.folder / "upload").open("wb") as stream:
                stream.write(head)
                shutil.copyfileobj(upload, stream)
            job.container = container_of(unnamed)
            unnamed.rename(job.folder / "in" / job.file_name)
        except BaseException:
            self.delete(job.id)
            raise
        self._runner.submit(self._run, job, settings)
        return job

    def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def delete(self, job_id: str) -> None:
        """A running job stops at its next frame, when it finds its journal gone."""
        if job := self._jobs.pop(job_id, None):
            shutil.rmtree(job.folder, ignore_errors=True)

    def expire(self) -> None:
        for job in list(self._jobs.values()):
            if job.ended and time.monotonic() - job.ended > self._keep_s:
                self.delete(job.id)

    def close(self) -> None:
        for job_id in list(self._jobs):
            self.delete(job_id)
        self._runner.shutdown(cancel_futures=True)

    def _run(self, job: Job, settings: Settings) -> None:
        error = None
        try:
            summary = redact_files(
                [job.folder / "in" / job.file_name], job.result.parent, settings, job.folder / "work", watcher=job
            )
            error = next((failure.cause for failure in summary.failures), None)
            with contextlib.suppress(KeyError):
                video = json.loads((job.folder / "work" / "manifest.jsonl").read_bytes())["video"]
                job.summary = {"tracks": dict(summary.regions), "frames": video["frames"], "dropped": video["dropped"]}
        except Exception as raised:
            error = cause_of(raised)
        for used in ("in", "work", *[""] * (job.id not in self._jobs)):
            shutil.rmtree(job.folder / used, ignore_errors=True)
        job.error = error and error.replace(str(job.folder), "")
        job.progress, job.ended, job.status = 1, time.monotonic(), FAILED if error else DONE
