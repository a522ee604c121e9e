"""Reading COCO, CVAT and YOLO."""

import json

import numpy as np
import pytest
from clips import SURE, see_marks
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from labelled import read_json, row_of, write_set
from samples import camera_exif, encoded, noise

import streetveil
from streetveil import UsageError
from streetveil.labels.reading import read_labels
from streetveil.labels.writing import write_labels

CVAT = """<annotations><image id="4" name="a.png" width="100" height="75">{}</image></annotations>"""


@pytest.fixture
def image(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "a.png").write_bytes(encoded(noise(), "PNG"))
    return tmp_path / "images" / "a.png"


def coco(**changes):
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": 100, "height": 75} | changes.pop("image", {})],
        "categories": [{"id": 1, "name": changes.pop("name", "face")}],
        "annotations": [{"id": 12, "image_id": 1, "category_id": 1, "bbox": [10, 15, 20, 30]} | changes],
    }


def read(tmp_path, name, content, **options):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )
    return read_labels([tmp_path if name.endswith(".txt") else tmp_path / name], **options).images


@pytest.mark.parametrize("export_format", ["coco", "cvat", "yolo"])
def test_what_detect_writes_reads_back(tmp_path, monkeypatch, export_format):
    see_marks(monkeypatch)
    truth = read_labels([write_set(tmp_path / "set", [(row_of(SURE, SURE), {}), ([], {})])]).images
    target = tmp_path / {"coco": "a.json", "cvat": "a.xml", "yolo": "yolo"}[export_format]
    streetveil.detect(tmp_path / "set" / "images", target, format=export_format)
    found = read_labels([target], tmp_path / "set" / "images").images
    assert [(one.path, one.sought) for one in found] == [(one.path, {"plate"}) for one in truth]
    assert (np.allclose(found[0].boxes, truth[0].boxes, atol=0.01), found[1].labels) == (True, [])


