"""Reads distances from a picture's depth map."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError, cause_of
from streetveil.geometry.boxes import Boxes
from streetveil.media.formats import format_by_content
from streetveil.media.limits import MAX_FILE_BYTES, check_sizes
from streetveil.protos.records_pb2 import PROJECTION_PINHOLE, Page, Pose
from streetveil.storage.buckets import local_file, place_of

_GREY_16_BIT = b"\x10\0"
_INTEGER_UNIT_M = 0.001
_ASPECT_TOLERANCE = 0.05
_SAMPLES = np.linspace(0.25, 0.75, 3)


def is_depth_map(path: Path) -> bool:
    """An ordinary PNG that merely has such a name is a picture like any other."""
    try:
        return path.is_file() and (path.suffix.lower() == ".npy" or _png_size(path) is not None)
    except OSError:
        return False


def ranges_m(pose: Pose, page: Page, boxes: Boxes) -> NDArray[np.float64]:
    """The median distance from the camera inside each box; NaN where the pose's depth map has no value."""
    try:
        with local_file(place_of(pose.depth_path)) as path:
            depths = _open(path)
    except MediaError:
        raise
    except Exception as error:  # Decoders report damage with errors of every type.
        raise MediaError(cause_of(error) if isinstance(error, OSError) else "it is damaged") from error
    rows, columns = depths.shape
    if abs(columns * page.height / (rows * page.width) - 1) > _ASPECT_TOLERANCE:
        raise MediaError("it has another shape than its picture")
    x, y = (boxes[:, axis, None] + np.outer(boxes[:, axis + 2] - boxes[:, axis], _SAMPLES) for axis in (0, 1))
    column = np.floor((x % page.width if page.wraps else x) * columns / page.width).astype(np.intp).clip(0, columns - 1)
    row = np.floor(y * rows / page.height).astype(np.intp).clip(0, rows - 1)
    samples = depths[row[:, :, None], column[:, None, :]].reshape(len(boxes), _SAMPLES.size**2).astype(np.float64)
    samples = np.sort(np.where(np.isfinite(samples) & (samples > 0), samples, np.nan))
    middle = np.maximum(np.isfinite(samples).sum(1) - 1, 0) // 2
    unit_m, lens = pose.depth_scale or (1 if depths.dtype.kind == "f" else _INTEGER_UNIT_M), pose.lens
    # A pinhole camera's depth is along its axis, and any other's along the ray.
    aside = np.hypot((x[:, 1] - lens.centre_x_px) / lens.focal_x_px, (y[:, 1] - lens.centre_y_px) / lens.focal_y_px)
    slant = np.hypot(1, aside) if lens.projection == PROJECTION_PINHOLE else 1
    return np.asarray(samples[np.arange(len(boxes)), middle] * unit_m * slant)


def _png_size(path: Path) -> tuple[int, int] | None:
    with path.open("rb") as stream:
        head = stream.read(26)
    is_depth = format_by_content(head) == "PNG" and head[24:] == _GREY_16_BIT
    return (int.from_bytes(head[16:20]), int.from_bytes(head[20:24])) if is_depth else None


def _open(path: Path) -> NDArray[np.number]:
    if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
        raise MediaError("it is not a regular file of a usable size")
    if path.suffix.lower() == ".npy":
        # Mapped, so only the samples are read. An array of objects, which would be unpickled, can't be.
        depths = np.lib.format.open_memmap(path, "r").squeeze()
    elif size := _png_size(path):
        import imagecodecs

        check_sizes([size])
        depths = imagecodecs.png_decode(path.read_bytes())
    else:
        raise MediaError("it is neither a 16-bit grey PNG nor NPY")
    if depths.ndim != 2 or not depths.size or depths.dtype.kind not in "uif":
        raise MediaError("it is not rows and columns of numbers")
    return np.asarray(depths)
