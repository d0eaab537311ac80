"""`mmseg-tapadl survey`."""

import argparse
from pathlib import Path

from mmseg_tapadl.cli._arguments import add_cfg_options, add_every, positive
from mmseg_tapadl.cli._model_arguments import add_inference, add_loading, load_named, several_models
from mmseg_tapadl.datasets.annotations.writing import WRITERS
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import load
from mmseg_tapadl.workflows.survey.run import survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a training folder, a checkpoint or an ONNX file. With its config in front, the validation images are "
        "surveyed too",
    )
    parser.add_argument("footage", nargs="+", metavar="FOOTAGE", help="unlabelled images, videos or folders of them")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output folder, which gets survey.html and frames.csv",
    )
    parser.add_argument(
        "--teacher",
        metavar="MODEL",
        help="a stronger model to compare with (default: the model's own masks of the mirror images)",
    )
    add_every(parser)
    parser.add_argument(
        "--pick", type=positive, metavar="N", help="write N evenly spaced frames to DIR/to_label, with pre-labels"
    )
    parser.add_argument("--format", choices=WRITERS, help="the labelling tool's format for --pick (default: cvat)")
    parser.add_argument("--overwrite", action="store_true", help="replace the survey of another model or other footage")
    add_cfg_options(parser)
    add_loading(parser)
    add_inference(parser)


def run(args: argparse.Namespace) -> None:
    if args.format and not args.pick:
        raise InputError("--format applies only to the frames that --pick writes. Add --pick.")
    named = next(several_models([args.model, *args.footage]))
    footage = args.footage[bool(named["config"]) :]
    if not footage:
        raise InputError(f"Name the footage after {named['checkpoint']}: images, videos or folders of them.")
    device = init_distributed("none")
    model = load_named(argparse.Namespace(**vars(args), **named), device)
    teacher = load(args.teacher, device=device) if args.teacher else None
    settings = dict(every=args.every, pick=args.pick, format=args.format or "cvat", overwrite=args.overwrite)
    print(survey(model, teacher, footage, args.out, **settings))
