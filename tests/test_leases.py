"""Exclusive use of a work directory in Cloud Storage, and the client's other assumptions about the service."""

import json
import os
import threading
import time
import types

import pytest
from samples import write_photos

from streetveil import UsageError
from streetveil.jobs.redacting import Redacting
from streetveil.storage import leases
from streetveil.storage.buckets import BucketPath
from streetveil.storage.leases import DURATION_S, Lease, LeaseLostError
from streetveil.storage.sources import stamp_of

LOCK = BucketPath("gs://b/out.streetveil/running/lock")


@pytest.fixture
def clock(store, monkeypatch):
    """Adds `offset_s` to the time that leases read."""
    clock = types.SimpleNamespace(offset_s=0, time=lambda: time.time() + clock.offset_s)
    monkeypatch.setattr(leases, "time", clock)
    return clock


def get_owner():
    return json.loads(LOCK.read_bytes())["owner"]


def take_over(clock):
    clock.offset_s += DURATION_S + 1
    Lease(LOCK, "successor").acquire()


def test_second_run_is_refused_until_lease_expires(cli, store, inbox, clock):
    write_photos(inbox, 1)
    Lease(LOCK, "first").acquire()
    status, output = cli("redact", inbox, "-o", "gs://b/out")
    assert (status, "another run" in output, store.contents("gs://b/out")) == (2, True, {})
    clock.offset_s = DURATION_S + 1
    assert cli("redact", inbox, "-o", "gs://b/out")[0] == 0


def test_only_one_of_two_concurrent_acquisitions_succeeds(store, monkeypatch):
    upload = BucketPath.upload

    def upload_after_competitor(self, *arguments):
        monkeypatch.setattr(BucketPath, "upload", upload)
        Lease(LOCK, "first").acquire()
        upload(self, *arguments)

    monkeypatch.setattr(BucketPath, "upload", upload_after_competitor)
    with pytest.raises(UsageError, match="another run"):
        Lease(LOCK, "second").acquire()
    assert get_owner() == "first"


def test_verification_renews_lease(clock):
    (lease := Lease(LOCK, "first")).acquire()
    for _ in range(5):
        clock.offset_s += DURATION_S / 2
        lease.verify()
    with pytest.raises(UsageError, match="another run"):
        Lease(LOCK, "second").acquire()


def test_deleted_lock_is_not_recreated(clock):
    (lease := Lease(LOCK, "first")).acquire()
    LOCK.unlink()
    clock.offset_s = DURATION_S / 2
    with pytest.raises(LeaseLostError):
        lease.verify()
    assert not LOCK.is_file()


def test_outage_is_tolerated_only_until_expiry(store, clock):
    (lease := Lease(LOCK, "first")).acquire()
    store.forbidden, clock.offset_s = "running/lock", DURATION_S / 2
    lease.verify()
    clock.offset_s = DURATION_S
    with pytest.raises(LeaseLostError, match="cannot renew"):
        lease.verify()


def test_release_keeps_successors_lock(clock):
    with pytest.raises(LeaseLostError), Lease(LOCK, "first").hold():
        take_over(clock)
    assert get_owner() == "successor"


def test_release_keeps_lock_taken_between_read_and_delete(clock, monkeypatch):
    (lease := Lease(LOCK, "first")).acquire()
    unlink = BucketPath.unlink

    def unlink_after_takeover(self, **options):
        take_over(clock)
        unlink(self, **options)

    monkeypatch.setattr(BucketPath, "unlink", unlink_after_takeover)
    assert not lease.release()
    assert get_owner() == "successor"


@pytest.mark.parametrize("beam_arguments", [[], ["--", "--runner=DirectRunner"]])
def test_run_stops_publishing_after_takeover(cli, store, inbox, clock, monkeypatch, beam_arguments):
    write_photos(inbox, 3)
    settle = Redacting.settle

    def settle_then_lose_lease(self, plan):
        receipt = settle(self, plan)
        take_over(clock)
        return receipt

    monkeypatch.setattr(Redacting, "settle", settle_then_lose_lease)
    status, output = cli("redact", inbox, "-o", "gs://b/out", "--workers", 1, *beam_arguments)
    assert status != 0
    assert "taken over by another run" in output
    assert len(store.contents("gs://b/out")) == 1
    assert "manifest.jsonl" not in store.contents("gs://b/out.streetveil")
    assert get_owner() == "successor"


def test_background_thread_renews_lease_during_long_step(clock, monkeypatch):
    monkeypatch.setattr(leases, "CHECK_INTERVAL_S", 0.01)
    renewed, upload = threading.Event(), BucketPath.upload
    with Lease(LOCK, "first").hold():
        monkeypatch.setattr(BucketPath, "upload", lambda *arguments: (upload(*arguments), renewed.set()))
        clock.offset_s = DURATION_S / 2
        assert renewed.wait(30)
        assert json.loads(LOCK.read_bytes())["until"] > time.time() + DURATION_S
    assert not LOCK.is_file()


def test_objects_are_ordered_by_creation_time_and_stamped_by_generation(store):
    older, newer = BucketPath("gs://b/older"), BucketPath("gs://b/newer")
    older.upload(b"1")
    newer.upload(b"2")
    store.storage.objects["b"]["newer"]["generation"] = "7"
    assert older.stat().st_mtime_ns < newer.stat().st_mtime_ns
    assert stamp_of(newer) == "1 7"


def test_manifest_lists_earlier_batches_whatever_their_generation(cli, store, inbox):
    write_photos(inbox, 2)
    cli("redact", inbox / "00.jpg", "-o", "gs://b/out")
    for name, fields in store.storage.objects["b"].items():
        if "/receipts/" in name:
            fields["generation"] = str(2**62)
    cli("redact", inbox / "01.jpg", "-o", "gs://b/out")
    assert len(store.contents("gs://b/out.streetveil")["manifest.jsonl"].splitlines()) == 2


def test_credentials_need_no_default_project(store, monkeypatch):
    from google.auth.credentials import AnonymousCredentials

    BucketPath("gs://b/object").upload(b"content")
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", os.environ["STORAGE_EMULATOR_HOST"])
    for name in ("STORAGE_EMULATOR_HOST", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("google.auth.default", lambda *_arguments, **_options: (AnonymousCredentials(), None))
    assert BucketPath("gs://b/object").read_bytes() == b"content"
