"""train and export, and the documented loop."""

import json
import re
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from clips import SURE, scenery
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json, row_of, write_set
from samples import FACE, astronaut, encoded, portrait

import streetveil
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import area_of
from streetveil.labels.pictures import read_rgb
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import Label, LabelledImage, flat
from streetveil.models.folder import BUNDLED, open_model_folder
from streetveil.models.masker import Masker
from streetveil.models.training import augmenting, exporting, sampling, trainer
from streetveil.models.training.architecture import MaskNetwork, load_network
from streetveil.models.training.batches import batch_of
from streetveil.models.training.crops import Crop
from streetveil.models.training.loss import Loss, flattened, overlaps
from streetveil.models.training.mask_samples import MaskSampler, pairs_of
from streetveil.models.training.runs import checkpoint_of

SMALL = ["--batch", 2, "--crop", 128, "--workers", 1]


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    marks = [((30 + 40 * n, 30 + 20 * n, 70 + 40 * n, 50 + 20 * n), SURE, True) for n in range(6)]
    return write_set(tmp_path_factory.mktemp("set"), [([mark], {}) for mark in marks])


def test_the_checkpoint_is_the_bundled_network(labels):
    parity = exporting._parity(
        load_network(checkpoint_of("shipped", "detector")).eval(), open_model_folder(), read_labels([labels]).images
    )
    assert parity.float_error < 0.1


