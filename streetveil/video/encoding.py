"""Encodes frames into a piece: a scratch file of coded frames with no times of their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
from av.packet import Packet
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import Interpolation

from streetveil.errors import MediaError
from streetveil.video.encoders import ENCODERS, open_encoder
from streetveil.video.looks import Look
from streetveil.video.pixels import FULL_RANGE, LIMITED_RANGE, convert_pixel_format, is_full_range

PIECE_FORMAT = "nut"
"""It holds packets of any codec as the encoder made them."""

_EXACT_SCALING = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


@dataclass(frozen=True)
class Encoding:
    encoder: str
    quality: int
    rate: float
    look: Look
    threads: int = 1

    def prepared(self, frame: VideoFrame) -> VideoFrame:
        """In a planar YUV format that the encoder takes. Most frames already are."""
        wanted = ENCODERS[self.encoder].pixel_format(frame)
        if frame.format.name == wanted or (
            self.encoder in ("h264", "mjpeg") and frame.format.name == wanted.replace("v", "vj")
        ):
            return frame
        return convert_pixel_format(
            frame, wanted, FULL_RANGE if is_full_range(frame) else LIMITED_RANGE, _EXACT_SCALING
        )

    def write(self, frames: Iterable[VideoFrame], path: Path) -> bool:
        """Takes prepared frames. Says whether any differs from the video's first in size or format."""
        usual, varies, count = _shape(self.prepared(self.look.frame)), False, 0
        with av.open(f"file:{path}", "w", PIECE_FORMAT) as piece:
            stream = None
            for shape, alike in groupby(frames, _shape):
                varies |= shape != usual
                stream = stream or piece.add_mux_stream(
                    ENCODERS[self.encoder].codec, 1, width=shape[0], height=shape[1]
                )
                for packet in self._encoded(alike):
                    packet.stream, packet.pts, packet.dts, packet.duration = stream, count, count, 1
                    piece.mux(packet)
                    count += 1
        return varies

    def _encoded(self, frames: Iterator[VideoFrame]) -> Iterator[Packet[Any]]:
        frames = map(ENCODERS[self.encoder].pack_frame, frames)
        first = next(frames)
        try:
            context = open_encoder(self.encoder, self.quality, self.threads, self.rate, first, self.look)
        except av.FFmpegError as error:
            size = f"{first.width} x {first.height} frames in {first.format.name}"
            raise MediaError(f"the encoder {self.encoder} does not take {size}; choose another") from error
        for number, frame in enumerate(chain([first], frames)):
            frame.pts, frame.time_base, frame.duration, frame.pict_type = number, context.time_base, 1, PictureType.NONE
            yield from context.encode(frame)
        yield from context.encode(None)


def _shape(frame: VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name
