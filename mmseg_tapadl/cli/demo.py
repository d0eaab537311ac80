"""`mmseg-tapadl demo`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.workflows.demo.run import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir",
        type=Path,
        default=Path("work_dirs/demo"),
        metavar="DIR",
        help="the output folder (default: %(default)s)",
    )
    parser.add_argument(
        "--steps", type=positive, default=400, metavar="N", help="the number of training steps (default: %(default)s)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the report and pictures of another demo")


def run(args: argparse.Namespace) -> None:
    report = run_demo(args.work_dir, args.steps, args.overwrite)
    print(
        "\nThe data is synthetic: these scores show that the tools work, and are not Cityscapes or ACDC scores.",
        f"Pictures of image, label and prediction: {args.work_dir / 'pictures'}",
        f"Report: {report}",
        sep="\n",
    )
