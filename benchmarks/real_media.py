"""Redacts every real file, and compares each JPEG's DCT coefficients with its source's.

python -m benchmarks.real_media DATA [--stills]

jpeglib reads the coefficients; it shares no code with streetveil's JPEG patching. The exit status is 1 if an untouched
block or a quantisation table differs.
"""

import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import cv2
import jpeglib
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base
from scipy.ndimage import maximum_filter

import streetveil
from benchmarks.scoring import print_table, rasterize_manifest_regions
from streetveil.geometry.orientation import upright
from streetveil.media.formats import VIDEO, format_by_name
from streetveil.redaction.feather import BLOCK_MARGIN_PX, FEATHER_FRACTION, FEATHER_RANGE_PX

_FIXED_REGION = (21, 13, 59, 44)
_ROUNDING_PX = 2
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}

type Mask = NDArray[np.bool_]
type ManifestEntry = dict[str, Any]


def read_manifest(path: Path | None) -> list[ManifestEntry]:
    assert path is not None
    return [json.loads(line) for line in path.read_text().splitlines()]


def rasterize_feather_bounds(entry: ManifestEntry) -> Mask:
    """Returns the upright pixels in each region's box, expanded by the width of its feather."""
    mask = np.zeros((entry["height"], entry["width"]), bool)
    for region in entry["regions"]:
        box = np.array(region.get("rounded_box", region["box"])[:4])
        sides_px = box[2:] - box[:2]
        size_px = np.sqrt(sides_px.prod())
        feather_px = np.clip(FEATHER_FRACTION * size_px, *FEATHER_RANGE_PX) + BLOCK_MARGIN_PX
        # An ellipse's feather is stretched along its longer axis.
        margins_px = np.ceil(feather_px * np.maximum(sides_px / size_px, 1)).astype(int) + _ROUNDING_PX
        left, top, right, bottom = np.add(region["box"], [*-margins_px, *margins_px])
        columns = np.arange(left, right)
        columns = columns % entry["width"] if entry["panorama"] else columns.clip(0, entry["width"] - 1)
        mask[max(top, 0) : bottom, columns] = True
    return mask


def find_touched_blocks(mask: Mask, block_size_px: tuple[int, int]) -> Mask:
    for axis, size_px in enumerate(block_size_px):
        mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], size_px), axis)
    return mask


def compare_coefficients(entry: ManifestEntry) -> Counter[str]:
    """Returns the counts of blocks in one published JPEG, by whether a region touches them and whether they differ."""
    source, output = jpeglib.read_dct(entry["source"]), jpeglib.read_dct(entry["output"])
    with Image.open(entry["source"]) as image:
        orientation = image.getexif().get(Base.Orientation) or 1

    def convert_to_stored(mask: Mask) -> Mask:
        return upright(mask.astype(np.uint8), _INVERSE_ORIENTATIONS.get(orientation, orientation)).astype(bool)

    region_mask = convert_to_stored(rasterize_manifest_regions(entry["regions"], entry["height"], entry["width"]))
    if entry["style"] == "fill":
        # The fill counts a block as touched if a shape ends exactly on its edge.
        region_mask = cv2.dilate(region_mask.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    feather_mask = convert_to_stored(rasterize_feather_bounds(entry))
    counts = Counter(files=1, patched_files=int(bool(entry["regions"])))
    for index, name in enumerate(("Y", "Cb", "Cr", "K")[: source.num_components]):
        block_height_px, block_width_px = 8 * source.samp_factor.max(0) // source.samp_factor[index]
        is_touched = find_touched_blocks(region_mask, (block_height_px, block_width_px))
        if entry["style"] == "fill":
            # The fill also fades out over the blocks that adjoin a replaced one.
            is_touched = maximum_filter(is_touched, 3, mode=("constant", "wrap" if entry["panorama"] else "constant"))
            is_touched |= find_touched_blocks(feather_mask, (block_height_px, block_width_px))
        differs = (getattr(source, name) != getattr(output, name)).any((2, 3))
        tables = (image.qt[image.quant_tbl_no[index]] for image in (source, output))
        counts["changed_tables"] += not np.array_equal(*tables)
        counts["untouched"] += int((~is_touched).sum())
        counts["changed_untouched"] += int((differs & ~is_touched).sum())
        counts["changed_touched"] += int((differs & is_touched).sum())
    return counts


def verify_jpegs(title: str, entries: list[ManifestEntry]) -> bool:
    """Prints a row for each published JPEG of `entries`, and returns whether all are exact."""
    columns = {
        "patched_files": "Patched",
        "changed_touched": "Blocks replaced",
        "untouched": "Untouched blocks",
        "changed_untouched": "Of those, changed",
        "changed_tables": "Tables changed",
    }
    counts_by_name = {
        entry["name"]: compare_coefficients(entry)
        for entry in entries
        if entry["status"] == "published" and format_by_name(entry["source"]) == "JPEG"
    }
    total = sum(counts_by_name.values(), Counter[str]())
    counts_by_name[f"All {total['files']}"] = total
    rows = ([name, *(f"{counts[key]:,}" for key in columns)] for name, counts in counts_by_name.items())
    print_table(title, ["JPEG", *columns.values()], rows)
    return bool(total["files"]) and not (total["changed_untouched"] or total["changed_tables"])


def main(data: Path, is_stills_only: bool, scratch: Path) -> bool:
    input_directory, output_directory = scratch / "input", scratch / "output"
    shutil.copytree(data / "real", input_directory)

    def remove_videos() -> None:
        for path in list(input_directory.rglob("*")):
            if format_by_name(path.name) == VIDEO:
                path.unlink()

    if is_stills_only:
        remove_videos()
    summary = streetveil.redact(input_directory, output_directory)
    counts = [summary.done, summary.videos["files"], len(summary.failures), summary.skipped]
    print_table("Default options", ["Published", "Of those, videos", "Failed", "Skipped"], [counts])
    print_table("Failures", ["File", "Cause"], ([Path(source).name, cause] for source, cause in summary.failures))
    is_exact = verify_jpegs("Default options", read_manifest(summary.manifest))

    # Without a feather the touched blocks are known exactly, and the fixed region has every JPEG patched.
    remove_videos()
    summary = streetveil.redact(input_directory, output_directory, style="solid", always_redact=[_FIXED_REGION])
    return verify_jpegs("Style solid, with a fixed region", read_manifest(summary.manifest)) and is_exact


if __name__ == "__main__":
    jpeglib.version.set("turbo210")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(sys.argv[1]), "--stills" in sys.argv[2:], Path(temporary)))
