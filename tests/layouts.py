"""Tiny data sets in the layouts that users bring. Each function returns the root that it was given.

A scene is bands of road, building, vegetation, sky and car, each in its own colour, so a small model can learn it.
"""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

SIZE = (48, 64)  # height, width
CLASSES = ("road", "building", "vegetation", "sky", "car")
# For each class, then for ignored pixels.
LABEL_IDS = np.array([7, 11, 21, 23, 26, 0], np.uint8)
TRAIN_IDS = np.array([0, 2, 8, 10, 13, 255], np.uint8)
OWN_IDS = np.array([0, 1, 2, 3, 4, 255], np.uint8)
COLOURS = np.array([[128, 64, 128], [70, 70, 70], [107, 142, 35], [70, 130, 180], [0, 0, 142], [200, 200, 200]])
_IDS = dict(labelIds=LABEL_IDS, labelTrainIds=TRAIN_IDS)


def scene(name: str, size: tuple[int, int] = SIZE) -> tuple[np.ndarray, np.ndarray]:
    """An RGB photo and its indices into the tables above, which depend only on `name`."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    cells = rng.integers(0, len(COLOURS), (3, 4))
    classes = cells[np.arange(size[0]) * 3 // size[0]][:, np.arange(size[1]) * 4 // size[1]]
    photo = COLOURS[classes] + rng.integers(-25, 26, (*size, 3))
    return photo.clip(0, 255).astype(np.uint8), classes


def save(pixels: np.ndarray, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def cityscapes(
    root: Path,
    counts: Mapping[str, int] | None = None,
    size: tuple[int, int] = SIZE,
    labels: Sequence[str] = ("labelIds",),
) -> Path:
    """`counts` gives the images per split: 4 to train on, 5 for val and 2 for test by default."""
    for split, count in (counts or dict(train=4, val=5, test=2)).items():
        for number in range(count):
            city = f"{split}{'ab'[number % 2]}"
            stem = f"{split}/{city}/{city}_000000_{number:06}"
            photo, classes = scene(stem, size)
            save(photo, root / f"leftImg8bit/{stem}_leftImg8bit.png")
            for kind in labels:
                shown = np.full_like(classes, -1) if split == "test" else classes
                save(_IDS[kind][shown], root / f"gtFine/{stem}_gtFine_{kind}.png")
    return root


def acdc(
    root: Path,
    counts: Mapping[str, int] | None = None,
    size: tuple[int, int] = SIZE,
    splits: Sequence[str] = ("train", "val", "test"),
) -> Path:
    """`counts` gives the images per condition in each split: 1, 3, 1 and 2 by default."""
    for drive, (condition, count) in enumerate((counts or dict(fog=1, night=3, rain=1, snow=2)).items()):
        for offset, split in enumerate(splits):
            for number in range(count):
                stem = f"GOPR0{drive}{offset}0/GOPR0{drive}{offset}0_frame_{number:06}"
                photo, classes = scene(stem, size)
                save(photo, root / f"rgb_anon/{condition}/{split}/{stem}_rgb_anon.png")
                save(photo, root / f"rgb_anon/{condition}/{split}_ref/{stem}_rgb_ref_anon.png")
                for kind, ids in _IDS.items() if split != "test" else ():
                    save(ids[classes], root / f"gt/{condition}/{split}/{stem}_gt_{kind}.png")
    return root


def plain(root: Path, counts: Mapping[str, int] | None = None, size: tuple[int, int] = SIZE) -> Path:
    """A user's own folders, with the five `CLASSES`."""
    for split, count in (counts or dict(train=4, val=3)).items():
        for number in range(count):
            photo, classes = scene(f"{split}{number}", size)
            save(photo, root / f"images/{split}/{number}.jpg")
            save(OWN_IDS[classes], root / f"annotations/{split}/{number}.png")
    return root
