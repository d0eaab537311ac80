"""A table as Markdown, CSV, LaTeX and text for a terminal. Text in it stays text in each."""

import csv
import html
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.evaluation.report.table import Cell, Mean, Shown, Table, is_defined, one_line
from mmseg_tapadl.text import grid

SUFFIXES = ("md", "csv", "tex")


def write_tables(tables: Iterable[Table], folder: Path, suffixes: Iterable[str] = SUFFIXES) -> None:
    """Write `<name>.<suffix>` for each table, into the staging folder of an `OutputFolder`."""
    for table in tables:
        for suffix in suffixes:
            (folder / f"{table.name}.{suffix}").write_bytes(export(table, suffix))


def export(table: Table, suffix: str) -> bytes:
    """A file's content. Without a byte order mark, Excel would not take the CSV for UTF-8."""
    text = dict(md=as_markdown, csv=as_csv, tex=as_latex)[suffix](table)
    return text.encode("utf-8-sig" if suffix == "csv" else "utf-8")


def as_text(table: Table) -> str:
    def text(cell: Shown) -> str:
        value = f"**{cell.value}**" if cell.best else cell.value
        return "\n".join(filter(None, [f"{value} {cell.interval or cell.signs}".strip(), cell.difference]))

    rows = [[text(table.show(cell)) for cell in row] for row in table.rows]
    header = [one_line(name) for name in table.columns]
    if table.groups:
        header = [f"{one_line(group)}\n{name}" for group, name in zip(table.groups, header, strict=True)]
    return "\n".join([grid(header, rows), *map(one_line, table.footnotes)])


def as_markdown(table: Table) -> str:
    def text(cell: Shown) -> str:
        value = f"**{cell.value}**" if cell.best else _markdown(cell.value)
        return " ".join(filter(None, [value, cell.interval, cell.signs, cell.difference and f"({cell.difference})"]))

    head, *body = ([text(table.show(cell)) for cell in row] for row in (table.headings, *table.rows))
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
    return "\n\n".join([f"### {_markdown(table.title)}", lines, *map(_markdown, table.footnotes)]) + "\n"


def as_csv(table: Table) -> str:
    """CSV with unrounded numbers. Each part of a cell, such as the end of an interval, has a column of its own."""
    rows = [[_parts(cell) for cell in row] for row in table.rows]
    columns = [
        (at, end)
        for at in range(len(table.columns))
        for end in _ENDS
        if not end or any(row[at].get(end) is not None for row in rows)
    ]
    file, headings = io.StringIO(), table.headings
    writer = csv.writer(file)
    writer.writerow(csv_field(f"{headings[at]} {end}" if end else headings[at]) for at, end in columns)
    writer.writerows([csv_field(row[at].get(end)) for at, end in columns] for row in rows)
    return file.getvalue()


def as_latex(table: Table) -> str:
    """A `table` environment, which needs the package booktabs. With graphicx, a wide one shrinks to fit the line."""
    notes = _latex(" ".join(table.footnotes))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title)}.}}",
        r"\smallskip",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        *_latex_groups(table),
        _latex_row(map(_latex, table.columns)),
        r"\midrule",
        *(line for row in table.rows for line in _latex_lines([table.show(cell) for cell in row])),
        r"\bottomrule",
        r"\end{tabular}}",
        *([rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_groups(table: Table) -> Iterator[str]:
    cells, rules, end = [], [], 0
    for name, span in table.spans:
        start, end = end + 1, end + span
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex(name)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{end}}}"] if name else []
    if rules:
        yield from (_latex_row(cells), " ".join(rules))


def _latex_lines(row: list[Shown]) -> Iterator[str]:
    def text(cell: Shown) -> str:
        value = rf"\textbf{{{_latex(cell.value)}}}" if cell.best else _latex(f"{cell.value} {cell.interval}".strip())
        return value + (rf"\textsuperscript{{{_latex(cell.signs)}}}" if cell.signs else "")

    yield _latex_row(map(text, row))
    if any(cell.difference for cell in row):
        yield _latex_row(cell.difference and rf"{{\scriptsize {_latex(cell.difference)}}}" for cell in row)


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


_ENDS = ("", "low", "high", "sd", "difference", "difference low", "difference high", "note")


def _parts(cell: Cell) -> dict[str, str | float | None]:
    if isinstance(cell, Score):
        low, high = (end if is_defined(end) else None for end in cell.interval)
        return {"": cell.value, "low": low, "high": high}
    if isinstance(cell, Mean):
        difference = {f"difference {end}".strip(): part for end, part in _parts(cell.difference).items()}
        return {"": cell.value, "sd": cell.deviation, **difference, "note": " ".join(cell.marks) or None}
    return {"": cell}


# Brackets are inert unless they make a link or a footnote, and so is an underscore within a word.
_MARKDOWN = re.compile(r"[\\`*|~$#]|\[(?=\^)|(?<=\])[(:]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# pdfLaTeX stops at these letters and signs unless they are written as commands.
_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega times pm leq geq approx infty rightarrow uparrow "
    "downarrow dagger ddagger mathsection mathparagraph"
)
_MATH = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ×±≤≥≈∞→↑↓†‡§¶", _COMMANDS.split(), strict=True))
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "#$%&_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # at the start of a row, these would be arguments of `\\`
        **{sign: f"$\\{name}$" for sign, name in _MATH.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
        "–": r"\textendash{}",
        "…": r"\dots{}",
    }
)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))


def csv_field(value: str | float | None) -> str | float | None:
    """A CSV field. An apostrophe keeps a spreadsheet from running text as a formula, also after a semicolon."""
    if isinstance(value, str):
        return re.sub(r'(^|;)(?=[\s"]*[-+=@])', r"\1'", one_line(value))
    return value if is_defined(value) else None
