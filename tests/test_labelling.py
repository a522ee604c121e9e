"""label pick, import, split and check."""

import datetime
import json
from collections import Counter

import cv2
import numpy as np
import pytest
from clips import FAINT, SURE, marked, scenery, see_marks
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json, row_of, write_set
from samples import contents, encoded, opened

from streetveil.labelling import surveying
from streetveil.labelling.sampling import draw
from streetveil.labels.reading import read_labels
from streetveil.protos.records_pb2 import REASON_PROMOTED, Plan, Region


@pytest.fixture(autouse=True)
def marks(monkeypatch):
    see_marks(monkeypatch)


def test_tiles_are_drawn_in_the_stated_shares_and_with_the_stated_chances():
    random = np.random.default_rng(0)
    disagreement, rarity = random.exponential(size=(2, 400)) * (random.random((2, 400)) < 0.3)
    counts, chances, reasons, totals = np.zeros(400), np.zeros(400), Counter(), []
    for _ in range(1500):
        drawn = draw(disagreement, rarity, 40, random)
        counts[drawn.tiles] += 1
        chances[drawn.tiles] = drawn.probabilities
        reasons.update(drawn.reasons)
        totals.append((1 / drawn.probabilities).sum())
    assert np.abs(counts / 1500 - chances).max() < 0.05
    assert [reasons[name] / 60000 for name in ("disagreement", "slice", "random")] == pytest.approx(
        [0.5, 0.3, 0.2], abs=0.01
    )
    assert (np.mean(totals), drawn.is_blind.sum()) == (pytest.approx(400, rel=0.03), 2)


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 80), st.floats(0, 1))
def test_a_draw_has_no_tile_twice_however_few_have_merit(seed, tiles, count, share):
    random = np.random.default_rng(seed)
    drawn = draw(*random.exponential(size=(2, tiles)) ** 4 * (random.random((2, tiles)) < share), count, random)
    assert len(set(drawn.tiles.tolist())) == len(drawn.tiles) == min(count, tiles)
    assert ((drawn.probabilities > 0) & (drawn.probabilities <= 1)).all()


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0, 0.999), st.floats(0, 0.999))
def test_each_point_is_in_the_tile_of_its_number(width, height, x, y):
    tiles, (x, y) = list(surveying.tiles_of(width, height, 700)), (x * width, y * height)
    left, top, right, bottom = tiles[surveying.tile_numbers(np.array([[x, y, x, y]]), width, height, 700)[0]]
    assert left <= x < right <= left + 700 and top <= y < bottom <= top + 700


@pytest.fixture
def captures(inbox):
    for number in range(10):
        rgb = marked(marked(scenery((512, 256), number), (140, 20, 170, 32)), (300, 150, 330, 162), FAINT)
        (inbox / f"{number}.png").write_bytes(encoded(rgb, "PNG"))
    return inbox


def test_tiles_where_views_disagree_are_picked(cli, captures, out, monkeypatch):
    def plan_runs(frames, *_):
        return (
            Plan(frame=frame, regions=[Region(left=400, top=10, right=420, bottom=30, reason=REASON_PROMOTED)])
            for frame in frames
        )

    monkeypatch.setattr("streetveil.pipelines.pick.is_linkable", lambda *_: True)
    monkeypatch.setattr("streetveil.pipelines.pick.plan_runs", plan_runs)
    cli("label", "pick", captures, "-o", out, "--tiles", 20, "--tile-size", 128)
    boxes = Counter(
        (tile["attributes"]["picked_for"], tuple(tile["box"])) for tile in read_json(out / "picks.json")["tiles"]
    )
    assert (boxes["disagreement", (384, 0, 512, 128)], boxes["slice", (128, 0, 256, 128)] >= 4) == (10, True)


@pytest.mark.parametrize("file", ["coco.json", "cvat.xml"])
def test_a_round_from_picking_to_labels(cli, captures, out, tmp_path, file):
    options = ["--tiles", 80, "--tile-size", 128, "--tag", "city=Lund"]
    assert (
        cli("label", "pick", captures, "-o", out, *options)[0]
        == cli("label", "pick", captures, "-o", tmp_path / "again", *options)[0]
        == 0
    )
    assert contents(out) == contents(tmp_path / "again")
    tiles, blind = read_json(out / "picks.json")["tiles"], read_json(out / "blind/coco.json")
    assert (len(blind["images"]), blind["annotations"], "<box" in (out / "blind/cvat.xml").read_text()) == (
        4,
        [],
        False,
    )
    tile = next(tile for tile in tiles if tile["box"] == [128, 0, 256, 128])
    assert np.array_equal(
        opened(out / "assisted/images" / tile["name"]), np.array(opened(captures / tile["source"]))[:128, 128:256]
    )

    control = next(tile for tile in tiles if tile["blind_name"])
    assisted = read_json(out / "assisted/coco.json")
    ids = [
        next(one["id"] for one in task["images"] if one["file_name"] == control[key])
        for task, key in ((assisted, "name"), (blind, "blind_name"))
    ]
    blind["annotations"] = [{"image_id": ids[1], "category_id": 1, "bbox": [20 * n, 90, 15, 15]} for n in range(4)]
    assisted["annotations"] += [one | {"image_id": ids[0]} for one in blind["annotations"][:3]]
    for name, task in (("a.json", assisted), ("b.json", blind)):
        (tmp_path / name).write_text(json.dumps(task))
    status, printed = cli(
        "label",
        "import",
        out,
        tmp_path / "a.json" if file == "coco.json" else out / "assisted" / file,
        tmp_path / "b.json",
    )
    assert (status, f"it has {3 * (file == 'coco.json')} of the 4 blind labels" in printed) == (0, True)

    images = {image.path.name: image for image in read_labels([out]).images}
    assert (images[tile["name"]].labels[0].box, images[tile["name"]].attributes["city"]) == ((12, 20, 42, 32), "lund")
    assert sum(label.kind == "face" for label in images[control["name"]].labels) == 4
    assert (sum(one.is_blind for one in images.values()), images[tile["name"]].sought) == (4, {"face", "plate"})
    assert sum(one.weight for one in images.values()) == pytest.approx(80)


