"""Stored digests and job.json depend on values only, never on Python field names or on `repr`."""

import dataclasses
import json

import numpy as np
import pytest

from streetveil.jobs.runs import SETTING_FIELDS_BY_KEY, load_run, store_run
from streetveil.jobs.settings import Settings
from streetveil.redaction.policy import Policy, parse_region
from streetveil.serialisation import compute_json_sha256
from streetveil.storage.places import Places
from streetveil.storage.work import WorkFolder
from streetveil.video.options import VideoOptions


class AttributeRecorder:
    """Proxies `target` and records the names of the attributes that are read."""

    def __init__(self, target):
        self.target, self.names = target, set()

    def __getattr__(self, name):
        self.names.add(name)
        return getattr(self.target, name)


@pytest.mark.parametrize(
    ("instance", "excluded_fields"),
    [(Policy({"face": 0.5}), {"hold_from", "withdrawn"}), (VideoOptions(), set()), (parse_region("0,0,9,9"), set())],
)
def test_every_field_is_serialised(instance, excluded_fields):
    type(instance).serialise(recorder := AttributeRecorder(instance))
    assert {field.name for field in dataclasses.fields(instance)} - recorder.names == excluded_fields


def test_policy_keys_are_stable():
    region = parse_region("a.jpg:0,85%,400,100%")
    policy = Policy({"face": 0.25}, grow=0.5, shape="box", style="solid", always=(region,), blocks=4)
    expected = {
        "format_version": 2,
        "thresholds": {"face": 0.25},
        "grow": 0.5,
        "shape": "box",
        "style": "solid",
        "always_redact": [{"files": "a.jpg", "sides": [[0, "px"], [85, "%"], [400, "px"], [100, "%"]]}],
        "keep": [],
        "propagate": {},
        "camera_yaw_deg": 0,
        "blocks": 4,
    }
    assert expected.items() <= policy.serialise().items()


def test_video_option_keys_are_stable():
    options = VideoOptions(every=2, start_s=1, mute=True, quality=20, encoder="auto")
    expected = {"format_version": 2, "every": 2, "start_s": 1, "end_s": None, "mute": True, "quality": 20}
    assert (expected | {"encoder": "auto"}).items() <= options.serialise().items()


def test_digest_is_sha256_of_canonical_json():
    assert (
        compute_json_sha256({"b": [1, 0.5, None], "a": "é"})
        == "fc71bc7d381e329c190391b6e953aaf6ad986d20527ce5298853eeed7e1d37a1"
    )


def test_policy_digest_ignores_number_types_and_key_order():
    policy = Policy({"face": 0.5, "plate": 1}, grow=1, camera_yaw_deg=0)
    equal_policy = Policy({"plate": 1.0, "face": np.float32(0.5)}, grow=np.float64(1), camera_yaw_deg=0.0, hold_from=2)
    assert policy.digest == equal_policy.digest != dataclasses.replace(policy, grow=1.5).digest


def test_every_setting_has_a_job_json_key():
    assert sorted(SETTING_FIELDS_BY_KEY.values()) == sorted(field.name for field in dataclasses.fields(Settings))


def test_job_json_round_trips_settings(tmp_path):
    settings = Settings(classes="plate", threshold={"plate": 0.4}, always_redact=[(0, 0, 9, 9)], every=2, mute=True)
    store_run(work := WorkFolder(tmp_path), ["/photos"], Places(tmp_path.with_name("output"), tmp_path), settings)
    loaded = load_run(work)[2]
    assert (loaded.policy, loaded.video) == (settings.policy, settings.video)
    assert json.loads((tmp_path / "job.json").read_text())["settings"].keys() == SETTING_FIELDS_BY_KEY.keys()
