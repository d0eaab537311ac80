"""Arguments of the commands that read a data set."""

import argparse
from pathlib import Path

from mmengine.config import Config

from mmseg_tapadl.cli._arguments import positive
from mmseg_tapadl.config import CONFIGS, is_classification, load_config
from mmseg_tapadl.corruptions import CHANNEL_ORDERS, PROTOCOLS
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.errors import InputError

_LAYOUTS = {"leftImg8bit": "cityscapes", "rgb_anon": "acdc", "trainannot": "camvid", "annotations": "folders"}
# Only a config knows the classes of a user's own folders.
_NUMBERED_CLASSES = {
    f"{name}_dataloader.dataset.metainfo.classes": [str(value) for value in range(255)]
    for name in ("train", "val", "test")
}


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-root", metavar="DIR", help="default: the config's, data/cityscapes or data/acdc")
    parser.add_argument("--workers", type=_count, metavar="N", help="processes that read and corrupt the photos")


def add_subset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", help="another split than the config's test set")
    parser.add_argument("--max-images", type=positive, metavar="N", help="only N evenly spaced images")


def add_inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a file or an address")
    parser.add_argument("--tta", action="store_true", help="average over the views of the config's tta_pipeline")
    parser.add_argument("--amp", action="store_true", help="run the model in mixed precision")


def add_corruptions(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("corruptions")
    group.add_argument(
        "--protocol",
        choices=PROTOCOLS,
        help="which corruptions and severities (default: paper; classifiers: imagenet-c)",
    )
    group.add_argument("--corruptions", nargs="+", metavar="NAME", help="these in place of the protocol's")
    group.add_argument("--severities", nargs="+", type=int, metavar="1-5", help="these in place of the protocol's")
    group.add_argument("--seed", type=int, help="of the corruptions (default: 0)")
    group.add_argument(
        "--channel-order",
        choices=CHANNEL_ORDERS,
        help="what the library is handed (default: bgr, as published; classifiers: rgb)",
    )
    return group


def data_config(args: argparse.Namespace) -> Config:
    """The named config, or without one the shipped data config for the layout under `--data-root`."""
    if args.config and not Path(args.config).is_dir():
        cfg = load_config(args.config, args.cfg_options)
        if is_classification(cfg):
            raise InputError(f"{args.config} is a classifier's config, and this command reads segmentation data.")
        return cfg
    args.config, args.data_root = None, args.data_root or args.config
    root = Path(args.data_root or "data/cityscapes")
    for depth in range(3):
        found = {
            name for folder, name in _LAYOUTS.items() if root.name == folder or matches(root, "*/" * depth + folder)
        }
        if len(found) > 1:
            raise InputError(f"{root} holds several data sets. Point --data-root at one, or name a config.")
        if found:
            numbered = _NUMBERED_CLASSES if found == {"folders"} else {}
            return load_config(CONFIGS / f"_base_/datasets/{found.pop()}.py", numbered | (args.cfg_options or {}))
    raise InputError(
        f"Looked for {', '.join(_LAYOUTS)} in {root}, and found none. Set --data-root, or name a config for other data."
    )


def _count(text: str) -> int:
    return 0 if text == "0" else positive(text)
