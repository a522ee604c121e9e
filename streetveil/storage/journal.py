"""One run's listing and results, in shards. They are files in the work folder, which every worker can use."""

import contextlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streetveil.protos.records_pb2 import STATUS_FAILED, Shard, Source
from streetveil.storage import logs
from streetveil.storage.atomic import remove_tree, write_whole
from streetveil.storage.buckets import BucketPath
from streetveil.storage.leases import Lease
from streetveil.storage.work import WorkFolder

type Entry = dict[str, Any]

_PARTS_A_STEP = 200

# On a full disk, local workers can still say what went wrong.
_unwritten: dict[Path, dict[int, Entry]] = {}


@dataclass(frozen=True)
class Journal:
    work: WorkFolder
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def folder(self) -> Path:
        return self.work.journals / self.run

    def verify_lease(self) -> None:
        """Raises `LeaseLostError` if the work directory is in a bucket and this run no longer holds it."""
        if isinstance(lock := self.work.lock, BucketPath):
            Lease(lock, self.run).verify()

    def keep_lease_renewed(self) -> contextlib.AbstractContextManager[None]:
        """For long steps on workers, which may outlive their launcher."""
        lock = self.work.lock
        return Lease(lock, self.run).keep_renewed() if isinstance(lock, BucketPath) else contextlib.nullcontext()

    def open(self) -> None:
        (self.folder / "entries").mkdir(parents=True, exist_ok=True)
        for name in ("tally", "fine tally", "started"):
            self.put(name, b"")

    def close(self) -> None:
        """Local workers that outlive it stop at their next step."""
        _unwritten.pop(self.folder, None)
        remove_tree(self.folder)

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        try:
            self.open()
            _unwritten[self.folder] = {}
            yield
        finally:
            self.close()

    def put(self, name: str, data: bytes) -> None:
        write_whole(self.folder / name, data, self.work.staging)

    def get(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def write_listing(self, shards: Iterable[Shard]) -> int:
        """Returns how many shards there are."""
        count = 0
        for count, shard in enumerate(shards, 1):
            self.put(f"listing/{count - 1}", shard.SerializeToString())
        self.put("count", b"%d" % count)
        return count

    def shard_count(self) -> int:
        return int((self.folder / "count").read_bytes())

    def shard(self, number: int) -> Shard:
        return Shard.FromString((self.folder / "listing" / str(number)).read_bytes())

    def count_step(self, steps: int = 1) -> None:
        self._tally("tally", steps)

    def count_part(self, start: int, stop: int, whole: int) -> None:
        """Of a step that takes long: from `start` to `stop` out of `whole` is done."""
        self._tally("fine tally", stop * _PARTS_A_STEP // whole - start * _PARTS_A_STEP // whole)

    def files_done(self, steps_a_file: int) -> float:
        try:
            if isinstance(self.folder, BucketPath):
                return sum(int(blob.name.split(".")[-2]) for blob in (self.folder / "entries").objects())
            whole, parts = ((self.folder / name).stat().st_size for name in ("tally", "fine tally"))
        except OSError:
            return 0
        return float(whole + parts / _PARTS_A_STEP) / steps_a_file

    def record(self, source: Source, entry: Entry) -> None:
        if not logs.log(self._entries_of(source.shard), f"{source.index} {json.dumps(entry)}".encode()):
            _unwritten.get(self.folder, {})[source.index] = entry

    def flush(self, shard: int) -> None:
        logs.flush(self._entries_of(shard))

    def reconciled(self, shard: Shard, entry_of: Callable[[Source], Entry]) -> list[Entry]:
        """One for each of its sources, in order. A runner that lost a file can't make it pass unnoticed."""
        found, unwritten = dict[int, Entry](), _unwritten.get(self.folder, {})
        for path in self._entries_of(shard.number).glob("*.jsonl"):
            for index, _, text in (line.partition(b" ") for line in path.read_bytes().splitlines()):
                # A runner may do a file twice, and a failure takes the other try's output away.
                with contextlib.suppress(ValueError):
                    if found.get(int(index), {}).get("status") != "failed":
                        found[int(index)] = json.loads(text)
        lost = {"status": STATUS_FAILED, "cause": "the runner returned no result for it; run again"}
        return [
            unwritten.get(source.index) or found.get(source.index) or entry_of(Source(path=source.path, **lost))  # type: ignore[arg-type]
            for source in shard.sources
        ]

    def entries(self, entry_of: Callable[[Source], Entry]) -> Iterator[Entry]:
        for number in range(self.shard_count()):
            yield from self.reconciled(self.shard(number), entry_of)

    def _entries_of(self, shard: int) -> Path:
        return self.folder / "entries" / str(shard)

    def _tally(self, name: str, count: int) -> None:
        if not isinstance(self.folder, BucketPath):
            logs.append(self.folder / name, b"." * count)
