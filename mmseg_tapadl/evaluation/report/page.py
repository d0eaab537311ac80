"""From result folders to the page and its tables."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.attention import FILE_NAME as ATTENTION
from mmseg_tapadl.evaluation.report.attention import attention_section
from mmseg_tapadl.evaluation.report.parts import Section, address
from mmseg_tapadl.evaluation.report.runs import read_groups, short_name
from mmseg_tapadl.evaluation.report.sections import result_section
from mmseg_tapadl.evaluation.report.table import Table, exports, one_line, write_tables
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.version import __version__


def write_report(results: Sequence[str | Path], out: str | Path, attention: Sequence[str | Path] = ()) -> None:
    """Write one self-contained HTML page to `out`, and its tables to the folder `<its stem>_tables` beside it.

    Args:
        results: work folders of `mmseg-tapadl test`, or their results.json. Differences are taken from the first.
        attention: folders of `mmseg-tapadl attention`. A work folder's own `attention/` is found without this.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"--out {out} must name a file that ends in .html.")
    scores, analyses = _find(results, attention)
    groups = read_groups(scores)
    sections = [result_section(group, groups) for group in groups]
    for path in analyses:
        name = short_name(_owner(path), [_owner(other) for other in analyses])
        sections.append(attention_section(path, f"Attention: {name}" if len(analyses) > 1 else "Attention"))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    models = list(dict.fromkeys(run.label for group in groups for run in group))
    page = environment.get_template("page.html.jinja").render(
        sections=sections, models=models, version=__version__, downloads=_downloads
    )
    tables = [
        _standalone(table, section, number)
        for number, section in enumerate(sections, 1)
        for block in section.blocks
        for table in (*block.tables, *block.folded_tables)
    ]
    _replace_tables(tables, tables_folder(out))
    with atomic_write(out) as partial:
        partial.write_text(page, encoding="utf-8")


def tables_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}_tables")


def _find(results: Sequence[str | Path], attention: Sequence[str | Path]) -> tuple[list[Path], list[Path]]:
    """The results.json and the attention.json files, each once."""
    if isinstance(results, str) or isinstance(attention, str):
        raise InputError("`results` and `attention` are lists of paths. Put a single path in brackets.")
    scores, analyses = [], []
    for path in map(Path, results):
        path = path / RESULTS if path.is_dir() else path
        inner = [path.parent / "attention" / ATTENTION, path.parent / ATTENTION] if path.name == RESULTS else []
        found = [file for file in inner if file.is_file()]
        analyses += found
        if path.exists() or not found:
            scores.append(path)
    analyses += [path / ATTENTION if path.is_dir() else path for path in map(Path, attention)]
    if not scores and not analyses:
        raise InputError("There is nothing to report. Name a result, or a folder with --attention.")
    return _once(scores), _once(analyses)


def _once(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.realpath(path): path for path in paths}.values())


def _owner(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "attention" else folder


def _standalone(table: Table, section: Section, number: int) -> Table:
    """Away from the page, a table has to name its data and settings itself."""
    facts = [f"{', '.join(section.facts)}."] if section.facts else []
    title, notes = f"{section.title}: {table.title}", [*facts, *table.notes, *section.warnings]
    return replace(table, name=f"{number}_{table.name}", title=title, notes=notes)


def _downloads(table: Table, section: Section, number: int) -> list[tuple[str, str, str]]:
    """(format, file name, address) for each export, so that the page can travel alone."""
    table, names = _standalone(table, section, number), dict(md="Markdown", csv="CSV", tex="LaTeX")
    return [
        (names[suffix], f"{table.name}.{suffix}", address(text.encode(), "application/octet-stream"))
        for suffix, text in exports(table).items()
    ]


def _replace_tables(tables: Sequence[Table], folder: Path) -> None:
    """An earlier report's tables would pass for this one's, so they go. Only files on that report's list do."""
    listing = folder / ".written"
    earlier = set(listing.read_text("ascii", "replace").split()) if listing.is_file() else set()
    written = [path.name for path in write_tables(tables, folder)]
    with atomic_write(listing) as partial:
        partial.write_text("\n".join(written) + "\n")
    for name in earlier.difference(written).intersection(os.listdir(folder)):
        (folder / name).unlink()
