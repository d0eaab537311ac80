"""`mmseg-tapadl train`."""

import argparse
import os
import shlex

from mmengine.dist import is_main_process

from mmseg_tapadl.cli._arguments import add_config, add_launcher
from mmseg_tapadl.config import load_config
from mmseg_tapadl.engine import train
from mmseg_tapadl.engine.folder import config_in_work_folder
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
    cfg = load_config(args.config, args.cfg_options)
    cfg.work_dir = args.work_dir or cfg.get("work_dir")
    try:
        checkpoint = train(
            cfg,
            data_root=args.data_root,
            resume=args.resume,
            amp=args.amp,
            accept_changes=args.accept_changes,
            launcher=args.launcher,
        )
    except KeyboardInterrupt as error:  # an exit status of 130 would claim that a checkpoint was saved
        raise InputError("Interrupted, and nothing was saved at this stop. Earlier checkpoints are intact.") from error
    if checkpoint and is_main_process():
        config = config_in_work_folder(cfg)  # which names the data, as the checkpoint does not
        model = checkpoint.parent if checkpoint.parent.samefile(config.parent) else checkpoint
        config_path, model_path, folder = map(os.path.relpath, (config, model, config.parent))
        command = ["mmseg-tapadl", "test", config_path, model_path, "--work-dir", folder]
        print(f"Training has finished. To score the model, run:\n  {shlex.join(command)}")
