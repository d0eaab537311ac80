"""Reading and writing results.json."""

import hashlib
import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write

VERSION = 1
FILE_NAME = "results.json"
_MAX_BYTES = 64 * 2**20
_REQUIRED = dict(
    dict.fromkeys(("benchmark", "title", "task"), str),
    **dict.fromkeys(("intervals", "resamples", "dataset", "settings", "sets", "model", "versions"), dict),
    headline=list,
    partial=bool,
)


def read_result(path: str | Path) -> dict[str, dict[str, Any]]:
    """The entries of a results.json, or of the work folder that holds one, by benchmark. Undefined scores are None."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} is missing. Name the --work-dir of a finished `mmseg-tapadl test`.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 64 MiB. Name a results.json of `mmseg-tapadl test`.")
    try:
        result = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Run `mmseg-tapadl test` again to rewrite it.") from None
    version = result.pop("version", None) if isinstance(result, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads {VERSION}. Upgrade mmseg-tapadl."
        )
    if version != VERSION or not result or not all(map(_is_entry, result.values())):
        raise InputError(f"{path} is not a whole result of `mmseg-tapadl test`. Run that again to rewrite it.")
    return result


def add_entry(folder: Path, key: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Put an entry into the folder's results.json, and return it as it will be read.

    One file holds one set of weights. A file of other weights, or an unreadable one, is kept under another name.
    """
    path, entries = folder / FILE_NAME, {}
    if path.exists():
        try:
            entries = read_result(path)
        except InputError:
            _set_aside(path, "could not be read")
    if any(old["model"].get("weights_sha256") != entry["model"]["weights_sha256"] for old in entries.values()):
        _set_aside(path, "was of other weights")
        entries = {}
    text = dumps({"version": VERSION, **entries, key: entry})
    with atomic_write(path) as partial:
        partial.write_text(text + "\n", encoding="ascii")
    return json.loads(text)[key]


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and all(isinstance(entry.get(key), kind) for key, kind in _REQUIRED.items())
        and bool(entry["headline"])
        and all(isinstance(entry.get(str(name), ""), int | float | None) for name in entry["headline"])
    )


def _set_aside(path: Path, reason: str) -> None:
    kept = path.replace(path.with_name(f"results.{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.json"))
    print(f"The earlier {path} {reason}, and is now {kept.name}.", file=sys.stderr)


def dumps(value: Any, indent: str = "\n") -> str:
    """Strict JSON, with null for NaN, and with each list of numbers on one line."""
    inner = indent + " "
    if isinstance(value, Mapping) and value:
        members = (f"{inner}{json.dumps(str(key))}: {dumps(item, inner)}" for key, item in value.items())
        return "{" + ",".join(members) + indent + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(dumps(item, indent) for item in value) + "]"
    return json.dumps(None if isinstance(value, float) and not math.isfinite(value) else value)
