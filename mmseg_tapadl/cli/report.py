"""Write an HTML page and tables from results."""

import argparse
from pathlib import Path

from mmseg_tapadl.evaluation.report.page import tables_folder, write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="*", metavar="RESULT", help="a work folder or its results.json; the first is the baseline"
    )
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="HTML", help="default: report.html")
    parser.add_argument(
        "--attention", action="append", default=[], metavar="DIR", help="add a folder of `attention`; may be repeated"
    )


def run(args: argparse.Namespace) -> None:
    write_report(args.results, args.out, args.attention)
    print(f"Wrote {args.out}, and its tables as Markdown, CSV and LaTeX in {tables_folder(args.out)}")
