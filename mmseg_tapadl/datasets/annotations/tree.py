"""The files of an export, and what the names of their folders say."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import existing, is_litter, nfc, walk
from mmseg_tapadl.errors import InputError

_SPLITS = dict(train="train", training="train", val="val", valid="val", validation="val", test="test", testing="test")
_ROLES = {
    **dict.fromkeys(("image", "img", "photo", "picture", "frame", "rgb", "jpegimage"), "photos"),
    **dict.fromkeys(("mask", "label", "annotation", "annot", "ann", "gt", "segmentationclass"), "labels"),
}
_FILLERS = ("dir", "default", "set")
_JOINED = re.compile(rf"\b({'|'.join(_SPLITS)})(?=(annot|annotation|mask|label)s?\b)")  # as in SegNet's `trainannot`
RECORD_SUFFIX = ".holdout.json"


class Place(NamedTuple):
    """What a path such as `images/val/night/a.jpg` says: "photos", "val" and "night/a.jpg". Unknown is ""."""

    role: str
    split: str
    name: str

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name)[0]

    @property
    def key(self) -> tuple[str, str]:
        return self.split, self.stem


class Tree:
    """`root`, or the folders `photos` and `labels` where the user names them. `labels` may also be one file.

    A folder that only wraps another is skipped, so that an image's name is the same however the export was unpacked.
    `wrapping` is the path of the skipped folders, with a slash after each. `chosen` says that the format is known.
    """

    def __init__(
        self, root: str | Path, photos: str | Path | None = None, labels: str | Path | None = None, chosen: bool = False
    ) -> None:
        self.root, self.wrapping, self.chosen = Path(os.path.abspath(os.path.expanduser(root))), "", chosen
        self._listed: dict[Path, list[Path]] = {}
        if not (photos or labels):
            files = self.files(self.root)
            while inner := _wrapped_folder(self.root):
                self.root, self.wrapping = inner, f"{self.wrapping}{nfc(inner.name)}/"
            self._listed[self.root] = [path for path in files if not self.wrapping or path.is_relative_to(self.root)]
        self.photo_root, self.label_root = (self.root / os.path.expanduser(path or "") for path in (photos, labels))
        for path in (self.root, self.photo_root, self.label_root):
            if not (path.is_dir() or (labels and path is self.label_root and path.is_file())):
                raise InputError(f"{path} is not a folder. Name the unpacked export, with --data-root if it has moved.")

    def files(self, top: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
        """Without what our own commands wrote, since a user may run them in the export's folder."""
        if top not in self._listed:
            names = walk(top)
            ours = tuple(name.removesuffix("predictions.json") for name in names if name.endswith("/predictions.json"))
            kept = (name for name in names if not name.startswith(("work_dirs/", *ours)))
            self._listed[top] = [top] if top.is_file() else [top / name for name in kept]
        return [path for path in self._listed[top] if path.name.lower().endswith(suffixes)]

    def unused(self, used: Collection[Path]) -> list[str]:
        """The other files, from the root where they lie below it."""
        files = dict.fromkeys(path for top in (self.photo_root, self.label_root) for path in self.files(top))
        left = (path for path in files if path not in used and not _is_aside(path))
        return [(path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix() for path in left]

    def label_files(self, *suffixes: str) -> list[Path]:
        return self.files(self.label_root, suffixes)

    @cached_property
    def photos(self) -> dict[Path, Place]:
        """Every image file that is not in a folder of labels."""
        images = self.files(self.photo_root, PHOTO_SUFFIXES)
        if self.label_root not in (self.root, self.photo_root):
            images = [path for path in images if not path.is_relative_to(self.label_root)]
        places = {path: place_of(path, self.photo_root) for path in images}
        return {path: place for path, place in places.items() if place.role != "labels"}

    def stated_photo(self, stated: str, label_file: Path) -> Path | None:
        """The image that a label file names by a path from its own folder or from the root, if that path holds."""
        for folder in (label_file.parent, self.photo_root):
            path = Path(existing(os.path.normpath(folder / stated.replace("\\", "/"))))
            if path in self.photos:
                return path
        return None

    def moved_photo(self, stated: str, label_file: Path) -> Path | None:
        """The one image that fits a path from elsewhere, such as `C:\\data\\night\\a.jpg`.

        Splits and folders often use the same file names, so an image in another one never stands in for a lost image.
        """
        path = nfc(stated).replace("\\", "/")
        file = _spelt(path.rpartition("/")[2])
        name = _spelt(place_of(PurePosixPath(path), PurePosixPath()).name)
        # `val.json` may list some of the images in `train`, but only where there is no `val` folder.
        named = self._splits & {split_named(label_file.stem)}
        split = place_of(label_file, self.root).split or max(named, default="")
        allowed = ("", split) if split else self._splits
        fitting = [photo for photo, place in self._by_name[name] if place.split in allowed]
        if not fitting:
            found = {photo: _spelt(place.name) for photo, place in self._by_file[file] if place.split in allowed}
            fitting = [photo for photo, own in found.items() if name.endswith(f"/{own}") or own.endswith(f"/{name}")]
            if not fitting and re.match(r"/|\.\./|\w+:/", path):  # of another machine, so its folders say nothing
                fitting = list(found)
        if fitting[1:]:  # tasks that lie side by side each have their own images
            depths = [len(os.path.commonpath([photo, label_file])) for photo in fitting]
            fitting = [photo for photo, depth in zip(fitting, depths, strict=True) if depth == max(depths)]
        if fitting[1:]:
            raise InputError(f"{stated} could be {fitting[0]} or {fitting[1]}. Name the folder with --photos.")
        return fitting[0] if fitting else None

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Path, Place]]]:
        return self._index(lambda name: name)

    @cached_property
    def _by_file(self) -> dict[str, list[tuple[Path, Place]]]:
        return self._index(posixpath.basename)

    def _index(self, key: Callable[[str], str]) -> dict[str, list[tuple[Path, Place]]]:
        found = defaultdict(list)
        for path, place in self.photos.items():
            found[_spelt(key(place.name))].append((path, place))
        return found

    @cached_property
    def _splits(self) -> set[str]:
        return {place.split for place in self.photos.values()}


