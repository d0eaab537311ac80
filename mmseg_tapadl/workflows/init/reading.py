"""Reading all of an export's labels through the data set that will train on them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from mmseg_tapadl.datasets.annotations import Exported
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import photo_size
from mmseg_tapadl.datasets.labels import load_label, pixels_by_class, thin_parts
from mmseg_tapadl.datasets.transforms import check_same_size
from mmseg_tapadl.devices import cores
from mmseg_tapadl.errors import InputError

Found = TypeVar("Found")


class _Quiet(Exported):
    def report_left_out(self, *_: object) -> None:
        """`init` says it among its findings."""


def infos_of(dataset: dict, classes: Sequence[str]) -> list[dict]:
    settings = {key: value for key, value in dataset.items() if key != "type"}
    return _Quiet(**settings, split="all", metainfo=dict(classes=list(classes)), serialize_data=False).data_list


def read_each(infos: Sequence[dict], read: Callable[[dict], Found]) -> list[Found]:
    """An error names the first faulty file, and counts them all."""
    faults = {}

    def attempt(index: int) -> Found | None:
        try:
            return read(infos[index])
        except InputError as error:
            faults[index] = str(error)
            return None

    with ThreadPoolExecutor(min(8, cores())) as pool:
        outcomes = pool.map(attempt, range(len(infos)))
        found = list(
            tqdm(outcomes, "reading the labels", len(infos), leave=False, unit="label", mininterval=2, delay=2)
        )
    refuse(faults[index] for index in sorted(faults))
    return [outcome for outcome in found if outcome is not None]


def count_pixels(infos: Sequence[dict], count: int, gaps: bool) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray]:
    """Each image's (width, height), and (images, classes + 1) pixel counts, of which the last are the ignored ones.

    The third result counts the pixels in the thin parts of the first class, if that holds the `gaps` between shapes.
    """

    def read(info: dict) -> tuple[tuple[int, int], np.ndarray, int]:
        size, label = photo_size(info["img_path"]), load_label(info, count)
        check_same_size(info, label.shape, size[::-1])
        return size, pixels_by_class(label, count), int(thin_parts(label == 0).sum()) if gaps else 0

    sizes, pixels, thin = zip(*read_each(infos, read), strict=True)
    return list(sizes), np.array(pixels), np.array(thin)
