"""Who can be identified, and so what becomes of a file. A record is MegaDetector's entry for it, with more fields."""

from dataclasses import dataclass

from streetveil.errors import UsageError
from streetveil.storage.journal import Entry

ANIMAL, PERSON, VEHICLE = "1", "2", "3"
RELEASE, REVIEW, FAILED = "release", "review", "failed"
USUAL_CONFIDENCE, MIN_CONFIDENCE = 0.2, 0.05
CONFIRMED_CONFIDENCE = 0.8
"""A detection from this confidence ends the classification of its image, and is never taken for background."""

# Our detector's box round a person of just the least height is often a little short of it.
SLACK = 1.25


@dataclass(frozen=True)
class Rule:
    confidence: float = USUAL_CONFIDENCE
    min_height_px: float = 80
    min_face_px: float = 10
    has_slack: bool = False

    def __post_init__(self) -> None:
        if not (MIN_CONFIDENCE <= self.confidence <= 1 and self.min_height_px >= 0 and self.min_face_px >= 0):
            raise UsageError("the confidence must be from 0.05 to 1, and the least sizes 0 or more")

    def people(self, record: Entry) -> list[Entry]:
        """Of any size."""
        return [
            one for one in record["detections"] or () if one["category"] == PERSON and one["conf"] >= self.confidence
        ]

    def identifiable(self, record: Entry) -> list[Entry]:
        """Best first."""
        found = (one for one in self.people(record) if self.is_large_enough(one, record))
        return sorted(found, key=lambda one: -one["conf"])

    def is_large_enough(self, detection: Entry, record: Entry) -> bool:
        return self.size_px(detection, record) >= self._least_px(detection)

    def find_embedded_hit(self, record: Entry) -> Entry | None:
        """Returns the first of the record's embedded images that shows an identifiable person."""
        return next((image for image in record.get("embedded", ()) if self.identifiable(image)), None)

    def describe_hidden_content(self, record: Entry) -> str:
        """Returns why content that a viewer does not show prevents a byte-for-byte release, or an empty string."""
        image = self.find_embedded_hit(record)
        reasons = (f"{self._describe_best_hit(image)} in {image['label']}" if image else "", record.get("unscreened"))
        return "; ".join(filter(None, reasons))

    def judge(self, record: Entry) -> tuple[str, str]:
        """The triage, and the reason for any but release."""
        if record["detections"] is None:
            return FAILED, record["failure"]
        if reason := "; ".join(filter(None, (self._describe_best_hit(record), self.describe_hidden_content(record)))):
            return REVIEW, reason
        if record.get("skips_frames"):
            return REVIEW, "frames were skipped under a stricter rule; run `screen` again with this rule"
        return (REVIEW, f"same burst as {record['burst']}") if "burst" in record else (RELEASE, "")

    def needs_examination(self, record: Entry) -> bool:
        """Whether the record's triage would rest on work that was skipped under the different rule that it states."""
        if record.get("rule") == self.serialise():
            return False
        hits = [hit for image in (record, *record.get("embedded", ())) for hit in self.identifiable(image)]
        return bool(record.get("skips_frames") or (hits and all(hit.get("unclassified") for hit in hits)))

    def serialise(self) -> list[float]:
        return [self.confidence, self.min_height_px, self.min_face_px]

    def _describe_best_hit(self, record: Entry) -> str:
        for hit in self.identifiable(record)[:1]:
            return f"{'face' if hit.get('face') else 'person'} of {self.size_px(hit, record)} px"
        return ""

    @staticmethod
    def size_px(detection: Entry, record: Entry) -> int:
        """A person's height, or a face's longer side. Boxes come as rounded fractions."""
        width, height = detection["bbox"][2] * record["width"], detection["bbox"][3] * record["height"]
        return int((max(width, height) if detection.get("face") else height) + 0.5)

    def _least_px(self, detection: Entry) -> float:
        return self.min_face_px if detection.get("face") else self.min_height_px / (SLACK if self.has_slack else 1)

    def __str__(self) -> str:
        faces = f" or a face of {self.min_face_px:g} px" if self.has_slack else ""
        return f"review for a person of {self.min_height_px:g} px{faces} at confidence {self.confidence:g}"
