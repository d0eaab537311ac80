"""The one way from a label file to classes: a `LabelSource` gives values, and a table gives each value's class."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mmseg_tapadl.datasets.images import IGNORE, has_deep_channels, opened, upright
from mmseg_tapadl.description import digest, file_hash
from mmseg_tapadl.errors import InputError

Colour = tuple[int, ...]
_LOSSLESS = ("PNG", "BMP", "GIF", "PPM", "TGA", "TIFF", "WEBP")


class LabelSource(ABC):
    """How an image's label is got from its `seg_map_path`. It travels in the image's info, as `label_source`."""

    @abstractmethod
    def values(self, path: str | Path) -> np.ndarray:
        """(H, W) whole numbers. Unless the info has a `label_table`, they are classes or `IGNORE`."""

    def identity(self, path: str | Path) -> str:
        """Text that changes when `values` would."""
        return file_hash(path)


@dataclass(frozen=True)
class Numbers(LabelSource):
    """Files that hold a number for each pixel. `survey.py` chooses the settings once for a data set.

    Args:
        greys: a palette file's numbers are its grey levels, as after a PNG optimiser, and not its indices.
            None, where no palette file was seen, takes the greys of a palette that has nothing else.
        colours: the colour that each index has throughout the data set. A file that disagrees is refused.
        white: the number of a white pixel in a 1-bit file.
    """

    greys: bool | None = False
    colours: Mapping[int, Colour] | None = None
    white: int = 1

    def values(self, path: str | Path) -> np.ndarray:
        image = label_image(path)
        if image.mode == "1":
            return np.asarray(image.convert("L")) & self.white
        if image.mode == "P" and (is_grey(palette_of(image)) if self.greys is None else self.greys):
            image = image.convert("RGBA")
        elif image.mode == "P" and self.colours:
            check_palette(path, used_colours(image), self.colours)
        values = np.asarray(image)
        if values.ndim == 2:
            return values
        if image.mode not in ("LA", "PA") and (values[..., :3] != values[..., :1]).any():
            raise InputError(
                f"{path} is a colour image, but this data set's labels must hold one class number per pixel. "
                "For colour masks with a labelmap.txt, write the config with `mmseg-tapadl init`."
            )
        if image.mode.endswith("A") and np.ptp(values[..., -1]) and not np.ptp(values[..., 0]):
            raise InputError(f"{path} holds its mask only in the alpha channel. Save the class numbers as grey levels.")
        return np.ascontiguousarray(values[..., 0])

    def identity(self, path: str | Path) -> str:
        return file_hash(path) + (" greys" if self.greys else "")


@dataclass(frozen=True)
class Colours(LabelSource):
    """Files in which a pixel's (red, green, blue) stands for its class, whether they have a palette or not."""

    classes: Mapping[Colour, int]

    def values(self, path: str | Path) -> np.ndarray:
        pixels = np.asarray(label_image(path).convert("RGBA")).view("<u4")[..., 0] & 0xFFFFFF
        known = {int.from_bytes(bytes(colour), "little"): kept for colour, kept in self.classes.items()}
        keys = np.array(sorted(known), np.uint32)
        places = np.searchsorted(keys, pixels).clip(max=len(keys) - 1)
        if (unknown := pixels[keys[places] != pixels]).size:
            raise InputError(
                f"{path} holds the colour {tuple(int(unknown[0]).to_bytes(3, 'little'))}, which stands for no class. "
                "Add it to the label map, or export the masks again without smoothing."
            )
        return np.array([known[key] for key in keys.tolist()], np.uint8)[places]

    def identity(self, path: str | Path) -> str:
        return digest([file_hash(path), sorted(self.classes.items())])


def load_label(info: Mapping[str, Any], num_classes: int) -> np.ndarray:
    """(H, W) uint8 classes of one image of a data set, with `IGNORE` for the pixels that do not count."""
    label = read_label(info["seg_map_path"], label_table(info, num_classes), info.get("label_source"))
    if "gap_class" in info:
        label[thin_parts(label == info["gap_class"])] = IGNORE
    return label


def thin_parts(area: np.ndarray) -> np.ndarray:
    """The pixels of an (H, W) mask that no square within it covers, whose side is 2% of the short side, or 5."""
    side = max(5, round(0.02 * min(area.shape))) | 1
    square = np.ones((side, side), np.uint8)
    solid = cv2.morphologyEx(
        area.view(np.uint8), cv2.MORPH_OPEN, square, borderType=cv2.BORDER_CONSTANT, borderValue=[0]
    )
    return area & (solid == 0)


