"""The metadata that survives, and what it says about the picture."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streetveil.media.exif import Exif
from streetveil.media.iptc import filter_iptc
from streetveil.media.panorama import has_continuous_edges
from streetveil.media.xmp import Properties, filter_xmp

_ICC_HEADER_BYTES = 128


@dataclass(frozen=True)
class Metadata:
    exif: Exif = field(default_factory=Exif)
    xmp: Properties = field(default_factory=dict)
    iptc: bytes = b""
    """IIM datasets."""
    dropped: tuple[str, ...] = ()
    """The names of the EXIF, XMP and IPTC fields that were removed."""

    @property
    def orientation(self) -> int:
        stated = self.get_xmp_text("tiff:Orientation")
        return self.exif.orientation or (int(stated) if stated in set("12345678") else 1)

    @property
    def is_tagged_full_panorama(self) -> bool:
        """Whether GPano says that the picture spans 360 degrees."""
        full_width = self.get_xmp_text("GPano:FullPanoWidthPixels")
        cropped_width = self.get_xmp_text("GPano:CroppedAreaImageWidthPixels")
        return full_width == cropped_width if full_width and cropped_width else "GPano:ProjectionType" in self.xmp

    def get_xmp_text(self, name: str) -> str:
        """Returns the value of a simple property, or an empty string."""
        value = self.xmp.get(name, "")
        return value if isinstance(value, str) else ""

    def detect_horizontal_wrap(self, image: NDArray[np.uint8]) -> bool:
        """Returns whether the left edge of the upright `image` continues its right edge. Editors often drop GPano."""
        return self.is_tagged_full_panorama or has_continuous_edges(image)


def build_metadata(
    exif: Exif, xmp_packets: Iterable[bytes | memoryview], iptc_blocks: Iterable[bytes | memoryview] = ()
) -> Metadata:
    """Filters a picture's XMP and IPTC, and combines them with its filtered `exif`. Empty blocks are ignored."""
    properties: Properties = dict(exif.maker_note_properties)
    datasets, dropped = b"", list(exif.dropped)
    for packet in filter(None, xmp_packets):
        packet_properties, packet_dropped = filter_xmp(packet)
        properties |= packet_properties
        dropped += packet_dropped
    for block in filter(None, iptc_blocks):
        block_datasets, block_dropped = filter_iptc(bytes(block))
        datasets = datasets or block_datasets
        dropped += block_dropped + ["second IPTC block"] * (block_datasets not in (b"", datasets))
    return Metadata(exif, properties, datasets, tuple(dropped))


def allowed_icc(profile: bytes | memoryview) -> bytes:
    """A colour profile without whatever follows its stated end; nothing, if it is not a profile."""
    size = int.from_bytes(profile[:4])
    is_profile = profile[36:40] == b"acsp" and _ICC_HEADER_BYTES <= size <= len(profile)
    return bytes(profile[:size]) if is_profile else b""
