"""Choosing the validation images of an export that has none.

Images are held out in groups, which their names suggest and their thumbnails join, so that no copy or neighbouring
frame of a held-out image is trained on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from mmseg_tapadl.datasets.annotations.holdout import draw, folder_and_stem
from mmseg_tapadl.datasets.similarity import COPY, NEIGHBOUR, join, nearest, similar_groups

# The similarities to keep training away from, in turn. All images of a fixed camera are alike, and only the last fit.
LIMITS = (NEIGHBOUR, 0.8, COPY, 0.9999, 2.0)
_MOST_HELD = 0.5  # of a condition's images
_MOST_LEFT_OUT = 0.25  # of the other images
_NUMBERS = 4  # of a name that are looked at


@dataclass(frozen=True)
class Pool:
    """The images to choose from. `has_class` is (images, classes)."""

    names: Sequence[str]
    hashes: Sequence[str]
    thumbs: np.ndarray
    conditions: np.ndarray
    has_class: np.ndarray


class Choice(NamedTuple):
    held: np.ndarray  # a flag for each image
    left_out: np.ndarray  # likewise, for the images that are too similar to a held-out one to train on
    limit: float  # no training image is as similar as this to a held-out one
    groups: list[str]  # the names of the held-out groups


def choose_holdout(pool: Pool, share: float) -> Choice | None:
    """The largest groups that give each condition about `share` of its images, and leave every class in training.

    Where that cannot be had, it is what comes closest. None means that all images are the same.
    """
    equal = np.unique(pool.hashes, return_inverse=True)[1]
    similar = _joined(similar_groups(pool.thumbs), equal)
    tried = []
    for keys in _groupings(pool.names, share):
        by_name = np.unique(keys, return_inverse=True)[1]
        for groups in (_joined(by_name, similar), _joined(by_name, equal)):
            held = _take(pool, groups, keys, share)
            if held.any() and _is_fair(held, pool.conditions, share):
                tried.append(_Trial(pool, held, keys))
                if choice := tried[-1].within(NEIGHBOUR):
                    return choice
    for groups in () if tried else (similar, equal):
        if (held := _take(pool, groups, pool.names, share)).any():
            tried.append(_Trial(pool, held, pool.names))
    if tried:
        return next(choice for limit in LIMITS for trial in tried if (choice := trial.within(limit)))
    return _least_loss(pool, similar if np.ptp(similar) else equal)


class _Trial:
    def __init__(self, pool: Pool, held: np.ndarray, keys: Sequence[str]) -> None:
        self.held, self.has_class = held, pool.has_class
        self.groups = sorted(set(compress(keys, held)))
        self.similarity = np.zeros(len(held))
        self.similarity[~held] = nearest(pool.thumbs[~held], pool.thumbs[held])[1]

    def within(self, limit: float) -> Choice | None:
        """Leave out the images that reach `limit`, unless that costs too many of them, or a class."""
        near = self.similarity >= limit
        lost = self.has_class[~self.held].any(0) > self.has_class[~self.held & ~near].any(0)
        if lost.any() or near.sum() > _MOST_LEFT_OUT * (~self.held).sum():
            return None
        return Choice(self.held, near, limit, self.groups)


def _groupings(names: Sequence[str], share: float) -> Iterator[list[str]]:
    """Each image's group, from the largest groups to single images.

    After the folders, a group is the names that agree up to their first number, which may be a video, then stretches
    of that number, then the number itself, and then likewise with the second number.
    """
    parts = [folder_and_stem(name) for name in names]
    levels = [[f"{folder}/*" for folder, _ in parts]]
    for place in range(_NUMBERS):
        cuts = [_cut(stem, place) for _, stem in parts]
        numbers = sorted({int(number) for _, number in cuts if number})
        thousands = [list(own) for _, own in groupby(numbers, lambda number: number // 1000)]
        divisions = [[numbers], thousands if len(thousands) >= 4 else [numbers]]  # each may be a video
        for count in (round(1 / share), round(4 / share), len(numbers)):
            divisions.append([own.tolist() for own in np.array_split(numbers, max(1, count))])
        for stretches in divisions:
            texts = {number: _stretch(own, numbers) for own in stretches for number in own}
            ends = (texts[int(number)] if number else "" for _, number in cuts)
            levels.append([f"{part[0]}/{cut[0]}{end}" for part, cut, end in zip(parts, cuts, ends, strict=True)])
    levels.append([f"{folder}/{stem}" for folder, stem in parts])
    counts = {1}
    for keys in levels:
        if (count := len(set(keys))) not in counts:
            counts.add(count)
            yield [key.lstrip("/") for key in keys]


def _cut(stem: str, place: int) -> tuple[str, str]:
    """What comes before one of the numbers in a name, and that number. A name with fewer stays whole."""
    numbers = list(re.finditer(r"\d{1,18}", stem))
    return (stem[: numbers[place].start()], numbers[place][0]) if place < len(numbers) else (stem, "")


def _stretch(own: Sequence[int], numbers: Sequence[int]) -> str:
    return "*" if len(own) == len(numbers) else f"[{own[0]} to {own[-1]}]*" if len(own) > 1 else f"{own[0]}*"


def _joined(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The smallest groups that divide none of either kind."""
    _, firsts, inverse = np.unique(others, return_index=True, return_inverse=True)
    return join(groups, np.arange(len(groups)), firsts[inverse])


def _take(pool: Pool, groups: np.ndarray, keys: Sequence[str], share: float) -> np.ndarray:
    """Flags of the held-out images. Groups are offered in the order of their names' hashes."""
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    kinds = np.unique(pool.conditions, return_inverse=True)[1]
    parts = np.zeros((len(firsts), kinds.max() + 1))
    np.add.at(parts, (groups, kinds), 1)
    totals = parts.sum(0)
    classes = np.zeros((len(firsts), pool.has_class.shape[1]), bool)
    np.logical_or.at(classes, groups, pool.has_class)
    order = sorted(range(len(firsts)), key=lambda group: draw(keys[int(firsts[group])]))
    held, taken, trained = np.zeros(len(firsts), bool), np.zeros_like(totals), classes.sum(0)
    for aim, most in ((share, min(1.5 * share, _MOST_HELD)), (share / 2, _MOST_HELD)):
        for group in order:
            has = parts[group] > 0
            wanted = (taken < aim * totals)[has].any() and (taken + parts[group] <= most * totals)[has].all()
            if wanted and not held[group] and (trained[classes[group]] > 1).all():
                held[group] = True
                taken += parts[group]
                trained -= classes[group]
    return held[groups]


def _is_fair(held: np.ndarray, conditions: np.ndarray, share: float) -> bool:
    parts = (held[conditions == name] for name in np.unique(conditions))
    return all(part.mean() >= share / 2 for part in parts if len(part) > 1)  # one image cannot be divided


def _least_loss(pool: Pool, groups: np.ndarray) -> Choice | None:
    """Of a few images, the group that takes the fewest classes out of training."""
    if not np.ptp(groups):
        return None
    options = [groups == group for group in dict.fromkeys(groups.tolist())]
    held = min(options, key=lambda own: (-pool.has_class[~own].any(0).sum(), own.sum()))
    trial = _Trial(pool, held, pool.names)
    return next(choice for limit in LIMITS if (choice := trial.within(limit)))
