"""Videos, whose pieces spread over the workers twice. Only numbers of frames and packets are shuffled."""

from collections.abc import Iterable
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection

from streetveil.jobs.videos.steps import VideoSteps
from streetveil.protos.records_pb2 import Piece, Source
from streetveil.transforms.counting import count, count_receipt

Gathered = tuple[int, Iterable[Piece]]


@dataclass
class TrackVideos(beam.PTransform):  # type: ignore[type-arg]
    """Sources in; each video's pieces out, together, with its boxes in the work folder."""

    steps: VideoSteps

    def expand(self, sources: PCollection[Source]) -> PCollection[list[Piece]]:
        return (  # type: ignore[no-any-return]
            sources
            | "Split at keyframes" >> beam.FlatMap(self.steps.split)
            | "Spread" >> beam.Reshuffle()
            | "Decode and detect" >> beam.Map(_examine, self.steps)
            | "Gather" >> beam.GroupByKey()
            | "Track" >> beam.Map(_track, self.steps)
        )


@dataclass
class RedactVideos(beam.PTransform):  # type: ignore[type-arg]
    steps: VideoSteps

    def expand(self, videos: PCollection[list[Piece]]) -> PCollection[int]:
        return (  # type: ignore[no-any-return]
            videos
            | "Pieces" >> beam.FlatMap()
            | "Spread" >> beam.Reshuffle()
            | "Paint and encode" >> beam.Map(_render, self.steps)
            | "Gather" >> beam.GroupByKey()
            | "Join and publish" >> beam.Map(_publish, self.steps)
        )


@dataclass
class RecordTracks(beam.PTransform):  # type: ignore[type-arg]
    steps: VideoSteps

    def expand(self, videos: PCollection[list[Piece]]) -> PCollection[int]:
        return videos | "Journal" >> beam.Map(_record, self.steps)  # type: ignore[no-any-return]


def _examine(piece: Piece, steps: VideoSteps) -> tuple[int, Piece]:
    count(video_pieces=int(piece.HasField("stretch")))
    return piece.receipt.plan.frame.source.index, steps.examine(piece)


def _track(video: Gathered, steps: VideoSteps) -> list[Piece]:
    return steps.track(video[1])


def _render(piece: Piece, steps: VideoSteps) -> tuple[int, Piece]:
    return piece.receipt.plan.frame.source.index, steps.render(piece)


def _publish(video: Gathered, steps: VideoSteps) -> int:
    count_receipt(receipt := steps.publish(video[1]))
    return receipt.plan.frame.source.shard


def _record(pieces: list[Piece], steps: VideoSteps) -> int:
    return steps.record_tracks(pieces).plan.frame.source.shard
