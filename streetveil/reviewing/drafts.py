"""Stores the edits that a reviewer has not yet decided on. No other command reads them."""

from dataclasses import dataclass
from pathlib import Path

from streetveil.storage.atomic import write_whole
from streetveil.storage.work import WorkFolder


@dataclass(frozen=True)
class DraftStore:
    """Holds at most one JSON document for each source digest."""

    work: WorkFolder

    def list_digests(self) -> set[str]:
        return {path.stem for path in (self.work.root / "drafts").glob("*.json")}

    def load_draft(self, digest: str) -> bytes | None:
        try:
            return self._get_path(digest).read_bytes()
        except FileNotFoundError:
            return None

    def store_draft(self, digest: str, content: bytes) -> None:
        write_whole(self._get_path(digest), content, self.work.staging)

    def delete_draft(self, digest: str) -> None:
        self._get_path(digest).unlink(missing_ok=True)

    def _get_path(self, digest: str) -> Path:
        return self.work.root / "drafts" / f"{digest}.json"
