"""The ways to score one file. Each is a value that travels to workers, and gives an entry for the journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import MediaError
from streetveil.evaluation.scoring import match_detections, score_frame, score_output
from streetveil.evaluation.shadow import compare
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.examining import examine_source
from streetveil.jobs.settings import ModelChoice
from streetveil.jobs.steps import Steps
from streetveil.labelling.surveying import survey
from streetveil.labels.pictures import labelled_rgb, read_rgb
from streetveil.labels.truth import LabelledImage
from streetveil.protos.columns import set_candidates
from streetveil.protos.records_pb2 import STATUS_FAILED, Frame, Source
from streetveil.redaction.policy import Policy
from streetveil.storage.journal import Entry
from streetveil.storage.listing import path_of
from streetveil.storage.work import WorkFolder


@dataclass(frozen=True)
class ScoreModel:
    images: Sequence[LabelledImage]
    """By the index of their sources."""
    kinds: tuple[str, ...]
    skips_unlabelled_kinds: bool = False
    """Saves time where the area of a class is not needed on the images that were not labelled for it."""

    def __call__(self, source: Source, steps: Steps) -> Entry:
        image = self.images[source.index]
        rgb, kinds = labelled_rgb(image), image.sought & set(self.kinds) if self.skips_unlabelled_kinds else self.kinds
        return score_frame(image, rgb, examined(source, steps.model, steps.work), steps.policy, kinds)


@dataclass(frozen=True)
class MatchDetections:
    """A cheaper ScoreModel, which rasterises no region."""

    images: Sequence[LabelledImage]
    kinds: tuple[str, ...]

    def __call__(self, source: Source, steps: Steps) -> Entry:
        return match_detections(self.images[source.index], examined(source, steps.model, steps.work), self.kinds)


@dataclass(frozen=True)
class ScoreOutput:
    images: Sequence[LabelledImage]
    outputs: Sequence[Path | None]

    def __call__(self, source: Source, steps: Steps) -> Entry:
        image = self.images[source.index]
        return score_output(image, labelled_rgb(image), self.outputs[source.index])


@dataclass(frozen=True)
class ScoreShadow:
    model: ModelChoice
    policy: Policy

    def __call__(self, source: Source, steps: Steps) -> Entry:
        frames = {
            "model": examined(source, steps.model, steps.work),
            "shadow": examined(source, self.model, steps.work),
        }
        return compare(frames, {"model": steps.policy, "shadow": self.policy})


@dataclass(frozen=True)
class Survey:
    tile_px: int

    def __call__(self, source: Source, steps: Steps) -> Entry:
        """Also gives the frame with its pose, for linking, and without its candidates."""
        frame = examined(source, steps.model, steps.work)
        steps.locator.settle(frame)
        entry = survey(frame, read_rgb(path_of(source)), steps.policy, self.tile_px)
        for page in frame.pages:
            set_candidates(page, Candidates.join([]))
        return entry | {"frame": frame.SerializeToString().hex()}


def examined(source: Source, model: ModelChoice, work: WorkFolder) -> Frame:
    frame = examine_source(source, model.load(), work)
    if frame.source.status == STATUS_FAILED:
        raise MediaError(frame.source.cause)
    return frame
