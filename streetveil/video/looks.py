"""How a video is meant to be shown, as its first frame tells."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame

from streetveil.geometry.orientation import orientation_of, stored_size
from streetveil.media.panorama import has_continuous_edges
from streetveil.protos.records_pb2 import Page
from streetveil.video.containers import (
    DECODER_LIMITS,
    blaming_the_video,
    convert_to_fraction,
    damaged,
    main_stream,
    open_video,
    video_stream,
)
from streetveil.video.pixels import upright_rgb

_EQUIRECTANGULAR, _EQUIRECTANGULAR_TILE = 0, 2
_PADDING_PX = 16


@dataclass(frozen=True)
class Look:
    frame: VideoFrame
    pixel_aspect: Fraction | None = None
    hides_pixels: bool = False
    """The coded frames hold more than the detector sees, as transparency or under a crop."""
    has_alpha: bool = False

    def side_data(self, kind: Type) -> bytes:
        return bytes(self.frame.side_data[kind]) if kind in list(self.frame.side_data) else b""

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        stated = self.side_data(Type.DISPLAYMATRIX)
        return struct.unpack("9i", stated) if stated else None

    @property
    def is_immersive(self) -> bool:
        return bool(self.side_data(Type.SPHERICAL) or self.side_data(Type.STEREO3D))

    @property
    def is_deep(self) -> bool:
        return self.frame.format.components[0].bits > 8

    def page(self) -> Page:
        a, b, _, c, d, *_ = self.display_matrix or (1, 0, 0, 0, 1)
        transpose = abs(b) > abs(a)
        orientation = orientation_of(transpose, (c if transpose else a) < 0, (b if transpose else d) < 0)
        width, height = stored_size(self.frame.width, self.frame.height, orientation)
        page = Page(width=width, height=height, orientation=orientation)
        page.wraps = self._detect_horizontal_wrap(page)
        return page

    def _detect_horizontal_wrap(self, page: Page) -> bool:
        if stated := self.side_data(Type.SPHERICAL):
            projection, _yaw, _pitch, _roll, left, _top, right = struct.unpack_from("4i3I", stated)
            return projection in (_EQUIRECTANGULAR, _EQUIRECTANGULAR_TILE) and not (left or right)
        return has_panorama_aspect(page) and has_continuous_edges(upright_rgb(self.frame, page))


def has_panorama_aspect(page: Page) -> bool:
    """Returns whether `page` is twice as wide as high, like a full equirectangular frame."""
    return abs(page.width - 2 * page.height) <= 1


def look_at(path: Path, stream_index: int) -> Look:
    with blaming_the_video(), open_video(path) as container:
        stream = video_stream(container, stream_index)
        stream.codec_context.thread_count, stream.codec_context.options = 1, {**DECODER_LIMITS}
        frame = next(container.decode(stream), None)
        if frame is None:
            raise damaged("no frame can be decoded")
        cropped_px = max(
            stream.codec_context.coded_width - frame.width, stream.codec_context.coded_height - frame.height
        )
        has_alpha = any(component.is_alpha for component in frame.format.components)
        return Look(
            frame,
            convert_to_fraction(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio) or None,
            has_alpha or cropped_px > _PADDING_PX,
            has_alpha or stream.metadata.get("alpha_mode") == "1",
        )


def page_of(path: Path) -> Page:
    """Of the main stream, without reading the whole file."""
    with blaming_the_video(), open_video(path) as container:
        stream_index = main_stream(container).index
    return look_at(path, stream_index).page()
