"""Arguments of the commands that read a data set."""

import argparse
from pathlib import Path

from mmengine.config import Config

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.config import LOADERS, is_classification, load_config
from mmseg_tapadl.corruptions import CHANNEL_ORDERS, PROTOCOLS
from mmseg_tapadl.datasets.table import LAYOUTS, STREET_SETS, dataset_config, recognise
from mmseg_tapadl.errors import InputError


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-root", metavar="DIR", help="the data set's folder (default: the config's, or data/<its name>)"
    )
    parser.add_argument("--workers", type=_count, metavar="N", help="the number of data loading processes")


def add_subset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", help="use this split, such as val, in place of the config's test split")
    parser.add_argument("--max-images", type=positive, metavar="N", help="use only N evenly spaced images")


def add_corruptions(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("corruptions")
    group.add_argument(
        "--protocol", metavar="NAME", help=f"which corruptions and severities: {', '.join(PROTOCOLS)} (default: paper)"
    )
    group.add_argument("--corruptions", nargs="+", metavar="NAME", help="use only these corruptions, such as fog snow")
    group.add_argument(
        "--severities", nargs="+", type=int, metavar="1-5", help="use only these severities, from 1 to 5"
    )
    group.add_argument("--seed", type=int, help="the random seed (default: 0)")
    group.add_argument(
        "--channel-order",
        choices=CHANNEL_ORDERS,
        help="the channel order given to imagecorruptions (default: bgr, as in published scores)",
    )


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset", choices=STREET_SETS, metavar="NAME", help=f"the data set's layout: {', '.join(STREET_SETS)}"
    )


def data_configs(args: argparse.Namespace) -> list[tuple[Config, str | None]]:
    """The named config, or without one a data config for each layout under `--data-root`, each with its root."""
    if args.config and not Path(args.config).is_dir():
        cfg = load_config(args.config, args.cfg_options)
        if is_classification(cfg):
            raise InputError(f"{args.config} is a classifier's config, and this command reads segmentation data.")
        if args.dataset:
            raise InputError("Give a config or --dataset, not both.")
        return [(cfg, args.data_root)]
    args.config, args.data_root = None, args.data_root or args.config
    root = Path(args.data_root or f"data/{args.dataset or 'cityscapes'}").absolute()
    found = {args.dataset: root} if args.dataset else recognise(root)
    if not found:
        raise InputError(
            f"{root} holds none of {', '.join(LAYOUTS)}. Set --data-root, or name a config, "
            "which `mmseg-tapadl init` writes for a labelling tool's export."
        )
    here = {name: own for name, own in found.items() if root.is_relative_to(own)}
    return [(_layout_config(name, args.cfg_options), str(own)) for name, own in (here or found).items()]


def _layout_config(name: str, options: dict | None) -> Config:
    dataset = dict(dataset_config(name), pipeline=[dict(type="LoadImageFromFile")])
    if name == "own folders":  # only a config knows their classes
        dataset["metainfo"] = dict(classes=[str(value) for value in range(255)])
    datasets = [dict(dataset, split="train"), dataset, dict(dataset)]
    return load_config(
        Config({loader: dict(dataset=own) for loader, own in zip(LOADERS, datasets, strict=True)}), options
    )


def _count(text: str) -> int:
    return 0 if text == "0" else positive(text)
