"""A table, and how it is written as Markdown, CSV and LaTeX. Text in it stays text in each."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmseg_tapadl.files import atomic_write


@dataclass(frozen=True)
class Estimate:
    """A value with its interval. A `signed` one is a difference, and shows its plus sign.

    `digits` replaces the table's, so that a quoted value gains no zeros that its source never gave.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    signed: bool = False
    digits: int | None = None


Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. CSV has no place for `title` and `notes`, so a row must explain itself.

    Floats are shown with `digits` decimals, and None and NaN as a dash.
    """

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    digits: int = 2

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Each row of the table {self.name} needs {len(self.columns)} cells.")

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text."""
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.columns))]

    def show(self, cell: Cell) -> tuple[str, str]:
        """A cell's value and its interval, if any, as unescaped text."""
        if isinstance(cell, str):
            return one_line(cell), ""
        if not isinstance(cell, Estimate):
            return self._number(cell), ""
        value, low, high = (self._number(part, cell.signed, cell.digits) for part in (cell.value, cell.low, cell.high))
        return value, f"[{low}, {high}]" if _defined(cell.low) and _defined(cell.high) else ""

    def _number(self, value: float | None, signed: bool = False, digits: int | None = None) -> str:
        if not _defined(value):
            return "–"
        shape = "d" if isinstance(value, int) else f".{self.digits if digits is None else digits}f"
        return format(value, "+" * signed + shape).replace("-", "−")


def write_tables(tables: Iterable[Table], folder: str | Path) -> list[Path]:
    """Write `<name>.md`, `.csv` and `.tex` for each table, and return their paths."""
    paths = []
    for table in tables:
        for suffix, text in exports(table).items():
            paths.append(Path(folder, f"{table.name}.{suffix}"))
            with atomic_write(paths[-1]) as partial:
                partial.write_bytes(text.encode())
    return paths


def exports(table: Table) -> dict[str, str]:
    """The content of each file, by suffix. Without a byte order mark, Excel would not take the CSV for UTF-8."""
    return dict(md=as_markdown(table), csv="\ufeff" + as_csv(table), tex=as_latex(table))


def one_line(text: str) -> str:
    """Without line breaks, control characters and the stray bytes of a file name that is not UTF-8."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "?", re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text))


def as_markdown(table: Table) -> str:
    head, *body = ([_markdown(text) for text in row] for row in _texts(table))
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
    return "\n\n".join([f"### {_markdown(table.title)}", grid, *map(_markdown, table.notes)]) + "\n"


def as_csv(table: Table) -> str:
    """Numbers are unrounded, and the ends of an interval get a column each."""
    wide = [any(getattr(row[at], "low", None) is not None for row in table.rows) for at in range(len(table.columns))]
    ends = [("", " low", " high") if interval else ("",) for interval in wide]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(_field(name + end) for name, own in zip(table.columns, ends, strict=True) for end in own)
    for row in table.rows:
        parts = [
            (cell.value, cell.low, cell.high) if isinstance(cell, Estimate) else (cell, None, None) for cell in row
        ]
        writer.writerow(_field(part) for three, own in zip(parts, ends, strict=True) for part in three[: len(own)])
    return file.getvalue()


def as_latex(table: Table) -> str:
    """A `table` environment, which needs the package booktabs."""
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in _texts(table))
    caption = " ".join([f"{table.title}.", *table.notes])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(caption)}}}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _texts(table: Table) -> list[list[str]]:
    return [[" ".join(table.show(cell)).strip() for cell in row] for row in (table.columns, *table.rows)]


def _defined(value: float | None) -> bool:
    return value is not None and (isinstance(value, int) or math.isfinite(value))


# Brackets are inert unless they make a link or a footnote, and so is an underscore within a word.
_MARKDOWN = re.compile(r"[\\`*|~$#]|\[(?=\^)|(?<=\])[(:]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "#$%&_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # at the start of a row, these would be arguments of `\\`
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
        "–": r"\textendash{}",
        "×": r"$\times$",
        "±": r"$\pm$",
    }
)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))


def _field(value: str | float | None) -> str | float | None:
    """An apostrophe keeps a spreadsheet from running text as a formula, also one that splits fields at semicolons."""
    if isinstance(value, str):
        return re.sub(r'(^|;)(?=[\s"]*[-+=@])', r"\1'", one_line(value))
    return value if _defined(value) else None
