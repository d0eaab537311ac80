"""The data set that reads any format of export."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from mmengine.logging import print_log
from mmseg.registry import DATASETS

from mmseg_tapadl.datasets.annotations import coco, cvat, labelme, masks, voc, yolo
from mmseg_tapadl.datasets.annotations.export import Export, Item, Rules
from mmseg_tapadl.datasets.annotations.holdout import Holdout
from mmseg_tapadl.datasets.annotations.legends import TABLES, table_reading
from mmseg_tapadl.datasets.annotations.name_lists import NAME_LISTS
from mmseg_tapadl.datasets.annotations.split_record import SplitRecord, marked_sides
from mmseg_tapadl.datasets.annotations.tree import Tree
from mmseg_tapadl.datasets.annotations.unsupported import name_unsupported
from mmseg_tapadl.datasets.base import CheckedDataset
from mmseg_tapadl.datasets.conditions import declare, places
from mmseg_tapadl.datasets.faults import NoPhotos, refuse, refuse_each
from mmseg_tapadl.datasets.search import describe_left_out
from mmseg_tapadl.errors import InputError, check_choice, naming_mistakes

# Each has a `TITLE` and `read(tree)`, which gives None for another format. The first that fits is the format.
FORMATS: dict[str, Any] = dict(cvat=cvat, voc=voc, coco=coco, labelme=labelme, yolo=yolo, masks=masks)


@DATASETS.register_module()
class Exported(CheckedDataset):
    """An export, with the classes that `metainfo` names. The splits are train, val, test and all.

    Args:
        format: a key of `FORMATS`.
        photos, labels: their folders, from the root, where they cannot be found. `labels` may be one JSON file.
        holdout_file: the file of a `SplitRecord`, which says what images are held out for the split val.
        holdout_marks: what a checkpoint holds in its place, from `inline_holdouts`.
        holdout: the settings of a `Holdout`, which holds them out by their names.
        drop_shared: whether an image that two splits list is left out of the first. Otherwise it is refused.
        unlabelled: the class of the pixels that no shape covers. None ignores them.
        thin_gaps: "ignore" leaves the thin parts of the class `unlabelled` out of it.
        rename: name in the labels -> class, or None to ignore its pixels. It is a dict or a list of pairs.
        overlap: whether the "later" or the "smaller" of two shapes gets the pixels that both cover.
        boxes: whether to "fill" or to "ignore" a box that has no outline.
        label_table: pairs of a mask's value or colour and its class's number, where no file of the export gives them.
        listed: the export's own list of names, for masks of class numbers. An export with another list is refused.
    """

    def __init__(
        self,
        *args: Any,
        format: str,
        photos: str | None = None,
        labels: str | None = None,
        holdout_file: str | None = None,
        holdout_marks: Mapping[str, str] | None = None,
        holdout: Mapping[str, Any] | None = None,
        drop_shared: bool = False,
        unlabelled: str | None = None,
        thin_gaps: str | None = None,
        rename: Mapping[str, str | None] | Sequence[tuple[str, str | None]] | None = None,
        overlap: str | None = None,
        boxes: str | None = None,
        label_table: Sequence[Sequence] = (),
        listed: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        check_choice("format", format, FORMATS)
        self.format, self.folders, self.listed = format, (photos, labels), listed
        self.conditions = None if places(kwargs.get("conditions")) else kwargs.pop("conditions", None)
        self.holdout_file, self.holdout_marks = holdout_file, holdout_marks
        self.drop_shared, self.thin_gaps = drop_shared, thin_gaps
        if holdout_file and holdout:
            raise InputError("Set `holdout_file` or `holdout` in the data set, not both.")
        if thin_gaps is not None:
            check_choice("thin_gaps", thin_gaps, ["ignore"])
        with naming_mistakes("`holdout`, `rename` or `label_table`"):
            self.settings = unlabelled, dict(rename or {}), overlap, boxes
            self.holdout = None if holdout is None else Holdout(**holdout)
            self.table = {key if isinstance(key, int) else tuple(key): int(number) for key, number in label_table}
        super().__init__(*args, **kwargs)

    def find_images(self) -> list[dict]:
        check_choice("split", self.split, ("train", "val", "test", "all"))
        tree = Tree(self.data_root, *self.folders, chosen=True)
        export = read_export(tree, self.format)[1]
        refuse(() if self.drop_shared else export.shared)
        self.report_left_out(tree, export)
        items = [
            (item, split)
            for item, split in zip(export.items, self._splits(export.items, tree), strict=True)
            if self.split in (split, "all")
        ]
        if not items:
            cure = "write a config for it with `mmseg-tapadl init`" if self.split == "val" else "check --data-root"
            raise NoPhotos(f"{self.data_root} has no image in the split {self.split}. Use `--split all`, or {cure}.")
        rules = Rules(self._metainfo["classes"], *self.settings)
        readings: dict[int, dict] = {id(None): table_reading(self.table) if self.table else {}}

        def read(item: Item) -> None:
            if item.content and id(item.content) not in readings:
                readings[id(item.content)] = item.content.reading(item.label, rules)

        if self.labelled:
            self._require_same_list(export)
            refuse_each(export.items, read)  # those of all splits, so that an error counts them all
        gaps = dict(gap_class=rules.background) if self.thin_gaps else {}
        apart = len({os.path.splitext(item.name)[0] for item, _ in items}) < len(items)
        infos = [
            dict(img_path=str(item.photo), name=f"{item.split or split}/{item.name}" if apart else item.name)
            | (dict(readings[id(item.content)], **gaps, seg_map_path=str(item.label)) if self.labelled else {})
            for item, split in items
        ]
        if self.conditions:  # each must be in some split, but none need be in this one
            every = [dict(name=item.name) for item in export.items]
            declare(every, self.conditions, str(self.data_root), all_needed=self.split == "val")
            declare(infos, self.conditions, str(self.data_root), all_needed=False)
        return infos

    def report_left_out(self, tree: Tree, export: Export) -> None:
        if text := describe_left_out(unused_files(tree, export)):
            _log_once(f"{tree.root}: {text}")

    def _require_same_list(self, export: Export) -> None:
        """Labels that name their classes are matched by those names, and need no list."""
        for place, (then, now) in enumerate(zip(self.listed, export.classes, strict=False), 1):
            if then != now and any(item.content is None for item in export.items):
                raise InputError(
                    f"Name {place} in the list of classes of {self.data_root} is {now!r}, but the config was written "
                    f"for {then!r}, so the masks' numbers would be misread. Export both with one list. If the class "
                    "was only renamed, correct `listed` in the config."
                )

    def _splits(self, items: Sequence[Item], tree: Tree) -> list[str]:
        """Images that the export puts in no split are for training. A `Holdout` also divides an export's only split."""
        splits = [item.split or "train" for item in items]
        if self.holdout_file and self.split != "all":
            record = SplitRecord.read(os.path.expanduser(self.holdout_file))
            return record.sides(items, tree.wrapping, self.reading.bit_depth)
        if self.holdout_marks and self.split != "all":
            return marked_sides(items, self.holdout_marks)
        if self.holdout is None:
            return splits
        pool = splits[0] if len(set(splits)) == 1 else "train"
        return [
            split if split != pool else "val" if self.holdout.takes(item.name) else "train"
            for item, split in zip(items, splits, strict=True)
        ]


def read_export(tree: Tree, format: str | None = None) -> tuple[str, Export]:
    """The export in `format`, or in the first that fits."""
    for name in [format] if format else FORMATS:
        if (export := FORMATS[name].read(tree)) and export.items:
            return name, export
    if message := name_unsupported(tree):
        raise InputError(message)
    sought = FORMATS[format].TITLE if format else ", ".join(reader.TITLE for reader in FORMATS.values())
    raise InputError(
        f"Looked for {sought} in {tree.label_root}, and found none. Name the folder that holds both the images and "
        f"the labels, or give `init` their folders with --photos and --labels. {describe_left_out(tree.unused(()))}"
    )


def unused_files(tree: Tree, export: Export) -> list[str]:
    """The files that are neither an image with a label, its class or instance mask, nor a list of classes or splits."""
    used = {path for item in export.items for path in (item.photo, item.label)}
    lists = (*NAME_LISTS, *TABLES, "data.yaml")
    left = (name for name in tree.unused(used) if "ImageSets/" not in name and "SegmentationObject/" not in name)
    return [name for name in left if os.path.basename(name).lower() not in lists]


@cache
def _log_once(text: str) -> None:
    print_log(text, "current")
