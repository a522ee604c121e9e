"""The redaction sink: from a Plan to a published file and its Receipt."""

import contextlib
import datetime
import math
import os
from collections.abc import Callable
from pathlib import Path

from streetveil.errors import MediaError, cause_of, printable
from streetveil.jobs.recovery import get_recorded_digests, recover_earlier_output
from streetveil.jobs.requirements import index_fixed_regions, restore_regions
from streetveil.media.formats import format_by_content
from streetveil.media.planes import CELL
from streetveil.protos.columns import FORMAT_VERSION
from streetveil.protos.records_pb2 import (
    STATUS_FAILED,
    STATUS_HELD,
    STATUS_PENDING,
    STATUS_PUBLISHED,
    STATUS_REMOVED,
    STATUS_SKIPPED,
    Plan,
    Receipt,
    Source,
)
from streetveil.redaction.deciding import decide
from streetveil.redaction.policy import Policy
from streetveil.redaction.rendering import added_area_shares, area_share, recipe_digest, render_and_list_dropped
from streetveil.storage.atomic import move_whole, partial_file
from streetveil.storage.buckets import BucketPath
from streetveil.storage.listing import name_of, path_of
from streetveil.storage.ownership import verify_ownership
from streetveil.storage.sources import digest_of, digest_of_file, read_source, stamp_of
from streetveil.storage.work import WorkFolder


def publish(plan: Plan, out: Path, work: WorkFolder, policy: Policy) -> Receipt:
    plan, earlier = Plan.FromString(plan.SerializeToString()), None
    source = plan.frame.source
    try:
        if source.status != STATUS_SKIPPED:
            earlier = work.load_last_receipt(out, source.name)
            restore_regions(plan, earlier, work, policy)
    except OSError as error:
        source.status, source.cause = STATUS_FAILED, cause_of(error)
    return publish_decided(plan, earlier, out, work, policy.hold_from)


def publish_decided(
    plan: Plan, earlier: Receipt | None, out: Path, work: WorkFolder, hold_from: float = math.inf
) -> Receipt:
    """With its reviewer's decision laid over the plan."""
    receipt = Receipt(format_version=FORMAT_VERSION, plan=plan)
    source = receipt.plan.frame.source
    try:
        if source.status == STATUS_PENDING:
            decide(receipt.plan, work.load_decision(source.digest), hold_from)
    except MediaError as error:
        source.status, source.cause = STATUS_FAILED, cause_of(error)
    return settle(receipt, earlier, out, work, lambda: _make_still(receipt, earlier, out, work), hold_from)


def settle(
    receipt: Receipt, earlier: Receipt | None, out: Path, work: WorkFolder, make: Callable[[], None], hold_from: float
) -> Receipt:
    """Publishes, holds or removes one file according to its status. A failure is a field of the result.

    Args:
        earlier: The last receipt stored under the same name.
        make: Writes the output and stores `receipt`.
        hold_from: The priority from which this run holds an undecided file.
    """
    source = receipt.plan.frame.source
    receipt.time = receipt.time or datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    # A video's plan has one region for each track, which does not tell what each frame needs.
    is_planned = source.status == STATUS_PENDING and not source.is_video
    try:
        if source.status in (STATUS_PENDING, STATUS_HELD, STATUS_REMOVED):
            index_fixed_regions(receipt.plan, earlier, work)
            if source.status == STATUS_PENDING:
                source.status = STATUS_PUBLISHED
                make()
            else:
                _unpublish(receipt, earlier, out, work)
            return receipt
    except Exception as error:
        source.status, source.cause = STATUS_FAILED, cause_of(error)
        if isinstance(error, OSError) and not isinstance(error, MediaError):
            source.cause = printable(f"cannot write {out / name_of(source)}: {source.cause}")
    target = out / name_of(source)
    if earlier and _is_same_source(earlier.plan.frame.source, source) and _stays_inside(target, out):
        recover_earlier_output(receipt, earlier, target, out, work, is_planned, hold_from)
    return receipt


def _unpublish(receipt: Receipt, earlier: Receipt | None, out: Path, work: WorkFolder) -> None:
    """Takes the output of a held or removed file out of `out`, and stores its receipt for the review page."""
    source, target = receipt.plan.frame.source, target_of(receipt, out)
    if digest := check_replaceable(target, receipt, earlier):
        if earlier and earlier.plan.frame.source.digest == source.digest:
            target.unlink()
        else:
            # The source has changed, so this output can't be rendered again.
            work.withdraw_output(target, digest, source.name)
    work.store_receipt(out, receipt)


