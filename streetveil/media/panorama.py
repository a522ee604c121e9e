"""Recognises an untagged 360-degree panorama by its pixels."""

import numpy as np
from numpy.typing import NDArray

_MIN_WIDTH_PX = 32
# The steps include a JPEG block boundary, as the step between the two edges does.
_NEIGHBOUR_OFFSETS = np.array([0, 4, 8])
_DISTANT_FRACTIONS = np.array([1 / 16, 1 / 8, 1 / 4, 3 / 8])
_MAX_RATIO_TO_NEIGHBOURS = 1.5
_MAX_RATIO_TO_DISTANT = 0.5
_MAX_RATIO_TO_VERTICAL = 0.5
_COMPRESSION_NOISE = 1.0


def has_continuous_edges(image: NDArray[np.uint8]) -> bool:
    """Returns whether the left edge of `image` continues its right edge.

    The first and last columns must be about as similar as nearby columns, and much more similar than distant
    columns or rows. Uniform edges, such as the black border of a dual-fisheye frame, are no evidence and give False.

    Args:
        image: Upright (height, width) or (height, width, channels) pixels. One narrower than 2:1 gives False.
    """
    height, width = image.shape[:2]
    if width < max(2 * height - 1, _MIN_WIDTH_PX):
        return False

    def read_columns(offsets: NDArray[np.intp]) -> NDArray[np.float32]:
        """Returns (height, side, offset) intensities of the columns at `offsets` from the left and right edges."""
        columns = np.atleast_3d(image)[:, np.stack([offsets, width - 1 - offsets])]
        return np.asarray(columns.mean(axis=3), np.float32)

    nearby = read_columns(_NEIGHBOUR_OFFSETS)
    edges = nearby[:, :, :1]
    seam_difference = np.abs(edges[:, 0] - edges[:, 1]).mean()
    nearby_difference = np.abs(np.diff(nearby, axis=2)).mean()
    distant_difference = np.abs(read_columns((_DISTANT_FRACTIONS * width).astype(np.intp)) - edges).mean()
    vertical_deviation = edges.std(axis=0).mean()
    return bool(
        vertical_deviation > _COMPRESSION_NOISE
        and seam_difference < _MAX_RATIO_TO_VERTICAL * vertical_deviation
        and seam_difference <= _MAX_RATIO_TO_NEIGHBOURS * nearby_difference + _COMPRESSION_NOISE
        and seam_difference < _MAX_RATIO_TO_DISTANT * distant_difference
    )
