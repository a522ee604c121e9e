"""Decode, gate and detect: from a file to its Frame. Pixels go no further than this."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError, cause_of
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.settings import LoadedModel
from streetveil.media.formats import blaming_the_file, open_picture
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.models.merging import merge
from streetveil.poses.embedded import embedded_pose
from streetveil.protos import records_pb2
from streetveil.protos.columns import FORMAT_VERSION, set_candidates
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, Frame, Source
from streetveil.storage.listing import path_of
from streetveil.storage.sources import digest_of, read_source, stamp_of
from streetveil.storage.work import WorkFolder


def examine_source(source: Source, model: LoadedModel, work: WorkFolder) -> Frame:
    """Uses the stored frame of the same content and model if there is one. A failure is a field of the result."""
    frame = Frame(format_version=FORMAT_VERSION, source=source, model_id=model.id)
    if source.status != STATUS_PENDING:
        return frame
    try:
        frame.source.stamp = source.stamp or stamp_of(path_of(source))
        data = read_source(path_of(source))
        frame.source.digest = digest_of(data)
        if stored := work.load_frame(model.id, frame.source.digest):
            stored.source.CopyFrom(frame.source)
            stored.reused = True
            return stored
        frame.MergeFrom(examine_bytes(data, model))
        try:
            work.store_frame(frame)
        except OSError as error:
            raise MediaError(f"cannot write to {work.root}: {cause_of(error)}") from error
    except Exception as error:
        frame.source.status, frame.source.cause = STATUS_FAILED, cause_of(error)
        del frame.pages[:]
    return frame


def examine_bytes(data: bytes, model: LoadedModel) -> Frame:
    picture = open_picture(data)
    return examine_pages(_blamed(picture.pages()), picture.metadata, model)


def examine_pages(pages: Iterable[Page], metadata: Metadata, model: LoadedModel) -> Frame:
    frame = Frame(format_version=FORMAT_VERSION, model_id=model.id)
    for page in pages:
        record = frame.pages.add(orientation=page.orientation, padded=page.is_padded)
        _examine_views(page.views(), record, metadata, model)
    if not frame.pages:
        raise MediaError("holds no pixels")
    first_page = frame.pages[0]
    frame.pose.CopyFrom(embedded_pose(metadata, first_page.width, first_page.height, first_page.wraps))
    return frame


def _examine_views(
    views: Iterable[NDArray[np.uint8]], record: records_pb2.Page, metadata: Metadata, model: LoadedModel
) -> None:
    found = []
    for rgb in views:
        record.height, record.width = rgb.shape[:2]
        record.wraps = record.wraps or metadata.detect_horizontal_wrap(rgb)
        sighting = model.finder(rgb, record.wraps)
        record.examined_share = max(record.examined_share, sighting.examined_share)
        found.append(sighting.candidates)
    joined = Candidates.join(found)
    if len(found) > 1:
        joined = merge(joined, np.zeros(len(joined), bool), record.width if record.wraps else None)
    set_candidates(record, joined)


def _blamed(pages: Iterator[Page]) -> Iterator[Page]:
    with blaming_the_file():
        yield from pages
