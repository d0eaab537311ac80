"""Finding and reading a list of classes, as people, labelling tools and spreadsheets write it."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mmseg_tapadl.datasets.annotations.export import clean
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.labels import Colour
from mmseg_tapadl.datasets.search import matches, read_lines
from mmseg_tapadl.errors import InputError

NAME_LISTS = ("classes.txt", "class_names.txt", "labels.txt", "label_colors.txt")
_GAP = r"(?:[.)\]]?[\s:,;=|_>-]+|[.)\]](?!\d))"
_COLOUR = r"(?P<key>\d{1,3}(?:[\s,;]+\d{1,3}){2}|#[0-9a-fA-F]{6})"
_NUMBER = r"(?P<key>(?<!\w)-1|\d{1,5})"
_NUMBERED = re.compile(r"^[\d.]+[\s:,;=|]|[\t:,;=|]\s*\d")
_QUOTED = re.compile(r"""(^|[\t,;:=|]\s*|\d\s+)(["'])(.*?)\2(?=\s*(?:$|[\t,;:=|\d]))""")
_COMMENT = re.compile(r"^#(?![0-9a-fA-F]{6}\b|\d).*|\s#\s.*|^[^:]*:$|^[-*]\s+")


class NameList(NamedTuple):
    """Each of the two tables has every name, or none."""

    names: list[str]
    values: dict[str, int]
    colours: dict[str, Colour]


def find_names(folder: Path, root: Path) -> tuple[Path, list[str]] | None:
    """The nearest list of names from `folder` up to `root`, and its lines."""
    for each in [each for each in (folder, *folder.parents) if each.is_relative_to(root)] or [root, folder]:
        found = {path.name.lower(): path for path in matches(each, "[cClL]*.txt")}
        if path := next((found[name] for name in NAME_LISTS if name in found), None):
            return path, read_names(path)
    return None


def shared_names(folders: Iterable[Path], root: Path) -> list[str]:
    """The one list of names for folders of masks that hold class numbers. Some may have only its beginning."""
    lists = dict(filter(None, (find_names(folder, root) for folder in folders)))
    longest = max(lists, key=lambda path: len(lists[path]), default=root)
    refuse(
        f"{path} and {longest} list their classes differently, so a number in the masks has two meanings. "
        "Export both with one list."
        for path, names in lists.items()
        if names != lists[longest][: len(names)]
    )
    return lists.get(longest, [])


def read_names(path: Path) -> list[str]:
    """The lines that are not blank."""
    names = [clean(line) for line in read_lines(path) if line.strip(",;")]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{path} must hold the name of each class once, on a line of its own.")
    return names


def parse_names(lines: Sequence[str], typed: bool = False) -> NameList:
    """The names, with their values and colours if every line gives them, as `2 car` and `car: 0, 0, 142` do.

    LabelMe's first line `__ignore__` has the number -1, so it is left out, and so is a table's header.
    Names that were `typed` on the command line have no comments, quotes or brackets to take off.
    """
    lines = [line for line in (lines if typed else _plain(lines)) if line and line != "__ignore__"]
    if len(lines) == 1 and not _column(lines, _NUMBER):
        lines = [name.strip() for name in re.split("[,;]", lines[0]) if name.strip()]
    head = list(takewhile(lambda line: not re.search(r"\d|#", line), lines))
    rows = lines[len(head) :]
    colours = _column(rows, _COLOUR)
    values = _column(list(colours) or rows, _NUMBER)
    # Lines above the rows are a header if they have columns. Otherwise they may be classes, unless 0 is taken.
    is_header = all(re.search(r"[\t,;|]", line) for line in head) or (
        len(rows) > len(head) and ("0" in values.values() or all(" " in line for line in head))
    )
    if (values or colours) and is_header:
        numbers = {name: int(value) for name, value in values.items()}
        if len(set(numbers.values())) < len(numbers) or (not values and len(set(colours.values())) < len(colours)):
            raise InputError(f"The list of classes gives one value to two names: {', '.join(rows)}. Correct it.")
        painted = dict(zip(values or colours, map(_colour, colours.values()), strict=False))
        names = [name for name in values or colours if numbers.get(name) != -1]
        return NameList(names, {name: value for name, value in numbers.items() if value != -1}, painted)
    numbered = [line for line in lines if _NUMBERED.search(line)]
    if len(numbered) > max(1, len(lines) / 3):
        raise InputError(
            f"The list of classes has lines such as {numbered[0]!r}, but not every line is a value and a name of its "
            f"own. Correct it. If the number is part of the name, give --classes '0={numbered[0]}' and so on."
        )
    return NameList(list(dict.fromkeys(lines)), {}, {})


def _plain(lines: Sequence[str]) -> list[str]:
    if whole := re.fullmatch(r"\[([^\[\]]*)\]|\{([^{}]*)\}", ",".join(lines)):  # as JSON and Python write it
        lines = [cell.strip() for cell in whole[0][1:-1].split(",")]
    return [_COMMENT.sub("", _QUOTED.sub(r"\1\3", line)).rstrip(",;: ") for line in lines]


def _column(lines: Sequence[str], key: str) -> dict[str, str]:
    """The rest of each line -> the `key` with which all begin or end. `grade 1` and `grade 2` are only names."""
    for pattern in (rf"[(\[]?{key}{_GAP}(?P<rest>.+)", rf"(?P<rest>.+?)(?:[\s:,;=|_>-]+?[(\[]?|[(\[]){key}[)\]]?"):
        found = {match["rest"]: match["key"] for line in lines if (match := re.fullmatch(pattern, line))}
        if len(found) == len(lines):
            return found
    return {}


def _colour(text: str) -> Colour:
    return tuple(bytes.fromhex(text[1:]) if text[0] == "#" else map(int, re.findall(r"\d+", text)))
