"""From result folders to the page and its tables."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.attention import FILE_NAME as ATTENTION
from mmseg_tapadl.evaluation.report.attention import attention_section
from mmseg_tapadl.evaluation.report.formats import export, write_tables
from mmseg_tapadl.evaluation.report.main_table import ServerScores, main_tables
from mmseg_tapadl.evaluation.report.parts import Block, Section, address
from mmseg_tapadl.evaluation.report.runs import comparable_models, comparable_runs, read_trials
from mmseg_tapadl.evaluation.report.sections import result_section
from mmseg_tapadl.evaluation.report.sweep_folder import read_plan, run_folders
from mmseg_tapadl.evaluation.report.table import Table, one_line
from mmseg_tapadl.evaluation.report.training import training_section
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.files import atomic_write, short_name
from mmseg_tapadl.inference import latency
from mmseg_tapadl.outputs import OutputFolder, check_output_file
from mmseg_tapadl.version import __version__

_FORMATS = dict(md="Markdown", csv="CSV", tex="LaTeX")
_FOOTER = b"<footer>Written by mmseg-tapadl "


def write_report(
    results: Sequence[str | Path],
    out: str | Path,
    attention: Sequence[str | Path] = (),
    *,
    baselines: Sequence[str] = (),
    server_scores: ServerScores | None = None,
    photos: bool = False,
    all_tables: bool = False,
    overwrite: bool = False,
) -> list[Table]:
    """Write one self-contained HTML page to `out`, and tables to the folder `<its stem>_tables` beside it.

    Args:
        results: folders of `mmseg-tapadl sweep`, work folders of `mmseg-tapadl test`, or their results.json.
        attention: folders of `mmseg-tapadl attention`. A work folder's own `attention/` is found without this.
        baselines: the names of the models from which differences are taken. By default a sweep's, or else the first.
        server_scores: by benchmark and then by model, what a test server gave for each seed.
        photos: whether the page may show the data's images and labels.
        all_tables: whether every table of the page is written, and not only the main ones.
        overwrite: replace a report of other results. One of these results, or of some of them, is always replaced.

    Returns:
        The main tables.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} must name a file that ends in .html.")
    scores, analyses, sweep_baselines = find_sources(results, attention)
    trials = [trial for path in scores for trial in read_trials(path)]
    for trial in trials:
        trial.extras |= latency.figures(trial.path.with_name(latency.FILE_NAME), trial.weights)
    work = {"the results": {str(path.resolve()) for path in (*scores, *analyses)}}
    folder = OutputFolder(tables_folder(out), "report", work, overwrite=overwrite)
    check_output_file(out, overwrite or (folder.continues and out.is_file() and _FOOTER in out.read_bytes()))
    parts = comparable_models(trials)
    models = [model for part in parts for model in part]
    baselines = baselines or [model.label for model in models if model.name in sweep_baselines]
    main = main_tables(parts, "main", baselines, server_scores or {})
    overview = [Block(table.title, tables=[table]) for table in main]

    models.sort(key=lambda model: model.label not in baselines)
    groups = comparable_runs([run for model in models for run in model.runs])
    sections = [result_section(group, groups, photos) for group in groups]
    sections += training_section([run for group in groups for run in group])
    for path in analyses:
        name = short_name(_owner(path), [_owner(other) for other in analyses])
        title = f"Attention: {name}" if len(analyses) > 1 else "Attention"
        sections.append(attention_section(path, title, photos))
    page = render("Robustness report", sections, list(dict.fromkeys(model.label for model in models)), overview)

    with folder.writing() as staging:
        write_tables(main, staging)
        for number, section in enumerate(sections, 1):
            for block in section.blocks:
                write_tables((_standalone(table, section, number) for table in block.sheets), staging, ["csv"])
                if all_tables:
                    tables = (*block.tables, *block.folded_tables)
                    write_tables((_standalone(table, section, number) for table in tables), staging)
    with atomic_write(out) as partial:
        partial.write_text(page, encoding="utf-8")
    return main


def tables_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}_tables")


def find_sources(results: Sequence, attention: Sequence) -> tuple[list[Path], list[Path], list[str]]:
    """The results.json and attention.json files that the user's paths stand for, and the baselines of their sweeps."""
    if isinstance(results, str) or isinstance(attention, str):
        raise InputError("`results` and `attention` are lists of paths. Put a single path in brackets.")
    scores, analyses, baselines = [], [], []
    for path in map(Path, results):
        if path.is_dir() and not (path / RESULTS).exists() and (runs := run_folders(path)):
            scores += [run / RESULTS for run in runs]
            baselines += read_plan(path).baselines
            continue
        inside = sorted(path.glob(f"*/{RESULTS}"))  # of models that were scored together
        path = path / RESULTS if path.is_dir() else path
        beside = [path.parent / "attention" / ATTENTION, path.parent / ATTENTION] if path.name == RESULTS else []
        found = [file for file in beside if file.is_file()]
        if path.exists() or not (found or inside):
            scores.append(path)
        scores += inside
        analyses += found
    analyses += [path / ATTENTION if path.is_dir() else path for path in map(Path, attention)]
    if not scores and not analyses:
        raise InputError("There is nothing to report. Name a result, or a folder with --attention.")
    return _once(scores), _once(analyses), baselines


def _once(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.realpath(path): path for path in paths}.values())


def render(title: str, sections: Sequence[Section], models: Sequence[str], overview: Sequence[Block] = ()) -> str:
    """A self-contained page, on which the `overview` stands above the sections."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str and not value.startswith("data:") else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        title=title,
        overview=Section("", overview),
        sections=sections,
        models=models,
        version=__version__,
        downloads=_downloads,
    )


def _owner(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "attention" else folder


def _standalone(table: Table, section: Section, number: int) -> Table:
    """A table that names its data and settings, as it must away from the page. The main ones, in section 0, do."""
    if not number:
        return table
    facts = [f"{', '.join(section.facts)}."] if section.facts else []
    title, notes = f"{section.title}: {table.title}", [*facts, *table.notes, *section.warnings]
    return replace(table, name=f"{number}_{table.name}", title=title, notes=notes)


def _downloads(table: Table, section: Section, number: int) -> list[tuple[str, str, str]]:
    """(format, file name, address) for each export, so that the page can travel alone."""
    table = _standalone(table, section, number)
    return [
        (name, f"{table.name}.{suffix}", address(export(table, suffix), "application/octet-stream"))
        for suffix, name in _FORMATS.items()
    ]
