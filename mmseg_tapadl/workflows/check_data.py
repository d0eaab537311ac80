"""Reading every file of a config's data sets, for `check-data`."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from mmengine.config import Config
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmseg_tapadl.config import LOADERS
from mmseg_tapadl.datasets.configure import dataset_to_score, every_set, leaves, set_data_root
from mmseg_tapadl.datasets.labels import pixels_by_class
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.similarity import find_copies, thumbnail
from mmseg_tapadl.datasets.table import LAYOUTS, layout_of
from mmseg_tapadl.datasets.transforms import LoadCheckedLabel
from mmseg_tapadl.errors import InputError


@dataclass
class Survey:
    """`pixels` and `images` count, per class and lastly for ignored pixels, how often it occurs."""

    samples: Samples
    pixels: np.ndarray
    images: np.ndarray
    unofficial: str | None = "some of its files have faults"
    sizes: Counter = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    thumbs: dict[str, np.ndarray] = field(default_factory=dict)  # by the image's path


def datasets_of(cfg: Config, root: str | None, splits: Sequence[str] | None) -> list[dict]:
    """Each data set that a config reads, once."""
    if splits:
        found = [leaf for split in splits for leaf in leaves(dataset_to_score(cfg, root, split))]
        return [dict(leaf, labelled=False) if _is_withheld(leaf) else leaf for leaf in found]
    cfg = copy.deepcopy(cfg)
    set_data_root(cfg, root)
    datasets = {}
    for loader in filter(None, map(cfg.get, LOADERS)):
        for leaf in every_set(loader["dataset"]):
            datasets[repr(sorted((key, value) for key, value in leaf.items() if key != "pipeline"))] = leaf
    if not datasets:
        raise InputError("The config has no data loader, so there is nothing to check.")
    return list(datasets.values())


def survey(dataset: dict, workers: int) -> Survey:
    samples = Samples(dataset, labelled=dataset.get("labelled", True))
    pixels = np.zeros(len(samples.classes) + 1, np.int64)
    found = Survey(samples, pixels, pixels.copy())
    loader = DataLoader(_Reader(samples), collate_fn=list, num_workers=workers)
    outcomes = tqdm(loader, desc=samples.split, unit="image", mininterval=2, delay=2, leave=False)
    for (outcome,), info in zip(outcomes, samples.infos, strict=True):
        if isinstance(outcome, str):
            found.faults.append(outcome)
        else:
            found.sizes[outcome[0]] += 1
            found.pixels += outcome[1]
            found.images += outcome[1] > 0
            found.thumbs[info["img_path"]] = outcome[2]
    if found.pixels[-1] and not found.pixels[:-1].any():
        found.faults.append(
            f"Every pixel of the {samples.split} labels in {samples.root} is ignored. Write them again."
        )
    if not found.faults:
        found.unofficial = samples.unofficial
    return found


def shared_images(surveys: Sequence[Survey]) -> list[str]:
    """A fault for each image of which another split has a copy. A published set's splits are as they are."""
    faults = []
    own = [found for found in surveys if found.unofficial and found.samples.split != "all"]
    for first, second in combinations(own, 2):
        if first.samples.split != second.samples.split:
            these, those = list(first.thumbs), list(second.thumbs)
            thumbs = [np.array(list(found.thumbs.values())) for found in (first, second)]
            copies = find_copies(these, thumbs[0], those, thumbs[1], first.samples.infos[0].get("bit_depth"))
            faults += [
                f"{these[this]} of the split {first.samples.split} is the same image as {those[that]} of "
                f"{second.samples.split}. Remove one, or write the config with `mmseg-tapadl init --drop-shared`."
                for this, that in copies.items()
            ]
    return faults


class _Reader(Dataset):
    """Item i is an image's (width, height), pixels per class and thumbnail, or its fault."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray] | str:
        count = len(self.samples.classes)
        try:
            state = self.samples.photo(index)
            label = LoadCheckedLabel(count)(state)["gt_seg_map"] if "seg_map_path" in state else np.zeros(0, np.uint8)
        except InputError as error:
            return str(error)
        pixels = np.atleast_3d(state["img"])
        rgb = pixels[..., [2, 1, 0] if pixels.shape[2] > 2 else [0, 0, 0]].astype(np.uint8, order="C")
        return pixels.shape[1::-1], pixels_by_class(label, count), thumbnail(rgb)


def _is_withheld(dataset: dict) -> bool:
    name = layout_of(dataset)
    return dataset.get("split") == "test" and name in LAYOUTS and LAYOUTS[name].withheld
