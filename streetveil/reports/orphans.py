"""Manifest entries for the files of earlier runs that are not among this run's inputs."""

import json
from pathlib import Path

from streetveil.protos.records_pb2 import STATUS_FAILED, Plan, Receipt
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import earlier_entry
from streetveil.storage.journal import Entry
from streetveil.storage.listing import name_of, path_of
from streetveil.storage.sources import digest_of_file, stamp_of


def build_earlier_entry(receipt: Receipt, output_directory: Path, policy: Policy) -> Entry | None:
    """Returns None if nothing is left of the file: no output, and no source that is held or removed.

    An output is hashed only if its size or modification time differs from the recorded one.
    """
    source = receipt.plan.frame.source
    if source.status == STATUS_FAILED:
        return None
    entry, source_stamp = earlier_entry(receipt, output_directory), stamp_of(path_of(source))
    if not receipt.output_digest:
        return entry | {"orphan": False} if source_stamp else None
    path = output_directory / name_of(source)
    is_untouched = receipt.output_stamp and receipt.output_stamp == stamp_of(path)
    if not (digest := receipt.output_digest if is_untouched else digest_of_file(path)):
        return None
    return entry | {
        "orphan": not source_stamp,
        "missing_classes": _find_missing_classes(receipt.plan, policy),
        "modified": digest != receipt.output_digest,
        "output_sha256": digest,
    }


def _find_missing_classes(plan: Plan, policy: Policy) -> list[str] | None:
    """Returns None for a receipt of release 0.4.0, which does not record its classes."""
    if not (settings := plan.frame.source.requirements.settings):
        return None
    redacted_classes = json.loads(settings)["thresholds"]
    return [class_name for class_name in policy.thresholds if class_name not in redacted_classes]
