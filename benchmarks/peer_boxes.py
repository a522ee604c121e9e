"""Run by the peers' own Python: PEER OUT.json IMAGE... writes each image's boxes and scores, as far down as they go.

A row is left, top, right, bottom and score. An earlier release of streetveil adds the class index.
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

LEAST_SCORE, MIN_STREETVEIL_SCORE = 0.02, 0.05

if __name__ == "__main__":
    peer, out, *paths = sys.argv[1:]
    images = (np.array(Image.open(path).convert("RGB")) for path in paths)
    if peer == "CenterFace":
        detector = importlib.import_module("deface.centerface").CenterFace()
        found = [detector(rgb, threshold=LEAST_SCORE)[0] for rgb in images]
    else:
        streetveil, class_ids = importlib.import_module("streetveil"), {"face": 0, "plate": 1}
        results = (streetveil.detect(path, min_score=MIN_STREETVEIL_SCORE) for path in paths)
        found = [np.array([[*one.box, one.score, class_ids[one.kind]] for one in result]) for result in results]
    Path(out).write_text(json.dumps([rows.tolist() for rows in found]))
