"""Giving each input a name in the output folder that nothing else has."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from pathlib import Path, PurePath
from typing import NamedTuple

from mmseg_tapadl.datasets.video import is_video
from mmseg_tapadl.description import digest
from mmseg_tapadl.inference.mask_index import MaskIndex
from mmseg_tapadl.workflows.predict.inputs import KINDS


class Input(NamedTuple):
    """An image or a video, with its entries in the index."""

    file: Path
    name: str
    source: str  # a path that gives away no folder above the current one, nor the home folder
    place: str


def name_inputs(files: Mapping[Path, Path], index: MaskIndex) -> list[Input]:
    """Name the files of `find_inputs`. One that the index knows keeps its name."""
    earlier = {place: name for name, place in index.places.items()}
    stems = Counter(_folded(relative.with_suffix("")) for relative in files.values())
    taken, inputs, here = _Taken(), [], Path.cwd()
    for name, source in index.sources.items():
        taken.claim(name, source)
    for file in sorted(files, key=is_video):  # a video's frames give way to a folder of images
        full, relative = _full(file), files[file]
        place = digest(str(full))
        names = _candidates(relative, stems[_folded(relative.with_suffix(""))] == 1)
        name = earlier.get(place) or next(name for name in names if taken.claim(name, file))
        shown = full.relative_to(here) if full.is_relative_to(here) and here not in Path.home().parents else relative
        inputs.append(Input(file, name, shown.as_posix(), place))
    return inputs


def name_of(output: str, index: MaskIndex) -> str | None:
    """The name of the input that a mask, overlay or confidence map in the output folder comes from."""
    parts = PurePath(output).parts
    kind, *below = parts if parts[0] in KINDS else parts[1:] or parts  # a corrupted copy has one more folder
    if kind not in KINDS or not below:
        return None
    path = PurePath(*below)
    if is_video(index.sources.get(path.parent.as_posix(), "")):
        return path.parent.as_posix()
    return path.with_suffix("").as_posix()


def outputs_of(name: str, source: str | Path, kinds: Collection[str], frames: Collection[int]) -> Iterator[str]:
    for kind in kinds:
        if kind == "overlays":
            yield f"overlays/{name}.{'mp4' if is_video(source) else 'jpg'}"
        else:
            stems = (f"{name}/{number:06}" for number in frames) if is_video(source) else [name]
            yield from (f"{kind}/{stem}.png" for stem in stems)


class _Taken:
    """The paths in use. A video's folder of frames is its own, and nothing else goes into it."""

    def __init__(self) -> None:
        self._ends: set[str] = set()
        self._folders: set[str] = set()

    def claim(self, name: str, source: str | Path) -> bool:
        paths = [f"masks/{name}"] if is_video(source) else []
        paths += outputs_of(name, source, KINDS, ())
        ends = {_folded(path) for path in paths}
        folders = {_folded(parent) for path in paths for parent in PurePath(path).parents}
        ends.add(f"the name {_folded(name)}")
        if ends & self._ends or ends & self._folders or folders & self._ends:
            return False
        self._ends |= ends
        self._folders |= folders
        return True


def _candidates(relative: Path, stem_is_unique: bool) -> Iterator[str]:
    """Without the suffix, with it, and then with a number on the first part, which may be what is in the way."""
    forms = [relative.with_suffix(""), relative] if stem_is_unique else [relative]
    yield from (form.as_posix() for form in forms)
    first, *rest = forms[0].parts if relative.parent.name else relative.parts
    yield from ("/".join([f"{first}_{number}", *rest]) for number in count(2))


def _full(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _folded(name: str | PurePath) -> str:
    """Names that macOS or Windows would take for the same file."""
    return unicodedata.normalize("NFC", PurePath(name).as_posix()).casefold()
