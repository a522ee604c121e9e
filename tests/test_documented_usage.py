"""Every command and Python call in the code blocks of 0.4.0's docs keeps working. Never edit documented.json."""

import contextlib
import json
import re
import shlex
import shutil
import signal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from clips import write_clip
from fastapi.testclient import TestClient
from markers import FACE_BOX, MARKER_MODEL, PLATE_BOX, create_marker_pixels
from samples import encoded, portrait

from streetveil.cli.main import build_command
from streetveil.jobs.settings import Settings
from streetveil.storage.buckets import BucketPath
from streetveil.web.app import service_app
from streetveil.web.service import Limits, Service

EXAMPLES_BY_PAGE = json.loads(MARKER_MODEL.with_name("documented.json").read_text())
COMMANDS = [example["shell"] for examples in EXAMPLES_BY_PAGE.values() for example in examples if "shell" in example]
PLACEHOLDERS = {"INPUT...": "photos", "CAPTURES...": "captures", "LABELS...": "test.json", "LABELS": "test.json"}
PARSED_ONLY = {
    r"^streetveil train ": "trains for 10 minutes; test_training.py runs a shorter one",
    r"^streetveil export ": "needs that training run",
    r" --cluster ": "needs a Dask cluster; test_cluster.py starts one",
    r"^streetveil serve": "loads Gradio and binds port 8000; test_service.py starts the same app",
    r"^gcloud ": "needs Dataflow",
    r"^curl ": "has a test of its own below",
}


def split_arguments(command):
    return [PLACEHOLDERS.get(argument, argument) for argument in shlex.split(command)[1:]]


