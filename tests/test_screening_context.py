"""screen: bursts, the static background, and files that are not screened."""

import datetime
import shutil

import numpy as np
import pytest
from archives import IMAGES, rows, triage
from clips import scenery
from PIL import ExifTags, Image
from samples import encoded

from streetveil.geometry.candidates import Candidates
from streetveil.kinds import PERSON
from streetveil.models.detector import Detector, Sighting

BOX, HOUR_S = (100, 40, 160, 160), 3600
WEAK, STRONG = 30, 240
"""The blue value of the top left pixel that makes the stand-in detector report `BOX` at a score of 0.4 or 0.95."""


@pytest.fixture(autouse=True)
def stand_in_detector(monkeypatch):
    def detect(_self, rgb, *_arguments, **_options):
        scores = np.float32([0.95 if rgb[0, 0, 2] > 128 else 0.4] if rgb[0, 0, 0] < 8 else [])
        return Sighting(Candidates(np.tile(np.float64(BOX), (len(scores), 1)), scores, np.full(len(scores), PERSON)), 1)

    monkeypatch.setattr(Detector, "__call__", detect)


def write_capture(path, time_s, marker=None, object_seed=1, gain=1.0):
    rgb, exif = scenery((320, 200)), Image.Exif()
    rgb[BOX[1] : BOX[3], BOX[0] : BOX[2]] = scenery((60, 120), object_seed) * gain
    if marker:
        rgb[:16, :16] = 0, 0, marker
    if time_s is not None:
        moment = datetime.datetime(2026, 5, 1) + datetime.timedelta(seconds=time_s)
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{moment:%Y:%m:%d %H:%M:%S}"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encoded(rgb, exif=exif, quality=95))


def list_held(cli, inbox, out):
    assert cli("screen", inbox, "-o", out, "--classifier", "none", "--no-sheets")[0] == 0
    return {name for name, outcome in triage(out).items() if outcome == "review"}


def test_person_holds_only_its_own_burst(cli, inbox, out):
    write_capture(inbox / "a/person.jpg", 100, STRONG)
    for time_s in (80, 99, 100, 108, 116, 124, 132, None):
        write_capture(inbox / f"a/{time_s}.jpg", time_s)
    write_capture(inbox / "b/100.jpg", 100)
    assert list_held(cli, inbox, out) == {f"a/{stem}.jpg" for stem in ("person", 99, 100, 108, 116, 124)}
    assert rows(out / IMAGES)["a/99.jpg"]["reason"] == "same burst as person.jpg"


def test_stump_is_background_but_a_person_in_front_of_it_is_not(cli, inbox, out):
    for index in range(5):
        write_capture(inbox / f"{index}.jpg", 5 * HOUR_S * index, WEAK, gain=1 - index / 10)
    write_capture(inbox / "next_to_stump.jpg", 1)
    write_capture(inbox / "person.jpg", 7 * HOUR_S, WEAK, object_seed=2)
    assert list_held(cli, inbox, out) == {"person.jpg"}


@pytest.mark.parametrize(
    ("times_s", "marker"),
    [
        pytest.param(range(6), WEAK, id="still through a burst"),
        pytest.param(range(0, 6 * HOUR_S, HOUR_S), WEAK, id="still for hours"),
        pytest.param([0, 1, 2, 48 * HOUR_S, 48 * HOUR_S + 1, 48 * HOUR_S + 2], WEAK, id="two visits"),
        pytest.param([None] * 6, WEAK, id="no capture times"),
        pytest.param(range(0, 60 * HOUR_S, 10 * HOUR_S), STRONG, id="confirmed"),
    ],
)
def test_motionless_person_is_not_background(cli, inbox, out, times_s, marker):
    for index, time_s in enumerate(times_s):
        write_capture(inbox / f"{index}.jpg", time_s, marker)
    assert len(list_held(cli, inbox, out)) == 6


def test_unsupported_media_fail_and_other_files_are_named(cli, inbox, out):
    media_names = [f"a.{suffix}" for suffix in ("ts", "mxf", "ogv", "h264", "tar", "mcap", "bag")]
    for name in (*media_names, "notes.txt"):
        (inbox / name).write_bytes(b"content")
    status, printed = cli("screen", inbox, "-o", out)
    assert (status, "failed: 7, skipped: 1" in printed) == (1, True)
    assert all(f"Failed: {inbox / name}" in printed for name in media_names)
    assert f"Skipped: {inbox / 'notes.txt'}" in printed


def test_exclusion_stays_until_it_is_withdrawn(cli, inbox, out):
    for name in ("a/1.jpg", "private/2.jpg", "deleted/3.jpg"):
        write_capture(inbox / name, None)
    cli("screen", inbox, "-o", out, "--exclude", "private", "--exclude", "deleted")
    shutil.rmtree(inbox / "deleted")
    status, printed = cli("screen", inbox, "-o", out)
    assert (status, "Still excluded: deleted, private" in printed, set(triage(out))) == (0, True, {"a/1.jpg"})
    assert cli("screen", inbox, "-o", out, "--withdraw-exclusion", "privat")[0] == 2
    cli("screen", inbox, "-o", out, "--withdraw-exclusion", "private")
    assert set(triage(out)) == {"a/1.jpg", "private/2.jpg"}
