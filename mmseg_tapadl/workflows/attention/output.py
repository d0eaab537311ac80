"""The folder that the analysis writes: figures, and attention.json, which the report reads."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mmseg_tapadl.analysis.attention import charts, pictures
from mmseg_tapadl.analysis.attention.findings import Findings
from mmseg_tapadl.description import plain, portable
from mmseg_tapadl.evaluation.provenance import versions
from mmseg_tapadl.evaluation.report.attention import FILE_NAME
from mmseg_tapadl.evaluation.results import finite
from mmseg_tapadl.files import write_json
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.plotting import figure_style, save_figure
from mmseg_tapadl.text import counted
from mmseg_tapadl.workflows.attention.run import Masks

VERSION = 2
_COLUMNS = dict(
    stability="stability",
    head_similarity="head similarity",
    concentration="share on the top 10% of keys",
    distance="distance (pixels)",
)
_FIGURES = dict(
    maps=("Attention maps", "The mean over heads. A bright column is a token that most queries attend to."),
    heads=("Each head's map", "The same block, head by head."),
    received=("Tokens that receive the attention", "Summed over queries, in the same block."),
    points=("Sampling points", "Where deformable attention reads its keys. A point's area is the attention it gets."),
    pooling=("The pooling that TAP picked", "Each token's heaviest branch."),
    stability=("Stability", "The cosine between a head's clean and corrupted map, over all images."),
    layers=("Similarity, concentration and distance", "Means over all images. The dotted line is uniform attention."),
    branches=("TAP's branch weights", "Means over all tokens and images."),
    masks=("Predicted masks", "One image under each corruption, and one of each condition where given."),
)
_WITH_PHOTO = ("received", "points", "pooling", "masks")


def output_folder(out: Path, work: Mapping[str, Any], overwrite: bool) -> OutputFolder:
    folder = OutputFolder(out, "attention", work, overwrite=overwrite)
    folder.check([FILE_NAME, *(f"{name}.{suffix}" for name in _FIGURES for suffix in ("png", "pdf", "svg"))])
    return folder


def write(out: Path, models: Sequence[Findings], masks: Masks | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what attention.json holds."""
    figures = []
    with figure_style():
        for name, figure in _draw(models, masks):
            save_figure(figure, out / f"{name}.png")
            title, caption = _FIGURES[name]
            figures.append(dict(file=f"{name}.png", title=title, caption=caption, photo=name in _WITH_PHOTO))
    options, photos = settings["options"], counted(settings["images"], "image")
    blocks = ", ".join(dict.fromkeys(str(model.pictured) for model in models))
    content = dict(
        version=VERSION,
        caption=(
            f"{photos} ({settings['dataset']}), clean and with {options['corruption']} at severity "
            f"{options['severity']}. The pictures show block {blocks} on {settings['example']}."
        ),
        table=dict(
            columns=["model", *_COLUMNS.values()], rows=[[m.name, *map(m.summary().get, _COLUMNS)] for m in models]
        ),
        figures=figures,
        settings=portable(plain(settings)),
        versions=versions(),
        models=[model.as_json() for model in models],
    )
    write_json(out / FILE_NAME, finite(plain(content)))
    return content


def _draw(models: Sequence[Findings], masks: Masks | None) -> Iterator[tuple[str, Figure]]:
    with_tap = [model for model in models if model.example.branches]
    deformable = [model for model in models if model.example.layers[model.pictured].geometry.points is not None]
    drawn = dict(
        maps=(pictures.mean_maps, models),
        heads=(pictures.head_maps, models),
        received=(pictures.received, models),
        points=(pictures.sampling_points, deformable),
        pooling=(pictures.pooling, with_tap),
        stability=(charts.stability, models),
        layers=(charts.layers, models),
        branches=(charts.branches, with_tap),
    )
    yield from ((name, draw(shown)) for name, (draw, shown) in drawn.items() if shown)
    if masks:
        yield "masks", pictures.masks(*masks)
