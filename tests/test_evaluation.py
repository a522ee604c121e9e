"""evaluate and calibrate."""

import shutil

import cv2
import numpy as np
import pytest
from clips import FAINT, SURE, UNSEEN, see_marks
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json, row_of, write_set
from model_directories import get_uncalibrated_model
from pycocotools.cocoeval import COCOeval
from samples import FACE, astronaut, contents, encoded, inside
from scipy.stats import binomtest

import streetveil
from streetveil.evaluation import cover
from streetveil.evaluation.coco_map import _annotation, _indexed
from streetveil.evaluation.matching import EXCUSED, FALSE, match
from streetveil.evaluation.published import destroyed_shares
from streetveil.evaluation.rates import chance_of_a_miss, weighted_rate
from streetveil.geometry.candidates import Candidates
from streetveil.models.folder import BUNDLED, open_model_folder
from streetveil.protos.columns import set_candidates, shapes_of
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction import raster
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy


@pytest.fixture(autouse=True)
def marks(monkeypatch):
    return see_marks(monkeypatch)


def random_boxes(random, count):
    corners = random.uniform(0, 60, (count, 2))
    return np.hstack([corners, corners + random.uniform(10, 40, (count, 2))])


@given(st.integers(0, 10**6))
def test_matches_are_those_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    boxes, is_ignored = random_boxes(random, 12), random.random(12) < 0.2
    found = Candidates(random_boxes(random, 30), random.random(30), np.zeros(30, int))
    truths = [_annotation(0, box, (), iscrowd=int(flag)) for box, flag in zip(boxes.tolist(), is_ignored, strict=True)]
    results = [
        _annotation(0, box, (), score=score) for box, score in zip(found.boxes.tolist(), found.scores, strict=True)
    ]
    peer = COCOeval(_indexed([{"id": 0}], truths), _indexed([{"id": 0}], results), "bbox")
    peer.params.iouThrs = np.array([0.35])
    peer.evaluate()
    answer = peer.evalImgs[0]
    theirs = np.where(
        answer["dtIgnore"][0], EXCUSED, np.where(answer["dtMatches"][0], answer["dtMatches"][0] - 1, FALSE)
    )
    assert match(found, boxes, np.zeros(12, int), is_ignored)[np.array(answer["dtIds"]) - 1].tolist() == theirs.tolist()


def test_the_chance_of_a_miss_in_a_suburb_and_in_a_crowd():
    assert (f"{chance_of_a_miss(0.0045, 3.2):.2%}", f"{chance_of_a_miss(0.0045, 40):.1%}") == ("1.43%", "16.5%")


@pytest.mark.parametrize("missed", [0, 1, 30, 200])
def test_bounds_of_independent_objects_are_the_exact_ones(missed):
    rate = weighted_rate(np.arange(200) < missed, np.full(200, 3.0), np.arange(200))
    assert (rate.low, rate.high) == pytest.approx(tuple(binomtest(missed, 200).proportion_ci()), rel=0.02)


def test_bounds_hold_the_truth_under_unequal_weights_and_clusters():
    random, held = np.random.default_rng(0), 0
    chances, counts = np.where(random.random(5000) < 0.1, 0.6, 0.02), random.integers(1, 12, 5000)
    images = np.repeat(np.arange(5000), counts)
    is_missed, picked_with = random.random(len(images)) < chances[images], np.where(chances > 0.1, 0.08, 0.02)
    for _ in range(200):
        rows = (random.random(5000) < picked_with)[images]
        rate = weighted_rate(is_missed[rows], 1 / picked_with[images[rows]], images[rows])
        held += rate.low <= is_missed.mean() <= rate.high
    assert held >= 186


@given(st.integers(0, 10**6), st.integers(5, 95), st.sampled_from(["box", "ellipse"]), st.booleans())
def test_curves_agree_with_what_redact_paints(seed, level, shape, wraps):
    random, page = np.random.default_rng(seed), Page(width=80, height=90, wraps=wraps)
    found = Candidates(
        random_boxes(random, 8).astype(np.float32),
        (random.integers(1, 100, 8) / 100).astype(np.float32),
        np.zeros(8, int),
    )
    set_candidates(page, found)
    policy, truths = Policy({"face": level / 100}, shape=shape), random_boxes(random, 6) / 2 + 10
    mask = raster.touched(shapes_of(plan_frame(Frame(pages=[page]), policy).regions), (90, 80))
    levels, level = cover.level_map(found, page, policy), cover.level_of(level / 100)
    assert np.array_equal(levels[..., 0] >= level, mask)
    assert np.array_equal(
        cover.covering_levels(levels, truths)[:, 0] >= level, cover.covered_shares(mask, truths) >= 0.9
    )


