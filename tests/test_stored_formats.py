"""What earlier releases stored must open whole. Add a folder for each new version, and never edit an old one."""

import json
from pathlib import Path

import numpy as np
import pytest

from streetveil import UsageError
from streetveil.jobs.runs import load_run
from streetveil.jobs.videos.planning import _sightings
from streetveil.models.folder import open_model_folder
from streetveil.protos.columns import candidates_of
from streetveil.protos.records_pb2 import VERDICT_REDACT
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import receipt_entry
from streetveil.reports.monitoring import Limits, monitor
from streetveil.screening.results import Results
from streetveil.storage.work import WorkFolder

V1 = Path(__file__).with_name("golden") / "v1"


def test_a_version_1_frame():
    frame = WorkFolder(V1 / "out.streetveil").load_frame("golden", "ab" * 32)
    (page,) = frame.pages
    found = candidates_of(page)
    assert (frame.pose.latitude_deg, frame.pose.longitude_deg) == (48.5, 9.25)
    assert (page.width, page.height, page.orientation, page.wraps) == (2000, 1000, 6, True)
    assert found.boxes.tolist() == [[100, 200, 200, 300], [1980, 500, 2020, 520]]
    assert (found.scores.tolist(), found.kinds.tolist()) == ([0.75, 0.5], [0, 1])


def test_a_version_1_receipt():
    entry = receipt_entry(WorkFolder(V1 / "out.streetveil").load_receipt(V1 / "out", b"a.jpg"), V1 / "out")
    expected = {"source": "/photos/a.jpg", "status": "published", "output_sha256": "cd" * 32, "area": 0.25}
    assert expected.items() <= entry.items()
    assert [(region["class"], region["box"]) for region in entry["regions"]] == [
        ("face", [85, 185, 215, 315]),
        ("plate", [1974, 497, 2000, 523]),
        ("plate", [0, 497, 26, 523]),
    ]


def test_a_version_1_receipt_of_a_linked_view():
    entry = receipt_entry(WorkFolder(V1 / "run.streetveil").load_receipt(V1 / "run", b"b.jpg"), V1 / "run")
    assert [(region["reason"], region["identity"]) for region in entry["regions"]] == [
        ("promoted", "0123456789abcdef"),
        ("fallback", "fedcba9876543210"),
    ]
    assert {"run": "drive", "number": 7, "pose_file": "/poses.csv", "heading_deg": 90}.items() <= entry["view"].items()
    assert (entry["review"][0]["box"], entry["promoted_area"], entry["fallback_area"]) == ([5, 6, 7, 8], 0.125, 0.25)


def test_a_version_1_video():
    work = WorkFolder(V1 / "video.streetveil")
    receipt = work.load_receipt(V1 / "video", b"c.mp4")
    entry, video = receipt_entry(receipt, V1 / "video"), receipt.plan.frame
    assert (entry["regions"][0]["frames"], entry["video"]["cuts"], entry["video"]["encoder"]) == ([2, 3], [4], "h264")
    assert entry["video"]["unexamined_frames"] == {"interpolated": 1, "left_out": 6}
    seen = _sightings(work.load_span(video, 2), video, Policy({"face": 0.5, "plate": 0.5}))
    assert (seen.frames.tolist(), seen.steps.tolist(), seen.is_confident.tolist()) == ([0, 2], [[1, 2], [3, 4]], [1, 0])


def test_version_1_masks_and_decisions():
    work = WorkFolder(V1 / "masked.streetveil")
    found, decision = candidates_of(work.load_frame("golden", "ab" * 32).pages[0]), work.load_decision("ab" * 32)
    head = found[found.kinds == 4]
    assert (round(float(head.scores[0]), 2), np.isfinite(head.outlines[0]).sum()) == (0.91, 48)
    assert (decision.verdict, decision.reviewer, decision.added[0].bottom) == (VERDICT_REDACT, "reviewer 1", 4)


def test_a_version_1_manifest_and_job():
    work = WorkFolder(V1 / "masked.streetveil")
    entries, (inputs, places, settings) = list(map(json.loads, work.manifest_lines())), load_run(work)
    today = json.loads(json.dumps(receipt_entry(work.load_receipt(places.out, b"run/a.jpg"), Path("/masked"))))
    assert entries[1].items() <= today.items()
    assert [row.rates[:2] for row in monitor(entries, Limits())] == [(2, 0.5), (1, 1), (1, 0)]
    assert (inputs, list(settings.policy.thresholds), settings.policy.shape) == (["/photos"], ["head"], "mask")


def test_version_1_screening_results():
    screened, (failed, person) = Results(V1 / "screened").screened(), Results(V1 / "screened").records()
    assert (screened.archive.root, screened.rule.min_height_px, screened.rule.has_slack) == (Path("/photos"), 80, True)
    assert (failed["triage"], person["triage"], person["detections"][0]["face"]) == ("failed", "review", True)


def test_a_version_1_model_folder():
    folder = open_model_folder(V1 / "model")
    assert (folder.name, folder.act["plate"], folder.floor["person"], folder.gate) == ("starter-1", 0.39, 0.15, 0.01)
    assert folder.propagate["face"] == 0.5


def test_a_model_folder_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="newer streetveil"):
        open_model_folder(tmp_path)
