"""Writing evenly spaced frames with pre-labels. Choosing the hardest ones instead gained nothing in docs/results.md."""

import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from mmseg_tapadl.datasets.annotations.writing import WRITERS, Labelled
from mmseg_tapadl.datasets.images import opened
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.workflows.survey.agreement import Pair
from mmseg_tapadl.workflows.survey.frames import Footage


def write_picks(footage: Footage, count: int, pair: Pair, by_teacher: bool, format: str, folder: Path) -> int:
    """Write up to `count` frames and their pre-labels into the empty `folder`, and return how many they are."""
    places = set(evenly_spaced(len(footage), count))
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
