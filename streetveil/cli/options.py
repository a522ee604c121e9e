"""Options that several commands share."""

import importlib.util
from typing import Annotated

import typer

from streetveil.errors import UsageError, make_missing_extra_error

GATE_STATUS = 3

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders (recursive) or globs, local or gs://.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option(metavar="LIST", help="Any of face, head, plate, person, vehicle.  [default: face,plate]"),
]
Grow = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="How much wider and taller a region is than its box.  [default: 0.3]"),
]
Shape = Annotated[
    str,
    typer.Option(
        metavar="rounded|box|ellipse|mask",
        help="rounded: an ellipse for a face, a rounded rectangle otherwise. ellipse: through the grown box's corners. "
        "mask: the object's outline.",
    ),
]
Lens = Annotated[
    str,
    typer.Option(
        metavar="auto|fisheye|plain",
        help="auto corrects for round images, panorama poles and rotated cameras. fisheye tries every angle.",
    ),
]
Every = Annotated[int, typer.Option(metavar="N", help="Video: detect on one frame in N, and on any that changed.")]
Start = Annotated[
    str | None, typer.Option("--from", metavar="TIME", help="Video: leave out what is before 90 or 1:30.")
]
End = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Video: leave out what is from this time on.")]
Labels = Annotated[list[str], typer.Argument(metavar="LABELS...", help="COCO .json, CVAT .xml or YOLO folders.")]
Images = Annotated[str | None, typer.Option(metavar="DIR", help="The labels' images.  [default: beside the labels]")]
Renames = Annotated[
    list[str] | None, typer.Option("--rename", metavar="NAME=CLASS", help="Like visage=face. Repeatable.")
]
Sensitivity = Annotated[
    str, typer.Option(metavar="low|normal|high", help="high misses fewer objects, and adds more false regions.")
]
Threshold = Annotated[
    list[str] | None,
    typer.Option(metavar="SCORE", help="A probability; lower covers more: 0.01, or face=0.005,plate=0.05."),
]
Poses = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A GPX, CSV, JSONL or JSON of poses that is not beside the images. Repeatable."),
]
Model = Annotated[
    str | None, typer.Option(metavar="DIR", help="A model folder, local or gs://.  [default: the bundled one]")
]
Precision = Annotated[
    str, typer.Option(metavar="auto|int8|float16|float32", help="auto takes the fastest. float16 needs a GPU.")
]
ResultsFolder = Annotated[str, typer.Argument(metavar="RESULTS", help="What `streetveil screen` wrote.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="local|ADDRESS", help="Run on Dask: processes here, or at a scheduler.")
]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Cores to use.  [default: all]")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print failures only.")]


def share_of(text: str) -> float:
    """Like 0.05 or 5%."""
    try:
        return float(text.replace(",", ".").strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise UsageError(f"{text!r} must be a share, like 0.05 or 5%") from None


def need_extra(extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise make_missing_extra_error("this command", extra)
