"""Holding out images for validation by a rule on their names, which needs no record of them.

A group's side follows from a hash of its name, so it is the same on any machine and stays when images are added.
"""

import hashlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mmseg_tapadl.errors import InputError

_LEVELS = ("folder", "video", 1000, 100, 10, "photo")
_ADDED = re.compile(r"^[0-9a-f]{8}-|_[A-Za-z]+\.rf\.\w+$")  # to a file's name, by Label Studio and by Roboflow
_NUMBERED = re.compile(r"(.*?)(\d{1,18})\D*")


@dataclass(frozen=True)
class Holdout:
    """About `share` of the groups, with the exceptions that `val` and `train` name.

    Args:
        by: a group is a "folder", a "video" (names that differ only in their last number), that many consecutive
            numbers of a video, or a "photo".
    """

    share: float = 0.2
    by: str | int = "photo"
    val: Sequence[str] = ()
    train: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.share, int | float) or not 0 < self.share < 1:
            raise InputError(f"`holdout.share` must lie between 0 and 1, not {self.share!r}.")
        if self.by not in _LEVELS and not (isinstance(self.by, int) and self.by > 0):
            raise InputError(f'`holdout.by` must be "folder", "video", "photo" or a count of frames, not {self.by!r}.')
        if isinstance(self.val, str) or isinstance(self.train, str):
            raise InputError("`holdout.val` and `holdout.train` must be lists of groups.")

    def group(self, name: str) -> str:
        folder, stem = folder_and_stem(name)
        if self.by == "folder":
            return folder
        if self.by != "photo" and (numbered := _NUMBERED.fullmatch(stem)):
            stem = numbered[1] + ("*" if isinstance(self.by, str) else f"{int(numbered[2]) // self.by * self.by}+")
        return posixpath.join(folder, stem)

    def takes(self, name: str) -> bool:
        group = self.group(name)
        return group in self.val or (draw(group) < self.share and group not in self.train)


def folder_and_stem(name: str) -> tuple[str, str]:
    """The stem is the one that the image had before a labelling tool added to it."""
    folder, stem = posixpath.split(posixpath.splitext(name)[0])
    return folder, _ADDED.sub("", stem)


def draw(group: str) -> float:
    """A number from 0 to 1 that looks random."""
    return int.from_bytes(hashlib.sha256(group.encode(errors="surrogateescape")).digest()[:6], "big") / 2**48
