"""Segment an image, a folder or a video."""

import argparse
from pathlib import Path
from typing import Any

from mmseg_tapadl.cli._arguments import add_every
from mmseg_tapadl.cli._model_arguments import add_inference, add_model, add_temperature, load_named
from mmseg_tapadl.corruptions.apply import CHANNEL_ORDERS, check_set
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.predict.run import predict

_DEFAULTS: dict[str, Any] = dict(severity=3, seed=0, channel_order="bgr")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inference(parser)
    add_temperature(parser)
    parser.add_argument("input", type=Path, help="an image, a video, or a folder of them")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the output folder, which gets masks/ and overlays/"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier outputs, also another model's")
    add_every(parser)
    parser.add_argument("--confidence", action="store_true", help="also save the probability of each pixel's class")
    parser.add_argument(
        "--bit-depth",
        type=int,
        choices=range(8, 17),
        metavar="8-16",
        help="how many bits of a 16-bit image hold data (default: the config's)",
    )
    group = parser.add_argument_group("a corrupted copy")
    group.add_argument("--corruption", metavar="NAME", help="also segment a copy with this corruption, such as fog")
    group.add_argument("--severity", type=int, metavar="1-5", help="the severity of the corruption (default: 3)")
    group.add_argument("--seed", type=int, help="the random seed (default: 0)")
    group.add_argument(
        "--channel-order", choices=CHANNEL_ORDERS, help="the channel order given to imagecorruptions (default: bgr)"
    )


def run(args: argparse.Namespace) -> None:
    given = {key: getattr(args, key) for key in _DEFAULTS if getattr(args, key) is not None}
    corruption = None
    if args.corruption is not None:
        corruption = dict(_DEFAULTS | given, corruption=args.corruption)
        check_set(args.corruption, corruption["severity"])
    elif given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} has no effect without --corruption. Add that flag.")
    model = load_named(args, init_distributed("none"))
    model.bit_depth = args.bit_depth or model.bit_depth
    count, skipped = predict(model, args.input, args.out, corruption, args.confidence, args.overwrite, args.every)
    print(f"Wrote the masks and overlays of {count} {'file' if count == 1 else 'files'} to {args.out}")
    if skipped:
        print(f"Skipped {skipped} whose outputs were there already. --overwrite segments them again.")
