"""The allow-list of container and stream tags: time, position, camera and licence credit."""

import datetime
import re
from collections.abc import Iterable, Mapping

from av.container import InputContainer
from av.stream import Stream

_APPLE = "com.apple.quicktime"
_CREDIT_TAGS = {"copyright", "license", f"{_APPLE}.copyright"}
_START_TIME_TAGS = {"creation_time", "date", "date_recorded", f"{_APPLE}.creationdate"}
_FILE_TAGS = {
    *_CREDIT_TAGS,
    *_START_TIME_TAGS,
    *("location", "make", "maker", "model", "firmware"),
    *(f"{_APPLE}.{name}" for name in ("location.iso6709", "location.accuracy.horizontal", "make", "model", "software")),
    *(f"{_APPLE}.camera.{name}" for name in ("lens_model", "focal_length.35mm_equivalent")),
    *(f"com.android.{name}" for name in ("manufacturer", "model", "version", "capture.fps")),
    "com.samsung.android.utc_offset",
}
_STREAM_TAGS = {"creation_time", "language", "timecode", "stereo_mode"}
# They describe the file and not the recording, and the muxer writes its own.
_MUXER_TAGS = {
    *("major_brand", "minor_version", "compatible_brands", "vendor_id", "handler_name"),
    *("encoder", "software", "duration", "language"),
}
_MAX_TAG_LENGTH, _MAX_CREDIT_LENGTH = 128, 2000
_LANGUAGE_SUFFIX = re.compile(r"-[a-z]{3}$")
_DATE_ONLY_LENGTH = len("2026-05-04")


def select_file_tags(tags: Mapping[str, str], offset_s: float) -> dict[str, str]:
    """Returns the allowed container tags for an output that starts `offset_s` into the source."""
    return _select_tags(tags, _FILE_TAGS, offset_s)


def select_stream_tags(stream: Stream, offset_s: float) -> dict[str, str]:
    """Returns the allowed tags of `stream`. Readers of telemetry find its track by `handler_name`."""
    return _select_tags(
        stream.metadata, _STREAM_TAGS | ({"handler_name"} if stream.type == "data" else set()), offset_s
    )


def list_removed_tags(source: InputContainer, kept_streams: Iterable[Stream], output: InputContainer) -> list[str]:
    """Returns the names of the source's tags that `output` lacks, whether the allow-list or the muxer dropped them."""
    source_names = _collect_tag_names([source, *kept_streams])
    return sorted(source_names - _collect_tag_names([output, *output.streams]) - _MUXER_TAGS)


def _collect_tag_names(owners: Iterable[InputContainer | Stream]) -> set[str]:
    return {_normalize_tag_name(name) for owner in owners for name, value in owner.metadata.items() if value}


def _normalize_tag_name(name: str) -> str:
    """Matroska writes names in capitals, and FFmpeg appends a value's language, as in `copyright-eng`."""
    return _LANGUAGE_SUFFIX.sub("", name.lower())


def _select_tags(tags: Mapping[str, str], allowed_names: set[str], offset_s: float) -> dict[str, str]:
    """PyAV decodes bytes that are not UTF-8 as surrogates and encodes them back, so such values are copied exactly."""
    selected = {}
    for name, value in tags.items():
        key = name.lower()
        if key not in _CREDIT_TAGS:
            # FFmpeg joins the values of a tag that an MP4 holds twice, and then fails to parse the result.
            value = value.partition(";")[0]
        if key not in allowed_names or len(value) > (_MAX_CREDIT_LENGTH if key in _CREDIT_TAGS else _MAX_TAG_LENGTH):
            continue
        if offset_s and key in _START_TIME_TAGS:
            value = _shift_timestamp(value, offset_s)
        if value and not (offset_s and key == "timecode"):
            selected[name] = value
    return selected


def _shift_timestamp(timestamp: str, offset_s: float) -> str:
    """Returns an empty string for a time that is not ISO 8601, since it would be wrong for the output."""
    if len(timestamp) <= _DATE_ONLY_LENGTH:
        return timestamp
    try:
        shifted = datetime.datetime.fromisoformat(timestamp) + datetime.timedelta(seconds=offset_s)
    except ValueError, OverflowError:
        return ""
    return shifted.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if timestamp.endswith("Z") else "%Y-%m-%dT%H:%M:%S%z")
