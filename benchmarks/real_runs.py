"""What association adds to two real capture runs, with a sheet of the added regions to look at.

python -m benchmarks.real_runs DATA SHEETS
"""

import copy
import csv
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

import streetveil
from benchmarks.scoring import is_missed, print_table, rasterize_manifest_regions
from streetveil.geometry.boxes import Boxes, shared_areas
from streetveil.jobs.settings import Settings
from streetveil.protos.columns import candidates_of, set_candidates
from streetveil.redaction.planning import sure_ones
from streetveil.storage.work import WorkFolder

_TILE_PX, _TILES_ACROSS = 200, 9


def _calibration(path: Path, name: str) -> np.typing.NDArray[np.float64]:
    (line,) = (line for line in path.read_text().splitlines() if line.startswith(f"{name}:"))
    return np.array(line.split()[1:], float).reshape(3, -1)


def write_kitti_poses(drive: Path, table: Path) -> None:
    """The left colour camera's poses, from the car's navigation system and its calibration files."""
    cameras, to_laser, to_camera = (
        drive.parent / f"calib_{name}.txt" for name in ("cam_to_cam", "imu_to_velo", "velo_to_cam")
    )
    car_to_camera = _calibration(cameras, "R_rect_00") @ _calibration(to_camera, "R") @ _calibration(to_laser, "R")
    lens, times = _calibration(cameras, "P_rect_02"), (drive / "image_02" / "timestamps.txt").read_text().splitlines()
    with table.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["file", "time", "lat", "lon", "alt", "qx", "qy", "qz", "qw", "fx", "cx", "cy"])
        for path, time in zip(sorted((drive / "oxts" / "data").iterdir()), times, strict=False):
            fix = np.loadtxt(path)
            to_world = Rotation.from_euler("xyz", fix[3:6]) * Rotation.from_matrix(car_to_camera).inv()
            writer.writerow([f"{path.stem}.png", time, *fix[:3], *to_world.as_quat(), *lens[[0, 0, 1], [0, 2, 2]]])


def _tiles(manifest: Path) -> Iterator[Image.Image]:
    for entry in _entries(manifest):
        for region in (region for region in entry["regions"] if region["reason"] != "threshold"):
            box = np.array(region["box"], float).reshape(2, 2)
            half = 2.5 * np.ptp(box, axis=0).max()
            corner = box.mean(0) - half
            with Image.open(entry["source"]) as image:
                tile = image.crop((*corner, *(corner + 2 * half))).resize((_TILE_PX, _TILE_PX))
            draw = ImageDraw.Draw(tile)
            draw.rectangle(((box - corner) * _TILE_PX / (2 * half)).ravel().tolist(), outline="magenta")
            label = f"{Path(entry['source']).stem[-2:]} {region['reason']} {region['class']} {region['score']:.2f}"
            draw.text((2, 2), label, "yellow", stroke_width=1, stroke_fill="black")
            yield tile


def _found_again(images: Path, poses: list[Path], out: Path, manifest: Path) -> str:
    """Takes each sure sighting out of its stored frame in turn, with all that overlaps it, and runs again."""
    work, outcomes = WorkFolder(manifest.parent), Counter[str]()
    for entry in _entries(manifest):
        whole = work.load_frame(entry["model"], entry["source_sha256"])
        assert whole
        found = candidates_of(whole.pages[0])
        for box in found.boxes[sure_ones(found, Settings().policy)]:
            lacking = copy.deepcopy(whole)
            set_candidates(lacking.pages[0], found[shared_areas(found.boxes, box) == 0])
            work.store_frame(lacking)
            streetveil.redact(images, out, poses=poses)
            (again,) = (one for one in _entries(manifest) if one["source"] == entry["source"])
            outcomes[
                "covered" if _holds(again["regions"], box) else "listed" if _holds(again["review"], box) else ""
            ] += 1
        work.store_frame(whole)
    return f"{outcomes['covered']} / {outcomes['listed']} / {outcomes.total()}"


def _holds(regions: list[Any], box: Boxes) -> bool:
    mask = rasterize_manifest_regions(regions, int(box[3]) + 2, int(box[2]) + 2)
    return not is_missed(mask, box[None])[0]


def _entries(manifest: Path) -> list[Any]:
    return [entry for entry in map(json.loads, manifest.read_text().splitlines()) if entry["status"] == "published"]


def _row(name: str, images: Path, poses: list[Path], sheets: Path) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        summary = streetveil.redact(images, Path(scratch, "out"), poses=poses)
        assert summary.manifest
        tiles = list(_tiles(summary.manifest))
        found_again = _found_again(images, poses, summary.output, summary.manifest)
    sheet = Image.new("RGB", (_TILE_PX * _TILES_ACROSS, _TILE_PX * (len(tiles) // _TILES_ACROSS + 1)))
    for number, tile in enumerate(tiles):
        sheet.paste(tile, (number % _TILES_ACROSS * _TILE_PX, number // _TILES_ACROSS * _TILE_PX))
    sheet.save(sheets / f"{name}.jpg")
    total, added = summary.runs.total, summary.mean("promoted_area") + summary.mean("fallback_area")
    own = summary.regions.total() - total.promoted - total.fallbacks
    areas = f"{summary.mean('area') - added:.3%} + {added:.3%}"
    return [
        name,
        f"{total.frames} of {summary.done}",
        own,
        total.promoted,
        total.fallbacks,
        total.for_review,
        areas,
        found_again,
    ]


def main(data: Path, sheets: Path) -> None:
    runs = data / "real" / "runs"
    (drive,) = runs.glob("kitti/*/*_sync")
    sheets.mkdir(exist_ok=True)
    write_kitti_poses(drive, sheets / "kitti.csv")
    rows = [
        _row("kitti", drive / "image_02" / "data", [sheets / "kitti.csv"], sheets),
        _row("lund", runs / "opensfm_lund" / "images", [], sheets),
    ]
    header = ["Run", "Posed", "Own regions", "Promoted", "Fallbacks", "To review", "Area"]
    print_table("Real runs", [*header, "Sure sightings covered / listed for review / taken out"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
