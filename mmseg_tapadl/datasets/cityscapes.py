"""Cityscapes and ACDC, as downloaded. They share their classes and label files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cityscapesscripts.helpers.labels import labels as official_labels
from mmseg.datasets import CityscapesDataset
from mmseg.registry import DATASETS

from mmseg_tapadl.datasets.base import CheckedDataset, refuse_if_empty, refuse_orphans
from mmseg_tapadl.datasets.search import find_labels, find_photos, matches
from mmseg_tapadl.errors import InputError, check_choice

LABEL_ID_TO_CLASS = {label.id: label.trainId for label in official_labels if label.id >= 0}
CONDITIONS = ("fog", "night", "rain", "snow")


@DATASETS.register_module()
class CityscapesFolders(CheckedDataset):
    """`leftImg8bit/<split>/<city>` and `gtFine/<split>/<city>`, with `labelTrainIds` or `labelIds` files."""

    METAINFO = CityscapesDataset.METAINFO

    def find_images(self) -> list[dict]:
        _refuse_test_labels(self, "cityscapes")
        pattern = f"{self.split}/*/*_leftImg8bit.png"
        folder = find_photos(self.data_root, "leftImg8bit", "gtFine", f"leftImg8bit/{pattern}")
        photos = matches(folder / self.split, "**/*_leftImg8bit.png")
        refuse_if_empty(photos, folder / pattern)
        if not self.labelled:
            return [_unlabelled(photo) for photo in photos]
        label_folder = find_labels(folder, "gtFine")
        labels = {_stem(path): path for path in _label_files(label_folder / self.split, "gtFine")}
        infos = []
        for photo in photos:
            stem = label_folder / str(photo.relative_to(folder)).removesuffix("_leftImg8bit.png")
            infos.append(_pair(photo, labels.pop(stem, None), f"{stem}_gtFine_labelIds.png"))
        refuse_orphans(labels.values())
        return infos


@DATASETS.register_module()
class ACDCFolders(CheckedDataset):
    """`rgb_anon` and `gt`, with or without a folder per condition. A frame that is there twice counts once.

    Each image's `condition` is None where only a flat copy exists.
    """

    METAINFO = CityscapesDataset.METAINFO

    def __init__(self, data_root: str, conditions: Sequence[str] | str | None = None, **kwargs: Any) -> None:
        self.conditions = [conditions] if isinstance(conditions, str) else conditions
        for condition in self.conditions or ():
            check_choice("conditions", condition, CONDITIONS)
        super().__init__(data_root, **kwargs)

    def find_images(self) -> list[dict]:
        _refuse_test_labels(self, "acdc")
        pattern = f"<{'|'.join(self.conditions or CONDITIONS)}>/{self.split}/*/*_rgb_anon.png"
        folder = find_photos(self.data_root, "rgb_anon", "gt", f"rgb_anon/{pattern}")
        label_folder = find_labels(folder, "gt")
        photos = self._frames(folder, matches(folder, "**/*_rgb_anon.png"))
        labels = self._frames(label_folder, _label_files(label_folder, "gt")) if self.labelled else {}
        infos, unused = [], dict(labels)
        for (condition, frame), photo in photos.items():
            keys = [(condition, frame), (None, frame)] if condition else [(c, frame) for c in (*CONDITIONS, None)]
            key = next((key for key in keys if key in labels), keys[0])
            unused.pop(key, None)
            condition = condition or (key[0] if key in labels else None)
            if self.conditions and condition not in self.conditions:
                continue
            info = _unlabelled(photo)
            if self.labelled:
                expected = label_folder / photo.parent.relative_to(folder) / f"{frame}_gt_labelTrainIds.png"
                info = _pair(photo, labels.get(key), str(expected))
            infos.append(dict(info, condition=condition, name=f"{condition or ''}/{info['name']}".lstrip("/")))
        refuse_if_empty(infos, folder / pattern)
        refuse_orphans(path for (kind, _), path in unused.items() if not self.conditions or kind in self.conditions)
        return sorted(infos, key=lambda info: (info["condition"] or "", Path(info["img_path"]).name))

    def _frames(self, folder: Path, paths: list[Path]) -> dict[tuple[str | None, str], Path]:
        """This split's files by (condition, frame), less the flat copies of frames that have a condition."""
        frames = {}
        for path in paths:
            parts = path.relative_to(folder).parts[:-1]
            if self.split in parts:
                condition = next((part for part in parts if part in CONDITIONS), None)
                frames[condition, _stem(path).name.removesuffix("_rgb_anon.png")] = path
        placed = {frame for condition, frame in frames if condition}
        return {key: path for key, path in frames.items() if key[0] or key[1] not in placed}


def _label_files(folder: Path, kind: str) -> list[Path]:
    """`labelTrainIds` files come last, so that they win in a dict."""
    return matches(folder, f"**/*_{kind}_labelIds.png") + matches(folder, f"**/*_{kind}_labelTrainIds.png")


def _stem(label: Path) -> Path:
    return label.with_name(label.name.rsplit("_", 2)[0]) if label.name.endswith("Ids.png") else label


def _unlabelled(photo: Path) -> dict:
    return dict(img_path=str(photo), name=f"{photo.parent.name}/{photo.name}")


def _pair(photo: Path, label: Path | None, expected: str) -> dict:
    if label is None:
        raise InputError(f"{expected}, the label of {photo}, is missing. Restore it from the download.")
    table = LABEL_ID_TO_CLASS if label.name.endswith("_labelIds.png") else None
    return dict(_unlabelled(photo), seg_map_path=str(label), label_table=table)


def _refuse_test_labels(dataset: CheckedDataset, server: str) -> None:
    if dataset.split == "test" and dataset.labelled:
        raise InputError(
            "The labels of the test split are not public, so only the server can score it. "
            f"Write its zip with `mmseg-tapadl submit CONFIG CHECKPOINT --benchmark {server}`."
        )
