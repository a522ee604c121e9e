"""streetveil redact"""

from typing import Annotated

import typer

from streetveil.allocator import pause_garbage_collection
from streetveil.cli.console import Console
from streetveil.cli.options import (
    Classes,
    Cluster,
    End,
    Every,
    Grow,
    Inputs,
    Lens,
    Model,
    Poses,
    Precision,
    Quiet,
    Sensitivity,
    Shape,
    Start,
    Threshold,
    Workers,
)
from streetveil.kinds import DEFAULT_KINDS

_REGION = "[FILES:]L,T,R,B"


def redact(
    context: typer.Context,
    inputs: Inputs,
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="The folder to publish into.")],
    work: Annotated[
        str | None, typer.Option(metavar="DIR", help="For manifest, report and resuming.  [default: OUT.streetveil]")
    ] = None,
    classes: Classes = None,
    sensitivity: Sensitivity = "normal",
    threshold: Threshold = None,
    grow: Grow = None,
    style: Annotated[
        str,
        typer.Option(
            metavar="fill|solid|blocks",
            help="fill and solid keep nothing of what they cover. blocks keeps enough to re-identify a face.",
        ),
    ] = "fill",
    blocks: Annotated[int, typer.Option(metavar="N", help="In the style blocks: the most across a region.")] = 8,
    shape: Shape = "rounded",
    hold_doubtful: Annotated[
        bool,
        typer.Option("--hold-doubtful", help="Publish doubtful files only once `streetveil review` has seen them."),
    ] = False,
    hold_from: Annotated[
        float | None, typer.Option(metavar="PRIORITY", help="Hold from this priority; 0 holds all.  [default: 1]")
    ] = None,
    always_redact: Annotated[
        list[str] | None,
        typer.Option(metavar=_REGION, help="Destroy this region, in pixels or like 0,85%,100%,100%. Repeatable."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar=_REGION, help="Spare what is found inside this region. Repeatable.")
    ] = None,
    withdraw_region: Annotated[
        list[str] | None,
        typer.Option(
            metavar=_REGION, help="Remove an earlier run's --always-redact region, or [FILES:]all. Repeatable."
        ),
    ] = None,
    poses: Poses = None,
    clock_offset: Annotated[
        str | None, typer.Option(metavar="TIME", help="Added to the camera's time to get the GPX's: -7.5 or -2:00.")
    ] = None,
    camera_yaw: Annotated[
        float, typer.Option(metavar="DEG", help="For pictures with no heading: clockwise from the way of travel.")
    ] = 0,
    single_view: Annotated[
        bool, typer.Option("--single-view", help="Carry nothing between the pictures of a capture run.")
    ] = False,
    every: Every = 1,
    start: Start = None,
    end: End = None,
    mute: Annotated[bool, typer.Option("--mute", help="Video: drop the sound.")] = False,
    quality: Annotated[
        str, typer.Option(metavar="LEVEL", help="Video: lossless, high, medium, low, or 0 (best) to 51.")
    ] = "high",
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="Video: h264, hevc, vp9, av1, mjpeg, mpeg4, h264_nvenc or hevc_nvenc.")
    ] = "auto",
    lens: Lens = "auto",
    model: Model = None,
    precision: Precision = "auto",
    cluster: Cluster = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Publish copies of images and videos with every face and plate destroyed.

    Running it again redoes only what changed. Beam's options go after `--`.
    """
    with pause_garbage_collection():
        from streetveil.jobs.settings import Settings
        from streetveil.pipelines.engines import Engine
        from streetveil.pipelines.redact import redact_files

    settings = Settings(
        classes=classes or DEFAULT_KINDS,
        threshold=",".join(threshold) if threshold else None,
        grow=Settings.grow if grow is None else grow,
        shape=shape.lower(),
        style=style.lower(),
        blocks=blocks,
        hold_doubtful=hold_doubtful,
        hold_from=hold_from,
        always_redact=always_redact or (),
        keep=keep or (),
        withdraw_region=withdraw_region or (),
        poses=poses or (),
        clock_offset=clock_offset,
        camera_yaw=camera_yaw,
        single_view=single_view,
        every=every,
        start=start,
        end=end,
        mute=mute,
        quality=quality,
        encoder=encoder.lower(),
        lens=lens.lower(),
        model=model,
        precision=precision.lower(),
        workers=workers,
        sensitivity=sensitivity.lower(),
    )
    with Console(quiet) as console:
        if settings.policy.style == "blocks":
            console.say("Note: blocks keep enough to re-identify a face or read a plate. fill and solid do not.")
        if warning := settings.describe_high_thresholds():
            console.say(f"Warning: {warning}")
        summary = redact_files(inputs, output, settings, work, Engine(context.obj, cluster), console)
    console.finish(summary, "published")
