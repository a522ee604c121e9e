"""Records as the JSON that users read: lines of the manifest, and lines of detections."""

import os
from pathlib import Path

import numpy as np

from streetveil.geometry.boxes import Indices, pieces_in_picture
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, corners_of
from streetveil.kinds import KINDS
from streetveil.protos.columns import (
    FORMAT_VERSION,
    candidates_of,
    count_examined_frames,
    examined_pixels,
    find_video_stream,
    pixel_count,
)
from streetveil.protos.records_pb2 import (
    STATUS_FAILED,
    STATUS_HELD,
    STATUS_REMOVED,
    STATUS_SKIPPED,
    EarlierOutput,
    Film,
    Frame,
    Page,
    Plan,
    Reason,
    Receipt,
    Region,
    Source,
)
from streetveil.redaction.growing import beside
from streetveil.redaction.planning import score_over_threshold
from streetveil.redaction.policy import Policy
from streetveil.storage.journal import Entry
from streetveil.storage.listing import name_of

_STATUSES = {STATUS_FAILED: "failed", STATUS_SKIPPED: "skipped", STATUS_HELD: "held", STATUS_REMOVED: "removed"}
_VIEW_FIGURES = (
    *("time_s", "east_m", "north_m", "up_m", "heading_deg", "pitch_deg", "roll_deg"),
    *("position_error_m", "heading_error_deg"),
)


def source_entry(source: Source, status_if_sound: str) -> Entry:
    return {
        "format_version": FORMAT_VERSION,
        "source": os.fsdecode(source.path),
        "status": _STATUSES.get(source.status, status_if_sound),
        "error": source.cause if source.status == STATUS_FAILED else None,
        **({"skipped_because": source.cause} if source.status == STATUS_SKIPPED else {}),
    }


def capture_run_of(frame: Frame | None, source: Source) -> str:
    """The run that a pose file names, or else the folder below the input."""
    return (frame.pose.run if frame else "") or os.fsdecode(os.path.dirname(source.name)) or "."


def earlier_entry(receipt: Receipt, out: Path) -> Entry:
    """Of an output that this run left alone."""
    return receipt_entry(receipt, out) | {"inferred": False, "rewritten": False}


def receipt_entry(receipt: Receipt, out: Path) -> Entry:
    plan, frame = receipt.plan, receipt.plan.frame
    entry = source_entry(frame.source, "published")
    entry |= {"processed": receipt.time or None, "capture_run": capture_run_of(frame, frame.source)}
    if frame.source.status in (STATUS_FAILED, STATUS_SKIPPED):
        return entry | {"output": None, "regions": []} | _build_earlier_output_fields(receipt)
    return entry | {
        "name": name_of(frame.source),
        "output": str(out / name_of(frame.source)) if entry["status"] == "published" else None,
        "regions": [_region_entry(region, frame) for region in plan.regions],
        "retained_regions": list(frame.source.requirements.retained_regions),
        "keep": [_region_entry(region, frame) for region in plan.kept],
        "review": [_region_entry(region, frame) for region in plan.review],
        "style": plan.style,
        "area": round(receipt.area, 7),
        "replaced_area": round(receipt.replaced_area, 7),
        "promoted_area": round(receipt.promoted_area, 7),
        "fallback_area": round(receipt.fallback_area, 7),
        "view": _view_entry(frame) if frame.HasField("view") else None,
        "pose_note": frame.pose.note or None,
        "dropped": [*receipt.dropped, *frame.film.dropped],
        "doubt": round(plan.doubt, 3),
        "priority": round(plan.priority, 3),
        "reviewed": {"reviewer": plan.reviewer, "time": plan.reviewed} if plan.reviewed else None,
        **_frame_entry(frame),
        "output_sha256": receipt.output_digest or None,
        "rewritten": bool(receipt.output_digest) and not receipt.unchanged,
    }


def _build_earlier_output_fields(receipt: Receipt) -> Entry:
    if not receipt.earlier_output:
        return {}
    state = EarlierOutput.Name(receipt.earlier_output).removeprefix("EARLIER_OUTPUT_").lower()
    path = os.fsdecode(receipt.earlier_output_path)
    return {"output": None if state == "withdrawn" else path, "earlier_output": {"state": state, "path": path}}


def detections_entry(frame: Frame, policy: Policy) -> Entry:
    """Boxes as the detector gave them, not grown, and clipped to the picture."""
    entry = source_entry(frame.source, "detected")
    if entry["status"] != "detected":
        return entry | {"detections": None}
    detections = []
    for number, page in enumerate(frame.pages):
        found = candidates_of(page)
        found = found[score_over_threshold(found, policy.thresholds) >= 1]
        detections += detection_entries(found, page, number, policy)[0]
    return entry | {"name": name_of(frame.source), **_frame_entry(frame), "detections": detections}


