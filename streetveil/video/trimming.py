"""Cuts a video's ends off without encoding it again, and proves that they are gone."""

import hashlib
import itertools
from pathlib import Path

import numpy as np

from streetveil.errors import MediaError
from streetveil.video.containers import MP4_FAMILY, blaming_the_video, open_video, video_stream
from streetveil.video.frame_metadata import FrameMetadataFilter
from streetveil.video.index import Index, read_index
from streetveil.video.looks import look_at
from streetveil.video.muxing import VideoTrack, has_right_times, write_video
from streetveil.video.packets import Role, with_roles
from streetveil.video.reels import Reel
from streetveil.video.sampling import sampled_frames

_SAME_TIME_S = 1e-6
_ADVICE = "`streetveil redact --from TIME --to TIME` cuts it by encoding it again"


def reel_between(path: Path, start_s: float, end_s: float) -> Reel:
    """The most that lies within these times, and begins and ends where no frame needs one that is cut."""
    index = read_index(path)
    seconds, bounds = index.seconds(), sorted({0, index.frames, *(one.frame for one in index.starts if one.is_closed)})
    seconds[0] = min(seconds[0], 0)
    inside = [
        frame
        for frame in bounds
        if max(seconds[frame], 0) >= start_s - _SAME_TIME_S and seconds[frame] <= end_s + _SAME_TIME_S
    ]
    if len(inside) < 2:
        raise MediaError(f"no whole group of frames lies from {start_s:g} to {end_s:g} s; {_ADVICE}")
    if index.hidden or not index.is_plain:
        raise MediaError(f"it holds frames that no player shows, which a lossless cut could keep; {_ADVICE}")
    return Reel(path, index, look_at(path, index.stream), inside[0], inside[-1])


def write_trimmed(target: Path, reel: Reel) -> list[str]:
    """Returns what was dropped beside the cut frames, in words. Raises unless the result is proven."""
    with blaming_the_video():
        dropped = write_video(target, [VideoTrack(reel)], mute=False)
        written = read_index(target)
        if _all_coded(target, written) != _kept_coded(reel) or not has_right_times(target, [reel]):
            raise MediaError(f"the trimmed file does not hold exactly the kept frames; {_ADVICE}")
        first, wanted = (
            next(sampled_frames(*place))[1].to_ndarray(format="rgb24")
            for place in ((target, written, [0]), (reel.path, reel.index, [reel.first]))
        )
    if not np.array_equal(first, wanted):
        raise MediaError(f"the trimmed file's first frame differs from the source's; {_ADVICE}")
    return dropped


def _all_coded(path: Path, index: Index) -> bytes:
    """A digest of every video packet, whatever an edit list hides."""
    digest = hashlib.sha256()
    with open_video(path, False, **({"ignore_editlist": "1"} if index.container in MP4_FAMILY else {})) as container:
        for packet in container.demux(container.streams.video):
            digest.update(packet)
    return digest.digest()


def _kept_coded(reel: Reel) -> bytes:
    """Chosen by the frames that they show, apart from the code that copied them."""
    digest, kept = hashlib.sha256(), reel.index.packets[reel.first : reel.stop]
    with open_video(reel.path) as container:
        stream, numbers = video_stream(container, reel.index.stream), set(kept.tolist())
        filter_packet = FrameMetadataFilter(stream).filter_copied_packet
        for coded in itertools.islice(with_roles(container.demux(stream), stream), int(kept.max()) + 1):
            if coded.number in numbers and coded.role == Role.SHOWN:
                digest.update(filter_packet(coded.packet) if reel.index.has_sei_user_data else coded.packet)
    return digest.digest()
