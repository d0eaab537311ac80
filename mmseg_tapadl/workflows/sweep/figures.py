"""A sweep's figures: each arm's scores, and a curve for each number that it varies."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mmengine.config import Config

from mmseg_tapadl.description import digest, plain
from mmseg_tapadl.evaluation.report.table import one_line
from mmseg_tapadl.plotting import WIDTH

Scores = Mapping[str, Mapping[str, Sequence[float]]]  # score -> arm -> its value with each seed


@dataclass
class Curve:
    """Scores against one `setting`. Each of `lines` gives its value in some arms that differ in nothing else."""

    setting: str
    lines: list[dict[str, float]]


def find_curves(arms: Mapping[str, Config]) -> Iterator[Curve]:
    settings = {arm: dict(_leaves(plain(cfg.to_dict()))) for arm, cfg in arms.items()}
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        values = {arm: own[key] for arm, own in settings.items() if type(own.get(key)) in (int, float)}
        if len(set(values.values())) < 2:
            continue
        groups: dict[str, dict[str, float]] = {}
        for arm in sorted(values, key=values.__getitem__):
            groups.setdefault(digest(settings[arm] | {key: None}), {})[arm] = values[arm]
        if lines := [line for line in groups.values() if len(set(line.values())) > 1]:
            yield Curve(key, lines)


def by_arm(statuses: Mapping[str, str], scores: Scores) -> Figure:
    """`statuses` has each arm, with a word for one that lacks seeds."""
    arms = list(statuses)
    figure, panels = _panels(len(scores), 0.7 + 0.3 * len(arms), sharey=True)
    for axes, (name, own) in zip(panels, scores.items(), strict=True):
        for arm, values in own.items():
            axes.plot(values, [arms.index(arm)] * len(values), "o", color="C0", alpha=0.6)
            axes.plot(statistics.fmean(values), arms.index(arm), "|", color="black", markersize=15)
        axes.set_yticks(
            range(len(arms)), [one_line(f"{arm} ({word})" if word else arm) for arm, word in statuses.items()]
        )
        axes.set(xlabel=one_line(name), ylim=(len(arms) - 0.5, -0.5))
        axes.locator_params("x", nbins=4)
    figure.suptitle("A dot is a seed, and a bar the mean", fontsize="medium")
    return figure


def along(curve: Curve, scores: Scores, baselines: Sequence[str]) -> Figure:
    """A line joins the means, and a dot is a seed. A baseline that has no place on a line is a dashed level."""
    figure, panels = _panels(len(scores), 2.3)
    ticks = sorted({value for line in curve.lines for value in line.values()})
    keys: dict[str, Any] = {}
    for axes, (name, own) in zip(panels, scores.items(), strict=True):
        for number, line in enumerate(curve.lines):
            points = [(value, own[arm]) for arm, value in line.items() if arm in own]
            for value, seeds in points:
                axes.plot([value] * len(seeds), seeds, ".", color=f"C{number}", alpha=0.4)
            means = [statistics.fmean(seeds) for _, seeds in points]
            (drawn,) = axes.plot([value for value, _ in points], means, "o-", color=f"C{number}", markersize=4)
            keys[f"{next(iter(line))} to {next(reversed(line))}"] = drawn
        apart = [arm for arm in baselines if arm in own and not any(arm in line for line in curve.lines)]
        for number, arm in enumerate(apart):
            keys[arm] = axes.axhline(statistics.fmean(own[arm]), color="0.4", linestyle=("--", ":", "-.")[number % 3])
        if ticks[0] > 0 and ticks[-1] > 30 * ticks[0]:
            axes.set_xscale("log")
        if len(ticks) <= 8:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()
        axes.set(xlabel=curve.setting, ylabel=one_line(name))
    if len(keys) > 1:
        figure.legend(keys.values(), map(one_line, keys), loc="outside upper center", ncols=min(len(keys), 3))
    return figure


def _panels(count: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(count, 3)
    down = -(-count // across)
    figure = Figure(figsize=(WIDTH * max(across, 1.6) / 3, 0.3 + down * height))
    panels = list(figure.subplots(down, across, squeeze=False, sharey=sharey).ravel())
    for axes in panels[count:]:
        axes.set_visible(False)
    return figure, panels[:count]


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{key}.{name}" if key else str(name))
    elif value is not None:
        yield key, value
