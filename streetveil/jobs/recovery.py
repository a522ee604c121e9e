"""What becomes of an earlier output when its source fails in a later run. It is kept or moved, never deleted."""

import contextlib
import json
import math
import os
from pathlib import Path
from typing import Any

from streetveil.errors import MediaError, cause_of, printable
from streetveil.protos.records_pb2 import (
    EARLIER_OUTPUT_KEPT,
    EARLIER_OUTPUT_MODIFIED,
    EARLIER_OUTPUT_OUTDATED,
    EARLIER_OUTPUT_WITHDRAWN,
    STATUS_FAILED,
    STATUS_REMOVED,
    EarlierOutput,
    Frame,
    Plan,
    Receipt,
    Source,
)
from streetveil.redaction.carrying import get_fixed_specs
from streetveil.redaction.rendering import area_share
from streetveil.storage.ownership import ForeignFileError, verify_ownership
from streetveil.storage.work import RecordReadError, WorkFolder

# These settings do not change which pixels are destroyed. `_has_safe_style` compares the first two.
_NEUTRAL_SETTINGS = frozenset({"style", "blocks", "quality", "encoder"})
_HIGHER_IS_SAFER = frozenset({"grow", "mute", "start_s"})
_LOWER_IS_SAFER = frozenset({"every", "end_s"})


def get_recorded_digests(receipt: Receipt | None) -> set[str]:
    """Returns the digests that the output of `receipt` may have without a user having changed it."""
    return {receipt.output_digest, receipt.replaced_digest} - {""} if receipt else set()


def recover_earlier_output(
    receipt: Receipt, earlier: Receipt, target: Path, out: Path, work: WorkFolder, is_planned: bool, hold_from: float
) -> None:
    """Keeps the output of `earlier` at `target` if it satisfies this run, and otherwise moves it to `work`.

    Args:
        receipt: The failed attempt. It receives the outcome, and a note in its cause.
        is_planned: Whether the regions of `receipt` are complete, so that they can be compared pixel by pixel.
        hold_from: The priority from which this run holds an undecided file.
    """
    source = receipt.plan.frame.source

    def report_outcome(outcome: EarlierOutput, path: Path, note: str) -> None:
        receipt.earlier_output, receipt.earlier_output_path = outcome, os.fsencode(path)
        source.cause += "" if note in source.cause else f"; {note}"

    try:
        digest = verify_ownership(target, get_recorded_digests(earlier) | get_recorded_digests(receipt))
        if digest == earlier.output_digest and _is_still_valid(receipt, earlier, work, is_planned, hold_from):
            report_outcome(EARLIER_OUTPUT_KEPT, target, "its earlier output covers these settings, and is kept")
            stored = earlier
        else:
            if digest:
                destination = work.withdraw_output(target, digest, source.name)
                note = printable(f"its earlier output was moved to {destination}")
                report_outcome(EARLIER_OUTPUT_WITHDRAWN, destination, note)
            # The receipt stays without an output, since later runs need its regions and its reviewer's verdict.
            stored = Receipt(format_version=earlier.format_version, plan=earlier.plan, time=earlier.time)
            if stored.plan.frame.source.status != STATUS_REMOVED:
                stored.plan.frame.source.status = STATUS_FAILED
    except ForeignFileError as error:
        report_outcome(EARLIER_OUTPUT_MODIFIED, target, str(error))
    except OSError as error:
        note = f"its earlier output may be out of date, and could not be withdrawn: {cause_of(error)}"
        report_outcome(EARLIER_OUTPUT_OUTDATED, target, note)
    else:
        with contextlib.suppress(OSError):
            work.store_receipt(out, stored)


def _is_still_valid(receipt: Receipt, earlier: Receipt, work: WorkFolder, is_planned: bool, hold_from: float) -> bool:
    plan, earlier_plan = receipt.plan, earlier.plan
    if not _has_same_content(plan.frame.source, earlier_plan.frame.source):
        return False
    if is_planned:
        union = Plan(frame=earlier_plan.frame, regions=[*earlier_plan.regions, *plan.regions])
        is_covered = area_share(union) <= area_share(earlier_plan) + 1e-12
        return is_covered and _has_safe_style(earlier_plan.style, earlier_plan.blocks, plan.style, plan.blocks)
    try:
        decision = work.load_decision(earlier_plan.frame.source.digest)
    except RecordReadError:
        raise
    except MediaError:
        return False
    is_review_current = decision.time == earlier_plan.reviewed if decision else earlier_plan.priority < hold_from
    return is_review_current and _satisfies_settings(earlier_plan, plan.frame)


def _has_same_content(source: Source, earlier_source: Source) -> bool:
    """A source that could not be read counts as unchanged, unless its size or modification time differs."""
    return source.digest == earlier_source.digest if source.digest else source.stamp in ("", earlier_source.stamp)


def _has_safe_style(earlier_style: str, earlier_blocks: int, style: str, blocks: int) -> bool:
    """Only the style `blocks` keeps information from inside a region."""
    return earlier_style != "blocks" or (earlier_style, earlier_blocks) == (style, blocks)


def _satisfies_settings(earlier_plan: Plan, frame: Frame) -> bool:
    """Returns whether `earlier_plan` has the model of `frame`, and settings at least as strict as its requirements."""
    earlier_frame = earlier_plan.frame
    if earlier_frame.model_id != frame.model_id or not (
        earlier_frame.source.requirements.settings and frame.source.requirements.settings
    ):
        return False
    earlier, requested = (json.loads(compared.source.requirements.settings) for compared in (earlier_frame, frame))
    return (
        set(get_fixed_specs(Plan(frame=frame))) <= set(get_fixed_specs(earlier_plan))
        and _has_safe_style(earlier["style"], earlier["blocks"], requested["style"], requested["blocks"])
        and all(key in earlier and _is_at_least_as_strict(key, earlier[key], value) for key, value in requested.items())
    )


def _is_at_least_as_strict(key: str, earlier: Any, requested: Any) -> bool:
    if key == "thresholds":
        return all(earlier.get(class_name, math.inf) <= score for class_name, score in requested.items())
    if key == "keep":
        return all(region in requested for region in earlier)
    if key in _HIGHER_IS_SAFER:
        return bool(earlier >= requested)
    if key in _LOWER_IS_SAFER:
        return bool((earlier or math.inf) <= (requested or math.inf))
    return key in _NEUTRAL_SETTINGS or earlier == requested
