"""Generated images with red marks for plates, and their labels."""

import json

from clips import marked, scenery
from samples import encoded

CATEGORIES = [{"id": 7, "name": "plate"}, {"id": 9, "name": "face"}]


def write_set(folder, images, name="labels.json"):
    """Each image is a list of (box, red, is_labelled), and its own fields."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    entries, annotations = [], []
    for number, (marks, fields) in enumerate(images):
        rgb = scenery((320, 192), seed=fields.get("seed", number))
        for box, red, is_labelled in marks:
            rgb = marked(rgb, box, red)
            bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
            annotations += [{"id": len(annotations), "image_id": number, "category_id": 7, "bbox": bbox}] * is_labelled
        (folder / "images" / f"{number}.png").write_bytes(encoded(rgb, "PNG"))
        own = {key: value for key, value in fields.items() if key != "seed"}
        entries.append({"id": number, "file_name": f"{number}.png", "width": 320, "height": 192, **own})
    (folder / name).write_text(json.dumps({"images": entries, "annotations": annotations, "categories": CATEGORIES}))
    return folder / name


def row_of(*reds, top=20, is_labelled=True):
    return [((10 + 38 * place, top, 30 + 38 * place, top + 10), red, is_labelled) for place, red in enumerate(reds)]


def read_json(path):
    return json.loads(path.read_bytes())
