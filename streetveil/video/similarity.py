"""Decides whether a frame can be skipped because it shows nothing that an examined frame does not.

Frames are compared in every 4 x 4 px window, not by a global statistic, so an 8 px face in a 4K frame counts as much
as a scene cut. Any motion, including the camera's, makes frames dissimilar.
"""

from typing import NamedTuple

import cv2
import numpy as np
from av.video.frame import VideoFrame
from numpy.typing import NDArray

from streetveil.video.pixels import convert_pixel_format, get_plane_samples

# The largest change of a window's 8-bit mean that counts as noise, by the examined frame's luma. It is lower in
# shadow, where faces have less contrast.
_TOLERANCE_BY_LUMA = np.clip(np.arange(256) // 12, 4, 10).astype(np.uint8)


class FrameSignature(NamedTuple):
    """8-bit means of 4 x 4 px windows at a stride of 2 px. It shares no memory with its frame."""

    luma: NDArray[np.uint8]
    blue_chroma: NDArray[np.uint8]
    red_chroma: NDArray[np.uint8]


def compute_frame_signature(frame: VideoFrame) -> FrameSignature:
    """Returns the signature of a decoded frame in any pixel format."""
    if frame.format.name not in ("yuv420p", "yuvj420p"):
        frame = convert_pixel_format(frame, "yuv420p")
    luma, blue_chroma, red_chroma = (get_plane_samples(frame, plane_index) for plane_index in range(3))
    # Resizing is several times faster at a ratio of exactly 2.
    if frame.width % 2 or frame.height % 2:
        luma = np.pad(luma, ((0, frame.height % 2), (0, frame.width % 2)), "edge")
    luma = cv2.resize(luma, blue_chroma.shape[::-1], interpolation=cv2.INTER_AREA)
    return FrameSignature(*(np.asarray(cv2.blur(plane, (2, 2)), np.uint8) for plane in (luma, blue_chroma, red_chroma)))


def is_frame_similar(signature: FrameSignature, examined: FrameSignature) -> bool:
    """Returns whether no window of `signature` differs from `examined` by more than noise.

    `examined` must belong to a frame that the detector saw. Comparing with the previous frame instead would let a
    slow change through.
    """
    if signature.luma.shape != examined.luma.shape:
        return False
    tolerance = cv2.LUT(examined.luma, _TOLERANCE_BY_LUMA)
    return not any(
        cv2.hasNonZero(cv2.subtract(cv2.absdiff(plane, examined_plane), tolerance))
        for plane, examined_plane in zip(signature, examined, strict=True)
    )
