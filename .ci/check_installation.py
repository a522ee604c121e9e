"""Redacts a photo and a clip with the installed `streetveil` command, and checks the pixels that it publishes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

import streetveil

FACE = np.s_[85:160, 192:258]
"""Eyes, nose and mouth in the bundled photo."""
BACKGROUND = np.s_[384:, :]
FRAME_COUNT = 12
STEP_PX = 4


def correlate_detail(original, redacted):
    """Returns about 1 if the fine detail of two grey images is the same, and about 0 if it is unrelated."""
    first, second = (cv2.Laplacian(cv2.GaussianBlur(np.float32(grey), (0, 0), 1), -1) for grey in (original, redacted))
    return float(np.sum(first * second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def check_pixels(name, original, redacted):
    face, background = (correlate_detail(original[area], redacted[area]) for area in (FACE, BACKGROUND))
    if face > 0.2 or background < 0.9:
        sys.exit(f"{name}: correlation with the original is {face:.2f} on the face, {background:.2f} elsewhere")


def write_clip(path, grey):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=grey.shape[1], height=grey.shape[0])
        for index in range(FRAME_COUNT):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(grey, index * STEP_PX, 1), "gray")))
        container.mux(stream.encode())


def check_installation(directory):
    sample = Path(streetveil.__file__).parent / "sample" / "astronaut.jpg"
    original = cv2.imread(sample, cv2.IMREAD_GRAYSCALE)
    (directory / "in").mkdir()
    sample.copy(directory / "in" / "photo.jpg")
    write_clip(directory / "in" / "clip.mp4", original)
    subprocess.run(
        [Path(sys.executable).with_name("streetveil"), "redact", "in", "-o", "out"], cwd=directory, check=True
    )

    check_pixels("photo.jpg", original, cv2.imread(directory / "out" / "photo.jpg", cv2.IMREAD_GRAYSCALE))
    with av.open(directory / "out" / "clip.mp4") as container:
        frames = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
    if len(frames) != FRAME_COUNT:
        sys.exit(f"clip.mp4: expected {FRAME_COUNT} frames, got {len(frames)}")
    for index, frame in enumerate(frames):
        check_pixels(f"clip.mp4, frame {index}", original, np.roll(frame, -index * STEP_PX, 1))

    manifest_lines = (directory / "out.streetveil" / "manifest.jsonl").read_text().splitlines()
    models = {json.loads(line)["model"] for line in manifest_lines}
    print(f"The face is covered in the photo and in all {FRAME_COUNT} frames, by {', '.join(models)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_installation(Path(temporary_directory))
