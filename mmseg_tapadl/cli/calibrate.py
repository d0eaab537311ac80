"""Fit the temperature that makes a model's confidence match its accuracy."""

import argparse

from mmseg_tapadl.cli._arguments import add_launcher, positive
from mmseg_tapadl.cli._data_arguments import add_data, add_subset
from mmseg_tapadl.cli._model_arguments import add_again, add_inference, add_model, load_named
from mmseg_tapadl.config import load_config
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.evaluation.calibrate import calibrate
from mmseg_tapadl.inference.loading import cacheable

_OPTIONS = ("data_root", "split", "max_images", "workers", "bit_depth", "accept_changes", "force", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The temperature is saved beside the checkpoint, where test, predict and export find it."
    add_model(parser)
    add_inference(parser)
    parser.add_argument(
        "--benchmark",
        metavar="NAME",
        help="a driving data set to fit on, such as acdc (default: the config's test set)",
    )
    parser.add_argument(
        "--bit-depth", type=positive, metavar="N", help="how many bits of a 16-bit image hold data, such as 12"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a temperature fitted on other images")
    add_again(parser)
    add_data(parser)
    add_subset(parser)
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    cfg = args.config and load_config(args.config, args.cfg_options)
    model = load_named(args, init_distributed(args.launcher, cfg))
    options = {name: getattr(args, name) for name in _OPTIONS}
    calibrate(cacheable(model), args.benchmark, config=cfg, save=True, **options)
