"""Reading and writing results.json. People commit and mail this file, so it holds no image and no whole path."""

import base64
import hashlib
import json
import re
import sys
from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from mmseg_tapadl.benchmarks.identity import is_same_work
from mmseg_tapadl.benchmarks.result import ENTRY_TYPES, Result
from mmseg_tapadl.description import plain, portable
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import old_formats
from mmseg_tapadl.files import atomic_write, locked, versioned_json, write_json
from mmseg_tapadl.outputs import HIDDEN

VERSION = 3
FILE_NAME = "results.json"
PICTURES = ("photo", "label", "prediction")
_WITH_PATHS = ("title", "variant", "dataset", "settings", "model", "training", "description", "options")
_LONG = ("confusion", "photos", "layout", "resamples")  # these stand last in an entry
_PICTURE_FILE = re.compile(r"worst/[0-9a-f]{16}\.(jpg|png)")


def read_result(path: str | Path) -> dict[str, dict[str, Any]]:
    """The entries of a results.json, or of the work folder that holds one, by key. Undefined scores are None.

    Each is in today's format, whichever release wrote it.
    """
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} is missing. Name the --work-dir of a finished `mmseg-tapadl test`.")
    with versioned_json(path, VERSION, "Run `mmseg-tapadl test` again to rewrite it.") as content:
        version = content.pop("version")
        entries = {key: dict(old_formats.convert(own, version, path.parent), key=key) for key, own in content.items()}
        if not entries:
            raise ValueError("it has no entry")
        for entry in entries.values():
            _check_entry(entry)
    return entries if version == VERSION else finite(entries)


def add_entry(folder: Path, entry: dict[str, Any], key: str | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Put an entry into the folder's results.json, and return it as it will be read.

    It replaces an earlier result of the same work. Other work under `key` gets another key, unless `overwrite` is set.
    One file holds one set of weights, so a file of other weights, or an unreadable one, is kept under another name.
    """
    path, entries = folder / FILE_NAME, {}
    entry = {name: entry[name] for name in sorted(entry, key=lambda name: name in _LONG)}
    entry = finite(entry | {name: portable(entry[name]) for name in _WITH_PATHS})
    with locked(folder / HIDDEN / "results.lock"):
        if path.exists():
            try:
                entries = read_result(path)
            except InputError:
                _set_aside(path, "could not be read")
        if any(old["description"]["weights"] != entry["description"]["weights"] for old in entries.values()):
            _set_aside(path, "was of other weights")
            entries = {}
        chosen = key or _choose_key(entries, entry)
        if chosen in entries and not (key and overwrite) and not is_same_work(entries[chosen], entry):
            moved = _free_key(entries, entries[chosen])
            entries[moved] = entries.pop(chosen)
            print(f"The earlier entry `{chosen}` was of other data or settings, and is now `{moved}`.", file=sys.stderr)
        entries[chosen] = entry
        entries = {name: dict(_without_pictures(folder, each), key=name) for name, each in entries.items()}
        write_json(path, {"version": VERSION, **entries})
    return entries[chosen]


def finite(value: Any) -> Any:
    """A copy in JSON's types, with None for NaN and infinity, which strict JSON lacks."""
    return json.loads(json.dumps(value, default=plain), parse_constant=lambda _: None)


def picture(folder: Path, value: Any) -> str | None:
    """One of the `PICTURES` of a `worst` image as a `data:` address, or None if its file is gone.

    `folder` is the one that holds the results.json.
    """
    if isinstance(value, str) and value.startswith("data:image/"):
        return value
    if not isinstance(value, str) or not _PICTURE_FILE.fullmatch(value) or not (folder / value).is_file():
        return None
    kind = "jpeg" if value.endswith("jpg") else "png"
    return f"data:image/{kind};base64,{base64.b64encode((folder / value).read_bytes()).decode()}"


def _check_entry(entry: Mapping[str, Any]) -> None:
    """Raise one of the errors that `versioned_json` takes for a damaged file, unless the entry's outline is right."""
    for key, kind in ENTRY_TYPES.items():
        if not isinstance(entry[key], kind):
            raise TypeError(f"`{key}` of the entry `{entry['key']}` has the wrong type")
    if not (Result.of(entry).scores and {"weights", "photos", "protocol"} <= entry["description"].keys()):
        raise ValueError(f"the entry `{entry['key']}` has no score or no description")


def _choose_key(entries: dict[str, dict], entry: Mapping[str, Any]) -> str:
    """The key for an entry that was given none. An earlier result of the same work is removed from `entries`.

    The benchmark's bare name belongs to its latest run of fewest flags. An estimate never gets that name, so that no
    program reads it for the full score.
    """
    name = entry["benchmark"]
    for key, old in list(entries.items()):
        if key.partition("+")[0] == name and is_same_work(old, entry):
            if key == name:
                return key
            del entries[key]
    holder = entries.get(name, entry)
    flags, holders_flags = ({part.partition("=")[0] for part in each["variant"]} for each in (entry, holder))
    is_estimate = any(score.estimated for score in Result.of(entry).scores.values())
    return name if flags <= holders_flags and not is_estimate else _free_key(entries, entry)


def _free_key(entries: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    key = "+".join([entry["benchmark"], *entry["variant"]])
    return next(free for free in chain([key], (f"{key}+{number}" for number in count(2))) if free not in entries)


def _without_pictures(folder: Path, entry: dict[str, Any]) -> dict[str, Any]:
    """Move the pictures of the worst images into files, which are named by their content."""
    for row in entry.get("worst", ()):
        for name in PICTURES:
            if found := re.fullmatch(r"data:image/(jpeg|png);base64,([\w+/]+=*)", str(row.get(name))):
                content = base64.b64decode(found[2])
                row[name] = f"worst/{hashlib.sha256(content).hexdigest()[:16]}.{found[1].replace('jpeg', 'jpg')}"
                with atomic_write(folder / row[name]) as partial:
                    partial.write_bytes(content)
    return entry


def _set_aside(path: Path, reason: str) -> None:
    kept = path.replace(path.with_name(f"results.{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.json"))
    print(f"The earlier {path} {reason}, and is now {kept.name}.", file=sys.stderr)
