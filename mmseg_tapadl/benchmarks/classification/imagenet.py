"""The ImageNet sets that lie in folders of WordNet ids, outside the config's own data set, and ImageNet-A and -R."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from mmengine import dist
from mmengine.config import Config
from torch import Tensor

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.benchmarks.classification.base import Classification, after_loading
from mmseg_tapadl.benchmarks.classification.clean import OneSet
from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.class_lists import SUFFIXES, some
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.imagenet import WNID_GLOB, WordNetClasses, synsets
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ranks import map_over_ranks

SIZE = (224, 224)  # of ImageNet-C's images and ImageNet-P's frames


class WordNetFolders(Classification):
    """A benchmark whose sets are each a folder of class folders, below `--data-root`."""

    @dataclass(frozen=True)
    class Options(Classification.Options):
        unsupported: ClassVar[Collection[str]] = (*Classification.Options.unsupported, "split", "bit_depth")

    def __init__(self, cfg: Config, options: Benchmark.Options) -> None:
        super().__init__(cfg, options)
        dataset = next(leaves(dataset_to_score(cfg)))
        own = dataset if type_name(dataset) == "ImageNetFolders" else {}
        self.wordnet = WordNetClasses(own.get("classes"), dataset.get("allow_missing", False))
        self.classes, self.test_pipeline = self.wordnet.ids, dataset.get("pipeline", [])
        if not after_loading(self.test_pipeline):
            raise InputError(f"{self.title} needs an ImageNet classifier, whose test pipeline loads image files.")
        root = Path(options.data_root or f"data/{self.kind}").expanduser()
        self.root = os.path.abspath(root / self.kind if (root / self.kind).is_dir() else root)

    def find(self, pattern: str) -> Path | None:
        """The one folder that holds a match of `pattern` and is at most two levels below the root."""
        for depth in range(3):
            holders = {path.parents[pattern.count("/")] for path in matches(Path(self.root), "*/" * depth + pattern)}
            found = {holder.resolve(): holder for holder in sorted(holders)}
            if len(found) > 1:
                raise InputError(f"{self.root} holds {some([*map(str, found.values())])}. Point --data-root at one.")
            if found:
                return found.popitem()[1]
        return None

    def nothing_found(self, pattern: str) -> InputError:
        state = "holds no such files" if os.path.isdir(self.root) else "is not a folder"
        return InputError(f"Looked for {pattern}, but {self.root} {state}. Point --data-root at {self.title}.")

    def find_each(self, names: Iterable[str], pattern: str, required: bool) -> dict[str, Path]:
        """The folders of those sets that are there. All are `required` where the user has named them."""
        names = list(names)
        parents = {name: self.find(name) for name in names}
        found = {name: parent / name for name, parent in parents.items() if parent}
        missing = [name for name in names if name not in found]
        if not found:
            raise self.nothing_found(pattern)
        if missing and required:
            raise InputError(f"{self.root} lacks {some(missing)}. Unpack them, or change --corruptions, --severities.")
        if missing and dist.is_main_process():
            print(f"{self.root} lacks {some(missing)}, so the result will be partial.", file=sys.stderr)
        return found

    def use_folders(
        self, folders: Mapping[str, Path], pipeline: Sequence, own: str = "imagenet", suffixes: tuple = SUFFIXES
    ) -> None:
        """List every set. Those with the same names share one list, which saves 400 MB on ImageNet-C."""
        first, *others = folders
        shared, labels = zip(*self.wordnet.list(folders[first], own, suffixes), strict=True)

        def own_names(name: str) -> tuple[str, ...] | None:
            files, own_labels = zip(*self.wordnet.list(folders[name], own, suffixes), strict=True)
            if own_labels != labels:
                raise InputError(
                    f"{folders[name]} and {folders[first]} must hold the same images, but differ in "
                    f"{some(set(files) ^ set(shared))}. Unpack them again."
                )
            return None if files == shared else files

        listed = [None, *map_over_ranks(own_names, others)]
        self.places, self.files = folders, {name: files or shared for name, files in zip(folders, listed, strict=True)}
        self.incomplete |= len(set(labels)) < len(self.columns or self.classes)
        self.use(folders, labels, pipeline)

    def source(self, name: str, index: int) -> str:
        return os.path.join(self.places[name], self.files[name][index])

    def unresized(self, state: dict) -> Tensor:
        """The steps after loading, for a frame that must keep its size."""
        size = np.shape(state["img"])[:2]
        inputs = self.transform(state, self.steps[after_loading(self.steps) :])
        if inputs.shape[1:] != size:
            raise InputError(f"{self.title} is never resized, but a step of the test pipeline does that. Remove it.")
        return inputs


class _TwoHundredClasses(WordNetFolders, OneSet):
    """A set on which only its own 200 classes compete."""

    def __init__(self, cfg: Config, options: Benchmark.Options) -> None:
        super().__init__(cfg, options)
        folder = self.find(WNID_GLOB)
        if folder is None:
            raise self.nothing_found("<WordNet id>/*.jpg")
        own = set(synsets(self.kind))
        self.columns = [label for label, wnid in enumerate(self.classes) if wnid in own]
        self.use_folders({self.kind: folder}, self.test_pipeline, self.kind)


class ImageNetA(_TwoHundredClasses):
    kind, title = "imagenet-a", "ImageNet-A"


class ImageNetR(_TwoHundredClasses):
    kind, title = "imagenet-r", "ImageNet-R"
