"""The JSON and the HTML page of an evaluation. Unlike redact's report, the page shows parts of the originals."""

import base64
import functools
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streetveil.errors import MediaError
from streetveil.evaluation.outcomes import Outcomes
from streetveil.evaluation.shadow import SIDES
from streetveil.geometry.boxes import centres, sides
from streetveil.labels.pictures import read_rgb
from streetveil.reports.report import write_page
from streetveil.storage.atomic import writing_text
from streetveil.storage.journal import Entry

SHOWN = 24

_CROP_PX, _CROP_WIDTHS = 128, 2.5
_PLOT = (260, 170)


def write_evaluation(folder: Path, findings: Entry, outcomes: Outcomes) -> None:
    """The worst misses are those with the most pixels left showing."""
    missed = [one for kind in findings["classes"] for one in outcomes.objects(kind) if one.is_missed]
    missed.sort(key=lambda one: (one.covered - 1) * float(sides(np.array(one.label.box)).prod()))
    findings["misses"] = [
        {
            "source": str(outcomes.images[one.image].path),
            "class": one.label.kind,
            "box": list(one.label.box),
            "covered": round(one.covered, 3),
        }
        for one in missed
    ]
    _write_json(folder / "evaluation.json", findings)
    plots = {kind: _plots(found) for kind, found in findings["classes"].items() if found.get("curve")}
    pictures = _with_crops(findings["misses"][:SHOWN])
    write_page(
        folder / "report.html",
        "evaluation.html",
        run=findings,
        grids=_grids(findings["cells"]),
        plots=plots,
        misses=pictures,
    )


def write_shadow(folder: Path, findings: Entry) -> None:
    _write_json(folder / "shadow.json", findings)
    alone = {side: _with_crops(findings[side]["alone"][:SHOWN]) for side in SIDES}
    write_page(folder / "shadow.html", "shadow.html", run=findings, alone=alone)


def _write_json(path: Path, findings: Entry) -> None:
    with writing_text(path) as stream:
        stream.write(json.dumps(findings, indent=1) + "\n")


def _with_crops(found: Sequence[Entry]) -> list[Entry]:
    read, crops = functools.lru_cache(1)(read_rgb), {}
    for number, one in sorted(enumerate(found), key=lambda pair: pair[1]["source"]):
        box = np.array(one["box"], np.float64)
        scale = _CROP_PX / (_CROP_WIDTHS * max(float(sides(box).max()), 1))
        shift = _CROP_PX / 2 - scale * centres(box)
        try:
            crop = cv2.warpAffine(
                read(Path(one["source"])), np.column_stack([np.eye(2) * scale, shift]), (_CROP_PX, _CROP_PX)
            )
        except MediaError:
            crop = np.zeros((_CROP_PX, _CROP_PX, 3), np.uint8)
        left, top, right, bottom = np.rint(box * scale + np.tile(shift, 2)).astype(int).tolist()
        cv2.rectangle(crop, (left, top), (right, bottom), (255, 200, 0))
        crops[number] = base64.b64encode(cv2.imencode(".jpg", crop[..., ::-1])[1].tobytes()).decode()
    return [one | {"crop": crops[number]} for number, one in enumerate(found)]


def _grids(cells: Sequence[Entry]) -> list[Entry]:
    """A table for each class and each slice or pair of slices: cells by row, then by column."""
    tables: dict[tuple[str, ...], dict[str, dict[str, Entry]]] = defaultdict(lambda: defaultdict(dict))
    for cell in (cell for cell in cells if cell["slices"]):
        *row, column = cell["slices"].values()
        tables[cell["class"], *cell["slices"]]["".join(row)][column] = cell
    return [
        {
            "class": kind,
            "names": names,
            "columns": list(dict.fromkeys(key for row in rows.values() for key in row)),
            "rows": rows,
        }
        for (kind, *names), rows in tables.items()
    ]


def _plots(found: Entry) -> list[Entry]:
    curve = found["curve"]
    chosen = min(curve, key=lambda point: abs(point["threshold"] - found["threshold"]))
    axes = {"threshold": "threshold", "false_regions_an_image": "false regions an image", "area": "share of area"}
    return [_plot(curve, chosen, key, title) for key, title in axes.items()]


def _plot(curve: Sequence[Entry], chosen: Entry, key: str, title: str) -> Entry:
    """Miss rate against one figure. Both are logarithmic, since they span powers of ten."""

    def axis(values: Sequence[float], length: int) -> tuple[Any, list[tuple[float, str]]]:
        powers = [math.log10(value) for value in values if value > 0] or [-1]
        low, high = math.ceil(min(powers)) - 1, math.ceil(max(powers))
        ticks = [((power - low) / (high - low) * length, f"{10.0**power:g}") for power in range(low, high + 1)]
        return lambda value: (math.log10(max(value, 10.0**low)) - low) / (high - low) * length, ticks[
            :: 1 + len(ticks) // 6
        ]

    x, x_ticks = axis([point[key] for point in curve], _PLOT[0])
    y, y_ticks = axis([point["miss_rate"] for point in curve], _PLOT[1])
    *points, mark = ((round(x(one[key]), 1), round(_PLOT[1] - y(one["miss_rate"]), 1)) for one in (*curve, chosen))
    return {
        "title": title,
        "points": points,
        "mark": mark,
        "x": x_ticks,
        "y": [(_PLOT[1] - at, text) for at, text in y_ticks],
    }
