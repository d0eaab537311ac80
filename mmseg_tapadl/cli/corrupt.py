"""Write a corrupted copy of a data set."""

import argparse
import sys
from pathlib import Path

from mmengine.registry import DefaultScope

from mmseg_tapadl.cli._arguments import add_cfg_options
from mmseg_tapadl.cli._data_arguments import add_corruptions, add_data, add_layout, add_subset, data_configs
from mmseg_tapadl.corruptions import choose_sets
from mmseg_tapadl.datasets.configure import dataset_to_score
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.stored import write_copy
from mmseg_tapadl.devices import usable_workers
from mmseg_tapadl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", help="a config whose test set to corrupt (default: detected from --data-root)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output folder, with a subfolder <corruption>/<severity>",
    )
    add_cfg_options(parser)
    add_data(parser)
    add_layout(parser)
    add_subset(parser)
    add_corruptions(parser)


def run(args: argparse.Namespace) -> None:
    sets = choose_sets(args.protocol or "paper", args.corruptions, args.severities)
    (cfg, root), *others = data_configs(args)
    if any(other != root for _, other in others):
        raise InputError(f"{args.data_root} holds several data sets. Choose one with --dataset or --data-root.")
    dataset = dataset_to_score(cfg, root, args.split)
    workers = usable_workers(sys.maxsize) if args.workers is None else args.workers
    with DefaultScope.overwrite_default_scope("mmseg"):
        samples = Samples(dataset, args.max_images, labelled=False)
        written = write_copy(samples, args.out, sets, args.seed or 0, args.channel_order or "bgr", workers)
    total = len(samples) * sum(map(len, sets.values()))
    print(f"Wrote {written} images to {args.out}, where {total - written} were already. Score them with --stored.")
