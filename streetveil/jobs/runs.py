"""What the last `redact` run in a work folder was asked for, so that its files can be made again."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streetveil.errors import UsageError, cause_of
from streetveil.jobs.settings import Settings
from streetveil.redaction.policy import parse_thresholds
from streetveil.storage.atomic import writing_text
from streetveil.storage.buckets import place_of
from streetveil.storage.listing import absolute
from streetveil.storage.places import AnyPath, Places
from streetveil.storage.work import WorkFolder

FORMAT_VERSION = 1

SETTING_FIELDS_BY_KEY = {
    "classes": "classes",
    "threshold": "threshold",
    "grow": "grow",
    "shape": "shape",
    "style": "style",
    "always_redact": "always_redact",
    "keep": "keep",
    "withdraw_region": "withdraw_region",
    "poses": "poses",
    "clock_offset": "clock_offset",
    "camera_yaw": "camera_yaw",
    "single_view": "single_view",
    "every": "every",
    "start": "start",
    "end": "end",
    "mute": "mute",
    "quality": "quality",
    "encoder": "encoder",
    "blocks": "blocks",
    "hold_doubtful": "hold_doubtful",
    "hold_from": "hold_from",
    "lens": "lens",
    "model": "model",
    "precision": "precision",
    "workers": "workers",
    "sensitivity": "sensitivity",
}
"""Maps each key of "settings" in job.json to its `Settings` field. Keys are a stored format: never rename one."""

_FILE = "job.json"
_THRESHOLDS_OF_0_4 = {"face": 0.18, "head": 0.18, "plate": 0.46, "person": 0.16, "vehicle": 0.28}


def store_run(work: WorkFolder, inputs: Sequence[AnyPath], places: Places, settings: Settings) -> None:
    """Without what belongs to one machine. The output may move together with the work folder."""
    fields = {key: getattr(settings, field_name) for key, field_name in SETTING_FIELDS_BY_KEY.items()}
    fields |= {"classes": list(settings.policy.thresholds), "workers": None}
    fields |= {
        "poses": [str(absolute(path)) for path in settings.pose_files],
        "model": settings.model and str(absolute(settings.model)),
    }
    is_near = places.out.anchor and places.out.anchor == work.root.anchor
    described = {
        "format_version": FORMAT_VERSION,
        "inputs": [str(absolute(path)) for path in inputs],
        "output": os.path.relpath(places.out, work.root) if is_near else str(places.out),
        "file_name": places.file_name,
        "settings": fields,
    }
    with writing_text(work.root / _FILE) as stream:
        json.dump(
            described,
            stream,
            indent=2,
            default=lambda value: value.tolist() if hasattr(value, "tolist") else dict(value),
        )


def load_run(work: WorkFolder) -> tuple[list[str], Places, Settings]:
    try:
        described = json.loads((work.root / _FILE).read_bytes())
        if described["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{work.root}: written by a newer streetveil; upgrade to use it")
        stated = described["output"]
        out = place_of(stated) if "://" in stated else Path(os.path.normpath(os.path.join(work.root, stated)))
        stored_settings = _migrate_thresholds(described["settings"])
        settings = Settings(**{SETTING_FIELDS_BY_KEY[key]: value for key, value in stored_settings.items()})
        return described["inputs"], Places(out, work.root, described["file_name"]), settings
    except (OSError, ValueError, KeyError, TypeError) as error:
        advice = "give the work folder of `redact`, or run that command again to write it"
        raise UsageError(f"{work.root / _FILE}: {cause_of(error)}; {advice}") from error


def _migrate_thresholds(stored_settings: dict[str, Any]) -> dict[str, Any]:
    """Replaces a threshold for the bundled model of 0.4.0 with a sensitivity, since the score scale has changed."""
    if "sensitivity" in stored_settings or stored_settings["model"] or stored_settings["threshold"] is None:
        return stored_settings
    thresholds = parse_thresholds(stored_settings["classes"], stored_settings["threshold"], _THRESHOLDS_OF_0_4)
    is_lowered = any(score < _THRESHOLDS_OF_0_4[class_name] for class_name, score in thresholds.items())
    return stored_settings | {"threshold": None, "sensitivity": "high" if is_lowered else "normal"}
