"""Pascal VOC: `JPEGImages`, `SegmentationClass` and the lists in `ImageSets/Segmentation`."""

import os
import re
from collections import defaultdict
from pathlib import Path

from mmseg.utils import get_classes

from mmseg_tapadl.datasets.annotations.export import Export, Item, missing_photo
from mmseg_tapadl.datasets.annotations.legends import voc_colour
from mmseg_tapadl.datasets.annotations.name_lists import shared_names
from mmseg_tapadl.datasets.annotations.tree import Tree, place_of, split_named
from mmseg_tapadl.datasets.faults import refuse, refuse_each
from mmseg_tapadl.datasets.images import MASK_SUFFIXES, PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import matches, nfc, read_lines
from mmseg_tapadl.errors import InputError

TITLE = "Pascal VOC"
_MASKS = "SegmentationClass"


def read(tree: Tree) -> Export | None:
    """VOC's 21 names are given only to VOC's own images. Other data often borrows the layout, and even `VOC2012`."""
    parts = find_parts(tree)
    if not parts:
        return None
    items = [item for part in parts.values() for item in part]
    if names := shared_names(parts, tree.root):
        return Export(items, dict.fromkeys(names))
    if all(re.fullmatch(r"20(0[7-9]|1[0-2])_\d{6}", item.label.stem) for item in items) or any(
        (folder / "ImageSets/Main/aeroplane_train.txt").is_file() for folder in parts
    ):
        return Export(items, {name: voc_colour(index) for index, name in enumerate(get_classes("voc"))})
    return Export(items)


def find_parts(tree: Tree) -> dict[Path, list[Item]]:
    """The items of each folder in this layout. Several exports may lie side by side."""
    masks: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in tree.label_files(*MASK_SUFFIXES):
        if _MASKS in path.parts[len(tree.root.parts) :]:
            folder = next(parent for parent in path.parents if parent.name == _MASKS)
            masks[folder.parent][nfc(path.relative_to(folder).with_suffix("").as_posix())] = path
    photos = defaultdict(list)
    for path, place in tree.photos.items():
        if place.role == "photos" or tree.photo_root != tree.root:
            photos[place.stem].append(path)
    parts: dict[Path, list[Item]] = {folder: [] for folder in masks}

    def add(entry: tuple[Path, Path, str]) -> None:
        folder, mask, split = entry
        place = place_of(mask, tree.root)
        found = photos[place.stem] or (photos[place_of(mask, folder).stem] if tree.photo_root != tree.root else [])
        if tree.photo_root == tree.root or found[1:]:
            found = [
                photo for photo in found if tree.photos[photo].split in (place.split, split * bool(not place.split))
            ]
        if not found:
            raise missing_photo(f"{mask.stem}.*", mask)
        if found[1:]:
            raise InputError(f"{mask} could be the mask of {found[0]} or of {found[1]}. Remove or rename one.")
        parts[folder].append(Item(found[0], tree.photos[found[0]].name, split or place.split, mask, None))

    refuse_each([(folder, *pair) for folder, own in masks.items() for pair in _splits(folder, own)], add)
    return parts


def _splits(folder: Path, masks: dict[str, Path]) -> list[tuple[Path, str]]:
    """Each mask with each split that lists it. Images without masks are usual here, and so is a test list of them."""
    splits: dict[str, set[str]] = defaultdict(set)
    missing, listed = {}, set()
    for path in matches(folder, "ImageSets/Segmentation/*.txt"):
        split, stems = split_named(path.stem), _read_list(path, masks)
        if split == "test" and masks.keys().isdisjoint(stems):
            continue
        listed.update(stems)
        for stem in stems:
            if stem not in masks:
                missing[stem] = f"{folder / _MASKS / stem}.png is missing, but {path} lists it. Restore it."
            elif split:
                splits[stem].add(split)
    refuse(missing.values())
    refuse(
        f"No list in {folder}/ImageSets/Segmentation gives {mask} a split. Add it to one, or move it away."
        for stem, mask in masks.items()
        if splits and stem not in listed
    )
    return [(mask, split) for stem, mask in masks.items() for split in sorted(splits.get(stem, [""]))]


def _read_list(path: Path, masks: dict[str, Path]) -> list[str]:
    stems: dict[str, None] = {}
    for number, line in enumerate(read_lines(path), 1):
        stem = nfc(line).strip('"').replace("\\", "/")
        if stem not in masks and stem.lower().endswith(PHOTO_SUFFIXES):
            stem = os.path.splitext(stem)[0]
        if stem in stems:
            raise InputError(f"Line {number} of {path} lists {stem} a second time. Remove it.")
        if stem:
            stems[stem] = None
    return list(stems)
