"""Reading the JSON files of an export."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmseg_tapadl.errors import InputError


def read_bytes(path: Path, count: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Restore it, or move it away.") from None


def read_json(path: Path, is_ours: Callable[[bytes], bool], **options: Any) -> Any:
    """None for a file that is no JSON, unless it `is_ours`. Logs and settings may lie among the labels."""
    data = read_bytes(path)
    try:
        return json.loads(data, **options)
    except (ValueError, RecursionError) as error:
        if not is_ours(data):
            return None
        if isinstance(error, UnicodeDecodeError) and error.end < len(error.object):  # and not cut off in a letter
            raise InputError(
                f"{path} is not in UTF-8 ({error}). Convert it to UTF-8 from the encoding of the computer that "
                "saved it, for example with `iconv -f GBK -t UTF-8`."
            ) from None
        raise InputError(f"{path} is not a whole JSON file ({error}). Export it again.") from None


def stamp(path: Path) -> tuple[int, int]:
    """Part of the key under which what was read from a file is kept, since a run lists each split several times."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Restore it, or move it away.") from None
    return status.st_size, status.st_mtime_ns
