"""streetveil calibrate"""

import tempfile
from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import Classes, Grow, Images, Labels, Model, Precision, Quiet, Renames, Workers, share_of
from streetveil.errors import UsageError
from streetveil.kinds import DEFAULT_KINDS


def calibrate(
    context: typer.Context,
    labels: Labels,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="A new model folder.  [default: --model itself]")
    ] = None,
    area_images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT", help="Unlabelled images like those you publish. Repeatable.  [default: the labelled ones]"
        ),
    ] = None,
    area_budget: Annotated[
        str, typer.Option(metavar="SHARE", help="The mean share of those that regions may take.")
    ] = "0.5%",
    cost_ratio: Annotated[
        float, typer.Option(metavar="N", help="How many false regions one miss is as bad as.")
    ] = 10_000,
    images: Images = None,
    rename: Renames = None,
    classes: Classes = None,
    grow: Grow = None,
    work: Annotated[str | None, typer.Option(metavar="DIR", help="Store and reuse detections here.")] = None,
    model: Model = None,
    precision: Precision = "auto",
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Choose a model's thresholds from labelled images, and store them in its folder."""
    from streetveil.jobs.settings import Settings
    from streetveil.labels.reading import read_labels
    from streetveil.pipelines.calibrate import calibrate as run
    from streetveil.pipelines.engines import Engine
    from streetveil.pipelines.scoring import Scoring
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local
    from streetveil.storage.work import WorkFolder

    if not (target := output or model) or "://" in target:
        raise UsageError("give a local folder for the calibrated model with -o")
    check_local(work)
    growth = Settings.grow if grow is None else grow
    settings = Settings(
        classes or DEFAULT_KINDS, None, growth, model=model, precision=precision.lower(), workers=workers
    )
    with Console(quiet) as console, tempfile.TemporaryDirectory(prefix="streetveil-") as scratch:
        scoring = Scoring(settings, WorkFolder(absolute(work or scratch)), Engine(context.obj), console)
        found = run(
            read_labels(labels, images, rename or ()),
            area_images or (),
            absolute(target),
            scoring,
            cost_ratio,
            share_of(area_budget),
        )
    for kind, one in found["classes"].items():
        console.tell(
            f"{kind}: act {one['act']} (the cost ratio asks for {one['cost_ratio_threshold']}), floor {one['floor']}, "
            f"propagate {one['propagate']}. It misses {one['miss_rate']:.2%} of these {one['objects']}."
        )
    area = f"Area: {found['area']:.3%}, of a budget of {found['area_budget']:.3%}."
    console.tell(f"Gate: {found['gate']['threshold']}. {area}", *found["notes"], f"Model: {absolute(target)}")
