"""From faces and people, and what the mask network drew on them, to one candidate for each head."""

import numpy as np

from streetveil.geometry.boxes import centres, grown, pairs_between, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, bounds_of, corners_of, enclosing, to_pixels
from streetveil.kinds import FACE, HEAD, PERSON
from streetveil.models.detector import discounted
from streetveil.models.merging import merge

_HEAD_OF_FACE = np.array([[-0.25, -0.4], [1.25, 1]])
_HEAD_OF_HEIGHT, _HEAD_OF_WIDTH = 0.2, 0.65
_FACE_BOX_GROWTH = 0.15
# A large person on whom no head can be made out is mostly a pole, a pair of legs or a whole group.
_HEADLESS_DISCOUNT, _HEAD_SHOWS_FROM_PX = 12, 64
_PERSON_DISCOUNT = 2


def heads_of(found: Candidates, outlines: Outline, seam_px: int | None, score_temperature: float) -> Candidates:
    """`outlines` is NaN where no head was drawn, and its box is then guessed. A head holds all of its face."""
    is_face, is_drawn, size = found.kinds == FACE, np.isfinite(outlines[:, 0, 0]), sides(found.boxes)
    top_ends = found.boxes.copy()
    top_ends[:, 3] = top_ends[:, 1] + np.minimum((size * (_HEAD_OF_WIDTH, _HEAD_OF_HEIGHT)).max(1), size[:, 1])
    guesses = np.where(is_face[:, None], to_pixels(_HEAD_OF_FACE, found.boxes).reshape(-1, 4), top_ends)

    # A face without a mask needs a box's margin, which is more than its head's mask will get.
    faces = found.with_boxes(np.where(found.has_outline[:, None], found.boxes, grown(found.boxes, _FACE_BOX_GROWTH, 0)))
    outlines = enclosing(np.hstack([outlines, np.where(is_face[:, None, None], faces.borders(), outlines)]))
    extents = bounds_of(
        np.hstack([outlines, np.where(is_face[:, None, None], corners_of(found.boxes), outlines[:, :4])])
    )
    heads = Candidates(np.where(is_drawn[:, None], extents, guesses), found.scores, np.full(len(found), HEAD))
    is_headless = ~is_drawn & (size[:, 1] >= _HEAD_SHOWS_FROM_PX)
    discounts = np.select([is_face, is_headless], [1, _HEADLESS_DISCOUNT], _PERSON_DISCOUNT)
    heads = discounted(heads.with_outlines(is_drawn, outlines[is_drawn]), discounts**score_temperature)

    is_kept = is_face | ((found.kinds == PERSON) & ~(is_headless & _holds_a_better(heads, is_drawn)))
    cores = faces.with_boxes(faces.boxes * is_face[:, None])
    return merge(heads[is_kept], np.zeros(is_kept.sum(), bool), seam_px, cores[is_kept])


def _holds_a_better(heads: Candidates, is_drawn: np.typing.NDArray[np.bool_]) -> np.typing.NDArray[np.bool_]:
    drawn = heads[is_drawn]
    dots = np.hstack([centres(drawn.boxes) - 0.5, centres(drawn.boxes) + 0.5])
    holder, held = pairs_between(heads.boxes, heads.kinds, dots, drawn.kinds)
    return np.isin(np.arange(len(heads)), holder[drawn.scores[held] >= heads.scores[holder]])
