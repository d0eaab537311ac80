"""`mmseg-tapadl export`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.cli._model_arguments import add_model, add_temperature, load_named
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.workflows.export import check_export, export, is_exported


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_temperature(parser)
    parser.add_argument("out", type=Path, help="a file ending in .onnx or .safetensors")
    parser.add_argument(
        "--size", nargs=2, type=positive, metavar=("HEIGHT", "WIDTH"), help="tie ONNX to one image of this size"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a file of that name")


def run(args: argparse.Namespace) -> None:
    check_export(args.checkpoint, args.out, args.size)
    model = load_named(args)
    if not args.overwrite and is_exported(model, args.out, args.size):
        print(f"{args.out} was exported from this model already. --overwrite writes it again.")
        return
    check_output_file(args.out, args.overwrite)
    print(f"Wrote {args.out}. {export(model, args.out, args.size)}")
