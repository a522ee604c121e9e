"""What a video keeps under the defaults: its look outside the regions, its sound's timing, and flat memory.

python -m benchmarks.video_fidelity DATA
"""

import itertools
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

import streetveil
from benchmarks import processes
from benchmarks.scoring import print_table
from benchmarks.video_clips import HEIGHT, RATE, WIDTH, footage, write_video
from benchmarks.video_cover import exported_masks

_LOOP_SECONDS = 10
_SOUND_RATE = 48000


def _sound_offset_ms(source: Path, result: Path) -> str:
    """How much later than in the source the last sound comes, against the last frame."""
    leads = []
    for path in (source, result):
        with av.open(str(path)) as container:
            last: dict[str, Fraction] = {}
            for packet in container.demux():
                if packet.stream and packet.pts is not None and not packet.is_discard:
                    last[packet.stream.type] = max(
                        last.get(packet.stream.type, Fraction(0)), packet.pts * packet.time_base
                    )
        if "audio" not in last:
            return "silent"
        leads.append(last["audio"] - last["video"])
    return f"{float(1000 * (leads[1] - leads[0])):.3f}"


def _look_row(source: Path, out: Path) -> list[str]:
    summary, result, errors = streetveil.redact(source, out), out / source.name, []
    if summary.videos["copied"]:
        return [source.name, "copied", "copied", "0%", "1.0x", _sound_offset_ms(source, result)]
    with av.open(str(source)) as before, av.open(str(result)) as after:
        for one, other, mask in zip(before.decode(video=0), after.decode(video=0), exported_masks(source), strict=True):
            # Colour is coded at half size, so a region's own reaches a pixel beyond it.
            is_outside = ~cv2.dilate(np.rot90(mask, -one.rotation // 90).astype(np.uint8), np.ones((3, 3))).astype(bool)
            luma, rgb = (
                [frame.to_ndarray(format=kind)[: one.height][is_outside] for frame in (one, other)]
                for kind in ("yuv420p", "rgb24")
            )
            errors.append([np.mean((pair[0].astype(np.float32) - pair[1]) ** 2) for pair in (luma, rgb)])
    psnr, worst = (10 * np.log10(255**2 / way(errors, 0)) for way in (np.mean, np.max))
    return [
        source.name,
        *(f"{mean:.1f} ({least:.1f})" for mean, least in zip(psnr, worst, strict=True)),
        f"{summary.mean('area'):.1%}",
        f"{result.stat().st_size / source.stat().st_size:.1f}x",
        _sound_offset_ms(source, result),
    ]


def _write_long(path: Path, loop: Path, minutes: int) -> None:
    with av.open(str(path), "w") as output, av.open(str(loop)) as source:
        video = output.add_stream_from_template(source.streams.video[0], opaque=True)
        audio = output.add_stream("aac", _SOUND_RATE, layout="mono")
        for start_s in range(0, 60 * minutes, _LOOP_SECONDS):
            source.seek(0)
            for packet in source.demux():
                if packet.pts is not None and packet.dts is not None:
                    shift = round(start_s / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, video
                    output.mux(packet)
            tone = np.sin(np.arange(_LOOP_SECONDS * _SOUND_RATE, dtype=np.float32) / 20)[None] / 4
            sound = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
            sound.pts, sound.sample_rate = start_s * _SOUND_RATE, _SOUND_RATE
            output.mux(audio.encode(sound))
        output.mux(audio.encode())


def _length_row(loop: Path, minutes: int) -> list[str]:
    source, out = loop.with_name(f"{minutes}.mp4"), loop.with_name(f"out{minutes}")
    _write_long(source, loop, minutes)
    cost = processes.streetveil("redact", source, "-o", out)
    return [
        str(minutes),
        f"{cost.peak_mb:.0f}",
        f"{60 * minutes * RATE / cost.seconds:.1f}",
        _sound_offset_ms(source, out / source.name),
    ]


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        videos, loop = data / "real" / "video", Path(scratch, "loop.mp4")
        print_table(
            "PSNR outside regions in dB, over all frames (and of the worst)",
            ["Video", "Luma", "RGB", "Area", "File size", "Sound's offset, ms"],
            (_look_row(source, Path(scratch, "out")) for source in sorted(videos.iterdir())),
        )
        write_video(
            loop, itertools.islice(footage(videos / "mapillary_hevc_street.mp4", (WIDTH, HEIGHT)), _LOOP_SECONDS * RATE)
        )
        print_table(
            "A looped 720p street",
            ["Minutes", "Peak MB", "Frames a second", "Sound's offset, ms"],
            (_length_row(loop, minutes) for minutes in (1, 10)),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