@pytest.mark.parametrize(
    "changes",
    [
        {"name": " Faces"},
        {"name": "Human face"},
        {"image_id": "1", "category_id": 1.0},
        {"bbox": ["10", 15.0, 20, 30]},
        {"image": {"file_name": ".\\images\\a.png"}},
        {"image": {"width": None, "height": None}},
    ],
    ids=str,
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_as_tools_write_it(tmp_path, image, changes, encoding):
    (found,) = read(tmp_path, "a.json", json.dumps(coco(**changes)).encode(encoding))
    assert (found.path.resolve(), [(label.kind, label.box) for label in found.labels]) == (
        image,
        [("face", (10, 15, 30, 45))],
    )


def test_attributes_are_one_whatever_their_case_and_survive_writing(tmp_path, image):
    content = coco(
        attributes={"Skin Tone": 8.0, "reflection": True},
        iscrowd=1,
        image={"City": " New  York", "sampling_probability": "0.25"},
    )
    (found,) = read(tmp_path, "a.json", content)
    assert (found.attributes["city"], found.weight) == ("new york", 4)
    assert (found.labels[0].attributes, found.labels[0].is_ignored) == ({"skin_tone": "8", "reflection": "yes"}, True)
    write_labels(tmp_path / "b.json", [found])
    (again,) = read_labels([tmp_path / "b.json"]).images
    assert (again.labels, again.attributes, again.sought, again.path) == (
        found.labels,
        found.attributes,
        found.sought,
        image,
    )


def test_cvat_shapes_and_tags(tmp_path, image):
    shapes = """<box label="License_Plate" xtl="10" ytl="20" xbr="50" ybr="30" rotation="90" occluded="1"/>
    <polygon label="face" points="1,2;9,3;5,8"><attribute name="ignore">true</attribute></polygon>
    <ellipse label="face" cx="20" cy="20" rx="5" ry="6"/><mask label="face" left="1" top="2" width="3" height="4"/>
    <polyline label="kerb" points="0,0;1,1"/><tag label="scene"><attribute name="city">Lund</attribute></tag>"""
    (found,) = read(tmp_path, "a.xml", CVAT.format(shapes))
    assert np.allclose(found.boxes, [(25, 5, 35, 45), (1, 2, 9, 8), (15, 14, 25, 26), (1, 2, 4, 6)])
    assert (found.attributes, found.labels[0].attributes, found.labels[1].is_ignored) == (
        {"city": "lund"},
        {"occluded": "yes"},
        True,
    )


@pytest.mark.parametrize(
    "text", ["0 0.2 0.4 0.2 0.4", "\ufeff\r\n0.0\t.2  4e-1 0.2 0.4 0.93\r\n\r\n", "# a face\n0 0.1 0.2 0.3 0.2 0.3 0.6"]
)
@pytest.mark.parametrize(("file", "names"), [("classes.txt", "face\n\nplate\n"), ("data.yaml", "names: {0: face}")])
def test_yolo_as_tools_write_it(tmp_path, image, text, file, names):
    (tmp_path / file).write_text(names)
    (found,) = read(tmp_path, "labels/a.txt", text)
    assert np.allclose(found.boxes, [(10, 15, 30, 45)])
    for folder in (tmp_path / "labels", tmp_path / "images"):
        assert np.allclose(read_labels([folder]).images[0].boxes, found.boxes)


def test_yolo_fractions_are_of_the_upright_picture(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(noise(), exif=camera_exif(6)))
    (tmp_path / "classes.txt").write_text("face")
    assert np.allclose(read(tmp_path, "a.txt", "0 0.5 0.5 1 1")[0].boxes, [(0, 0, 75, 100)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"images": [\n1,,', "a.json: line 2: not JSON"),
        ("a.json", [], "no list of categories"),
        ("a.json", coco(bbox=[1, 2, 3]), "annotations, id 12: bbox must be"),
        ("a.json", coco(bbox=[1, 2, -3, 4]), "id 12: .* negative"),
        ("a.json", coco(bbox=[1, 2, float("nan"), 4]), "id 12: bbox holds 'nan'"),
        ("a.json", coco(bbox=[0.1, 0.2, 0.3, 0.4]), "id 12: .* fractions"),
        ("a.json", coco(bbox=[200, 2, 3, 4]), "id 12: .* outside a.png"),
        ("a.json", coco(image_id=2), "id 12: its image_id, 2,"),
        ("a.json", coco(category_id=None), "id 12: its category_id"),
        ("a.json", coco(image={"sampling_probability": 0}), "images, id 1: sampling_probability is 0"),
        ("a.json", coco(image={"file_name": "b.png"}), "such as b.png, are not in"),
        ("a.json", coco() | {"images": coco()["images"] * 2}, "images, id 1: this id is used twice"),
        ("a.json", coco(name="hat"), r"\('hat'\).*--rename"),
        ("a.xml", "<annotations>\n<image>", "a.xml: not well-formed XML.*line 2"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "not well-formed"),
        ("a.xml", "<annotations><track/></annotations>", "holds tracks"),
        (
            "a.xml",
            CVAT.format('<box label="face" xtl="1,5" ytl="1" xbr="9" ybr="9"/>'),
            "image id 4, shape 1: xtl .* a point",
        ),
        ("a.xml", CVAT.format('<points label="face" points="1,1"/>'), "shape 1: a <points> has no area"),
        ("labels/a.txt", "\n0 10 15 20 30", "a.txt: line 2: YOLO takes fractions"),
        ("labels/a.txt", "3 0.5 0.5 0.1 0.1", "a.txt: line 1: class 3"),
        ("labels/a.txt", "0 0,5 0,5 0,1 0,1", "line 1: .* a point"),
        ("labels/a.txt", "0 0.5 0.5", "line 1: it must be a class"),
        ("labels/b.txt", "0 0.5 0.5 0.1 0.1", "b.txt: no image of this name"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_fault_is_refused_with_its_file_place_and_cause(tmp_path, image, name, content, message):
    (tmp_path / "classes.txt").write_text("face")
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, content)


def test_a_class_can_be_renamed(tmp_path, image):
    assert read(tmp_path, "a.json", coco(name="Head"), renames=["head = face"])[0].labels[0].kind == "face"


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(
    st.sampled_from(["images", "annotations", "categories"]),
    st.sampled_from(
        ["id", "file_name", "width", "bbox", "name", "attributes", "iscrowd", "image_id", "labelled_classes"]
    ),
    _VALUES,
)
def test_any_value_in_coco_is_read_or_refused(tmp_path, image, part, field, value):
    content = coco()
    content[part][0][field] = value
    try:
        (found,) = read(tmp_path, "a.json", content)
    except UsageError as error:
        assert "a.json" in str(error)
    else:
        assert np.isfinite(found.boxes).all() and len(found.labels) == 1


def test_real_exports(data):
    images = read_labels([data / "real/labels/yolo_plates/data.yaml"]).images
    assert (len(images), sum(len(one.labels) for one in images), images[0].sought) == (10, 31, {"plate", "vehicle"})
    assert len(read_labels([data / "train"]).images) == len(read_json(data / "train/labels.json")["images"])