def target_of(receipt: Receipt, out: Path) -> Path:
    target = out / name_of(receipt.plan.frame.source)
    if not _stays_inside(target, out):
        raise MediaError(f"{target} leads out of the output folder through a link")
    return target


def is_current(receipt: Receipt, earlier: Receipt, target: Path) -> bool:
    """Whether the output is still what the same recipe made."""
    return earlier.recipe_digest == receipt.recipe_digest and earlier.output_digest == digest_of_file(target)


def keep_current(receipt: Receipt, out: Path, work: WorkFolder) -> None:
    # Only its details can be out of date, so a full disk is no reason to withdraw a right output.
    with contextlib.suppress(OSError):
        work.store_receipt(out, receipt)


def put_in_place(finished: Path, receipt: Receipt, earlier: Receipt | None, out: Path, work: WorkFolder) -> None:
    receipt.output_stamp = stamp_of(finished)
    _account_for(receipt, earlier, out, work)
    move_whole(finished, out / name_of(receipt.plan.frame.source))


def _account_for(receipt: Receipt, earlier: Receipt | None, out: Path, work: WorkFolder) -> None:
    # The receipt is stored first and names both digests, so a killed run never leaves an output without a record.
    receipt.replaced_digest = check_replaceable(target_of(receipt, out), receipt, earlier) or ""
    work.store_receipt(out, receipt)


def check_unchanged(source: Source, digest: str | None) -> None:
    if digest != source.digest:
        raise MediaError("it changed while it was being processed; run again")


def _make_still(receipt: Receipt, earlier: Receipt | None, out: Path, work: WorkFolder) -> None:
    plan, source, target = receipt.plan, receipt.plan.frame.source, target_of(receipt, out)
    receipt.recipe_digest = recipe_digest(plan)
    if earlier and is_current(receipt, earlier, target):
        receipt.output_digest, receipt.unchanged = earlier.output_digest, True
        receipt.output_stamp = earlier.output_stamp
        if earlier.plan.frame.model_id == plan.frame.model_id:
            receipt.time = earlier.time or receipt.time
        receipt.area, receipt.replaced_area = earlier.area, earlier.replaced_area
        receipt.dropped[:] = earlier.dropped
        receipt.promoted_area, receipt.fallback_area = added_area_shares(plan, receipt.area)
        keep_current(receipt, out, work)
        return

    data = read_source(path_of(source))
    check_unchanged(source, digest_of(data))
    output, receipt.dropped[:] = render_and_list_dropped(data, plan)
    receipt.output_digest, receipt.area = digest_of(output), area_share(plan)
    receipt.replaced_area = area_share(plan, CELL) if format_by_content(data[:4]) == "JPEG" else receipt.area
    receipt.promoted_area, receipt.fallback_area = added_area_shares(plan, receipt.area)
    if isinstance(target, BucketPath):
        _account_for(receipt, earlier, out, work)
        _upload(target, output, source)
        return
    with partial_file(work.staging) as finished:
        finished.write_bytes(output)
        put_in_place(finished, receipt, earlier, out, work)


def _upload(target: BucketPath, output: bytes, source: Source) -> None:
    """What is the same as its source is copied on the server, if that is still the generation which was read."""
    if isinstance(original := path_of(source), BucketPath) and source.stamp and digest_of(output) == source.digest:
        with contextlib.suppress(OSError):
            return target.copy_from(original, int(source.stamp.split()[1]), source.digest)
    target.upload(output)


def _is_same_source(source: Source, other: Source) -> bool:
    """A source may be edited in place, or moved with its content unchanged."""
    has_same_content = bool(source.digest) and source.digest == other.digest
    return has_same_content or os.path.realpath(source.path) == os.path.realpath(other.path)


def _stays_inside(target: Path, out: Path) -> bool:
    return Path(os.path.realpath(target.parent)).is_relative_to(os.path.realpath(out))


def check_replaceable(target: Path, receipt: Receipt, earlier: Receipt | None) -> str | None:
    """Returns the SHA-256 of `target`, or None if it does not exist.

    Raises:
        MediaError: `target` is neither the new output nor an unmodified earlier output of the same source.
    """
    digest = verify_ownership(target, get_recorded_digests(earlier), receipt.output_digest)
    if earlier and digest and digest != receipt.output_digest:
        earlier_source = earlier.plan.frame.source
        if not _is_same_source(earlier_source, receipt.plan.frame.source):
            advice = "move it away or choose another output"
            raise MediaError(f"{target} was made from another file, {path_of(earlier_source)}; {advice}")
    return digest
