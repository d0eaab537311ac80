"""`mmseg-tapadl export`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import add_config, positive
from mmseg_tapadl.config import load_config
from mmseg_tapadl.workflows.export import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("checkpoint", help="a file or an address")
    parser.add_argument("out", type=Path, help="a file ending in .onnx or .safetensors")
    parser.add_argument(
        "--size", nargs=2, type=positive, metavar=("HEIGHT", "WIDTH"), help="tie ONNX to one image of this size"
    )


def run(args: argparse.Namespace) -> None:
    description = export(load_config(args.config, args.cfg_options), args.checkpoint, args.out, args.size)
    print(f"Wrote {args.out}. {description}")
