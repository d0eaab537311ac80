"""What every segmentation data set goes through, ours and MMSegmentation's alike."""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from mmseg.datasets import BaseSegDataset

from mmseg_tapadl.datasets.conditions import Rule, declare, places
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import IGNORE, check_bit_depth
from mmseg_tapadl.datasets.survey import choose_numbers, refuse_black_and_white
from mmseg_tapadl.datasets.transforms import CheckedPipeline
from mmseg_tapadl.errors import InputError, check_choice


@dataclass(frozen=True)
class Reading:
    """The keys that we add to the config of any data set.

    Args:
        conditions: "subfolders", a list of folder names, or a dict from each name to a pattern or to a place.
        label_values: the value that stands for each class in the label files, such as [0, 255].
        label_palette: whether palette files hold their numbers as "indices" or "greys". None looks at the files.
        absent_classes: the classes that may be in no training label.
        bit_depth: how many bits of a 16-bit image hold data.
    """

    conditions: Rule | None = None
    label_values: Sequence[int] | None = None
    label_palette: str | None = None
    absent_classes: Sequence[str] | str | None = None
    bit_depth: int | None = None

    @classmethod
    def take(cls, settings: dict[str, Any]) -> "Reading":
        """Move our keys out of a data set's settings."""
        return cls(**{field.name: settings.pop(field.name, None) for field in fields(cls)})

    def __post_init__(self) -> None:
        check_bit_depth(self.bit_depth)
        if self.label_palette is not None:
            check_choice("label_palette", self.label_palette, ("indices", "greys"))

    def complete(
        self, dataset: BaseSegDataset, infos: list[dict], split: str, others: Sequence[str] = ()
    ) -> list[dict]:
        """Add to each image's info all that its loading steps need. For `others`, see `choose_numbers`."""
        shared = dict(label_map=dataset.label_map, reduce_zero_label=dataset.reduce_zero_label)
        shared |= dict(ignore_index=dataset.ignore_index, bit_depth=self.bit_depth)
        infos = [{**shared, **info, "seg_fields": []} for info in infos]
        refuse_twice_counted(infos)
        if self.conditions and not places(self.conditions):
            where = f"{dataset.data_root or '.'}, {split},"
            declare(infos, self.conditions, where, all_needed="val" in split)
        if numbered := [info for info in infos if "seg_map_path" in info and "label_source" not in info]:
            palette = dataset.metainfo["palette"]
            if self.label_values is not None:
                table = self._table(len(dataset.label_map or palette), dataset.reduce_zero_label)
                for info in numbered:
                    info["label_table"] = table
            source = choose_numbers(numbered, others, palette, self.label_palette)
            for info in numbered:
                info["label_source"] = source
            if dataset.own and self.label_values is None:
                refuse_black_and_white(numbered, len(palette))
        return infos

    def _table(self, count: int, reduce_zero_label: bool) -> dict[int, int]:
        values = self.label_values if isinstance(self.label_values, list | tuple) else []
        if not len(values) == len({value for value in values if value in range(2**16)}) == count:
            raise InputError(f"`label_values` must list {count} different values, one for each class, not {values}.")
        if reduce_zero_label:
            raise InputError("Set `label_values` or `reduce_zero_label`, not both. `ignore_index` can name a value.")
        return {IGNORE: IGNORE} | {int(value): number for number, value in enumerate(values)}


class CheckedDataset(BaseSegDataset):
    """A data set that is given a root and a split, finds its own files and checks each as it is read.

    Subclasses list the files in `find_images`. With `labelled=False` no label is sought or loaded. `Reading` has the
    other settings. `left_out` gives, by name, why an image of the split is not used.
    """

    own = True  # False for a published set, whose labels are known to be sound

    def __init__(
        self, data_root: str, split: str = "val", pipeline: Sequence = (), labelled: bool = True, **kwargs: Any
    ) -> None:
        name = type(self).__name__
        for key in ("data_prefix", "ann_file", "img_suffix", "seg_map_suffix"):
            if key in kwargs:
                raise InputError(f"{name} finds its files by itself. Remove `{key}` from the config, and set `split`.")
        count = count_classes(self._load_metainfo(kwargs.get("metainfo")), name)
        self.split, self.labelled, self.reading = split, labelled, Reading.take(kwargs)
        self.left_out: dict[str, str] = {}
        super().__init__(data_root=os.path.expanduser(data_root), **kwargs)
        self.pipeline = CheckedPipeline(pipeline, count if labelled else None)

    def find_images(self) -> list[dict]:
        """Per image `img_path`, a unique `name` and, if labelled, `seg_map_path`.

        Optional are `condition`, and `label_source` and `label_table`, which `labels.py` explains.
        """
        raise NotImplementedError

    def other_labels(self) -> list[str]:
        """A few label files of the other splits, so that a small split is not judged on its own."""
        return []

    def load_data_list(self) -> list[dict]:
        apart = places(self.reading.conditions)
        infos = [] if apart else self.find_images()
        for condition, place in apart.items():
            part = copy.copy(self)
            part.__dict__.update({key: os.path.expanduser(value) for key, value in place.items()})
            infos += [
                dict(info, condition=condition, name=f"{condition}/{info['name']}") for info in part.find_images()
            ]
        return self.reading.complete(self, infos, self.split, self.other_labels())


def names_no_split(split: str) -> bool:
    """Whether this, such as an unset shell variable, leads to the folder that holds all splits, or above it."""
    return set(os.path.normpath(str(split).strip()).split(os.sep)) <= {"", ".", ".."}


def count_classes(metainfo: dict, name: str) -> int:
    classes = metainfo.get("classes")
    if not classes or isinstance(classes, str) or len(classes) > IGNORE:
        raise InputError(f"{name} needs 1 to 255 class names: set its `metainfo=dict(classes=[...])`.")
    return len(classes)


def refuse_twice_counted(infos: Sequence[dict]) -> None:
    real = cache(os.path.realpath)
    seen: dict[tuple[str, str], int] = {}
    twice = []
    for number, info in enumerate(infos):
        folder, name = os.path.split(info["img_path"])
        if seen.setdefault((real(folder), name), number) != number:
            twice.append(info["img_path"])
    refuse(
        f"{path} would count twice. List it once, in one data set, or ask for repeats with `RepeatDataset`."
        for path in dict.fromkeys(twice)
    )
