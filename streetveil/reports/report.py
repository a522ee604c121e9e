"""HTML pages, each one file with no script or outside asset. A run's report holds no pixel of any picture."""

import contextlib
import datetime
import json
from pathlib import Path

import jinja2

from streetveil.errors import printable
from streetveil.redaction.policy import Policy
from streetveil.reports.summary import Summary
from streetveil.storage.atomic import writing_text
from streetveil.storage.work import WorkFolder

_LISTED_FAILURES = 1000
_DETAILS_FILE = "report-details.json"


def write_report(path: Path, summary: Summary, policy: Policy) -> None:
    """Also stores what the manifest does not hold, for `refresh_report`."""
    with writing_text(path.parent / _DETAILS_FILE) as stream:
        json.dump({"model": summary.model, "pose_files": summary.runs.pose_files}, stream)
    _render_report(path, summary, policy)


def refresh_report(work: WorkFolder, output_directory: Path, policy: Policy) -> None:
    """Writes the report again from the manifest, without the run's speed. Version 0.4.0 stored no details file."""
    summary = Summary(output_directory)
    with contextlib.suppress(FileNotFoundError, ValueError):
        details = json.loads((work.root / _DETAILS_FILE).read_bytes())
        summary.model, summary.runs.pose_files = details["model"], details["pose_files"]
    with work.manifest.open("rb") as lines:
        for entry in map(json.loads, lines):
            (summary.add_earlier if "orphan" in entry else summary.add)(entry)
    _render_report(work.report, summary, policy)


def _render_report(path: Path, summary: Summary, policy: Policy) -> None:
    written_at = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M} UTC"
    write_page(path, "report.html", run=summary, policy=policy, listed_failures=_LISTED_FAILURES, written_at=written_at)


def write_page(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        # Constant folding takes longer than it saves in one rendering.
        optimized=False,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    )
    environment.filters["percent"] = lambda share: "none" if share is None else f"{share:.2%}"
    with writing_text(path) as stream:
        stream.writelines(environment.get_template(template).generate(**values))
