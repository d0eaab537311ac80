"""A section of the page for each group of comparable runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmseg_tapadl.evaluation.published import PUBLISHED
from mmseg_tapadl.evaluation.report import breakdowns, summary
from mmseg_tapadl.evaluation.report.parts import Section
from mmseg_tapadl.evaluation.report.runs import Run, blaming, why_apart
from mmseg_tapadl.evaluation.report.severities import severities

_CONTENTS = (
    summary.headline,
    summary.differences,
    severities,
    breakdowns.parts,
    breakdowns.calibration,
    breakdowns.classes,
    summary.cost,
    breakdowns.worst_images,
    summary.provenance,
)


def result_section(runs: Sequence[Run], groups: Sequence[Sequence[Run]]) -> Section:
    """`groups` are all on the page, in the order of their sections."""
    entry = runs[0].entry
    with blaming(runs):
        warnings = [*_limits(runs), *_lookalikes(runs, groups)]
        blocks = [block for content in _CONTENTS for block in content(runs)]
        return Section(entry["title"], list(_facts(entry)), warnings, blocks)


def _facts(entry: Mapping[str, Any]) -> Iterator[str]:
    dataset, settings = entry["dataset"], entry["settings"]
    count = f"{dataset['images']:,}"
    if dataset["images"] < dataset["total_images"]:
        count += f" of {dataset['total_images']:,}"
    yield f"{count} {'videos' if 'perturbations' in entry else 'images'}"
    if entry["partial"]:
        yield "partial"
    if "corruptions" in entry:
        levels = sorted({level for row in entry["corruptions"].values() for level in row["severities"]})
        sets = len(entry["sets"].keys() - {"clean"})
        yield f"{sets} corrupted set{'s' * (sets > 1)} at severity {', '.join(levels)}"
    for key, name in dict(seed="corruption seed", channel_order="channel order").items():
        if key in settings:
            yield f"{name} {'unknown' if settings[key] is None else settings[key]}"
    if settings.get("tta"):
        yield "test-time augmentation"


def _limits(runs: Sequence[Run]) -> Iterator[str]:
    entry = runs[0].entry
    if entry["partial"]:
        yield "Partial: this leaves out images or departs from the protocol's sets, so it is not the benchmark's score."
    if not entry["dataset"]["official"] and entry["dataset"]["name"] in {name for name, _, _ in PUBLISHED}:
        yield f"Not an official set: {entry['dataset']['why_unofficial']}."
    recipes = {
        "precision": [run.entry["settings"].get("amp") for run in runs],
        "test pipeline": [run.entry["settings"].get("pipeline") for run in runs],
        "test_cfg": [(run.entry["model"].get("definition") or {}).get("test_cfg") for run in runs],
        "corruption library": [_library(run.entry) for run in runs],
    }
    if mixed := [name for name, values in recipes.items() if len({json.dumps(v, sort_keys=True) for v in values}) > 1]:
        yield f"These runs differ in {' and '.join(mixed)}, so a difference is not due to the weights alone."


def _library(entry: Mapping[str, Any]) -> Any:
    """The version that made the corrupted pixels, if they were made here."""
    settings = entry["settings"]
    if settings.get("stored"):
        return settings["stored"]["library"]
    return entry["versions"].get("imagecorruptions-imaug") if "seed" in settings else None


def _lookalikes(runs: Sequence[Run], groups: Sequence[Sequence[Run]]) -> Iterator[str]:
    """Sections that a reader could take for the same benchmark."""

    def kind(entry: Mapping[str, Any]) -> tuple:
        return entry["task"], entry["dataset"]["name"], "corruptions" in entry

    for number, group in enumerate(groups, 1):
        if group is not runs and kind(group[0].entry) == kind(runs[0].entry):
            reasons = (why_apart(own.entry, other.entry) for own in runs for other in group)
            yield f"Not comparable with section {number}: {next(filter(None, reasons))}."
