"""An option that is repeated, misplaced or misspelt is applied or refused, never ignored."""

import json

import pytest
from fastapi.testclient import TestClient
from markers import FACE_BOX, MARKER_MODEL, PLATE_BOX, encode_markers, is_box_black
from samples import shown

from streetveil.jobs.settings import Settings
from streetveil.web.app import service_app
from streetveil.web.service import Limits, Service

IMAGE = encode_markers(".png")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    service = Service(Settings(model=MARKER_MODEL, style="solid", workers=1), Limits(), tmp_path_factory.mktemp("web"))
    with TestClient(service_app(service, has_demo=False), base_url="http://localhost") as test_client:
        yield test_client


@pytest.mark.parametrize(
    ("query", "expected_cover"),
    [
        ("classes=face&classes=plate", [True, True]),
        ("classes=plate,face&classes=vehicle", [True, True]),
        ("classes=plate", [False, True]),
        ("threshold=face=1&threshold=plate=1", [False, False]),
    ],
)
def test_rest_merges_repeated_lists(client, query, expected_cover):
    pixels = shown(client.post(f"/v1/redact?{query}", files={"file": IMAGE}).content)
    assert [is_box_black(pixels, box) for box in (FACE_BOX, PLATE_BOX)] == expected_cover


def test_rest_detect_merges_repeated_lists(client):
    def detect_classes(query):
        detections = client.post(f"/v1/detect?{query}", files={"file": IMAGE}).json()["detections"]
        return sorted(detection["class"] for detection in detections)

    assert detect_classes("classes=face&classes=plate") == ["face", "plate"]
    assert detect_classes("min_score=face=1&min_score=plate=0.5") == ["plate"]


@pytest.mark.parametrize("route", ["/v1/redact", "/v1/detect", "/v1/videos", "/blur/"])
@pytest.mark.parametrize(
    ("query", "form", "upload_count", "expected_name"),
    [
        ("", {"classes": "person"}, 1, "classes"),
        ("", {"always_redact": "0,0,9,9"}, 1, "always_redact"),
        ("clases=person", {}, 1, "clases"),
        ("Classes=person", {}, 1, "Classes"),
        ("shape=mask&shape=box", {}, 1, "shape"),
        ("", {}, 2, "takes one value, got 2"),
    ],
)
def test_rest_refuses_what_it_would_ignore(client, route, query, form, upload_count, expected_name):
    uploads = [("picture" if route == "/blur/" else "file", IMAGE)] * upload_count
    response = client.post(f"{route}?{query}", data=form, files=uploads)
    assert (response.status_code, expected_name in response.json()["detail"]) == (422, True)


def test_command_line_merges_repeated_lists(cli, inbox, tmp_path):
    def detect_classes(*options):
        labels = tmp_path / "labels.jsonl"
        assert cli("detect", inbox, "-o", labels, "--format", "jsonl", "--model", MARKER_MODEL, *options)[0] == 0
        return sorted(detection["class"] for detection in json.loads(labels.read_text())["detections"])

    (inbox / "a.png").write_bytes(IMAGE)
    assert detect_classes("--classes", "face", "--classes", "plate") == ["face", "plate"]
    assert detect_classes("--min-score", "face=1", "--min-score", "plate=0.5") == ["plate"]


def test_command_line_refuses_its_own_option_after_the_beam_separator(cli, inbox, out):
    (inbox / "a.png").write_bytes(IMAGE)
    status, printed = cli("redact", inbox, "-o", out, "--", "--always-redact", "0,0,9,9")
    assert (status, "--always-redact" in printed, out.exists()) == (2, True, False)
