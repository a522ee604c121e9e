"""Tints the middle of a face's fill with one constant colour. Without it, a head fades into its background."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, centres, ranges, sides
from streetveil.media.planes import CELL, Plane
from streetveil.redaction import raster

TINT_RGB, TINT_OPACITY = np.array([0.64, 0.48, 0.40]), 0.7
"""The same for every face, so it carries no information about any."""
MIN_TINT_SCORE = 0.3
"""A region with a lower score is not tinted. In video the best score of its track counts."""

# In radii of the ellipse: the opacity falls from its maximum to 0 between these.
_INNER_RADIUS, _OUTER_RADIUS = 0.4, 1.0
# In cells. A narrower tint would alias on the cell grid, and so flicker in video.
_MIN_RADIUS = 1.0


class Tint(NamedTuple):
    """The tint's opacity in each cell, in ascending order. A cell appears once for each face that covers it."""

    rows: Indices
    columns: Indices
    opacity: NDArray[np.float32]


def compute_tint(ellipse_bounds: Boxes, plane: Plane) -> Tint:
    """`ellipse_bounds` is in pixels."""
    bounds = ellipse_bounds / (CELL * np.array(plane.sample_px * 2))
    centre, radii = centres(bounds), np.hypot(sides(bounds) / 2, _MIN_RADIUS)
    grid_shape = -(-plane.shape[0] // CELL), -(-plane.shape[1] // CELL)
    left, top, right, bottom = raster.spans(np.concatenate([centre - radii, centre + radii], 1), grid_shape).T
    row_faces, rows = ranges(top, bottom)
    row_indices, columns = ranges(left[row_faces], right[row_faces])
    faces, rows = row_faces[row_indices], rows[row_indices]
    x, y = (np.array([columns, rows]) + 0.5 - centre.T.take(faces, 1)) / radii.T.take(faces, 1)
    nearness = np.minimum((_OUTER_RADIUS - np.sqrt(x * x + y * y)) / (_OUTER_RADIUS - _INNER_RADIUS), 1)
    (order,) = (nearness > 0).nonzero()
    order = order[nearness[order].argsort()]
    nearness = nearness[order]
    return Tint(
        rows[order], columns[order], (TINT_OPACITY * nearness * nearness * (3 - 2 * nearness)).astype(np.float32)
    )
