"""Write an HTML page and tables from results."""

import argparse
from pathlib import Path

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.formats import as_text
from mmseg_tapadl.evaluation.report.page import tables_folder, write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="*", metavar="RESULT", help="a sweep's folder, a work folder, or its results.json"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("report.html"), metavar="HTML", help="the page to write (default: report.html)"
    )
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="NAME",
        help="the model that differences are taken from (default: the sweep's, else the first). "
        "If repeated, each model is compared with the last baseline above it",
    )
    parser.add_argument(
        "--server-score",
        nargs="+",
        action="append",
        default=[],
        metavar=("MODEL BENCHMARK", "SCORE"),
        help="enter what a test server gave, in percent and for each seed; may be repeated",
    )
    parser.add_argument(
        "--attention",
        action="append",
        default=[],
        metavar="DIR",
        help="add an output folder of `mmseg-tapadl attention`; may be repeated",
    )
    parser.add_argument("--photos", action="store_true", help="show the data's images and labels in the page")
    parser.add_argument("--all-tables", action="store_true", help="write every table of the page as files")
    parser.add_argument("--overwrite", action="store_true", help="replace a report of other results")


def run(args: argparse.Namespace) -> None:
    tables = write_report(
        args.results,
        args.out,
        args.attention,
        baselines=args.baseline,
        server_scores=_server_scores(args.server_score),
        photos=args.photos,
        all_tables=args.all_tables,
        overwrite=args.overwrite,
    )
    print(*map(as_text, tables), f"Wrote {args.out}, and tables in {tables_folder(args.out)}", sep="\n\n")


def _server_scores(given: list[list[str]]) -> dict[str, dict[str, list[float]]]:
    scores: dict[str, dict[str, list[float]]] = {}
    for words in given:
        try:
            values = [float(word) for word in words[2:]]
        except ValueError:
            values = []
        if not values or not all(0 <= value <= 100 for value in values):
            raise InputError(
                f"--server-score {' '.join(words)} must be a model's name, a benchmark's, and scores from 0 to 100, "
                'as in --server-score both "ACDC test" 63.6.'
            )
        scores.setdefault(words[1], {}).setdefault(words[0], []).extend(values)
    return scores
