"""Choosing frames that are hard and unlike each other, and writing them with pre-labels."""

import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from mmseg_tapadl.datasets.annotations.writing import WRITERS, Labelled
from mmseg_tapadl.datasets.images import opened
from mmseg_tapadl.workflows.survey.agreement import Pair, Stretches


def choose(stretches: Stretches, count: int) -> list[int]:
    """The numbers of up to `count` stretches, whose hardest frames are the choice.

    Each next frame has the highest product of its share of disagreeing pixels and its distance from the nearest frame
    that is chosen already, in looks or in time.
    """
    disagreement, looks = map(
        np.array, zip(*((100 - own["lowest"], own["thumbnail"]) for own in stretches), strict=True)
    )
    numbers, distance = np.arange(len(stretches)), np.ones(len(stretches))
    chosen: list[int] = []
    for _ in range(min(count, len(stretches))):
        worth = (disagreement + 1e-3) * distance
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        apart = np.abs(numbers - best) * count / len(stretches)  # 1 at the distance of evenly spaced frames
        distance = np.minimum(distance, np.minimum(1 - looks @ looks[best], apart).clip(0))
    return chosen


def write_picks(stretches: Stretches, count: int, pair: Pair, by_teacher: bool, format: str, folder: Path) -> int:
    """Write the chosen frames and their pre-labels into the empty `folder`, and return how many they are."""
    footage = stretches.footage
    places = {int(own["places"][own["hardest"]]) for own in map(stretches.__getitem__, choose(stretches, count))}
    writer, taken = WRITERS[format](folder, pair.model.classes, pair.model.palette), set()
    for frame in footage.frames(places):
        (file, number), pixels = footage.source(frame.place), frame.pixels()
        stem = re.sub(r"[^\w-]+", "_", str(Path(footage.name(file)).with_suffix("")))[-100:]
        stem += "" if number is None else f"_{number:06}"
        while stem.casefold() in taken:
            stem += "_"
        taken.add(stem.casefold())
        as_it_is = number is None and _shows(file, pixels)  # a copy keeps the hash by which a model knows an image
        image = writer.images / (stem + (file.suffix.lower() if as_it_is else ".png"))
        image.parent.mkdir(parents=True, exist_ok=True)
        if as_it_is:
            shutil.copyfile(file, image)
        else:
            Image.fromarray(pixels).save(image)
        writer.add(Labelled(image, (pair.reference if by_teacher else pair.own)(pixels, str(file))))
    writer.close()
    return len(places)


def _shows(file: Path, pixels: np.ndarray) -> bool:
    """Whether any tool shows the file as these pixels: it is plain RGB, and has no turn in its EXIF tags."""
    with opened(file) as image:
        plain = image.format in ("JPEG", "PNG") and image.mode == "RGB" and image.getexif().get(0x0112, 1) == 1
        return plain and np.abs(np.asarray(image, np.int16) - pixels).mean() < 1
