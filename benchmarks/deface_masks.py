"""Run by deface's own Python: writes what deface destroys in each image, under its defaults, as a mask beside it.

The mask is where its own blur changes a frame of noise, so no part of its geometry is written again here. An MP4 gets
a mask for each frame, with eight pixels to a byte.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THRESHOLD, MASK_SCALE = 0.2, 1.3


def _mask(deface: Any, detector: Any, rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
    boxes, _ = detector(rgb, threshold=THRESHOLD)
    noise = np.random.default_rng(0).integers(0, 256, rgb.shape, np.uint8)
    blurred = noise.copy()
    deface.anonymize_frame(boxes, blurred, MASK_SCALE, "blur", True, False, None, 20)
    return np.asarray((blurred != noise).any(2))


if __name__ == "__main__":
    deface = importlib.import_module("deface.deface")
    detector = deface.CenterFace()
    for path in map(Path, sys.argv[1:]):
        if path.suffix == ".mp4":
            frames = deface.imageio.get_reader(path).iter_data()
            np.save(path.with_suffix(".npy"), [np.packbits(_mask(deface, detector, rgb), 1) for rgb in frames])
        else:
            np.save(path.with_suffix(".npy"), _mask(deface, detector, np.array(Image.open(path))))
