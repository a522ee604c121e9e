"""`--every` skips only frames that are similar to an examined frame."""

import json

import numpy as np
import pytest
from clips import SOLID, is_dark, marked, pictures, scenery, see_marks, write_clip
from samples import manifest, portrait

import streetveil
from streetveil.jobs.videos import examining
from streetveil.protos.records_pb2 import Span
from streetveil.storage.work import WorkFolder
from streetveil.video import index

PLATE = (60, 40, 90, 52)


def write_flash_clip(path, plate_indices, frame_count=10):
    frames = [marked(scenery(), PLATE) if number in plate_indices else scenery() for number in range(frame_count)]
    return write_clip(path, frames, options={"crf": "-1", "qp": "0"}, gop_size=4)


def test_small_face_in_two_unsampled_frames_is_redacted(inbox, out):
    pixels, box = portrait(24)
    frames = [np.full((720, 1280, 3), 150, np.uint8) for _ in range(4)]
    for rgb in frames[1:3]:
        rgb[400 : 400 + pixels.shape[0], 900 : 900 + pixels.shape[1]] = pixels
    write_clip(inbox / "a.mp4", frames)
    streetveil.redact(inbox, out, every=3, **SOLID)
    assert all(is_dark(rgb, np.add(box, [903, 403, 897, 397])) for rgb in pictures(out / "a.mp4")[1:3])


@pytest.mark.parametrize("every", [3, 30])
@pytest.mark.parametrize("plate_indices", [range(1, 2), range(4, 6), range(5, 29)])
def test_plate_between_samples_is_covered_across_pieces_and_spans(inbox, out, monkeypatch, every, plate_indices):
    calls = see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 12)
    monkeypatch.setattr(examining, "SPAN_FRAMES", 7)
    write_flash_clip(inbox / "a.mp4", plate_indices, 31)
    streetveil.redact(inbox, out, every=every, **SOLID)
    frames = pictures(out / "a.mp4")
    assert all(is_dark(frames[number], PLATE) for number in plate_indices)
    assert manifest(out)["a.mp4"]["video"]["examined_frames"] == len(calls) < 20


def test_slow_fade_is_compared_with_the_examined_frame(inbox, out, monkeypatch):
    see_marks(monkeypatch)
    background = scenery().astype(float)
    weights = np.interp(range(31), [0, 14, 16, 30], [0, 1, 1, 0])
    frames = [background + weight * (marked(scenery(), PLATE) - background) for weight in weights]
    write_clip(inbox / "a.mp4", np.round(frames).astype(np.uint8))
    streetveil.redact(inbox, out, every=30, **SOLID)
    assert is_dark(pictures(out / "a.mp4")[15], PLATE)


def test_detect_reports_which_frames_were_examined(tmp_path, monkeypatch):
    see_marks(monkeypatch)
    source = write_flash_clip(tmp_path / "a.mp4", [4, 5])
    streetveil.detect(source, tmp_path / "found.jsonl", format="jsonl", every=3)
    entries = map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines())
    assert [entry["frame"] for entry in entries if entry["sampled"]] == [0, 3, 4, 6, 9]


@pytest.mark.parametrize(("every", "is_reused"), [(1, True), (3, False)])
def test_stored_span_without_flags_is_reused_only_if_it_skipped_no_frame(inbox, out, monkeypatch, every, is_reused):
    calls, store_span = see_marks(monkeypatch), WorkFolder.store_span

    def store_span_without_flags(work, video, span):
        stored = Span.FromString(span.SerializeToString())
        stored.ClearField("examined_flags")
        store_span(work, video, stored)

    write_flash_clip(inbox / "a.mp4", [4, 5])
    with monkeypatch.context() as patch:
        patch.setattr(WorkFolder, "store_span", store_span_without_flags)
        streetveil.redact(inbox, out, every=every)
    calls.clear()
    assert streetveil.redact(inbox, out, every=every, **SOLID).ok
    assert (not calls) == is_reused
