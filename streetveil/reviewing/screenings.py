"""The review queue of a screening. Its decisions are carried out by `streetveil release`."""

import json
import os

from streetveil.labels.pictures import has_single_page
from streetveil.media.formats import open_picture
from streetveil.redaction.policy import DEFAULT_GROW
from streetveil.reviewing.queues import Case, EditOptions, Item, Queue, pixels_of
from streetveil.screening.results import Results
from streetveil.screening.rule import REVIEW
from streetveil.screening.sheets import regions_of
from streetveil.storage.buckets import local_file, place_of
from streetveil.storage.journal import Entry
from streetveil.storage.logs import lines_with_offsets
from streetveil.storage.sources import read_source


class ScreeningQueue(Queue):
    usual_kind, classes, grow = "person", frozenset({"person"}), DEFAULT_GROW

    def __init__(self, results: Results) -> None:
        self._results, self._screened = results, results.screened()
        flagged = (
            (offset, json.loads(line))
            for offset, line in lines_with_offsets(results.records_path)
            if b'"sheet"' in line
        )
        super().__init__(results.work, [self._item(offset, one) for offset, one in flagged if one["triage"] == REVIEW])

    def _item(self, offset: int, record: Entry) -> Item:
        confidence = max((hit["conf"] for hit in self._screened.rule.identifiable(record)), default=1)
        path = os.path.join(self._screened.archive.root, record["file"])
        return Item(path, record["file"], record["sha256"], confidence, record["is_video"], offset)

    def case_of(self, item: Item) -> Case:
        with self._results.records_path.open("rb") as stream:
            stream.seek(item.offset)
            record = json.loads(stream.readline())
        regions = regions_of(self._screened.rule.people(record), record)
        last_page = max((*record.get("frames_processed", ()), *(region.page for region in regions)), default=0)
        return Case(
            regions,
            regions_of(self._screened.rule.identifiable(record), record),
            last_page + 1,
            [(record["width"], record["height"])],
            record["reason"],
        )

    def get_edit_options(self, item: Item) -> EditOptions:
        """`release` detects again in a video or multi-page still, so a region that was dropped would be destroyed."""
        rgb, path = pixels_of(item, 0), place_of(item.path)
        if not item.is_video:
            picture = open_picture(data := read_source(path))
            return EditOptions([picture.metadata.detect_horizontal_wrap(rgb)], has_single_page(data))
        from streetveil.video.index import read_index
        from streetveil.video.looks import look_at
        from streetveil.video.sampling import probe_page

        with local_file(path) as local_path:
            index = read_index(local_path)
            page = probe_page(local_path, index, look_at(local_path, index.stream))
        return EditOptions([page.wraps], can_drop_regions=False)

    def carry_out(self, item: Item) -> str:
        return "saved"
