"""The verifier, the calibration and the sensitivity presets."""

import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json
from model_directories import ACT, get_uncalibrated_model
from samples import FACE as FACE_BOX
from samples import astronaut, encoded, is_black, scene
from scipy.special import expit, logit
from servers import serving

import streetveil
from streetveil.errors import UsageError
from streetveil.evaluation.fitting import PRIOR_CALIBRATION, fit_class_calibration
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.examining import examine_bytes
from streetveil.jobs.settings import Settings
from streetveil.kinds import FACE, PERSON, PLATE
from streetveil.labels.truth import Label, LabelledImage
from streetveil.labels.writing import write_labels
from streetveil.models.cascade import Cascade
from streetveil.models.crop_network import CropNetwork
from streetveil.models.crops import build_pyramid, extract_verifier_crops
from streetveil.models.detector import Detector, Sighting
from streetveil.models.folder import BUNDLED, SENSITIVITIES, open_model_folder
from streetveil.models.network import INPUT_DEVIATION, PAD_VALUE
from streetveil.protos.columns import candidates_of, set_candidates
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction.planning import DOUBTFUL_FROM_SHARE, compute_standing, plan_frame
from streetveil.redaction.policy import USUAL_HOLD_FROM
from streetveil.tracking.pacing import Pacing

GREY_PYRAMID = build_pyramid(np.full((400, 4000, 3), 90, np.uint8))


class ConstantVerifier:
    """Returns `output_logit` for every crop, and records each call's batch size."""

    def __init__(self, output_logit):
        self.output_logit, self.batch_sizes = output_logit, []

    def run(self, crops):
        self.batch_sizes.append(len(crops))
        return np.full((len(crops), 2, 5), self.output_logit, np.float32)


def make_candidates(scores, class_ids=FACE, side_px=30):
    """Returns disjoint square boxes in a row."""
    lefts, sides_px = 100.0 * np.arange(len(scores)), np.broadcast_to(side_px, len(scores))
    boxes = np.column_stack([lefts, np.zeros(len(scores)), lefts + sides_px, sides_px])
    return Candidates(boxes, np.array(scores, np.float32), np.broadcast_to(class_ids, len(scores)))


def rescore_candidates(candidates, verifier, detector_pixels=1e7):
    return Cascade(PRIOR_CALIBRATION, verifier).rescore(candidates, GREY_PYRAMID, False, None, detector_pixels)


def copy_model(directory, *ignored_patterns):
    return shutil.copytree(BUNDLED, directory / "model", ignore=shutil.ignore_patterns(*ignored_patterns))


def test_only_uncertain_faces_and_plates_are_verified_in_one_batch():
    candidates = make_candidates([0.3, 0.3, 0.3, 0.95, 0.05], [FACE, PLATE, PERSON, FACE, FACE])
    result = rescore_candidates(candidates, verifier := ConstantVerifier(-4))
    assert verifier.batch_sizes == [2]
    assert np.isfinite(result.verifier_scores).tolist() == [True, True, False, False, False]
    assert result.detector_scores == pytest.approx(candidates.scores)
    assert result.scores[[0, 2]] == pytest.approx(expit([2.2 * logit(0.3) - 2, 2.8 * logit(0.3)]), rel=1e-4)


def test_a_crowd_spends_the_crop_budget_on_its_largest_boxes_and_drops_none():
    candidates = make_candidates([0.3] * 30, side_px=np.arange(20, 50))
    result = rescore_candidates(candidates, ConstantVerifier(0), detector_pixels=0)
    assert (len(result), np.flatnonzero(np.isfinite(result.verifier_scores)).tolist()) == (30, [27, 28, 29])


def test_a_fragment_of_a_confident_face_is_dropped_and_its_neighbour_is_kept():
    boxes = np.array([[0, 0, 100, 100], [10, 10, 50, 50], [80, 0, 160, 100], [10, 10, 50, 50]], float)
    candidates = Candidates(boxes, np.array([0.9, 0.3, 0.3, 0.3], np.float32), np.array([FACE, FACE, FACE, PLATE]))
    assert rescore_candidates(candidates, None).boxes.tolist() == boxes[[0, 2, 3]].tolist()


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_verifier_separates_a_face_from_a_flag(precision):
    crops = extract_verifier_crops(build_pyramid(astronaut()), np.array([FACE_BOX, (10, 100, 80, 190)], float))
    face, flag = CropNetwork(open_model_folder().network_path(precision, "verifier")).run(crops)[:, FACE, 0]
    assert face > 2
    assert flag < -1


@given(st.floats(-300, 700), st.floats(-300, 500), st.floats(0, 900), st.floats(0, 900), st.booleans())
def test_any_box_gives_a_crop_of_image_pixels_and_padding(left, top, width, height, wraps):
    pyramid = build_pyramid(np.full((200, 400, 3), 200, np.uint8))
    (crop,) = extract_verifier_crops(pyramid, np.array([[left, top, left + width, top + height]]), wraps)
    assert PAD_VALUE <= crop[..., :3].min() <= crop[..., :3].max() <= 200
    assert PAD_VALUE == crop[0, 0, 3] < crop[32, 32, 3] <= PAD_VALUE + INPUT_DEVIATION


