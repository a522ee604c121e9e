"""Fine-tuning and exporting the networks that take crops."""

import numpy as np
import pytest
import torch
from clips import SURE
from labelled import write_set
from safetensors.numpy import load_file
from safetensors.torch import save_file
from timm.models.convnext import ConvNeXt

from streetveil.geometry.candidates import Candidates
from streetveil.kinds import FACE, PLATE
from streetveil.labels.reading import read_labels
from streetveil.models.crop_network import CropNetwork
from streetveil.models.folder import BUNDLED, open_model_folder
from streetveil.models.training.crop_samples import UNKNOWN, CandidateSampler, assign_targets
from streetveil.models.training.crops import Crop


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    marks = [((30 + 40 * n, 30 + 20 * n, 70 + 40 * n, 70 + 20 * n), SURE, True) for n in range(3)]
    return write_set(tmp_path_factory.mktemp("set"), [([mark], {}) for mark in marks])


def sample_batch(labels, network, seed=0):
    return CandidateSampler(read_labels([labels]).images, network, open_model_folder(), 48, seed)[0]


def test_a_candidate_is_negative_only_if_its_class_is_complete_and_it_is_clear_of_labels():
    label, ignored = [10.0, 10, 30, 30], [100.0, 100, 120, 120]
    unsought = np.array([False, True, True, True])
    view = Crop(np.empty(0), np.array([label, ignored]), np.array([FACE, FACE]), np.array([True, False]), unsought)
    boxes = np.array([[12.0, 12, 32, 32], [14, 14, 19, 19], ignored, [50, 50, 70, 70], [50, 50, 70, 70], label])
    candidates = Candidates(boxes, np.ones(6), np.array([FACE, FACE, FACE, FACE, PLATE, PLATE]))
    targets, label_boxes = assign_targets(candidates, view)
    assert targets.tolist() == [1, UNKNOWN, UNKNOWN, 0, UNKNOWN, UNKNOWN]
    assert label_boxes[0].tolist() == label


def test_a_batch_depends_only_on_seed_and_step(labels):
    first, second, other = (sample_batch(labels, "verifier", seed).crops for seed in (0, 0, 1))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


def test_fine_tuning_raises_the_score_of_labelled_objects(cli, labels, tmp_path):
    network = "verifier"
    options = ["--network", network, "--steps", 8, "--batch", 16, "--rate", 0.001, "--workers", 1]
    assert cli("train", labels, "-o", tmp_path / "run", *options)[0] == 0
    assert cli("export", tmp_path / "run", "-o", tmp_path / "model")[0] == 0
    batch = sample_batch(labels, network, seed=1)
    before, after = (
        CropNetwork(directory / f"{network}.int8.onnx").run(batch.crops)[:, PLATE].reshape(len(batch.crops), -1)[:, 0]
        for directory in (BUNDLED, tmp_path / "model")
    )
    is_positive, is_negative = batch.targets == 1, batch.targets == 0
    margin_before, margin_after = (
        logits[is_positive].mean() - logits[is_negative].mean() for logits in (before, after)
    )
    assert margin_after > max(margin_before, 0) + 0.5
    assert (tmp_path / "model/detector.onnx").read_bytes() == (BUNDLED / "detector.onnx").read_bytes()


def test_large_classifier_head_is_trained_and_matches_its_onnx_graph(cli, labels, tmp_path, monkeypatch):
    torch.manual_seed(0)
    save_file(ConvNeXt(ls_init_value=0.1).state_dict(), random_backbone := tmp_path / "backbone.safetensors")
    for module in ("pipelines.train", "models.training.exporting"):
        monkeypatch.setattr(f"streetveil.{module}.fetch_backbone", lambda announce: random_backbone)
    options = ["--network", "large_classifier_head", "--steps", 1, "--batch", 2, "--workers", 1]
    assert cli("train", labels, "-o", tmp_path / "run", *options)[0] == 0
    status, output = cli("export", tmp_path / "run", "-o", tmp_path / "model")
    assert (status, "float32 within" in output) == (0, True)
    heads = [load_file(open_model_folder(path).large_classifier_head_path) for path in (BUNDLED, tmp_path / "model")]
    assert heads[0].keys() == heads[1].keys()
    assert not np.array_equal(heads[0]["out.1.weight"], heads[1]["out.1.weight"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--network", "gate"], "unknown network 'gate'"),
        (["--network", "verifier", "--crop", 128], "crops of 64 px only"),
        (["--network", "verifier", "--masks"], "--masks contradicts --network verifier"),
    ],
)
def test_invalid_network_options_are_named(cli, labels, tmp_path, options, message):
    status, output = cli("train", labels, "-o", tmp_path / "run", *options)
    assert (status, message in output, (tmp_path / "run").exists()) == (2, True, False)
