"""Deciding which mask value each name in a list of classes stands for."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.labels import Colour
from mmseg_tapadl.errors import InputError

VOID = ("void", "ignore", "ignored", "unlabeled", "unlabelled")
_BETWEEN = r"(?:\s*[:,;=]\s*|\s+)"
_COLOUR = r"\(?(?P<key>\d{1,3}(?:[\s,;]+\d{1,3}){2})\)?"
_NUMBER = r"(?P<key>-1|\d{1,5})"
_KEYED = [
    re.compile(pattern)
    for key in (_COLOUR, _NUMBER)
    for pattern in (rf"{key}(?:[.)]\s+|\s+-\s+|{_BETWEEN})(?P<name>.+)", rf"(?P<name>.+?){_BETWEEN}{key}")
]
_HEADER = {"id", "index", "value", "pixel", "class", "name", "label", "number", "red", "green", "blue", "r", "g", "b"}
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}$|\d).*|.*:")


def parse_names(lines: Sequence[str]) -> dict[str, int | Colour | None]:
    """Each name of a list, with its value or colour if every line gives one, as `2 car` and `car: 2` do.

    LabelMe's first line `__ignore__` has the number -1, so it is left out, and so are comments and a table's header.
    """
    lines = [re.sub(r'"([^"]*)"', r"\1", line).rstrip(",;") for line in lines]  # as a spreadsheet saves them
    lines = [line for line in lines if line and not _COMMENT.fullmatch(line) and line != "__ignore__"]
    if len(lines) == 1 and not any(pattern.fullmatch(lines[0]) for pattern in _KEYED):
        lines = [name.strip() for name in re.split("[,;]", lines[0]) if name.strip()]
    rows = lines[1:] if lines[1:] and _HEADER.issuperset(re.split(r"[\W_]+", lines[0].lower())) else lines
    for pattern in _KEYED:
        found = [match for line in rows if (match := pattern.fullmatch(line))]
        table = {match["name"]: _key(match["key"]) for match in found}
        if rows and len(table) == len(rows):  # so `grade 1`, `grade 2` are names
            if len(set(table.values())) < len(table):
                raise InputError(f"The list of classes gives one value to two names: {', '.join(rows)}. Correct it.")
            return {name: key for name, key in table.items() if key != -1}
    numbered = [line for line in lines if re.match(rf"[\d.]+{_BETWEEN}", line)]
    if len(numbered) > max(1, len(lines) / 3):
        raise InputError(
            f"The list of classes has lines such as {numbered[0]!r}, but not every line is a value and a name of its "
            f"own. Correct it. If the number is part of the name, give --classes '0={numbered[0]}' and so on."
        )
    return dict.fromkeys(lines)


def name_values(names: Sequence[str], found: Collection[int], first: int | None = None) -> dict[str, int]:
    """Name -> value, for names in the order of their values. It stops where that can be meant in two ways.

    Args:
        found: the values that the masks hold, but for those that the user ignores. 255 is for ignored pixels, unless
            it is the white of evenly spread greys, as in 0 and 255, or 0, 128 and 255.
        first: the value of the first name, if the user has said.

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
    counted = {start: dict(zip(names, range(start, start + len(names)), strict=True)) for start in (0, 1)}
    if first is not None:
        unnamed = first == 1 and 0 in values and "background" not in names
        return ({"background": 0} if unnamed else {}) | counted[first]
    readings = {f"--first-value {start}": own for start, own in counted.items() if set(values) <= set(own.values())}
    if names[0].lower() in (*BACKGROUNDS, *VOID) and "--first-value 0" in readings:
        return counted[0]
    if not readings and len(values) == len(names) and (spread or len(set(np.diff(values))) == 1):
        readings["--classes " + " ".join(f"{value}=NAME" for value in values[:2]) + " ..."] = dict(
            zip(names, values, strict=True)
        )
        if values[0] == 0 and values[-1] <= len(names):
            readings["--first-value 1"] = {"background": 0} | counted[1]
    if len(readings) > 1:
        shown = (f"\n  {flag}: {_shown(own)}" for flag, own in readings.items())
        raise InputError(
            f"The masks hold the values {', '.join(map(str, values[:12]))}{', ...' * bool(values[12:])}, "
            f"and the list of classes fits them in two ways. Choose one:{''.join(shown)}"
        )
    return next(iter(readings.values()), counted[0])


def _key(text: str) -> int | Colour:
    numbers = tuple(map(int, re.findall(r"-?\d+", text)))
    return numbers if numbers[1:] else numbers[0]


def _shown(values: dict[str, int]) -> str:
    return ", ".join(f"{value} = {name}" for name, value in list(values.items())[:6]) + ", ..." * (len(values) > 6)