def write_labelled_captures(root):
    """Writes 6 capture runs of one distinct image each. Labels repeat, since calibration needs 20 of a class."""
    images, annotations = [], []
    for index in range(6):
        pixels = create_marker_pixels()
        pixels[:, 72:120] = np.random.default_rng(index).integers(0, 255, (8, 3, 1)).repeat(16, 0).repeat(16, 1)
        # `calibrate` needs captures in which regions take under 0.5% of the area.
        for directory, columns in (("labelled", slice(None)), ("captures", slice(64, 128))):
            (path := root / directory / f"run{index}" / "0.png").parent.mkdir(parents=True)
            path.write_bytes(encoded(pixels[:, columns], "PNG"))
        images.append({"id": index, "file_name": f"labelled/run{index}/0.png", "width": 192, "height": 128})
        for category_id, (left, top, _, _) in [(1, FACE_BOX), (2, PLATE_BOX)] * 4:
            fields = {"image_id": index, "category_id": category_id, "bbox": [left, top, 48, 48]}
            annotations.append({"id": len(annotations), **fields})
    categories = [{"id": 1, "name": "face"}, {"id": 2, "name": "plate"}]
    (root / "test.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    shutil.copytree(root / "labelled", root / "their-output" / "labelled")


@pytest.fixture(scope="module")
def input_files(tmp_path_factory):
    """Tiny inputs under the names that the docs use."""
    root, photo = tmp_path_factory.mktemp("inputs"), encoded(portrait(32)[0])
    write_labelled_captures(root)
    for name in (
        *("street.jpg", "photos/a.jpg", "ride/a.jpg", "run/day1/0042.jpg"),
        *("archive/site/a.jpg", "archive/TW07-CT05/a.jpg"),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(photo)
    (root / "archive" / "media.csv").write_text("filePath\nsite/a.jpg\n")
    point = '<trkpt lat="52.5" lon="13.4{0}"><time>2026-03-04T12:00:0{0}Z</time></trkpt>'
    (root / "ride.gpx").write_text(f"<gpx><trk><trkseg>{point.format(0)}{point.format(1)}</trkseg></trk></gpx>")
    (root / "dashcam").mkdir()
    for name in ("clip.mp4", "dashcam/a.mp4"):
        write_clip(root / name, [create_marker_pixels()] * 2)
    write_clip(root / "ride.mp4", [create_marker_pixels()] * 5, rate=Fraction(1, 30))
    for name in ("my-model", "ours-1", "street-3", "OTHER_MODEL"):
        description = shutil.copytree(MARKER_MODEL, root / name) / "model.json"
        description.write_text(description.read_text().replace("markers-1", name))
    return root


def prepare_page(page, cli, request):
    """Performs the steps that the page's prose assumes."""
    if page == "docs/backfill.md":
        assert cli("redact", "labelled", "-o", "published", "--model", "my-model")[0] == 0
    elif page == "docs/video.md":
        Path("clip.mp4").unlink()
    elif page == "docs/scale.md":
        from gcp_storage_emulator.handlers.buckets import create_bucket

        store = request.getfixturevalue("store")
        for bucket_name in ("raw", "public", "private"):
            create_bucket(bucket_name, store.storage)
        store.put(Path("photos"), "gs://raw/2027")
        store.put(Path("street-3"), "gs://private/models/street-3")


def simulate_labelling():
    """Accepts the proposals of `label pick` as the corrections, after adding 20 faces to every tile."""
    box = "".join(
        f'<box label="face" xtl="{x}" ytl="{y}" xbr="{x + 9}" ybr="{y + 9}"/>'
        for x in range(0, 50, 10)
        for y in range(0, 40, 10)
    )
    for task, name in (("assisted", "corrected.xml"), ("blind", "blind.xml")):
        proposals = Path("round1", task, "cvat.xml").read_text()
        Path(name).write_text(re.sub(r"(<image [^>]*?) ?/>", rf"\1>{box}</image>", proposals))


def move_first_image_to_second_round():
    first_path, second_path = Path("round1/labels.json"), shutil.copytree("round1", Path("round2")) / "labels.json"
    labels = json.loads(first_path.read_text())
    first_image, *other_images = labels["images"]
    for path, images in ((first_path, other_images), (second_path, [first_image | {"city": "Oslo"}])):
        image_ids = {image["id"] for image in images}
        annotations = [annotation for annotation in labels["annotations"] if annotation["image_id"] in image_ids]
        path.write_text(json.dumps(labels | {"images": images, "annotations": annotations}))


@pytest.mark.parametrize("page", EXAMPLES_BY_PAGE)
def test_page_runs(page, cli, input_files, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(input_files, tmp_path / "project"))
    # `review` then returns once its server is set up.
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    prepare_page(page, cli, request)
    namespace, executed_count = {}, 0
    for example in EXAMPLES_BY_PAGE[page]:
        if "python" in example:
            exec(example["python"], namespace)
        elif not any(re.search(pattern, command := example["shell"]) for pattern in PARSED_ONLY):
            arguments = split_arguments(command)
            if command.startswith("streetveil label import"):
                simulate_labelling()
            if "round2" in arguments:
                move_first_image_to_second_round()
            status, printed = cli(*arguments)
            # Six images can't prove a miss rate under 5%.
            assert status == (3 if "--max-miss-rate" in arguments else 0), f"{command}\n{printed}"
            if "-o" in arguments:
                output = arguments[arguments.index("-o") + 1]
                assert (BucketPath(output) if output.startswith("gs://") else Path(output)).exists(), command
        else:
            continue
        executed_count += 1
    if namespace:
        assert (namespace["found"].kind, namespace["summary"].ok) == ("face", True)
    if not executed_count:
        pytest.skip("its commands are only parsed")


@pytest.mark.parametrize("command", [command for command in COMMANDS if command.startswith("streetveil ")])
def test_command_parses(command):
    parser, arguments = build_command(), split_arguments(command)
    while hasattr(parser, "commands"):
        parser = parser.commands[arguments.pop(0)]
    assert parser.make_context("streetveil", arguments).args == []


def test_curl_example_is_answered(input_files, tmp_path):
    (command,) = (command for command in COMMANDS if command.startswith("curl "))
    _, field, url, *_ = split_arguments(command)
    field_name, file_name = field.split("=@")
    service = Service(Settings(workers=1), Limits(), tmp_path)
    with contextlib.closing(service):
        client = TestClient(service_app(service, has_demo=False))
        response = client.post(url, files={field_name: (input_files / file_name).read_bytes()})
    assert (response.headers["Content-Type"], int(response.headers["X-Regions"]) > 0) == ("image/jpeg", True)


def test_dataflow_example_names_known_parameters():
    (command,) = (command for command in COMMANDS if command.startswith("gcloud "))
    names = {parameter.partition("=")[0] for parameter in split_arguments(command)[-1].split(",")}
    metadata = json.loads((Path(__file__).parents[1] / "templates/dataflow/redact/metadata.json").read_text())
    assert names - {parameter["name"] for parameter in metadata["parameters"]} <= {"sdk_container_image"}
