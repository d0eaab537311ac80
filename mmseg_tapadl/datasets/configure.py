"""Pointing a config's loaders at data."""

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.config import LOADERS, loader_of, type_name
from mmseg_tapadl.datasets.base import names_no_split
from mmseg_tapadl.datasets.cifar import find_cifar
from mmseg_tapadl.datasets.classification import check_same_classes, read_class_folders
from mmseg_tapadl.datasets.conditions import places
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.table import STREET_SETS, dataset_config, layout_of
from mmseg_tapadl.datasets.transforms import loads_local_labels
from mmseg_tapadl.errors import InputError


def set_data_root(cfg: Config, root: str | Path | None) -> None:
    """Point a config at `root`, in place, and let a stock Cityscapes config read the untouched download.

    `root` replaces the training set's root wherever that is used. A data set with another root, such as ACDC for
    validation, keeps it. With None, only stock data sets change, to our checked ones.
    """
    _refuse_pooled_validation(cfg)
    datasets = use_our_readers(cfg)
    if root is not None:
        _move(cfg, datasets, root)
    for dataset in datasets:
        find_cifar(dataset)
    check_same_classes(datasets)


def use_our_readers(cfg: Config | dict) -> list[dict]:
    """The part of `set_data_root` that needs no images. It returns the config's data sets."""
    datasets = [leaf for name in LOADERS if cfg.get(name) for leaf in leaves(cfg[name]["dataset"])]
    for dataset in datasets:
        read_download(dataset)
        if dataset.get("ignore_index", IGNORE) != IGNORE and loads_local_labels(dataset):
            for key in ("model", "data_preprocessor", "val_evaluator", "test_evaluator"):
                _ignore_as_loaded(cfg.get(key), dataset["ignore_index"])
            _ignore_as_loaded(dataset["pipeline"], dataset["ignore_index"])
    return datasets


def _move(cfg: Config, datasets: list[dict], root: str | Path) -> None:
    if not datasets:
        raise InputError("--data-root was given, but the config has no data loader.")
    old = _root_of(datasets[0])
    for dataset in datasets:
        if _root_of(dataset) == old:
            set_root(dataset, root)
    if "data_root" in cfg:
        cfg.data_root = str(root)


def dataset_to_score(cfg: Config, root: str | Path | None = None, split: str | None = None, kind: str = "") -> dict:
    """A copy of the config's test set, or with `kind` of that street set behind the same pipeline."""
    if not (loader := loader_of(cfg)):
        raise InputError("The config has no `test_dataloader`, which says how to read and resize the images. Add one.")
    if split is not None and names_no_split(split):
        raise InputError(f"--split {split!r} names no split, and would pool all of them. Name one, such as val.")
    dataset = copy.deepcopy(loader["dataset"])
    for leaf in leaves(dataset):
        read_download(leaf)
        if "data_root" not in leaf and (name := layout_of(leaf)) in STREET_SETS:  # a checkpoint keeps no folders
            leaf["data_root"] = dataset_config(str(name))["data_root"]
    if kind:
        dataset = as_street_scenes(dataset, kind)
    roots = list(dict.fromkeys(map(_root_of, leaves(dataset))))
    if root is not None and roots[1:] and _root_of(dict(data_root=root)) != roots[0]:
        raise InputError(
            f"--data-root cannot apply, as the config joins {' and '.join(roots)}. "
            "Set each data set's `data_root` in the config, or with --cfg-options."
        )
    for leaf in leaves(dataset):
        if root is not None and not roots[1:]:
            set_root(leaf, root)
        if split is not None:
            if "data_prefix" in leaf:
                raise InputError(f"--split cannot apply to {type_name(leaf)}. Set its `data_prefix` in the config.")
            if places(leaf.get("conditions")):  # each condition names its own split, which this one replaces
                del leaf["conditions"]
            leaf["split"] = split
    return dataset


def as_street_scenes(dataset: dict, kind: str, root: str | Path | None = None) -> dict:
    """The scored split of a street set with the pipeline of `dataset`, unless that is this set already."""
    first = next(leaves(dataset))
    if layout_of(first) != kind:
        first = dict(dataset_config(kind), pipeline=first.get("pipeline", []))
    return dict(first, data_root=str(root or first["data_root"]))


def set_root(dataset: dict, root: str | Path) -> None:
    """Set one data set's root, unless its config spells out whole paths, on which a root has no effect."""
    prefixes = dataset.get("data_prefix") or dataset.get("split") or {}
    for prefix in prefixes.values() if isinstance(prefixes, dict) else [prefixes]:
        if os.path.isabs(prefix):
            raise InputError(f"--data-root cannot apply, as `data_prefix` holds the absolute path {prefix}. Edit it.")
    dataset["data_root"] = str(root)


def leaves(dataset: dict, repeated: bool = True) -> Iterator[dict]:
    """The configs of the data sets inside any wrappers (`RepeatDataset`, `ConcatDataset`, `ValidationSets`).

    With `repeated=False`, those inside a `RepeatDataset` are left out.
    """
    if not repeated and type_name(dataset) == "RepeatDataset":
        return
    inner = [dataset["dataset"]] if "dataset" in dataset else dataset.get("datasets")
    if not inner:
        yield dataset
    for child in inner or ():
        yield from leaves(child, repeated)


def every_set(dataset: dict) -> list[dict]:
    """`leaves`, and the ACDC that a `ValidationSets` adds."""
    added = [as_street_scenes(dataset, "acdc", dataset["acdc_root"])] if dataset.get("acdc_root") else []
    return [*leaves(dataset), *added]


def read_download(dataset: dict) -> None:
    """Turn a stock `CityscapesDataset` on the standard folders into ours, in place. Any other stays as it is.

    MMPretrain's data sets of class folders become ours too.
    """
    read_class_folders(dataset)
    prefix = dataset.get("data_prefix")
    if type_name(dataset) != "CityscapesDataset" or not prefix or not dataset.get("data_root"):
        return
    split = re.fullmatch(r"leftImg8bit/(\w+)/?", prefix.get("img_path", ""))
    customised = any(key in dataset for key in ("ann_file", "img_suffix", "seg_map_suffix", "backend_args"))
    if split and not customised and prefix.get("seg_map_path", "").rstrip("/") in ("", f"gtFine/{split[1]}"):
        del dataset["data_prefix"]
        dataset.update(type="CityscapesFolders", split=split[1])


def _refuse_pooled_validation(cfg: Config) -> None:
    """Any metric but ours would pool the parts of a `ValidationSets` into one misleading score."""
    if type_name((cfg.get("val_dataloader") or {}).get("dataset", {})) == "ValidationSets":
        metrics = cfg.get("val_evaluator") or {}
        if any(type_name(each) != "ExactIoUMetric" for each in ([metrics] if isinstance(metrics, dict) else metrics)):
            raise InputError('ValidationSets needs `val_evaluator = dict(_delete_=True, type="ExactIoUMetric")`.')


def _ignore_as_loaded(settings: Any, ignored: int) -> None:
    """Loading turns the data set's `ignore_index` into 255, so the losses, crops and metrics must follow it there."""
    if isinstance(settings, dict):
        settings.update({key: IGNORE for key in ("ignore_index", "seg_pad_val") if settings.get(key) == ignored})
        settings = list(settings.values())
    for inner in settings if isinstance(settings, list | tuple) else ():
        _ignore_as_loaded(inner, ignored)


def _root_of(dataset: dict) -> str:
    return os.path.realpath(os.path.expanduser(dataset.get("data_root") or "."))