def test_corrections_of_another_round_are_refused(cli, captures, out, tmp_path):
    for seed, folder in enumerate((out, tmp_path / "other")):
        cli("label", "pick", captures, "-o", folder, "--tiles", 3, "--seed", seed)
    status, printed = cli("label", "import", out, tmp_path / "other/assisted/coco.json")
    assert (status, "no such tile" in printed, (out / "labels.json").exists()) == (2, True, False)
    assert cli("label", "pick", captures, "-o", out)[0] == 2


@pytest.fixture
def drives(tmp_path):
    """20 runs of 3 images, a week apart. Two are in Oslo, and one image is blind."""
    fields = [
        {
            "run": f"Drive {n // 3}",
            "city": "Oslo" if n // 3 in (2, 5) else "Lund",
            "captured": str(np.datetime64("2026-01-01") + np.timedelta64(n // 3 * 7, "D")),
        }
        for n in range(60)
    ]
    return write_set(
        tmp_path / "set", [(row_of(SURE), one | {"blind": n % 3 == 1 and n < 30}) for n, one in enumerate(fields)]
    )


def test_splits_keep_runs_whole_and_hold_out_cities_and_the_last_weeks(cli, drives, out):
    assert cli("label", "split", drives, "-o", out, "--hold-out-city", "OSLO")[0] == 0
    sets = {name: read_labels([out / f"{name}.json"]).images for name in ("train", "calibration", "test")}
    runs = {name: {int(image.attributes["run"].split()[1]) for image in images} for name, images in sets.items()}
    assert (runs["test"], len(runs["calibration"]), len(runs["train"] - runs["calibration"])) == (
        {2, 5, *range(14, 20)},
        2,
        10,
    )
    assert (any(one.is_blind for one in sets["train"]), any(one.is_blind for one in sets["test"])) == (False, True)
    assert cli("label", "check", *out.iterdir()) == (0, "Leaks: 0.\n")
    assert (
        cli("label", "split", drives, "-o", out)[0]
        == cli("label", "split", drives, "-o", out / "b", "--hold-out-city", "Olso")[0]
        == 2
    )


@pytest.mark.parametrize(
    "spelling", ["%d.%m.%Y", "%m/%d/%Y 3:04 PM", "%d %b %Y", "%Y:%m:%d 10:00:00", "%Y-%m-%dT10:00:00Z"]
)
def test_dates_as_people_write_them(cli, drives, out, spelling):
    content = read_json(drives)
    for image in content["images"]:
        image["captured"] = datetime.date.fromisoformat(image["captured"]).strftime(spelling)
    drives.write_text(json.dumps(content))
    cli("label", "split", drives, "-o", out)
    assert {image["run"] for image in read_json(out / "test.json")["images"]} == {f"drive {n}" for n in range(14, 20)}


def test_a_near_duplicate_of_a_test_image_is_left_out_of_training(cli, drives, out):
    copy = cv2.resize(np.array(opened(drives.parent / "images/59.png")), None, fx=0.5, fy=0.5) * 0.8
    (drives.parent / "images/0.png").write_bytes(
        encoded(np.array(opened(encoded(cv2.resize(copy, (320, 192)).astype(np.uint8), quality=40))), "PNG")
    )
    _, printed = cli("label", "split", drives, "-o", out)
    assert (
        "1 images are near-duplicates" in printed,
        any('/0.png"' in path.read_text() for path in out.iterdir()),
    ) == (True, False)


@pytest.mark.parametrize(
    ("fields", "cause"), [({"seed": 0}, "a near-duplicate"), ({"seed": 50, "run": "A"}, "of the same run")]
)
def test_check_finds_leaks(cli, tmp_path, fields, cause):
    sets = (
        write_set(tmp_path / "a", [([], {"run": "a"})] * 3),
        write_set(tmp_path / "b", [([], {"seed": 99}), ([], fields)]),
    )
    status, printed = cli("label", "check", *sets)
    assert (status, f"b/images/1.png: {cause}, with" in printed, "Leaks: 1." in printed) == (3, True, True)
