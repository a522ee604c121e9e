"""streetveil detect"""

from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import (
    Classes,
    End,
    Every,
    Grow,
    Inputs,
    Lens,
    Model,
    Precision,
    Quiet,
    Sensitivity,
    Shape,
    Start,
    Workers,
)
from streetveil.kinds import DEFAULT_KINDS


def detect(
    context: typer.Context,
    inputs: Inputs,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The labels; a folder for yolo and mask.")
    ],
    export_format: Annotated[str, typer.Option("--format", metavar="coco|jsonl|cvat|yolo|mask")] = "coco",
    classes: Classes = None,
    sensitivity: Sensitivity = "normal",
    min_score: Annotated[
        list[str] | None,
        typer.Option(metavar="SCORE", help="0.5, or face=0.1,plate=0.3.  [default: what redact would destroy]"),
    ] = None,
    work: Annotated[
        str | None, typer.Option(metavar="DIR", help="Store and reuse detections here, as redact does.")
    ] = None,
    every: Every = 1,
    start: Start = None,
    end: End = None,
    grow: Grow = None,
    shape: Shape = "rounded",
    lens: Lens = "auto",
    model: Model = None,
    precision: Precision = "auto",
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Write the boxes of faces and plates, or masks of them, and no pictures.

    --shape mask gives polygons in place of boxes. Only --format mask is grown.
    """
    from streetveil.jobs.settings import Settings
    from streetveil.pipelines.detect import detect_files
    from streetveil.pipelines.engines import Engine
    from streetveil.redaction.policy import least_scores

    settings = Settings(
        classes or DEFAULT_KINDS,
        least_scores(",".join(min_score) if min_score else None),
        Settings.grow if grow is None else grow,
        shape.lower(),
        every=every,
        start=start,
        end=end,
        lens=lens.lower(),
        model=model,
        precision=precision.lower(),
        workers=workers,
        sensitivity=sensitivity.lower(),
    )
    with Console(quiet) as console:
        summary = detect_files(inputs, output, settings, export_format.lower(), work, Engine(context.obj), console)
    console.finish(summary, "examined")
