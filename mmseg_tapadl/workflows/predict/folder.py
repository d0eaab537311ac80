"""Finding the inputs, and giving each a name in the output folder that nothing else has."""

import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmseg_tapadl.corruptions.apply import CORRUPTIONS, SEVERITIES
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.workflows.predict.video import VIDEO_SUFFIXES

VERSION = 1
INDEX = "predictions.json"
_SUFFIXES = (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)
_SUBFOLDERS = ("masks", "overlays", *(f"{name}_{level}" for name in CORRUPTIONS for level in SEVERITIES))


class OutputFolder:
    """Its index says which input each name belongs to. It also shows that the subfolders are ours to write in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sources: dict[str, str] = {}
        index = path / INDEX
        if path.exists() and not path.is_dir():
            raise InputError(f"--out {path} is a file. Name a folder.")
        if index.exists():
            self.sources = _read_sources(index)
        elif foreign := [name for name in _SUBFOLDERS if (path / name).exists()]:
            raise InputError(f"{path / foreign[0]} was not written by `mmseg-tapadl predict`. Choose another --out.")

    def plan(self, source: Path) -> dict[str, Path]:
        """Output name, without a suffix -> photo or video. A name is the input's stem wherever that is free."""
        files = {file: file.relative_to(source if source.is_dir() else source.parent) for file in self._find(source)}
        folders = {_folded(parent) for name in (*files.values(), *map(Path, self.sources)) for parent in name.parents}
        stems = Counter(_folded(relative.with_suffix("")) for relative in files.values())
        earlier = {origin: name for name, origin in self.sources.items()}
        taken, planned = {_folded(name) for name in self.sources}, {}
        for file, relative in files.items():
            if (name := earlier.pop(origin := str(file.parent.resolve() / file.name), None)) is None:
                stem = relative.with_suffix("")
                blocked = folders if file.suffix.lower() in VIDEO_SUFFIXES else ()  # a video's masks get a folder
                free = stems[_folded(stem)] == 1 and _folded(stem) not in taken and _folded(stem) not in blocked
                name, number = (stem if free else relative).as_posix(), 1
                while _folded(name) in taken or _folded(name) in blocked:
                    name = f"{relative.as_posix()}_{(number := number + 1)}"
            taken.add(_folded(name))
            planned[name], self.sources[name] = file, origin
        return planned

    def write_index(self, classes: Sequence[str], palette: Sequence[Sequence[int]]) -> None:
        with atomic_write(self.path / INDEX) as partial:
            partial.write_text(
                json.dumps(dict(version=VERSION, classes=classes, palette=palette, sources=self.sources))
            )

    def _find(self, source: Path) -> list[Path]:
        """Earlier outputs are never inputs, so no input is ever overwritten."""
        if not source.exists():
            raise InputError(f"{source} is missing. Name a photo, a video or a folder of them.")
        written = {(self.path / name).resolve() for name in _SUBFOLDERS}
        if written & {source.resolve(), *source.resolve().parents}:
            raise InputError(f"{source} lies among the outputs in {self.path}. Choose another --out.")
        every = [file for file in (matches(source, "**/*") if source.is_dir() else [source]) if file.is_file()]
        every = [file for file in every if file.name != INDEX and written.isdisjoint(file.resolve().parents)]
        files = [file for file in every if file.suffix.lower() in _SUFFIXES]
        if not files:
            raise InputError(f"Found no photo or video at {source}. Convert yours to one of {' '.join(_SUFFIXES)}.")
        if others := Counter(file.suffix or file.name for file in every if file.suffix.lower() not in _SUFFIXES):
            counts = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
            print(f"Left out files of other kinds: {counts}", file=sys.stderr)
        return files


def _read_sources(index: Path) -> dict[str, str]:
    try:
        record: Mapping[str, Any] = json.loads(index.read_bytes())
        sources = {name: str(origin) for name, origin in record["sources"].items()}
        if record["version"] == VERSION and not any(Path(name).anchor or ".." in Path(name).parts for name in sources):
            return sources
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        pass
    raise InputError(f"{index} was not written by this release of `mmseg-tapadl predict`. Choose another --out.")


def _folded(name: str | Path) -> str:
    """Names that macOS or Windows would take for the same file."""
    return unicodedata.normalize("NFC", Path(name).as_posix()).casefold()
