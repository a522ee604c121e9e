"""The work folder: stored frames, receipts, and the files that tell of a run."""

import atexit
import contextlib
import functools
import hashlib
import math
import os
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock
from google.protobuf.message import DecodeError, Message

from streetveil.errors import MediaError, UsageError, cause_of
from streetveil.protos.records_pb2 import STATUS_FAILED, Decision, Frame, Receipt, Source, Span
from streetveil.storage.atomic import PARTIAL_SUFFIX, flush_to_disk, move_file, remove_tree, write_whole
from streetveil.storage.buckets import BucketPath, place_of, status_of
from streetveil.storage.leases import Lease
from streetveil.storage.places import WORK_SUFFIX

_CHECKSUM_BYTES = 8


class RecordReadError(MediaError, OSError):
    """A record may exist but could not be read, so it must not be treated as absent."""


@dataclass(frozen=True)
class WorkFolder:
    root: Path

    @staticmethod
    def at(path: Path) -> WorkFolder:
        """An output folder stands for the work folder beside it."""
        beside = WorkFolder(place_of(f"{path}{WORK_SUFFIX}"))
        return beside if beside.root.is_dir() and not WorkFolder(path).manifest.is_file() else WorkFolder(path)

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.jsonl"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def manifest_parts(self) -> Path:
        return self.root / "manifest"

    @property
    def lock(self) -> Path:
        return self.root / "running" / "lock"

    @property
    def journals(self) -> Path:
        return self.root / "running" / "journals"

    @property
    def staging(self) -> Path:
        """Always on a disk."""
        return _own_folder(os.getpid()) if isinstance(self.root, BucketPath) else self.root / "running"

    @property
    def scratches(self) -> Path:
        return self.staging / "videos"

    @contextlib.contextmanager
    def claimed(self, run_id: str | None = None) -> Iterator[None]:
        """Keeps other runs out, and clears what a killed one left. On a disk, the lock dies with its process."""
        with contextlib.ExitStack() as held:
            try:
                self.staging.mkdir(parents=True, exist_ok=True)
                if isinstance(self.lock, BucketPath):
                    held.enter_context(Lease(self.lock, run_id or uuid.uuid4().hex).hold())
                else:
                    held.enter_context(filelock.FileLock(self.lock, timeout=0))
                    held.callback(remove_tree, self.journals)
                    for partial in self.staging.glob(f"*{PARTIAL_SUFFIX}"):
                        partial.unlink()
                remove_tree(self.journals)
            except filelock.Timeout as error:
                raise UsageError(f"{self.root}: another run is using this work folder") from error
            except OSError as error:
                raise UsageError(f"{self.root}: cannot use this work folder: {cause_of(error)}") from error
            yield
            if not isinstance(self.root, BucketPath):
                remove_tree(self.scratches)

    def drop_manifest(self) -> None:
        for outdated in (self.manifest, self.report):
            outdated.unlink(missing_ok=True)
        remove_tree(self.manifest_parts)

    def manifest_lines(self) -> Iterator[bytes]:
        paths = [self.manifest] if self.manifest.is_file() else sorted(self.manifest_parts.glob("*.jsonl"))
        if not paths:
            raise UsageError(f"{self.root}: no finished run is here; give the work folder of `redact`")
        for path in paths:
            with path.open("rb") as stream:
                yield from stream

    def load_frame(self, model_id: str, digest: str) -> Frame | None:
        return _load(self._frame_path(model_id, digest), Frame)

    def store_frame(self, frame: Frame) -> None:
        self._store(self._frame_path(frame.model_id, frame.source.digest), frame)

    def load_span(self, video: Frame, first: int) -> Span | None:
        return _load(self._span_path(video, first), Span)

    def store_span(self, video: Frame, span: Span) -> None:
        self._store(self._span_path(video, span.first), span)

    def scratch(self, receipt: Receipt) -> Path:
        """For a video's parts. A killed run leaves them to the next, if that makes the same output."""
        return self.scratches / _key(receipt.recipe_digest.encode() + receipt.plan.frame.source.name)

    def load_scratch[R: Message](self, receipt: Receipt, name: str, kind: type[R]) -> R | None:
        return _load(self.scratch(receipt) / name, kind)

    def store_scratch(self, receipt: Receipt, name: str, record: Message) -> None:
        self._store(self.scratch(receipt) / name, record)

    def load_tracked(self, name: bytes) -> Receipt | None:
        """A video that `detect` has tracked in this run."""
        return _load(self.scratches / f"{_key(name)}.pb", Receipt)

    def store_tracked(self, receipt: Receipt) -> None:
        self._store(self.scratches / f"{_key(receipt.plan.frame.source.name)}.pb", receipt)

    def load_receipt(self, out: Path, name: bytes) -> Receipt | None:
        """Returns the receipt of the file that is published, held or removed under `name`."""
        receipt = self.load_last_receipt(out, name)
        return None if receipt and receipt.plan.frame.source.status == STATUS_FAILED else receipt

    def load_last_receipt(self, out: Path, name: bytes) -> Receipt | None:
        """Like `load_receipt`, but also returns a receipt whose output was withdrawn after a failure."""
        return _load(self._receipt_path(out, name), Receipt) if name else None

    def store_receipt(self, out: Path, receipt: Receipt) -> None:
        self._store(self._receipt_path(out, receipt.plan.frame.source.name), receipt)

    def read_receipts(self, out: Path, stored_before: Path | None = None) -> Iterator[Receipt]:
        """Yields the receipts of `out`; with `stored_before`, only those that are older than that file."""
        limit_ns = stored_before.stat().st_mtime_ns if stored_before else math.inf
        paths = (path for path, mtime_ns in _list_records(self._receipts(out)) if mtime_ns < limit_ns)
        return filter(None, (_load(path, Receipt) for path in paths))

    def withdraw_output(self, path: Path, digest: str, name: bytes) -> Path:
        """Moves the output at `path`, with this SHA-256 and name, into a private directory. Returns its new path."""
        (directory := self.root / "withdrawn").mkdir(mode=0o700, exist_ok=True)
        move_file(path, destination := directory / digest[:16] / os.fsdecode(name), digest)
        return destination

    def load_fixed_regions(self, digest: str) -> Source | None:
        return _load(self._get_fixed_regions_path(digest), Source)

    def store_fixed_regions(self, source: Source) -> None:
        self._store(self._get_fixed_regions_path(source.digest), source)

    @property
    def fixed_regions_marker(self) -> Path:
        """Exists once the always-redact regions of every receipt are indexed."""
        return self.root / "always-redact" / "indexed"

    def mark_fixed_regions_indexed(self) -> None:
        write_whole(self.fixed_regions_marker, b"", self.staging)

    def load_decision(self, digest: str) -> Decision | None:
        """Raises for a damaged decision, which can't be recomputed and may have had the verdict `remove`."""
        if (stored := _read_record(path := self._decision_path(digest))) is None:
            return None
        if decision := _parse_record(stored, Decision):
            return decision
        raise MediaError(f"its reviewer's decision, {path}, is damaged; delete that, and review it again")

    def store_decision(self, decision: Decision) -> None:
        self._store(path := self._decision_path(decision.source.digest), decision)
        flush_to_disk(path)

    def decided_digests(self) -> set[str]:
        return {path.stem for path, _ in _list_records(self.root / "decisions")}

    def _get_fixed_regions_path(self, digest: str) -> Path:
        return self.root / "always-redact" / digest[:2] / f"{digest}.pb"

    def _decision_path(self, digest: str) -> Path:
        return self.root / "decisions" / digest[:2] / f"{digest}.pb"

    def _frame_path(self, model_id: str, digest: str) -> Path:
        return self.root / "frames" / model_id / digest[:2] / f"{digest}.pb"

    def _span_path(self, video: Frame, first: int) -> Path:
        folder, film = self._frame_path(video.model_id, video.source.digest).with_suffix(""), video.film
        return folder / f"{film.first}-{film.stop}-by-{film.every}" / f"{first}.pb"

    def _receipts(self, out: Path) -> Path:
        """One work folder may serve several outputs, and may be moved or renamed along with its own."""
        is_beside = self.root == place_of(f"{out}{WORK_SUFFIX}")
        place = os.path.relpath(out, self.root) if out.anchor == self.root.anchor else out
        return self.root / "receipts" / ("beside" if is_beside else _key(os.fsencode(place)))

    def _receipt_path(self, out: Path, name: bytes) -> Path:
        return self._receipts(out) / _key(name)[:2] / f"{_key(name)}.pb"

    def _store(self, path: Path, record: Message) -> None:
        body = record.SerializeToString()
        write_whole(path, _checksum(body) + body, self.staging)


