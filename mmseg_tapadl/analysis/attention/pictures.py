"""Pictures of one photo's attention. Panels that are to be compared share a colour scale."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from torch import Tensor

from mmseg_tapadl.analysis.attention.charts import branch_colours, branch_legend
from mmseg_tapadl.analysis.attention.findings import VIEWS, Findings
from mmseg_tapadl.analysis.attention.geometry import Grid
from mmseg_tapadl.analysis.attention.statistics import LayerStatistics
from mmseg_tapadl.plotting import WIDTH

_HEADS_ACROSS = 8


def mean_maps(models: Sequence[Findings]) -> Figure:
    """The head mean of each model's map, clean beside corrupted."""
    across = min(2 * len(models), 4)
    down = -(-2 * len(models) // across)
    figure = Figure(figsize=(WIDTH, down * (WIDTH - 1.2) / across + 0.7))
    maps = [_maps(model).mean(1) for model in models]
    panels, scale = _blank(figure, down, across), _scale(maps)
    for number, model in enumerate(models):
        for view, pixels, axes in zip(VIEWS, maps[number], panels.flat[2 * number :], strict=False):
            image = _show(axes, pixels, cmap="magma", norm=scale, aspect="auto")
            axes.set(title=f"{model.name}\n{view}", xlabel="key", ylabel="query")
    _colour_bar(figure, image, panels, "attention (uniform = 1)")
    return figure


def head_maps(models: Sequence[Findings]) -> Figure:
    """Each head's map, clean above corrupted."""
    maps = [_maps(model) for model in models]
    across = min(max(each.shape[1] for each in maps), _HEADS_ACROSS)
    strips = [(n, first) for n, each in enumerate(maps) for first in range(0, each.shape[1], across)]
    figure = Figure(figsize=(WIDTH, 2 * len(strips) * (min((WIDTH - 1.5) / across, 1.8) + 0.2) + 0.4))
    panels, scale = _blank(figure, 2 * len(strips), across), _scale(maps)
    for strip, (number, first) in enumerate(strips):
        for view, heads, row in zip(VIEWS, maps[number], panels[2 * strip :], strict=False):
            for head, axes in zip(range(first, len(heads)), row, strict=False):
                image = _show(axes, heads[head], cmap="magma", norm=scale, aspect="auto")
                axes.set_title(f"head {head}" if view == "clean" else "")
            row[0].set_ylabel(f"{models[number].name}\n{view}")
    figure.supxlabel("key (across) by query (down)", fontsize="medium")
    _colour_bar(figure, image, panels, "attention (uniform = 1)")
    return figure


def received(models: Sequence[Findings]) -> Figure:
    """Over the photo, how much attention each token gets."""
    figure, values = _photo_figure(models), [_layer(model).received.cpu().numpy() for model in models]
    scale = _scale(values)
    for number, view, axes in _over_photos(figure, models):
        grid = _layer(models[number]).geometry.key_grid
        image = _overlay(axes, values[number][view], grid, cmap="magma", norm=scale, alpha=0.7)
    _colour_bar(figure, image, figure.axes, "received attention (mean token = 1)")
    return figure


def pooling(models: Sequence[Findings]) -> Figure:
    """Over the photo, each token's heaviest TAP branch, in the block with TAP that is nearest the pictured one."""
    figure, colours = _photo_figure(models), branch_colours(models)
    for number, view, axes in _over_photos(figure, models):
        model = models[number]
        block = min(model.example.branches, key=lambda at: abs(at - model.pictured))
        picked = model.example.branches[block][view].argmax(-1).cpu().numpy()
        _overlay(axes, colours[picked], model.example.grid(picked.shape), alpha=0.6)
        axes.set_title(f"{model.name}, {VIEWS[view]}, block {block}")
    branch_legend(figure, colours)
    return figure


def sampling_points(models: Sequence[Findings]) -> Figure:
    """Over the photo, where deformable attention reads its keys. Each group of heads has a colour."""
    figure = _photo_figure(models)
    for number, view, axes in _over_photos(figure, models):
        layer = _layer(models[number])
        assert layer.geometry.points is not None
        areas = 4000 / layer.received[view].numel() * layer.received[view].flatten().clamp(max=8).cpu().numpy()
        for down, right in layer.geometry.points[view].mT.cpu().numpy():
            axes.scatter(right, down, areas.clip(max=100), alpha=0.7, linewidths=0)
    return figure


def masks(names: Sequence[str], rows: Mapping[str, Sequence[np.ndarray | None]]) -> Figure:
    """For each condition, the RGB photo and a coloured mask for each name. With few, conditions go two abreast."""
    each = 1 + len(names)
    abreast = 2 if each <= 4 else 1
    height, width = next(row[0] for row in rows.values() if row[0] is not None).shape[:2]
    down = -(-len(rows) // abreast)
    figure = Figure(figsize=(WIDTH, down * (WIDTH / (abreast * each) * min(height / width, 1) + 0.24)))
    panels = _blank(figure, down, abreast * each).reshape(-1, each)
    for (condition, pictures), row in zip(rows.items(), panels, strict=False):
        for title, pixels, axes in zip([condition, *names], pictures, row, strict=True):
            if pixels is not None:
                _show(axes, pixels)
                axes.set_title(textwrap.fill(title, 150 // (abreast * each)), fontsize="small", pad=2)
    return figure


def _layer(model: Findings) -> LayerStatistics:
    return model.example.layers[model.pictured]


def _maps(model: Findings) -> np.ndarray:
    maps: Tensor | None = _layer(model).maps
    assert maps is not None
    return maps.cpu().numpy()


def _scale(arrays: Sequence[np.ndarray]) -> LogNorm:
    """Logarithmic, with uniform attention in the middle, and a top that a few entries may pass."""
    top = max(2.0, *(np.percentile(np.nan_to_num(array), 99.9) for array in arrays))
    return LogNorm(1 / top, top, clip=True)


def _colour_bar(figure: Figure, image: Any, panels: Any, label: str) -> None:
    ticks = LogLocator(subs=(1, 2, 5) if image.norm.vmax < 30 else (1,))
    plain = FuncFormatter(lambda value, _: f"{value:g}")
    bar = figure.colorbar(
        image, ax=np.ravel(panels).tolist(), label=label, ticks=ticks, format=plain, aspect=7 * figure.get_figheight()
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _blank(figure: Figure, down: int, across: int) -> np.ndarray:
    """A grid of panels, each hidden until `_show` fills it."""
    return figure.subplots(down, across, squeeze=False, subplot_kw=dict(visible=False, xticks=[], yticks=[]))


def _show(axes: Axes, pixels: np.ndarray, **style: Any) -> Any:
    axes.set_visible(True)
    return axes.imshow(pixels, **style)


def _photo_figure(models: Sequence[Findings]) -> Figure:
    shapes = [min(model.photos.shape[1] / model.photos.shape[2], 1) for model in models]
    return Figure(figsize=(WIDTH, len(models) * (max(shapes) * (WIDTH - 1.8) / 2 + 0.6) + 0.4))


def _over_photos(figure: Figure, models: Sequence[Findings]) -> Iterator[tuple[int, int, Axes]]:
    """A row per model and a column per view, each panel with its photo in grey."""
    for (number, view), axes in np.ndenumerate(figure.subplots(len(models), 2, squeeze=False)):
        photo = models[number].photos[view]
        axes.imshow(photo.mean(2), cmap="gray", vmin=0, vmax=255, extent=(0, photo.shape[1], photo.shape[0], 0))
        axes.set(title=f"{models[number].name}, {VIEWS[view]}", xlabel="x (pixels)", ylabel="y (pixels)")
        axes.set_autoscale_on(False)
        yield number, view, axes


def _overlay(axes: Axes, values: np.ndarray, grid: Grid, **style: Any) -> Any:
    return axes.imshow(values, extent=(0, grid.extent[1], grid.extent[0], 0), interpolation="nearest", **style)
