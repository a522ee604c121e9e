import json
from xml.etree import ElementTree

import pytest
from samples import FACE, astronaut, contents, encoded, manifest, write_photos

NAME = 'a & "b".jpg'


@pytest.fixture
def exported(cli, inbox, tmp_path):
    (inbox / "sub").mkdir()
    (inbox / "sub" / NAME).write_bytes(encoded(astronaut()[:400]))
    (inbox / "wall.png").write_bytes(encoded(astronaut()[:64, :64] * 0, "PNG"))
    (inbox / "x.jpg").write_text("text")

    def run(*options, min_score=0.5):
        status, printed = cli("detect", inbox, "-o", tmp_path / "labels", f"--min-score={min_score}", *options)
        assert (status, "x.jpg: not a JPEG" in printed) == (1, True)
        return tmp_path / "labels"

    return run


def test_coco(exported):
    coco = json.loads(exported().read_text())
    assert [(image["file_name"], image["height"]) for image in coco["images"]] == [
        (f"sub/{NAME}", 400),
        ("wall.png", 64),
    ]
    (face,) = coco["annotations"]
    assert face["image_id"] == coco["images"][0]["id"]
    assert {"id": face["category_id"], "name": "face"} in coco["categories"]
    left, top, width, height = face["bbox"]
    assert (left, top, left + width, top + height) == pytest.approx(FACE, abs=20)


def test_jsonl_tells_a_failure_from_an_empty_picture(exported):
    face, wall, failed = map(json.loads, exported("--format=jsonl").read_text().splitlines())
    assert face["detections"][0]["box"] == pytest.approx(FACE, abs=20)
    assert (wall["detections"], failed["detections"], failed["status"]) == ([], None, "failed")


def test_cvat(exported):
    image, wall = ElementTree.parse(exported("--format=cvat")).findall("image")
    assert (image.get("name"), image[0].get("label"), len(wall)) == (f"sub/{NAME}", "face", 0)
    assert [float(image[0].get(side)) for side in ("xtl", "ytl", "xbr", "ybr")] == pytest.approx(FACE, abs=20)


def test_yolo(exported):
    files = contents(exported("--format=yolo"))
    kind, x, y, width, height = map(float, files.pop('sub/a & "b".txt').split())
    corners = (x - width / 2) * 512, (y - height / 2) * 400, (x + width / 2) * 512, (y + height / 2) * 400
    assert (kind, corners) == (0, pytest.approx(FACE, abs=20))
    assert files == {"classes.txt": b"face\nplate\nperson\nvehicle\nhead\n", "wall.txt": b""}


def test_two_images_cannot_share_a_yolo_file(cli, inbox, out):
    write_photos(inbox, 1)
    (inbox / "00.png").write_bytes(encoded(astronaut(), "PNG"))
    status, printed = cli("detect", inbox, "-o", out, "--format=yolo")
    assert (status, "00.png: its label file would be that of 00.jpg" in printed) == (1, True)


def test_min_score_zero_gives_every_candidate(exported):
    assert len(json.loads(exported(min_score=0).read_text())["annotations"]) > 5


def test_labels_never_replace_an_image(cli, inbox):
    (inbox / "photo").write_bytes(encoded(astronaut()))
    write_photos(inbox, 1)
    before = contents(inbox)
    assert [cli("detect", inbox, "-o", inbox / name)[0] for name in ("photo", "00.jpg")] == [2, 2]
    assert contents(inbox) == before


def test_redact_reuses_what_detect_stored(cli, inbox, out, tmp_path):
    write_photos(inbox, 1)
    cli("detect", inbox, "-o", tmp_path / "labels.json", "--work", f"{out}.streetveil")
    cli("redact", inbox, "-o", out)
    assert not manifest(out)["00.jpg"]["inferred"]


def test_labels_never_replace_an_image_reached_through_a_link(cli, inbox, tmp_path):
    (inbox / "photo").write_bytes(encoded(astronaut()))
    (tmp_path / "link").symlink_to(inbox)
    assert cli("detect", tmp_path / "link", "-o", inbox / "photo")[0] == 2
    assert contents(inbox) == {"photo": encoded(astronaut())}


@pytest.mark.parametrize("options", ["-o gs://bucket/labels.json", "-o labels.json --work gs://bucket/work"])
def test_a_remote_place_is_refused(cli, inbox, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    assert cli("detect", inbox, *options.split())[0] == 2
    assert list(tmp_path.iterdir()) == [inbox]
