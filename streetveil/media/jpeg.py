"""JPEG: blocks that no region touches keep their coefficients."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL.ExifTags import Base

from streetveil.errors import MediaError
from streetveil.geometry.orientation import upright
from streetveil.media import exif, xmp
from streetveil.media.credits import is_copyright_comment
from streetveil.media.iptc import wrap_in_photoshop_resource
from streetveil.media.jpeg_patching import patch_jpeg
from streetveil.media.jpeg_segments import APP0, APP1, APP2, APP13, APP14, COM, segment, split, trim_scan
from streetveil.media.metadata import Metadata, allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import TRAILER, Painters, Picture

_JFIF, _ADOBE, _ICC, _XMP = b"JFIF\0", b"Adobe", b"ICC_PROFILE\0", b"http://ns.adobe.com/xap/1.0/\0"
_EXIF, _PHOTOSHOP = exif.PREFIX[:-1], b"Photoshop 3.0\0"
_FILTERED_SEGMENTS = {APP0: (_JFIF,), APP1: (_EXIF, _XMP), APP2: (_ICC,), APP13: (_PHOTOSHOP,), APP14: (_ADOBE,)}
_DROPPED_SEGMENT_NAMES = {
    b"MPF\0": "MPF images",
    b"JFXX\0": "JFIF thumbnail",
    b"http://ns.adobe.com/xmp/extension/\0": "extended XMP",
}
_ICC_BYTES_A_SEGMENT = 65_519
# Cameras pad the last scan. This warning comes last and only the first is reported, so it hides no other.
_PADDED_END = re.compile(r"extraneous bytes before marker 0xd9")
_SCAN_FILLER = bytes(range(128, 255))


class Jpeg(Picture):
    def __init__(self, data: bytes) -> None:
        self._parts = parts = split(data)
        self.metadata = build_metadata(
            exif.allowed_exif(next(iter(parts.payloads(APP1, _EXIF)), b"")[1:]),
            parts.payloads(APP1, _XMP),
            [b"".join(parts.payloads(APP13, _PHOTOSHOP))],
        )
        # Both say which colour space the components are in. JFIF's own thumbnail is cut off.
        bodies = [bytes(body[:9]) for body in parts.payloads(APP0, _JFIF) if len(body) >= 9]
        jfif = [bytes([1, min(body[1], 2)]) + body[2:7] + b"\0\0" for body in bodies]
        self._jfif = segment(APP0, _JFIF + jfif[0]) if jfif else b""
        adobe = [body[:7] for body in parts.payloads(APP14, _ADOBE) if len(body) >= 7]
        self._adobe = segment(APP14, _ADOBE + adobe[-1]) if adobe else b""
        self._comments = list(filter(is_copyright_comment, parts.payloads(COM, b"")))[:1]
        pieces = sorted(parts.payloads(APP2, _ICC), key=lambda piece: bytes(piece[:1]))
        self._profile = allowed_icc(b"".join(piece[2:] for piece in pieces))

    def pages(self) -> Iterator[Page]:
        yield self._decode()

    def render(self, painters: Painters) -> bytes:
        frame = patch_jpeg(self._parts, self._get_colour_space(), painters[0]) if painters else self._parts
        return frame.serialise(self._jfif, *self._metadata_segments(), self._adobe)

    def turned_upright(self) -> bytes:
        """Encoded again with its own tables, for readers that ignore the orientation."""
        from PIL import Image, JpegImagePlugin

        header = JpegImagePlugin.JpegImageFile(io.BytesIO(self._parts.serialise(self._jfif, self._adobe)))
        (page,), out = self.pages(), io.BytesIO()
        samples = np.ascontiguousarray(upright(page.samples, page.orientation))
        image = Image.frombytes(header.mode, samples.shape[1::-1], samples.data)
        image.save(out, "JPEG", qtables=header.quantization, subsampling=JpegImagePlugin.get_sampling(header))
        turned, tags = Jpeg(out.getvalue()), self.metadata.exif
        sizes = {Base.ExifImageWidth, Base.ExifImageHeight}
        turned.metadata = Metadata(
            replace(
                tags,
                main={tag: entry for tag, entry in tags.main.items() if tag != Base.Orientation},
                capture={tag: entry for tag, entry in tags.capture.items() if tag not in sizes},
            ),
            {name: value for name, value in self.metadata.xmp.items() if name != "tiff:Orientation"},
            self.metadata.iptc,
        )
        turned._profile, turned._comments = self._profile, self._comments
        return turned.render({})

    def _list_dropped_parts(self) -> Iterator[str]:
        parts = self._parts
        for marker, payload in parts.applications:
            head = bytes(payload[:64])
            if marker == COM:
                yield from ["JPEG comment"] * (payload not in self._comments)
            elif not head.startswith(_FILTERED_SEGMENTS.get(marker, ())):
                names = (name for prefix, name in _DROPPED_SEGMENT_NAMES.items() if head.startswith(prefix))
                yield next(names, f"JPEG APP{marker - APP0} segment")
        if any(any(body[7:9]) for body in parts.payloads(APP0, _JFIF)):
            yield "JFIF thumbnail"
        if len(parts.payloads(APP1, _EXIF)) > 1:
            yield "second EXIF block"
        if parts.payloads(APP2, _ICC) and not self._profile:
            yield "unreadable ICC profile"
        if parts.trailer:
            yield TRAILER
        elif not parts.has_end_marker:
            yield f"any {TRAILER}"

    def _decode(self) -> Page:
        colour_space = {1: "GRAY", 4: "CMYK"}.get(len(self._parts.components), "RGB")
        data, is_padded = self._parts.serialise(self._jfif, self._adobe), False
        try:
            samples = simplejpeg.decode_jpeg(data, colour_space, strict=True)
        except ValueError as error:
            is_padded = True
            if _PADDED_END.search(str(error)):
                samples = simplejpeg.decode_jpeg(data, colour_space, strict=False)
            elif "subsampling" in str(error):
                samples = self._decode_uncommon_sampling(colour_space)
            else:
                raise MediaError(f"truncated or damaged: {error}") from error
        if colour_space == "CMYK":
            # Adobe's files, the only CMYK ones in use, store ink inverted.
            return Page(~samples, self.metadata.orientation, "cmyk", is_padded=is_padded)
        return Page(samples, self.metadata.orientation, is_padded=is_padded)

    def _decode_uncommon_sampling(self, colour_space: str) -> NDArray[np.uint8]:
        """Decodes sampling factors that simplejpeg rejects, with a decoder that does not report missing scan data.

        Bytes appended to a scan change the pixels only if that scan is incomplete.
        """
        for scan in self._parts.scans:
            trim_scan(self._parts, scan)
        extended_scans = [replace(scan, data=bytes(scan.data) + _SCAN_FILLER) for scan in self._parts.scans]
        samples, extended_samples = (
            imagecodecs.jpeg_decode(frame.serialise(self._jfif, self._adobe), outcolorspace=colour_space)
            for frame in (self._parts, replace(self._parts, scans=extended_scans))
        )
        if not np.array_equal(samples, extended_samples):
            raise MediaError("truncated: a JPEG scan stops before the end of the picture")
        return samples

    def _get_colour_space(self) -> str:
        """Returns the colour space of the stored components, by libjpeg's rule."""
        ids = bytes(part.id for part in self._parts.components)
        is_transformed = self._adobe[-1] != 0 if self._adobe else len(ids) == 3 and ids != b"RGB"
        if len(ids) == 3:
            return "YCbCr" if self._jfif or is_transformed else "RGB"
        return "GRAY" if len(ids) == 1 else "YCCK" if is_transformed else "CMYK"

    def _metadata_segments(self) -> Iterator[bytes]:
        if stream := self.metadata.exif.to_bytes():
            yield segment(APP1, exif.PREFIX + stream)
        if packet := xmp.to_bytes(self.metadata.xmp):
            yield segment(APP1, _XMP + packet)
        if datasets := self.metadata.iptc:
            yield segment(APP13, _PHOTOSHOP + wrap_in_photoshop_resource(datasets))
        for comment in self._comments:
            yield segment(COM, comment)
        profile = self._profile
        starts = range(0, len(profile), _ICC_BYTES_A_SEGMENT)
        for number, start in enumerate(starts, 1):
            yield segment(APP2, _ICC + bytes([number, len(starts)]) + profile[start : start + _ICC_BYTES_A_SEGMENT])
