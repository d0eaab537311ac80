"""A mask image for each image: in a folder such as `masks`, `labels` or `annotations`, or beside it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mmseg_tapadl.datasets.annotations.export import Export, Item, missing_photo
from mmseg_tapadl.datasets.annotations.legends import find_legend, shared_names
from mmseg_tapadl.datasets.annotations.pairing import MASK_WORDS, Key, pair_by_affixes, pair_names
from mmseg_tapadl.datasets.annotations.tree import Place, Tree, place_of
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import MASK_SUFFIXES, PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import describe_left_out
from mmseg_tapadl.errors import InputError

TITLE = "images with masks"
_ENDING = re.compile(rf"[_.-]({MASK_WORDS})$", re.IGNORECASE)
_BEGINNING = re.compile(rf"^({MASK_WORDS})[\d_.-]", re.IGNORECASE)
_JPEG = (".jpg", ".jpeg")


def read(tree: Tree) -> Export | None:
    labels = named_masks(tree) or _masks_beside_images(tree)
    if not labels:
        return None
    found = {path: place for path, place in tree.photos.items() if path not in labels}
    if any(place.role for place in found.values()):
        found = {path: place for path, place in found.items() if place.role}
    if not found and (others := describe_left_out(tree.unused(labels))):
        raise InputError(
            f"{tree.root} has masks, but no images, which end in one of {', '.join(PHOTO_SUFFIXES)}. Convert them, or "
            f"give `init` their folder with --photos. {others}"
        )
    photos = _by_key((place.key, path) for path, place in found.items())
    if all(place.split for place in found.values()):  # so the split of `--labels train/traced` is in that path
        own = place_of(tree.label_root / "mask", tree.root).split if tree.label_root.is_relative_to(tree.root) else ""
        labels = {path: place._replace(split=place.split or own) for path, place in labels.items()}
    pairs = pair_names(dict.fromkeys(place.key for place in labels.values()), photos)
    refuse(
        str(missing_photo(f"{_ENDING.sub('', place.stem)}.*", mask))
        for mask, place in labels.items()
        if place.key not in pairs
    )
    masks = _by_key((pairs[place.key], path) for path, place in labels.items())
    folders = {(split, posixpath.dirname(stem)) for split, stem in masks}
    refuse(
        f"The mask of {photo} is missing. Restore it, or move that image away."
        for (split, stem), photo in photos.items()
        # A test split often has no masks at all, and other pictures may lie around images that have no folder.
        if (split, stem) not in masks
        and ((split, posixpath.dirname(stem)) in folders or (found[photo].role and split != "test"))
    )
    by_folder = defaultdict(list)
    for mask in masks.values():
        by_folder[mask.parent].append(mask)
    legends = {folder: find_legend(own, tree.root) for folder, own in by_folder.items()}
    classes = {name: colour for legend in legends.values() if legend for name, colour in legend.colours.items()}
    items = [
        Item(photos[key], found[photos[key]].name, key[0], mask, legends[mask.parent]) for key, mask in masks.items()
    ]
    return Export(items, classes or dict.fromkeys(shared_names(by_folder, tree.root)), has_gaps="background" in classes)


def named_masks(tree: Tree) -> dict[Path, Place]:
    """The files whose folder or ending says that they are masks."""
    places = _candidates(tree)
    in_folders = {
        path: place for path, place in places.items() if place.role == "labels" or tree.label_root != tree.root
    }
    return in_folders or {path: place for path, place in places.items() if _ENDING.search(path.stem)}


def _masks_beside_images(tree: Tree) -> dict[Path, Place]:
    """`mask_1.png` beside `img_1.png`, `a.png` beside `a.jpg`, or `a_L.png` beside `a.png`, if most files are pairs."""
    places = _candidates(tree)
    lossless = {path: place for path, place in places.items() if path.suffix.lower() not in _JPEG}
    jpegs = {place.key for path, place in places.items() if path not in lossless}
    keys = {place.key: place.key for place in places.values()}
    longer = pair_by_affixes([place.key for place in lossless.values()], keys)
    for found in (
        {path: place for path, place in lossless.items() if _BEGINNING.search(path.stem)},
        {path: place for path, place in lossless.items() if place.key in jpegs},
        {path: place for path, place in lossless.items() if place.key in longer},
    ):
        if len(places) / 4 < len(found) < len(places):
            return found
    return {}


def _candidates(tree: Tree) -> dict[Path, Place]:
    return {path: place_of(path, tree.label_root) for path in tree.label_files(*MASK_SUFFIXES)}


def _by_key(files: Iterable[tuple[Key, Path]]) -> dict[Key, Path]:
    found: dict[Key, Path] = {}
    refuse(
        f"{found[key]} and {path} stand for the same image. Remove one, or name the folders with --photos and --labels."
        for key, path in files
        if found.setdefault(key, path) != path
    )
    return found
