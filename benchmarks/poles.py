"""Faces missed by latitude, when projected into a real panorama, and the regions on the real panoramas themselves.

python -m benchmarks.poles DATA calibration|test
"""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks import datasets
from benchmarks.scoring import print_table
from streetveil.evaluation.cover import COVERED_FROM_SHARE
from streetveil.geometry.boxes import centres, sides
from streetveil.jobs.examining import examine_pages
from streetveil.jobs.settings import Settings
from streetveil.labels.pictures import read_rgb
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.protos.columns import shapes_of
from streetveil.redaction import raster
from streetveil.redaction.planning import plan_frame

PANORAMA_SIZE = (3840, 1920)
LATITUDES_DEG = (0, 40, 48, 55, 63, 70, 77, 84, 90)
FACE_WIDTHS_PX = (16, 40, 120)
FACE_COUNT, PANORAMA_COUNT = 24, 18

# The side of a pasted crop over its face's width.
_CONTEXT = 3
_MIN_SOURCE_WIDTH_PX = 48
_MAX_COLLISIONS = 2

type Face = tuple[NDArray[np.uint8], float]
"""A square crop centred on a face, and the face's height over its width."""
type Case = tuple[int, int, int]
"""A face's index, width in pixels and latitude in degrees."""
type Pixels = tuple[NDArray[np.intp], NDArray[np.intp]]


def load_faces(data: Path, part: str) -> list[Face]:
    faces = []
    for labelled in datasets.load(data, part, "faces"):
        boxes = labelled.truth("face")
        for box in boxes[sides(boxes)[:, 0] >= _MIN_SOURCE_WIDTH_PX][:1]:
            width, height = sides(box)
            crop = cv2.getRectSubPix(labelled.rgb(), (int(_CONTEXT * width),) * 2, centres(box).tolist())
            faces.append((np.asarray(crop, np.uint8), float(height / width)))
        if len(faces) == FACE_COUNT:
            break
    return faces


def paste_face(
    panorama: NDArray[np.uint8],
    is_used: NDArray[np.bool_],
    face: Face,
    width_px: int,
    latitude: float,
    longitude: float,
) -> Pixels | None:
    """Projects `face` upright from the tangent plane at the given radians, unless it would overlap `is_used`.

    Returns the rows and columns of the face's ellipse.
    """
    focal_px, side = len(panorama) / np.pi, _CONTEXT * width_px
    centre_row = (np.pi / 2 - latitude) * focal_px
    if is_used[min(int(centre_row), len(panorama) - 1), int(longitude * focal_px)]:
        return None
    rows = np.arange(max(int(centre_row - 0.75 * side), 0), min(int(centre_row + 0.75 * side), len(panorama)))
    latitudes = (np.pi / 2 - (rows[:, None] + 0.5) / focal_px).astype(np.float32)
    longitudes = ((np.arange(panorama.shape[1]) + 0.5) / focal_px - longitude).astype(np.float32)
    forward, up = np.cos(latitudes) * np.cos(longitudes), np.sin(latitudes)
    depth = np.maximum(forward * np.cos(latitude) + up * np.sin(latitude), 1e-3) / focal_px
    x, y = np.cos(latitudes) * np.sin(longitudes) / depth, (forward * np.sin(latitude) - up * np.cos(latitude)) / depth
    is_inside, window = np.maximum(np.abs(x), np.abs(y)) < side / 2, slice(rows[0], rows[-1] + 1)
    if is_used[window][is_inside].any():
        return None
    crop = cv2.resize(face[0], (side, side), interpolation=cv2.INTER_AREA)
    x_map, y_map = ((axis + (side - 1) / 2).astype(np.float32) for axis in (x, y))
    warped = cv2.remap(crop, x_map, y_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    panorama[window][is_inside], is_used[window][is_inside] = warped[is_inside], True
    face_rows, face_columns = np.nonzero(np.hypot(x, y / face[1]) < width_px / 2)
    return face_rows + rows[0], face_columns


def build_panoramas(data: Path, part: str) -> Iterator[tuple[NDArray[np.uint8], dict[Case, Pixels]]]:
    """Pastes each face at each width and latitude, alternating hemispheres. Few fit near a pole."""
    real = read_rgb(data / "real" / "panoramas" / "ricoh_theta_R0014760.JPG")
    background = np.asarray(cv2.resize(real, PANORAMA_SIZE, interpolation=cv2.INTER_AREA), np.uint8)
    faces, random = load_faces(data, part), np.random.default_rng(0)
    pending = list(itertools.product(range(len(faces)), FACE_WIDTHS_PX, LATITUDES_DEG))
    for _ in range(PANORAMA_COUNT):
        collisions = Counter[tuple[int, float]]()
        panorama, is_used, pasted = background.copy(), np.zeros(background.shape[:2], bool), {}
        for case in pending:
            index, width_px, latitude_deg = case
            latitude, longitude = np.radians(latitude_deg) * (-1) ** index, random.uniform(0, 2 * np.pi)
            if collisions[width_px, latitude] >= _MAX_COLLISIONS:
                continue
            if pixels := paste_face(panorama, is_used, faces[index], width_px, latitude, longitude):
                pasted[case] = pixels
            else:
                collisions[width_px, latitude] += 1
        pending = [case for case in pending if case not in pasted]
        yield panorama, pasted


def main(data: Path, part: str) -> None:
    settings = {lens: Settings(lens=lens, workers=1) for lens in ("plain", "auto")}
    misses, totals = Counter[tuple[str, int, int]](), Counter[tuple[str, int, int]]()
    for (panorama, pasted), lens in ((built, lens) for built in build_panoramas(data, part) for lens in settings):
        frame = examine_pages([Page(panorama)], Metadata(), settings[lens].model_choice().load())
        mask = raster.touched(shapes_of(plan_frame(frame, settings[lens].policy).regions), panorama.shape[:2])
        for (_, width_px, latitude_deg), pixels in pasted.items():
            totals[lens, width_px, latitude_deg] += 1
            misses[lens, width_px, latitude_deg] += int(mask[pixels].mean() < COVERED_FROM_SHARE)

    def format_cell(width_px: int, latitude_deg: int) -> str:
        key = width_px, latitude_deg
        return f"{misses['plain', *key]} / {misses['auto', *key]} of {totals['auto', *key]}"

    print_table(
        "Missed with --lens plain / auto",
        ["Face width, px", *(f"{latitude}°" for latitude in LATITUDES_DEG)],
        ([width, *(format_cell(width, latitude) for latitude in LATITUDES_DEG)] for width in FACE_WIDTHS_PX),
    )
    rows = []
    for path, lens in itertools.product(sorted((data / "real" / "panoramas").iterdir()), settings):
        page, model, started = Page(read_rgb(path)), settings[lens].model_choice().load(), time.process_time()
        regions = plan_frame(examine_pages([page], Metadata(), model), settings[lens].policy).regions
        rows.append([path.name, lens, len(regions), f"{time.process_time() - started:.2f}"])
    print_table("Real panoramas", ["File", "--lens", "Regions", "CPU seconds"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
