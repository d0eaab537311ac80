"""Reading every file of a data set, to count what it holds and to find all its faults at once."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mmengine.config import Config
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmseg_tapadl.datasets.configure import as_street_scenes, dataset_to_score, leaves, set_data_root
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.official import why_unofficial
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.datasets.transforms import LoadCheckedLabel
from mmseg_tapadl.errors import InputError


@dataclass
class Survey:
    """`pixels` and `images` count, per class and lastly for ignored pixels, how often it occurs."""

    samples: Samples
    pixels: np.ndarray
    images: np.ndarray
    conditions: Counter
    unofficial: str | None = "some of its files have faults"
    sizes: Counter = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


def datasets_of(cfg: Config, root: str | None, splits: Sequence[str] | None, only_present: bool) -> list[dict]:
    """Each data set that a config reads, once. With `only_present`, a training split that is absent is left out."""
    if splits:
        found = [leaf for split in splits for leaf in leaves(dataset_to_score(cfg, root, split))]
        return [dict(leaf, labelled=False) if _is_hidden_test(leaf) else leaf for leaf in found]
    cfg = copy.deepcopy(cfg)
    set_data_root(cfg, root)
    datasets = {}
    for loader in filter(None, (cfg.get(f"{name}_dataloader") for name in ("train", "val", "test"))):
        own = loader["dataset"]
        acdc = [as_street_scenes(own, "acdc", own["acdc_root"])] if own.get("acdc_root") else []
        for leaf in [*leaves(own), *acdc]:
            datasets[repr(sorted((key, value) for key, value in leaf.items() if key != "pipeline"))] = leaf
    if not datasets:
        raise InputError("The config has no data loader, so there is nothing to check.")
    return [leaf for leaf in datasets.values() if not (only_present and _lacks_training_split(leaf))]


def survey(dataset: dict, workers: int) -> Survey:
    samples = Samples(dataset, labelled=dataset.get("labelled", True))
    pixels = np.zeros(len(samples.classes) + 1, np.int64)
    conditions = Counter(info["condition"] or "unknown" for info in samples.infos if "condition" in info)
    found = Survey(samples, pixels, pixels.copy(), conditions)
    loader = DataLoader(_Reader(samples), collate_fn=list, num_workers=workers)
    for (outcome,) in tqdm(loader, desc=samples.split, unit="image", mininterval=2, delay=2, leave=False):
        if isinstance(outcome, str):
            found.faults.append(outcome)
        else:
            found.sizes[outcome[0]] += 1
            found.pixels += outcome[1]
            found.images += outcome[1] > 0
    if found.pixels[-1] and not found.pixels[:-1].any():
        found.faults.append(
            f"Every pixel of the {samples.split} labels in {samples.root} is ignored. Write them again."
        )
    if not found.faults:
        found.unofficial = why_unofficial(samples.kind, samples.split, samples.infos, samples.classes)
    return found


def class_count_fault(cfg: Config, samples: Samples) -> list[str]:
    head = (cfg.get("model") or {}).get("decode_head")
    count = head.get("num_classes") if isinstance(head, dict) else None
    if count in (None, len(samples.classes)):
        return []
    return [f"`model.decode_head.num_classes` is {count}, but the data set has {len(samples.classes)}. Change one."]


class _Reader(Dataset):
    """Item i is an image's (width, height) and pixels per class, or its fault."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[tuple[int, int], np.ndarray] | str:
        count = len(self.samples.classes)
        try:
            state = self.samples.photo(index)
            label = LoadCheckedLabel(count)(state)["gt_seg_map"] if "seg_map_path" in state else np.zeros(0, np.uint8)
        except InputError as error:
            return str(error)
        return state["img"].shape[1::-1], np.bincount(label.ravel(), minlength=IGNORE + 1)[[*range(count), IGNORE]]


def _is_hidden_test(dataset: dict) -> bool:
    return dataset.get("split") == "test" and dataset["type"] in ("CityscapesFolders", "ACDCFolders")


def _lacks_training_split(dataset: dict) -> bool:
    root = Path(dataset["data_root"])
    return dataset["split"] == "train" and not any(matches(root, "*/" * depth + "train") for depth in range(5))
