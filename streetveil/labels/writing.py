"""Writes labelled images as COCO, in a form that reads back the same."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from streetveil.kinds import KINDS
from streetveil.labels.coco import SOUGHT
from streetveil.labels.truth import PROBABILITY, LabelledImage
from streetveil.storage.atomic import writing_text


def write_labels(path: Path, images: Sequence[LabelledImage], description: str = "") -> None:
    """File names are relative to `path`'s folder."""
    entries = [
        {
            **image.attributes,
            **({PROBABILITY: float(image.attributes[PROBABILITY])} if PROBABILITY in image.attributes else {}),
            "id": number,
            "file_name": Path(os.path.relpath(image.path, path.parent.resolve())).as_posix(),
            **dict(zip(("width", "height"), image.size or (), strict=False)),
            SOUGHT: [kind for kind in KINDS if kind in image.sought],
        }
        for number, image in enumerate(images, 1)
    ]
    labels = ((image_id, label) for image_id, image in enumerate(images, 1) for label in image.labels)
    annotations = [
        {
            "id": number,
            "image_id": image_id,
            "category_id": KINDS.index(label.kind) + 1,
            "bbox": [round(side, 2) for side in (left, top, right - left, bottom - top)],
            "area": round((right - left) * (bottom - top), 2),
            "iscrowd": int(label.is_ignored),
            "attributes": label.attributes,
            **({"segmentation": [[round(n, 2) for n in one] for one in label.polygons]} if label.polygons else {}),
        }
        for number, (image_id, label) in enumerate(labels, 1)
        for left, top, right, bottom in [label.box]
    ]
    categories = [{"id": number, "name": kind} for number, kind in enumerate(KINDS, 1)]
    with writing_text(path) as stream:
        json.dump(
            {
                "info": {"description": description},
                "categories": categories,
                "images": entries,
                "annotations": annotations,
            },
            stream,
        )
