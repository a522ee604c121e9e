"""BMP, which has no metadata worth keeping and no compression worth saving."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import BmpImagePlugin, Image

from streetveil.media.limits import check_sizes
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.media.picture import TRAILER, Painters, Picture

_VERSION_5_HEADER_BYTES = 124
_PROFILE_COLOUR_SPACE_TYPES = (b"DEBM", b"KNIL")  # MBED and LINK, little-endian.


class Bmp(Picture):
    def __init__(self, data: bytes) -> None:
        self._image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
        check_sizes([self._image.size])
        self.metadata = Metadata()
        is_version_5 = int.from_bytes(data[14:18], "little") == _VERSION_5_HEADER_BYTES
        self._has_profile = is_version_5 and data[70:74] in _PROFILE_COLOUR_SPACE_TYPES
        self._has_trailer = 0 < int.from_bytes(data[2:6], "little") < len(data)

    def pages(self) -> Iterator[Page]:
        image = self._image
        yield Page(np.array(image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB")))

    def render(self, painters: Painters) -> bytes:
        (page,) = self.painted_pages(painters)
        out = io.BytesIO()
        Image.fromarray(page.samples if page.samples.shape[2] > 1 else page.samples[..., 0]).save(out, "BMP")
        return out.getvalue()

    def _list_dropped_parts(self) -> list[str]:
        return ["ICC profile"] * self._has_profile + [TRAILER] * self._has_trailer