@functools.cache
def _own_folder(_process: int) -> Path:
    atexit.register(remove_tree, folder := Path(tempfile.mkdtemp(prefix="streetveil-")))
    return folder


def _load[Record: Message](path: Path, kind: type[Record]) -> Record | None:
    """Returns None for a missing or corrupt record."""
    return _parse_record(_read_record(path) or b"", kind)


def _read_record(path: Path) -> bytes | None:
    """Returns None only if `path` does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise RecordReadError(f"cannot read {path}: {cause_of(error)}") from error


def _parse_record[Record: Message](stored: bytes, kind: type[Record]) -> Record | None:
    """Verifies the checksum first, since a truncated record can still parse."""
    with contextlib.suppress(DecodeError):
        if stored[:_CHECKSUM_BYTES] == _checksum(body := stored[_CHECKSUM_BYTES:]):
            return kind.FromString(body)
    return None


def _list_records(directory: Path) -> Iterator[tuple[Path, int]]:
    """Yields the path and `st_mtime_ns` of each `*/*.pb`. Unlike `Path.glob`, raises for an unreadable directory."""
    if isinstance(directory, BucketPath):
        for blob in directory.objects():
            yield directory / directory.name_below(blob.name), status_of(blob).st_mtime_ns
        return
    try:
        subdirectories = sorted(filter(Path.is_dir, directory.iterdir()))
    except FileNotFoundError:
        return
    for subdirectory in subdirectories:
        for name in sorted(os.listdir(subdirectory)):
            if name.endswith(".pb"):
                yield (path := subdirectory / name), path.stat().st_mtime_ns


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:_CHECKSUM_BYTES]


def _key(name: bytes) -> str:
    return hashlib.sha256(name).hexdigest()[:32]
