"""Runs a spotter on all the image content of one file, and returns the fields of its record."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import MediaError, cause_of
from streetveil.media.formats import HEAD_BYTES, blaming_the_file, format_by_content, open_picture
from streetveil.poses.embedded import embedded_pose
from streetveil.screening.confirmation import MarginCache
from streetveil.screening.embedded_images import decode_embedded_images
from streetveil.screening.rule import Rule
from streetveil.screening.spotters import Spotter
from streetveil.storage.journal import Entry
from streetveil.storage.sources import digest_of

_TIME_TOLERANCE_S = 1e-3


@dataclass(frozen=True)
class Examiner:
    spotter: Spotter
    rule: Rule
    """Decides which work can be skipped. Records state it, and `Rule.needs_examination` compares it."""

    def examine_still(self, data: bytes, first_page: int = 0) -> Entry:
        """Examines the pages from `first_page`, and all embedded images."""
        picture, detections, sizes = open_picture(data), list[Entry](), [(0, 0)]
        # A JPEG has one page, so it is not decoded only to be skipped.
        has_pages = not first_page or format_by_content(data[:HEAD_BYTES]) != "JPEG"
        with blaming_the_file():
            for number, page in itertools.islice(enumerate(picture.pages() if has_pages else ()), first_page, None):
                for rgb in page.views():
                    sizes.append(rgb.shape[1::-1])
                    entries = self.spotter(rgb, picture.metadata.detect_horizontal_wrap(rgb), self.rule)
                    detections += [entry | {"page": number} for entry in entries] if number else entries
        width, height = map(max, zip(*sizes, strict=True))
        record: Entry = {"width": width, "height": height, "detections": detections}
        if not first_page:
            if not width:
                raise MediaError("holds no pixels")
            record["sha256"] = digest_of(data)
            if (pose := embedded_pose(picture.metadata, width, height)).HasField("time_s"):
                record |= {"captured_s": pose.time_s, "camera": pose.camera}
        return self._add_embedded_images(record, data)

    def examine_video(self, path: Path, interval_s: float, cleared_frames: Collection[int] = ()) -> Entry:
        """Examines a frame every `interval_s`, and every other frame that differs from the last one examined.

        For half an interval after a frame with an identifiable person, no frame is examined: the file needs review
        anyway, and trimming assumes that the person stays for a whole interval.

        Args:
            path: A local file.
            interval_s: The longest time between examined frames.
            cleared_frames: The numbers of frames that another detector has examined.
        """
        from streetveil.screening.video_contents import decode_main_frames
        from streetveil.video.decoding import HIDDEN
        from streetveil.video.index import read_index
        from streetveil.video.looks import look_at
        from streetveil.video.pixels import upright_rgb
        from streetveil.video.sampling import probe_page
        from streetveil.video.similarity import compute_frame_signature, is_frame_similar

        index = read_index(path)
        page, times_s = probe_page(path, index, look_at(path, index.stream)), index.seconds().tolist()
        record: Entry = {
            "width": page.width,
            "height": page.height,
            "frame_rate": round(index.rate, 3),
            "frames_processed": [],
            "duration_s": round(times_s[-1], 3),
            "interval_s": interval_s,
            "detections": [],
        }
        reference, cache, next_sample_s, resume_s = None, MarginCache(), -math.inf, -math.inf
        for number, frame in decode_main_frames(path, index):
            if number == HIDDEN:
                continue
            if (time_s := times_s[number]) < resume_s:
                record["skips_frames"] = True
                continue
            signature = compute_frame_signature(frame)
            if time_s >= next_sample_s:
                cache, next_sample_s = MarginCache(), time_s + interval_s - _TIME_TOLERANCE_S
            elif reference and is_frame_similar(signature, reference):
                continue
            reference = signature
            if number in cleared_frames:
                continue
            detections = self.spotter(upright_rgb(frame, page), page.wraps, self.rule, cache)
            record["frames_processed"].append(number)
            position = {"frame_number": number, "time_s": round(time_s, 3)}
            record["detections"] += [_omit_patch(detection) | position for detection in detections]
            if self.rule.identifiable(record | {"detections": detections}):
                resume_s = time_s + interval_s / 2
        return self._add_embedded_images(record, path)

    def _add_embedded_images(self, record: Entry, source: bytes | Path) -> Entry:
        """Adds the embedded images that have detections, or the reason why some cannot be decoded."""
        labels_with_hits = set[str]()
        try:
            for index, (label, rgb) in enumerate(decode_embedded_images(source)):
                if label in labels_with_hits:
                    record["skips_frames"] = True
                elif detections := list(map(_omit_patch, self.spotter(rgb, False, self.rule))):
                    height, width = rgb.shape[:2]
                    image = {"label": label, "index": index, "width": width, "height": height, "detections": detections}
                    record.setdefault("embedded", []).append(image)
                    if self.rule.identifiable(image):
                        labels_with_hits.add(label)
        except MediaError as error:
            record["unscreened"] = f"embedded content cannot be examined: {cause_of(error)}"
        return record | {"rule": self.rule.serialise()}


def is_fully_examined(record: Entry) -> bool:
    """False for imported detections and for records of version 0.4.0, which cover first pages and sampled frames."""
    return "rule" in record


def _omit_patch(detection: Entry) -> Entry:
    return {key: value for key, value in detection.items() if key != "patch"}
