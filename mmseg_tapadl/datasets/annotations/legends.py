"""The files that say which colour or number in a mask stands for which class."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmseg_tapadl.datasets.annotations.export import Content, Rules, clean
from mmseg_tapadl.datasets.images import IGNORE, opened
from mmseg_tapadl.datasets.labels import Colour, Colours
from mmseg_tapadl.datasets.search import read_lines
from mmseg_tapadl.errors import InputError

TABLES = ("labelmap.txt", "_classes.csv", "class_dict.csv")
_COLOURED = re.compile(r"(.+):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(?::[^:]*){0,2}")
VOC_BORDER = (224, 224, 192)


@dataclass(frozen=True)
class Legend(Content):
    """The numbers or colours of the masks, and their `names` in the file at `path`."""

    path: Path
    keys: Sequence[int | Colour]
    names: Sequence[str]
    colours: Mapping[str, Colour | None]  # to show each name in
    by_line: bool = False  # the file gives no numbers, so they are those of its lines

    def reading(self, label: Path, rules: Rules) -> dict[str, Any]:
        classes = {key: rules.number(name, self.path) for key, name in zip(self.keys, self.names, strict=True)}
        if isinstance(next(iter(classes)), tuple):
            classes = {VOC_BORDER: IGNORE} | classes
            if "background" not in self.colours:
                classes.setdefault((0, 0, 0), rules.background)
        return table_reading(classes)


def table_reading(classes: Mapping[Any, int]) -> dict[str, Any]:
    """For a table from colours, or from numbers, to classes."""
    if isinstance(next(iter(classes)), tuple):
        return dict(label_source=Colours(classes))
    return dict(label_table={IGNORE: IGNORE, **classes})


def find_legend(masks: Sequence[Path], root: Path) -> Legend | None:
    """The nearest table in the folders that hold all of `masks`, up to `root`."""
    for folder in masks[0].parents:
        for path in (folder / name for name in TABLES):
            if path.is_file() and all(mask.is_relative_to(folder) for mask in masks):
                return read_labelmap(path, masks) if path.suffix == ".txt" else _read_csv(path)
        if folder == root:
            break
    return None


def read_labelmap(path: Path, masks: Sequence[Path]) -> Legend:
    """Lines of `name:red,green,blue:parts:actions`. A mask of one channel holds the numbers of those lines."""
    rows: list[tuple[str, Colour]] = []
    for number, line in enumerate(read_lines(path), 1):
        coloured = _COLOURED.fullmatch(line)
        if coloured and not line.startswith("# ") and max(colour := tuple(map(int, coloured.groups()[1:]))) < 256:
            rows.append((clean(coloured[1]), colour))
        elif plain := re.fullmatch(r"([^#].*?)::[^:]*:[^:]*", line):
            rows.append((clean(plain[1]), voc_colour(len(rows))))
        elif line and not line.startswith("#"):
            raise InputError(f"Line {number} of {path} must look like `road:128,64,128::`, not {line[:80]!r}.")
    by_line = any(len(set(colour)) > 1 for _, colour in rows) and all(map(has_one_channel, masks))
    keyed = [(place if by_line else colour, name) for place, (name, colour) in enumerate(rows)]
    return replace(_legend(path, keyed, dict(rows)), by_line=by_line)


def voc_colour(index: int) -> Colour:
    """Pascal VOC's palette deals an index's bits out to red, green and blue in turn, from their highest bit down."""
    return tuple(sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))


def _read_csv(path: Path) -> Legend:
    """Roboflow's rows of `value, name`, or rows of `name, red, green, blue`, after a header."""
    lines = read_lines(path)
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    rows: list[tuple[Any, str]] = []
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
        cells = [clean(cell) for cell in cells if cell.strip()]
        if len(cells) == 2 and not cells[0].isdecimal():
            cells.reverse()
        if len(cells) == 4 and all(cell.isdecimal() and int(cell) < 256 for cell in cells[1:]):
            rows.append((tuple(map(int, cells[1:])), cells[0]))
        elif len(cells) == 2 and cells[0].isdecimal() and int(cells[0]) < 2**16:
            rows.append((int(cells[0]), cells[1]))
        elif cells and (rows or any(map(str.isdecimal, cells))):
            raise InputError(f"Line {number} of {path} must be `value, name` or `name, red, green, blue`.")
    if len({type(key) for key, _ in rows}) > 1:
        raise InputError(f"{path} gives some classes by value and others by colour. Choose one.")
    return _legend(path, rows, {name: key if isinstance(key, tuple) else None for key, name in rows})


def _legend(path: Path, rows: Iterable[tuple[Any, str]], colours: Mapping[str, Colour | None]) -> Legend:
    names: dict[int | Colour, str] = {}
    for key, name in rows:
        if names.setdefault(key, name) != name:
            raise InputError(
                f"{path} gives {key} to both {names[key]} and {name}, so the masks cannot tell them apart. "
                "Give each class its own in the labelling tool, and export again."
            )
    if not names:
        raise InputError(f"{path} names no class. Export it again.")
    return Legend(path, list(names), list(names.values()), colours)


def has_one_channel(mask: Path) -> bool:
    with opened(mask) as image:
        return image.mode in ("1", "L", "I", "I;16")
