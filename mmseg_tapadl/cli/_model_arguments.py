"""Naming a model on the command line: a checkpoint or training folder, with or without a config in front."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from mmseg_tapadl.checkpoints.reading import SETS
from mmseg_tapadl.checkpoints.sources import newest_in
from mmseg_tapadl.cli._arguments import add_cfg_options
from mmseg_tapadl.config import CONFIGS
from mmseg_tapadl.devices import AMP_DTYPES
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor, load

_CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
_FOR_LOAD = ("tta", "amp", "compile", "temperature", "weights", "accept_changes")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        help="a config file, or a shipped config's name (default: the settings stored in the checkpoint)",
    )
    parser.add_argument("checkpoint", help="a checkpoint file, a URL or a training folder")
    add_cfg_options(parser)
    add_loading(parser)


def add_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a checkpoint file, a URL or a training folder. A config before it applies up to the next config",
    )
    add_cfg_options(parser)
    add_loading(parser)


def add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        choices=SETS,
        help="which weights to use if the checkpoint also holds a moving average (default: plain)",
    )
    parser.add_argument(
        "--accept-changes",
        action="store_true",
        help="go on even if the normalisation, network or classes differ from training",
    )


def add_again(parser: argparse.ArgumentParser) -> None:
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--force", action="store_true", default=None, help="start again, ignoring saved partial results")
    again.add_argument(
        "--resume",
        dest="force",
        action="store_false",
        help="reuse saved partial results even for a model from your own function, whose changes cannot be detected",
    )


def add_temperature(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--temperature",
        type=float,
        metavar="T",
        help="divide the logits by T, in place of the temperature from `calibrate`",
    )


def add_inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tta", action="store_true", help="test-time augmentation, as set by the config's tta_pipeline"
    )
    parser.add_argument("--amp", action="store_true", help="run the model in mixed precision")
    parser.add_argument(
        "--amp-dtype",
        dest="amp",
        choices=AMP_DTYPES,
        help="mixed precision in this dtype; try bfloat16 if float16 overflows",
    )
    parser.add_argument("--compile", action="store_true", help="run the model through torch.compile, for long jobs")


def load_named(args: argparse.Namespace, device: str | torch.device = "cpu") -> Predictor:
    """The model of `add_model`, with `--tta` and `--amp` where the command has them."""
    if args.config is None and _is_config(args.checkpoint):
        raise _unpaired(args.checkpoint)
    keywords = {name: value for name, value in vars(args).items() if name in _FOR_LOAD}
    return load(args.config, args.checkpoint, device, options=args.cfg_options, **keywords)


def several_models(words: Sequence[str]) -> Iterator[dict[str, str | None]]:
    """The `config` and `checkpoint` of each model in a row of words. A config holds up to the next one."""
    rest, config = list(words), None
    while rest:
        if _is_config(rest[0]) or (rest[1:] and _is_shadowed(rest[0])):
            config = rest.pop(0)
            if not rest or Path(rest[0]).suffix in _CONFIG_SUFFIXES:
                raise _unpaired(config)
        yield dict(config=config, checkpoint=rest.pop(0))


def _is_config(word: str) -> bool:
    """A shipped config's name has no suffix, and is neither a path nor an address."""
    path = Path(word)
    return path.suffix in _CONFIG_SUFFIXES or not (path.suffix or path.exists() or "://" in word)


def _is_shadowed(word: str) -> bool:
    """Whether a shipped config's name is also that of a folder here. It is meant, unless the folder holds a model."""
    if not Path(word).is_dir() or not any(
        path.stem == word and "_base_" not in path.parts for path in CONFIGS.rglob("*.py")
    ):
        return False
    if newest_in(Path(word)):
        raise InputError(f"{word} is both a shipped config and a training folder. Write {word}.py or ./{word}.")
    return True


def _unpaired(word: str) -> InputError:
    return InputError(
        f"{word} is not a checkpoint or a training folder. Name a model as CONFIG CHECKPOINT, or by either of those."
    )
