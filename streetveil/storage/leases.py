"""An expiring lock in Cloud Storage. Every change to the lock object is conditional on the generation that was read."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streetveil.errors import StreetveilError, UsageError, cause_of
from streetveil.periodic import every
from streetveil.storage.buckets import BucketPath

DURATION_S = 600
CHECK_INTERVAL_S = 30
"""Each process reads the lock object at most this often."""

_RENEWAL_AGE_S = DURATION_S / 5


class LeaseLostError(StreetveilError):
    """The run can no longer show that it holds its work directory, and must stop writing."""


@dataclass(frozen=True)
class _Confirmation:
    checked_at: float
    expires_at: float


_confirmations: dict[Lease, _Confirmation] = {}


@dataclass(frozen=True)
class Lease:
    """Holds no state, so any process of the run `owner` can verify, renew or release it."""

    lock: BucketPath
    owner: str

    def acquire(self, process_id: int | None = None) -> None:
        """Raises `UsageError` if another run holds the lock.

        Args:
            process_id: A process on this host whose exit ends the run, so that its successor need not wait.
        """
        generation, holder = self._read_lock()
        is_taken = (
            holder and holder["owner"] != self.owner and holder["until"] > time.time() and not _has_exited(holder)
        )
        fields = {"owner": self.owner, "host": socket.gethostname(), "process": process_id}
        if is_taken or not self._write_lock(fields, generation):
            raise UsageError(
                f"{self.lock.parent.parent}: another run is using this work folder; if none is, delete {self.lock}"
            )

    def verify(self) -> None:
        """Renews the lease if that is due. Raises `LeaseLostError` if it is lost, or may be by now."""
        now, confirmation = time.time(), _confirmations.get(self)
        if confirmation and now < confirmation.checked_at + CHECK_INTERVAL_S:
            return
        try:
            generation, holder = self._read_lock()
            if holder.get("owner") == self.owner:
                if holder["until"] - now > DURATION_S - _RENEWAL_AGE_S:
                    _confirmations[self] = _Confirmation(now, holder["until"])
                    return
                if self._write_lock(holder, generation):
                    return
        except OSError as error:
            if confirmation and time.time() + CHECK_INTERVAL_S < confirmation.expires_at:
                return
            raise LeaseLostError(f"{self.lock}: cannot renew the lease: {cause_of(error)}; run again") from error
        _confirmations.pop(self, None)
        raise self._make_lost_error()

    def release(self) -> bool:
        """Deletes the lock object if `owner` holds it, and returns whether it did."""
        _confirmations.pop(self, None)
        while True:
            generation, holder = self._read_lock()
            if holder.get("owner") != self.owner:
                return False
            with contextlib.suppress(FileExistsError):
                self.lock.unlink(if_generation=generation)
                return True

    @contextlib.contextmanager
    def keep_renewed(self) -> Iterator[None]:
        """Verifies the lease, then renews it on a thread. A loss surfaces in the next call of `verify`."""

        def renew_lease() -> None:
            with contextlib.suppress(LeaseLostError):
                self.verify()

        self.verify()
        with every(CHECK_INTERVAL_S, renew_lease):
            yield

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """Acquires, renews and releases the lease for a run that ends with this process."""
        self.acquire(os.getpid())
        was_held = True
        try:
            with self.keep_renewed():
                yield
        finally:
            with contextlib.suppress(OSError):
                was_held = self.release()
        if not was_held:
            raise self._make_lost_error()

    def _read_lock(self) -> tuple[int, dict[str, Any]]:
        """Returns generation 0 and no fields if there is no lock. The fields are never older than the generation."""
        try:
            return self.lock.stat().generation, json.loads(self.lock.read_bytes())
        except FileNotFoundError:
            return 0, {}

    def _write_lock(self, fields: dict[str, Any], generation: int) -> bool:
        """Returns whether `owner` holds the lock afterwards."""
        now = time.time()
        try:
            self.lock.upload(json.dumps(fields | {"until": now + DURATION_S}).encode(), generation)
        except FileExistsError:
            # The competing write may be an earlier attempt of this request, or another worker of this run.
            if self._read_lock()[1].get("owner") != self.owner:
                return False
        _confirmations[self] = _Confirmation(now, now + DURATION_S)
        return True

    def _make_lost_error(self) -> LeaseLostError:
        return LeaseLostError(f"{self.lock}: the lease was deleted or taken over by another run, so this run stopped")


def _has_exited(holder: dict[str, Any]) -> bool:
    if os.name != "posix" or holder["host"] != socket.gethostname() or not isinstance(holder["process"], int):
        return False
    try:
        os.kill(holder["process"], 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
