"""Records the SHA-256 of every file written to a release, so that no other file is ever replaced or deleted."""

import contextlib
import json
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streetveil.storage.atomic import move_whole
from streetveil.storage.journal import Entry
from streetveil.storage.ownership import ForeignFileError, verify_ownership
from streetveil.storage.sources import digest_of_file, stamp_of


@dataclass(slots=True)
class _LedgerEntry:
    digests: tuple[str, ...] = ()
    source_stamp: str = ""
    """The size and modification time of the original from which the latest output was made."""
    examined_stamp: str = ""
    """The original's stamp when `release` last found no person in the content that `screen` had not examined."""
    is_media: bool = True
    is_legacy: bool = False
    """Version 0.4.0 recorded the name without a digest."""


class ReleaseLedger:
    """An append-only JSON Lines file. A digest is appended before its file is written, so a crash orphans nothing."""

    def __init__(self, path: Path, output_directory: Path, archive_directory: Path, withdrawn_directory: Path) -> None:
        self._path, self._output_directory = path, output_directory
        self._archive_directory, self._withdrawn_directory = archive_directory, withdrawn_directory
        self._entries: dict[str, _LedgerEntry] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._stream = self._path.open("a+", encoding="ascii", errors="replace")
        self._stream.seek(0)
        for line in self._stream:
            with contextlib.suppress(ValueError):
                fields = json.loads(line)
                self._apply({"file": fields, "is_legacy": True} if isinstance(fields, str) else fields)
        return self

    def __exit__(self, *_details: object) -> None:
        self._stream.close()

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def list_media_names(self) -> set[str]:
        return {name for name, entry in self._entries.items() if entry.is_media}

    def record_output(self, name: str, digest: str, source_stamp: str = "", is_media: bool = True) -> None:
        self._append({"file": name, "sha256": digest, "source_stamp": source_stamp, "is_media": is_media})

    def record_examination(self, name: str, source_stamp: str) -> None:
        self._append({"file": name, "examined_stamp": source_stamp})

    def is_examined(self, name: str, source_stamp: str) -> bool:
        return name in self._entries and self._entries[name].examined_stamp == source_stamp

    def adopt_legacy_output(self, name: str, recorded_name: str, sources: Iterable[Path], known_digest: str) -> None:
        """Records the digest of a file that version 0.4.0 wrote, if it equals `known_digest` or that of a source.

        Args:
            name: The file's path in the release.
            recorded_name: The name that 0.4.0 recorded for it, which for a subtitle file is its video's.
            sources: The files of which it may be a copy.
            known_digest: The original's digest at screening time, or an empty string.
        """
        if not self._entries.get(recorded_name, _LedgerEntry()).is_legacy:
            return
        if self._entries.get(name, _LedgerEntry()).digests:
            return
        digest = digest_of_file(target := self._output_directory / name)
        if digest and (digest == known_digest or digest in map(digest_of_file, sources)):
            self.record_output(name, digest, stamp_of(target), is_media=name == recorded_name)

    def is_foreign(self, name: str) -> bool:
        """Whether something exists at `name` that streetveil did not write, or that was modified since."""
        target, original = self._output_directory / name, self._archive_directory / name
        if not os.path.lexists(target):
            return False
        # A symbolic link to a directory of the archive would make the original look like a copy.
        if name not in self._entries or target.is_symlink() or target.resolve() == original.resolve():
            return True
        # A hard link follows every in-place edit of the original, and unlinking it loses nothing.
        if original.exists() and target.samefile(original):
            return False
        try:
            verify_ownership(target, self._entries[name].digests)
        except ForeignFileError:
            return True
        return False

    def withdraw(self, name: str) -> bool:
        """Removes `name` from the release unless it is foreign. Returns whether the name is now unused.

        If the original has changed or is missing, the output may be the last copy, and is moved instead of deleted.
        """
        if self.is_foreign(name):
            return False
        if os.path.lexists(target := self._output_directory / name):
            entry, source_stamp = self._entries[name], stamp_of(self._archive_directory / name)
            if source_stamp in (entry.source_stamp, stamp_of(target)):
                target.unlink()
            else:
                move_whole(target, self._withdrawn_directory / (digest_of_file(target) or "")[:16] / name)
                target.unlink(missing_ok=True)
        return True

    def _append(self, fields: Entry) -> None:
        with self._lock:
            # The leading newline terminates a line that a crash left incomplete.
            self._stream.write(f"\n{json.dumps(fields)}")
            self._stream.flush()
            self._apply(fields)

    def _apply(self, fields: Entry) -> None:
        entry = self._entries.setdefault(fields["file"], _LedgerEntry())
        entry.is_legacy |= fields.get("is_legacy", False)
        entry.examined_stamp = fields.get("examined_stamp", entry.examined_stamp)
        if digest := fields.get("sha256"):
            entry.digests = tuple({*entry.digests, digest})
            entry.source_stamp, entry.is_media = fields["source_stamp"], fields["is_media"]
