"""Scores a model or another tool's output against labels, or one model against another without any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streetveil.errors import UsageError
from streetveil.evaluation.findings import FORMAT_VERSION, findings_of
from streetveil.evaluation.outcomes import Outcomes
from streetveil.evaluation.pages import write_evaluation, write_shadow
from streetveil.evaluation.published import find_outputs
from streetveil.evaluation.shadow import SIDES
from streetveil.jobs.scoring import ScoreModel, ScoreOutput, ScoreShadow
from streetveil.labels.reading import LabelSets
from streetveil.labels.truth import SPLIT
from streetveil.pipelines.scoring import Scoring, list_stills, sources_of
from streetveil.storage.journal import Entry
from streetveil.storage.places import AnyPath, make_folder


def evaluate(
    labels: LabelSets,
    out: Path,
    scoring: Scoring,
    published: Path | None = None,
    slices: Sequence[str] = (),
    most: float | None = None,
) -> Entry:
    """Writes evaluation.json and report.html, and returns the former's content."""
    images, settings, thresholds = labels.images, scoring.settings, scoring.settings.policy.thresholds
    if most is not None and not 0 < most < 1:
        raise UsageError(f"the highest miss rate is {most:g}, and must be a share between 0 and 1, like 0.05 or 5%")
    if not any(image.sought & set(thresholds) for image in images):
        raise UsageError(f"the labels have no {' or '.join(thresholds)}; choose others with --classes")
    if published and not published.is_dir():
        raise UsageError(f"{published}: no such folder")
    make_folder(out)
    # A run that fails must not leave an earlier one's verdict standing.
    for name in ("evaluation.json", "report.html"):
        (out / name).unlink(missing_ok=True)

    scorer = (
        ScoreOutput(images, find_outputs(images, published)) if published else ScoreModel(images, tuple(thresholds))
    )
    entries = scoring.run(sources_of(images), scorer)
    outcomes = Outcomes([(images[index], entry) for index, entry in entries.items()])
    if not any(outcomes.seeking(kind).any() for kind in thresholds):
        raise UsageError("no image could be scored: {}: {}".format(*scoring.failures[0]))
    notes = labels.notes + [
        f"{kind} is not labelled, and was not scored." for kind in thresholds if not outcomes.seeking(kind).any()
    ]
    if trained_on := sum(image.attributes.get(SPLIT) == "train" for image in images):
        notes.append(
            f"{trained_on} images are of a training split. A model that trained on them looks better than it is."
        )
    findings: Entry = findings_of(outcomes, thresholds, slices, most) | {
        "scored": str(published) if published else settings.model_choice(len(images)).load().id,
        "failures": [failure._asdict() for failure in scoring.failures],
        "notes": notes,
    }
    if findings["gate"] and findings["gate"]["verdict"] == "passed" and scoring.failures:
        findings["gate"]["verdict"] = "unproven"
    write_evaluation(out, findings, outcomes)
    return findings


def shadow(inputs: Sequence[AnyPath], other_model: AnyPath, out: Path, scoring: Scoring) -> Entry:
    """Each model has its own thresholds, unless the settings state some."""
    both = dict(zip(SIDES, (scoring.settings, replace(scoring.settings, model=other_model)), strict=True))
    sources = list_stills(inputs, [out, scoring.work.root])
    scorer = ScoreShadow(both["shadow"].model_choice(len(sources)), both["shadow"].policy)
    names = {side: settings.model_choice(len(sources)).load().id for side, settings in both.items()}
    make_folder(out)
    entries = list(scoring.run(sources, scorer).values())
    findings: Entry = {"format_version": FORMAT_VERSION, "images": len(entries)}
    for side in SIDES:
        alone = [{"source": entry["source"], **one} for entry in entries for one in entry[side]["alone"]]
        findings[side] = {
            "name": names[side],
            "area": sum(entry[side]["area"] for entry in entries) / max(len(entries), 1),
            "detections": sum(entry[side]["detections"] for entry in entries),
            "alone": sorted(alone, key=lambda one: -one["score"]),
        }
    findings["failures"] = [failure._asdict() for failure in scoring.failures]
    write_shadow(out, findings)
    return findings
