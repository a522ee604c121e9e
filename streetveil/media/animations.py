"""GIF and animated AVIF. Both are always written again from whole frames, as those were examined."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import AvifImagePlugin, GifImagePlugin, Image, ImageSequence

from streetveil.errors import MediaError
from streetveil.media import gif_extensions, xmp
from streetveil.media.exif import Exif, allowed_exif
from streetveil.media.heif_codecs import QUALITY
from streetveil.media.limits import check_page_count, check_sizes
from streetveil.media.metadata import allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import Painters, Picture

_RESTORE_BACKGROUND = 2


class Gif(Picture):
    def __init__(self, data: bytes) -> None:
        check_sizes([(int.from_bytes(data[6:8], "little"), int.from_bytes(data[8:10], "little"))])
        # Pillow takes a file that stops between two frames for a shorter animation.
        if not data.rstrip(b"\0").endswith(b"\0;"):
            raise MediaError("truncated: the GIF data does not stop at its end marker")
        self._image = GifImagePlugin.GifImageFile(io.BytesIO(data))
        _check_frames(self._image)
        self._durations_ms: dict[int, int] = {}
        extensions = gif_extensions.read_extensions(data)
        self._comments, self._dropped_parts = extensions.copyright_comments, extensions.dropped
        self.metadata = build_metadata(Exif(), extensions.xmp_packets)

    def pages(self) -> Iterator[Page]:
        for number, frame in enumerate(ImageSequence.Iterator(self._image)):
            self._durations_ms[number] = frame.info.get("duration", 0)
            rgba = np.array(frame.convert("RGBA"))
            colours, indices = np.unique(rgba.view(np.uint32), return_inverse=True)
            if len(colours) <= 256:
                yield Page(indices.astype(np.uint8), palette=colours.view(np.uint8).reshape(-1, 4))
            else:
                reduced = Image.fromarray(rgba).quantize()
                yield Page(np.array(reduced), palette=np.array(reduced.getpalette("RGBA"), np.uint8).reshape(-1, 4))

    def render(self, painters: Painters) -> bytes:
        pieces: list[bytes] = []
        looping = {"loop": self._image.info["loop"]} if "loop" in self._image.info else {}
        for number, page in enumerate(self.painted_pages(painters)):
            assert page.palette is not None
            indices, is_clear = page.samples[..., 0], page.palette[:, 3] < 128
            options: dict[str, Any] = {"duration": self._durations_ms[number], "disposal": _RESTORE_BACKGROUND}
            if is_clear.any():
                options["transparency"] = int(is_clear.argmax())
                indices[is_clear[indices]] = options["transparency"]
            frame = Image.fromarray(indices)
            frame.putpalette(page.palette[:, :3].tobytes())
            if not pieces:
                pieces += GifImagePlugin.getheader(frame.copy(), info={**options, **looping, "optimize": False})[0]
            # Frame by frame: Image.save would merge frames that painting has made alike.
            pieces += GifImagePlugin.getdata(frame, include_color_table=True, **options)
        extensions = gif_extensions.encode_extensions(self._comments, xmp.to_bytes(self.metadata.xmp))
        return b"GIF89a" + b"".join([*pieces, extensions, b";"])[6:]

    def _list_dropped_parts(self) -> list[str]:
        return self._dropped_parts


class AnimatedAvif(Picture):
    def __init__(self, data: bytes) -> None:
        configuration = data.partition(b"av1C")[2][:4]
        if len(configuration) == 4 and configuration[2] & 0x40:
            raise MediaError("animated AVIF above 8 bits is not supported; save its frames as separate files")
        self._image = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
        _check_frames(self._image)
        self._durations_ms: dict[int, int] = {}
        info = self._image.info
        self.metadata = build_metadata(allowed_exif(info.get("exif", b"")), [info.get("xmp", b"")])

    def pages(self) -> Iterator[Page]:
        for number, frame in enumerate(ImageSequence.Iterator(self._image)):
            samples = np.array(frame)
            self._durations_ms[number] = frame.info["duration"]
            yield Page(samples, self.metadata.orientation)

    def render(self, painters: Painters) -> bytes:
        first, *others = (Image.fromarray(page.samples.squeeze()) for page in self.painted_pages(painters))
        out = io.BytesIO()
        first.save(
            out,
            "AVIF",
            save_all=True,
            append_images=others,
            duration=list(self._durations_ms.values()),
            quality=QUALITY["avif"],
            speed=9,
            icc_profile=allowed_icc(self._image.info.get("icc_profile", b"")),
            exif=self.metadata.exif.to_bytes(),
            xmp=xmp.to_bytes(self.metadata.xmp),
        )
        return out.getvalue()

    def _list_dropped_parts(self) -> list[str]:
        return ["any AVIF still, thumbnail or extra track"]


def _check_frames(image: GifImagePlugin.GifImageFile | AvifImagePlugin.AvifImageFile) -> None:
    check_page_count(image.n_frames)
    check_sizes([image.size] * image.n_frames)