@pytest.mark.parametrize("beam", [[], ["--", "--runner=FnApiRunner"]], ids=["pool", "beam"])
def test_rates_are_weighted_and_sliced(cli, tmp_path, out, beam):
    rare = (
        row_of(SURE, UNSEEN) + row_of(SURE, top=90, is_labelled=False),
        {"sampling_probability": 1, "city": "<b>Lund"},
    )
    labels = write_set(
        tmp_path / "set", [rare, (row_of(SURE, SURE, SURE, FAINT), {"sampling_probability": 0.25, "city": "Oslo"})]
    )
    assert cli("evaluate", labels, "-o", out, *beam)[0] == 0
    findings = read_json(out / "evaluation.json")
    plate = findings["classes"]["plate"]
    figures = [plate[name] for name in ("rate", "matched_recall", "false_regions_an_image", "objects_an_image")]
    assert (figures, list(findings["classes"])) == (pytest.approx([5 / 18, 13 / 18, 1 / 5, 18 / 5]), ["plate"])
    assert plate["chance_of_a_miss"] == pytest.approx(1 - (13 / 18) ** 3.6)
    assert findings["area"] == pytest.approx((2 + 4 * 3) / 5 * 26 * 14 / (320 * 192))
    assert {point["threshold"]: point["miss_rate"] for point in plate["curve"]}[0.1] == pytest.approx(1 / 18)
    cells = {tuple(cell["slices"].values()): cell["rate"] for cell in findings["cells"]}
    assert (cells["<b>lund",], cells["16-32 px", "oslo"], len(findings["misses"])) == (0.5, 0.25, 2)
    assert 0.5 < plate["map"] <= plate["map_50"] < 0.9
    page = (out / "report.html").read_text()
    assert ("&lt;b&gt;lund" in page, "<script" in page, page.count("data:image/jpeg"), page.count("<svg")) == (
        True,
        False,
        2,
        3,
    )


@pytest.mark.parametrize(
    ("night", "status", "verdict"),
    [([row_of(*[SURE] * 8)] * 4, 0, "passed"), ([row_of(SURE)], 3, "unproven"), ([row_of(SURE, UNSEEN)], 3, "failed")],
)
def test_the_gate_goes_by_the_worst_cell(cli, tmp_path, out, night, status, verdict):
    images = [(row_of(*[SURE] * 8), {"time": "day"})] * 20 + [(marks, {"time": "night"}) for marks in night]
    code, printed = cli(
        "evaluate", write_set(tmp_path / "set", images), "-o", out, "--max-miss-rate", "15 %", "--slices", "Time"
    )
    gate = read_json(out / "evaluation.json")["gate"]
    assert (code, gate["verdict"], gate["worst_cell"]["slices"]) == (status, verdict, {"time": "night"})
    assert f"Gate {verdict}" in printed


def test_a_crossing_without_data_is_unproven(cli, tmp_path, out):
    kinds = [("day", "pale"), ("day", "dark"), ("night", "pale")] * 4
    labels = write_set(tmp_path / "set", [(row_of(*[SURE] * 8), {"time": time, "tone": tone}) for time, tone in kinds])
    assert cli("evaluate", labels, "-o", out, "--max-miss-rate", "0.2", "--slices", "time,tone")[0] == 3
    assert read_json(out / "evaluation.json")["gate"]["worst_cell"]["slices"] == {"time": "night", "tone": "dark"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"junk", "not a PNG"), (encoded(astronaut(), "PNG"), "labels are for 320 x 192")],
    ids=["junk", "resized"],
)
def test_an_image_that_cannot_be_scored_is_named_and_passes_no_gate(cli, tmp_path, out, content, cause):
    labels = write_set(tmp_path / "set", [(row_of(*[SURE] * 8), {})] * 5)
    (tmp_path / "set/images/2.png").write_bytes(content)
    status, printed = cli("evaluate", labels, "-o", out, "--max-miss-rate", "0.5", "--slices", "class")
    findings = read_json(out / "evaluation.json")
    assert (status, cause in printed, findings["images"], findings["gate"]["verdict"]) == (1, True, 4, "unproven")


def blurred(rgb, box, sigma):
    rgb = rgb.copy()
    inside(rgb, box)[:] = inside(cv2.GaussianBlur(rgb, (0, 0), sigma), box)
    return rgb


