"""The Matplotlib style of all figures, and saving one for the screen and for print."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from mmseg_tapadl.files import atomic_write

WIDTH = 8.6  # inches, at which the labels can be read in a README
_FORMATS: dict[str, dict] = dict(
    png=dict(dpi=120),
    pdf=dict(dpi=200, metadata=dict(CreationDate=None)),
    svg=dict(dpi=200, metadata=dict(Date=None)),
)
_STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Matplotlib's default, Type 3
    "svg.hashsalt": "figure",  # the same figure gives the same bytes
    "text.parse_math": False,  # a model's name may hold dollar signs
}


@contextmanager
def figure_style(changes: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Draw and save figures inside this, whatever the user's own Matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE, dict(changes or {})]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def save_figure(figure: Figure, path: Path) -> None:
    """Write the PNG file `path`, and for print a PDF and an SVG file of the same stem."""
    for suffix, settings in _FORMATS.items():
        with atomic_write(path.with_suffix(f".{suffix}")) as partial:
            figure.savefig(partial, format=suffix, **settings)
        figure.set_layout_engine("none")  # laying out takes most of the time, and once is enough
