"""Decodes every image that a file contains besides its pages or its main video frames."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.media.formats import HEAD_BYTES, VIDEO, blaming_the_file, format_by_content, open_picture
from streetveil.media.page import Page
from streetveil.screening.embedded import EmbeddedMedia, find_embedded_media
from streetveil.storage.buckets import local_file
from streetveil.storage.sources import read_source

MAX_EMBEDDED_FILES, MAX_NESTING_DEPTH = 1000, 4


class EmbeddedImage(NamedTuple):
    label: str
    """Where the image is stored, as a noun phrase."""
    rgb: NDArray[np.uint8]


def decode_embedded_images(source: bytes | Path) -> Iterator[EmbeddedImage]:
    """Takes a still's content or a video's local path. The order of the images is deterministic.

    Raises:
        MediaError: Some content cannot be decoded, so the file cannot be fully screened.
    """
    with blaming_the_file():
        yield from _decode_contents(source, 0, itertools.count(1))


def read_embedded_image(path: Path, is_video: bool, index: int) -> NDArray[np.uint8]:
    """Returns the result of `decode_embedded_images` at `index`."""
    with local_file(path) as local_path:
        images = decode_embedded_images(local_path if is_video else read_source(local_path))
        for image in itertools.islice(images, index, None):
            return image.rgb
    raise MediaError(f"it has no embedded image with index {index}")


def _decode_contents(source: bytes | Path, depth: int, file_counter: Iterator[int]) -> Iterator[EmbeddedImage]:
    if depth > MAX_NESTING_DEPTH:
        raise MediaError(f"files are nested more than {MAX_NESTING_DEPTH} levels deep")
    if isinstance(source, bytes):
        yield from _decode_media(find_embedded_media(source), depth, file_counter)
        return
    from streetveil.screening import video_contents

    for label, rgb in video_contents.decode_secondary_frames(source, includes_main=depth > 0):
        yield EmbeddedImage("an embedded video" if depth else label, rgb)
    yield from _decode_media(video_contents.find_container_media(source), depth, file_counter)


def _decode_media(media: Iterable[EmbeddedMedia], depth: int, file_counter: Iterator[int]) -> Iterator[EmbeddedImage]:
    for label, content in media:
        if next(file_counter) > MAX_EMBEDDED_FILES:
            raise MediaError(f"it contains more than {MAX_EMBEDDED_FILES:,} files")
        if isinstance(content, Page):
            yield from (EmbeddedImage(label, rgb) for rgb in content.views())
        elif format_by_content(bytes(content[:HEAD_BYTES])) == VIDEO:
            with tempfile.TemporaryDirectory(prefix="streetveil-") as directory:
                (path := Path(directory, "embedded")).write_bytes(content)
                yield from _decode_contents(path, depth + 1, file_counter)
        else:
            pages = open_picture(data := bytes(content)).pages()
            yield from (EmbeddedImage(label, rgb) for page in pages for rgb in page.views())
            yield from _decode_contents(data, depth + 1, file_counter)
