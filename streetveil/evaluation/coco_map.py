"""COCO's mean average precision, by pycocotools. It is unweighted, and hides the small sizes where the risk is."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from streetveil.evaluation.outcomes import Outcomes
from streetveil.evaluation.scoring import counted
from streetveil.kinds import KINDS
from streetveil.labels.truth import Polygons, flat

_MOST_DETECTIONS = 100


def average_precision(outcomes: Outcomes, kind: str) -> dict[str, float]:
    """Over IoU 0.5 to 0.95, and at 0.5: of boxes, and of masks where both the model and the labels have them."""
    found = dict(zip(("map", "map_50"), _precisions(outcomes, kind, "bbox"), strict=True))
    if "outlines" in outcomes.entries[0] and any(one.label.polygons for one in outcomes.objects(kind)):
        found |= zip(("mask_map", "mask_map_50"), _precisions(outcomes, kind, "segm"), strict=True)
    return found


def _precisions(outcomes: Outcomes, kind: str, form: str) -> tuple[float, float]:
    truths, results, images = [], [], []
    for number, (image, entry) in enumerate(zip(outcomes.images, outcomes.entries, strict=True)):
        if kind not in image.sought:
            continue
        images.append({"id": number} | dict(zip(("width", "height"), entry.get("size", ()), strict=False)))
        truths += [
            _annotation(
                number, label.box, label.polygons, iscrowd=int(not counts or (form == "segm" and not label.polygons))
            )
            for label, counts in zip(image.labels, counted(image).tolist(), strict=True)
            if label.kind == kind
        ]
        rows = [row for row, index in enumerate(entry["kinds"]) if KINDS[index] == kind]
        for row in sorted(rows, key=entry["scores"].__getitem__, reverse=True)[:_MOST_DETECTIONS]:
            polygons = flat([np.array(entry["outlines"][row])]) if form == "segm" else ()
            results.append(_annotation(number, entry["boxes"][row], polygons, score=entry["scores"][row]))
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(images, truths), _indexed(images, results), form)
        evaluation.params.areaRng, evaluation.params.areaRngLbl = evaluation.params.areaRng[:1], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])


def _annotation(image: int, box: Any, polygons: Polygons, **fields: float) -> dict[str, Any]:
    left, top, right, bottom = box
    bbox = [left, top, right - left, bottom - top]
    mask = [list(polygon) for polygon in polygons or [(left, top, right, top, right, bottom, left, bottom)]]
    shape = {"bbox": bbox, "area": bbox[2] * bbox[3], "segmentation": mask}
    return {"image_id": image, "category_id": 1, "iscrowd": 0, **shape, **fields}


def _indexed(images: list[dict[str, Any]], annotations: list[dict[str, Any]]) -> Any:
    coco: Any = COCO()
    coco.dataset = {
        "images": images,
        "categories": [{"id": 1}],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
