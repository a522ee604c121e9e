"""Attributes an exception in a video step to the source, the work directory or FFmpeg."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import av

from streetveil.errors import MediaError, cause_of

# PyAV raises OSError subclasses for codec and scaler failures too, such as ENOTSUP. These errnos come from storage.
_STORAGE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO, errno.EACCES, errno.ENOENT}


def describe_video_error(error: Exception, source_path: Path) -> str:
    """Returns the cause to record for a failure in splitting, detecting, tracking or encoding `source_path`."""
    if _is_codec_error(error):
        return f"FFmpeg cannot process it: {getattr(error, 'strerror', None) or error}"
    if isinstance(error, MediaError) or not isinstance(error, OSError):
        return cause_of(error)
    if str(error.filename).removeprefix("file:") == str(source_path):
        return f"cannot read it: {cause_of(error)}"
    return f"cannot write to the work folder: {cause_of(error)}"


@contextlib.contextmanager
def translate_ffmpeg_errors() -> Iterator[None]:
    """Raises MediaError for a codec or muxer failure, so that callers do not report it as a storage failure."""
    try:
        yield
    except av.FFmpegError as error:
        if _is_codec_error(error):
            raise MediaError(f"FFmpeg cannot write its output: {error.strerror}") from error
        raise


def _is_codec_error(error: Exception) -> bool:
    return (
        isinstance(error, av.FFmpegError) and not isinstance(error, MemoryError) and error.errno not in _STORAGE_ERRNOS
    )
