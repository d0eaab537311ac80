"""The file beside a config that records which images are for training and which are held out for validation."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmseg_tapadl.datasets.annotations.export import Item
from mmseg_tapadl.datasets.annotations.json_files import stamp
from mmseg_tapadl.datasets.similarity import nearest, thumbnail
from mmseg_tapadl.description import digest, short_hash
from mmseg_tapadl.files import versioned_json, write_json

LEFT_OUT = "left out"
_SIDES = ("train", LEFT_OUT, "val", "test")  # of two equal files on different sides, a third goes with the later
_VERSION = 1
_CURE = (
    "It records the config's validation images, and belongs beside the config. Restore it, or delete it and run "
    "`mmseg-tapadl init` again, which may hold out other images."
)


class Entry(NamedTuple):
    side: str
    size: int  # of the image's file, in bytes
    hash: str


@dataclass(frozen=True)
class SplitRecord:
    """Every image that `init` saw, so that one which was added later can be told from them.

    Args:
        images: by `<the export's own split>/<name>`.
        folder: the folders that only wrapped the export. They become part of the names once another lies beside them.
        share: what was asked for, or 0 if no image is held out.
        similar: the similarity to a held-out image from which an added one is held out too.
    """

    images: dict[str, Entry]
    folder: str
    share: float
    similar: float

    @classmethod
    def of(
        cls, items: Sequence[Item], sides: Sequence[str], folder: str, share: float, similar: float
    ) -> "SplitRecord":
        images = {
            _key(item): Entry(str(side), stamp(item.photo)[0], short_hash(item.photo))
            for item, side in zip(items, sides, strict=True)
        }
        return cls(images, folder, share, similar)

    @classmethod
    def read(cls, path: str | Path) -> "SplitRecord":
        with versioned_json(path, _VERSION, _CURE) as content:
            images = {}
            for side in _SIDES:
                for key, text in content[side].items():
                    size, own_hash = text.split()
                    images[key] = Entry(side, int(size), own_hash)
            return cls(images, str(content["folder"]), float(content["share"]), float(content["similar"]))

    def write(self, path: Path) -> None:
        sides = {
            side: {key: f"{entry.size} {entry.hash}" for key, entry in self.images.items() if entry.side == side}
            for side in reversed(_SIDES)
        }
        write_json(path, dict(version=_VERSION, folder=self.folder, share=self.share, similar=self.similar, **sides))

    def recorded_sides(self, items: Sequence[Item], folder: str) -> list[str | None]:
        """Each image's side, found by its name or, if it was renamed or replaced, by its bytes. None for a new one."""
        whole = {key.replace("/", f"/{self.folder}", 1): entry for key, entry in self.images.items()}
        stems = {posixpath.splitext(key)[0]: entry for key, entry in whole.items()}
        ranked = sorted(self.images.values(), key=lambda entry: _SIDES.index(entry.side))
        by_hash = {entry.hash: entry for entry in ranked}
        by_size = Counter(size for size, _ in {(entry.size, entry.side) for entry in ranked})
        sides: list[str | None] = []
        for item in items:
            key = _key(item, folder)
            entry = whole.get(key) or self.images.get(_key(item)) or stems.get(posixpath.splitext(key)[0])
            if entry is None and item.split in ("val", "test"):  # the user has put it there
                sides.append(item.split)
                continue
            # The size vouches for a name unless an image of another side has it too, as uncompressed ones do.
            if entry is None or entry.size != stamp(item.photo)[0] or by_size[entry.size] > 1:
                own_hash = short_hash(item.photo)
                entry = entry if entry and entry.hash == own_hash else by_hash.get(own_hash, entry)
            sides.append(entry and entry.side)
        return sides

    def sides(self, items: Sequence[Item], folder: str, bit_depth: int | None) -> list[str]:
        """A new image is for training, unless it is like a validation image, or of a held-out folder or video.

        A training image is left out once the user has put a copy of it among the validation or test images.
        """
        recorded = self.recorded_sides(items, folder)
        sides = [side or "train" for side in recorded]
        known = {entry.hash for entry in self.images.values() if entry.side == "train"}
        sizes = {entry.size for entry in self.images.values() if entry.side == "train"}
        scored = (item.photo for item, side in zip(items, recorded, strict=True) if side in ("val", "test"))
        if copied := known.intersection(short_hash(path) for path in scored if stamp(path)[0] in sizes):
            for index, item in enumerate(items):
                if sides[index] == "train" and short_hash(item.photo) in copied:
                    sides[index] = LEFT_OUT
        new = [index for index, side in enumerate(recorded) if side is None]
        held = [index for index, side in enumerate(recorded) if side == "val"]
        if new and held:
            groups = defaultdict(list)
            for item, side in zip(items, recorded, strict=True):
                for start in _starts(item.name) if side and item.split not in ("val", "test") else ():
                    groups[start].append(side)
            whole = {start for start, own in groups.items() if own[1:] and set(own) == {"val"}}
            thumbs = [np.array([image_thumbnail(items[n].photo, bit_depth) for n in own]) for own in (new, held)]
            for index, similarity in zip(new, nearest(*thumbs)[1], strict=True):
                if similarity >= self.similar or not whole.isdisjoint(_starts(items[index].name)):
                    sides[index] = "val" if self.share else LEFT_OUT
        return sides


def inline_holdouts(config: Any) -> None:
    """Replace each `holdout_file` in a config by `holdout_marks`, in place, so that a checkpoint needs no such file.

    These are a hash for each image that is not for training, by split. They give away no name.
    """
    if isinstance(config, dict):
        if path := config.pop("holdout_file", None):
            marks = defaultdict(list)
            for key, entry in SplitRecord.read(os.path.expanduser(path)).images.items():
                if entry.side != "train":
                    marks[entry.side].append(_mark(key, entry.hash))
            config["holdout_marks"] = {side: " ".join(own) for side, own in marks.items()}
        config = list(config.values())
    for inner in config if isinstance(config, list | tuple) else ():
        inline_holdouts(inner)


def marked_sides(items: Sequence[Item], marks: Mapping[str, str]) -> list[str]:
    """Each image's side by `holdout_marks`, or else the export's own."""
    sides = {mark: side for side, own in marks.items() for mark in own.split()}
    return [sides.get(_mark(_key(item), short_hash(item.photo)), item.split or "train") for item in items]


def image_thumbnail(path: Path, bit_depth: int | None) -> np.ndarray:
    return _thumbnail(path, bit_depth, stamp(path))


def _starts(name: str) -> list[str]:
    """What a name has before each of its numbers, and each of its folders."""
    return [name[: found.start()] for found in re.finditer(r"(?<=/)|(?<=\D)\d", name)]


def _mark(key: str, own_hash: str) -> str:
    return digest([key.partition("/")[0], posixpath.basename(key), own_hash])[:12]


def _key(item: Item, folder: str = "") -> str:
    return f"{item.split}/{folder}{item.name}"


@cache
def _thumbnail(path: Path, bit_depth: int | None, _stamp: tuple) -> np.ndarray:
    return thumbnail(path, bit_depth)
