"""Exposed frames beside deface, on clips with known truth.

python -m benchmarks.video_cover DATA DEFACE_ENVIRONMENT [calibration]
"""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np

import streetveil
from benchmarks import processes
from benchmarks.scoring import Mask, print_table
from benchmarks.video_clips import Truth, write_clips
from streetveil.evaluation.cover import COVERED_FROM_SHARE

CLIPS = 12

type Clips = Sequence[tuple[Path, list[list[Truth]]]]


def exported_masks(clip: Path) -> Iterator[Mask]:
    with tempfile.TemporaryDirectory() as folder:
        streetveil.detect(clip, folder, format="mask")
        with av.open(str(Path(folder, f"{clip.name}.mask.mp4"))) as container:
            yield from (frame.to_ndarray(format="gray") > 128 for frame in container.decode(video=0))


def _masks_as_stills(clip: Path) -> Iterator[Mask]:
    with av.open(str(clip)) as container:
        for frame in container.decode(video=0):
            yield ~streetveil.redact(np.maximum(frame.to_ndarray(format="rgb24"), 1), style="solid").any(2)


def _deface_masks(clip: Path) -> Iterator[Mask]:
    return (np.unpackbits(packed, 1).view(bool) for packed in np.load(clip.with_suffix(".npy")))


def _row(name: str, clips: Clips, masks_of: Callable[[Path], Iterable[Mask]]) -> list[str]:
    covers: dict[str, list[float]] = {"face": [], "plate": []}
    areas, has_exposed_face = [], []
    for clip, truths in clips:
        for mask, in_sight in zip(masks_of(clip), truths, strict=True):
            shares = [(truth.kind, float(mask[truth.pixels].mean())) for truth in in_sight]
            for kind, share in shares:
                covers[kind].append(share)
            has_exposed_face.append(any(kind == "face" and share < COVERED_FROM_SHARE for kind, share in shares))
            areas.append(mask.mean())
    faces, plates = np.array(covers["face"]), np.array(covers["plate"])
    exposures = faces < COVERED_FROM_SHARE, faces < 0.5, has_exposed_face, plates < COVERED_FROM_SHARE
    return [
        name,
        *(f"{1000 * np.mean(one):.1f} ({np.sum(one)} of {len(one)})" for one in exposures),
        f"{np.mean(areas):.1%}",
    ]


def main(data: Path, deface: Path, part: str = "test") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        clips = list(write_clips(data, part, CLIPS, Path(scratch)))
        processes.measure(
            [deface / "bin" / "python", Path(__file__).with_name("deface_masks.py"), *(clip for clip, _ in clips)]
        )
        tools: dict[str, Callable[[Path], Iterable[Mask]]] = {
            "streetveil": exported_masks,
            "each frame as a still": _masks_as_stills,
            "deface": _deface_masks,
        }
        print_table(
            "Exposed, of each 1,000",
            ["", "Faces", "Faces under half covered", "Frames with an exposed face", "Plates", "Area"],
            (_row(name, clips, masks_of) for name, masks_of in tools.items()),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:4])
