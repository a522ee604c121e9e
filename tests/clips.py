"""Generated videos, and ways to look at them that don't go through streetveil's own readers."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
from model_directories import use_uncalibrated_model
from samples import inside, portrait

from streetveil.geometry.candidates import Candidates
from streetveil.models.detector import Detector, Sighting

SIZE = (160, 96)
SOLID = {"style": "solid"}
CORNER = (8, 8, 40, 40)
PAINT_CORNER = {"always_redact": [CORNER], "threshold": 1, **SOLID}
SURE, FAINT, UNSEEN = 250, 200, 150
"""How red a mark is drawn, for `see_marks` to score it 0.9, 0.1 or not at all."""

_OPTIONS = {
    "libx264": {"crf": "12", "preset": "veryfast"},
    "libx265": {"crf": "12", "preset": "ultrafast", "x265-params": "log-level=none:pools=1"},
    "libvpx-vp9": {"crf": "10", "deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"crf": "10", "preset": "12"},
    "mjpeg": {"qmin": "2", "qmax": "2"},
}
_SOUND_RATE = 48000


def write_clip(
    path, frames, codec="libx264", rate=25, times=None, sound=None, options=(), prepare=None, muxer=(), **fields
):
    """`sound` names a codec, whose stream comes first. `prepare` may add to the container, and return packets."""
    frames = list(frames)
    with av.open(str(path), "w", container_options=dict(muxer)) as container:
        audio = sound and container.add_stream(sound, _SOUND_RATE, layout="mono")
        video = container.add_stream(codec, Fraction(rate), _OPTIONS.get(codec, {}) | dict(options))
        video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
        video.time_base = video.codec_context.time_base = Fraction(1, 90000) if times else 1 / Fraction(rate)
        for name, value in fields.items():
            setattr(video.codec_context, name, value)
        packets = list((prepare and prepare(container, video)) or ())
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts, frame.time_base = times[number] if times else number, video.codec_context.time_base
            packets += video.encode(frame)
        packets += video.encode()
        if audio:
            count = round(_SOUND_RATE * (times[-1] / 90000 if times else len(frames) / rate))
            samples = np.random.default_rng(0).integers(-9000, 9000, (1, count), np.int16)
            for start in range(0, count, 4800):
                frame = av.AudioFrame.from_ndarray(samples[:, start : start + 4800].copy(), "s16", "mono")
                frame.pts, frame.sample_rate = start, _SOUND_RATE
                packets += audio.encode(frame)
            packets += audio.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def remux(sources, target, earlier_s=0, muxer=()):
    """One after another, with their headers in the stream if there are several. What goes before 0 is hidden."""
    with av.open(str(target), "w", container_options=dict(muxer)) as output:
        new, offset = None, -Fraction(earlier_s)
        for source in sources:
            with av.open(str(source)) as container:
                old = container.streams.video[0]
                new = new or output.add_stream_from_template(old, opaque=True)
                for packet in (packet for packet in container.demux(old) if packet.size):
                    shift = round(offset / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, new
                    output.mux(packet)
                offset += old.duration * old.time_base
    return target


def packet_for(stream, data, second):
    packet = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), True
    packet.pts = packet.dts = 1000 * second
    packet.duration = 1000
    return packet


def scenery(size=SIZE, seed=0):
    """Soft, with nothing red or black in it."""
    coarse = np.random.default_rng(seed).integers(50, 230, (size[1] // 16 + 2, size[0] // 16 + 2), np.uint8)
    return np.dstack([cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)] * 3)


def numbered(count, size=SIZE):
    """Frames that can be told apart by `number_in`."""
    for number in range(count):
        rgb = scenery(size)
        for bit in range(12):
            rgb[-12:, 12 * bit : 12 * bit + 12] = 230 if number >> bit & 1 else 60
        yield rgb


def number_in(rgb):
    return sum(int(rgb[-6, 12 * bit + 6, 1] > 145) << bit for bit in range(12))


def marked(rgb, box, red=SURE):
    left, top, right, bottom = box
    rgb = rgb.copy()
    rgb[top:bottom, np.arange(left, right) % rgb.shape[1]] = red, 30, 30
    return rgb


def see_marks(monkeypatch):
    """Puts a detector of red marks, as plates, in place of the network. Returns the list that counts its calls."""
    calls = []
    use_uncalibrated_model(monkeypatch)

    def find(_self, rgb, wraps=False, rows=None):
        calls.append(1)
        turned = rgb.shape[1] // 2 * wraps
        rgb = np.roll(rgb, turned, 1)
        is_red = (rgb[..., 0] > 175) & (rgb[..., 1] < 90)
        stats = [row for row in cv2.connectedComponentsWithStats(is_red.view(np.uint8))[2][1:] if row[4] > 20]
        boxes = np.array([(x, y, x + width, y + height) for x, y, width, height, _ in stats], float).reshape(-1, 4)
        scores = [0.9 if np.median(inside(rgb, box)[..., 0]) > 225 else 0.1 for box in boxes]
        boxes[:, ::2] += turned
        return Sighting(Candidates(boxes, np.array(scores, np.float32), np.ones(len(boxes), np.intp)), 1)

    monkeypatch.setattr(Detector, "__call__", find)
    monkeypatch.setattr("streetveil.models.orientation.estimate_quarter_turns", lambda *_: 0)
    return calls


def walking_face(count, size=(320, 192), face_width=40, step=7):
    """Frames with a real face that moves right, and its box in each."""
    pixels, box = portrait(face_width)
    for number in range(count):
        rgb, left = np.full((*size[::-1], 3), 150, np.uint8), 10 + step * number
        rgb[20 : 20 + len(pixels), left : left + pixels.shape[1]] = pixels
        yield rgb, box + [left, 20] * 2


def pictures(path, **options):
    with av.open(str(path), options=options) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def first_frame(path):
    with av.open(str(path)) as container:
        return next(container.decode(video=0))


def frame_times(path):
    with av.open(str(path)) as container:
        return sorted(frame.pts * frame.time_base for frame in container.decode(video=0))


def packets(path, kind):
    """The time and bytes of each packet of the streams of one type."""
    with av.open(str(path)) as container:
        return [
            (one.pts * one.time_base, bytes(one)) for one in container.demux() if one.size and one.stream.type == kind
        ]


def sound_of(path):
    """When it starts and ends, and its bytes. A reader may split PCM into other packets."""
    with av.open(str(path)) as container:
        found = [one for one in container.demux() if one.size and one.stream.type == "audio"]
        ends = [
            round(float(time * found[0].time_base), 3)
            for time in found and (found[0].pts, found[-1].pts + found[-1].duration)
        ]
        return ends, b"".join(map(bytes, found))


def stream_types(path):
    with av.open(str(path)) as container:
        return [stream.type for stream in container.streams]


def is_dark(rgb, box):
    left, top, right, bottom = (round(side) for side in box)
    return rgb[top:bottom, np.arange(left, right) % rgb.shape[1]].max(initial=0) < 28


def with_box(data, path, added):
    """An MP4 whose index comes last, with `added` at the end of the first box of each kind in `path`."""
    data, start = bytearray(data), 0
    for kind in path:
        start = (data.index(kind, start + 8) if start else data.rindex(kind)) - 4
        (size,) = struct.unpack_from(">I", data, start)
        struct.pack_into(">I", data, start, size + len(added))
    return bytes(data[: start + size] + added + data[start + size :])
