"""Lists of images with their labels, checked against the folder that they describe."""

import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import existing, matches, nfc, read_lines, walk
from mmseg_tapadl.errors import InputError

SUFFIXES = (*PHOTO_SUFFIXES, ".ppm", ".pgm")
Listing = list[tuple[str, int]]  # each file's path below the split's folder, and its label
_LINE = re.compile(r"(.*\S)\s+([0-9]{1,9})")


def read_listing(path: Path, folder: Path, classes: Sequence[str]) -> tuple[Listing, set[str]]:
    """A file with `<path below folder> <label from 0>` on each line, and the images that it leaves out.

    Several splits may share a folder, so an image is not left out if a list of other images beside `path` has it.
    """
    labels = _parse(path, len(classes))
    if not labels:
        raise InputError(f"{path} is empty. Give it a line `<file> <label>` for each image in {folder}.")
    top = _top_folder(labels, folder, path)
    present = {nfc(name): name for name in files_below(folder / top, top)}
    elsewhere = {name: Path(existing(folder / name)) for name in labels if name not in present}
    refuse(
        f"{file} is missing, but {path} lists it. Restore it, or correct the list."
        for file in elsewhere.values()
        if not file.is_file()
    )
    by_folder = {name: label for label, name in enumerate(classes)}
    for name, label in labels.items():
        if (own := by_folder.get(posixpath.basename(posixpath.dirname(name)), label)) != label:
            raise InputError(
                f"{path} labels {name} {label}, but its folder is class {own}. Correct or remove the list."
            )
    left_out = present.keys() - labels.keys()
    for other in matches(path.parent, f"*{path.suffix}") if left_out else ():
        theirs = _names_in(other)
        if theirs.isdisjoint(labels):
            left_out -= theirs
    return [(present.get(name) or str(elsewhere[name].absolute()), label) for name, label in labels.items()], left_out


def files_below(folder: str | Path, prefix: str = "", suffixes: tuple[str, ...] = SUFFIXES) -> list[str]:
    """`prefix` and each image's path below `folder`."""
    return [prefix + name for name in walk(folder) if name.lower().endswith(suffixes)]


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:4]) + (", …" if len(names) > 4 else "")


def _parse(path: Path, count: int) -> dict[str, int]:
    labels: dict[str, int] = {}
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        parts = _LINE.fullmatch(line)
        if not parts or 0 < count <= int(parts[2]):
            allowed = f"from 0 to {count - 1}" if count else "from 0"
            raise InputError(f"Line {number} of {path} must be a file's name and a label {allowed}, not {line[:80]!r}.")
        name = posixpath.normpath(nfc(parts[1]).replace("\\", "/"))
        if name in labels:
            raise InputError(f"Line {number} of {path} lists {name} a second time, so it would count twice. Remove it.")
        labels[name] = int(parts[2])
    return labels


def _names_in(path: Path) -> set[str]:
    try:
        return set(_parse(path, 0))
    except InputError:  # a file of another kind, such as the names of the classes
        return set()


def _top_folder(names: Collection[str], folder: Path, path: Path) -> str:
    """ "val/" for a list whose lines start at the data set's root and all begin so. Its neighbours are other splits."""
    first = next(iter(names)).partition("/")[0] + "/"
    from_root = path.absolute().is_relative_to(folder.absolute())
    return first if from_root and first not in ("/", "../") and all(name.startswith(first) for name in names) else ""
