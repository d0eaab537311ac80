"""What `mmseg-tapadl predict` records about its masks: predictions.json, and a stamp inside each PNG.

The stamp goes with a mask that is copied out of its folder. The index outlives an editor that drops the stamp.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from PIL.PngImagePlugin import PngInfo

from mmseg_tapadl.corruptions import CORRUPTIONS
from mmseg_tapadl.datasets.images import opened
from mmseg_tapadl.files import versioned_json, write_json
from mmseg_tapadl.outputs import is_inside

VERSION = 3
INDEX = "predictions.json"
_STAMP_KEY = "mmseg-tapadl"
_CURE = "Predict into a new folder."


class Stamp(NamedTuple):
    """What a mask's own file says about the model and the image that it comes from."""

    classes: Sequence[str]
    checksum: str | None  # of the image's file. It is unknown for a video's frame
    corrupted: bool
    tta: bool = False
    seen: Sequence[str] = ()  # the roles of `ModelRecord.seen` in which the model had met the image

    def as_png_text(self) -> PngInfo:
        text = PngInfo()
        text.add_text(_STAMP_KEY, json.dumps(dict(version=1, **self._asdict())), zip=True)
        return text

    @classmethod
    def read(cls, mask: Path) -> "Stamp | None":
        with opened(mask) as image:
            if (text := image.info.get(_STAMP_KEY)) is None:
                return None
        with versioned_json(mask, 1, _CURE, text) as content:
            classes, seen = (list(map(str, content[key])) for key in ("classes", "seen"))
            return cls(classes, content["checksum"], content["corrupted"], content["tta"], seen)


@dataclass
class MaskIndex:
    """The model's classes and record, and three tables by the name that each input has in the folder."""

    classes: list[str]
    palette: list[list[int]]
    model: dict[str, Any] | None = None  # from format 3 on
    sources: dict[str, str] = field(default_factory=dict)  # the input's path, as a reader knows it
    places: dict[str, str] = field(default_factory=dict)  # a hash of its full path, from format 2 on
    checksums: dict[str, str | None] = field(default_factory=dict)  # of its content, from format 2 on

    @classmethod
    def read(cls, folder: Path) -> "MaskIndex":
        with versioned_json(folder / INDEX, VERSION, _CURE) as content:
            sources = {name: str(source) for name, source in content["sources"].items()}
            if not all(map(is_inside, sources)):
                raise ValueError("it names a file outside its folder")
            classes, palette = [str(name) for name in content["classes"]], list(content["palette"])
            places, checksums = (
                dict(content[key] if content["version"] > 1 else {}) for key in ("places", "checksums")
            )
            return cls(classes, palette, content.get("model"), sources, places, checksums)

    def write(self, folder: Path) -> None:
        write_json(folder / INDEX, dict(version=VERSION, **vars(self)), indent=None)


def indexed_folder(folder: Path) -> Path | None:
    """The output folder of `predict` that `folder` is, or among whose masks it lies."""
    folder = folder.resolve()
    for masks in (each for each in (folder / "masks", folder, *folder.parents) if each.name == "masks"):
        is_corrupted_copy = masks.parent.name.rpartition("_")[0] in CORRUPTIONS
        for root in masks.parents[: 2 if is_corrupted_copy else 1]:
            if (root / INDEX).is_file() and b'"sources"' in (root / INDEX).read_bytes():  # others use this name too
                return root
    return None
