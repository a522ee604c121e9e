"""streetveil screen, and streetveil release"""

import functools
import time
from typing import TYPE_CHECKING, Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import Cluster, Precision, Quiet, ResultsFolder, Workers
from streetveil.errors import UsageError

if TYPE_CHECKING:
    from streetveil.screening.triage import Tally

_MAX_PRINTED_NOTICES = 50


def screen(
    context: typer.Context,
    archive: Annotated[str, typer.Argument(metavar="ARCHIVE", help="The folder that holds all campaigns.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="RESULTS", help="For the tables and crop sheets.")],
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A file or folder to leave out, or a glob. Repeatable.")
    ] = None,
    withdraw_exclusion: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An earlier run's --exclude to drop. Repeatable.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE|DIR", help="MegaDetector v5 as .onnx, or a model folder.  [default: bundled]"),
    ] = None,
    classifier: Annotated[
        str,
        typer.Option(
            metavar="auto|none|DIR",
            help="auto downloads the classifier's backbone once; DIR contains a copy of it.",
        ),
    ] = "auto",
    detections: Annotated[
        str | None, typer.Option(metavar="JSON", help="MegaDetector's output, in place of a model.")
    ] = None,
    prefix: Annotated[str, typer.Option(metavar="PATH", help="What stands for ARCHIVE in that file's paths.")] = "",
    confidence: Annotated[float, typer.Option(metavar="SCORE", help="Lower sends more to review.")] = 0.2,
    min_height: Annotated[float, typer.Option(metavar="PX", help="A shorter person can't be identified.")] = 80,
    min_face: Annotated[float, typer.Option(metavar="PX", help="Nor can a smaller face.")] = 10,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Longest gap between examined video frames.  [default: 1, or 2 for drones]"
        ),
    ] = None,
    drone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Videos or folders that are a drone's. Repeatable.")
    ] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Examine one of N parts, counted from 1.")] = None,
    merge: Annotated[int | None, typer.Option(metavar="N", min=1, help="Triage once all N shards are done.")] = None,
    no_sheets: Annotated[bool, typer.Option("--no-sheets", help="Draw no crop sheets.")] = False,
    precision: Precision = "auto",
    cluster: Cluster = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Sort a camera-trap or drone archive into what can be released and what a person must look at.

    Running it again examines only what is new, and keeps every decision.
    """
    from streetveil.jobs.settings import Settings
    from streetveil.pipelines.engines import Engine
    from streetveil.pipelines.screen import Screening
    from streetveil.screening.archive import Archive, Shard
    from streetveil.screening.results import TABLES, Results
    from streetveil.screening.rule import Rule
    from streetveil.screening.spotters import open_spotter
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local, check_reachable

    check_reachable(archive, output)
    check_local(detections)
    if (detections and (model or shard or merge)) or (shard and merge):
        raise UsageError("--detections takes no --model, --shard or --merge, and --merge comes after every --shard")
    started, cores, results = time.monotonic(), Settings(workers=workers).worker_count, Results(absolute(output))
    files = results.retain_exclusions(Archive(absolute(archive), exclude or (), drone or ()), withdraw_exclusion or ())
    screening = Screening(files, results, Rule(confidence, min_height, min_face), cores, not no_sheets)
    with Console(quiet) as console:
        if not (detections or merge):
            part = Shard.parse(shard) if shard else Shard()
            # A download or a fallback is reported even with --quiet.
            spotter = open_spotter(model, cores, precision.lower(), classifier, functools.partial(typer.echo, err=True))
            count = screening.look(spotter, part, interval, Engine(context.obj, cluster), console)
            if shard:
                console.tell(f"Shard {shard} examined {count} files. After all shards, run with --merge {part.of}.")
                return
        tally = screening.take(absolute(detections), prefix) if detections else screening.merge(merge or 1)
    if files.retained:
        console.say(f"Still excluded: {', '.join(files.retained)}. Use --withdraw-exclusion to screen them.")
    next_step = (
        f"Decide in {results.root / TABLES[False]} and {TABLES[True]}, or with `streetveil review {output}`. "
        * bool(tally.counts["review"])
    )
    finish(
        console,
        tally,
        ("release", "review", "failed"),
        started,
        f"{next_step}Then: streetveil release {output} -o RELEASE",
    )


def release(
    results: ResultsFolder,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="RELEASE", help="A new folder, or an earlier release.")
    ],
    inventory: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A CSV or Camtrap DP to copy with the outcomes. Repeatable."),
    ] = None,
    path_column: Annotated[
        str | None, typer.Option(metavar="TITLE", help="The inventory's column of paths.  [default: found]")
    ] = None,
    link: Annotated[bool, typer.Option("--link", help="Make hard links, and not copies.")] = False,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Copy what is cleared from a screened archive. Running it again withdraws what no longer is."""
    from streetveil.jobs.settings import Settings
    from streetveil.pipelines.release import Release
    from streetveil.screening.results import Results
    from streetveil.storage.listing import absolute
    from streetveil.storage.places import check_local

    check_local(results, output)
    started, folder = time.monotonic(), Results(absolute(results))
    with Console(quiet) as console:
        building = Release(folder, folder.screened(), absolute(output), link, Settings(workers=workers).worker_count)
        tally = building.build(list(map(absolute, inventory or ())), path_column)
    finish(console, tally, ("released", "held", "removed", "failed"), started, f"Release: {building.out}")


def finish(console: Console, tally: Tally, always: tuple[str, ...], started: float, last_line: str) -> None:
    """Exits with status 1 if any file failed."""
    for notice in tally.notices[:_MAX_PRINTED_NOTICES]:
        console.say(notice)
    if len(tally.notices) > _MAX_PRINTED_NOTICES:
        console.say(f"Only the first {_MAX_PRINTED_NOTICES} such files are named.")
    console.name_failures(tally.failures)
    counts = ", ".join(f"{name}: {tally.counts[name]}" for name in dict.fromkeys([*always, *+tally.counts]))
    console.tell(f"{counts.capitalize()}, in {time.monotonic() - started:.1f} s.", last_line)
    if tally.failures:
        raise typer.Exit(1)
