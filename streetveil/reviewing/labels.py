"""Decisions as training labels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streetveil.geometry.boxes import grown
from streetveil.labels.truth import Label, LabelledImage
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import VERDICT_REDACT, VERDICT_REMOVE, Decision
from streetveil.reviewing.queues import Queue

_SURE_SCORE = 0.5


def labelled_images(queue: Queue) -> Iterator[LabelledImage]:
    """Of the stills that were gone through. A file that was removed may have been dismissed at a glance."""
    for item in {item.digest: item for item in queue.items if item.digest in queue.decided}.values():
        decision = queue.work.load_decision(item.digest)
        if decision and decision.verdict != VERDICT_REMOVE and not item.is_video:
            yield LabelledImage(
                item.name,
                None,
                list(_labels(decision, queue.grow, queue.usual_kind)),
                {},
                queue.classes,
                Path(item.path),
            )


def _labels(decision: Decision, grow: float, usual_kind: str) -> Iterator[Label]:
    """Leaving a faint region is no claim that it is right, and a released person may only be unrecognisable."""
    is_redacted = decision.verdict == VERDICT_REDACT
    left = [region for region in decision.confirmed if not region.page and (is_redacted or usual_kind == "person")]
    for region, box in zip(left, grown(shapes_of(left).boxes, 1 / (1 + grow) - 1, -np.inf).tolist(), strict=True):
        yield Label(region.kind, tuple(box), not is_redacted or region.score < _SURE_SCORE, {"drawn_by": "model"})
    for region in decision.added if is_redacted else ():
        if not region.page:
            yield Label(
                region.kind, (region.left, region.top, region.right, region.bottom), attributes={"drawn_by": "reviewer"}
            )
