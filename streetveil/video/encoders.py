"""Which encoder a video gets, and what each is told."""

import os
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
from av.codec.context import Flags
from av.sidedata.sidedata import Type
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame

from streetveil.errors import MediaError, UsageError
from streetveil.video.containers import MATROSKA_FAMILY
from streetveil.video.looks import Look
from streetveil.video.pixels import convert_pixel_format

_KEYFRAME_SECONDS, _LEAST_KEYFRAME_FRAMES = 2, 12
# Quantisers of like step size: H.264's, and VP9's and AV1's.
_QUANTISERS = ([0, 8, 14, 20, 26, 32, 38, 51], [0, 2, 6, 14, 27, 38, 47, 63])

# FFmpeg otherwise passes a decoded frame's closed captions on to the encoder.
_NO_CAPTIONS = {"a53cc": "0"}

type Options = dict[str, str]


def _x264(quality: int, threads: int, look: Look) -> Options:
    return {
        **_NO_CAPTIONS,
        "preset": "superfast",
        "qp": str(quality),
        "x264-params": "stitchable=1:chroma-qp-offset=-2",
    }


def _x265(quality: int, threads: int, look: Look) -> Options:
    settings = [
        f"qp={quality}:cbqpoffs=-2:crqpoffs=-2" if quality else "lossless=1",
        f"pools={threads}",
        "frame-threads=2",
        *_hdr10(look),
    ]
    return {
        **_NO_CAPTIONS,
        "preset": "ultrafast",
        "x265-params": ":".join(["log-level=none", "open-gop=0", "info=0", *settings]),
    }


def _vp9(quality: int, threads: int, look: Look) -> Options:
    rate = dict.fromkeys(("crf", "qmin", "qmax"), _vpx_quantiser(quality)) if quality else {"lossless": "1"}
    return {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "row-mt": "1", "b": "0", **rate}


def _av1(quality: int, threads: int, look: Look) -> Options:
    # It prints a page of settings otherwise.
    os.environ.setdefault("SVT_LOG", "1")
    rate = f"rc=0:aq-mode=0:qp={max(int(_vpx_quantiser(quality)), 1)}" if quality else "lossless=1"
    return {"preset": "11", "svtav1-params": f"{rate}:pred-struct=1:lp={min(threads, 4)}"}


def _fixed_scale(quality: int, threads: int, look: Look) -> Options:
    scale = str(min(max(round(2 ** ((quality - 16) / 6)), 1), 31))
    # Strictly, JPEG has no limited range.
    return {"qmin": scale, "qmax": scale, "strict": "unofficial"}


def _nvenc(quality: int, threads: int, look: Look) -> Options:
    return {
        **_NO_CAPTIONS,
        "preset": "p4",
        **({"rc": "constqp", "qp": str(quality)} if quality else {"tune": "lossless"}),
    }


@dataclass(frozen=True)
class Encoder:
    library: str
    codec: str
    options: Callable[[int, int, Look], Options]
    depths: tuple[int, ...] = (8, 10)
    samplings: tuple[str, ...] = ("420", "422", "444")
    takes_odd_sizes: bool = False
    packed_formats: Mapping[str, str] = field(default_factory=dict)
    """The layout in which the encoder takes the samples of a planar format that it refuses."""

    @property
    def can_be_lossless(self) -> bool:
        return self.options is not _fixed_scale

    def pack_frame(self, frame: VideoFrame) -> VideoFrame:
        """Repacks a painted planar frame for the encoder, without changing any sample value."""
        packed_format = self.packed_formats.get(frame.format.name)
        return convert_pixel_format(frame, packed_format, frame.color_range) if packed_format else frame

    def pixel_format(self, frame: VideoFrame) -> str:
        """The frame's own, or the nearest that loses least."""
        layout = frame.format
        depth = next((depth for depth in self.depths if depth >= layout.components[0].bits), self.depths[-1])
        sampling = "444" if layout.is_rgb or layout.has_palette else "420"
        if len(layout.components) >= 3 and not layout.is_rgb:
            halved = layout.chroma_width(4) < 4, layout.chroma_height(4) < 4
            sampling = "420" if all(halved) else "422" if halved[0] else "444"
        is_odd = frame.width % 2 or (frame.height % 2 and sampling == "420")
        if is_odd and not self.takes_odd_sizes:
            sampling = "444"
        sampling = next((offered for offered in self.samplings if offered >= sampling), self.samplings[-1])
        return f"yuv{sampling}p{f'{depth}le' if depth > 8 else ''}"


