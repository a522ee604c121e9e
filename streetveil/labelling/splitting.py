"""Splits labelled images by capture run. Split at random, a face's other views would be on both sides."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from streetveil.errors import UsageError
from streetveil.labelling.duplicates import near_duplicates, print_of
from streetveil.labels.truth import CAPTURED, CITY, CUT_FROM, RUN, SPLIT, LabelledImage, plain_text
from streetveil.poses.times import is_day_first, moment_of, seconds_of

SPLITS = ("test", "calibration", "train")
"""A picture with a like in two stays in the first."""

_WEEK_S = 7 * 86400


@dataclass(frozen=True)
class Rules:
    cities: Collection[str] = ()
    weeks: float = 6
    test_share: float = 0.1
    calibration_share: float = 0.1
    seed: int = 0


class Leak(NamedTuple):
    one: LabelledImage
    other: LabelledImage
    cause: str


def split(
    images: Sequence[LabelledImage], rules: Rules, workers: int
) -> tuple[dict[str, list[LabelledImage]], list[str]]:
    """The three splits, and notes for the user."""
    if not (
        rules.weeks >= 0
        and min(rules.test_share, rules.calibration_share) >= 0
        and rules.test_share + rules.calibration_share < 1
    ):
        raise UsageError("the weeks and shares can't be negative, and the shares must leave some for training")
    runs, notes = defaultdict[str, list[LabelledImage]](list), list[str]()
    for image in images:
        runs[_run_of(image) or str(image.path)].append(image)
    if loose := sum(not _run_of(image) for image in images):
        notes.append(f"{loose} images have no `run` and are split one by one. If they are of one drive, give them one.")
    held_out = _in_cities(runs, rules.cities) | _recent(runs, rules.weeks, notes)
    sets: dict[str, list[LabelledImage]] = {name: [] for name in SPLITS}
    sets["test"] += [image for run in runs if run in held_out for image in runs[run]]
    wanted = {"test": rules.test_share * len(images), "calibration": rules.calibration_share * len(images)}
    rest = sorted(runs.keys() - held_out, key=lambda run: hashlib.sha256(ascii((rules.seed, run)).encode()).digest())
    for run in rest:
        name = next((name for name, count in wanted.items() if len(sets[name]) < count and run != rest[-1]), "train")
        sets[name] += runs[run]

    twins = {id(leak.other) for leak in leaks([sets[name] for name in SPLITS], workers)}
    blind = {id(image) for image in sets["train"] if image.is_blind}
    for left_out, why in (
        (twins, "are near-duplicates of another split's"),
        (blind, "are of the blind control, in training's runs"),
    ):
        notes += [f"{len(left_out)} images {why}, and are left out."] * bool(left_out)
    kept = {
        name: [
            replace(one, attributes=one.attributes | {SPLIT: name})
            for one in found
            if id(one) not in twins and id(one) not in blind
        ]
        for name, found in sets.items()
    }
    return kept, notes + [
        f"The {name} split is empty: there are too few runs for it." for name in SPLITS if not kept[name]
    ]


def leaks(sets: Sequence[Sequence[LabelledImage]], workers: int) -> list[Leak]:
    """At most one for each image of a later set."""
    images = [image for found in sets for image in found]
    groups = [number for number, found in enumerate(sets) for _ in found]
    with ThreadPoolExecutor(workers) as pool:
        prints = list(pool.map(print_of, images))
    found = {row: Leak(images[twin], images[row], "a near-duplicate") for twin, row in near_duplicates(prints, groups)}
    firsts: dict[str, int] = {}
    for row, image in enumerate(images):
        if (run := _run_of(image)) and groups[first := firsts.setdefault(run, row)] != groups[row]:
            found[row] = Leak(images[first], image, "of the same run")
    return [found[row] for row in sorted(found)]


def _run_of(image: LabelledImage) -> str | None:
    return next(
        (image.attributes[name] for name in (RUN, "capture_run_id", "run_id", CUT_FROM) if name in image.attributes),
        None,
    )


def _in_cities(runs: dict[str, list[LabelledImage]], cities: Collection[str]) -> set[str]:
    by_city = defaultdict(set)
    for run, images in runs.items():
        for image in images:
            by_city[image.attributes.get(CITY, "")].add(run)
    names = [plain_text(name) for text in cities for name in text.split(",") if name.strip()]
    for name in (name for name in names if name not in by_city):
        raise UsageError(
            f"no image has the city {name!r}; the labels have {', '.join(sorted(filter(None, by_city))) or 'none'}"
        )
    return {run for name in names for run in by_city[name]}


def _recent(runs: dict[str, list[LabelledImage]], weeks: float, notes: list[str]) -> set[str]:
    """The runs that reach into the last weeks before the newest image."""
    if not weeks:
        return set()
    dates = [
        (run, image, text)
        for run, images in runs.items()
        for image in images
        if (text := image.attributes.get(CAPTURED) or image.attributes.get("date_captured", "0")) != "0"
    ]
    ends: dict[str, float] = {}
    try:
        day_first = is_day_first(text for _, _, text in dates)
    except ValueError as error:
        raise UsageError(f"the date {error}") from error
    for run, image, text in dates:
        try:
            seconds = seconds_of(moment_of(text.upper() if ":" in text[8:] else f"{text} 00:00:00", day_first))
        except ValueError as error:
            raise UsageError(f"{image.name}: {text!r} is no date; write it like 2026-03-04") from error
        ends[run] = max(ends.get(run, seconds), seconds)
    since = max(ends.values(), default=0) - weeks * _WEEK_S
    recent = {run for run, end in ends.items() if end > since}
    if len(recent) in (0, len(runs)):
        notes.append(f"Nothing is held out by date: {'all runs are that recent' if recent else 'no image has a date'}.")
        return set()
    return recent
