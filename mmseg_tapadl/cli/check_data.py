"""Find faults in a data set before a job is queued."""

import argparse
import sys

from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmseg_tapadl.checks import check_class_count, check_config
from mmseg_tapadl.cli._arguments import add_cfg_options
from mmseg_tapadl.cli._data_arguments import add_data, add_layout, data_configs
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.datasets.configure import set_data_root
from mmseg_tapadl.datasets.faults import NoPhotos
from mmseg_tapadl.devices import usable_workers
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.text import grid
from mmseg_tapadl.workflows.check_data import Survey, datasets_of, shared_images, survey

_MOST_FAULTS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", help="a config whose data to check (default: detected from --data-root)")
    parser.add_argument("--split", nargs="+", help="check only these splits")
    add_cfg_options(parser)
    add_data(parser)
    add_layout(parser)


def run(args: argparse.Namespace) -> None:
    workers = usable_workers(sys.maxsize) if args.workers is None else args.workers
    faults = []
    for cfg, root in data_configs(args):
        faults += _check(cfg, root, args, workers)
    if faults := list(dict.fromkeys(faults)):
        more = [f"... and {len(faults) - _MOST_FAULTS} more"] if len(faults) > _MOST_FAULTS else []
        raise InputError("\n  ".join([f"faults found: {len(faults)}", *faults[:_MOST_FAULTS], *more]))
    print("No fault found.")


def _check(cfg: Config, root: str | None, args: argparse.Namespace, workers: int) -> list[str]:
    if args.config:
        check_config(cfg, training=all(map(cfg.get, ("model", "train_dataloader", "train_cfg", "optim_wrapper"))))
    faults, surveys = [], []
    for dataset in datasets_of(cfg, root, args.split):
        try:
            with DefaultScope.overwrite_default_scope("mmseg"):
                found = survey(dataset, workers)
            _show(found)
            surveys.append(found)
            faults += found.faults
            if cfg.get("model"):
                check_class_count(cfg.to_dict(), len(found.samples.classes))
        except InputError as error:
            optional = isinstance(error, NoPhotos) and not (args.config or args.split) and dataset["split"] == "train"
            faults += [] if optional else [str(error)]
    faults += shared_images(surveys)
    if args.config and not (faults or args.split):
        set_data_root(cfg, root)
        check_training_data(cfg)
    return faults


def _show(found: Survey) -> None:
    samples = found.samples
    sizes = ", ".join(f"{count} of {width} × {height}" for (width, height), count in found.sizes.most_common(3))
    others = f" and {len(found.sizes) - 3} other sizes" if len(found.sizes) > 3 else ""
    print(f"{samples.title} in {samples.root}, {samples.split}: {len(samples)} images ({sizes}{others})")
    for name, reason in samples.left_out.items():
        print(f"Left out {name}: {reason}")
    if samples.conditions:
        print(", ".join(f"{name}: {len(indices)}" for name, indices in samples.conditions.items()))
    print(f"Not an official set: {found.unofficial}." if found.unofficial else "This is the official set.")
    if total := found.pixels.sum():
        rows = zip([*samples.classes, "(ignored)"], (100 * found.pixels / total).tolist(), found.images, strict=True)
        print(grid(["class", "% of pixels", "images"], [row for row in rows if row[2] or not row[0].isdecimal()]))
