"""What a run prints: a progress bar on a terminal, a line now and then elsewhere, and a summary."""

import datetime
import itertools
import signal
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import typer

from streetveil.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from streetveil.reports.summary import Summary

_LOG_EVERY_SECONDS = 10
_NOTES_PRINTED = 5
_MAX_PRINTED_FILES = 10


class Console:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Progress | None = None
        self._files = 0
        self._started = self._logged = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_details: object) -> None:
        if self._bar:
            self._bar.stop()
        if error_type is KeyboardInterrupt:
            self.say("Stopped. Run the same command again to finish.")
            # Being killed is safe, and an orderly exit would pull the runtime away from under Beam's threads.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    def say(self, text: str) -> None:
        if not self._quiet:
            print(printable(text), file=sys.stderr)

    def start(self, files: int, model: str) -> None:
        self._files, self._started = files, time.monotonic()
        if self._bar:
            self._bar.stop()
            self._bar = None
        self.say(f"{_counted(files, 'file')}, model {model}")

    def advance(self, files_done: float) -> None:
        now = time.monotonic()
        left = "unknown"
        if files_done:
            left = str(datetime.timedelta(seconds=round((now - self._started) * (self._files / files_done - 1))))
        text = f"{int(files_done)}/{self._files} files, time left {left}"
        if sys.stderr.isatty() and not self._quiet:
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=files_done, description=text)
        elif now - self._logged > _LOG_EVERY_SECONDS:
            self._logged = now
            self.say(text)

    def tell(self, *lines: str) -> None:
        """The results, which go to standard output."""
        for line in () if self._quiet else lines:
            print(printable(line))

    def name_failures(self, failures: Iterable[tuple[str, str]]) -> None:
        for source, cause in failures:
            print(printable(f"Failed: {source}: {cause}"), file=sys.stderr)

    def finish(self, summary: Summary, verb: str) -> None:
        """Exits with status 1 if any file failed, or if there was no image or video."""
        self.name_failures(summary.failures)
        if not (summary.ok or summary.failures):
            print(f"Failed: nothing was {verb}: the inputs hold no image or video", file=sys.stderr)
        if not self._quiet:
            current = summary.done - summary.rewritten if summary.manifest else 0
            regions = ", ".join(f"{count} {kind}" for kind, count in summary.regions.most_common()) or "none"
            print(
                f"{_counted(summary.done, 'file')} {verb}{f' ({current} already up to date)' if current else ''}, "
                f"{len(summary.failures)} failed, {summary.skipped} skipped in {summary.seconds:.1f} s. "
                f"Regions: {regions}."
            )
            if (summary.held or summary.removed) and summary.manifest:
                advice = f" Next: streetveil review {summary.manifest.parent}" * bool(summary.held)
                print(printable(f"Held for review: {summary.held}. Removed in review: {summary.removed}.{advice}"))
            _print_skipped_files(summary)
            _print_earlier_runs(summary)
            _print_dropped_metadata(summary)
            _print_videos(summary)
            _print_poses(summary)
            print(printable(f"Output: {summary.output}"))
            if summary.report:
                print(printable(f"Report: {summary.report}"))
        if not summary.ok:
            raise typer.Exit(1)

    def _start_bar(self) -> Progress:
        from rich import console, progress

        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TextColumn("{task.description}")
        bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, refresh_per_second=5)
        bar.add_task("", total=self._files)
        bar.start()
        return bar


def _print_skipped_files(summary: Summary) -> None:
    _print_file_list([f"Skipped: {source}: {reason}" for source, reason in summary.skipped_files], summary.skipped)


def _print_earlier_runs(summary: Summary) -> None:
    if summary.retained:
        print(
            f"Always-redact regions of earlier runs stay in {_counted(summary.retained, 'file')}. "
            "--withdraw-region removes one."
        )
    if summary.published_earlier:
        print(f"Published by earlier runs: {summary.published_earlier}, of which {summary.orphaned} orphaned.")
    lines = [
        f"Orphan: {output}: its source {source} is missing"
        + (f"; not redacted in it: {', '.join(missing_classes)}" if missing_classes else "")
        for output, source, missing_classes in summary.orphans
    ]
    _print_file_list(lines, summary.orphaned)


def _print_file_list(lines: list[str], total_count: int) -> None:
    for line in lines[:_MAX_PRINTED_FILES]:
        print(printable(line))
    if total_count > _MAX_PRINTED_FILES:
        print(f"  and {total_count - _MAX_PRINTED_FILES} more")


def _print_dropped_metadata(summary: Summary) -> None:
    if counts := summary.dropped_metadata:
        names = [f"{name} ({count})" for name, count in counts.most_common(_NOTES_PRINTED)]
        remainder = f", and {len(counts) - len(names)} more in the report" * (len(counts) > len(names))
        print(printable(f"Metadata removed from stills: {', '.join(names)}{remainder}."))


def _print_videos(summary: Summary) -> None:
    if videos := summary.videos:
        words = {"examined": "examined", "interpolated": "similar to an examined frame", "left_out": "left out"}
        print(f"Video frames: {', '.join(f'{videos[name]} {word}' for name, word in words.items() if videos[name])}.")
    for source, parts in summary.dropped[:_NOTES_PRINTED]:
        print(printable(f"  {source}: dropped {parts}"))


def _print_poses(summary: Summary) -> None:
    runs, total = summary.runs, summary.runs.total
    if total.frames or runs.pose_files:
        print(
            f"Poses: {total.frames} of {summary.done} usable, in {_counted(len(runs.by_run), 'run')}. "
            f"Added: {total.promoted} promoted, {total.fallbacks} fallback. To review: {total.for_review}."
        )
        for note, count in runs.notes.most_common(_NOTES_PRINTED):
            print(printable(f"  {_counted(count, 'file')}: {note}"))
        failed = {failure.source for failure in summary.failures}
        for path, outcome in itertools.islice(runs.pose_files.items(), _NOTES_PRINTED):
            if path not in failed:
                print(printable(f"  {path}: {outcome}"))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
