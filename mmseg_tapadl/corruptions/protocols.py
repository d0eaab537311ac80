"""Which corruptions and severities make up a score. Papers differ, so each choice has a name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmseg_tapadl.corruptions.apply import CORRUPTIONS, GROUPS, SEVERITIES, check_set
from mmseg_tapadl.errors import check_choice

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
    for name, levels in chosen.items():
        for level in levels:
            check_set(name, level)
    return {name: tuple(sorted(set(chosen[name]))) for name in CORRUPTIONS if name in chosen}


def protocol_mean(scores: Mapping[str, Sequence[Any]]) -> np.ndarray:
    """The mean over each corruption's severities, then over corruptions. A score may be an array."""
    return np.mean([np.mean(by_severity, axis=0) for by_severity in scores.values()], axis=0)
