"""A folder of masks that any program predicted, in the place of its model."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmseg_tapadl.datasets import faults, labels, search
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.description import digest, file_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.mask_index import INDEX, MaskIndex, Stamp, indexed_folder
from mmseg_tapadl.inference.prediction import Prediction
from mmseg_tapadl.inference.predictor import STRIDE, Predictor
from mmseg_tapadl.inference.views import View
from mmseg_tapadl.outputs import file_checksum

_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


def mask_files(folder: Path) -> list[Path]:
    """The mask files below a folder, or below its `masks/` if it has one, as the output of `predict` does."""
    folder = folder / "masks" if (folder / "masks").is_dir() else folder
    return [folder / name for name in search.walk(folder) if name.lower().endswith(_SUFFIXES)]


class Masks(Predictor):
    """A folder of files that hold class numbers. It can be scored, and nothing else.

    Masks of `mmseg-tapadl predict` record their classes and their images. Those of other programs have the
    `usual_classes`, and are named after their images or labels.
    """

    has_confidence = sees_pixels = compiles = False

    def __init__(self, folder: Path, usual_classes: Callable[[], str | Sequence[str]]) -> None:
        root = indexed_folder(folder)
        index = MaskIndex.read(root) if root else None
        stamps = {path: Stamp.read(path) for path in mask_files(folder)}
        if root and index:
            stamps = {path: stamp or _stamp_from(index, root, path) for path, stamp in stamps.items()}
        stamped = {tuple(stamp.classes): path for path, stamp in stamps.items() if stamp}
        if len(stamped) > 1:
            first, second, *_ = stamped.values()
            raise InputError(f"{first} and {second} were predicted with different classes. Score them apart.")
        super().__init__(nn.Identity(), next(iter(stamped), None) or usual_classes())
        if root and index and index.model and list(stamped) == [tuple(index.classes)]:
            self.adopt_record(index.model, root / INDEX)
        self.folder, self.name, self.source = folder, folder.resolve().name, str(folder)
        self._stamps = stamps
        self.made_with_tta = any(stamp.tta for stamp in stamps.values() if stamp)
        self._of_image: dict[str, Path] = {}
        self._stems_below: dict[Path, set[str]] = {}  # by folder of the data set

    def check_data(self, samples: Samples) -> None:
        """Find each image's mask: by its stamp, or else by its name. Of several, that whose folders fit best."""
        super().check_data(samples)
        by_stem, by_checksum = defaultdict(list), defaultdict(list)
        for path, stamp in self._stamps.items():
            by_stem[search.nfc(path.stem)].append(path)
            if stamp and stamp.checksum and not stamp.corrupted:
                by_checksum[stamp.checksum].append(path)
        owners: dict[Path, Path] = {}

        def match(info: dict) -> None:
            image, label = Path(info["img_path"]), Path(info["seg_map_path"])
            stems = [image.stem, image.name, *([label.stem] if label.suffix.lower() in _SUFFIXES else [])]
            named = next(filter(None, (by_stem[search.nfc(stem)] for stem in stems)), [])
            if by_checksum and (proven := by_checksum.get(file_checksum(image.resolve()) or "")):
                self._of_image[info["img_path"]] = _best([path for path in named if path in proven] or proven, info)[0]
                return
            if not named:
                raise InputError(f"{self.folder} has no mask for {image}. Add one named {image.stem}.png.")
            reasons = {path: self._why_not(path, image, label, Path(samples.root)) for path in named}
            if all(reasons.values()):
                raise InputError(
                    f"{named[0]} is the mask of another image than {image}: {reasons[named[0]]}. "
                    "Predict masks for the images that are scored."
                )
            best = _best([path for path in named if not reasons[path]], info)
            if best[1:] or owners.setdefault(best[0], image) != image:
                raise InputError(
                    f"{best[0]} may or may not be the mask of {image}. Give the masks the images' subfolders."
                )
            self._of_image[info["img_path"]] = best[0]

        faults.refuse_each(samples.infos, match)

    def seen(self, files: Sequence[str]) -> dict[str, list[str]]:
        """As the record lists them, or as the masks' stamps do, since a copy of the masks has no record."""
        found = defaultdict(set, {role: set(own) for role, own in super().seen(files).items()})
        for file in files:
            if file in self._of_image and (stamp := self._stamps[self._of_image[file]]):
                for role in stamp.seen:
                    found[role].add(file)
        return {role: sorted(own) for role, own in found.items()}

    def _why_not(self, mask: Path, image: Path, label: Path, data_root: Path) -> str | None:
        """Why a mask of the right name is another image's, such as `day/1.png` for `night/1.jpg`."""
        if (stamp := self._stamps[mask]) and (stamp.corrupted or stamp.checksum):
            return "it was predicted from " + ("a corrupted copy" if stamp.corrupted else "a file of other content")
        image = Path(os.path.abspath(image))
        names = {self.name, *mask.relative_to(self.folder).parent.parts} - {*image.parts, *label.parts}
        for other in (folder / name for folder in image.parents if folder.is_relative_to(data_root) for name in names):
            if other not in self._stems_below:
                self._stems_below[other] = {Path(name).stem for name in search.walk(other)}
            if image.stem in self._stems_below[other] and not mask.resolve().is_relative_to(other.resolve()):
                return f"its folder is named after {other}, which holds an image of this name"
        return None

    def run(self, images: Sequence[Sequence[View]], stride: int = STRIDE) -> list[Prediction]:
        return [Prediction(self._read(view.meta), None) for view, *_ in images]

    def logits(self, bgr: Tensor) -> Tensor:
        raise InputError(f"{self.folder} holds masks and no model, so it can only be scored.")

    def _describe(self) -> dict[str, Any]:
        files = [(path.relative_to(self.folder).as_posix(), file_hash(path)) for path in self._stamps]
        return dict(weights=digest(files), config={}, code={})

    def _read(self, meta: dict[str, Any]) -> Tensor:
        if (path := self._of_image.get(meta["img_path"])) is None:
            raise InputError(f"{self.folder} holds masks and no model, so it can only be scored.")
        values, size = labels.stored_values(path), tuple(meta["ori_shape"])
        if values.shape != size:
            raise InputError(
                f"{path} is {values.shape[1]} × {values.shape[0]}, but its image is {size[1]} × {size[0]}. "
                "Save each mask at its image's size."
            )
        if (unknown := np.setdiff1d(values, [*range(len(self.classes)), IGNORE])).size:
            raise InputError(
                f"{path} holds the value {unknown[0]}. Save class numbers from 0 to {len(self.classes) - 1}."
            )
        return torch.from_numpy(values.astype(np.uint8))


def _stamp_from(index: MaskIndex, root: Path, mask: Path) -> Stamp:
    """For a mask in the folder `root` that has no stamp of its own."""
    parts = (mask.parent.resolve() / mask.stem).parts[len(root.parts) :]
    name = "/".join(parts[1:])
    return Stamp(index.classes, index.checksums.get(name), corrupted=parts[1:2] == ("masks",) and parts[0] != "masks")


def _best(masks: Sequence[Path], info: dict) -> list[Path]:
    """Those whose folders are most like the image's."""
    likeness = [max(_likeness(path, Path(info[key])) for key in ("img_path", "name")) for path in masks]
    return [path for path, own in zip(masks, likeness, strict=True) if own == max(likeness)]


def _likeness(mask: Path, image: Path) -> int:
    """How many of their innermost folders have the same names."""
    pairs = zip(mask.parent.parts[::-1], image.parent.parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: search.nfc(pair[0]) == search.nfc(pair[1]), pairs)))
