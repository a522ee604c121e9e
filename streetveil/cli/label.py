"""streetveil label pick, import, split and check"""

import tempfile
from collections import Counter
from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import (
    GATE_STATUS,
    Classes,
    Images,
    Inputs,
    Labels,
    Model,
    Poses,
    Quiet,
    Renames,
    Workers,
    share_of,
)
from streetveil.errors import UsageError
from streetveil.kinds import DEFAULT_KINDS

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Pick tiles to label, take them back, and split them."
)

Seed = Annotated[int, typer.Option(metavar="N")]
_LEAKS_PRINTED = 20


@app.command()
def pick(
    context: typer.Context,
    inputs: Inputs,
    output: Annotated[str, typer.Option("--output", "-o", metavar="ROUND", help="A new folder for the two tasks.")],
    tiles: Annotated[int, typer.Option(metavar="N", help="How many.")] = 1000,
    tile_size: Annotated[int, typer.Option(metavar="PX", help="Their longest side.")] = 1024,
    weak_in: Annotated[
        str | None, typer.Option(metavar="DIR", help="An evaluation, to favour its weak slices.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="For every tile, like city=Lund.")] = None,
    seed: Seed = 0,
    poses: Poses = None,
    classes: Classes = None,
    work: Annotated[str | None, typer.Option(metavar="DIR", help="Store and reuse detections here.")] = None,
    model: Model = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Choose tiles from captures, and write them with proposals for CVAT and as COCO."""
    from streetveil.jobs.settings import Settings
    from streetveil.labels.truth import attributes_of
    from streetveil.pipelines.engines import Engine
    from streetveil.pipelines.pick import pick as run
    from streetveil.pipelines.scoring import Scoring
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local
    from streetveil.storage.work import WorkFolder

    check_local(output, work)
    if wrong := [text for text in tag or () if not all(text.partition("="))]:
        raise UsageError(f"the tag {wrong[0]!r} must be like city=Lund")
    tags = attributes_of(dict(text.split("=", 1) for text in tag or ()))
    settings = Settings(classes or DEFAULT_KINDS, poses=poses or (), model=model, workers=workers)
    with Console(quiet) as console, tempfile.TemporaryDirectory(prefix="streetveil-") as scratch:
        scoring = Scoring(settings, WorkFolder(absolute(work or scratch)), Engine(context.obj), console)
        picks, notes = run(
            inputs, absolute(output), scoring, tiles, tile_size, seed, tags, absolute(weak_in) if weak_in else None
        )
    console.name_failures(scoring.failures)
    reasons = ", ".join(
        f"{count} {why}" for why, count in Counter(one.attributes["picked_for"] for one in picks).most_common()
    )
    blind = sum(bool(one.blind_name) for one in picks)
    console.tell(
        f"{len(picks)} tiles: {reasons}. {blind} are also in the blind task.", *notes, f"Round: {absolute(output)}"
    )
    if scoring.failures:
        raise typer.Exit(1)


@app.command("import")
def import_(
    folder: Annotated[str, typer.Argument(metavar="ROUND", help="The folder that pick made.")],
    corrections: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="COCO .json or CVAT .xml of either task.")
    ],
    rename: Renames = None,
    quiet: Quiet = False,
) -> None:
    """Write ROUND/labels.json from corrected tasks, and measure the labelling's own recall."""
    from streetveil.labelling.importing import import_corrections
    from streetveil.labels.reading import parse_renames
    from streetveil.labels.writing import write_labels
    from streetveil.storage.listing import absolute

    target, files = absolute(folder) / "labels.json", list(map(absolute, corrections))
    if target.resolve() in (file.resolve() for file in files):
        raise UsageError(f"{target} is where the result goes; give the corrections another name")
    labels, absent, control = import_corrections(target.parent, files, parse_renames(rename or ()))
    recall = "The labelling's recall is unknown until both tasks are in, with labels in the blind one."
    if control.rate is not None:
        recall = (
            f"The labelling's recall: {1 - control.rate:.1%} ({1 - control.high:.1%} to {1 - control.low:.1%}); "
            f"it has {control.objects - control.missed} of the {control.objects} blind labels."
        )
    write_labels(target, labels.images, recall)
    count = sum(len(image.labels) for image in labels.images)
    Console(quiet).tell(
        f"{len(labels.images)} tiles with {count} labels; {absent} are in no file.",
        recall,
        *labels.notes,
        f"Labels: {target}",
    )


@app.command()
def split(
    labels: Labels,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="For train, calibration and test.json.")],
    hold_out_city: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Cities that go to test whole.")
    ] = None,
    hold_out_weeks: Annotated[float, typer.Option(metavar="N", help="So do the runs of the last weeks.")] = 6,
    test: Annotated[str, typer.Option(metavar="SHARE", help="Other runs are added up to this share.")] = "10%",
    calibration: Annotated[str, typer.Option(metavar="SHARE")] = "10%",
    seed: Seed = 0,
    images: Images = None,
    rename: Renames = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Split labelled images by capture run, city and date, without leaks."""
    from streetveil.jobs.settings import Settings
    from streetveil.labelling import splitting
    from streetveil.labels.reading import read_labels
    from streetveil.labels.writing import write_labels
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local, make_folder

    check_local(output)
    targets = {name: absolute(output) / f"{name}.json" for name in splitting.SPLITS}
    for target in (target for target in targets.values() if target.exists()):
        raise UsageError(f"{target} exists; a new split would move test images into training, so give it a new folder")
    rules = splitting.Rules(hold_out_city or (), hold_out_weeks, share_of(test), share_of(calibration), seed)
    sets = read_labels(labels, images, rename or ())
    splits, notes = splitting.split(sets.images, rules, Settings(workers=workers).worker_count)
    make_folder(absolute(output))
    for name, found in splits.items():
        write_labels(targets[name], found)
    Console(quiet).tell(
        *(f"{targets[name]}: {len(found)} images" for name, found in splits.items()), *sets.notes, *notes
    )


@app.command()
def check(labels: Labels, images: Images = None, rename: Renames = None, workers: Workers = None) -> None:
    """Look for runs and near-duplicates that two sets share. Exit status 3 if there are any."""
    from streetveil.jobs.settings import Settings
    from streetveil.labelling.splitting import leaks
    from streetveil.labels.reading import read_labels

    if len(labels) < 2:
        raise UsageError("give two or more sets of labels to compare")
    found = leaks(
        [read_labels([path], images, rename or ()).images for path in labels], Settings(workers=workers).worker_count
    )
    lines = (f"{leak.other.path}: {leak.cause}, with {leak.one.path}" for leak in found[:_LEAKS_PRINTED])
    Console(quiet=False).tell(*lines, f"Leaks: {len(found)}.")
    if found:
        raise typer.Exit(GATE_STATUS)
