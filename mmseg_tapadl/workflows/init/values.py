"""Deciding which mask value each name in a list of classes stands for."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np

from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError

VOID = ("void", "ignore", "ignored", "unlabeled", "unlabelled")
_HEADING = re.compile(r"(?<![a-z])(class(es)?|names?|labels?|categor(y|ies))(?![a-z])", re.IGNORECASE)


def name_values(names: Sequence[str], found: Mapping[int, int], first: int | None = None) -> dict[str, int]:
    """Name -> value, for names in the order of their values. It stops where that can be meant in several ways.

    Args:
        found: the pixels of each value, but for those that the user ignores. 255 is for ignored pixels, unless
            it is the white of evenly spread greys, as in 0 and 255, or 0, 128 and 255.
        first: the value of the first name, if the user has said. With -1 it is no class, as a heading is none.

    A value that the result lacks fits no reading.
    """
    values = sorted(found)
    spread = len(values) > 1 and np.abs(np.linspace(0, 255, len(values)) - values).max() <= 1
    values = values if spread else [value for value in values if value != IGNORE]
    binary = len(values) == 2 and values[0] == 0 and first is None
    if binary and (len(names) == 1 or (not names and values[1] in (1, 255))):
        return dict(zip(["background", *(names or ["foreground"])], values, strict=True))
    if not names:
        return {str(value): value for value in values}
    background = next((name for name in names if name.lower() in (*BACKGROUNDS, "bg")), None)
    counted = {start: {name: value for value, name in enumerate(names, start) if value >= 0} for start in (0, 1, -1)}
    if 0 in values and not background:
        counted[1] = {"background": 0} | counted[1]
    if first is not None:
        return counted[first]
    fitting = [start for start, own in counted.items() if set(values) <= set(own.values())]
    complete = len(names) - 1 in values  # so counting from 0 reaches the last name
    if 0 in values:
        share = found[0] / sum(found[value] for value in values)
        unlabelled = not 0.02 < share <= 0.5  # as gaps between shapes are, or the ground around objects
        heading = names[0].lower() in VOID or background in names[1:2] or _HEADING.search(names[0])
        doubted = {0: True, 1: unlabelled and not complete, -1: heading}
        fitting = [start for start in fitting if doubted[start] and 0 in fitting]
    else:
        fitting = [start for start in fitting if start >= 0]
    if 0 in fitting and (names[0] == background or (names[0].lower() in VOID and complete)):
        return counted[0]
    readings = {f"--first-value {start}": counted[start] for start in fitting}
    if not readings and len(values) == len(names) and (spread or len(set(np.diff(values))) == 1):
        ordered = dict(zip(names, values, strict=True))
        readings[_flag(ordered)] = ordered
        if values[0] == 0 and values[-1] <= len(names):
            readings["--first-value 1"] = counted[1]
    if len(readings) == 1 and background and background != names[0] and 0 in values:
        moved = dict(zip(dict.fromkeys([background, *names]), next(iter(readings.values())).values(), strict=False))
        readings[_flag(moved)] = moved
    if len(readings) > 1:
        shown = (f"\n  {flag}: {_shown(own)}" for flag, own in readings.items())
        raise InputError(
            f"The masks hold the values {', '.join(map(str, values[:12]))}{', ...' * bool(values[12:])}, "
            f"and the list of classes fits them in more than one way. Choose one:{''.join(shown)}"
        )
    return next(iter(readings.values()), counted[0])


def _flag(values: dict[str, int]) -> str:
    pairs = [f"{value}={name}" for name, value in values.items()]
    return f"--classes {shlex.join(pairs[:2])}" + " ..." * (len(pairs) > 2)


def _shown(values: dict[str, int]) -> str:
    return ", ".join(f"{value} = {name}" for name, value in list(values.items())[:6]) + ", ..." * (len(values) > 6)
