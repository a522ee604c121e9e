"""Files with several video streams, such as a dashcam's front and rear cameras."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import CORNER, SOLID, is_dark, marked, number_in, numbered, see_marks, stream_types, write_clip
from samples import manifest

import streetveil
from streetveil.protos.records_pb2 import VERDICT_REDACT, VERDICT_RELEASE, Decision, Region, Source
from streetveil.reviewing.queues import pixels_of
from streetveil.reviewing.redactions import RedactionQueue
from streetveil.storage.work import WorkFolder
from streetveil.video import containers, index

FRONT_SIZE, REAR_SIZE = (240, 144), (160, 96)
FRONT_PLATE, REAR_PLATE = (150, 60, 180, 72), (60, 40, 90, 52)
FRONT_FRAME_COUNT, REAR_FRAME_COUNT = 20, 12


@pytest.fixture(autouse=True)
def use_mark_detector_and_short_pieces(monkeypatch):
    see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 5)


def write_dual_clip(path, front_plate=FRONT_PLATE, rear_plate=REAR_PLATE, codec="libx264"):
    """Stream 0 is audio, 1 the front camera at 25 fps, and 2 the rear camera at 15 fps."""

    def add_rear_stream(container, _front):
        stream = container.add_stream(codec, 15, width=REAR_SIZE[0], height=REAR_SIZE[1], gop_size=3, bit_rate=10**6)
        packets = []
        for number, rgb in enumerate(numbered(REAR_FRAME_COUNT, REAR_SIZE)):
            frame = av.VideoFrame.from_ndarray(marked(rgb, rear_plate) if rear_plate else rgb)
            frame.pts, frame.time_base = number, Fraction(1, 15)
            packets += stream.encode(frame)
        return packets + stream.encode()

    frames = (marked(rgb, front_plate) if front_plate else rgb for rgb in numbered(FRONT_FRAME_COUNT, FRONT_SIZE))
    return write_clip(path, frames, codec, sound="pcm_s16le", prepare=add_rear_stream, gop_size=5, bit_rate=10**6)


def decode_stream(path, position):
    """Returns the times and the pixels of the video stream at `position`."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=position))
    return [frame.pts * frame.time_base for frame in frames], [frame.to_ndarray(format="rgb24") for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec", "runner_options"),
    [
        ("a.mp4", "libx264", []),
        ("a.mov", "libx264", ["--", "--runner=FnApiRunner"]),
        ("a.mkv", "libx264", []),
        ("a.avi", "mpeg4", []),
    ],
)
def test_both_streams_are_redacted_at_their_times(cli, inbox, out, name, codec, runner_options):
    source = write_dual_clip(inbox / name, codec=codec)
    assert cli("redact", inbox, "-o", out, "--style", "solid", *runner_options)[0] == 0
    assert stream_types(out / name) == ["audio", "video", "video"]
    for position, own_plate, other_plate in [(0, FRONT_PLATE, REAR_PLATE), (1, REAR_PLATE, (100, 60, 130, 72))]:
        times, frames = decode_stream(out / name, position)
        assert times == decode_stream(source, position)[0]
        assert [number_in(rgb) for rgb in frames] == list(range(len(times)))
        assert all(is_dark(rgb, own_plate) and not is_dark(rgb, other_plate) for rgb in frames)
    entry = manifest(out)[name]
    assert [(region["stream"], region["frames"]) for region in entry["regions"]] == [(1, [0, 19]), (2, [0, 11])]
    assert len({region["identity"] for region in entry["regions"]}) == 2
    assert [(rear["stream"], rear["examined_frames"]) for rear in entry["video"]["extra_streams"]] == [(2, 12)]
    assert entry["video"]["dropped"] == []


@pytest.mark.parametrize("has_front_plate", [False, True])
def test_only_the_stream_with_a_region_is_encoded(inbox, out, has_front_plate):
    write_dual_clip(inbox / "a.mp4", *((FRONT_PLATE, None) if has_front_plate else (None, REAR_PLATE)))
    streetveil.redact(inbox, out, **SOLID)
    video = manifest(out)["a.mp4"]["video"]
    encoders = [video["encoder"], video["extra_streams"][0]["encoder"]]
    assert encoders == (["h264", None] if has_front_plate else [None, "h264"])
    assert is_dark(decode_stream(out / "a.mp4", 1)[1][5], REAR_PLATE) != has_front_plate


def test_fixed_regions_apply_to_both_streams_and_keep_regions_to_the_main_stream(inbox, out):
    write_dual_clip(inbox / "a.mp4", REAR_PLATE)
    streetveil.redact(inbox, out, always_redact=[CORNER], keep=["50,30,100,60"], **SOLID)
    front, rear = (decode_stream(out / "a.mp4", position)[1][3] for position in (0, 1))
    assert [is_dark(rgb, box) for rgb in (front, rear) for box in (CORNER, REAR_PLATE)] == [True, False, True, True]


