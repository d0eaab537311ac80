"""`mmseg-tapadl gpu-check`."""

import argparse
import sys
import time
from pathlib import Path

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.workflows.gpu_check import PARTS, run_check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the result file (default: work_dirs/gpu_check/TIME.json)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS), help="the parts to run")
    parser.add_argument("--small", action="store_true", help="use toy models on a GPU too, as on a CPU")
    parser.add_argument("--patience", type=positive, default=1, metavar="N", help="multiply the time limits by N")


def run(args: argparse.Namespace) -> None:
    out = args.out or Path("work_dirs", "gpu_check", time.strftime("%Y%m%d_%H%M%S.json"))
    check_output_file(out, args.overwrite)
    if failed := run_check(out, args.only, args.small, args.patience):
        sys.exit(f"\nThese parts did not pass: {', '.join(failed)}. The results are in {out}.")
    print(f"\nEvery part passed. The results are in {out}.")
