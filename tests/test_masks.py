"""Outlines, heads, and the way from a mask to pixels, records and exports."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from clips import pictures, walking_face, write_clip
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json
from pycocotools import mask as coco_mask
from samples import FACE, astronaut, camera_exif, encoded, inside, is_black, manifest, scene, shown

import streetveil
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.orientation import upright
from streetveil.geometry.outlines import area_of, bounds_of, corners_of, enclosing, enclosing_groups, ovals_of
from streetveil.geometry.shapes import Shapes
from streetveil.kinds import FACE as FACE_KIND
from streetveil.kinds import HEAD, PERSON
from streetveil.labels.reading import read_labels
from streetveil.models.folder import open_model_folder
from streetveil.models.masker import Masker
from streetveil.models.merging import merge
from streetveil.protos.columns import candidates_of, set_candidates
from streetveil.protos.records_pb2 import Page
from streetveil.redaction import raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.policy import Policy

seeds = st.integers(0, 10**6)
MASKS = Policy({"face": 0.2}, shape="mask")
HAIR = (200, 25, 250, 55)


def cloud(seed, count=7):
    random = np.random.default_rng(seed)
    return random.uniform(0, 1, (count, 2)) * random.uniform(3, 50, 2) + random.uniform(0, 40, 2)


def holds(outline, points, margin=0):
    hull = cv2.convexHull(outline.astype(np.float32))
    return all(cv2.pointPolygonTest(hull, point, True) >= margin - 1e-2 for point in points.tolist())


def outlined(points, score=0.9):
    found = Candidates(bounds_of(points)[None], np.array([score], np.float32), np.array([FACE_KIND]))
    return found.with_outlines(np.array([0]), enclosing(points)[None])


def black(rgb):
    return rgb.max(-1) < 4


@given(seeds, st.floats(0, 1), st.floats(0, 5))
def test_an_outline_holds_its_points_with_the_margin(seed, share, least_px):
    assert holds(enclosing(cloud(seed), share, least_px), cloud(seed), least_px)


def test_an_outline_hugs_a_thin_tilted_plate():
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    plate = corners_of(np.array([0.0, 0, 100, 22])) @ turn
    assert 2200 <= area_of(enclosing(plate)) < 2700


@given(seeds)
def test_each_group_gets_the_outline_of_its_own_members(seed):
    members = np.array([enclosing(cloud(seed + number)) for number in range(3)])
    first, second = enclosing_groups(members, np.array([0, 2]))
    assert holds(first, np.vstack(members[:2]))
    assert second == pytest.approx(members[2], abs=1e-4)


@given(seeds)
def test_a_mask_touches_just_the_pixels_that_it_overlaps(seed):
    outline = enclosing(cloud(seed))
    shapes = Shapes.of_boxes(bounds_of(outline)[None]).with_outlines(np.array([0]), outline[None])
    hull, grid = cv2.convexHull(outline.astype(np.float32)), raster.touched(shapes, (95, 95))
    depth = np.array([[cv2.pointPolygonTest(hull, (x + 0.5, y + 0.5), True) for x in range(95)] for y in range(95)])
    assert grid[depth > -0.49].all()
    assert not grid[depth < -0.72].any()


@given(seeds, st.integers(1, 8))
def test_a_mask_lies_on_the_same_pixels_however_they_are_stored(seed, orientation):
    shapes, _ = grown_shapes(outlined(cloud(seed)), Page(width=100, height=80), MASKS)
    stored = raster.touched(shapes.as_stored(100, 80, orientation), (100, 80) if orientation > 4 else (80, 100))
    assert np.array_equal(upright(stored.view(np.uint8), orientation), raster.touched(shapes, (80, 100)))


@given(seeds)
def test_a_mask_across_the_seam_is_the_same_mask_turned(seed):
    page = Page(width=400, height=200, wraps=True)
    middle, across = (
        raster.touched(grown_shapes(outlined(cloud(seed) + np.array([left, 50])), page, MASKS)[0], (200, 400))
        for left in (160, 360)
    )
    assert (np.roll(middle, 200, 1) != across).sum() <= 2


@given(seeds)
def test_merged_sightings_keep_all_of_both_masks(seed):
    points = cloud(seed)
    mirrored = np.column_stack([points[:, 0].min() + points[:, 0].max() - points[:, 0], points[:, 1]])
    merged = merge(Candidates.join([outlined(points), outlined(mirrored, 0.8)]), np.zeros(2, bool))
    assert len(merged) == 1
    assert holds(merged.borders()[0], np.vstack([points, mirrored]))


def test_masks_survive_a_record():
    found, page = Candidates.join([outlined(cloud(0)).without_outlines(), outlined(cloud(1))]), Page()
    set_candidates(page, found)
    again = candidates_of(Page.FromString(page.SerializeToString()))
    assert again.has_outline.tolist() == [False, True]
    assert again.borders() == pytest.approx(found.borders(), abs=1e-4)


def test_a_mask_covers_the_face_with_less_than_a_box():
    masked, boxed = (streetveil.redact(astronaut(), shape=shape, style="solid") for shape in ("mask", "box"))
    assert is_black(masked, FACE)
    assert black(inside(masked, (140, 10, 310, 220))).sum() < 0.85 * black(inside(boxed, (140, 10, 310, 220))).sum()


@pytest.mark.parametrize("shape", ["box", "mask"])
def test_a_head_takes_the_hair_and_all_that_its_face_would(shape):
    head, face = (streetveil.redact(astronaut(), classes=kind, shape=shape, style="solid") for kind in ("head", "face"))
    assert black(inside(head, HAIR)).all()
    assert black(head)[black(face)].all()


def test_a_head_is_found_on_a_person_whose_face_is_not():
    masker = Masker(open_model_folder(), finds_heads=True)
    person = Candidates(np.array([[20.0, 15, 365, 510]]), np.array([0.9], np.float32), np.array([PERSON]))
    found = masker(astronaut(), person, wraps=False)
    assert (found.kinds.tolist(), found.has_outline.tolist()) == ([PERSON, HEAD], [False, True])
    assert found.boxes[1] == pytest.approx([155, 15, 295, 175], abs=25)


def test_a_sure_persons_head_still_holds_a_faint_face():
    masker, face = Masker(open_model_folder(), finds_heads=True), np.array([185.0, 75, 300, 200])
    boxes, scores = np.array([[20.0, 15, 365, 510], face]), np.array([0.9, 0.1], np.float32)
    found = masker(astronaut(), Candidates(boxes, scores, np.array([PERSON, FACE_KIND])), wraps=False)
    (head,) = found[found.kinds == HEAD].borders()
    assert holds(head, corners_of(face))


@pytest.mark.parametrize("logit", [-9, 0.5])
def test_an_empty_or_vague_mask_falls_back_to_the_box(monkeypatch, logit):
    monkeypatch.setattr(Masker, "logits", lambda _self, crops: np.full((len(crops), 2, 32, 32), logit, np.float32))
    assert np.array_equal(streetveil.redact(astronaut(), shape="mask"), streetveil.redact(astronaut()))
    assert is_black(streetveil.redact(astronaut(), classes="head", shape="mask", style="solid"), FACE)


def test_a_sure_mask_in_the_wrong_place_does_not_uncover_the_face(monkeypatch):
    logits = np.full((2, 32, 32), -9, np.float32)
    logits[:, 9:14, 9:14] = 9
    monkeypatch.setattr(Masker, "logits", lambda _self, crops: np.array([logits] * len(crops)))
    assert is_black(streetveil.redact(astronaut(), shape="mask", style="solid"), FACE)


def test_a_tiny_face_keeps_its_box():
    rgb, _ = scene(200, 200, [(80, 80, 9)])
    found = streetveil.detect(rgb, shape="mask")[0]
    assert found.outline == corners_of(np.array(found.box)).tolist()


def test_the_manifest_has_the_mask_of_a_sideways_jpeg(cli, inbox, out):
    (inbox / "a.jpg").write_bytes(encoded(np.rot90(astronaut()), exif=camera_exif(6)))
    assert cli("redact", inbox, "-o", out, "--shape", "mask", "--style", "solid")[0] == 0
    region = max(manifest(out)["a.jpg"]["regions"], key=lambda region: region["score"])
    assert (region["shape"], holds(np.array(region["outline"]), ovals_of(np.array(FACE, float)), -6)) == ("mask", True)
    assert is_black(shown(out / "a.jpg"), FACE)
    assert "1 already up to date" in cli("redact", inbox, "-o", out, "--shape", "mask", "--style", "solid")[1]


@pytest.mark.parametrize(("form", "name"), [("coco", "a.json"), ("cvat", "a.xml"), ("yolo", "a")])
def test_exported_masks_read_back_as_labels(cli, inbox, tmp_path, form, name):
    (inbox / "a.png").write_bytes(encoded(astronaut(), "PNG"))
    wanted = streetveil.detect(astronaut(), classes="head", shape="mask", min_score=0.7)
    options = "--format", form, "--classes=head", "--shape=mask", "--min-score=0.7"
    assert cli("detect", inbox, "-o", tmp_path / name, *options)[0] == 0
    (label,) = read_labels([tmp_path / name], inbox).images[0].labels
    assert (label.kind, label.points) == ("head", pytest.approx(np.array(wanted[0].outline), abs=0.02))


@given(seeds, st.sampled_from(["packed", "counts", "cvat"]))
def test_run_lengths_are_read_as_the_mask_that_they_code(tmp_path_factory, seed, form):
    folder, mask = tmp_path_factory.mktemp("rle"), np.zeros((120, 100), np.uint8)
    (folder / "a.png").touch()
    cv2.fillConvexPoly(mask, cv2.convexHull(cloud(seed).astype(np.int32)), 1)
    left, top, width, height = cv2.boundingRect(mask)
    cells = mask[top : top + height, left : left + width].ravel() if form == "cvat" else mask.T.ravel()
    counts = np.diff(np.r_[0, np.flatnonzero(np.diff(np.r_[0, cells])), len(cells)]).tolist()
    if form == "cvat":
        place = f'left="{left}" top="{top}" width="{width}" height="{height}"'
        shape = f'<mask label="head" rle="{str(counts)[1:-1]}" {place}/>'
        (path := folder / "a.xml").write_text(f'<annotations><image name="a.png">{shape}</image></annotations>')
    else:
        coded = coco_mask.encode(np.asfortranarray(mask))["counts"].decode() if form == "packed" else counts
        label = {"image_id": 1, "category_id": 1, "bbox": [left, top, width, height]}
        labels = [label | {"segmentation": {"size": [120, 100], "counts": coded}}]
        parts = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "Heads"}]}
        (path := folder / "a.json").write_text(json.dumps(parts | {"annotations": labels}))
    (label,) = read_labels([path]).images[0].labels
    drawn = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(list(map(list, label.polygons)), 120, 100)))
    assert (drawn != mask).sum() <= 0.06 * mask.sum() + 2


def test_mask_map_is_1_for_the_models_own_masks_and_falls_for_others(cli, inbox, out, tmp_path):
    (inbox / "a.png").write_bytes(encoded(astronaut(), "PNG"))
    options = "--classes=head", "--shape=mask"
    cli("detect", inbox, "-o", labels := tmp_path / "labels.json", "--min-score=0.7", *options)

    def found():
        assert "mask mAP" in cli("evaluate", labels, "--images", inbox, "-o", out, *options)[1]
        return read_json(out / "evaluation.json")["classes"]["head"]

    assert (found()["mask_map"], found()["missed"]) == (pytest.approx(1), 0)
    coco = read_json(labels)
    left, top, width, height = coco["annotations"][0]["bbox"]
    coco["annotations"][0]["segmentation"] = [[left, top, left + width, top, left, top + height]]
    labels.write_text(json.dumps(coco))
    assert (found()["mask_map"] < 0.2, found()["map"]) == (True, pytest.approx(1))


@pytest.mark.parametrize("every", [1, 3])
def test_a_video_is_masked_in_every_frame(cli, inbox, tmp_path, every):
    frames, faces = zip(*walking_face(10, (320, 256), face_width=64), strict=True)
    write_clip(inbox / "a.mp4", frames)
    areas = {}
    for shape in ("mask", "box"):
        assert cli("redact", inbox, "-o", tmp_path / shape, "--shape", shape, "--style=solid", "--every", every)[0] == 0
        areas[shape] = manifest(tmp_path / shape)["a.mp4"]["area"]
    assert all(map(is_black, pictures(tmp_path / "mask" / "a.mp4"), faces, strict=False))
    assert areas["mask"] < (0.95 if every == 1 else 0.99) * areas["box"]


def test_only_a_mask_shape_uses_a_stored_outline():
    found, page = outlined(cloud(3)), Page(width=100, height=100)
    as_box = grown_shapes(found, page, replace(MASKS, shape="rounded"))[0]
    assert np.array_equal(as_box.boxes, grown_shapes(found.without_outlines(), page, MASKS)[0].boxes)
    assert not as_box.has_outline.any()
