"""Classification data in one folder per class, read so that a missing folder can never shift the labels."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS

from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.transforms import with_checked_loading
from mmseg_tapadl.errors import InputError

SUFFIXES = (*PHOTO_SUFFIXES, ".ppm", ".pgm")
Listing = list[tuple[str, int]]  # each file's path below the split's folder, and its label


@DATASETS.register_module()
class ClassFolders(BaseDataset):
    """`<data_root>/<split>/<class>/**`, labelled in the sorted order of the folders, like MMPretrain's `CustomDataset`.

    Args:
        classes: names to show in place of the folders', in the same order, or a file with one on each line.
    """

    def __init__(
        self,
        data_root: str = "",
        split: str = "",
        classes: Sequence[str] | str | None = None,
        pipeline: Sequence = (),
        **kwargs: Any,
    ) -> None:
        self.split, self.named = split, read_classes(classes)
        steps = with_checked_loading(pipeline, None)
        super().__init__(data_root=os.path.expanduser(data_root), data_prefix={}, pipeline=steps, **kwargs)

    def load_data_list(self) -> list[dict]:
        folder, classes, listing = self.find()
        self._metainfo["classes"] = tuple(classes)
        return [dict(img_path=os.path.join(folder, name), gt_label=label) for name, label in listing]

    def find(self) -> tuple[Path, Sequence[str], Listing]:
        """The split's folder, the names of the classes, and the files."""
        folder = Path(self.data_root, self.split)
        names = subfolders(folder)
        if not names:
            raise InputError(f"Looked for {folder}/<class>/*, and found no class folder. Check --data-root.")
        if self.named and len(self.named) != len(names):
            raise InputError(
                f"{folder} has {len(names)} class folders, but the config names {len(self.named)} classes. "
                "Restore the missing folder, or correct the classes."
            )
        return folder, self.named or names, list_classes(folder, {name: n for n, name in enumerate(names)})

    def get_cat_ids(self, idx: int) -> list[int]:
        return [self.get_data_info(idx)["gt_label"]]


def subfolders(folder: Path) -> list[str]:
    """Sorted names, without those that notebooks and archivers leave behind. Empty if `folder` is none."""
    return [entry.name for entry in _entries(folder) if entry.is_dir()]


def list_classes(
    folder: Path, labels: dict[str, int], suffixes: tuple[str, ...] = SUFFIXES, allow_missing: bool = False
) -> Listing:
    """The files in each class folder of `labels`. A class without files is an error."""
    found = {name: list(_files(folder / name, name, suffixes)) for name in labels}
    missing = [name for name, files in found.items() if not files]
    if missing and (not allow_missing or len(missing) == len(found)):
        raise MissingClasses(
            f"{folder} lacks {len(missing)} of its {len(labels)} classes: {some(missing)}. "
            f"Each needs a folder with at least one {suffixes[0]} or similar file. Restore them."
        )
    return [(file, labels[name]) for name, files in found.items() for file in files]


class MissingClasses(InputError):
    pass


def read_listing(path: Path, folder: Path, count: int) -> Listing:
    """A file with `<path below folder> <label>` on each line, the label counted from 0."""
    listing = []
    for number, line in enumerate(_lines(path), 1):
        if not line:
            continue
        parts = line.rsplit(None, 1)
        if len(parts) < 2 or not re.fullmatch(r"[0-9]{1,9}", parts[1]) or int(parts[1]) >= count:
            raise InputError(
                f"Line {number} of {path} must be a file's name and a label from 0 to {count - 1}, not {line[:80]!r}."
            )
        listing.append((parts[0].replace("\\", "/"), int(parts[1])))
    if not listing:
        raise InputError(f"{path} is empty. Give it a line `<file> <label>` for each image in {folder}.")
    return listing


def read_classes(classes: Sequence[str] | str | None) -> list[str]:
    return [line for line in _lines(Path(classes)) if line] if isinstance(classes, str) else list(classes or ())


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:4]) + (", …" if len(names) > 4 else "")


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.expanduser().read_text("utf-8-sig").split("\n")]
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). It must be a text file in UTF-8.") from None


def _entries(folder: str | Path) -> list[os.DirEntry]:
    if not os.path.isdir(folder):
        return []
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    return sorted(kept, key=lambda entry: entry.name)


def _files(folder: str | Path, prefix: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _files(entry.path, f"{prefix}/{entry.name}", suffixes)
        elif entry.name.lower().endswith(suffixes):
            yield f"{prefix}/{entry.name}"
