"""`mmseg-tapadl export`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.cli._model_arguments import add_model, add_temperature, load_named
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.workflows.export.run import GRAPHS, Graph, check_export, export, is_exported


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_temperature(parser)
    parser.add_argument("out", type=Path, help="the output file: .onnx, .safetensors, or .pth for stock MMSegmentation")
    parser.add_argument(
        "--size",
        nargs=2,
        type=positive,
        metavar=("HEIGHT", "WIDTH"),
        help="fix the ONNX input to one image of this size (default: any size)",
    )
    parser.add_argument(
        "--output",
        choices=GRAPHS,
        default="logits",
        help="what the ONNX graph gives. mask takes uint8 RGB images of any size, and needs no code around it "
        "(default: logits)",
    )
    parser.add_argument(
        "--precision",
        choices=["fp32", "fp16", "int8"],
        default="fp32",
        help="the ONNX graph's precision. int8 is calibrated on the training images of CONFIG (default: fp32)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")


def run(args: argparse.Namespace) -> None:
    graph = Graph(args.size and tuple(args.size), args.output, args.precision)
    check_export(args.checkpoint, args.out, graph)
    model = load_named(args)
    if not args.overwrite and is_exported(model, args.out, graph):
        print(f"{args.out} was exported from this model already. --overwrite writes it again.")
        return
    check_output_file(args.out, args.overwrite)
    print(f"Wrote {args.out}. {export(model, args.out, graph)}")
