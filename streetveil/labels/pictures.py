"""The pixels that labels refer to: upright, as the detector sees them."""

import itertools
from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.geometry.orientation import stored_size
from streetveil.labels.truth import LabelledImage
from streetveil.media.formats import (
    HEAD_BYTES,
    UNSUPPORTED_FORMATS,
    VIDEO,
    blaming_the_file,
    format_by_content,
    format_by_name,
    open_picture,
)
from streetveil.storage.buckets import local_file
from streetveil.storage.sources import read_source


def is_still(path: Path) -> bool:
    return format_by_name(path.name) not in (None, VIDEO, *UNSUPPORTED_FORMATS) and not path.name.startswith(".")


def read_rgb(path: Path, page: int = 0) -> NDArray[np.uint8]:
    picture = open_picture(read_source(path))
    with blaming_the_file():
        return next(next(itertools.islice(picture.pages(), page, None)).views())


def has_single_page(data: bytes) -> bool:
    if format_by_content(data[:HEAD_BYTES]) == "JPEG":
        return True
    with blaming_the_file():
        return next(itertools.islice(open_picture(data).pages(), 1, None), None) is None


def picture_of(path: Path, is_video: bool, number: int) -> NDArray[np.uint8]:
    """A still's page, or a video's frame."""
    if not is_video:
        return read_rgb(path, number)
    from streetveil.video.sampling import frame_rgb

    with local_file(path) as copy:
        return frame_rgb(copy, number)


def upright_size(path: Path) -> tuple[int, int]:
    if format_by_name(path.name) != "JPEG":
        height, width = read_rgb(path).shape[:2]
        return width, height
    data = read_source(path)
    with blaming_the_file():
        height, width, *_ = simplejpeg.decode_jpeg_header(data, strict=False)
    return stored_size(width, height, open_picture(data).metadata.orientation)


def labelled_rgb(image: LabelledImage) -> NDArray[np.uint8]:
    """Raises unless it has the size that its labels state, since they would then lie in the wrong places."""
    rgb = read_rgb(image.path)
    if image.size and image.size != rgb.shape[1::-1]:
        raise MediaError("its labels are for {} x {}, and upright it is {} x {}".format(*image.size, *rgb.shape[1::-1]))
    return rgb
