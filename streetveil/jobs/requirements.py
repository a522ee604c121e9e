"""What one file must satisfy: this run's settings, plus what people requested for that file in earlier runs."""

import json
import os
from dataclasses import replace
from pathlib import Path

from streetveil.protos.records_pb2 import (
    REASON_REVIEWER,
    STATUS_PENDING,
    STATUS_REMOVED,
    Frame,
    Plan,
    Receipt,
    Requirements,
    Source,
)
from streetveil.redaction.carrying import carry_over, get_fixed_specs, select_retained_specs
from streetveil.redaction.planning import input_name, plan_frame
from streetveil.redaction.policy import FixedRegion, Policy
from streetveil.storage.listing import path_of
from streetveil.storage.sources import digest_of_file
from streetveil.storage.work import WorkFolder
from streetveil.video.options import VideoOptions


def resolve_requirements(
    source: Source, earlier: Receipt | None, work: WorkFolder, policy: Policy, options: VideoOptions | None = None
) -> None:
    """Sets `source.requirements`.

    Args:
        earlier: The last receipt stored under the source's output name, even if its output was withdrawn.
        options: Given for a video only.
    """
    name = input_name(source)
    requested, withdrawn, keep = (
        [region for region in regions if region.applies_to(name)]
        for regions in (policy.always, policy.withdrawn, policy.keep)
    )
    earlier_plan = earlier.plan if earlier else Plan()
    earlier_specs = get_fixed_specs(earlier_plan)
    is_same_content = earlier_plan.frame.source.digest == source.digest
    if source.digest and not is_same_content:
        earlier_specs += _load_specs_by_content(source, work)
    settings = replace(policy, always=(), keep=tuple(keep)).serialise() | (options.serialise() if options else {})
    had_review_edits = earlier_plan.frame.source.status == STATUS_REMOVED or any(
        region.reason == REASON_REVIEWER for region in earlier_plan.regions
    )
    source.requirements.CopyFrom(
        Requirements(
            requested_regions=[region.format_sides() for region in requested],
            retained_regions=select_retained_specs(earlier_specs, [*requested, *withdrawn], earlier_plan.frame.pages),
            is_decision_stale=earlier_plan.frame.source.requirements.is_decision_stale
            or bool(had_review_edits and source.digest and not is_same_content),
            settings=json.dumps(settings, separators=(",", ":")),
        )
    )


def get_file_policy(policy: Policy, source: Source) -> Policy:
    """Returns `policy` with the retained regions of `source`."""
    specs = source.requirements.retained_regions
    return replace(policy, always=(*policy.always, *map(FixedRegion.parse_sides, specs))) if specs else policy


def restore_regions(
    plan: Plan, earlier: Receipt | None, work: WorkFolder, policy: Policy, keeps_all: bool = False
) -> None:
    """Adds to a still's `plan` the regions of earlier runs that must stay. `keeps_all` is for backfills."""
    source = plan.frame.source
    resolve_requirements(source, earlier, work, policy)
    if source.status == STATUS_PENDING and (specs := source.requirements.retained_regions):
        retained_policy = replace(policy, always=tuple(map(FixedRegion.parse_sides, specs)), keep=())
        retained = plan_frame(Frame(source=source, pages=plan.frame.pages), retained_policy)
        plan.regions.extend(retained.regions)
        if cause := retained.frame.source.cause:
            source.status = retained.frame.source.status
            source.cause = f"{cause}; earlier runs set {' and '.join(specs)}, which --withdraw-region removes"
    if earlier and source.status == STATUS_PENDING:
        carry_over(plan, earlier.plan, policy, keeps_all)


def index_fixed_regions(plan: Plan, earlier: Receipt | None, work: WorkFolder) -> None:
    """Stores the always-redact regions of `plan` by content digest, so that they follow a renamed source."""
    source, specs = plan.frame.source, get_fixed_specs(plan)
    earlier_plan = earlier.plan if earlier else Plan()
    earlier_source, earlier_specs = earlier_plan.frame.source, get_fixed_specs(earlier_plan)
    if (specs, source.path, source.digest) == (earlier_specs, earlier_source.path, earlier_source.digest):
        return
    if specs or earlier_specs:
        record = Source(path=source.path, digest=source.digest, requirements=Requirements(retained_regions=specs))
        work.store_fixed_regions(record)


def migrate_fixed_regions(work: WorkFolder, output_directory: Path) -> None:
    """Indexes the receipts of release 0.4.0, which had no such index. Runs once for each work directory."""
    if not work.fixed_regions_marker.is_file():
        for receipt in work.read_receipts(output_directory):
            index_fixed_regions(receipt.plan, None, work)
        work.mark_fixed_regions_indexed()


def _load_specs_by_content(source: Source, work: WorkFolder) -> list[str]:
    """Returns the regions stored for this content, unless they belong to a copy of it that still exists."""
    if not (record := work.load_fixed_regions(source.digest)):
        return []
    is_copy = os.path.realpath(record.path) != os.path.realpath(source.path) and (
        digest_of_file(path_of(record)) == source.digest
    )
    return [] if is_copy else list(record.requirements.retained_regions)
