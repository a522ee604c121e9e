"""A reviewed video under other settings."""

import pytest
from clips import SURE, marked, scenery, see_marks, write_clip
from samples import contents, manifest
from test_review import FOUND, OPTIONS, decide, reviewing

from streetveil.reviewing.opening import open_queue, work_folder_at


@pytest.fixture
def reviewed_video(cli, monkeypatch, inbox, out):
    see_marks(monkeypatch)
    write_clip(inbox / "a.mp4", [marked(scenery((320, 192)), FOUND, SURE)] * 4)
    cli("redact", inbox, "-o", out, *OPTIONS)
    with reviewing(out) as client:
        assert decide(client, 0).json() == {"outcome": "published"}


@pytest.mark.usefixtures("reviewed_video")
def test_a_video_stays_published_while_its_confirmed_tracks_are_found(cli, inbox, out):
    cli("redact", inbox, "-o", out, "--threshold=0.3", "--shape=box")
    assert manifest(out)["a.mp4"]["status"] == "published"


@pytest.mark.usefixtures("reviewed_video")
def test_a_video_that_loses_a_confirmed_track_is_held_until_it_is_reviewed_again(cli, inbox, out):
    cli("redact", inbox, "-o", out, "--threshold=1")
    assert (manifest(out)["a.mp4"]["status"], contents(out)) == ("held", {})
    assert open_queue(work_folder_at(out)).next_undecided(-1) == 0
    with reviewing(out) as client:
        assert decide(client, 0).json() == {"outcome": "published"}
