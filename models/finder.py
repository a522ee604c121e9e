"""Detects in one image and in its rotated and reprojected views, and adds masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import pieces_in_picture, sides
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import FACE, PLATE
from streetveil.models import orientation, poles
from streetveil.models.circles import image_circles
from streetveil.models.detector import Detector, Sighting
from streetveil.models.masker import Masker
from streetveil.models.merging import merge
from streetveil.models.turning import View, build_lens_views, rotate_image, unrotate_candidates

LENSES = ("auto", "fisheye", "plain")

_MAX_TURNED_PLATE_FRACTION = 0.2
_MIN_OBJECT_SCORE = 0.3
_MIN_CONFIRMING_SCORE, _UNCONFIRMED_ODDS_DIVISOR = 0.65, 3


@dataclass(frozen=True)
class Finder:
    detector: Detector
    masker: Masker | None = None
    lens: str = "auto"
    estimates_orientation: bool = True

    def __call__(self, rgb: NDArray[np.uint8], wraps: bool = False) -> Sighting:
        if self.lens == "plain":
            return self._detect_with_views(rgb, wraps, ())
        if lens_views := self._build_lens_views(rgb):
            # These views cover every rotation already.
            return self._detect_with_views(rgb, wraps, lens_views)
        sighting = self._detect_upright(rgb, wraps)
        if not (quarter_turns := self._estimate_quarter_turns(rgb, wraps, sighting.candidates)):
            return sighting
        # The estimate may be wrong, so it only adds candidates.
        rotated = self._detect_upright(rotate_image(rgb, quarter_turns), wraps).candidates
        if not (rotated.detector_scores >= _MIN_CONFIRMING_SCORE).any():
            # A scene without people or vehicles has no reliable upright, and would get a second set of false regions.
            rotated = self.detector.discount(rotated, _UNCONFIRMED_ODDS_DIVISOR)
        unrotated = unrotate_candidates(rotated, quarter_turns, (rgb.shape[1], rgb.shape[0]))
        return replace(sighting, candidates=_merge_views(sighting.candidates, [unrotated], rgb, wraps))

    def confirm_upright(self, rgb: NDArray[np.uint8], wraps: bool) -> bool:
        """Returns False in doubt, and without inference if these settings never estimate an orientation."""
        is_estimated = self.estimates_orientation and self.lens == "auto"
        return is_estimated and orientation.confirm_upright(self.detector.network, rgb, wraps)

    def _estimate_quarter_turns(self, rgb: NDArray[np.uint8], wraps: bool, candidates: Candidates) -> int:
        """Skips an empty scene: rotated people and vehicles still give weak `candidates`."""
        if not (self.estimates_orientation and (candidates.detector_scores >= _MIN_OBJECT_SCORE).any()):
            return 0
        return orientation.estimate_quarter_turns(self.detector.network, rgb, wraps)

    def _build_lens_views(self, rgb: NDArray[np.uint8]) -> Iterable[View] | None:
        if len(circles := image_circles(rgb)):
            return (view for circle in circles for view in build_lens_views(rgb, circle, is_round=True))
        if self.lens == "fisheye":
            return build_lens_views(rgb, np.array([0.0, 0, *rgb.shape[1::-1]]), is_round=False)
        return None

    def _detect_upright(self, rgb: NDArray[np.uint8], wraps: bool) -> Sighting:
        if not poles.is_full_sphere(rgb, wraps):
            return self._detect_with_views(rgb, wraps, ())
        return self._detect_with_views(rgb, wraps, poles.build_polar_views(rgb), poles.get_equatorial_rows(len(rgb)))

    def _detect_with_views(
        self, rgb: NDArray[np.uint8], wraps: bool, views: Iterable[View], rows: range | None = None
    ) -> Sighting:
        sighting, others = self.detector(rgb, wraps, rows), []
        for view in views:
            candidates = _select_plausible(self.detector(view.rgb, view.wraps, view.rows).candidates, view)
            candidates = self.detector.discount(candidates, view.odds_divisor)
            if len(candidates := candidates[candidates.scores >= np.take(self.detector.floors, candidates.kinds)]):
                others.append(view.to_source(self._add_masks(view.rgb, candidates, view.wraps)))
        masked = self._add_masks(rgb, sighting.candidates, wraps)
        return replace(sighting, candidates=_merge_views(masked, others, rgb, wraps))

    def _add_masks(self, rgb: NDArray[np.uint8], candidates: Candidates, wraps: bool) -> Candidates:
        return self.masker(rgb, candidates, wraps) if self.masker else candidates


def _merge_views(primary: Candidates, others: Sequence[Candidates], rgb: NDArray[np.uint8], wraps: bool) -> Candidates:
    if not len(other := Candidates.join(others)):
        return primary
    height, width = rgb.shape[:2]
    joined = Candidates.join([primary, other[np.unique(pieces_in_picture(other.boxes, width, height, wraps)[1])]])
    return merge(joined, np.zeros(len(joined), bool), width if wraps else None)


def _select_plausible(candidates: Candidates, view: View) -> Candidates:
    match view.projection:
        case "band":
            return candidates
        case "cap":
            return candidates[candidates.kinds == FACE]
        case "lens":
            # A car on its side scores as a huge plate, and a real plate that large is detected at any angle.
            is_huge = sides(candidates.boxes).max(1) > _MAX_TURNED_PLATE_FRACTION * len(view.rgb)
            return candidates[~(is_huge & (candidates.kinds == PLATE))]
