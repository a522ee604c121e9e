"""The review page's routes. An item is known by its place in the queue, never by a path."""

import base64
import contextlib
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
import simplejpeg
from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, ValidationError

from streetveil.errors import UsageError, printable
from streetveil.geometry.boxes import pieces_in_picture, shifted
from streetveil.kinds import KINDS
from streetveil.protos.records_pb2 import REASON_FIXED, Region
from streetveil.redaction import raster
from streetveil.reviewing.queues import DecisionConflictError, DecisionNotAppliedError, Item, Queue, pixels_of
from streetveil.screening.clearing import VERDICTS
from streetveil.storage.journal import Entry
from streetveil.web.admission import Admission
from streetveil.web.app import explain_errors, repeating
from streetveil.web.guards import Gatekeeper

_STATIC = Path(__file__).with_name("static")
_SHOWN_PX, _FLUSH_S = 2048, 3
_VERDICTS = {word: verdict for verdict, word in VERDICTS.items()}
_Number = Annotated[float, Field(allow_inf_nan=False)]


class Drawn(BaseModel):
    box: tuple[_Number, _Number, _Number, _Number]
    kind: str
    page: int = Field(0, ge=0)
    frames: tuple[int, int] = (0, 0)


class Edits(BaseModel):
    digest: str
    """Of the content that was on the screen."""
    version: str
    """Of the decision that was on the screen, as `GET /api/items/{index}` gave it."""
    added: list[Drawn]


class Draft(Edits):
    dropped: list[Drawn]


class Decided(Edits):
    verdict: Literal["release", "remove", "redact"]
    kept: list[Drawn]


def review_app(queue: Queue, token: str, reviewer: str) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with repeating(queue.flush, _FLUSH_S):
            yield
        await run_in_threadpool(queue.flush)

    app, script = FastAPI(openapi_url=None, lifespan=lifespan), (_STATIC / "review.js").read_text("utf-8")
    page = (_STATIC / "review.html").read_text("utf-8").replace("<script></script>", f"<script>{script}</script>")

    def item_at(place: int) -> Item:
        if not 0 <= place < len(queue.items):
            raise HTTPException(404, "no such item")
        return queue.items[place]

    def get_edited_item(index: int, edits: Edits) -> Item:
        if edits.digest != (item := item_at(index)).digest:
            raise UsageError("the queue has changed; load the page again")
        return item

    @app.get("/", response_class=HTMLResponse)
    def index() -> str:
        return page

    @app.get("/api/queue")
    def state(after: int = -1) -> Entry:
        decided = sum(item.digest in queue.decided for item in queue.items) if after < 0 else None
        return {
            "count": len(queue.items),
            "decided": decided,
            "next": queue.next_undecided(after),
            "reviewer": reviewer,
        }

    @app.get("/api/drafts")
    def list_drafts() -> list[tuple[int, str]]:
        """Returns the index and digest of each item that has a draft."""
        digests = queue.drafts.list_digests()
        return [(index, item.digest) for index, item in enumerate(queue.items) if item.digest in digests]

    @app.put("/api/items/{index}/draft")
    def store_draft(index: int, draft: Draft) -> None:
        queue.drafts.store_draft(get_edited_item(index, draft).digest, draft.model_dump_json().encode())

    @app.delete("/api/items/{index}/draft")
    def delete_draft(index: int) -> None:
        queue.drafts.delete_draft(item_at(index).digest)

    @app.get("/api/items/{place}")
    def details(place: int) -> Entry:
        return _details(queue, item_at(place))

    @app.get("/api/items/{place}/picture")
    def picture(
        place: int,
        page: Annotated[int, Query(ge=0)] = 0,
        box: Annotated[list[int] | None, Query(min_length=4, max_length=4)] = None,
    ) -> Response:
        if page >= queue.case_of(item := item_at(place)).pages:
            raise HTTPException(404, "no such page")
        rgb = pixels_of(item, page)
        left, top, right, bottom = raster.spans(np.array([box or (0, 0, *rgb.shape[1::-1])], float), rgb.shape[:2])[0]
        if right <= left or bottom <= top:
            raise HTTPException(404, "that lies outside the picture")
        return Response(_shown(rgb[top:bottom, left:right]), media_type="image/jpeg")

    @app.post("/api/items/{index}/decision")
    def store_decision(index: int, decided: Decided) -> JSONResponse:
        item = get_edited_item(index, decided)
        case, options = queue.case_of(item), queue.get_edit_options(item)
        kept_keys = {(drawn.box, drawn.kind, drawn.page) for drawn in decided.kept}
        kept = [region for region in case.regions if (_box_of(region), region.kind, region.page) in kept_keys]
        if decided.verdict == "redact" and not options.can_drop_regions and len(kept) < len(case.regions):
            raise UsageError("regions cannot be dropped from a screened video or multi-page file")
        added = [
            region
            for drawn in decided.added
            for region in _build_regions(drawn, item, case.pages, options.wraps_horizontally)
        ]
        try:
            outcome = queue.decide(item, _VERDICTS[decided.verdict], kept, added, reviewer, decided.version)
        except DecisionConflictError as error:
            return JSONResponse({"detail": str(error)}, 409)
        except DecisionNotAppliedError as error:
            return JSONResponse({"detail": str(error), "is_saved": True}, 400)
        return JSONResponse({"outcome": outcome})

    explain_errors(app)
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_digest}'; style-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; frame-ancestors 'none'"
    )
    app.add_middleware(Admission, {})
    app.add_middleware(Gatekeeper, token, False, policy, (), "/")
    return app


