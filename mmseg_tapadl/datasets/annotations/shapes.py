"""Labels that are shapes in a JSON file. They are drawn when they are needed, so nothing is converted or stored."""

import hashlib
import marshal
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_tapadl.datasets.annotations.drawing import Patch, Size
from mmseg_tapadl.datasets.annotations.export import Content, Rules
from mmseg_tapadl.datasets.images import IGNORE, check_size, photo_size
from mmseg_tapadl.datasets.labels import LabelSource
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError

MALFORMED = (AttributeError, IndexError, KeyError, OSError, OverflowError, TypeError, ValueError)  # by odd JSON


@dataclass(frozen=True)
class Shapes(Content):
    """One image's shapes, in the order of their file.

    Args:
        size: as the file states it, if it does.
        outlines: each from `pack`, and what `draw` takes. `drawing.py` has one for each format.
        overlap: the format's own rule.
        boxes: the places of the shapes that are only a bounding box.
    """

    photo: str
    size: Size | None
    names: Sequence[str]
    outlines: Sequence[bytes]
    draw: Callable[[Iterable[Any], Size], Iterable[Patch]]
    overlap: str
    boxes: Sequence[int] = ()

    def reading(self, label: Path, rules: Rules) -> dict[str, Any]:
        where = f"{label}, for {Path(self.photo).name},"
        classes = [rules.number(name, where) for name in self.names]
        for place in self.boxes:
            if rules.boxes is None and classes[place] != IGNORE:
                raise InputError(
                    f"{where} has a box of {self.names[place]} without an outline. Say what such a box means: "
                    "`--boxes fill` or `--boxes ignore` in `init`, which is `boxes` in the config."
                )
            if rules.boxes == "ignore":
                classes[place] = IGNORE
        return dict(label_source=Drawing(self, classes, rules.background, rules.overlap or self.overlap))


@dataclass(frozen=True)
class Drawing(LabelSource):
    shapes: Shapes
    classes: Sequence[int]
    background: int
    overlap: str

    def values(self, path: str | Path) -> np.ndarray:
        size = self.shapes.size or photo_size(self.shapes.photo)
        check_size(*size, f"{self.shapes.photo}, according to {path},")
        label = np.full(size[::-1], self.background, np.uint8)
        outside = np.zeros(label.shape, np.int32)  # how many pixels lie outside the shape that holds each so far
        patches = self.shapes.draw(map(marshal.loads, self.shapes.outlines), size)
        try:
            for patch, number in zip(patches, self.classes, strict=True):
                wins = patch.mask
                if self.overlap == "smaller":
                    rest = label.size - np.count_nonzero(wins)
                    wins = wins & (outside[patch.box] <= rest)
                    outside[patch.box][wins] = rest
                label[patch.box][wins] = number
        except MALFORMED as error:
            raise InputError(
                f"{path} has a shape for {Path(self.shapes.photo).name} that cannot be drawn ({error}). "
                "Correct it in the labelling tool, and export again."
            ) from None
        return label

    def identity(self, path: str | Path) -> str:
        outlines = hashlib.sha256(b"".join(self.shapes.outlines)).hexdigest()
        return digest([outlines, self.shapes.size, self.classes, self.background, self.overlap])


def pack(outline: Any) -> bytes:
    """A third of the memory of a list of floats, and one object where forked workers would copy hundreds."""
    return marshal.dumps(outline, 2)  # later versions give other bytes for equal values


def stated_size(width: Any, height: Any) -> Size | None:
    return (int(width), int(height)) if width and height else None