def test_time_range_keeps_the_streams_synchronised(inbox, out):
    write_dual_clip(inbox / "a.mp4")
    streetveil.redact(inbox, out, start=0.26, end=0.62, **SOLID)
    for position, rate, expected_numbers in [(0, 25, range(7, 16)), (1, 15, range(5, 10))]:
        times, frames = decode_stream(out / "a.mp4", position)
        assert [number_in(rgb) for rgb in frames] == list(expected_numbers)
        assert np.allclose(np.array(times, float), np.divide(expected_numbers, rate) - 7 / 25, atol=1e-3)


def test_reviewer_sees_and_edits_the_rear_stream(inbox, out):
    write_dual_clip(inbox / "a.mp4")
    streetveil.redact(inbox, out, **SOLID)
    queue = RedactionQueue(WorkFolder.at(out))
    case = queue.case_of(item := queue.items[0])
    assert case.sizes == [FRONT_SIZE] * FRONT_FRAME_COUNT + [REAR_SIZE] * REAR_FRAME_COUNT
    rear_frame = pixels_of(item, FRONT_FRAME_COUNT + 7)
    assert (case.pages, rear_frame.shape[1::-1], number_in(rear_frame)) == (32, REAR_SIZE, 7)
    drawn = Region(page=22, left=8, top=8, right=40, bottom=40, kind="face", first_frame=22, last_frame=23)
    beyond_rear_frame = Region(left=200, top=8, right=230, bottom=40, kind="face", last_frame=31)
    assert queue.decide(item, VERDICT_REDACT, case.regions[:1], [drawn, beyond_rear_frame], "reviewer") == "published"
    rear_frames = decode_stream(out / "a.mp4", 1)[1]
    assert [number for number, rgb in enumerate(rear_frames) if is_dark(rgb, CORNER)] == [2, 3]
    assert not is_dark(rear_frames[0], REAR_PLATE)
    assert is_dark(decode_stream(out / "a.mp4", 0)[1][0], FRONT_PLATE)


def test_release_decided_on_the_main_stream_alone_does_not_uncover_the_rear_stream(inbox, out):
    write_dual_clip(inbox / "a.mp4")
    streetveil.redact(inbox, out, **SOLID)
    source = Source(digest=manifest(out)["a.mp4"]["source_sha256"])
    WorkFolder.at(out).store_decision(Decision(source=source, verdict=VERDICT_RELEASE, time="2026-01-01T00:00:00Z"))
    streetveil.redact(inbox, out, **SOLID)
    front, rear = (decode_stream(out / "a.mp4", position)[1][0] for position in (0, 1))
    assert (is_dark(front, FRONT_PLATE), is_dark(rear, REAR_PLATE)) == (False, True)


def test_detect_exports_both_streams(tmp_path):
    source = write_dual_clip(tmp_path / "a.mp4")
    streetveil.detect(source, tmp_path / "found.jsonl", format="jsonl")
    entries = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]
    assert [(entry["name"], entry["frame"], len(entry["detections"])) for entry in entries] == [
        *(("a.mp4", number, 1) for number in range(FRONT_FRAME_COUNT)),
        *(("a.mp4.stream-2", number, 1) for number in range(REAR_FRAME_COUNT)),
    ]
    streetveil.detect(source, tmp_path / "masks", format="mask")
    times, masks = decode_stream(tmp_path / "masks" / "a.mp4.mask.mp4", 1)
    assert times == decode_stream(source, 1)[0]
    assert all(is_dark(255 - mask, REAR_PLATE) and is_dark(mask, CORNER) for mask in masks)


def test_damaged_rear_stream_fails_the_file(inbox, out):
    source = write_dual_clip(inbox / "a.mp4")
    with av.open(str(source)) as container:
        position = list(container.demux(video=1))[4].pos
    with source.open("r+b") as file:
        file.seek(position)
        file.write(b"\x7f\xff\xff\xff")
    (failure,) = streetveil.redact(inbox, out).failures
    assert "damaged" in failure.cause
    assert not (out / "a.mp4").exists()


def test_stream_count_past_the_limit_is_refused(inbox, out, monkeypatch):
    monkeypatch.setattr(containers, "MAX_VIDEO_STREAMS", 1)
    write_dual_clip(inbox / "a.mp4")
    (failure,) = streetveil.redact(inbox, out).failures
    assert failure.cause == "too large: 2 video streams, past the limit of 1"
