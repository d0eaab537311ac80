"""`mmseg-tapadl train`."""

import argparse
import os
import shlex
from pathlib import Path

from mmengine.dist import is_main_process

from mmseg_tapadl.cli._arguments import add_config, add_launcher
from mmseg_tapadl.config import load_config
from mmseg_tapadl.engine import train
from mmseg_tapadl.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--data-root", metavar="DIR", help="the data set's folder, in place of the config's")
    parser.add_argument("--work-dir", metavar="DIR", help="where checkpoints and logs go (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="CHECKPOINT",
        help="continue from the newest checkpoint in the work folder, or from the given one",
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision: bfloat16, or float16 on older cards")
    parser.add_argument(
        "--accept-changes", action="store_true", help="resume although the settings or the data have changed"
    )
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    try:
        checkpoint = train(
            args.config,
            args.work_dir,
            data_root=args.data_root,
            resume=args.resume,
            amp=args.amp,
            accept_changes=args.accept_changes,
            options=args.cfg_options,
            launcher=args.launcher,
        )
    except KeyboardInterrupt as error:  # an exit status of 130 would claim that a checkpoint was saved
        raise InputError("Interrupted, and nothing was saved at this stop. Earlier checkpoints are intact.") from error
    if checkpoint and is_main_process():
        folder = checkpoint.parent  # whose copy of the config names the data, as the checkpoint does not
        config = folder / Path(load_config(args.config).filename).with_suffix(".py").name
        command = [
            "mmseg-tapadl",
            "test",
            *map(os.path.relpath, (config, folder)),
            "--work-dir",
            os.path.relpath(folder),
        ]
        print(f"Training has finished. To score the model, run:\n  {shlex.join(command)}")