def test_a_crop_across_the_seam_equals_the_crop_of_the_rolled_panorama():
    rgb, box = astronaut(), np.array([[200.0, 80, 240, 120]])
    expected = extract_verifier_crops(build_pyramid(rgb), box, wraps=True)
    rolled = extract_verifier_crops(build_pyramid(np.roll(rgb, 288, 1)), box + np.array([288, 0, 288, 0]), wraps=True)
    assert np.array_equal(rolled, expected)


def test_records_keep_both_scores():
    settings = Settings()
    frame = Frame.FromString(examine_bytes(encoded(astronaut()), settings.model_choice().load()).SerializeToString())
    candidates = candidates_of(frame.pages[0])
    faces = candidates[candidates.kinds == FACE]
    assert np.isfinite(faces.verifier_scores).any()
    assert faces.scores == pytest.approx(expit(settings.folder.calibration.predict_logits(faces)), rel=1e-3)


def test_a_model_without_a_calibration_keeps_its_own_scores_and_thresholds():
    settings = Settings(model=get_uncalibrated_model())
    (page,) = examine_bytes(encoded(astronaut()), settings.model_choice().load()).pages
    assert settings.policy.thresholds == {"face": ACT["face"], "plate": ACT["plate"]}
    assert (page.network_scores, candidates_of(page).scores.min() >= 0.05) == (b"", True)


def test_a_calibrated_model_works_without_its_verifier_under_another_id(tmp_path):
    model = copy_model(tmp_path, "verifier.*")
    assert is_black(streetveil.redact(astronaut(), model=model, style="solid"), FACE_BOX)
    assert Settings(model=model).model_choice().load().id != Settings().model_choice().load().id


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (("calibration", "face", "verified", "detector"), -1, "detector > 0"),
        (("calibration", "face", "verified", "bias"), math.nan, "finite"),
        (("calibration", "face", "verified", "typo"), 1, "typo"),
        (("calibration",), {}, "'face' is missing"),
        (("thresholds", "high", "plate"), 0.9, "high <= act <= low"),
    ],
)
def test_an_invalid_description_is_rejected(tmp_path, keys, value, message):
    parent = description = read_json(BUNDLED / "model.json")
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(description))
    with pytest.raises(UsageError, match=message):
        open_model_folder(tmp_path)


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_higher_sensitivity_lowers_every_threshold_and_reuses_detections(is_calibrated):
    model = None if is_calibrated else get_uncalibrated_model()
    low, normal, high = (Settings(model=model, sensitivity=name) for name in SENSITIVITIES)
    assert normal.policy == Settings(model=model).policy
    for class_name in ("face", "plate"):
        assert (
            low.policy.thresholds[class_name]
            > normal.policy.thresholds[class_name]
            > high.policy.thresholds[class_name]
        )
    assert low.model_choice() == high.model_choice()


def test_a_stated_threshold_overrides_the_sensitivity_of_its_class_only():
    thresholds = Settings(threshold="plate=0.005", sensitivity="low").policy.thresholds
    assert thresholds == {"face": open_model_folder().presets["low"]["face"], "plate": 0.005}


def test_changing_the_sensitivity_discards_an_inherited_threshold():
    inherited = Settings(threshold=0.5)
    assert inherited.override(sensitivity="normal", threshold=None).policy == inherited.policy
    assert inherited.override(sensitivity="high", threshold=None).policy == Settings(sensitivity="high").policy


@pytest.fixture
def one_face_per_sensitivity(monkeypatch):
    scores = [open_model_folder().get_thresholds(name)["face"] for name in SENSITIVITIES]
    monkeypatch.setattr(Detector, "__call__", lambda *_arguments, **_options: Sighting(make_candidates(scores), 1))


@pytest.mark.usefixtures("one_face_per_sensitivity")
def test_python_and_rest_apply_the_sensitivity(tmp_path):
    photo = encoded(astronaut())
    assert [len(streetveil.detect(photo, sensitivity=name)) for name in SENSITIVITIES] == [1, 2, 3]
    with serving(tmp_path) as client:
        responses = [
            client.post("/v1/redact", params={"sensitivity": name}, files={"file": photo})
            for name in (*SENSITIVITIES, "max")
        ]
    assert [response.headers.get("X-Regions") for response in responses] == ["1", "2", "3", None]
    assert responses[-1].status_code == 422


@pytest.mark.usefixtures("one_face_per_sensitivity")
def test_the_command_line_applies_and_validates_the_sensitivity(cli, inbox, out):
    (inbox / "a.jpg").write_bytes(encoded(astronaut()))
    for expected_count, name in enumerate(("low", "normal", "HIGH"), 1):
        labels = out.with_name(f"{name}.json")
        assert cli("detect", inbox, "-o", labels, "--sensitivity", name)[0] == 0
        assert len(read_json(labels)["annotations"]) == expected_count
    status, printed = cli("redact", inbox, "-o", out, "--sensitivity=max")
    assert (status, "low, normal, high" in printed) == (2, True)


