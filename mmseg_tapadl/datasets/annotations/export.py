"""What the reader of any format gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.labels import Colour
from mmseg_tapadl.datasets.search import nfc
from mmseg_tapadl.errors import InputError, check_choice

BACKGROUNDS = ("background", "_background_")  # what CVAT and LabelMe call the pixels that no shape covers
OVERLAPS = ("later", "smaller")
BOXES = ("fill", "ignore")


@dataclass(frozen=True)
class Rules:
    """How an export's names and shapes become the config's classes. `Exported` explains the settings."""

    classes: Sequence[str]
    unlabelled: str | None
    rename: Mapping[str, str | None]
    overlap: str | None
    boxes: str | None

    def __post_init__(self) -> None:
        settings = [("unlabelled", self.unlabelled, self.classes), ("overlap", self.overlap, OVERLAPS)]
        settings += [("boxes", self.boxes, BOXES), *(("rename", name, self.classes) for name in self.rename.values())]
        for setting, value, choices in settings:
            if value is not None:
                check_choice(setting, value, choices)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each name that a label may hold -> its class."""
        own = {clean(name): number for number, name in enumerate(self.classes)}
        renamed = {clean(name): self._number(target) for name, target in self.rename.items()}
        return dict.fromkeys(BACKGROUNDS, self.background) | {"__ignore__": IGNORE} | own | renamed

    @property
    def background(self) -> int:
        return self._number(self.unlabelled)

    def number(self, name: str, where: str | Path) -> int:
        if name not in self.numbers:
            raise InputError(
                f"{where} has a label of the unknown class {name!r}. Correct the label, add the class, or ignore it: "
                f"with --ignore in `init`, or with `rename={{{name!r}: None}}` in the config."
            )
        return self.numbers[name]

    def _number(self, name: str | None) -> int:
        return IGNORE if name is None else list(self.classes).index(name)


class Content(ABC):
    """What a reader found out about a label."""

    names: Sequence[str]  # of the classes that it may hold

    @abstractmethod
    def reading(self, label: Path, rules: Rules) -> dict[str, Any]:
        """The `label_source` or `label_table` through which `load_label` gives the config's classes."""


class Item(NamedTuple):
    photo: Path
    name: str
    split: str  # "train", "val", "test", or "" where the export does not say
    label: Path
    content: Content | None  # None for a mask that nothing explains


@dataclass
class Export:
    """`classes` are the names that the export declares, in order, with any colours. It may declare none."""

    items: list[Item]
    classes: dict[str, Colour | None] = field(default_factory=dict)
    has_gaps: bool = False  # pixels may be unlabelled
    shared: list[str] = field(default_factory=list, init=False)  # a message for each image that two splits list

    def __post_init__(self) -> None:
        """Keep each image once, in test before val and train. A list such as `trainval` may lie beside those."""
        kept: dict[Path, Item] = {}
        twice = []
        for item in sorted(self.items, key=lambda item: ("test", "val", "train", "").index(item.split)):
            first = kept.setdefault(item.photo, item)
            if first is not item and first.split == item.split:
                twice.append(
                    f"{item.photo} is labelled twice, in {first.label} and {item.label}. Remove one, or set --labels."
                )
            elif first is not item and item.split:
                self.shared.append(
                    f"The image {item.photo.stem} is in both the splits {item.split} and {first.split} of "
                    f"{item.photo.parent}, so the scores would be too high. Add --drop-shared to `init` to leave it "
                    f"out of {item.split}."
                )
        refuse(twice)
        self.items = sorted(kept.values(), key=lambda item: (item.name, item.photo))


def clean(name: object) -> str:
    return nfc(str(name)).replace("\N{NO-BREAK SPACE}", " ").strip()


def missing_photo(stated: str, label: Path) -> InputError:
    return InputError(
        f"The image {stated}, which {label} labels, is missing. Restore it. If the images were not exported, "
        "give `init` their folder with --photos."
    )
