"""Tells the two kinds of folder apart."""

from pathlib import Path

from streetveil.errors import UsageError
from streetveil.reviewing.queues import Queue
from streetveil.reviewing.redactions import RedactionQueue
from streetveil.reviewing.screenings import ScreeningQueue
from streetveil.screening.results import DESCRIPTION_FILE, Results
from streetveil.storage.work import WorkFolder


def work_folder_at(path: Path) -> WorkFolder:
    if (path / DESCRIPTION_FILE).exists():
        return WorkFolder(path)
    if (folder := WorkFolder.at(path)).manifest.exists():
        return folder
    raise UsageError(f"{path}: no finished run is here; give the work folder of `redact`, or the results of `screen`")


def open_queue(work: WorkFolder) -> Queue:
    return RedactionQueue(work) if work.manifest.exists() else ScreeningQueue(Results(work.root))
