"""Keeping a long loop's memory flat. glibc's heap otherwise fragments, by some 20 MiB per full-size photo."""

import ctypes
import mmap
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_SLACK = 48 * 2**20
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of malloc.h


def reuse_large_blocks() -> None:
    """Keep freed arrays in the heap, as fetching their pages anew is much of a corruption's time.

    This lasts as long as the process, so it is for loader workers alone.
    """
    if mallopt := _from_libc("mallopt"):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


def trimming(items: Iterable) -> Iterator:
    """Hand freed memory back once the process has outgrown what one item needs.

    Doing so after every item would have the next one fetch all its pages from the system again.
    """
    trim = _from_libc("malloc_trim")
    needed = None
    for item in items:
        yield item
        if trim:
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
            needed = needed or resident
            if resident > needed + _SLACK:
                trim(0)
                needed = None


def _from_libc(name: str) -> Any:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None
