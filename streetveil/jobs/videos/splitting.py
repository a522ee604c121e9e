"""The first step: checks a video, and cuts the work on it into pieces."""

from dataclasses import replace
from pathlib import Path

from streetveil.errors import MediaError, cause_of
from streetveil.jobs.publishing import check_replaceable, is_current, target_of
from streetveil.jobs.requirements import get_file_policy, resolve_requirements
from streetveil.jobs.videos.copies import file_of
from streetveil.jobs.videos.streams import build_pieces
from streetveil.protos.columns import FORMAT_VERSION
from streetveil.protos.records_pb2 import Film, Frame, Piece, Receipt, Stretch
from streetveil.redaction.planning import input_name, plan_frame
from streetveil.redaction.policy import FixedRegion, Policy
from streetveil.redaction.rendering import RENDERER_VERSION
from streetveil.serialisation import compute_json_sha256
from streetveil.storage.listing import path_of
from streetveil.storage.sources import digest_of_file, stamp_of
from streetveil.storage.work import WorkFolder
from streetveil.video.containers import container_of
from streetveil.video.encoders import choose_encoder
from streetveil.video.index import Index, read_indexes
from streetveil.video.looks import Look, look_at
from streetveil.video.options import VideoOptions
from streetveil.video.sampling import probe_page

VIDEO_METHOD_VERSION = 2
"""Raise it whenever the same candidates would give another video, so that published ones are made again."""

_SAME_TIME_S = 1e-6


def split(receipt: Receipt, policy: Policy, options: VideoOptions, work: WorkFolder, out: Path | None) -> list[Piece]:
    """Fills in the receipt. Gives no pieces if the output is already right."""
    video, path = receipt.plan.frame, file_of(receipt.plan.frame.source)
    try:
        container_of(path)
        video.source.stamp = video.source.stamp or stamp_of(path_of(video.source))
        video.source.digest = digest_of_file(path) or ""
    except OSError as error:
        raise MediaError(f"cannot read it: {cause_of(error)}") from error
    decision = work.load_decision(video.source.digest) if out else None
    earlier = work.load_last_receipt(out, video.source.name) if out else None
    if out:
        resolve_requirements(video.source, earlier, work, policy, options)
    receipt.recipe_digest = _recipe_digest(video, policy, options, decision.time if decision else "")
    is_due = earlier and not decision and earlier.plan.priority >= policy.hold_from
    if out and earlier and not is_due and is_current(receipt, earlier, target_of(receipt, out)):
        earlier.plan.frame.source.CopyFrom(video.source)
        receipt.CopyFrom(earlier)
        receipt.unchanged = receipt.plan.frame.reused = True
        return []
    if out:
        check_replaceable(target_of(receipt, out), receipt, earlier)

    stretches = _describe_streams(video, path, options)
    video.format_version = FORMAT_VERSION
    # A fixed region that misses the picture is better known now than after the detector's pass.
    if cause := plan_frame(video, get_file_policy(policy, video.source)).frame.source.cause:
        raise MediaError(cause)
    return build_pieces(receipt, stretches)


def _describe_streams(video: Frame, path: Path, options: VideoOptions) -> list[Stretch]:
    """Gives `video` a page and a film for each video stream, and returns the stretches of all of them."""
    stretches, frame_offset, start_s = list[Stretch](), 0, options.start_s
    for index in read_indexes(path):
        seconds, is_main = index.seconds(), not stretches
        first, stop = seconds[:-1].searchsorted([start_s - _SAME_TIME_S, options.end_s - _SAME_TIME_S]).tolist()
        first = first if start_s else 0
        if is_main and first == stop:
            raise MediaError(f"no frame lies in the times given: it runs from {seconds[0]:.3f} to {seconds[-1]:.3f} s")
        if is_main and first:
            # The output starts with this frame, so no other stream may start earlier.
            start_s = seconds[first]
        if first < stop:
            stream, look = video if is_main else video.extra_streams.add(), look_at(path, index.stream)
            stream.pages.append(probe_page(path, index, look))
            stream.film.CopyFrom(_build_film(index, look, range(first, stop), frame_offset, options))
            stretches += index.stretches(first, stop, frame_offset)
            if index.orphans:
                video.film.dropped.append(f"frames at its start that nothing can decode ({index.orphans})")
        frame_offset += index.frames
    return stretches


def _build_film(index: Index, look: Look, frames: range, frame_offset: int, options: VideoOptions) -> Film:
    return Film(
        frames=index.frames,
        frame_offset=frame_offset,
        first=frame_offset + frames.start,
        stop=frame_offset + frames.stop,
        every=options.every,
        rate=index.rate,
        stream=index.stream,
        codec=index.codec,
        encoder=choose_encoder(options.encoder, options.quality, index.container, index.codec, look),
        is_copyable=index.is_plain
        and not look.hides_pixels
        and index.packets_of(frames.start, frames.stop) is not None,
    )


def _recipe_digest(video: Frame, policy: Policy, options: VideoOptions, decided: str) -> str:
    """Known before any work, unlike a still's, which comes from its regions."""
    name = input_name(video.source)
    keep = tuple(region for region in policy.keep if region.applies_to(name))
    # A region gives the same digest whether this run requests it or retains it.
    specs = sorted(
        region.format_sides() for region in get_file_policy(policy, video.source).always if region.applies_to(name)
    )
    policy = replace(policy, always=tuple(map(FixedRegion.parse_sides, specs)), keep=keep, camera_yaw_deg=0)
    return compute_json_sha256(
        {
            "renderer_version": RENDERER_VERSION,
            "video_method_version": VIDEO_METHOD_VERSION,
            "source_sha256": video.source.digest,
            "model_id": video.model_id,
            "policy": policy.serialise(),
            "options": options.serialise(),
            "decision_time": decided,
        }
    )
