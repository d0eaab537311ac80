"""Write the zip for the ACDC or Cityscapes server."""

import argparse
from pathlib import Path

from mmengine import dist
from mmengine.registry import DefaultScope

from mmseg_tapadl.cli._arguments import add_launcher
from mmseg_tapadl.cli._data_arguments import add_data
from mmseg_tapadl.cli._model_arguments import add_inference, add_model, load_named
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.configure import dataset_to_score
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.table import dataset_config
from mmseg_tapadl.devices import usable_workers
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.ranks import on_first_rank
from mmseg_tapadl.workflows.submission import FORMATS, write_submission


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inference(parser)
    parser.add_argument("--benchmark", choices=FORMATS, required=True, help="the evaluation server that the zip is for")
    parser.add_argument(
        "--out", type=Path, metavar="ZIP", help="the file to write (default: <benchmark>_submission.zip)"
    )
    parser.add_argument(
        "--trial",
        action="store_true",
        help="accept images that are not the official test set, and write <benchmark>_trial.zip",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the zip if it exists")
    add_data(parser)
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    path = args.out or Path(f"{args.benchmark}_{'trial' if args.trial else 'submission'}.zip")
    if path.suffix.lower() != ".zip":
        raise InputError(f"--out {path} must name a file that ends in .zip.")
    device = init_distributed(args.launcher, args.config and load_config(args.config, args.cfg_options))
    on_first_rank(check_output_file, path, args.overwrite)
    model = load_named(args, device)
    dataset = dataset_config(args.benchmark, args.data_root)
    if model.cfg is not None:  # which may name the data's folder
        dataset = dataset_to_score(model.cfg, args.data_root, "test", args.benchmark)
    with DefaultScope.overwrite_default_scope("mmseg"):
        samples = Samples(dict(dataset, split="test", pipeline=model.pipeline), labelled=False)
        if samples.unofficial and not args.trial:
            raise InputError(
                f"The server would refuse this zip, as {samples.root} is not the official test set: "
                f"{samples.unofficial}. Correct --data-root, or add --trial to write it anyway."
            )
        write_submission(model, samples, path, usable_workers(2) if args.workers is None else args.workers)
    if dist.is_main_process():
        print(f"Wrote {len(samples)} masks to {path}, and checked their names, sizes and ids against the images.")
        if samples.unofficial:
            print(f"This is a trial, and not the official test set: {samples.unofficial}.")
