"""What a page is made of. The template escapes all text in these."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from mmseg_tapadl.evaluation.report.table import Table


@dataclass(frozen=True)
class Picture:
    address: str
    title: str
    caption: str = ""


@dataclass(frozen=True)
class Key:
    """One entry of a legend."""

    symbol: str
    colour: str
    label: str


@dataclass(frozen=True)
class HeatMap:
    """Each row is a name and its cells, as (text, background colour, text colour)."""

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[tuple[str, str, str]]]]
    scale: Sequence[str]  # colours from the lower end to the upper
    ends: tuple[str, str]
    unit: str


@dataclass(frozen=True)
class Block:
    """A heading and what stands below it. `layout` is the style sheet's class for the pictures."""

    title: str
    caption: str = ""
    tables: Sequence[Table] = ()
    legend: Sequence[Key] = ()
    heat_maps: Sequence[HeatMap] = ()
    pictures: Sequence[Picture] = ()
    folded_tables: Sequence[Table] = ()
    layout: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    facts: Sequence[str]
    warnings: Sequence[str]
    blocks: Sequence[Block]


def address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
