"""Crop sheets: the best hit of each file that needs a look, forty to a picture."""

import contextlib
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from streetveil.errors import printable
from streetveil.geometry.boxes import centres, grown, sides
from streetveil.protos.records_pb2 import Region
from streetveil.redaction import raster
from streetveil.redaction.policy import DEFAULT_GROW, LEAST_GROWTH_PX
from streetveil.storage.atomic import move_whole, partial_file, replacing
from streetveil.storage.journal import Entry

CROP_PX, ACROSS, DOWN = 224, 8, 5

_CAPTION_PX, _CAPTION_CHARACTERS = 34, 36
_CONTEXT_TIMES, _LEAST_WINDOW_PX = 1.5, 96


def box_of(hit: Entry, width: int, height: int) -> NDArray[np.float64]:
    left, top, across, down = hit["bbox"]
    return np.asarray(np.array([left, top, left + across, top + down]) * ([width, height] * 2))


def regions_of(hits: list[Entry], record: Entry) -> list[Region]:
    boxes = np.array([box_of(hit, record["width"], record["height"]) for hit in hits]).reshape(-1, 4)
    spans = raster.spans(grown(boxes, DEFAULT_GROW, LEAST_GROWTH_PX), (record["height"], record["width"])).tolist()
    return [
        Region(
            page=page,
            first_frame=page,
            last_frame=page,
            left=left,
            top=top,
            right=right,
            bottom=bottom,
            kind="face" if hit.get("face") else "person",
            score=hit["conf"],
        )
        for hit, (left, top, right, bottom) in zip(hits, spans, strict=True)
        for page in [hit.get("frame_number", hit.get("page", 0))]
    ]


def write_crop(target: Path, rgb: NDArray[np.uint8], hit: Entry, staging: Path) -> None:
    box = box_of(hit, rgb.shape[1], rgb.shape[0])
    side = min(max(sides(box).max() * _CONTEXT_TIMES, _LEAST_WINDOW_PX), max(rgb.shape[:2]))
    corner = np.clip(centres(box) - side / 2, 0, np.maximum(np.subtract(rgb.shape[1::-1], side), 0)).astype(int)
    part, scale = rgb[corner[1] : corner[1] + int(side), corner[0] : corner[0] + int(side)], CROP_PX / side
    size = np.maximum(np.multiply(part.shape[1::-1], scale), 1).astype(int).tolist()
    crop = Image.fromarray(cv2.resize(part, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC))
    ImageDraw.Draw(crop).rectangle(((box - np.tile(corner, 2)) * scale).tolist(), outline="yellow")
    with partial_file(staging) as partial:
        crop.save(partial, "JPEG", quality=88)
        move_whole(partial, target)


def sheet_name(place: int) -> str:
    return f"sheets/{place // (ACROSS * DOWN) + 1:04}.jpg"


def write_sheet(target: Path, crops: Sequence[tuple[Path, str, str]]) -> None:
    """Each is a crop's file, its source's name and the reason."""
    sheet = Image.new("RGB", (ACROSS * CROP_PX, -(-len(crops) // ACROSS) * (CROP_PX + _CAPTION_PX)))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for (row, column), (path, name, reason) in zip(itertools.product(range(DOWN), range(ACROSS)), crops, strict=False):
        left, top = column * CROP_PX, row * (CROP_PX + _CAPTION_PX)
        with contextlib.suppress(OSError), Image.open(io.BytesIO(path.read_bytes())) as crop:
            sheet.paste(crop, (left, top))
        draw.text(
            (left + 2, top + CROP_PX + 1),
            f"{printable(name)[-_CAPTION_CHARACTERS:]}\n{reason[:_CAPTION_CHARACTERS]}",
            font=font,
        )
    target.parent.mkdir(exist_ok=True)
    with replacing(target) as partial:
        sheet.save(partial, "JPEG", quality=88)
