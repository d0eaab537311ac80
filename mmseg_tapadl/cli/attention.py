"""`mmseg-tapadl attention`."""

import argparse
from pathlib import Path

import numpy as np
from mmengine import dist

from mmseg_tapadl.cli._arguments import add_launcher, positive
from mmseg_tapadl.cli._model_arguments import add_models, load_named, several_models
from mmseg_tapadl.config import load_config, scope_of
from mmseg_tapadl.corruptions import CORRUPTIONS, corrupt
from mmseg_tapadl.corruptions.apply import SEVERITIES
from mmseg_tapadl.description import weights_hash
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.loading import default_folder
from mmseg_tapadl.ranks import on_first_rank
from mmseg_tapadl.text import grid
from mmseg_tapadl.workflows.attention import output
from mmseg_tapadl.workflows.attention import photos as sources
from mmseg_tapadl.workflows.attention.run import analyse, predicted_masks
from mmseg_tapadl.workflows.attention.subject import Subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_models(parser)
    parser.add_argument(
        "--names", nargs="+", metavar="NAME", help="a display name for each model (default: its folder's or file's)"
    )
    parser.add_argument("--out", metavar="DIR", help="the output folder (default: work_dirs/NAME/attention)")
    parser.add_argument("--overwrite", action="store_true", help="delete an analysis of other models or settings")
    parser.add_argument("--data-root", metavar="DIR", help="the folder of the first model's test set")
    parser.add_argument("--split", help="use this split in place of the config's test split")
    parser.add_argument(
        "--photos", nargs="+", metavar="PATH", help="image files or folders to use in place of the test set"
    )
    parser.add_argument(
        "--max-images", type=positive, default=50, metavar="N", help="use this many evenly spaced images (default: 50)"
    )
    parser.add_argument(
        "--corruption",
        choices=CORRUPTIONS,
        default="gaussian_noise",
        metavar="NAME",
        help="the corruption to compare with the clean images (default: %(default)s)",
    )
    parser.add_argument(
        "--severity", type=int, choices=SEVERITIES, default=3, help="the severity of the corruption (default: 3)"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")
    parser.add_argument(
        "--block",
        type=int,
        default=-1,
        metavar="N",
        help="the transformer block whose attention is shown (default: the last)",
    )
    parser.add_argument("--acdc-root", metavar="DIR", help="also show the masks under each of ACDC's conditions")
    parser.add_argument("--no-masks", action="store_true", help="leave out the figure of predicted masks")
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    named = list(several_models(args.models))
    if args.names and len(args.names) != len(named):
        raise InputError(f"--names has {len(args.names)} names for {len(named)} models. Give one for each.")
    if args.photos and (args.data_root or args.split):
        raise InputError("--photos takes the place of the test set. Drop --data-root and --split.")
    config = named[0]["config"]
    device = init_distributed(args.launcher, load_config(config, args.cfg_options) if config else None)
    models = [load_named(argparse.Namespace(**vars(args), **each), device) for each in named]
    names = args.names or [model.name for model in models]
    names = [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
    subjects = [Subject(name, model, args.block) for name, model in zip(names, models, strict=True)]
    if len({subject.classifier for subject in subjects}) > 1:
        raise InputError("A classifier and a segmentor need different data. Analyse them in two commands.")
    cfg = subjects[0].cfg
    with scope_of(cfg):
        if args.photos:
            dataset, photos = sources.of_paths(args.photos, args.max_images, models[0].bit_depth)
        else:
            dataset, photos = sources.of_test_set(cfg, args.data_root, args.split, args.max_images)
        conditions = sources.of_conditions(cfg, args.acdc_root) if args.acdc_root and not subjects[0].classifier else {}
    out = Path(args.out or default_folder(models[0]) / "attention")
    work = {
        "the models": [model.identity() for model in models],
        "the images": [image.identity() for image in (*photos, *conditions.values())],
        "the corruption": (args.corruption, args.severity, args.seed),
        "--block": args.block,
        "--no-masks": args.no_masks,
    }
    folder = on_first_rank(output.output_folder, out, work, args.overwrite)
    order = "rgb" if subjects[0].classifier else "bgr"  # the defaults of their benchmarks

    def change(pixels: np.ndarray, name: str) -> np.ndarray:
        return corrupt(pixels, name, args.corruption, args.severity, args.seed, order)

    findings = [analyse(subject, photos, change) for subject in subjects]
    if not dist.is_main_process():
        return
    masks = None
    if not args.no_masks and not subjects[0].classifier:
        masks = predicted_masks(subjects, photos[0], args.severity, args.seed, conditions)
    settings = dict(
        dataset=dataset,
        images=len(photos),
        example=Path(photos[0].name).name,
        channel_order=order,
        options=vars(args),
        weights_sha256=[weights_hash(model.module) for model in models],
    )
    with folder.writing() as staging:
        content = output.write(staging, [each for each in findings if each], masks, settings)
    print(content["caption"], grid(content["table"]["columns"], content["table"]["rows"]), f"Saved in {out}", sep="\n")
