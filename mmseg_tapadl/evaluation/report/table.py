"""A table, its kinds of cell, and text as a report shows it. People mail reports, so none names a home folder."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.description import portable

_SIGNS = "†‡§¶"
# A result may come from another machine. A user's name may hold spaces, if a slash shows where it ends.
_HOMES = re.compile(
    r"(?<![\w.])(?:(?:[A-Za-z]:|(?:/[\w.-]+)*?)[\\/]+(?:home\d*|Users)[\\/]+(?:[^\\/:,\"']+(?=[\\/])|[\w.-]*\w)"
    r"|/root(?![\w.-]))"
)


@dataclass(frozen=True)
class Mean:
    """A mean over seeds. Each of `marks` is a sentence, which becomes a sign in the cell and a note below the table.

    `instead` is a word for the place of a missing value, such as "failed". CSV leaves that cell empty. `digits`
    replaces the table's, so that a quoted value gains no zeros that its source never gave.
    """

    value: float | None
    deviation: float | None = None
    difference: Score | None = None
    best: bool = False
    marks: Sequence[str] = ()
    digits: int | None = None
    instead: str = ""


Cell = str | int | float | Score | Mean | None


class Shown(NamedTuple):
    """A cell as unescaped text. An `interval` stands beside the value, and a `difference` below it."""

    value: str
    interval: str = ""
    difference: str = ""
    signs: str = ""
    best: bool = False


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. CSV has no place for `title` and `notes`, so a row must explain itself.

    Floats are shown with `digits` decimals, and None and NaN as a dash. `groups` gives each column a heading above
    its own, which neighbours may share.
    """

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    digits: int = 2
    groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Each row of the table {self.name} needs {len(self.columns)} cells.")

    @property
    def headings(self) -> list[str]:
        """Each column's whole name."""
        groups = self.groups or [""] * len(self.columns)
        return [f"{group} {name}" if group else name for group, name in zip(groups, self.columns, strict=True)]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each of the `groups`, and the number of columns below it."""
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text."""
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.columns))]

    @property
    def footnotes(self) -> list[str]:
        """The notes, and then what each sign means."""
        return [*self.notes, *(f"{sign} {mark}" for mark, sign in self._signs.items())]

    @cached_property
    def _signs(self) -> dict[str, str]:
        marks = dict.fromkeys(mark for row in self.rows for cell in row for mark in getattr(cell, "marks", ()))
        return {mark: _SIGNS[at % len(_SIGNS)] * (1 + at // len(_SIGNS)) for at, mark in enumerate(marks)}

    def show(self, cell: Cell) -> Shown:
        if isinstance(cell, str):
            return Shown(one_line(cell))
        if isinstance(cell, Score):
            value, low, high = (self._number(part, cell.signed) for part in (cell.value, *cell.interval))
            return Shown(value, f"[{low}, {high}]" if all(map(is_defined, cell.interval)) else "")
        if isinstance(cell, Mean):
            numbers = (self._number(part, digits=cell.digits) for part in (cell.value, cell.deviation))
            value = " ± ".join(numbers) if is_defined(cell.deviation) else cell.instead or next(numbers)
            difference = " ".join(self.show(cell.difference)[:2]).strip() if cell.difference else ""
            return Shown(value, "", difference, ",".join(self._signs[mark] for mark in cell.marks), cell.best)
        return Shown(self._number(cell))

    def _number(self, value: float | None, signed: bool = False, digits: int | None = None) -> str:
        if not is_defined(value):
            return "–"
        shape = "d" if isinstance(value, int) else f".{self.digits if digits is None else digits}f"
        return format(value, f"+{shape}" if signed else shape).replace("-", "−")


def is_defined(value: float | None) -> bool:
    return value is not None and (isinstance(value, int) or math.isfinite(value))


def one_line(text: str) -> str:
    """Text as a report shows it: without home folders, line breaks, control characters and bytes that are no UTF-8."""
    text = re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", without_homes(text))
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "?", text)


def without_homes(text: str) -> str:
    """With `~` in place of each home folder."""
    if "/" not in text and "\\" not in text:
        return text
    if len(own := os.path.expanduser("~").rstrip("/\\")) > 1:
        text = re.sub(rf"(?<![\w.]){re.escape(own)}(?![\w.-])", "~", text)
    return _HOMES.sub("~", text)


def without_folders(message: str) -> str:
    """With only the last name of each path, as a result keeps its own."""
    return "".join(map(portable, re.split(r"""([\s'"(]+)""", without_homes(message))))