@pytest.mark.parametrize(
    ("tool", "is_destroyed"),
    [
        (lambda rgb: rgb, False),
        (lambda rgb: blurred(rgb, FACE, 1.5), False),
        (lambda rgb: blurred(rgb, (180, 62, 270, 120), 20), False),
        (lambda rgb: cv2.convertScaleAbs(rgb, None, 0.8, 30), False),
        (lambda rgb: blurred(rgb, FACE, 20), True),
        (lambda rgb: streetveil.redact(rgb, always_redact=[FACE], threshold=1), True),
        (lambda rgb: streetveil.redact(rgb, always_redact=[FACE], threshold=1, style="solid"), True),
    ],
    ids=["untouched", "light blur", "half", "graded", "heavy blur", "fill", "solid"],
)
def test_an_output_is_judged_by_the_detail_that_is_left(tool, is_destroyed):
    output = cv2.imdecode(cv2.imencode(".jpg", tool(astronaut()), [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR)
    assert (destroyed_shares(astronaut(), output, np.array([FACE], float))[0] >= 0.9) == is_destroyed


def test_another_tools_folder(cli, tmp_path, out, marks):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "classes.txt").write_text("face")
    (tmp_path / "set").mkdir()
    for name, sigma in (("a", 20), ("b", 1), ("c", None)):
        (tmp_path / f"set/{name}.png").write_bytes(encoded(astronaut(), "PNG"))
        (tmp_path / f"set/{name}.txt").write_text("0 0.44 0.23 0.17 0.2")
        if sigma:
            (tmp_path / f"theirs/{name}_anonymized.jpg").write_bytes(encoded(blurred(astronaut(), FACE, sigma)))
    status, printed = cli("evaluate", tmp_path / "set", "-o", out, "--published", tmp_path / "theirs")
    assert (status, "c.png: the published folder has no" in printed, marks) == (1, True, [])
    assert [miss["source"] for miss in read_json(out / "evaluation.json")["misses"]] == [str(tmp_path / "set/b.png")]


def test_shadow_scoring_lists_what_each_found_alone(cli, tmp_path, out):
    write_set(tmp_path / "set", [(row_of(SURE, FAINT), {})])
    keen = shutil.copytree(BUNDLED, tmp_path / "keen")
    (keen / "model.json").write_text((keen / "model.json").read_text().replace('"plate": 0.46', '"plate": 0.08'))
    assert cli("evaluate", tmp_path / "set/images", "--shadow", keen, "-o", out)[0] == 0
    findings = read_json(out / "shadow.json")
    assert (findings["model"]["alone"], [one["box"] for one in findings["shadow"]["alone"]]) == ([], [[48, 20, 68, 30]])
    assert (out / "shadow.html").read_text().count("data:image/jpeg") == 1


@pytest.fixture
def calibration(tmp_path):
    """Sure plates take 3.6% of an image, and all red marks 6.5%."""
    marks = row_of(*[SURE] * 6, FAINT) + row_of(*[FAINT] * 4, top=90, is_labelled=False)
    return write_set(tmp_path / "set", [(marks, {})] * 4)


@pytest.mark.parametrize(
    ("options", "act", "missed"),
    [
        (["--area-budget", "7%"], 0.03, 0),
        (["--area-budget", "4%"], 0.11, 1 / 7),
        (["--area-budget", "7%", "--cost-ratio", "2"], 0.24, 1 / 7),
    ],
    ids=["room", "budget", "cost"],
)
def test_calibration_follows_the_cost_ratio_and_the_budget(cli, calibration, out, options, act, missed):
    assert cli("calibrate", calibration, "-o", out, *options)[0] == 0
    folder, plate = open_model_folder(out), read_json(out / "calibration.json")["classes"]["plate"]
    assert (folder.act["plate"], plate["miss_rate"], folder.act["face"]) == (act, pytest.approx(missed, abs=1e-4), 0.18)
    chances = dict(zip(plate["curve"]["score"], plate["curve"]["probability"], strict=True))
    assert (chances[0.1], chances[0.9]) == (0.2, 1)


def test_a_budget_that_costs_most_objects_is_refused(cli, calibration, out):
    status, printed = cli("calibrate", calibration, "-o", out)
    assert (status, "--area-images" in printed, out.exists()) == (2, True, False)


def test_the_budget_is_spent_on_the_area_images(cli, calibration, out, tmp_path):
    write_set(tmp_path / "fleet", [([], {})] * 3 + [(row_of(FAINT, SURE), {})])
    model = shutil.copytree(get_uncalibrated_model(), tmp_path / "model")
    assert cli("calibrate", calibration, "--model", model, "--area-images", tmp_path / "fleet")[0] == 0
    assert (open_model_folder(model).act["plate"], read_json(model / "calibration.json")["area"]) == (
        0.03,
        pytest.approx(0.00296, abs=1e-5),
    )


def test_the_test_split_and_the_bundled_folder_are_never_calibrated(cli, tmp_path, out):
    labels, before = write_set(tmp_path / "set", [(row_of(*[SURE] * 8), {"split": "test"})] * 4), contents(BUNDLED)
    assert [cli("calibrate", labels, *options)[0] for options in ([], ["-o", out, "--area-budget", "1"])] == [2, 2]
    assert (contents(BUNDLED), out.exists()) == (before, False)


def test_the_bundled_thresholds_are_those_of_its_calibration():
    folder, evidence = open_model_folder(), read_json(BUNDLED / "calibration.json")
    for role in ("act", "floor", "propagate"):
        wanted = {kind: found[role] for kind, found in evidence["classes"].items()}
        assert getattr(folder, role) == wanted | {"head": wanted["face"]}
    assert folder.gate == evidence["gate"]["threshold"]