def _details(queue: Queue, item: Item) -> Entry:
    case, (decision, version, error) = queue.case_of(item), queue.load_decision_state(item)
    regions = [_entry(region) | {"dropped": bool(decision and region in decision.dropped)} for region in case.regions]
    return {
        "name": printable(item.name),
        "digest": item.digest,
        "version": version,
        "draft": _load_draft(queue, item),
        **queue.get_edit_options(item)._asdict(),
        "is_video": item.is_video,
        "reason": error or case.reason,
        "pages": case.pages,
        "sizes": case.sizes,
        "usual_kind": queue.usual_kind,
        "regions": regions + [_entry(region) | {"added": True} for region in (decision.added if decision else ())],
        "hints": list(map(_entry, case.hints)),
        "decision": decision
        and {
            "verdict": VERDICTS[decision.verdict],
            "reviewer": decision.reviewer,
            "time": decision.time,
        },
    }


def _load_draft(queue: Queue, item: Item) -> Entry | None:
    """Returns None for a damaged draft too, so that the file can still be reviewed."""
    try:
        return Draft.model_validate_json(queue.drafts.load_draft(item.digest) or b"").model_dump()
    except ValidationError:
        return None


def _box_of(region: Region) -> tuple[float, float, float, float]:
    return region.left, region.top, region.right, region.bottom


def _entry(region: Region) -> Entry:
    return {
        "box": _box_of(region),
        "kind": region.kind,
        "score": round(region.score, 3),
        "page": region.page,
        "frames": (region.first_frame, region.last_frame),
        "fixed": region.reason == REASON_FIXED,
        "outline": list(region.outline),
    }


def _build_regions(drawn: Drawn, item: Item, pages: int, wraps_by_page: list[bool]) -> list[Region]:
    """Clips `drawn` to the picture. In a panorama, x is periodic and a box across the seam gives two regions."""
    if drawn.kind not in KINDS or not (0 <= drawn.frames[0] <= drawn.frames[1] < pages and drawn.page < pages):
        raise UsageError("a region has an unknown class, or lies outside the file's pages")
    height, width = pixels_of(item, drawn.page).shape[:2]
    boxes = np.array([drawn.box])
    if wraps_horizontally := wraps_by_page[min(drawn.page, len(wraps_by_page) - 1)]:
        boxes = shifted(boxes, -(drawn.box[0] // width) * width)
    pieces = pieces_in_picture(boxes, width, height, wraps_horizontally)[0]
    spans = raster.spans(pieces[(pieces[:, 2:] > pieces[:, :2]).all(1)], (height, width)).tolist()
    if not spans:
        raise UsageError("a region is empty, or lies outside the picture")
    first, last = drawn.frames if item.is_video else (0, 0)
    return [
        Region(
            page=drawn.page,
            left=left,
            top=top,
            right=right,
            bottom=bottom,
            kind=drawn.kind,
            score=1,
            first_frame=first,
            last_frame=last,
        )
        for left, top, right, bottom in spans
    ]


def _shown(rgb: np.typing.NDArray[np.uint8]) -> bytes:
    """Shrunk by a whole number, which is several times faster than any other."""
    if (step := -(-max(rgb.shape[:2]) // _SHOWN_PX)) > 1:
        size = [max(side // step, 1) for side in rgb.shape[1::-1]]
        rgb = np.asarray(
            cv2.resize(rgb[: size[1] * step, : size[0] * step], size, interpolation=cv2.INTER_AREA), np.uint8
        )
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 90))
