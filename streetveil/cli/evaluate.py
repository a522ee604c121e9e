"""streetveil evaluate"""

from typing import TYPE_CHECKING, Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import (
    GATE_STATUS,
    Classes,
    Cluster,
    Grow,
    Images,
    Lens,
    Model,
    Precision,
    Quiet,
    Renames,
    Sensitivity,
    Shape,
    Threshold,
    Workers,
    share_of,
)
from streetveil.errors import UsageError
from streetveil.kinds import DEFAULT_KINDS

if TYPE_CHECKING:
    from streetveil.storage.journal import Entry


def evaluate(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="LABELS...", help="COCO .json, CVAT .xml or YOLO folders; with --shadow, images."),
    ],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="For the report and its figures.")],
    images: Images = None,
    rename: Renames = None,
    max_miss_rate: Annotated[
        str | None, typer.Option(metavar="SHARE", help="A release gate: exit 3 unless every cell is proven under it.")
    ] = None,
    slices: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Like size,skin_tone, or class for none.  [default: all]")
    ] = None,
    published: Annotated[
        str | None, typer.Option(metavar="DIR", help="Score any tool's output folder, and not a model.")
    ] = None,
    shadow: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Compare with this model folder, without labels.")
    ] = None,
    classes: Classes = None,
    sensitivity: Sensitivity = "normal",
    threshold: Threshold = None,
    grow: Grow = None,
    shape: Shape = "rounded",
    work: Annotated[str | None, typer.Option(metavar="DIR", help="For stored detections.  [default: DIR/work]")] = None,
    lens: Lens = "auto",
    model: Model = None,
    precision: Precision = "auto",
    cluster: Cluster = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Measure the miss rate on labelled images, slice by slice."""
    from streetveil.jobs.settings import Settings
    from streetveil.labels.reading import read_labels
    from streetveil.pipelines import evaluate as evaluating
    from streetveil.pipelines.engines import Engine
    from streetveil.pipelines.scoring import Scoring
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local, check_reachable
    from streetveil.storage.work import WorkFolder

    check_local(output, published)
    check_reachable(work)
    if shadow and (published or max_miss_rate or slices or images):
        raise UsageError("--shadow compares two models without labels, so it takes no option about them")
    stated, growth = ",".join(threshold) if threshold else None, Settings.grow if grow is None else grow
    settings = Settings(
        classes or DEFAULT_KINDS,
        stated,
        growth,
        shape.lower(),
        lens=lens.lower(),
        model=model,
        precision=precision.lower(),
        workers=workers,
        sensitivity=sensitivity.lower(),
    )
    out, most = absolute(output), None if max_miss_rate is None else share_of(max_miss_rate)
    with Console(quiet) as console:
        scoring = Scoring(
            settings, WorkFolder(absolute(work) if work else out / "work"), Engine(context.obj, cluster), console
        )
        if shadow:
            findings = evaluating.shadow(inputs, shadow, out, scoring)
        else:
            labels = read_labels(inputs, images, rename or ())
            findings = evaluating.evaluate(
                labels, out, scoring, absolute(published) if published else None, slices or (), most
            )
    console.name_failures(scoring.failures)
    console.tell(
        *(_shadow_lines(findings) if shadow else _lines(findings)),
        f"Report: {out / ('shadow.html' if shadow else 'report.html')}",
    )
    if scoring.failures or ((gate := findings.get("gate")) and gate["verdict"] != "passed"):
        raise typer.Exit(1 if scoring.failures else GATE_STATUS)


def _lines(findings: Entry) -> list[str]:
    with_a_miss, area = findings["images_with_a_miss"]["rate"], findings["area"]
    lines = [f"{findings['images']} images: {with_a_miss:.1%} have a miss, and {area:.3%} of the area is destroyed."]
    for kind, found in findings["classes"].items():
        false = f"; {found['false_regions_an_image']:.2f} false regions an image" if "threshold" in found else ""
        masks = "; mask mAP {mask_map:.3f}, {mask_map_50:.3f} at IoU 0.5".format(**found) if "mask_map" in found else ""
        lines.append(f"{kind}: {_rate(found)}{false}{masks}.")
    if gate := findings["gate"]:
        counts = ", ".join(f"{gate[verdict]} {verdict}" for verdict in ("passed", "unproven", "failed"))
        lines.append(f"Gate {gate['verdict']} at {gate['max_miss_rate']:.2%}. Cells: {counts}.")
        lines.append(f"Worst: {gate['worst_cell']['name']}: {_rate(gate['worst_cell'])}.")
    return [*lines, *findings["notes"]]


def _rate(cell: Entry) -> str:
    if not cell["objects"]:
        return "no data"
    return f"{cell['missed']} of {cell['objects']} missed, {cell['rate']:.2%} ({cell['low']:.2%} to {cell['high']:.2%})"


def _shadow_lines(findings: Entry) -> list[str]:
    sides = findings["model"], findings["shadow"]
    return [
        f"{one['name']}: {one['detections']} detections, {len(one['alone'])} its alone, {one['area']:.3%} of the area."
        for one in sides
    ]
