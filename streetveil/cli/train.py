"""streetveil train, and streetveil export"""

import re
from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import Images, Labels, Quiet, Renames, Workers, need_extra
from streetveil.errors import UsageError
from streetveil.kinds import KINDS

_CALIBRATION_STEP = "Its thresholds are not yet its own. Next: streetveil calibrate LABELS"
_NEXT_STEPS = {
    "masks": "Next: streetveil evaluate LABELS --shape mask",
    "large_classifier_head": "Next: streetveil screen ARCHIVE -o RESULTS",
}


def train(
    labels: Labels,
    output: Annotated[str, typer.Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    network: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="detector (default), verifier, large_classifier_head or masks.",
        ),
    ] = None,
    masks: Annotated[bool, typer.Option("--masks", help="Short for --network masks.")] = False,
    start: Annotated[
        str, typer.Option("--from", metavar="shipped|scratch|DIR", help="DIR is an exported model or a run.")
    ] = "shipped",
    minutes: Annotated[float | None, typer.Option(metavar="M", help="How long.  [default: 10]")] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="How long, in batches. This repeats exactly.")] = None,
    batch: Annotated[
        int | None, typer.Option(metavar="N", help="Crops a step.  [default: 8; GPU or other networks: 64]")
    ] = None,
    crop: Annotated[int | None, typer.Option(metavar="PX", help="Their side.  [default: 256, or 512 on a GPU]")] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="R", help="Learning rate.  [default: 0.0002, or 0.0025 from scratch]")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda")] = "auto",
    complete: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Classes with no label missing, or none.  [default: all that have labels]"),
    ] = None,
    images: Images = None,
    rename: Renames = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Train one of the networks on labelled images. The same command again resumes it."""
    need_extra("train", "torch", "onnx", "safetensors", "timm")
    from streetveil.jobs.settings import Settings
    from streetveil.labels.reading import read_labels
    from streetveil.pipelines.train import train as run
    from streetveil.redaction.policy import parse_classes
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local

    check_local(output)
    if masks and network not in (None, "masks"):
        raise UsageError(f"--masks contradicts --network {network}; a run trains one network")
    whole = [] if complete == ["none"] else parse_classes(complete or KINDS)
    with Console(quiet) as console:
        sets, cores = read_labels(labels, images, rename or ()), Settings(workers=workers).worker_count
        console.tell(*sets.notes)
        failures = run(
            sets,
            whole,
            absolute(output),
            "masks" if masks else (network or "detector").lower(),
            start,
            steps,
            minutes,
            batch,
            crop,
            rate,
            seed,
            device.lower(),
            cores,
            console.say,
        )
    console.name_failures(failures)
    console.tell(f"Trained. Next: streetveil export {output} -o MODEL")
    if failures:
        raise typer.Exit(1)


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The folder of a finished run.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="A new model folder.")],
    name: Annotated[str | None, typer.Option(help="The model's name in manifests.  [default: the folder's]")] = None,
    quiet: Quiet = False,
) -> None:
    """Write a run's network as a model folder, in float32 and int8."""
    need_extra("train", "torch", "onnx", "safetensors", "timm")
    from streetveil.models.training.exporting import export as write
    from streetveil.models.training.runs import Recipe
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local

    check_local(output)
    parity = write(
        absolute(run), absolute(output), name or re.sub(r"[^\w.-]+", "-", absolute(output).name).lstrip(".-")[:64]
    )
    advice = _NEXT_STEPS.get(Recipe.read(absolute(run)).network, _CALIBRATION_STEP) + f" --model {output}"
    Console(quiet).tell(f"Against torch: {parity}.", advice)