@pytest.mark.parametrize(("person_score", "expected_count"), [(0.3, 0), (0.9, 1)])
def test_a_weak_face_in_a_rotated_pass_needs_a_confident_object(monkeypatch, person_score, expected_count):
    passes = iter([make_candidates([0.4], PERSON), make_candidates([0.1, person_score], [FACE, PERSON])])
    monkeypatch.setattr(Detector, "__call__", lambda *_arguments, **_options: Sighting(next(passes), 1))
    monkeypatch.setattr("streetveil.models.orientation.estimate_quarter_turns", lambda *_arguments: 2)
    assert len(streetveil.detect(astronaut())) == expected_count


def test_a_threshold_from_the_scale_of_detector_scores_gets_a_warning(cli, inbox, out):
    (inbox / "a.jpg").write_bytes(encoded(np.full((64, 64, 3), 90, np.uint8)))
    assert "it is a probability" in cli("redact", inbox, "-o", out, "--threshold=0.15")[1]
    assert "it is a probability" not in cli("redact", inbox, "-o", out, "--threshold=0.005")[1]


@pytest.mark.parametrize(("near_count", "vehicle_count", "is_held"), [(0, 30, False), (2, 0, False), (30, 0, True)])
def test_a_file_is_held_when_a_miss_is_expected(near_count, vehicle_count, is_held):
    policy, page = Settings().policy, Page(width=4000, height=400)
    scores = [0.8 * policy.thresholds["face"]] * near_count + [0.95] * vehicle_count
    set_candidates(page, make_candidates(scores, [FACE] * near_count + [3] * vehicle_count, side_px=80))
    assert (plan_frame(Frame(pages=[page]), policy).priority >= USUAL_HOLD_FROM) == is_held


def test_tracking_and_association_treat_a_probability_as_its_detector_score():
    detector_scores = np.array([0.06, 0.15, 0.3, 0.8])
    probabilities = expit(2.8 * logit(detector_scores))
    assert Pacing(30, score_temperature=2.8).compute_evidence(probabilities) == pytest.approx(detector_scores, rel=1e-4)
    policy = replace(Settings().policy, thresholds={"face": expit(2.8 * logit(0.2))}, score_temperature=2.8)
    standing = compute_standing(make_candidates(probabilities), policy)
    assert np.digitize(standing, [DOUBTFUL_FROM_SHARE, 1]).tolist() == [0, 1, 2, 2]


def test_fitting_recovers_the_weights_that_generated_the_matches():
    random, count = np.random.default_rng(0), 20_000
    detector_logits, verifier_logits, octaves = (
        random.normal(0, 1, count),
        random.normal(0, 2, count),
        random.uniform(0, 3, count),
    )
    is_object = random.random(count) < expit(0.5 + 2 * detector_logits + 0.8 * verifier_logits - octaves)
    entry = {
        "boxes": np.outer(64 * 2**octaves, [0, 0, 1, 1]).tolist(),
        "network_scores": expit(np.column_stack([detector_logits, verifier_logits])).tolist(),
        "kinds": [FACE] * count,
        "matches": np.where(is_object, 0, -1).tolist(),
    }
    fitted = fit_class_calibration([(LabelledImage("a", None, sought=frozenset(["face"])), entry)], "face")
    assert fitted.verified == pytest.approx((0.5, 2, 0.8, 0, -1), abs=0.1)


def test_calibrate_fits_a_model_that_has_a_verifier_and_no_calibration(cli, tmp_path):
    model = copy_model(tmp_path)
    shutil.copyfile(get_uncalibrated_model() / "model.json", model / "model.json")
    rgb, faces = scene(512, 320, [(x, y, 14) for x in range(10, 450, 70) for y in range(10, 260, 70)])
    (path := tmp_path / "crowd.png").write_bytes(encoded(rgb, "PNG"))
    labels = [Label("face", tuple(box)) for box in faces]
    write_labels(tmp_path / "labels.json", [LabelledImage(path.name, None, labels, path=path)])
    assert cli("calibrate", tmp_path / "labels.json", "--model", model, "--area-budget=1", "--cost-ratio=19")[0] == 0
    directory = open_model_folder(model)
    assert read_json(model / "model.json")["format_version"] == 2
    assert directory.calibration.classes["face"] != PRIOR_CALIBRATION.classes["face"]
    assert directory.presets["high"]["face"] < directory.act["face"] == pytest.approx(0.05, abs=0.0015)
    # Plates have no labels here, so their threshold selects the same detector scores as before.
    assert directory.act["plate"] == pytest.approx(expit(2.8 * logit(ACT["plate"])), rel=1e-4)
