"""The config's own test set, as it is and corrupted on the fly."""

import copy
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import DATASETS
from torch import Tensor

from mmseg_tapadl.benchmarks import corruption_grid
from mmseg_tapadl.benchmarks.base import Benchmark, Records
from mmseg_tapadl.benchmarks.classification.base import SECONDARY, Classification, after_geometry, odd_name, pixel_hash
from mmseg_tapadl.benchmarks.corruption_grid import CorruptedOnTheFly, CorruptionOptions
from mmseg_tapadl.benchmarks.iou import percent
from mmseg_tapadl.benchmarks.result import Breakdown, Result, labelled
from mmseg_tapadl.config import type_name
from mmseg_tapadl.corruptions import PROTOCOLS, choose_sets, protocol_mean
from mmseg_tapadl.corruptions.protocols import corruption_means
from mmseg_tapadl.datasets.cifar import find_cifar
from mmseg_tapadl.datasets.class_folders import folder_labels
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.search import nfc
from mmseg_tapadl.errors import InputError

_TITLES = dict(
    ImageNetFolders="ImageNet", ClassFolders="Own folders", CustomDataset="Own folders", OxfordPetSpecies="Oxford Pets"
)
_ARCHIVES = {"cifar10": 10_000, "cifar100": 10_000}  # MMPretrain checks these against the official checksums


class OneSet(Classification):
    """A benchmark whose score is the accuracy on its only set."""

    def summarise(self, records: Records) -> Result:
        (name,) = self.sets
        result = self.new_result(records, f", {self.split}" if name == "clean" else "")
        result.scores = labelled(dict(top1=self.resampled(records, "right")[name]))
        result.secondary = labelled({key: result.sets[name][key] for key in SECONDARY})
        labels = self.labels[self.indices]
        accuracy = percent(np.bincount(labels, records(name)["right"]), np.bincount(labels))
        names = list(self.classes) or [str(label) for label in range(len(accuracy))]
        if len(set(names)) < len(names):
            names = [f"{own} ({label})" for label, own in enumerate(names)]
        result.details["accuracy"] = {names[label]: float(accuracy[label]) for label in np.unique(labels)}
        present(result, {})
        return result


class Clean(OneSet):
    """The config's test set."""

    def __init__(self, cfg: Config, options: Benchmark.Options) -> None:
        super().__init__(cfg, options)
        first, *others = leaves(dataset_to_score(cfg, options.data_root, options.split))
        if others:
            raise InputError("The config's test set joins several data sets. Score one at a time.")
        find_cifar(first)
        self.folders = list(folder_labels(first))
        self.root = os.path.abspath(first.get("data_root") or ".")
        dataset = _build(first, self.root)
        infos = [dataset.get_data_info(index) for index in range(len(dataset))]
        labels = [info.get("gt_label") for info in infos]
        if not labels or not all(isinstance(label, Integral) and int(label) >= 0 for label in labels):
            raise InputError(f"Scoring needs one label for each image in {self.root}. Choose a split with labels.")
        self.sources = [info["img"] if "img" in info else os.fspath(info["img_path"]) for info in infos]
        files = Counter(os.path.normpath(source) for source in self.sources if isinstance(source, str))
        refuse(f"The data set lists {file} twice. Remove one from its list." for file, n in files.items() if n > 1)
        self.classes = [nfc(str(name)) for name in dataset.metainfo.get("classes") or ()]
        self.title = _TITLES.get(type_name(first), type_name(first))
        self.kind = self.title.lower()
        self.split = os.path.basename(first.get("split") or "test")
        self.incomplete = (
            first.get("indices") is not None
            or getattr(dataset, "incomplete", False)
            or (self.kind == "imagenet" and len(set(labels)) < len(self.classes))
        )
        self.bit_depth = options.bit_depth or first.get("bit_depth")
        self.use(["clean"], labels, first.get("pipeline", []))

    def source(self, name: str, index: int) -> str | np.ndarray:
        return self.sources[index]

    def why_unofficial(self) -> str | None:
        if _ARCHIVES.get(self.kind) == len(self.labels):
            return None
        return super().why_unofficial() or odd_name(map(str, self.sources))


class Corrupted(CorruptedOnTheFly, Clean):
    """The config's test set as the sets `clean` and `<corruption>/<severity>`. That is never ImageNet-C's pixels.

    An image is corrupted after the pipeline has resized and cropped it, as the severities are made for 224 × 224.
    """

    @dataclass(frozen=True)
    class Options(CorruptionOptions, Clean.Options):
        pass

    def __init__(self, cfg: Config, options: Options) -> None:
        protocol = options.protocol or "imagenet-c"
        chosen = choose_sets(protocol, options.corruptions, options.severities)
        super().__init__(cfg, options)
        self.incomplete |= chosen != PROTOCOLS[protocol]
        self.use_corruptions(options, chosen, self.indices, "rgb")
        self.settings["protocol"] = "common" if protocol == "imagenet-c" else protocol  # as the pixels differ
        self._stamps = ""  # of every set, as all read the same files
        self._cut = after_geometry(self.steps)
        self._last: tuple[int, dict] | None = None  # an image's index, and its state before the corruption

    def stamps(self, name: str) -> str:
        self._stamps = self._stamps or super().stamps(name)
        return self._stamps

    def inputs(self, name: str, index: int) -> Tensor:
        if name == "clean":
            return super().inputs(name, index)
        if self._last is None or self._last[0] != index:
            self._last = index, Compose(self.steps[: self._cut])(self.state(name, index))
        source, image = self.source(name, index), self._last[1].get("img")
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise InputError("Corruptions need an 8-bit colour image after the test pipeline's last resize or crop.")
        # Files are decoded as BGR, but the archives that MMPretrain keeps in memory, such as CIFAR's, are RGB.
        key, bgr = (source, np.s_[:]) if isinstance(source, str) else (pixel_hash(source), np.s_[::-1])
        image = self.corrupt(name, key, image[..., bgr])[..., bgr]
        return self.transform(dict(self._last[1], img=np.ascontiguousarray(image)), self.steps[self._cut :])[None]

    def summarise(self, records: Records) -> Result:
        protocol = self.settings["protocol"]
        result = self.new_result(records, f", {self.split}, corrupted on the fly ({protocol} protocol)")
        result.settings["generated"] = True
        by_set = self.resampled(records, "right")
        clean, mean = by_set.pop("clean"), protocol_mean(by_set)
        rows = corruption_grid.by_corruption(result, self.chosen, "top1", self.mean_scores)
        result.scores = labelled(dict(top1=mean, clean_top1=clean, retention=percent(mean, clean)))
        result.secondary = labelled(self.mean_scores(list(rows.values()), SECONDARY))
        corruption_grid.present(result, corruption_means(by_set))
        return result


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the table for a result's `accuracy` by class."""
    result.breakdowns.append(Breakdown("class", {"top-1": result.details["accuracy"]}))


def _build(dataset: dict, root: str) -> Any:
    try:
        return DATASETS.build(copy.deepcopy(dict(dataset, pipeline=[])))
    except InputError:
        raise
    except (OSError, AssertionError, KeyError, RuntimeError, TypeError, ValueError) as error:  # stock ones raise all
        raise InputError(f"The data set in {root} cannot be read: {error}. Check --data-root and the config.") from None