def pixels_by_class(label: np.ndarray, num_classes: int) -> np.ndarray:
    """(classes + 1,) counts, of which the last is that of the ignored pixels."""
    return np.bincount(label.ravel(), minlength=IGNORE + 1)[[*range(num_classes), IGNORE]]


def label_identity(info: Mapping[str, Any]) -> str:
    identity = (info.get("label_source") or Numbers()).identity(info["seg_map_path"])
    return f"{identity} gaps {info['gap_class']}" if "gap_class" in info else identity


def stored_values(path: str | Path) -> np.ndarray:
    """A file's numbers as they are stored. Those of a palette file are its indices."""
    return Numbers().values(path)


def read_label(path: str | Path, table: Mapping[int, int], source: LabelSource | None = None) -> np.ndarray:
    """(H, W) uint8 classes. `table` maps each value that the file may hold to its class, or to `IGNORE`."""
    values = (source or Numbers()).values(path)
    lookup = np.full(2**16, -1, np.int16)
    lookup[list(table)] = list(table.values())
    if values.dtype == np.uint8:
        classes = cv2.LUT(values, lookup[:256])
    else:
        whole = values.astype(np.uint16)
        classes = np.where(whole == values, lookup[whole], -1)
    if classes.min() < 0:
        found = ", ".join(map(str, np.unique(values[classes < 0])[:8].tolist()))
        raise InputError(
            f"{path} holds the label value {found}, but such a file may only hold {_ranges(table)}. Write the file "
            "again, or correct the classes in the config. The data set's `label_values` can list each class's value, "
            "and its `ignore_index` the value to ignore."
        )
    return classes.astype(np.uint8)


def class_table(count: int) -> dict[int, int]:
    """The table for files that hold the classes themselves."""
    return {value: value for value in (*range(count), IGNORE)}


def label_table(info: Mapping[str, Any], num_classes: int) -> dict[int, int]:
    """Stored value -> class, after the data set's `reduce_zero_label`, `label_map` and `ignore_index`."""
    renumber, ignored = info.get("label_map") or {}, info.get("ignore_index", IGNORE)
    table = dict(info.get("label_table") or class_table(len(renumber) or num_classes))
    if ignored != IGNORE and ignored in range(2**16 - bool(info.get("reduce_zero_label"))):
        table.setdefault(ignored, IGNORE)
    if info.get("reduce_zero_label"):
        table = {0: IGNORE, IGNORE: IGNORE} | {value + 1: kept for value, kept in table.items() if value != IGNORE}
    table = {value: renumber.get(kept, kept) for value, kept in table.items()}
    return {value: IGNORE if kept == ignored else kept for value, kept in table.items()}


def label_image(path: str | Path) -> Image.Image:
    """Decoded and upright. Refuses the kinds of file that do not give back the numbers that were put in."""
    with opened(path) as image:
        lossy = image.format not in _LOSSLESS or image.info.get("compression") in ("jpeg", "tiff_jpeg", "webp")
        if image.format == "WEBP":  # its first image chunk is `VP8L` if lossless
            lossy = re.findall(rb"VP8[ L]", Path(path).read_bytes())[:1] != [b"VP8L"]
        if lossy:
            raise InputError(
                f"{path} is a lossy {image.format}, whose compression changes class numbers. Export the labels as PNG."
            )
        if has_deep_channels(image):
            raise InputError(f"{path} has several channels of 16 bits. Save the labels with one channel.")
        return upright(image)


def palette_of(image: Image.Image) -> list[Colour]:
    flat = image.getpalette() or []
    return [tuple(flat[start : start + 3]) for start in range(0, len(flat), 3)]


def is_grey(colours: Iterable[Colour]) -> bool:
    return all(len(set(colour)) == 1 for colour in colours)


def used_colours(image: Image.Image) -> dict[int, Colour]:
    """Index -> colour, for the indices that occur in a palette image."""
    counts = image.histogram()
    return {index: colour for index, colour in enumerate(palette_of(image)) if counts[index]}


def check_palette(path: str | Path, used: Mapping[int, Colour], expected: Mapping[int, Colour]) -> None:
    for index, colour in used.items():
        if expected.get(index, colour) != colour:
            raise InputError(
                f"{path} shows index {index} as {colour}, where the rest of the data set has {expected[index]}. A PNG "
                "optimiser renumbers colours like this, and the indices are then no classes. Export the labels again, "
                'or set `label_palette="indices"` in the data set if the indices are right.'
            )


def _ranges(table: Mapping[int, int]) -> str:
    """Such as "0 to 18, 255"."""
    starts = sorted(value for value in table if value - 1 not in table)
    ends = sorted(value for value in table if value + 1 not in table)
    return ", ".join(
        str(start) if start == end else f"{start} to {end}" for start, end in zip(starts, ends, strict=True)
    )