def detection_entries(found: Candidates, page: Page, number: int, policy: Policy) -> tuple[list[Entry], Indices]:
    """Also gives the candidate of each entry, since one across the seam has two."""
    pieces, rows = pieces_in_picture(found.boxes, page.width, page.height, page.wraps)
    columns = pieces.round(2).tolist(), found.kinds[rows].tolist(), found.scores[rows].tolist()
    entries: list[Entry] = [
        {"class": KINDS[kind], "score": round(score, 4), "box": box, "page": number}
        for box, kind, score in zip(*columns, strict=True)
    ]
    if policy.shape == "mask":
        is_masked, borders = found.has_outline[rows], beside(found[rows].borders(), pieces, page)
        for entry, piece, border, masked in zip(entries, pieces, borders, is_masked.tolist(), strict=True):
            entry["outline"] = _corner_list(border.clip(piece[:2], piece[2:]) if masked else corners_of(piece))
    return entries, rows


def _corner_list(outline: Outline) -> list[list[float]]:
    corners = outline.astype(np.float64).round(2)
    is_new = (corners != np.roll(corners, 1, 0)).any(1)
    return list(corners[is_new if is_new.sum() > 2 else slice(None)].tolist())


def tracks_entry(plan: Plan) -> Entry:
    """Stands for a video's frames, until they are exported."""
    entry = source_entry(plan.frame.source, "detected")
    if entry["status"] != "detected":
        return entry | {"detections": None}
    tracks = [{"class": region.kind} for region in plan.regions]
    return entry | {"name": name_of(plan.frame.source), **_frame_entry(plan.frame), "detections": tracks}


def _frame_entry(frame: Frame) -> Entry:
    pixels = pixel_count(frame)
    return {
        "width": frame.pages[0].width,
        "height": frame.pages[0].height,
        "pages": frame.film.stop - frame.film.first or len(frame.pages),
        "pixels": pixels,
        "panorama": frame.pages[0].wraps,
        "examined": round(examined_pixels(frame) / pixels, 4),
        "model": frame.model_id,
        "inferred": not frame.reused,
        "source_sha256": frame.source.digest,
        **({"video": _build_video_entry(frame)} if frame.HasField("film") else {}),
    }


def _build_video_entry(frame: Frame) -> Entry:
    extra_streams = [
        {"width": stream.pages[0].width, "height": stream.pages[0].height, **_film_entry(stream.film)}
        for stream in frame.extra_streams
    ]
    return _film_entry(frame.film) | {"dropped": list(frame.film.dropped), "extra_streams": extra_streams}


def _film_entry(film: Film) -> Entry:
    wanted = film.stop - film.first
    examined_count = count_examined_frames(film)
    return {
        "stream": film.stream,
        "frames": film.frames,
        "first_frame": film.first - film.frame_offset,
        "last_frame": film.stop - 1 - film.frame_offset,
        "every": film.every,
        "examined_frames": examined_count,
        "unexamined_frames": {"interpolated": wanted - examined_count, "left_out": film.frames - wanted},
        "frame_rate": round(film.rate, 3),
        "cuts": [cut - film.frame_offset for cut in film.cuts],
        "codec": film.codec,
        "encoder": film.encoder or None,
    }


def _view_entry(frame: Frame) -> Entry:
    view = frame.view
    return {
        "run": view.run,
        "number": view.number,
        "pose_file": os.fsdecode(frame.pose.origin) or None,
        **{name: round(getattr(view, name), 3) for name in _VIEW_FIGURES},
    }


def _get_shape_name(region: Region) -> str:
    return "mask" if region.outline else "rounded" if region.rounded_box else "ellipse" if region.ellipse else "box"


def _region_entry(region: Region, frame: Frame) -> Entry:
    return {
        "box": [region.left, region.top, region.right, region.bottom],
        "class": region.kind or None,
        "score": round(region.score, 4) if region.kind else None,
        "reason": Reason.Name(region.reason).removeprefix("REASON_").lower(),
        "shape": _get_shape_name(region),
        **({"rounded_box": region.rounded_box[:]} if region.rounded_box else {}),
        **({"outline": _corner_list(np.reshape(region.outline, (-1, 2)))} if region.outline else {}),
        "page": region.page,
        "identity": f"{region.identity:016x}" if region.identity else None,
        **(_build_track_fields(region, frame) if frame.HasField("film") else {}),
    }


def _build_track_fields(region: Region, frame: Frame) -> Entry:
    """Records number frames across all video streams. The manifest numbers them within the region's stream."""
    film = find_video_stream(frame, region.page).film
    first, last = (
        min(max(number - film.frame_offset, 0), film.frames - 1) for number in (region.first_frame, region.last_frame)
    )
    return {"stream": film.stream, "page": region.page - film.frame_offset, "frames": [first, last]}
