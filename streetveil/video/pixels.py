"""A decoded frame as arrays: RGB for the detector, small and grey for motion, and its own planes for painting."""

import re
from typing import Any

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from streetveil.geometry.orientation import stored_size, upright
from streetveil.media.planes import RGB_TO_YCBCR, PixelPlane
from streetveil.protos.records_pb2 import Page

LIMITED_RANGE, FULL_RANGE = 1, 2

_GREY_SIDE_PX = 1000
_PLANAR_BYTES = re.compile(r"yuvj?a?4\d\dp|gray")
# Matrix coefficients, numbered as in ITU-T H.273. libswscale refuses any conversion of a frame with another matrix.
_SWSCALE_MATRICES = {0, 1, 2, 4, 5, 6, 7, 9}
_RESERVED_MATRIX = 3
_EXTRA_BITS_BY_YCGCO_MATRIX = {8: 0, 16: 2, 17: 1}
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float64)


def convert_pixel_format(
    frame: VideoFrame,
    pixel_format: str,
    color_range: int | None = None,
    interpolation: Interpolation | None = None,
) -> VideoFrame:
    """Converts `frame` to `pixel_format`. YUV keeps its matrix, and RGB becomes BT.709.

    Where libswscale lacks the matrix, RGB output is an approximation: luma is right, and hues may be off.
    """
    source_matrix = target_matrix = None
    if frame.format.is_rgb or frame.format.has_palette:
        target_matrix = Colorspace.ITU709
    elif frame.colorspace not in _SWSCALE_MATRICES:
        source_matrix = target_matrix = Colorspace.ITU709 if frame.colorspace == _RESERVED_MATRIX else Colorspace.BT2020
    converted = VideoReformatter().reformat(
        frame,
        format=pixel_format,
        src_colorspace=source_matrix,
        dst_colorspace=target_matrix,
        dst_color_range=color_range,
        interpolation=interpolation,
        threads=1,
    )
    if source_matrix is not None:
        converted.colorspace = frame.colorspace
    return converted


def upright_rgb(frame: VideoFrame, page: Page) -> NDArray[np.uint8]:
    if frame.colorspace in _EXTRA_BITS_BY_YCGCO_MATRIX and len(frame.format.components) >= 3:
        return upright(_convert_ycgco_to_rgb(frame), page.orientation)
    return upright(np.asarray(convert_pixel_format(frame, "rgb24").to_ndarray(), np.uint8), page.orientation)


def _convert_ycgco_to_rgb(frame: VideoFrame) -> NDArray[np.uint8]:
    """The reversible variants store RGB of fewer bits than their samples, with chroma at twice the scale."""
    extra_bits = _EXTRA_BITS_BY_YCGCO_MATRIX[frame.colorspace]
    planar = convert_pixel_format(frame, "yuv444p16le", frame.color_range)
    samples = cv2.merge([get_plane_samples(planar, plane_index) for plane_index in range(3)])
    black, gain = (0, 1.0) if is_full_range(frame) else (16, 255 / 219)
    matrix = _YCGCO_TO_RGB * ([1, 0.5, 0.5] if extra_bits else 1) * gain * 2**extra_bits / 256
    offsets = -matrix @ [0, 2**15, 2**15] - black * gain
    return np.asarray(cv2.convertScaleAbs(cv2.transform(samples, np.column_stack([matrix, offsets]))), np.uint8)


def small_grey(frame: VideoFrame, page: Page) -> NDArray[np.uint8]:
    """Upright, and of one size for all the frames of a video."""
    if not _PLANAR_BYTES.fullmatch(frame.format.name):
        frame = convert_pixel_format(frame, "gray")
    # Halving is several times faster than any other ratio.
    grey, (width, height) = get_plane_samples(frame, 0), stored_size(page.width, page.height, page.orientation)
    while max(width, height) > _GREY_SIDE_PX and min(width, height) > 1:
        width, height = width // 2, height // 2
        if grey.shape[1] >= 2 * width and len(grey) >= 2 * height:
            even = grey[: len(grey) // 2 * 2, : grey.shape[1] // 2 * 2]
            grey = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return upright(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), page.orientation)


def is_full_range(frame: VideoFrame) -> bool:
    return frame.color_range == FULL_RANGE or frame.format.name.startswith("yuvj")


def planes_of(frame: VideoFrame) -> list[PixelPlane]:
    """Of planar YUV. The decoder predicts later frames from this one, so it gets pixels of its own first."""
    frame.make_writable()
    scale = 2 ** (frame.format.components[0].bits - 8)
    luma = [0, 256 * scale - 1] if is_full_range(frame) else [16 * scale, 235 * scale]
    planes = []
    for number, plane in enumerate(frame.planes):
        sample_px = 1.0 + (plane.width < frame.width), 1.0 + (plane.height < frame.height)
        levels = np.array([128 * scale] * 2 if number else luma, np.float64)[:, None]
        samples = get_plane_samples(frame, number)[..., None]
        # BT.601 is close enough to the other YCbCr matrices for a painter's tint.
        is_ycbcr = number < 3 <= len(frame.planes) and frame.colorspace not in (0, *_EXTRA_BITS_BY_YCGCO_MATRIX)
        rgb_matrix = RGB_TO_YCBCR[:, [number]] * (luma[1] - luma[0]) if is_ycbcr else None
        planes.append(PixelPlane(samples, levels, sample_px=sample_px, peak=256 * scale - 1, rgb_matrix=rgb_matrix))
    return planes


def get_plane_samples(frame: VideoFrame, plane_index: int) -> NDArray[Any]:
    """Returns a view of one plane of a planar frame."""
    plane, dtype = frame.planes[plane_index], np.dtype("<u2" if frame.format.components[0].bits > 8 else np.uint8)
    return np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=(plane.line_size, dtype.itemsize))