@pytest.mark.parametrize("warp", ["none", "fisheye", "tunnel"])
def test_boxes_follow_the_pixels_through_every_warp(labels, monkeypatch, warp):
    monkeypatch.setattr(sampling, "_CHANCES", dict.fromkeys(sampling._CHANCES, 0) | {warp: 1})
    monkeypatch.setattr(augmenting, "exposed", lambda rgb, _: rgb)
    fits = []
    for crop in sampling.Sampler(read_labels([labels]).images, 192, 150, 0)[0]:
        rows, columns = np.nonzero(crop.rgb[..., 0].astype(int) - crop.rgb[..., 1] > 110)
        if crop.is_learnt.any() and len(rows) > 60:
            drawn = torch.tensor([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            fits.append(overlaps(drawn, torch.from_numpy(crop.boxes[0]))[0].item())
    assert (len(fits) > 50, np.median(fits) > (0.8 if warp == "tunnel" else 0.88), min(fits) > 0.4) == (
        True,
        True,
        True,
    )


def test_a_pasted_object_is_labelled_where_it_lands():
    face = Crop(astronaut(), np.array([FACE], float), np.array([0]), np.array([True]))
    pasted = augmenting.with_pasted(Crop(np.full((512, 512, 3), 120, np.uint8)), face, np.random.default_rng(0))
    assert streetveil.detect(pasted.rgb)[0].box == pytest.approx(pasted.boxes[0], abs=20)


@given(st.floats(3, 125), st.floats(3, 125), st.floats(6, 120))
def test_every_size_of_object_gets_cells_near_its_centre(x, y, size):
    loss = Loss(128, torch.device("cpu"))
    truth = torch.tensor([[[x - size / 2, y - size / 2, x + size / 2, y + size / 2]]])
    cells, quality = loss.assign(
        torch.zeros(1, len(loss._centres), 24), torch.zeros(1, 1).long(), torch.zeros(1, 1).long(), truth
    )
    assert quality[0, 0] > 0
    assert (loss._centres[cells[0, 0]] - torch.tensor([x, y])).abs().max() <= size / 2 + 2


def test_giou_has_a_slope_where_boxes_are_apart():
    near, far = (overlaps(torch.tensor([0.0, 0, 2, 2]), torch.tensor([left, 0, left + 2.0, 2])) for left in (3, 8))
    assert [value.item() for value in (*near, *far)] == pytest.approx([0, -0.2, 0, -0.6], abs=1e-5)


@pytest.mark.parametrize(("why", "is_taught"), [("unlabelled", True), ("unsought", False), ("ignored", False)])
def test_nothing_is_learnt_where_nobody_looked(why, is_taught):
    crop = Crop(astronaut()[:320, :320].copy(), unsought=np.array([why == "unsought", False, False, False]))
    if why == "ignored":
        crop = Crop(crop.rgb, np.array([[0.0, 0, 320, 320]]), np.array([0]), np.array([False]))
    batch = batch_of([crop])
    answer = (
        flattened(load_network(checkpoint_of("shipped", "detector")).eval()(batch.rgb.permute(0, 3, 1, 2).float()))
        .detach()
        .requires_grad_()
    )
    Loss(320, torch.device("cpu"))(answer, batch).backward()
    assert (bool(answer.grad[..., 0].any()), bool(answer.grad[..., 1].any())) == (is_taught, True)


@pytest.mark.parametrize("start", ["shipped", "scratch"])
def test_a_resumed_run_gives_the_weights_of_an_unbroken_one(cli, labels, tmp_path, monkeypatch, start):
    command = ["train", labels, "--steps", 4, "--from", start, *SMALL, "-o"]
    assert cli(*command, tmp_path / "whole")[0] == cli(*command, tmp_path / "other", "--seed", 1)[0] == 0
    with monkeypatch.context() as patch:
        batches = trainer._batches
        patch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(
            trainer, "_batches", lambda *given: (one if n < 2 else 1 / 0 for n, one in enumerate(batches(*given)))
        )
        with pytest.raises(ZeroDivisionError):
            cli(*command, tmp_path / "broken")
    assert "has not finished" in cli("export", tmp_path / "broken", "-o", tmp_path / "model")[1]
    assert "other seed" in cli(*command, tmp_path / "broken", "--seed", 1)[1]
    cli(*command, tmp_path / "broken")
    whole, other, resumed = (
        (tmp_path / name / "checkpoint.safetensors").read_bytes() for name in ("whole", "other", "broken")
    )
    assert resumed == whole != other


def test_fine_tuning_learns_a_new_look_and_keeps_the_other_classes(cli, labels, tmp_path):
    cli("train", labels, "-o", tmp_path / "run", *SMALL, "--steps", 80, "--batch", 4, "--rate", 0.001)
    assert cli("export", tmp_path / "run", "-o", tmp_path / "model")[0] == 0
    for name, model in (("before", BUNDLED), ("after", tmp_path / "model")):
        cli("evaluate", labels, "-o", tmp_path / name, "--model", model)
    before, after = (
        read_json(tmp_path / name / "evaluation.json")["classes"]["plate"]["missed"] for name in ("before", "after")
    )
    assert after <= 2 < before
    face, face_now = (streetveil.detect(astronaut(), model=model)[0].box for model in (BUNDLED, tmp_path / "model"))
    assert face_now == pytest.approx(face, abs=20)


def test_a_model_that_differs_from_torch_is_not_written(cli, labels, tmp_path, monkeypatch):
    cli("train", labels, "-o", tmp_path / "run", "--steps", 1, "--from", "scratch", *SMALL)
    write = exporting._write_float
    monkeypatch.setattr(
        exporting,
        "_write_float",
        lambda _, *rest: write(load_network(checkpoint_of("shipped", "detector")).eval(), *rest),
    )
    status, printed = cli("export", tmp_path / "run", "-o", tmp_path / "model")
    assert (status, "differ from torch" in printed, [path.name for path in tmp_path.iterdir()]) == (1, True, ["run"])


def test_blind_and_held_out_images_never_enter_training(cli, tmp_path):
    mixed = write_set(tmp_path / "mixed", [(row_of(SURE), {"blind": n == 1}) for n in range(3)])
    (tmp_path / "mixed/images/2.png").write_bytes(b"junk")
    status, printed = cli("train", mixed, "-o", tmp_path / "run", "--steps", 1, *SMALL)
    assert (status, "2.png: not a PNG" in printed) == (1, True)
    assert [image.path.name for image in read_labels([tmp_path / "run"]).images] == ["0.png"]
    assert (
        cli("train", write_set(tmp_path / "test", [(row_of(SURE), {"split": "test"})]), "-o", tmp_path / "run2")[0] == 2
    )


def test_a_rounds_tiles_enter_training_only_through_import(cli, labels, tmp_path):
    cli("label", "pick", labels.parent / "images", "-o", tmp_path / "round")
    status, printed = cli("train", tmp_path / "round/blind/coco.json", "-o", tmp_path / "run")
    assert (status, "`label import` it first" in printed) == (2, True)


def test_the_documented_loop_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for number in range(24):
        rgb = scenery((384, 256), number)
        for place in range(8):
            pixels, _ = portrait(int(random.integers(22, 30)))
            top, left = place // 4 * 128 + random.integers(20), place % 4 * 96 + random.integers(10)
            rgb[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
        Path(f"captures/{number // 2}").mkdir(parents=True, exist_ok=True)
        Path(f"captures/{number // 2}/{number}.jpg").write_bytes(encoded(rgb))
    page = (Path(__file__).parents[1] / "docs" / "improving.md").read_text()
    small = {
        "train": ["--minutes", 0.02, *SMALL],
        "calibrate": ["--area-budget", "90%"],
        "evaluate": ["--max-miss-rate", "90%", "--slices", "class", "--classes", "face"],
    }
    for line in re.findall(r"^streetveil (.*?)(?:  +#.*)?$", page, re.MULTILINE):
        # The proposals stand in for a person's corrections.
        words = shlex.split(
            line.replace("corrected.xml", "round1/assisted/cvat.xml").replace("blind.xml", "round1/blind/cvat.xml")
        )
        status, printed = cli(*words, *([] if "--shadow" in words else small.get(words[0], [])))
        assert status == 0, f"{line}\n{printed}"
    assert read_json(Path("new-report/evaluation.json"))["gate"]["verdict"] == "passed"
    assert json.loads(Path("published.streetveil/manifest.jsonl").read_text().splitlines()[0])["model"].startswith(
        "ours-1."
    )


def test_masks_are_learnt_from_polygons_and_exported_with_the_detector(cli, tmp_path):
    """The lower left half of each mark is labelled, which the bundled network would never draw."""
    boxes = [(30 + 40 * n, 30 + 20 * n, 90 + 40 * n, 60 + 20 * n) for n in range(4)]
    coco = read_json(labels := write_set(tmp_path, [([(box, SURE, True)], {}) for box in boxes]))
    for label, (left, top, right, bottom) in zip(coco["annotations"], boxes, strict=True):
        label["segmentation"] = [[left, bottom, (left + right) / 2, top, right, bottom]]
    labels.write_text(json.dumps(coco))
    options = "--masks", "--steps", 60, "--batch", 8, "--rate", 0.004, "--workers", 1
    assert cli("train", labels, "-o", tmp_path / "run", *options)[0] == 0
    assert cli("export", tmp_path / "run", "-o", tmp_path / "model")[0] == 0

    rgb = read_rgb(tmp_path / "images" / "1.png")
    plate = Candidates(np.array([boxes[1]], float), np.ones(1), np.ones(1, int))
    before, after = (
        area_of(Masker(open_model_folder(folder), False)(rgb, plate, False).borders()[0]) / (60 * 30)
        for folder in (BUNDLED, tmp_path / "model")
    )
    assert (before > 0.85, 0.4 < after < 0.75) == (True, True)
    assert (tmp_path / "model" / "detector.onnx").read_bytes() == (BUNDLED / "detector.onnx").read_bytes()


def test_boxes_alone_cannot_train_masks(cli, labels, tmp_path):
    status, printed = cli("train", labels, "-o", tmp_path / "run", "--masks")
    assert (status, "no label is a polygon or mask" in printed, (tmp_path / "run").exists()) == (2, True, False)


def test_the_mask_checkpoint_is_the_bundled_network():
    crops = np.random.default_rng(0).integers(0, 256, (2, 6, 64, 64), np.uint8)
    wanted = load_network(checkpoint_of("shipped", "masks"), MaskNetwork).eval()(torch.from_numpy(crops))
    assert Masker(open_model_folder(), False).logits(crops) == pytest.approx(wanted.detach().numpy(), abs=0.002)


def test_masks_follow_the_pixels_through_every_warp(monkeypatch):
    monkeypatch.setattr(augmenting, "exposed", lambda rgb, _: rgb)
    rgb, corners = scenery((320, 192)), np.array([[100, 60], [170, 80], [165, 105], [98, 88]])
    cv2.fillConvexPoly(rgb, corners, (255, 0, 0))
    label = Label("plate", (98, 60, 171, 106), polygons=flat([corners + 0.5]))
    pairs = list(pairs_of(LabelledImage("", None, [label]), rgb, Candidates.join([])))
    crops, masks = MaskSampler(pairs, 100, 0)[0]
    is_red, is_wanted = crops[:, 0].astype(int) - crops[:, 1] > 128, masks[:, 0].repeat(2, 1).repeat(2, 2) > 128
    assert ((is_red & is_wanted).sum((1, 2)) / (is_red | is_wanted).sum((1, 2))).min() > 0.8
