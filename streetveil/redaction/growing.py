"""From candidates to the shapes that are destroyed: grown, cut at the seam, and clipped to the picture."""

import numpy as np

from streetveil.geometry.boxes import Boxes, Indices, centres, grown, pieces_in_picture, shifted, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, bounds_of, enclosing
from streetveil.geometry.shapes import RoundedBoxes, Shapes
from streetveil.kinds import FACE, HEAD
from streetveil.protos.records_pb2 import Page
from streetveil.redaction import raster
from streetveil.redaction.policy import LEAST_GROWTH_PX, Policy

MASK_GROWTH_SHARE, FACE_MASK_GROWTH_SHARE = 1 / 2, 1 / 3
"""Of a box's growth. A mask has had a second, closer look at its object, and a face's has a margin already."""
ELLIPSE_MARGIN_PX = 2.75
"""Added to each radius after `grow`, because the detector's error is relatively larger on a small face."""
CORNER_RADIUS_FRACTION = 0.22
"""Of the grown box's short side. The corners of the detected box, and so a tilted plate, stay inside at any `grow`."""


def grown_shapes(
    found: Candidates, page: Page, policy: Policy, is_grown: raster.Flags | None = None
) -> tuple[Shapes, Indices]:
    """Also gives the candidate of each shape, since one across the seam has two."""
    boxes = grown(found.boxes, policy.grow, LEAST_GROWTH_PX)
    is_grown = np.zeros(len(found), bool) if is_grown is None else is_grown
    # A region at a panorama's pole is a band of whole rows, which has no corners to remove.
    is_compact = sides(boxes)[:, 0] < (page.width / 2 if page.wraps else np.inf)
    is_masked = found.has_outline & (policy.shape == "mask") & is_compact & ~is_grown
    is_rounded = (policy.shape in ("rounded", "mask")) & is_compact & ~is_masked
    is_elliptical = is_rounded & np.isin(found.kinds, (FACE, HEAD)) & ~is_grown
    boxes[is_elliptical] = _grow_ellipses(found.boxes[is_elliptical], policy.grow)
    boxes[is_grown] = found.boxes[is_grown]
    if is_masked.any():
        shares = policy.grow * np.where(found.kinds == FACE, FACE_MASK_GROWTH_SHARE, MASK_GROWTH_SHARE)
        outlines = enclosing(found.borders(), shares[:, None], LEAST_GROWTH_PX)
        boxes[is_masked] = bounds_of(outlines[is_masked])
    pieces, rows = pieces_in_picture(boxes, page.width, page.height, page.wraps)
    whole = raster.spans(pieces, (page.height, page.width)).astype(np.float64)
    shapes = Shapes(whole, np.full(len(rows), policy.shape == "ellipse"))
    offsets_px = _get_seam_offsets(boxes[rows], pieces, page)
    if (rounded := is_rounded[rows]).any():
        rounded_boxes = _round_corners(shifted(boxes[rows], offsets_px), is_elliptical[rows])
        shapes = shapes.with_rounded_boxes(rounded, rounded_boxes[rounded])
    if (masked := is_masked[rows]).any():
        shapes = shapes.with_outlines(masked, beside(outlines[rows[masked]], pieces[masked], page))
    return shapes, rows


def beside(outlines: Outline, pieces: Boxes, page: Page) -> Outline:
    """Each outline on the side of the seam where its piece is."""
    return np.asarray(outlines + _get_seam_offsets(bounds_of(outlines), pieces, page)[:, None, None] * (1, 0))


def _get_seam_offsets(boxes: Boxes, pieces: Boxes, page: Page) -> Boxes:
    """Returns the x offset, a multiple of `page.width`, that moves each box onto its clipped piece."""
    return np.asarray(np.rint((centres(pieces) - centres(boxes))[:, 0] / page.width) * page.wraps * page.width)


def _grow_ellipses(boxes: Boxes, grow: float) -> Boxes:
    """Returns the ellipses' bounds in multiples of 0.25 px, which float32 records store exactly."""
    centre = np.rint(4 * centres(boxes)) / 4
    radii = np.ceil(4 * (sides(boxes) * (1 + grow) / 2 + ELLIPSE_MARGIN_PX)) / 4
    return np.hstack([centre - radii, centre + radii])


def _round_corners(boxes: Boxes, is_elliptical: raster.Flags) -> RoundedBoxes:
    """Adds the corner radii. A rectangle is expanded to whole pixels, and its radius is a multiple of 0.5 px."""
    radii = np.floor(2 * CORNER_RADIUS_FRACTION * sides(boxes).min(1, keepdims=True)) / 2
    rectangles = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:]), radii, radii])
    return np.where(is_elliptical[:, None], np.hstack([boxes, sides(boxes) / 2]), rectangles)
