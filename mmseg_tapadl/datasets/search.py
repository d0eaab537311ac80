"""Finding a data set's folders under a root that may be one level off."""

import glob
import os
from pathlib import Path

from mmseg_tapadl.errors import InputError


def find_photos(root: str | Path, name: str, label_name: str, pattern: str) -> Path:
    """The one folder called `name` at or near `root`. `pattern` is what the error says was sought.

    It looks above `root` only when `root` is itself one of the layout's folders, so it never takes a neighbour's data.
    """
    root = Path(os.path.abspath(root))
    starts = [root]
    if root.is_dir() and (root.name in (name, label_name) or root.name.startswith(f"{label_name}_")):
        starts.append(root.parent)
    for start in starts:
        for depth in range(3):
            found = [path for path in matches(start, "*/" * depth + name) if path.is_dir()]
            if found:
                return _only(found, root)
    state = "holds no such folder" if root.is_dir() else "is not a folder"
    raise InputError(f"Looked for {pattern}, but {root} {state}. Point --data-root at the folder that holds {name}.")


def find_labels(photos: Path, name: str) -> Path:
    """The folder `name` beside `photos`, or beside its parent where each zip was unpacked into a folder of its own."""
    beside = photos.parent / name
    if beside.is_dir() or not photos.parent.name.startswith(photos.name):
        return beside
    found = matches(photos.parent.parent, f"{name}*/{name}") or matches(photos.parent.parent, name)
    return _only(found, photos.parent.parent) if found else beside


def matches(folder: Path, pattern: str) -> list[Path]:
    """Sorted paths under `folder`. Follows links, and skips hidden files such as macOS's `._name`."""
    return sorted(folder / path for path in glob.glob(pattern, root_dir=folder, recursive=True))


def _only(found: list[Path], root: Path) -> Path:
    if len({path.resolve() for path in found}) > 1:
        raise InputError(f"{root} holds both {found[0]} and {found[1]}. Point --data-root at one data set.")
    return found[0]
