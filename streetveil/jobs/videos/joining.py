"""The last step: one file from a video's pieces, or from its own coded frames, checked before it is published."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import av
from av.sidedata.sidedata import Type

from streetveil.errors import MediaError
from streetveil.jobs.publishing import check_unchanged, put_in_place
from streetveil.jobs.videos.copies import file_of
from streetveil.jobs.videos.rendering import piece_path
from streetveil.jobs.videos.streams import open_reels
from streetveil.protos.columns import count_stream_pixels, list_video_streams, pixel_count
from streetveil.protos.records_pb2 import Film, Piece, Receipt
from streetveil.storage.atomic import partial_file
from streetveil.storage.sources import digest_of_file
from streetveil.storage.work import WorkFolder
from streetveil.video.encoders import choose_encoder
from streetveil.video.encoding import Encoding
from streetveil.video.looks import Look, look_at
from streetveil.video.muxing import VideoTrack, has_right_times, list_video_stream_indices, write_video
from streetveil.video.options import VideoOptions
from streetveil.video.reels import Pieces, Reel

_SIDE_DATA_LOST_BY_ENCODING = {Type.DOVI_METADATA: "Dolby Vision", Type.DYNAMIC_HDR_PLUS: "HDR10+"}


def join(
    receipt: Receipt,
    earlier: Receipt | None,
    pieces: Sequence[Piece],
    render: Callable[[Piece], None],
    options: VideoOptions,
    out: Path,
    work: WorkFolder,
) -> None:
    """Writes, verifies and publishes the output. `render` encodes the pieces of a stream that cannot be copied."""
    video, path = receipt.plan.frame, file_of(receipt.plan.frame.source)
    films, reels = [stream.film for stream in list_video_streams(video)], open_reels(path, video)

    def build_tracks() -> list[VideoTrack]:
        return [
            _build_track(film, reel, pieces, options.quality, work) for film, reel in zip(films, reels, strict=True)
        ]

    with partial_file(work.staging) as finished:
        try:
            dropped = _write_verified(finished, tracks := build_tracks(), options.mute)
        except MediaError, av.ArgumentError:
            # The muxer cannot repeat every source's timing in a copy, such as an edit list of several parts.
            if all(film.encoder for film in films):
                raise
            for film, reel in zip(films, reels, strict=True):
                if not film.encoder:
                    _encode_stream(film, reel, pieces, render, options)
            dropped = _write_verified(finished, tracks := build_tracks(), options.mute)
        tracks.sort(key=lambda track: track.reel.index.stream)
        for track, stream_index in zip(tracks, list_video_stream_indices(finished), strict=True):
            dropped += _describe_picture_losses(track, finished, stream_index)
        video.film.dropped.extend(dict.fromkeys(dropped))
        area_px = sum(piece.receipt.area * count_stream_pixels(piece.receipt.plan.frame) for piece in pieces)
        receipt.area = receipt.replaced_area = area_px / pixel_count(video)
        check_unchanged(video.source, digest_of_file(path))
        receipt.output_digest = digest_of_file(finished) or ""
        put_in_place(finished, receipt, earlier, out, work)


def _select_stream_pieces(pieces: Sequence[Piece], film: Film) -> list[Piece]:
    return [piece for piece in pieces if piece.receipt.plan.frame.film.stream == film.stream]


def _build_track(film: Film, reel: Reel, pieces: Sequence[Piece], quality: int, work: WorkFolder) -> VideoTrack:
    if not film.encoder:
        return VideoTrack(reel)
    pieces, encoding = _select_stream_pieces(pieces, film), Encoding(film.encoder, quality, film.rate, reel.look)
    paths = [piece_path(piece, work) for piece in pieces]
    return VideoTrack(reel, Pieces(paths, encoding, any(piece.varies for piece in pieces)))


def _encode_stream(
    film: Film, reel: Reel, pieces: Sequence[Piece], render: Callable[[Piece], None], options: VideoOptions
) -> None:
    film.encoder = choose_encoder(options.encoder, options.quality, reel.index.container, film.codec, reel.look)
    for piece in _select_stream_pieces(pieces, film):
        piece.receipt.plan.frame.film.encoder = film.encoder
        render(piece)


def _write_verified(target: Path, tracks: Sequence[VideoTrack], mute: bool) -> list[str]:
    dropped = write_video(target, tracks, mute)
    if not has_right_times(target, [track.reel for track in tracks]):
        raise MediaError("its frames could not be written at their own times")
    return dropped


def _describe_picture_losses(track: VideoTrack, output: Path, output_stream_index: int) -> Iterator[str]:
    reel, pieces = track
    aspect = reel.look.pixel_aspect or 1
    if aspect != 1 and (look_at(output, output_stream_index).pixel_aspect or 1) == 1:
        yield f"the aspect of its pixels, {aspect}"
    if pieces is None:
        return
    if reel.index.hidden:
        yield "frames that no player shows"
    if reel.index.has_jpeg_metadata:
        yield "the metadata segments of its JPEG frames"
    if reel.look.has_alpha:
        yield "alpha"
    if reel.look.is_deep and not Look(pieces.encoding.prepared(reel.look.frame)).is_deep:
        yield "sample depth above 8 bits"
    yield from (name for side_data, name in _SIDE_DATA_LOST_BY_ENCODING.items() if reel.look.side_data(side_data))
