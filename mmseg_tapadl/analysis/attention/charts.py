"""Charts of the statistics over all photos."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mmseg_tapadl.analysis.attention.findings import VIEWS, Findings
from mmseg_tapadl.analysis.attention.statistics import TOP_SHARE
from mmseg_tapadl.plotting import WIDTH


def stability(models: Sequence[Findings]) -> Figure:
    """The cosine between clean and corrupted maps: by block, as a distribution, and as each head's mean."""
    columns = min(len(models), 4)
    rows = -(-len(models) // columns)
    figure = Figure(figsize=(WIDTH, 3 + 2.4 * rows))
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[3, 2.4 * rows]).flat
    by_block, spread = top.subplots(1, 2)
    values = [model.by_photo("stability") for model in models]
    lowest = min(0.99, *(np.nanmin(each) for blocks in values for each in blocks.values()))
    for number, blocks in enumerate(values):
        low, median, high = np.transpose([np.percentile(each, [10, 50, 90]) for each in blocks.values()])
        by_block.plot(list(blocks), median, "o-", color=f"C{number}")
        by_block.fill_between(list(blocks), low, high, color=f"C{number}", alpha=0.15, linewidth=0)
        pooled = np.concatenate([each.ravel() for each in blocks.values()]).clip(max=1)
        shares = np.full(len(pooled), 100 / len(pooled))
        spread.hist(pooled, 25, range=(lowest, 1), weights=shares, histtype="step", color=f"C{number}", linewidth=1.5)
    _label_blocks(by_block, "cosine")
    by_block.set(title="median, and 10th to 90th percentile", ylim=(min(by_block.get_ylim()[0], 0.99), 1))
    spread.set(title="all images, blocks and heads", xlabel="cosine of clean and corrupted map", ylabel="% of maps")
    _legend(top, models)

    panels = bottom.subplots(rows, columns, squeeze=False).ravel()
    lowest = min(0.99, *(np.nanmin(each.mean(0)) for blocks in values for each in blocks.values()))
    for axes, model in zip(panels, models, strict=False):
        means = model.means("stability")
        table = np.full((max(map(len, means.values())), max(means) + 1), np.nan)
        for at, heads in means.items():
            table[: len(heads), at] = heads
        image = axes.imshow(table, vmin=lowest, vmax=1, aspect="auto", origin="lower")
        axes.set_title(model.name)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _label_blocks(axes, "head")
    for axes in panels[len(models) :]:
        axes.set_visible(False)
    bottom.colorbar(image, ax=panels, label="mean cosine")
    return figure


def layers(models: Sequence[Findings]) -> Figure:
    """Head similarity, concentration and each head's distance, by block."""
    figure = Figure(figsize=(WIDTH, 3.3))
    similarity, concentration, distance = figure.subplots(1, 3)
    for number, model in enumerate(models):
        colour = f"C{number}"
        for axes, name, scale in (similarity, "head_similarity", 1), (concentration, "concentration", 100):
            means = model.means(name)
            for values, style in zip(np.transpose(list(means.values())), ("o-", "x--"), strict=True):
                axes.plot(list(means), scale * values, style, color=colour, markersize=4)
        beside = 0.6 * (number + 0.5) / len(models) - 0.3
        for at, (clean, _) in model.means("distance").items():
            distance.plot(np.full(len(clean), at + beside), clean, "o", color=colour, markersize=3)
    concentration.axhline(100 * TOP_SHARE, color="grey", linestyle=":", linewidth=1)
    for axes, title, unit in (
        (similarity, "similarity between heads", "mean cosine"),
        (concentration, f"attention on the top {TOP_SHARE:.0%} of keys", "% of all attention"),
        (distance, "each head's distance, clean", "pixels"),
    ):
        axes.set(title=title, ylim=(0, 1.05 * axes.get_ylim()[1]))
        _label_blocks(axes, unit)
    solid = Line2D([], [], color="grey", marker="o", linestyle="-", label=VIEWS[0])
    dashed = Line2D([], [], color="grey", marker="x", linestyle="--", label=VIEWS[1])
    _legend(figure, models, [solid, dashed])
    return figure


def branches(models: Sequence[Findings]) -> Figure:
    """TAP's mean weights by block, for the models that have TAP."""
    figure = Figure(figsize=(WIDTH, 0.8 + 1.9 * len(models)))
    colours = branch_colours(models)
    for row, model in zip(figure.subplots(len(models), 2, squeeze=False, sharey=True), models, strict=True):
        means = model.means("branch_weights")
        for axes, view, weights in zip(row, VIEWS, np.stack(list(means.values()), -1), strict=True):
            for weight, below, colour in zip(weights, weights.cumsum(0) - weights, colours, strict=False):
                axes.bar(list(means), weight, bottom=below, color=colour)
            axes.set(title=f"{model.name}, {view}", ylim=(0, 1))
            _label_blocks(axes, "mean weight")
    branch_legend(figure, colours)
    return figure


def branch_colours(models: Sequence[Findings]) -> np.ndarray:
    count = max(weights.shape[3] for model in models for weights in model.example.branches.values())
    return colormaps["viridis"](np.linspace(0, 1, count))


def branch_legend(figure: Figure, colours: np.ndarray) -> None:
    """Branch d spans 2d + 1 tokens, as a dilation and as a kernel size."""
    names = [f"{2 * d + 1} × {2 * d + 1}" if d else "the token alone" for d in range(len(colours))]
    handles = [Patch(color=colour, label=name) for colour, name in zip(colours, names, strict=True)]
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), 6), title="pooling span")


def _label_blocks(axes: Axes, label: str) -> None:
    axes.set(xlabel="block", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _legend(figure: Figure, models: Sequence[Findings], others: Sequence[Line2D] = ()) -> None:
    handles = [*(Patch(color=f"C{number}") for number in range(len(models))), *others]
    labels = [*(model.name for model in models), *(str(line.get_label()) for line in others)]
    figure.legend(handles, labels, loc="outside upper center", ncols=min(len(handles), 4))
