"""Pointing a config's loaders at data."""

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path

from mmengine.config import Config

from mmseg_tapadl.datasets.cifar import find_cifar
from mmseg_tapadl.datasets.classification import check_same_classes, read_class_folders
from mmseg_tapadl.datasets.transforms import type_name
from mmseg_tapadl.errors import InputError

STREET_SCENES = {"cityscapes": "CityscapesFolders", "acdc": "ACDCFolders"}
_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def set_data_root(cfg: Config, root: str | Path | None) -> None:
    """Point a config at `root`, in place, and let a stock Cityscapes config read the untouched download.

    `root` replaces the training set's root wherever that is used. A data set with another root, such as ACDC for
    validation, keeps it. With None, only stock data sets change, to our checked ones.
    """
    _refuse_pooled_validation(cfg)
    datasets = [leaf for name in _LOADERS if cfg.get(name) for leaf in leaves(cfg[name]["dataset"])]
    for dataset in datasets:
        read_download(dataset)
    if root is not None:
        _move(cfg, datasets, root)
    for dataset in datasets:
        find_cifar(dataset)
    check_same_classes(datasets)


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
    """A copy of the config's test set, or with `kind` of Cityscapes or ACDC behind the same pipeline."""
    loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    if not loader:
        raise InputError("The config has no `test_dataloader`, which says how to read and resize the photos. Add one.")
    dataset = copy.deepcopy(loader["dataset"])
    for leaf in leaves(dataset):
        read_download(leaf)
    if kind:
        dataset = as_street_scenes(dataset, kind)
    for leaf in leaves(dataset):
        if root is not None:
            set_root(leaf, root)
        if split is not None:
            if "data_prefix" in leaf:
                raise InputError(f"--split cannot apply to {type_name(leaf)}. Set its `data_prefix` in the config.")
            leaf["split"] = split
    return dataset


def as_street_scenes(dataset: dict, kind: str, root: str | Path | None = None) -> dict:
    """The validation split of "cityscapes" or "acdc" with the pipeline of `dataset`, unless that is one already."""
    first = next(leaves(dataset))
    name = STREET_SCENES[kind]
    if type_name(first) != name:
        first = dict(type=name, data_root=f"data/{kind}", split="val", pipeline=first.get("pipeline", []))
    return dict(first, data_root=str(root or first["data_root"]))


def set_root(dataset: dict, root: str | Path) -> None:
    """Set one data set's root, unless its config spells out whole paths, on which a root has no effect."""
    prefixes = dataset.get("data_prefix") or dataset.get("split") or {}
    for prefix in prefixes.values() if isinstance(prefixes, dict) else [prefixes]:
        if os.path.isabs(prefix):
            raise InputError(f"--data-root cannot apply, as `data_prefix` holds the whole path {prefix}. Change that.")
    dataset["data_root"] = str(root)


def leaves(dataset: dict) -> Iterator[dict]:
    """The configs of the data sets inside any wrappers (`RepeatDataset`, `ConcatDataset`, `ValidationSets`)."""
    inner = [dataset["dataset"]] if "dataset" in dataset else dataset.get("datasets")
    if not inner:
        yield dataset
    for child in inner or ():
        yield from leaves(child)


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


def _root_of(dataset: dict) -> str:
    return os.path.normpath(dataset.get("data_root") or ".")
