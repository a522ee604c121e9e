"""screen: confirming candidates, and locating the large classifier's backbone."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading

import huggingface_hub
import numpy as np
import pytest
from archives import IMAGES, rows, triage, write_still
from clips import marked, numbered, scenery, write_clip
from conftest import ORIGINAL_ENVIRONMENT
from samples import encoded

from streetveil.geometry.candidates import Candidates
from streetveil.kinds import PERSON
from streetveil.models import backbone
from streetveil.models.detector import Detector, Sighting
from streetveil.models.large_classifier import GRAPH_PATH
from streetveil.models.training.large_classifier_graph import build_graph
from streetveil.screening import confirmation

BOXES = [(10, 50, 70, 150), (130, 50, 190, 150), (250, 50, 310, 150)]
STAND_IN_BACKBONE = b"stand-in weights"


@pytest.fixture
def classified_crops(monkeypatch):
    """The detector proposes `BOXES` with falling scores, and the classifiers confirm a red crop."""
    crops = []

    class RedClassifier:
        def __init__(self, *_arguments):
            pass

        def run(self, batch):
            crops.extend(batch)
            return np.full((1, 3), 6.0 if batch[0, 64, 64, 0] > batch[0, 64, 64, 1] + 100.0 else -6.0)

    def detect(*_arguments, **_options):
        return Sighting(Candidates(np.float64(BOXES), np.float32([0.6, 0.5, 0.4]), np.full(3, PERSON)), 1)

    monkeypatch.setattr(Detector, "__call__", detect)
    monkeypatch.setattr(confirmation, "_load_large_classifier", RedClassifier)
    return crops


@pytest.fixture
def backbone_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(backbone, "SHA256", hashlib.sha256(STAND_IN_BACKBONE).hexdigest())
    (directory := tmp_path / "backbone").mkdir()
    (directory / backbone.FILE_NAME).write_bytes(STAND_IN_BACKBONE)
    return directory


@pytest.mark.parametrize(
    ("box", "expected"), [(BOXES[0], ("review", 1)), (BOXES[1], ("review", 2)), (None, ("release", 3))]
)
def test_classification_stops_at_the_first_confirmed(
    cli, classified_crops, backbone_directory, inbox, out, box, expected
):
    write_still(inbox / "a.jpg", box)
    assert cli("screen", inbox, "-o", out, "--classifier", backbone_directory)[0] == 0
    assert (triage(out)["a.jpg"], len(classified_crops)) == expected


def test_other_rule_classifies_what_the_first_skipped(cli, classified_crops, backbone_directory, inbox, out):
    write_still(inbox / "a.jpg")
    cli("screen", inbox, "-o", out, "--classifier", backbone_directory, "--min-height", 150)
    assert (triage(out), classified_crops) == ({"a.jpg": "release"}, [])
    cli("screen", inbox, "-o", out, "--merge", 1)
    assert triage(out) == {"a.jpg": "review"}
    cli("screen", inbox, "-o", out, "--classifier", backbone_directory)
    assert (triage(out), len(classified_crops)) == ({"a.jpg": "release"}, 3)


def test_video_reuses_a_rejection_only_while_its_box_is_unchanged(
    cli, classified_crops, backbone_directory, inbox, out
):
    frames = list(numbered(6, (320, 200)))
    write_clip(inbox / "a.mp4", [*frames[:5], marked(frames[5], BOXES[2])])
    cli("screen", inbox, "-o", out, "--classifier", backbone_directory)
    assert (triage(out, "person_screening_videos.csv"), len(classified_crops)) == ({"a.mp4": "review"}, 4)


def test_backbone_with_another_digest_is_refused(cli, inbox, out, tmp_path):
    (tmp_path / backbone.FILE_NAME).write_bytes(b"other weights")
    status, printed = cli("screen", inbox, "-o", out, "--classifier", tmp_path)
    assert (status, backbone.SHA256 in printed) == (2, True)


def test_missing_backbone_is_reported_and_holds_recall(cli, classified_crops, inbox, out):
    write_still(inbox / "a.jpg", BOXES[2])
    status, printed = cli("screen", inbox, "-o", out, "--quiet")
    assert (status, "backbone is unavailable" in printed, triage(out)) == (0, True, {"a.jpg": "review"})


@pytest.mark.parametrize("content", [STAND_IN_BACKBONE, b"tampered weights"])
def test_download_is_announced_verified_and_made_once(backbone_directory, tmp_path, content):
    requests = []

    class HubHandler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, self.path, self.headers["Authorization"]))
            self.send_response(200)
            for name, value in (
                ("ETag", '"1"'),
                ("X-Repo-Commit", backbone.REVISION),
                ("Content-Length", len(content)),
            ):
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    script = f"""
from streetveil.models import backbone
backbone.SHA256 = {backbone.SHA256!r}
for _ in range(2):
    print(backbone.fetch_backbone(print).read_text())
"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hub")}
        environment |= {"HF_TOKEN": "private", "HF_HUB_DISABLE_TELEMETRY": "1", "PATH": os.environ["PATH"]}
        process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        server.shutdown()
    announcement, *results = process.stdout.splitlines()
    assert backbone.REPOSITORY in announcement
    if content == STAND_IN_BACKBONE:
        assert results == [content.decode()] * 2
    else:
        assert (results, "its SHA-256 is" in process.stderr) == ([], True)
    path = f"/{backbone.REPOSITORY}/resolve/{backbone.REVISION}/{backbone.FILE_NAME}"
    assert [request for request in requests if request[0] == "GET"] == [("GET", path, None)]


def test_bundled_graph_is_current():
    assert GRAPH_PATH.read_bytes() == build_graph().SerializeToString()


def test_large_classifier_separates_real_people_from_animals(cli, data, inbox, out):
    home = ORIGINAL_ENVIRONMENT.get("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
    cache_directory = ORIGINAL_ENVIRONMENT.get("HF_HUB_CACHE", f"{home}/hub")
    path = huggingface_hub.try_to_load_from_cache(
        backbone.REPOSITORY, backbone.FILE_NAME, cache_directory, backbone.REVISION
    )
    if not isinstance(path, str):
        pytest.skip("needs the backbone in the Hugging Face cache; `streetveil screen` downloads it")
    for name in ("speciesnet/human.jpg", "speciesnet/american_black_bear.jpg", "animl/owl_night.JPG"):
        (inbox / name.partition("/")[2]).symlink_to(data / "real" / "traps" / name)
    (inbox / "scenery.jpg").write_bytes(encoded(scenery((320, 200))))
    cli("screen", inbox, "-o", out, "--classifier", path)
    assert {name for name, row in rows(out / IMAGES).items() if row["triage"] != "release"} == {"human.jpg"}
