"""Pairing masks with images whose names differ by a constant prefix or suffix."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from string import digits

from mmseg_tapadl.datasets.search import evenly_spaced

MASK_WORDS = "mask|label|gt|seg|segmentation"
Key = tuple[str, str]  # the split, and the name without its file suffix
Affixes = tuple[str, str]  # a prefix and a suffix
_TELLING = re.compile(rf"[\W_]*({MASK_WORDS}|\.(jpe?g|png|bmp|tiff?|webp|hei[cf]))[\W_]*", re.IGNORECASE)
_VOTERS = 32


def pair_names(masks: Collection[Key], images: Collection[Key]) -> dict[Key, Key]:
    """Mask -> its image, in the same split and folder, for the masks that have one.

    It finds `a_L` for `a`, `mask_01` for `img_01`, and `a/mask` for `a/image`.
    Several masks may get the same image.
    """
    pairs = {mask: mask for mask in masks if mask in images}
    for split in (None, *sorted({split for split, _ in masks})):  # names such as `01_test` have their split's ending
        own = [key for key in images if split in (None, key[0])]
        for shared in _shared_affixes(own) if len(pairs) < len(masks) else ():
            cores = {core: key for key in own if (core := _stripped(key, shared))}
            while True:
                rest = [mask for mask in masks if mask not in pairs and split in (None, mask[0])]
                found = pair_by_affixes(rest, cores, lone=len(images) == 1)
                if not found or (any(shared) and len(found) < 2):
                    break
                pairs |= found
    return pairs


def pair_by_affixes(masks: list[Key], images: Mapping[Key, Key], lone: bool = False) -> dict[Key, Key]:
    """The pairs of the prefix and suffix that most masks add to a key of `images`.

    One pair may be chance, so it counts only if it is the `lone` one, or adds a word such as "mask".
    """
    voters = [masks[index] for index in evenly_spaced(len(masks), _VOTERS)]
    votes = Counter(affixes for mask in voters for affixes, core in _cuts(mask) if core in images and core != mask)
    votes["", ""] = sum(mask in images and images[mask] != mask for mask in voters)
    # Of equally many votes, the shortest affixes win, so that `a_1_mask` goes with `a_1` and not with `a`.
    for affixes in sorted(+votes, key=lambda each: (-votes[each], len("".join(each)), each)):
        pairs = {mask: images[core] for mask in masks if (core := _stripped(mask, affixes)) and core in images}
        if len(pairs) > 1 or lone or _TELLING.fullmatch("".join(affixes)):
            return pairs
    return {}


def _shared_affixes(keys: Collection[Key]) -> list[Affixes]:
    """Nothing, then what all these names begin or end with, then both. A number is never cut."""
    stems = [posixpath.basename(name) for _, name in keys]
    prefix = os.path.commonprefix(stems).rstrip(digits)  # noqa: RUF071
    suffix = os.path.commonprefix([stem[::-1] for stem in stems]).rstrip(digits)[::-1]  # noqa: RUF071
    return list(dict.fromkeys([("", ""), (prefix, ""), ("", suffix), (prefix, suffix)]))


def _cuts(key: Key) -> Iterator[tuple[Affixes, Key]]:
    """Each way to take a prefix and a suffix from a file's name without cutting a number, and what it leaves."""
    folder, stem = posixpath.split(key[1])
    places = [place for place in range(len(stem) + 1) if not re.fullmatch(r"\d\d", stem[max(place - 1, 0) : place + 1])]
    for number, start in enumerate(places):
        for end in places[number:]:
            yield (stem[:start], stem[end:]), (key[0], posixpath.join(folder, stem[start:end]))


def _stripped(key: Key, affixes: Affixes) -> Key | None:
    folder, stem = posixpath.split(key[1])
    core = stem.removeprefix(affixes[0]).removesuffix(affixes[1])
    fits = (core or folder) and affixes[0] + core + affixes[1] == stem
    return (key[0], posixpath.join(folder, core)) if fits else None
