"""streetveil trim plan, and streetveil trim apply"""

import time

import typer

from streetveil.cli.console import Console
from streetveil.cli.options import Quiet, ResultsFolder, Workers
from streetveil.cli.screen import finish

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Cut launches and landings off drone videos.")


@app.command()
def plan(results: ResultsFolder, quiet: Quiet = False) -> None:
    """Propose cuts for the people within two minutes of either end. Running it again keeps what you typed."""
    from streetveil.pipelines.trim import plan_trims
    from streetveil.screening.results import Results
    from streetveil.screening.trim_plans import PLAN_FILE
    from streetveil.storage.listing import absolute

    count = plan_trims(Results(absolute(results)))
    Console(quiet).tell(
        f"Drone videos with people: {count}. Type yes under `approved` in {absolute(results) / PLAN_FILE}.",
        f"Then: streetveil trim apply {results}",
    )


@app.command()
def apply(results: ResultsFolder, workers: Workers = None, quiet: Quiet = False) -> None:
    """Make the approved cuts, losslessly, into RESULTS/trimmed."""
    from streetveil.jobs.settings import Settings
    from streetveil.pipelines.trim import apply_trims
    from streetveil.screening.results import Results
    from streetveil.storage.listing import absolute

    started = time.monotonic()
    with Console(quiet) as console:
        tally = apply_trims(Results(absolute(results)), Settings(workers=workers).worker_count, console.tell)
    finish(console, tally, ("trimmed", "failed"), started, f"Then: streetveil release {results} -o RELEASE")
