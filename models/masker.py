"""Outlines objects, and finds the heads of faces and people. Its cost follows the number of objects."""

import hashlib

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import UsageError
from streetveil.geometry.boxes import Boxes, centres, shared_areas, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import CORNERS, Outline, bounds_of, corners_of, enclosing, ovals_of, to_pixels
from streetveil.kinds import FACE, PERSON, PLATE
from streetveil.models import runtime
from streetveil.models.folder import ModelFolder
from streetveil.models.heads import heads_of
from streetveil.models.prompts import FACE_ONLY, MASK_PX, WHOLE, crop_of, inputs_of, windows_of
from streetveil.models.silhouettes import SILHOUETTE_VERSION, add_silhouettes

LEAST_SIDES_PX = np.array([(12, 12), (20, 6), (6, 24)])
"""By kind: a smaller box is not worth a look."""
LEAST_FACE_PX, FACE_MARGIN_PX = 56, 5
"""A smaller face keeps its box, whose corners are often all that covers a face beside it."""
LEAST_FIRMNESS = 0.6
"""A mask's sure part over its possible part. Under this it is doubtful."""
CORE_SHARES = np.array([1, 0.5, 0])
"""By kind: how much of the oval of the detector's box a mask holds, whatever the network says."""

_SURE_LOGIT, _LEAST_CELLS = 1.4, 8
_CROPS_AT_ONCE = 16
_FINE_PX = 3 * MASK_PX


class Masker:
    def __init__(
        self, folder: ModelFolder, finds_heads: bool, threads: int = 1, finds_silhouettes: bool = False
    ) -> None:
        try:
            self._session = runtime.open_cpu_session(folder.masks_path, threads)
        except Exception as error:  # The runtime's errors share no narrower base.
            raise UsageError(f"{folder.masks_path}: the network does not load: {error}") from error
        self._finds_heads, self._plate_score = finds_heads, np.float32(folder.act["plate"])
        self._face_score, self._head_score = np.float32(folder.propagate["face"]), np.float32(folder.act["head"])
        self._score_temperature, self._finds_silhouettes = folder.score_temperature, finds_silhouettes
        settings = finds_heads, float(self._plate_score), float(self._face_score), float(self._head_score)
        description = repr(settings) + (f" silhouettes {SILHOUETTE_VERSION}" if finds_silhouettes else "")
        self.digest = hashlib.sha256(folder.masks_path.read_bytes() + description.encode()).hexdigest()

    def __call__(self, rgb: NDArray[np.uint8], found: Candidates, wraps: bool) -> Candidates:
        """Only adds outlines and heads. A faint or small candidate, or one with a doubtful mask, keeps its box."""
        size, is_face = sides(found.boxes), found.kinds == FACE
        wants_own = is_face & (found.scores >= self._face_score) & (size.min(1) >= LEAST_FACE_PX)
        wants_own |= (found.kinds == PLATE) & (found.scores >= self._plate_score)
        wants_head = (is_face | (found.kinds == PERSON)) & (found.scores >= self._head_score) & self._finds_heads
        asked = np.flatnonzero(
            (wants_own | wants_head) & (size >= LEAST_SIDES_PX.take(found.kinds, 0, mode="clip")).all(1)
        )
        own, whole = np.full((2, len(found), CORNERS, 2), np.nan)
        for rows in (asked[start : start + _CROPS_AT_ONCE] for start in range(0, len(asked), _CROPS_AT_ONCE)):
            own[rows], whole[rows] = self._outlines(rgb, found[rows], wraps)
        is_outlined = wants_own & np.isfinite(own[:, 0, 0])
        outlined = found.with_outlines(is_outlined, own[is_outlined])
        if self._finds_silhouettes:
            outlined = add_silhouettes(rgb, outlined, wraps)
        if not self._finds_heads:
            return outlined
        return Candidates.join(
            [outlined, heads_of(outlined, whole, rgb.shape[1] if wraps else None, self._score_temperature)]
        )

    def logits(self, inputs: NDArray[np.uint8]) -> NDArray[np.float32]:
        return np.asarray(self._session.run(None, {"crops": inputs})[0])

    def _outlines(self, rgb: NDArray[np.uint8], found: Candidates, wraps: bool) -> Outline:
        """(2, objects, corners, 2): of each object itself, and of its head. NaN where in doubt."""
        windows = windows_of(found.boxes, found.kinds)
        logits = self.logits(
            inputs_of(np.array([crop_of(rgb, one, wraps) for one in windows]), found.boxes, found.kinds)
        )
        middles = centres(found.boxes)[:, None]
        cores = middles + (ovals_of(found.boxes) - middles) * CORE_SHARES[found.kinds, None, None]
        outlines = np.full((2, *cores.shape), np.nan)
        for row, kind in enumerate(found.kinds.tolist()):
            if kind != PERSON:
                points = _border(logits[row, FACE_ONLY if kind == FACE else WHOLE], windows[row], found.boxes[row])
                outlines[0, row] = enclosing(np.vstack([points, cores[row]]), least_px=FACE_MARGIN_PX * (kind == FACE))
            if kind != PLATE and self._finds_heads:
                outlines[1, row] = enclosing(_border(logits[row, WHOLE], windows[row], found.boxes[row]))
        return outlines


def _border(logits: NDArray[np.float32], window: Boxes, box: Boxes) -> Outline:
    """Points round a mask, or NaN if it is faint, vague, or beside its box."""
    sure, possible = np.count_nonzero(logits > _SURE_LOGIT), np.count_nonzero(logits > -_SURE_LOGIT)
    if sure >= max(_LEAST_CELLS, LEAST_FIRMNESS * possible):
        is_inside = cv2.resize(logits, (_FINE_PX, _FINE_PX)) > 0
        corners = cv2.convexHull(cv2.findNonZero(is_inside.view(np.uint8)))
        points = to_pixels(
            (corners.reshape(-1, 1, 2) + corners_of(np.array([0, 0, 1, 1]))).reshape(-1, 2) / _FINE_PX, window
        )
        if shared_areas(bounds_of(points), box) > 0:
            return points
    return np.full((1, 2), np.nan)
