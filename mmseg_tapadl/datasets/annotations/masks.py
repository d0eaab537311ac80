"""A mask image for each image: in a folder such as `masks`, `labels` or `annotations`, or beside it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmseg_tapadl.datasets.annotations.export import Export, Item, missing_photo
from mmseg_tapadl.datasets.annotations.holdout import draw
from mmseg_tapadl.datasets.annotations.legends import find_legend
from mmseg_tapadl.datasets.annotations.name_lists import shared_names
from mmseg_tapadl.datasets.annotations.pairing import MASK_WORDS, Key, pair_by_affixes, pair_names
from mmseg_tapadl.datasets.annotations.tree import Place, Tree, place_of
from mmseg_tapadl.datasets.annotations.unsupported import name_unsupported
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import MASK_SUFFIXES, PHOTO_SUFFIXES, opened
from mmseg_tapadl.datasets.search import describe_left_out
from mmseg_tapadl.errors import InputError

TITLE = "images with masks"
_ENDING = re.compile(rf"[_.-]({MASK_WORDS})$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\dA-Za-z_]+")
_JPEG = (".jpg", ".jpeg")


def read(tree: Tree) -> Export | None:
    labels = named = named_masks(tree)
    if not labels and not name_unsupported(tree):
        labels = _masks_beside_images(tree)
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
    # `images/day` never stands in for `masks/night`, since the folders above them have said what they are.
    marks = set() if named else _folders_of_all(found.values()) ^ _folders_of_all(labels.values())
    labels = {path: _without(place, marks) for path, place in labels.items()}
    photos = _by_key((_without(place, marks).key, path) for path, place in found.items())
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
    """`a.png` beside `a.jpg`, the files that look like masks, or `a_L.png` beside `a.png`, if most files are pairs."""
    places = _candidates(tree)
    lossless = {path: place for path, place in places.items() if path.suffix.lower() not in _JPEG}
    jpegs = {place.key for path, place in places.items() if path not in lossless}

    def guesses() -> Iterator[dict[Path, Place]]:
        yield {path: place for path, place in lossless.items() if place.key in jpegs}
        yield _look_like_masks(places)
        keys = {place.key: place.key for place in places.values()}
        longer = pair_by_affixes([place.key for place in lossless.values()], keys)
        yield {path: place for path, place in lossless.items() if place.key in longer}

    return next((found for found in guesses() if len(places) / 4 < len(found) < len(places)), {})


def _look_like_masks(places: dict[Path, Place]) -> dict[Path, Place]:
    """The files with few colours, as far as a word such as `lab` or `rgb` tells them from the others."""
    words = {path: set(_WORD.findall(place.name)) for path, place in places.items()}
    some = {path: _has_few_colours(path) for path in sorted(places, key=lambda path: draw(places[path].name))[:32]}
    for kind in (True, False):
        own = [words[path] for path, few in some.items() if few == kind]
        others = (words[path] for path, few in some.items() if few != kind)
        if own and (telling := set.intersection(*own).difference(*others)):
            word = max(sorted(telling), key=len)
            return {path: place for path, place in places.items() if (word in words[path]) == kind}
    return {}


def _has_few_colours(path: Path) -> bool:
    with opened(path) as image:
        return image.format != "JPEG" and bool((image.convert("I") if ";" in image.mode else image).getcolors(64))


def _folders_of_all(places: Iterable[Place]) -> set[str]:
    return set.intersection(*[set(place.name.split("/")[:-1]) for place in places] or [set()])


def _without(place: Place, folders: set[str]) -> Place:
    """A folder such as `truth` only says that its files are the masks, or the images."""
    *above, file = place.name.split("/")
    return place._replace(name="/".join([*(folder for folder in above if folder not in folders), file]))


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
