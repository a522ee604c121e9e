"""Skips the orientation estimate on video frames that have the layout of a recent upright frame."""

from dataclasses import replace

from av.video.frame import VideoFrame

from streetveil.models.finder import Finder
from streetveil.protos.records_pb2 import Page
from streetveil.tracking.motion import Grey, measure_layout_change
from streetveil.video.pixels import upright_rgb

PROBE_INTERVAL_FRAMES = 10
# After an inconclusive probe each frame is estimated on its own, so further probes are mostly wasted.
_RETRY_INTERVAL_FRAMES = 60
# A quarter or half turn of a real frame measures 0.75 to 0.95.
_MAX_LAYOUT_CHANGE = 0.5


class FinderSelector:
    """Holds the state of one piece."""

    def __init__(self, finder: Finder, page: Page) -> None:
        self._finder, self._page = finder, page
        self._upright_finder = replace(finder, estimates_orientation=False)
        self._upright_grey: Grey | None = None
        self._next_probe_number = 0

    def select_finder(self, number: int, frame: VideoFrame, grey: Grey) -> Finder:
        """Takes the frames in order. `grey` is the frame's `small_grey`."""
        if number >= self._next_probe_number:
            is_upright = self._finder.confirm_upright(upright_rgb(frame, self._page), self._page.wraps)
            self._upright_grey = grey if is_upright else None
            self._next_probe_number = number + (PROBE_INTERVAL_FRAMES if is_upright else _RETRY_INTERVAL_FRAMES)
        if self._upright_grey is None or measure_layout_change(self._upright_grey, grey) > _MAX_LAYOUT_CHANGE:
            return self._finder
        return self._upright_finder
