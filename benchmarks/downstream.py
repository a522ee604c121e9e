"""What redaction costs those who use the pictures: a public detector's AP on originals, and on each style and shape.

python -m benchmarks.downstream DATA; needs torch, transformers and timm.
"""

import contextlib
import io
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import streetveil
from benchmarks.mask_labels import DEVIATION, MEAN
from benchmarks.scoring import print_table
from streetveil.labels.pictures import read_rgb
from streetveil.redaction.policy import SHAPES, STYLES

MODEL = "facebook/detr-resnet-50"
CATEGORIES = {"person": 3} | dict.fromkeys(("car", "truck", "bus", "motorcycle"), 4)


def detections(model: Any, rgb: NDArray[np.uint8], image_id: int) -> Iterator[dict[str, Any]]:
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        answer = model(pixel_values=torch.tensor((rgb - MEAN) / DEVIATION).permute(2, 0, 1)[None].float())
    scores, labels = answer.logits[0].float().softmax(-1)[:, :-1].max(-1)
    boxes = answer.pred_boxes[0].float().numpy() * np.tile(rgb.shape[1::-1], 2)
    for score, label, (x, y, width, height) in zip(scores.tolist(), labels.tolist(), boxes.tolist(), strict=True):
        if category := CATEGORIES.get(model.config.id2label[label]):
            bbox = [x - width / 2, y - height / 2, width, height]
            yield {"image_id": image_id, "category_id": category, "score": score, "bbox": bbox}


def precisions(truth: Any, found: list[dict[str, Any]]) -> Iterator[float]:
    """In points: of people, then of vehicles."""
    for category in (3, 4):
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
            evaluation.params.catIds = [category]
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        yield 100 * evaluation.stats[0]


def rows(model: Any, folder: Path) -> Iterator[list[str]]:
    truth: Any = COCO(str(folder / "labels.json"))
    truth.dataset.setdefault("info", {})
    originals = {key: read_rgb(folder / "images" / image["file_name"]) for key, image in truth.imgs.items()}
    choices: list[Any] = [{"style": style, "shape": shape} for style, shape in itertools.product(STYLES, SHAPES)]
    for options in [{}, *choices, {"shape": "mask", "classes": "head,plate"}]:
        images = {key: streetveil.redact(rgb, **options) if options else rgb for key, rgb in originals.items()}
        found = [one for key, rgb in images.items() for one in detections(model, rgb, key)]
        yield [", ".join(options.values()) or "Originals", *(f"{points:.1f}" for points in precisions(truth, found))]


def main(data: Path) -> None:
    import transformers

    model: Any = transformers.DetrForObjectDetection.from_pretrained(MODEL)
    # Boxes in bfloat16 would be off by pixels.
    model.bbox_predictor.forward = torch.autocast("cpu", enabled=False)(model.bbox_predictor.forward)
    model.bbox_predictor.register_forward_pre_hook(lambda _module, inputs: inputs[0].float())
    print_table(MODEL, ["Pictures", "Person AP", "Vehicle AP"], rows(model, data / "eval" / "test" / "streets"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
