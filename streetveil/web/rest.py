"""The REST routes. No parameter names a path, a URL or a model."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field

from streetveil.jobs.examining import examine_bytes
from streetveil.jobs.settings import Settings
from streetveil.media.formats import media_type_of
from streetveil.redaction.policy import least_scores
from streetveil.reports.entries import detections_entry
from streetveil.web.parameters import ParameterValidator
from streetveil.web.service import Service, download_name
from streetveil.web.videos import DONE, MEDIA_TYPES, Job

_MOST_REGIONS = 100


class Finding(BaseModel):
    """What is left out is as the server was started with."""

    # A mistyped option must not pass for a default.
    model_config = ConfigDict(extra="forbid")
    sensitivity: Literal["low", "normal", "high"] | None = Field(None, description="high misses fewer objects")
    classes: list[str] | None = Field(None, description="Any of face, head, plate, person and vehicle, with commas")
    shape: Literal["rounded", "box", "ellipse", "mask"] | None = None
    lens: Literal["auto", "fisheye", "plain"] | None = None


class DetectOptions(Finding):
    min_score: list[str] | None = Field(None, description="Like 0.1, or face=0.1,plate=0.3")


class RedactOptions(Finding):
    threshold: list[str] | None = Field(None, description="A probability, like 0.01 or face=0.005,plate=0.05")
    grow: float | None = None
    style: Literal["fill", "solid", "blocks"] | None = Field(
        None, description="blocks keeps enough to re-identify a face"
    )
    blocks: int | None = Field(None, description="The most blocks across a region, from 1 to 8")
    always_redact: list[str] | None = Field(None, max_length=_MOST_REGIONS, description="LEFT,TOP,RIGHT,BOTTOM")
    keep: list[str] | None = Field(None, max_length=_MOST_REGIONS, description="LEFT,TOP,RIGHT,BOTTOM")


class VideoOptions(RedactOptions):
    every: int | None = Field(None, description="Detect on one frame in this many, and on any that changed")
    mute: bool | None = None
    quality: str | None = Field(None, description="lossless, high, medium, low, or 0 to 51")


class Detection(BaseModel):
    kind: str = Field(alias="class")
    score: float
    box: list[float] = Field(description="Left, top, right and bottom, in pixels of the upright image")
    page: int
    outline: list[list[float]] | None = None


class Detections(BaseModel):
    width: int
    height: int
    model: str
    detections: list[Detection]


class JobStatus(BaseModel):
    id: str
    status: Literal["queued", "running", "done", "failed"]
    progress: float
    error: str | None
    tracks: dict[str, int] | None = None
    frames: int | None = None
    dropped: list[str] | None = None


class Problem(BaseModel):
    detail: str


def _join_values(values: list[str] | None) -> str | None:
    return ",".join(values) if values else None


def _build_settings(service: Service, options: RedactOptions) -> Settings:
    return service.settings_with(**vars(options) | {"threshold": _join_values(options.threshold)})


def _require_known_parameters(options: type[BaseModel]) -> Any:
    """Returns the dependency that refuses what FastAPI would ignore on a route with these query `options`."""
    fields = options.model_fields
    list_names = (name for name, field in fields.items() if field.annotation == list[str] | None)
    return Depends(ParameterValidator(frozenset({"file"}), frozenset(fields), frozenset(list_names)))


def image_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", responses={status: {"model": Problem} for status in (400, 413, 503)})

    @router.post(
        "/redact",
        response_class=Response,
        responses={200: {"content": {"image/*": {}}}},
        dependencies=[_require_known_parameters(RedactOptions)],
    )
    async def redact(file: UploadFile, options: Annotated[RedactOptions, Query()]) -> Response:
        """The image in its own format, redacted."""
        output, plan = await service.work(lambda: service.redact(file.file.read(), _build_settings(service, options)))
        media_type, suffix = media_type_of(output)
        disposition = f"attachment; filename*=UTF-8''{quote(download_name(file.filename, suffix))}"
        return Response(
            output, 200, {"Content-Disposition": disposition, "X-Regions": str(len(plan.regions))}, media_type
        )

    @router.post("/detect", response_model_exclude_none=True, dependencies=[_require_known_parameters(DetectOptions)])
    async def detect(file: UploadFile, options: Annotated[DetectOptions, Query()]) -> Detections:
        """Best first. Boxes are not grown."""

        def find() -> Detections:
            threshold = least_scores(_join_values(options.min_score))
            settings = service.settings_with(**options.model_dump(exclude={"min_score"}), threshold=threshold)
            entry = detections_entry(examine_bytes(file.file.read(), settings.model_choice().load()), settings.policy)
            entry["detections"].sort(key=lambda one: (one["page"], -one["score"]))
            return Detections.model_validate(entry)

        return await service.work(find)

    return router


def video_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/videos", responses={status: {"model": Problem} for status in (400, 404, 413, 503)})

    def job_of(job_id: str) -> Job:
        if (job := service.videos.get(job_id)) is None:
            raise HTTPException(404, "no such job; it may have expired")
        return job

    def status_of(job: Job) -> JobStatus:
        fields = {"id": job.id, "status": job.status, "progress": round(job.progress, 3), "error": job.error}
        return JobStatus.model_validate(fields | job.summary)

    @router.post("", status_code=202, dependencies=[_require_known_parameters(VideoOptions)])
    async def submit(file: UploadFile, options: Annotated[VideoOptions, Query()], response: Response) -> JobStatus:
        """The id is the only key to the result."""
        job = await run_in_threadpool(
            lambda: service.videos.submit(file.file, file.filename or "", _build_settings(service, options))
        )
        response.headers["Location"] = f"{router.prefix}/{job.id}"
        return status_of(job)

    @router.get("/{job_id}")
    async def status(job_id: str) -> JobStatus:
        return status_of(job_of(job_id))

    @router.get("/{job_id}/result", response_class=FileResponse, responses={409: {"model": Problem}})
    async def result(job_id: str) -> FileResponse:
        if (job := job_of(job_id)).status != DONE:
            raise HTTPException(409, job.error or f"the job is {job.status}")
        return FileResponse(
            job.result, media_type=MEDIA_TYPES[job.container], filename=download_name(job.name, job.result.suffix)
        )

    @router.delete("/{job_id}", status_code=204)
    def delete(job_id: str) -> None:
        """Also stops it."""
        service.videos.delete(job_of(job_id).id)

    return router


def operation_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": service.model}

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
