"""Originals, withdrawn outputs and the work directory stay out of places that others can read."""

import subprocess
import sys
import tempfile

import pytest
from google.api_core.iam import Policy
from google.cloud.storage import Bucket
from markers import Workspace

from streetveil import UsageError
from streetveil.storage.places import choose_places
from streetveil.storage.temporary import create_private_directory

KILLED_PROCESS = """
import os
from streetveil.storage.temporary import create_private_directory
with create_private_directory("uploads-") as directory:
    (directory / "original.jpg").touch()
    os._exit(0)
"""


def test_only_directories_of_dead_processes_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (unrelated := tmp_path / "uploads-of-a-user").mkdir()
    with create_private_directory("uploads-") as active:
        subprocess.run([sys.executable, "-c", KILLED_PROCESS], check=True)
        assert len(list(tmp_path.glob("*/original.jpg"))) == 1
        with create_private_directory("uploads-") as newest:
            assert set(tmp_path.iterdir()) == {unrelated, active, newest}
    assert list(tmp_path.iterdir()) == [unrelated]


def test_withdrawn_outputs_are_readable_by_their_owner_only(tmp_path):
    (workspace := Workspace(tmp_path, ".png")).add_source()
    workspace.redact()
    workspace.get_source().write_bytes(b"truncated")
    workspace.redact()
    assert (workspace.work_directory / "withdrawn").stat().st_mode & 0o777 == 0o700


def test_default_work_directory_is_refused_in_a_public_bucket(store, monkeypatch):
    bindings = [{"role": "roles/storage.objectViewer", "members": ["group:staff@example.com"]}]
    monkeypatch.setattr(Bucket, "get_iam_policy", lambda *_, **__: Policy.from_api_repr({"bindings": bindings}))
    assert str(choose_places(["photos"], "gs://b/out", None).work) == "gs://b/out.streetveil"
    bindings[0]["members"] = ["allUsers"]
    with pytest.raises(UsageError, match="is public; set --work"):
        choose_places(["photos"], "gs://b/out", None)
    assert str(choose_places(["photos"], "gs://b/out", "gs://private/work").work) == "gs://private/work"
