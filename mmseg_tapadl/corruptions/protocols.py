"""Which corruptions and severities make up a score. Papers differ, so each choice has a name."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mmseg_tapadl.corruptions.apply import CORRUPTIONS, GROUPS, SEVERITIES, check_set
from mmseg_tapadl.errors import InputError, check_choice

Chosen = Mapping[str, Sequence[int]]  # corruption -> its severities

QUICK, SHARE = "quick", 0.1  # that protocol estimates `paper`, from this share of the sets for each image
_FEWEST_IMAGES = 3  # in a set of the quick protocol. Where the share would give fewer, it grows
_SIXTEEN = [name for names in GROUPS.values() for name in names]
_HELD_OUT = ("gaussian_blur", "speckle_noise", "saturate", "spatter")  # ImageNet-C's four extra corruptions

PROTOCOLS: dict[str, dict[str, tuple[int, ...]]] = {
    "paper": {name: SEVERITIES[:3] if name in GROUPS["noise"] else SEVERITIES for name in _SIXTEEN},
    "imagenet-c": {name: SEVERITIES for name in CORRUPTIONS if name not in _HELD_OUT},
    "severity-5": {name: (5,) for name in _SIXTEEN},
}


def choose_sets(
    protocol: str, corruptions: Sequence[str] | str | None = None, severities: Sequence[int] | int | None = None
) -> dict[str, tuple[int, ...]]:
    """Corruption -> severities: the protocol's, with either replaced by the user's choice, in a fixed order."""
    check_choice("protocol", protocol, PROTOCOLS)
    corruptions = [corruptions] if isinstance(corruptions, str) else corruptions
    severities = [severities] if isinstance(severities, int) else severities
    own = PROTOCOLS[protocol]
    usual = max(own.values(), key=len)
    chosen = {name: severities or own.get(name, usual) for name in corruptions or own}
    for name, own_severities in chosen.items():
        for severity in own_severities:
            check_set(name, severity)
    return {name: tuple(sorted(set(chosen[name]))) for name in CORRUPTIONS if name in chosen}


def named_sets(chosen: Chosen) -> dict[str, tuple[str, int]]:
    """`<corruption>/<severity>`, which is a set's name and its folder -> its corruption and severity."""
    return {f"{name}/{severity}": (name, severity) for name, severities in chosen.items() for severity in severities}


def corruption_means(by_set: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Each corruption's mean over its severities, from scores by set name. A score may be an array."""
    grouped: dict[str, list] = {}
    for name, score in by_set.items():
        grouped.setdefault(name.partition("/")[0], []).append(score)
    return {corruption: _mean(scores) for corruption, scores in grouped.items()}


def protocol_mean(by_set: Mapping[str, Any]) -> np.ndarray:
    """The mean of `corruption_means`, in which each corruption weighs the same."""
    return _mean(list(corruption_means(by_set).values()))


def assign_sets(sets: Sequence[str], images: int, share: float = SHARE, draw: int = 0) -> dict[str, list[int]]:
    """The images of each set under the quick protocol. All get equally many sets, whose sizes differ by at most one.

    The shuffled sets are assigned round-robin. So a set's images are evenly spaced, and reach every city or drive.
    """
    if not isinstance(share, Real) or not 0 < float(share) <= 1:
        raise InputError(f"`share` must be above 0 and at most 1, not {share!r}.")
    each = min(len(sets), max(round(share * len(sets)), math.ceil(_FEWEST_IMAGES * len(sets) / images)))
    order = np.random.RandomState(draw % 2**32).permutation(len(sets))  # whose stream is frozen across releases
    assigned: dict[str, list[int]] = {name: [] for name in sets}
    for turn in range(images * each):
        assigned[sets[order[turn % len(sets)]]].append(turn // each)
    return assigned


def ratio_estimate(corrupted: np.ndarray, clean: np.ndarray, clean_of_all: np.ndarray) -> np.ndarray:
    """A set's mIoU on all images, from its mIoU on a sample of them and from that sample's clean mIoU.

    Few images lack rare classes, which biases their mIoU. It biases the clean one alike, so the ratio holds.
    """
    return corrupted * np.divide(clean_of_all, clean, out=np.ones(np.shape(clean)), where=clean > 0)


def _mean(scores: Sequence[Any]) -> np.ndarray:
    """Of the scores that are not NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, 0) / np.isfinite(scores).sum(0)