_NVENC_PACKED_FORMATS = {"yuv420p10le": "p010le", "yuv444p10le": "yuv444p10msble"}
ENCODERS = {
    "h264": Encoder("libx264", "h264", _x264),
    "hevc": Encoder("libx265", "hevc", _x265, (8, 10, 12)),
    "vp9": Encoder("libvpx-vp9", "vp9", _vp9, (8,), takes_odd_sizes=True),
    "av1": Encoder("libsvtav1", "av1", _av1, samplings=("420",), takes_odd_sizes=True),
    "mjpeg": Encoder("mjpeg", "mjpeg", _fixed_scale, (8,), takes_odd_sizes=True),
    "mpeg4": Encoder("mpeg4", "mpeg4", _fixed_scale, (8,), ("420",), takes_odd_sizes=True),
    "h264_nvenc": Encoder("h264_nvenc", "h264", _nvenc, (8,), ("420", "444")),
    "hevc_nvenc": Encoder("hevc_nvenc", "hevc", _nvenc, samplings=("420", "444"), packed_formats=_NVENC_PACKED_FORMATS),
}
_OTHER_NAMES = {"x264": "h264", "avc": "h264", "x265": "hevc", "h265": "hevc", "nvenc": "h264_nvenc"}
_USUAL = {"webm": ("vp9", "av1"), "avi": ("h264", "h264")}
"""For 8 bits, and for more."""
_TAKEN = {"webm": ("vp9", "av1"), "mov": ("h264", "hevc", "mjpeg", "mpeg4"), "avi": ("h264", "vp9", "mjpeg", "mpeg4")}


def choose_encoder(asked: str, quality: int, container: str, codec: str, look: Look) -> str:
    """H.264 is the fastest and plays everywhere, but few players take it above 8 bits."""
    # Only a stream of the source's codec can be given Matroska's projection.
    must_keep_codec = look.is_immersive and container in MATROSKA_FAMILY and codec in ENCODERS
    if asked == "auto":
        # H.264 in AVI has no times, and players guess them a frame late.
        if must_keep_codec or (
            container == "avi" and codec in _TAKEN["avi"] and (quality or ENCODERS[codec].can_be_lossless)
        ):
            return codec
        return _USUAL.get(container, ("h264", "hevc"))[look.is_deep]
    if ENCODERS[asked].codec not in (taken := _TAKEN.get(container, tuple(ENCODERS))):
        raise MediaError(f"its container does not take {asked}; choose {' or '.join(taken)} as the encoder")
    if must_keep_codec and ENCODERS[asked].codec != codec:
        raise MediaError(f"its 360 or stereo tags would be lost with {asked}; choose {codec} as the encoder")
    return asked


def open_encoder(
    name: str, quality: int, threads: int, rate: float, frame: VideoFrame, look: Look
) -> VideoCodecContext:
    """Without reordered frames, which gain nothing at this quality: each packet then takes its frame's time."""
    context = av.CodecContext.create(ENCODERS[name].library, "w")
    assert isinstance(context, VideoCodecContext)
    context.width, context.height, context.pix_fmt = frame.width, frame.height, frame.format.name
    # Only a hint, in numbers that every codec can hold.
    context.framerate = Fraction(min(max(rate, 1), 240)).limit_denominator(1001 if rate < 65 else 1)
    context.time_base = 1 / context.framerate
    context.gop_size = max(round(_KEYFRAME_SECONDS * context.framerate), _LEAST_KEYFRAME_FRAMES)
    context.max_b_frames = 0
    context.thread_count, context.thread_type = threads, "FRAME"
    copy_colour_tags(frame, context)
    if look.pixel_aspect:
        context.sample_aspect_ratio = look.pixel_aspect
    if frame.interlaced_frame and name == "h264" and not frame.height % 4:
        context.flags |= Flags.interlaced_dct | Flags.interlaced_me
    context.options = {**ENCODERS[name].options(quality, threads, look)}
    context.open()
    return context


def copy_colour_tags(source: VideoFrame | VideoCodecContext, target: VideoCodecContext) -> None:
    for tag in ("color_range", "colorspace", "color_primaries", "color_trc"):
        setattr(target, tag, getattr(source, tag))


def working_encoder(asked: str, quality: int) -> str:
    """Its name here. A graphics card's may be missing, which should not take a whole detection pass to find out."""
    word = asked.strip().lower().replace(".", "").replace("-", "_")
    name = _OTHER_NAMES.get(word) or next(
        (name for name, one in ENCODERS.items() if word == one.library.replace("-", "_")), word
    )
    if name not in ENCODERS:
        raise UsageError(f"unknown encoder {asked!r}; choose from auto, {', '.join(ENCODERS)}")
    if not (quality or ENCODERS[name].can_be_lossless):
        raise UsageError(f"the encoder {name} can't be lossless")
    frame = VideoFrame(256, 256)
    try:
        open_encoder(name, quality, 1, 25, frame, Look(frame))
    except (av.FFmpegError, ValueError) as error:
        need = "; it needs an NVIDIA card with a video encoder, and its driver" if "nvenc" in name else ""
        raise UsageError(f"the encoder {name} does not start here{need}") from error
    return name


def _vpx_quantiser(quality: int) -> str:
    return str(round(float(np.interp(quality, *_QUANTISERS))))


def _hdr10(look: Look) -> list[str]:
    settings = []
    if (display := look.side_data(Type.MASTERING_DISPLAY_METADATA)) and all(struct.unpack_from("2i", display, 80)):
        shares = [number / (whole or 1) for number, whole in struct.iter_unpack("2i", display[:80])]
        red, green, blue, white = (f"({shares[at] * 50000:.0f},{shares[at + 1] * 50000:.0f})" for at in (0, 2, 4, 6))
        settings.append(f"master-display=G{green}B{blue}R{red}WP{white}L({shares[9] * 1e4:.0f},{shares[8] * 1e4:.0f})")
    if light := look.side_data(Type.CONTENT_LIGHT_LEVEL):
        settings.append("max-cll={},{}".format(*struct.unpack("2I", light)))
    return settings
