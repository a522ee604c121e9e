"""The largest input that is accepted. Each limit is checked from headers, before any pixel is decoded."""

from collections.abc import Sequence

from streetveil.errors import MediaError

MAX_PIXELS = 500_000_000
MAX_SIDE_PX = 250_000
MAX_PAGES = 10_000
MAX_FILE_BYTES = 8 * 2**30
MAX_VIDEO_FRAMES = 10_000_000
MAX_FRAME_PIXELS = 140_000_000


def check_sizes(sizes: Sequence[tuple[int, int]]) -> None:
    """Takes the (width, height) of every page or frame of one file."""
    check_page_count(len(sizes))
    if not sizes or any(min(size) < 1 for size in sizes):
        raise MediaError("holds no pixels")
    pixels = sum(width * height for width, height in sizes)
    if pixels > MAX_PIXELS:
        raise MediaError(f"too large: {pixels / 1e6:,.0f} megapixels, and the limit is {MAX_PIXELS // 10**6}")
    if max(map(max, sizes)) > MAX_SIDE_PX:
        raise MediaError(f"too large: a side is longer than the limit of {MAX_SIDE_PX:,} px")


def check_page_count(count: int) -> None:
    if count > MAX_PAGES:
        raise MediaError(f"too large: more than the limit of {MAX_PAGES:,} pages or frames")
