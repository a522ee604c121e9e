"""streetveil backfill, and streetveil monitor"""

import datetime
import json
from typing import Annotated

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import GATE_STATUS, Classes, Cluster, Grow, Model, Quiet, Threshold, Workers, share_of
from streetveil.errors import UsageError

Work = Annotated[
    str, typer.Argument(metavar="WORK", help="The work folder of `redact`, or the output beside it; local or gs://.")
]


def backfill(
    context: typer.Context,
    work: Work,
    from_model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Choose what this model made. Repeatable.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Choose what was made from this day, in UTC.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Choose what was made up to this day.")] = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Choose this capture run, or a glob. Repeatable.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Choose what failed, or was never tried.")] = False,
    share: Annotated[
        str, typer.Option(metavar="SHARE", help="Of the capture runs, like 10%. A larger one holds a smaller.")
    ] = "100%",
    rotate: Annotated[bool, typer.Option("--rotate", help="Choose the next --share on each day, in UTC.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and estimate the cost.")] = False,
    price: Annotated[float | None, typer.Option(metavar="USD", help="Of a core for an hour.  [default: 0.07]")] = None,
    max_area_growth: Annotated[float, typer.Option(metavar="TIMES", help="Halt beyond this.")] = 1.5,
    max_detection_change: Annotated[float, typer.Option(metavar="TIMES", help="Halt beyond this, either way.")] = 1.5,
    max_fallback_rise: Annotated[str, typer.Option(metavar="SHARE", help="Halt if the rate rises by more.")] = "10%",
    model: Model = None,
    classes: Classes = None,
    sensitivity: Annotated[str | None, typer.Option(metavar="low|normal|high")] = None,
    threshold: Threshold = None,
    grow: Grow = None,
    style: Annotated[str | None, typer.Option(metavar="fill|solid|blocks")] = None,
    shape: Annotated[str | None, typer.Option(metavar="rounded|box|ellipse|mask")] = None,
    lens: Annotated[str | None, typer.Option(metavar="auto|fisheye|plain")] = None,
    cluster: Cluster = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Redact published files again from their originals, with a new model or policy, and uncover nothing.

    What is not given stays as the last `redact` had it. Exit status 3: it halted, and rewrote nothing.
    """
    from streetveil.jobs.backfilling import Bounds, Selection, get_utc_date
    from streetveil.pipelines.backfill import USUAL_CORE_HOUR_USD, Backfill
    from streetveil.pipelines.engines import Engine
    from streetveil.storage.listing import absolute

    changes = {
        "model": model,
        "classes": classes or None,
        "threshold": ",".join(threshold or ()) or None,
        "sensitivity": sensitivity and sensitivity.lower(),
        "grow": grow,
        "workers": workers,
    }
    changes |= {name: word and word.lower() for name, word in (("style", style), ("shape", shape), ("lens", lens))}
    rotation_day = get_utc_date() if rotate else None
    selection = Selection(from_model or (), _day(since), _day(until), run or (), failed, share_of(share), rotation_day)
    bounds = Bounds(max_area_growth, max_detection_change, share_of(max_fallback_rise))
    with Console(quiet) as console:
        outcome = Backfill.of(absolute(work), changes, selection, bounds, dry_run).run(
            Engine(context.obj, cluster), console
        )
    counts = outcome.verdict
    console.tell(f"Chosen: {counts.get('chosen', 0)}, of which {counts.get('to examine', 0)} need the detector.")
    if counts.get("videos left"):
        console.tell(
            f"Videos left as they are: {counts['videos left']}. `redact` does them again, without earlier regions."
        )
    if counts["breaches"]:
        console.name_failures([("halted, with nothing rewritten", "; ".join(counts["breaches"]))])
        console.say("If that is as it should be, widen the bound: see `streetveil backfill --help`.")
        raise typer.Exit(GATE_STATUS)
    if outcome.summary:
        console.finish(outcome.summary, "published")
    else:
        cost = outcome.core_hours * (USUAL_CORE_HOUR_USD if price is None else price)
        megapixels = counts.get("pixels", 0) / 1e6
        console.tell(f"{megapixels:,.0f} megapixels: about {outcome.core_hours:,.2f} core-hours, ${cost:,.2f}.")


def monitor(
    work: Work,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Earlier days serve only to compare with.")] = None,
    max_change: Annotated[
        float, typer.Option(metavar="TIMES", min=1, help="Of area and detections, beside all other files.")
    ] = 3,
    max_area: Annotated[str, typer.Option(metavar="SHARE")] = "100%",
    max_fallback_rate: Annotated[str, typer.Option(metavar="SHARE")] = "80%",
    max_failed: Annotated[str, typer.Option(metavar="SHARE")] = "5%",
    min_files: Annotated[int, typer.Option(metavar="N", min=1, help="A smaller day or run raises no alarm.")] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Print area, detections, fallbacks and failures by day and by capture run. Exit status 3: one is out of line."""
    from streetveil.reports import monitoring
    from streetveil.storage.listing import absolute
    from streetveil.storage.work import WorkFolder

    area, fallback_rate, failed = map(share_of, (max_area, max_fallback_rate, max_failed))
    limits = monitoring.Limits(max_change, area, fallback_rate, failed, min_files)
    entries, console, alarms = map(json.loads, WorkFolder.at(absolute(work)).manifest_lines()), Console(quiet=False), 0
    for by, name, rates, said in monitoring.monitor(entries, limits, str(_day(since) or "")):
        alarms += len(said)
        figures = "{} files, {:.1%} failed, area {:.3%}, {:.2f} detections a file, fallback rate {:.0%}".format(*rates)
        text = f"{by} {name}: {figures}{''.join(f'. ALARM: {one}' for one in said)}"
        console.tell(json.dumps({by: name, **rates._asdict(), "alarms": said}) if as_json else text)
    if alarms:
        raise typer.Exit(GATE_STATUS)


def _day(text: str | None) -> datetime.date | None:
    try:
        return None if text is None else datetime.date.fromisoformat(text.strip().replace("/", "-"))
    except ValueError:
        raise UsageError(f"the date {text!r} must be like 2027-01-31") from None