def place_of(path: Path | PurePosixPath, top: Path | PurePosixPath) -> Place:
    """The name leaves out the layout's own folders, so an image has the same one in every format."""
    role, split, kept = "", "", []
    for folder in path.parts[len(top.parts) : -1]:
        if meaning := folder_meaning(folder):
            role, split = meaning[0] or role, split or meaning[1]
        else:
            kept.append(folder)
    return Place(role, split, nfc("/".join([*kept, path.name])))


@cache
def folder_meaning(name: str) -> tuple[str, str] | None:
    """The role and split of a folder such as `train_masks` or `val2017`. None for one that is the user's own."""
    words = _words(_JOINED.sub(r"\1 ", name.lower()))
    roles = [_ROLES.get(word) or _ROLES.get(word.removesuffix("s"), "") for word in words]
    if not words or not all(role or word in (*_SPLITS, *_FILLERS) for role, word in zip(roles, words, strict=True)):
        return None
    return "labels" if "labels" in roles else max(roles), split_named(" ".join(words))


def split_named(name: str) -> str:
    """The split that a name such as `instances_val2017` holds, if it holds exactly one."""
    splits = {_SPLITS[word] for word in _words(name) if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else ""


def _wrapped_folder(folder: Path) -> Path | None:
    entries = [folder / name for name in os.listdir(folder) if not is_litter(name)] if folder.is_dir() else []
    kept = (path for path in entries if not _is_aside(path))
    first, second = next(kept, None), next(kept, None)
    return first if first and not second and first.is_dir() and not folder_meaning(first.name) else None


def _is_aside(path: Path) -> bool:
    """Whether a file only lies beside the data: its archive, a note or a config."""
    return path.name.lower().endswith((".zip", ".md", ".py", RECORD_SUFFIX)) or "README" in path.name


def _words(name: str) -> list[str]:
    return [re.sub(r"(?<=[a-z])20\d\d$", "", word) for word in re.split(r"[ ._-]+", name.lower()) if word]


def _spelt(name: str) -> str:
    """Windows ignores case, and a tool that serves images over the web writes a space as %20."""
    return unquote(name).casefold()
