"""What a page is made of. The template escapes all text in these."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import Colormap, to_hex

from mmseg_tapadl.evaluation.report.table import Table


class Picture(NamedTuple):
    address: str
    title: str
    caption: str = ""


class Key(NamedTuple):
    """One entry of a legend."""

    symbol: str
    colour: str
    label: str


class HeatMap(NamedTuple):
    """Each row is a name and its cells, as (text, background colour, text colour)."""

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[tuple[str, str, str]]]]
    colours: Colormap
    ends: tuple[str, str]
    unit: str
    corner: str  # says what the columns are

    @property
    def scale(self) -> list[str]:
        return [to_hex(colour) for colour in self.colours(np.linspace(0, 1, 11))]


class Block(NamedTuple):
    """A heading and what stands below it. `layout` is the style sheet's class for the pictures.

    `sheets` are too long for the page, and are written as CSV only.
    """

    title: str
    caption: str = ""
    tables: Sequence[Table] = ()
    legend: Sequence[Key] = ()
    heat_maps: Sequence[HeatMap] = ()
    pictures: Sequence[Picture] = ()
    folded_tables: Sequence[Table] = ()
    sheets: Sequence[Table] = ()
    layout: str = ""
    folded: bool = False


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    facts: Sequence[str] = ()
    warnings: Sequence[str] = ()


def heat_cell(text: str, colour: tuple[float, float, float, float]) -> tuple[str, str, str]:
    luminance = np.dot(np.power(colour[:3], 2.2), (0.2126, 0.7152, 0.0722))
    return text, to_hex(colour), "#000" if luminance > 0.18 else "#fff"


def address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
