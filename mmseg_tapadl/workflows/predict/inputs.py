"""Finding the images and videos to segment."""

import sys
from pathlib import Path

from mmseg_tapadl.corruptions.apply import CORRUPTIONS, SEVERITIES
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import describe_left_out, walk
from mmseg_tapadl.datasets.video import VIDEO_SUFFIXES
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.mask_index import INDEX

KINDS = ("masks", "overlays", "confidence")
SUBFOLDERS = (*KINDS, *(f"{name}_{level}" for name in CORRUPTIONS for level in SEVERITIES))
_SUFFIXES = (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)


def find_inputs(source: Path, out: Path) -> dict[Path, Path]:
    """Each image or video, and its path below `source`. Earlier outputs are never inputs."""
    if not source.exists():
        raise InputError(f"{source} is missing. Name an image, a video or a folder of them.")
    written = {(out / name).resolve() for name in SUBFOLDERS}
    if written & {source.resolve(), *source.resolve().parents}:
        raise InputError(f"{source} lies among the outputs in {out}. Choose another --out.")
    folder, names = (source, walk(source)) if source.is_dir() else (source.parent, [source.name])
    names = [
        name for name in names if Path(name).name != INDEX and written.isdisjoint((folder / name).resolve().parents)
    ]
    files = {folder / name: Path(name) for name in names if name.lower().endswith(_SUFFIXES)}
    if not files:
        raise InputError(f"Found no image or video at {source}. Convert yours to one of {' '.join(_SUFFIXES)}.")
    if others := [name for name in names if folder / name not in files]:
        print(describe_left_out(others), file=sys.stderr)
    return files
