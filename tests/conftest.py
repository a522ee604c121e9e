import os
from pathlib import Path

import hypothesis
import pytest

from streetveil.cli.main import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")

# No test or subprocess downloads the screening backbone or finds it in the developer's cache, unless it asks to.
ORIGINAL_ENVIRONMENT = dict(os.environ)
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).with_name("no-such-cache")))


@pytest.fixture
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real media in ../shared/data")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process; returns its status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def store(monkeypatch):
    """It holds the bucket gs://b."""
    from stores import emulated

    with emulated(monkeypatch) as store:
        yield store


@pytest.fixture
def mixed(inbox):
    from samples import camera_exif, write_photos

    write_photos(inbox / "plain", 3, quality=70)
    write_photos(inbox / "run 1", 3, exif=camera_exif())
    write_photos(inbox / "run 2", 2, exif=camera_exif(), quality=60)
    (inbox / "bad.jpg").write_text("text")
    (inbox / "notes.txt").write_text("text")
    return inbox


@pytest.fixture(params=["local.png", "local.mp4", "bucket.png", "bucket.mp4"])
def workspace(request, tmp_path):
    """A `markers.Workspace` with the source `a`: a still or a video, on disk or in the Cloud Storage emulator."""
    from markers import Workspace

    from streetveil.storage.buckets import BucketPath

    if is_bucket := request.param.startswith("bucket"):
        request.getfixturevalue("store")
    created = Workspace(BucketPath("gs://b/survey") if is_bucket else tmp_path, Path(request.param).suffix)
    created.add_source()
    return created
