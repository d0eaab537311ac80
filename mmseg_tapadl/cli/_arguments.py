"""Arguments that several commands share."""

import argparse

from mmengine.config import DictAction


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or the name of a shipped config")
    add_cfg_options(parser)


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        type=_option,
        action=DictAction,
        metavar="KEY=VALUE",
        help="override settings of the config, as in train_cfg.max_iters=300",
    )


def add_launcher(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="the distributed launcher (default: none)",
    )


def add_every(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every",
        type=positive,
        default=1,
        metavar="N",
        help="use only every Nth frame of a video, and every Nth image",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _option(text: str) -> str:
    try:
        DictAction._parse_iterable(text.split("=", 1)[1])
    except (AssertionError, IndexError):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, or its brackets do not match") from None
    return text
