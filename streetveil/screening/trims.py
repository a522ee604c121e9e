"""Carries out one approved cut, and keeps the proof of it."""

import json
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import MediaError
from streetveil.screening.archive import sidecar_of
from streetveil.screening.results import FORMAT_VERSION, Results, Screened
from streetveil.screening.subtitles import shifted_srt
from streetveil.screening.trim_plans import Cut
from streetveil.screening.worksheets import content_of
from streetveil.storage.atomic import move_whole, partial_file, write_whole
from streetveil.storage.journal import Entry
from streetveil.storage.ownership import verify_ownership
from streetveil.storage.sources import digest_of, digest_of_file, stamp_of

_ROUNDING_S = 0.1


@dataclass(frozen=True)
class Trims:
    results: Results
    screened: Screened

    def path_of(self, name: str) -> Path:
        return self.results.root / "trimmed" / name

    def proof_of(self, cut: Cut, record: Entry) -> Entry | None:
        """None unless this very cut of this very file lies ready."""
        if not (proof := self._read_proof(record["file"])):
            return None
        is_same = proof["asked_s"] == [cut.start_s, cut.end_s] and proof["source_sha256"] == record.get("sha256")
        return proof if is_same and proof["stamp"] == stamp_of(self.path_of(record["file"])) else None

    def people_left(self, proof: Entry, record: Entry) -> bool:
        """A sighting just beyond a cut counts too, since the person may have stayed until the next sample."""
        if self.screened.rule.describe_hidden_content(record):
            return True
        (start_s, end_s), gap_s = proof["kept_s"], record["interval_s"] - _ROUNDING_S
        return any(start_s - gap_s < one["time_s"] < end_s + gap_s for one in self.screened.rule.identifiable(record))

    def apply(self, cut: Cut, record: Entry) -> Entry:
        from streetveil.video.trimming import reel_between, write_trimmed

        if proof := self.proof_of(cut, record):
            return proof
        source = self.screened.archive.root / record["file"]
        target = self.path_of(record["file"])
        staging = self.results.work.staging
        self.withdraw(record["file"])
        if "duration_s" not in record or "sha256" not in record:
            raise MediaError("it is no video in which this screening found people; delete its row")
        if cut.content not in ("", content_of(record)):
            raise MediaError("it changed after it was approved; run `trim plan` again")
        if not cut.start_s < cut.end_s <= record["duration_s"] + 1:
            raise MediaError(
                f"it can't be kept from {cut.start_s:g} to {cut.end_s:g} s: it lasts {record['duration_s']:g} s"
            )
        reel = reel_between(
            source, cut.start_s, cut.end_s + _ROUNDING_S * (cut.end_s >= record["duration_s"] - _ROUNDING_S / 2)
        )
        kept_s = reel.index.seconds()[[reel.first, reel.stop]].round(3).tolist()
        with partial_file(staging) as finished:
            dropped = write_trimmed(finished, reel)
            if digest_of_file(source) != record["sha256"]:
                raise MediaError("it changed after it was screened; run `screen` again")
            subtitles: dict[Path, bytes] = {}
            if sidecar := sidecar_of(source):
                try:
                    subtitles[target.with_name(sidecar.name)] = shifted_srt(sidecar.read_bytes(), *kept_s)
                except MediaError as error:
                    dropped.append(f"{sidecar.name}: {error}")
            proof = {
                "format_version": FORMAT_VERSION,
                "file": record["file"],
                "asked_s": [cut.start_s, cut.end_s],
                "kept_s": kept_s,
                "frames": [reel.first, reel.stop],
                "dropped": dropped,
                "source_sha256": record["sha256"],
                "digests": [digest_of_file(finished), *map(digest_of, subtitles.values())],
                "stamp": None,
            }
            # The digests are stored first, so that the outputs of an interrupted run can be replaced.
            write_whole(self._proof_path(record["file"]), json.dumps(proof).encode(), staging)
            for path, data in subtitles.items():
                write_whole(path, data, staging)
            move_whole(finished, target)
        proof["stamp"] = stamp_of(target)
        write_whole(self._proof_path(record["file"]), json.dumps(proof).encode(), staging)
        return proof

    def withdraw(self, name: str) -> None:
        """Deletes the trimmed video of `name` and its subtitles. Raises `ForeignFileError` if either was modified."""
        paths, proof = list(filter(None, (target := self.path_of(name), sidecar_of(target)))), self._read_proof(name)
        if "digests" in proof:
            digests = proof["digests"]
        else:
            # Version 0.4.0 recorded the video's size and modification time instead.
            digests = list(map(digest_of_file, paths)) if proof.get("stamp") == stamp_of(target) else []
        for path in paths:
            verify_ownership(path, digests)
        for path in (*paths, self._proof_path(name)):
            path.unlink(missing_ok=True)

    def _read_proof(self, name: str) -> Entry:
        try:
            return dict(json.loads(self._proof_path(name).read_bytes()))
        except OSError, ValueError:
            return {}

    def names(self) -> list[str]:
        return [json.loads(path.read_bytes())["file"] for path in self.results.root.glob("trims/*.json")]

    def _proof_path(self, name: str) -> Path:
        return self.results.root / "trims" / f"{digest_of(ascii(name).encode())[:32]}.json"
