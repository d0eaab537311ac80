"""`mmseg-tapadl augment`."""

import argparse
from pathlib import Path

from mmseg_tapadl.augment import PASTA, PRIME, Camera, Light, Smudges
from mmseg_tapadl.augment.batch import build_augmentations
from mmseg_tapadl.cli._arguments import add_cfg_options, positive
from mmseg_tapadl.config import is_classification, load_config
from mmseg_tapadl.datasets.search import evenly_spaced, find_photos
from mmseg_tapadl.description import short_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.text import counted
from mmseg_tapadl.workflows.augment import write_sheets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PATH", help="images or folders of them")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output folder, with one contact sheet for each image",
    )
    parser.add_argument(
        "--config", help="show this config's augmentations, with their probabilities (default: every kind)"
    )
    parser.add_argument(
        "--max-images", type=positive, default=8, metavar="N", help="use this many evenly spaced images (default: 8)"
    )
    parser.add_argument(
        "--draws",
        type=positive,
        default=4,
        metavar="N",
        help="random outcomes shown for each augmentation (default: 4)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    parser.add_argument("--overwrite", action="store_true", help="delete the sheets of other images or settings")
    add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    rows: dict = {kind.__name__: kind(prob=1) for kind in (Light, Smudges, Camera, PRIME, PASTA)}
    steps = None
    if args.config:
        cfg = load_config(args.config, args.cfg_options)
        steps = cfg.get("model", {}).get("data_preprocessor", {}).get("batch_augments")
        if not steps or is_classification(cfg):
            raise InputError(
                f"{args.config} is not a segmentor's config with `model.data_preprocessor.batch_augments`."
            )
        rows = {Path(args.config).stem: build_augmentations(steps)}
    elif args.cfg_options:
        raise InputError("--cfg-options needs a config to change. Add --config.")
    files = find_photos(args.photos, "PATH")
    chosen = [files[index] for index in evenly_spaced(len(files), args.max_images)]
    work = {
        "the images": [(Path(file).name, short_hash(file)) for file in chosen],
        "the augmentations": steps,
        "--draws": args.draws,
        "--seed": args.seed,
    }
    write_sheets(chosen, rows, OutputFolder(args.out, "augment", work, overwrite=args.overwrite), args.draws, args.seed)
    print(f"Wrote {counted(len(chosen), 'sheet')} to {args.out}. The first column is the image itself.")
