"""What the corruption benchmarks of segmentors and classifiers share. Their sets are `<corruption>/<severity>`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.benchmarks.confidence import calibration_by
from mmseg_tapadl.benchmarks.options import BaseOptions, option
from mmseg_tapadl.benchmarks.result import Breakdown, Curves, Result, columns_of
from mmseg_tapadl.corruptions import CHANNEL_ORDERS, corrupt_once
from mmseg_tapadl.corruptions.protocols import Chosen, named_sets
from mmseg_tapadl.text import counted

CORRUPTION_SETTINGS = ("seed", "channel_order")
_SHARE_WORK = ("brightness", "saturate")  # both look their result up in one table of an image's colours


@dataclass(frozen=True)
class CorruptionOptions(BaseOptions):
    protocol: str | None = option(
        None,
        "which corruptions and severities to score: paper (72 pairs), imagenet-c (75), severity-5, or quick, "
        "which estimates paper from a sample (default: paper; classifiers: imagenet-c)",
    )
    corruptions: Sequence[str] | None = option(None, "use only these corruptions, such as fog snow", selects=True)
    severities: Sequence[int] | None = option(None, "use only these severities, from 1 to 5", selects=True)
    seed: int | None = option(None, "the random seed (default: 0)")
    channel_order: str | None = option(
        None,
        "the channel order given to imagecorruptions (default: bgr, as in published scores; classifiers: rgb)",
        choices=CHANNEL_ORDERS,
    )


class CorruptedOnTheFly(Benchmark):
    """A mixin for a benchmark whose sets are `clean` and the same images under each corruption and severity."""

    slow_to_load = changes_images = True

    def use_corruptions(self, options: CorruptionOptions, chosen: Chosen, indices: Sequence[int], order: str) -> None:
        """Fill in the sets and their settings. `order` is the default channel order."""
        self.chosen, self.corrupted = chosen, named_sets(chosen)
        self.sets = dict.fromkeys(["clean", *self.corrupted], indices)
        self.settings |= dict(seed=options.seed or 0, channel_order=options.channel_order or order)

    def corrupt(self, name: str, file: str, image: np.ndarray) -> np.ndarray:
        """A BGR image as the set `name` shows it. The name of its `file` seeds the corruption."""
        settings = {key: self.settings[key] for key in CORRUPTION_SETTINGS}
        corruption, severity = self.corrupted[name]
        return corrupt_once(image, name=file, corruption=corruption, severity=severity, **settings)

    def group(self, name: str) -> str:
        corruption = name.partition("/")[0]
        return ", ".join(_SHARE_WORK) if corruption in _SHARE_WORK else corruption

    def set_identity(self, name: str) -> dict[str, Any]:
        identity = super().set_identity(name) | dict(protocol=None)
        if name == "clean":  # which is then the same set as that of the benchmark `clean`
            identity |= dict.fromkeys(CORRUPTION_SETTINGS) | dict(benchmark="Clean")
        return identity


def by_corruption(result: Result, chosen: Chosen, metric: str, mean: Callable[[list], dict]) -> dict[str, dict]:
    """Add a result's `corruptions`, and return them: the `mean` of each one's sets, and `metric` at each severity."""
    rows = result.details["corruptions"] = {}
    for name, severities in chosen.items():
        own = {str(severity): result.sets[f"{name}/{severity}"] for severity in severities}
        rows[name] = dict(mean(list(own.values())), severities={key: scores[metric] for key, scores in own.items()})
    return rows


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the tables and texts for a result's `corruptions`. `parts` holds each corruption's resampled score."""
    rows, key = result.details["corruptions"], "mIoU" if result.task == "segmentation" else "top1"
    metric, clean = result.scores[key].label, result.sets.get("clean", {})
    result.scores[key].label = f"corrupted {metric}"
    severities = sorted({severity for row in rows.values() for severity in row["severities"]})
    columns = {
        severity: {name: row["severities"][severity] for name, row in rows.items() if severity in row["severities"]}
        for severity in severities
    }
    result.curves.append(Curves("corruption", columns, metric=metric, step="severity", clean=clean.get(key)))
    columns = {metric: {name: parts[name] for name in rows}} | columns_of(rows, ("CE", "CD", "rCD"))
    result.breakdowns.append(Breakdown("corruption", columns, "Means over the severities."))
    result.breakdowns += calibration_by("corruption", {"clean": clean, **rows} if clean else rows)

    count = len(result.sets) - bool(clean)
    result.facts.append(f"{counted(count, 'corrupted set')} at severity {', '.join(severities)}")
    for setting, words in zip(CORRUPTION_SETTINGS, ("corruption seed", "channel order"), strict=True):
        if setting in result.settings:
            value = result.settings[setting]
            result.facts.append(f"{words} {'unknown' if value is None else value}")
    result.notes.append("The accuracies and the confidence metrics are means over the corruptions.")
