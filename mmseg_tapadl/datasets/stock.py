"""Reading MMSegmentation's own data set classes, and users' subclasses of them, as ours are read."""

import copy
import inspect
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.base import CheckedDataset, Reading, count_classes
from mmseg_tapadl.datasets.conditions import places
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.faults import NoPhotos, refuse
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import existing, is_litter, photos_below, read_lines
from mmseg_tapadl.datasets.transforms import CheckedPipeline, loads_local_labels
from mmseg_tapadl.errors import InputError, naming_mistakes


def checked(dataset: Mapping[str, Any]) -> dict:
    """A copy of a loader's `dataset`, in which each stock data set of local label images is read by `read_stock`."""
    dataset = copy.deepcopy(dict(dataset))
    for leaf in () if type_name(dataset) == "ValidationSets" else leaves(dataset):  # which calls `build` itself
        if is_checkable(leaf) and not issubclass(_class_of(leaf["type"]), CheckedDataset):
            leaf.update(type="mmseg.read_stock", stock=leaf["type"])
    return dataset


def is_checkable(leaf: Mapping[str, Any]) -> bool:
    """False for classification, depth maps, medical volumes, remote storage, and label loaders of a user's own."""
    kind = _class_of(leaf.get("type"))
    if issubclass(kind, CheckedDataset):
        return True
    return issubclass(kind, BaseSegDataset) and loads_local_labels(leaf)


def build(leaf: Mapping[str, Any], labelled: bool = True) -> BaseSegDataset:
    """One data set, ours or stock, with its files listed."""
    settings = dict(leaf, labelled=labelled, serialize_data=False, lazy_init=False)
    if not issubclass(_class_of(leaf.get("type")), CheckedDataset):
        settings.update(type="mmseg.read_stock", stock=leaf.get("type"))
    elif "data_root" not in leaf:
        raise InputError(
            f"The data set {type_name(leaf)} has no `data_root`, which checkpoints do not keep. "
            "Give --data-root, or name a config that sets it."
        )
    with naming_mistakes(f"The data set {type_name(leaf)}"):
        return DATASETS.build(settings)


@DATASETS.register_module()
def read_stock(stock: str | type, pipeline: Sequence = (), labelled: bool = True, **settings: Any) -> BaseSegDataset:
    """An instance of the class `stock`, with our checks, loading steps and `Reading` settings."""
    kind, reading = _class_of(stock), Reading.take(settings)
    if not issubclass(kind, BaseSegDataset):
        raise InputError(f"{stock} is not a registered segmentation data set. Check `type` and `custom_imports`.")
    if places(reading.conditions):
        raise InputError('Join stock data sets in a `ConcatDataset`, and name each with `conditions=dict(night="*")`.')
    dataset = kind(**{**settings, "pipeline": [], "lazy_init": True})
    count = count_classes(dataset.metainfo, kind.__name__)
    dataset.split = Path((settings.get("data_prefix") or {}).get("img_path") or "").name
    dataset.reading, dataset.own = reading, kind is BaseSegDataset or not kind.__module__.startswith("mmseg.")
    where = f"{dataset.split} {Path(settings.get('ann_file') or '').stem}".strip()
    infos = reading.complete(dataset, _list_images(dataset, labelled), where)
    dataset.load_data_list, dataset._fully_initialized = infos.copy, False
    dataset.full_init()  # which filters, applies `indices` and serialises
    del dataset.load_data_list
    dataset.pipeline = CheckedPipeline(pipeline, count if labelled else None)
    return dataset


def _class_of(kind: Any) -> type:
    found = DATASETS.get(kind) if isinstance(kind, str) else kind
    return found if inspect.isclass(found) else object


def _list_images(dataset: BaseSegDataset, labelled: bool) -> list[dict]:
    folder = dataset.data_prefix.get("img_path") or "."
    infos = []
    for info in _stock_list(dataset, folder):
        if not labelled:
            info.pop("seg_map_path", None)
        elif "seg_map_path" not in info:
            raise InputError(f"The config gives no label for {info['img_path']}. Set `data_prefix.seg_map_path`.")
        info.update({key: existing(info[key]) for key in ("img_path", "seg_map_path") if key in info})
        name = os.path.relpath(info["img_path"], folder)
        info.setdefault("name", os.path.basename(name) if name.startswith("..") else name)
        if not is_litter(info["name"]):
            infos.append(info)
    if not infos and os.path.isfile(dataset.ann_file or ""):
        raise NoPhotos(f"{dataset.ann_file} names no image. Give it a line for each.")
    if not infos:
        raise NoPhotos(f"No image matches {folder}/**/*{dataset.img_suffix}. Check --data-root and `img_suffix`.")
    refuse(
        f"{info[key]} is missing. Restore it, or correct the data set's folders and suffixes."
        for info in infos
        for key in ("img_path", "seg_map_path")
        if key in info and not os.path.isfile(info[key])
    )
    if labelled and not os.path.isfile(dataset.ann_file or "") and dataset.img_suffix.lower().endswith(PHOTO_SUFFIXES):
        _refuse_other_suffixes(dataset, Path(folder), infos)
    return infos


def _stock_list(dataset: BaseSegDataset, folder: str) -> list[dict]:
    """MMSegmentation would take a byte-order mark or a blank line for a name, so it is shown a tidy copy of a list."""
    names = dataset.ann_file
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if os.path.isfile(names or "") and type(dataset).load_data_list is BaseSegDataset.load_data_list:
                dataset.ann_file = os.path.join(scratch, "names.txt")
                Path(dataset.ann_file).write_text("\n".join(filter(None, read_lines(names))), encoding="utf-8")
            return dataset.load_data_list()
    except (OSError, AssertionError) as error:
        raise InputError(
            f"The data set in {folder} cannot be read: {error}. Check --data-root and the config."
        ) from None
    finally:
        dataset.ann_file = names


def _refuse_other_suffixes(dataset: BaseSegDataset, folder: Path, infos: Sequence[dict]) -> None:
    """`img_suffix` would drop a labelled `.JPG` or `.HEIC` among `.jpg` files without a word."""
    labels = Path(dataset.data_prefix.get("seg_map_path") or folder)
    used = {Path(info[key]) for info in infos for key in ("img_path", "seg_map_path")}
    ending = dataset.img_suffix.rpartition(".")[0].lower()  # such as _leftImg8bit
    faults = []
    for image in photos_below(folder):
        stem = str(image.relative_to(folder).with_suffix(""))
        if image not in used and not image.name.endswith(dataset.img_suffix) and stem.lower().endswith(ending):
            label = labels / f"{stem[: len(stem) - len(ending)]}{dataset.seg_map_suffix}"
            if label != image and label not in used and label.is_file():
                faults.append(
                    f"{image} has a label, but not the suffix {dataset.img_suffix}. Convert it, or use PlainFolders."
                )
    refuse(faults)
