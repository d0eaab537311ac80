"""What all our data sets share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset

from mmseg_tapadl.datasets.transforms import with_checked_loading
from mmseg_tapadl.errors import InputError


class CheckedDataset(BaseSegDataset):
    """A data set that is given a root and a split, finds its own files and checks each as it is read.

    Subclasses list the files in `find_images`. With `labelled=False` no label is sought or loaded.
    """

    def __init__(
        self, data_root: str, split: str = "val", pipeline: Sequence = (), labelled: bool = True, **kwargs: Any
    ) -> None:
        name = type(self).__name__
        for key in ("data_prefix", "ann_file", "img_suffix", "seg_map_suffix"):
            if key in kwargs:
                raise InputError(f"{name} finds its own files. Remove `{key}` from the config, and set `split`.")
        classes = self._load_metainfo(kwargs.get("metainfo")).get("classes")
        if not classes or isinstance(classes, str) or len(classes) > 255:
            raise InputError(f"{name} needs 1 to 255 class names: set its `metainfo=dict(classes=[...])`.")
        self.split = split
        self.labelled = labelled
        pipeline = with_checked_loading(pipeline, len(classes) if labelled else None)
        super().__init__(data_root=str(data_root), pipeline=pipeline, **kwargs)

    def find_images(self) -> list[dict]:
        """Per image `img_path`, `name` and, if labelled, `seg_map_path` and any `label_table` (see `read_label`)."""
        raise NotImplementedError

    def load_data_list(self) -> list[dict]:
        shared = dict(label_map=self.label_map, reduce_zero_label=self.reduce_zero_label)
        return [dict(info, **shared, seg_fields=[]) for info in self.find_images()]


def refuse_if_empty(photos: Sequence | dict, pattern: Path) -> None:
    if not photos:
        raise InputError(f"No photo matches {pattern}. Check --data-root and the data set's `split`.")


def refuse_orphans(labels: Iterable[Path]) -> None:
    """A label without a photo means that a photo was lost, and the score would silently be another set's."""
    for label in labels:
        raise InputError(f"The photo that belongs to {label} is missing. Restore it, or remove that label too.")
