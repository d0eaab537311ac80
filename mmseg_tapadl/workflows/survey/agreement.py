"""Counting where a model agrees with a reference: its teacher, or else its own mask of the mirror image.

The footage is cut into stretches of consecutive frames. Each is saved as soon as it is finished, with every frame's
counts and the pictures of its hardest one. So a killed survey continues, and its memory does not grow.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from mmseg_tapadl.benchmarks.iou import confusion, counts_of, pixel_accuracy
from mmseg_tapadl.config import scope_of
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import samples_of
from mmseg_tapadl.datasets.similarity import thumbnail
from mmseg_tapadl.description import digest
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.pictures import thumbnails
from mmseg_tapadl.pseudo_labels.teacher import Labeller
from mmseg_tapadl.workflows.survey.frames import Footage, Frame

_FEWEST_STRETCHES = 200  # unless there are fewer frames
_LONGEST_STRETCH = 100
_VALIDATION_IMAGES = 50
Stretch = dict[str, Any]


class Pair:
    """A model and its reference. Masks are in the model's classes, and a class that only the teacher has is ignored."""

    def __init__(self, model: Predictor, teacher: Predictor | None) -> None:
        self.model, self.teacher = model, teacher
        self._labeller = Labeller(teacher, model.classes, 0) if teacher else None

    def own(self, pixels: np.ndarray, name: str) -> np.ndarray:
        return _segment(self.model, pixels, name)

    def reference(self, pixels: np.ndarray, name: str) -> np.ndarray:
        if self._labeller is None:
            return np.ascontiguousarray(self.own(pixels[:, ::-1], name)[:, ::-1])
        return self._labeller.translate(_segment(self._labeller.teacher, pixels, name))

    def counts(self, mask: np.ndarray, truth: np.ndarray, name: str) -> np.ndarray:
        """(3, classes), as `counts_of` gives them."""
        return counts_of(confusion(torch.from_numpy(mask), torch.from_numpy(truth), len(self.model.classes), name))


class Stretches:
    """The saved stretches of some footage. Each iteration reads them from `folder` again."""

    def __init__(self, footage: Footage, folder: Path) -> None:
        self.footage, self.folder = footage, folder
        self.length = min(max(1, len(footage) // _FEWEST_STRETCHES), _LONGEST_STRETCH)

    def __len__(self) -> int:
        return math.ceil(len(self.footage) / self.length)

    def __getitem__(self, number: int) -> Stretch:
        with np.load(self._path(number)) as saved:
            return dict(saved)

    def __iter__(self) -> Iterator[Stretch]:
        return map(self.__getitem__, range(len(self)))

    def complete(self, pair: Pair) -> None:
        """Work out those that are not saved yet."""
        total, first = len(self.footage), next((n for n in range(len(self)) if not self._path(n).exists()), len(self))
        start = min(total, first * self.length)
        frames = self.footage.frames(range(start, total))
        shown = tqdm(frames, "survey", total, initial=start, unit="frame", mininterval=2)
        for number, own in groupby(shown, lambda frame: frame.place // self.length):
            _save(self._path(number), self._count(pair, own))

    def _count(self, pair: Pair, frames: Iterable[Frame]) -> Stretch:
        rows, lowest = [], math.inf
        for frame in frames:
            pixels, name = frame.pixels(), str(self.footage.source(frame.place)[0])
            mask, reference = pair.own(pixels, name), pair.reference(pixels, name)
            counts = pair.counts(mask, reference, name)
            rows.append((frame.place, frame.seconds, counts))
            if (agreement := float(np.nan_to_num(pixel_accuracy(counts), nan=100))) < lowest:
                lowest, hardest = agreement, (len(rows) - 1, pixels, reference, mask)
        row, pixels, reference, mask = hardest
        pictures = thumbnails(pixels[..., ::-1], reference, mask, pair.model.palette)
        found: Stretch = dict(zip(("places", "seconds", "counts"), map(np.array, zip(*rows, strict=True)), strict=True))
        found |= {key: np.bytes_(address) for key, address in pictures.items()}
        return dict(found, hardest=row, lowest=lowest, thumbnail=thumbnail(pixels))

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.npz"


def on_validation(pair: Pair, folder: Path) -> dict[str, np.ndarray]:
    """By condition of the validation set, if the model's config names one: (3, 3, classes) summed counts.

    They are those of the model against the reference, of the model against the labels, and of the reference against
    the labels.
    """
    cfg = pair.model.cfg
    if not cfg or not cfg.get("val_dataloader"):
        return {}
    with scope_of(cfg):
        samples = samples_of(cfg.val_dataloader, _VALIDATION_IMAGES)
    pair.model.check_data(samples)
    path = folder / f"validation_{digest([samples.photos_hash, samples.labels_hash])[:16]}.npz"
    if not path.exists():
        rows = []
        for index, info in enumerate(tqdm(samples.infos, "validation images", leave=False, mininterval=2)):
            pixels, name = np.ascontiguousarray(samples.photo(index)["img"][..., ::-1], np.uint8), info["img_path"]
            mask, reference = pair.own(pixels, name), pair.reference(pixels, name)
            label = load_label(info, len(samples.classes))
            known = np.where(reference < len(samples.classes), label, reference)
            rows.append([pair.counts(*two, name) for two in ((mask, reference), (mask, label), (reference, known))])
        _save(path, dict(counts=np.array(rows)))
    with np.load(path) as saved:
        counts = saved["counts"]
    return {
        name: counts[indices].sum(0) for name, indices in (samples.conditions or {"": [*range(len(counts))]}).items()
    }


def _segment(model: Predictor, pixels: np.ndarray, name: str) -> np.ndarray:
    return model.run([model.prepare(pixels, name)[1]])[0].mask.cpu().numpy()


def _save(path: Path, arrays: Stretch) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)
