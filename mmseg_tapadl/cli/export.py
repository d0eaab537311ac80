"""`mmseg-tapadl export`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.cli._model_arguments import add_model, add_temperature, load_named
from mmseg_tapadl.workflows.export import check_export, export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_temperature(parser)
    parser.add_argument("out", type=Path, help="a file ending in .onnx or .safetensors")
    parser.add_argument(
        "--size", nargs=2, type=positive, metavar=("HEIGHT", "WIDTH"), help="tie ONNX to one image of this size"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a file of that name")


def run(args: argparse.Namespace) -> None:
    check_export(args.checkpoint, args.out, args.size, args.overwrite)
    print(f"Wrote {args.out}. {export(load_named(args), args.out, args.size)}")
